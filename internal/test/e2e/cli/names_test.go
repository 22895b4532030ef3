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

// logicFolder has a task, and a cell function that waits while its cell's advisory lock 1 is held.
func logicFolder(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "all.sql"), []byte(`
		CREATE FUNCTION task_where(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS 'SELECT current_database()::text';
		`+testgrid.CellFunction("wait", "PERFORM pg_advisory_xact_lock_shared(1); RETURN NEXT")), 0o600))
	return dir
}

func TestAUserSeesEachCellsDatabase(t *testing.T) {
	a := line(t).Cell(1, 1)
	a.Exec(t, `CREATE ROLE reader LOGIN PASSWORD 'reader' IN ROLE narugn_user`)
	user := a.As(t, "reader", "reader")
	query := func(flags ...string) string {
		return user.Narugn(t, append([]string{"query", "--on", "2,1", `SELECT 'own' AS db, narugn.here() AS c`}, flags...)...).OK(t)
	}
	assert.Equal(t, ""+
		" c                     | db  | c\n"+
		"-----------------------+-----+-------\n"+
		" (2,1) narugn_cell_2_1 | own | (2,1)\n"+
		"(1 row)\n", query())
	assert.Equal(t, query(), query("--names"))
	assert.Equal(t, "c,db,c\n\"(2,1)\",own,\"(2,1)\"\n", query("--format", "csv"))
	assert.Equal(t, "c,db,db_2,c\n\"(2,1)\",narugn_cell_2_1,own,\"(2,1)\"\n", query("--format", "csv", "--names"))
	assert.JSONEq(t, `[{"c": "(2,1)", "db": "own", "c_2": "(2,1)"}]`, query("--format", "json"))
	assert.JSONEq(t, `[{"c": "(2,1)", "db": "narugn_cell_2_1", "db_2": "own", "c_2": "(2,1)"}]`, query("--format", "json", "--names"))
	assert.Contains(t, user.Narugn(t, "run", "ping").OK(t), " (3,1) narugn_cell_3_1 | 1 |")
}

func TestEveryCommandThatPrintsACellNamesIt(t *testing.T) {
	g, dir := line(t), logicFolder(t)
	b := g.Cell(2, 1)
	b.Narugn(t, "logic", "deploy", dir).OK(t)
	id := strings.TrimSpace(b.Narugn(t, "job", "submit", "where", "--range", "1..1", "--on", "2,1", "--wait").OK(t))
	origin := b.Rows(t, `SELECT origin FROM logic_history ORDER BY version DESC LIMIT 1`)[0]
	for _, command := range [][]string{
		{"run", "ping"}, {"exec", "SELECT"}, {"status"}, {"logic", "history"},
		{"job", "list"}, {"job", "status", id}, {"job", "status", id, "--segments"}, {"job", "results", id}, {"job", "results", id, "--follow"},
	} {
		cell := "(2,1)"
		if command[0] == "logic" {
			cell = origin
		}
		name := "narugn_cell_" + cell[1:2] + "_1"
		assert.Contains(t, b.Narugn(t, command...).OK(t), cell+" "+name, command)
		assert.Contains(t, b.Narugn(t, append(command, "--format", "json", "--names")...).OK(t), `"`+cell+`","db":"`+name+`"`, command)
		assert.NotContains(t, b.Narugn(t, append(command, "--format", "json")...).OK(t), `"db"`, command)
	}
	assert.Contains(t, b.Narugn(t, "logic", "plan", dir, "--format", "json", "--names").OK(t),
		`"cells":"(1,1) (2,1) (3,1)","db":["narugn_cell_1_1","narugn_cell_2_1","narugn_cell_3_1"]`)

	t.Cleanup(func() { g.Heal(t) })
	b.Kill(t)
	assert.Contains(t, b.Narugn(t, "job", "status", id).OK(t), "| (2,1) |", "a job's home shows it without its process")
	requireFailure(t, b.Narugn(t, "job", "status", id, "--format", "csv", "--names"), 1, "not running")
}

func TestTargetsOnTheCommandLine(t *testing.T) {
	a := line(t).Cell(1, 1)
	assert.Equal(t, "c,db,rows\n\"(2,1)\",narugn_cell_2_1,0\n\"(3,1)\",narugn_cell_3_1,0\n",
		a.Narugn(t, "exec", "SELECT WHERE false", "--on", "db=*_2_1,narugn_cell_3_1", "--on", "frozen!=*", "--format", "csv", "--names").OK(t))
	for target, hint := range map[string]string{"db!=narugn_cell_2_11": "narugn_cell_2_1?", "arhc!=arm": "arch?", "!=4,1": "(3,1) narugn_cell_3_1"} {
		requireFailure(t, a.Narugn(t, "exec", "CREATE TABLE mistyped ()", "--on", target), 1, "42704", hint)
	}
	assert.Equal(t, []string{"f"}, a.Rows(t, `SELECT to_regclass('mistyped') IS NOT NULL`))
}
