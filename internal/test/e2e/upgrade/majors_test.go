//go:build majors

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

// nextMajor starts an empty server of the later version. The test's servers are of that version from then on.
func nextMajor(t *testing.T) *testgrid.Server {
	programs := os.Getenv("NARUGN_PG_NEXT_BIN")
	require.NotEmpty(t, programs, "run this test with scripts/test-pg-upgrade")
	t.Setenv(pgserver.BinVariable, programs)
	server, err := pgserver.Open(pgserver.Config{Dir: testgrid.Dir(t), Settings: map[string]string{"fsync": "off"}})
	require.NoError(t, err)
	require.NoError(t, server.Start(t.Context()))
	return &testgrid.Server{Server: server}
}

// pgUpgrade moves a cell's whole server to the later version, and serves the cell there with the current build.
func pgUpgrade(t *testing.T, cell *testgrid.Cell) {
	old, oldPrograms := cell.Server, os.Getenv(pgserver.BinVariable)
	next := nextMajor(t)
	programs := os.Getenv(pgserver.BinVariable)
	cell.Stop(t)
	// pg_upgrade logs in to both servers with one password, and brings the old one along.
	old.Database("postgres").Exec(t, `ALTER ROLE postgres PASSWORD '`+next.Password()+`'`)
	for _, server := range []*testgrid.Server{old, next} {
		require.NoError(t, server.Stop(t.Context(), pgserver.Fast))
		require.NoError(t, os.Chmod(filepath.Dir(server.LogPath()), 0o711))
	}
	run := func(program string, args ...string) {
		var data syscall.Stat_t
		require.NoError(t, syscall.Stat(next.DataDir(), &data))
		cmd := exec.CommandContext(t.Context(), filepath.Join(programs, program), args...)
		cmd.Dir, cmd.Env = filepath.Dir(next.DataDir()), []string{"PGPASSWORD=" + next.Password(), "PATH=" + os.Getenv("PATH")}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: data.Uid, Gid: data.Gid, NoSetGroups: true}}
		result := testgrid.Run(t, cmd)
		logs, _ := filepath.Glob(filepath.Join(next.DataDir(), "pg_upgrade_output.d/*/log/*.log")) // They stay only after a failure.
		for _, path := range logs {
			t.Log(daemon.LogTail(path))
		}
		result.OK(t)
	}
	run("pg_checksums", "--disable", "--no-sync", next.DataDir())
	run("pg_upgrade", "--link", "--no-sync", "--username", pgserver.Superuser, "--old-bindir", oldPrograms,
		"--old-datadir", old.DataDir(), "--new-datadir", next.DataDir())
	require.NoError(t, next.Start(t.Context()))

	cell.Database = next.Database(cell.Name).As(t, "app", "app")
	cell.Databases, cell.Binary = []string{cell.URL}, testgrid.Binary(t)
	cell.Start(t)
	cell.WaitRows(t, `SELECT data FROM narugn.query_json('TABLE ledger')`, `{"id": 7}`)
}

// From PostgreSQL 16 on, an owner has no say over the roles that it made before, until a superuser gives it that.
func TestPgUpgradeToTheNextMajor(t *testing.T) {
	for release, binary := range map[string]string{"this build": testgrid.Binary(t), "0.1.0": testgrid.ReleasedBinary(t, "0.1.0", releases["0.1.0"])} {
		// Each is a test of its own, so that it begins on the earlier version.
		t.Run(release, func(t *testing.T) {
			cell := ownedCell(t, binary)
			pgUpgrade(t, cell)
			analyst := cell.As(t, "analyst", "analyst")
			followHint(t, cell.Database, testgrid.PgError(t, analyst.Try(t, usersCall)).Hint)
			require.Equal(t, []string{"first"}, analyst.Rows(t, usersCall))
			cell.Exec(t, `SELECT narugn.execute_sync('logic', $1::text)`, workload.Logic("second"))
			require.Equal(t, []string{"7"}, cell.Rows(t, `TABLE narugn_logic.ledger`))
		})
	}
}

func TestAnOwnerRestoresOnTheNextMajor(t *testing.T) {
	path := dump(t, ownedCell(t, testgrid.Binary(t)).Database)
	for _, ownersRoles := range []bool{true, false} {
		server := nextMajor(t)
		server.Manage(t)
		restoreAsOwner(t, server, path, ownersRoles)
	}
}
