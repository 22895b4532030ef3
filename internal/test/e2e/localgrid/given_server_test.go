package localgrid_test

import (
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestGivenServer(t *testing.T) {
	t.Parallel()
	const password = `tr1cky %:\pass`
	server := testgrid.NewServer(t, map[string]string{"max_connections": "60"})
	admin := server.Database("postgres")
	admin.Exec(t, `CREATE ROLE owner LOGIN PASSWORD '`+password+`'`)
	server.Database("template1").Exec(t, "CREATE EXTENSION dblink")
	address := freeport.Address(server.Port())
	as := func(password, address string) string {
		return (&url.URL{Scheme: "postgres", User: url.UserPassword("owner", password), Host: address, Path: "/postgres"}).String()
	}
	l := newLocal(t)
	refused := func(cause, pg, size string) {
		t.Helper()
		require.NotContains(t, l.fails(t, 1, cause, "up", "--pg", pg, "--grid", size).Stderr, "tr1cky")
		require.NoDirExists(t, l.dir)
	}

	refused("percent-encoded", "postgres://owner:"+password+"@"+address, "2x1")
	refused("password authentication failed", as(password+"!", address), "2x1")
	refused("connection refused", as(password, testgrid.FreeAddress(t)), "2x1")
	refused("CREATEDB and CREATEROLE", as(password, address), "2x1")
	admin.Exec(t, "ALTER ROLE owner CREATEDB CREATEROLE")
	refused("max_connections = 60", as(password, address), "8x8")
	server.CreateDatabase(t, "narugn_cell_3_1", "")
	refused("already has a database narugn_cell_3_1", as(password, address), "3x1")

	cells := l.up(t, "--pg", as(password, address), "--grid", "2x1")
	require.Equal(t, []string{"owner"}, cells[1].rows(t, "SELECT current_user"))
	require.NoDirExists(t, l.dir+"/postgres")
	exposed, err := daemon.Find("tr1cky")
	require.NoError(t, err)
	require.Empty(t, exposed)

	backup := newLocal(t)
	require.NoError(t, os.CopyFS(backup.dir, os.DirFS(l.dir)))
	backup.run(t, "down", "--delete").OK(t)
	require.Equal(t, []string{"2"}, cells[0].rows(t, "SELECT count(*) FROM execute_sync('ping')"), "the databases are the original's")

	l.fails(t, 1, "is not on the server", "up", "--pg", as(password, testgrid.FreeAddress(t)))
	l.run(t, "down").OK(t)
	require.Equal(t, cells[0].URL, l.up(t)[0].URL, "the server is remembered")

	l.run(t, "down").OK(t)
	admin.Exec(t, "DROP DATABASE narugn_cell_2_1 WITH (FORCE)")
	l.fails(t, 1, "narugn_cell_2_1 of cell (2,1) is gone", "up")

	server.CreateDatabase(t, "narugn_cell_2_1", "OWNER owner")
	deleted := l.run(t, "down", "--delete")
	deleted.OK(t)
	require.Contains(t, deleted.Stderr, "Kept database narugn_cell_2_1")
	require.Equal(t, []string{"narugn_cell_2_1", "narugn_cell_3_1"},
		admin.Rows(t, "SELECT datname FROM pg_database WHERE datname LIKE 'narugn%' ORDER BY 1"))
	require.Empty(t, admin.Rows(t, "SELECT rolname FROM pg_roles WHERE rolname LIKE 'narugn_login%'"))
	require.NoDirExists(t, l.dir)
}
