package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// withTarget returns a way to run commands on a cell with narugn.target in PGOPTIONS.
func withTarget(t *testing.T, on *testgrid.Cell, target string) func(args ...string) string {
	return func(args ...string) string {
		t.Helper()
		cmd := on.Command(t, args...)
		cmd.Env = append(cmd.Env, "PGOPTIONS=-c narugn.target="+target)
		return testgrid.Run(t, cmd).OK(t)
	}
}

func TestCallsAndJobsHonourTheDefaultTarget(t *testing.T) {
	g := testgrid.New(t, 2, 1, testgrid.Packed())
	a := g.Cell(1, 1)
	a.Narugn(t, "logic", "deploy", logicFolder(t)).OK(t)
	a.Exec(t, `CREATE ROLE tenant LOGIN PASSWORD 'tenant' IN ROLE narugn_admin; ALTER ROLE tenant SET narugn.target = 'db=*_2_1'`)
	asRole := func(args ...string) string { return a.As(t, "tenant", "tenant").Narugn(t, args...).OK(t) }
	for _, narugn := range []func(...string) string{withTarget(t, a, "2,1"), asRole} {
		for _, call := range [][]string{{"run", "ping"}, {"query", "SELECT 1"}, {"exec", "SELECT"}} {
			assert.Regexp(t, `-\n \(2,1\) .*\n\(1 row\)`, narugn(call...), call)
			assert.Regexp(t, `-\n \(1,1\) .*\n\(1 row\)`, narugn(append(call, "--on", "1,1")...), call)
			assert.Contains(t, narugn(append(call, "--on", "db=*")...), "(2 rows)", call)
		}
		id := strings.TrimSpace(narugn("job", "submit", "where", "--range", "1..50", "--size", "1", "--wait"))
		assert.Equal(t, []string{"narugn_cell_2_1"}, a.Rows(t, `SELECT DISTINCT output FROM job_results($1)`, id))
	}
}

func TestOtherCommandsMeanTheWholeGrid(t *testing.T) {
	for _, target := range []string{"1,1", "db=gone"} {
		t.Run(target, func(t *testing.T) {
			g := testgrid.New(t, 3, 1, testgrid.Packed())
			narugn := withTarget(t, g.Cell(1, 1), target)
			assert.Contains(t, narugn("status"), "3 up")

			state := filepath.Join(t.TempDir(), "state.sql")
			require.NoError(t, os.WriteFile(state, []byte(`CREATE TABLE kept (n int); SELECT state_table('kept');`), 0o600))
			assert.Contains(t, narugn("logic", "plan", state), "on 3 cells")
			assert.Contains(t, narugn("logic", "deploy", state), "on 3 cells")
			assert.Contains(t, narugn("logic", "state", "--format", "csv"), "table,kept,,3,")
			narugn("logic", "deploy", logicFolder(t))
			assert.Contains(t, narugn("logic", "rollback"), "on 3 cells")
			narugn("logic", "rollback")
			assert.Contains(t, narugn("logic", "drop", "kept"), "(3,1) narugn_cell_3_1")

			id := strings.TrimSpace(g.Cell(3, 1).Narugn(t, "job", "submit", "where", "--range", "1..1").OK(t))
			assert.Contains(t, narugn("job", "status", id, "--wait"), "done")
			assert.Contains(t, narugn("job", "list"), id)
			assert.Contains(t, narugn("job", "results", id), "(1 row)")
			narugn("job", "delete", id)

			narugn("remove", "3,1")
			g.Cell(2, 1).WaitRows(t, served, "2")
		})
	}
}

func TestUpAndAdoptIgnoreTheDefaultTarget(t *testing.T) {
	narugn := func(args ...string) string {
		cmd := testgrid.Command(t, args...)
		cmd.Env = append(cmd.Env, "PGOPTIONS=-c narugn.target=db=gone")
		return testgrid.Run(t, cmd).OK(t)
	}
	server, dir := testgrid.NewServer(t, nil), filepath.Join(testgrid.Dir(t), "grid")
	t.Cleanup(func() { narugn("down", "--dir", dir) })
	assert.Contains(t, narugn("up", "--grid", "2x1", "--packed", "--pg", server.URL("postgres"), "--dir", dir), "is up")

	first := server.CreateDatabase(t, "tenant_1", "")
	adopt := []string{"adopt", "--pg", server.URL("postgres"), "--match", "tenant_*", "--area", "11,11..12,12"}
	narugn(adopt...)
	process := testgrid.NewProcess(t, testgrid.SecretFile(t))
	process.Env = []string{"NARUGN_PG=" + server.URL("postgres"), "PGOPTIONS=-c narugn.target=db=gone"}
	process.Start(t)
	first.WaitRows(t, served+` WHERE state = 'up'`, "1")
	second := server.CreateDatabase(t, "tenant_2", "")
	narugn(adopt...)
	assert.Equal(t, []string{"2"}, first.Rows(t, served))
	narugn("uninstall", "--db", second.URL)
}
