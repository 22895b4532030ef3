package rights_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestEveryWriteIsOnRecord(t *testing.T) {
	t.Parallel()
	g := withStaff(t, testgrid.New(t, 3, 1))
	first, last := g.Cell(1, 1), g.Cell(3, 1)
	ann, bob, chief := first.As(t, "ann", "ann").Caller(t), first.As(t, "bob", "bob").Caller(t), last.As(t, "chief", "chief").Caller(t)
	requireLatest := func(want string) {
		t.Helper()
		const latest = `SELECT role, kind, sql, target, state, cardinality(ran_on) FROM latest_changes(1)`
		if strings.Contains(want, "|||rolled_back") { // the process finds a rollback by itself
			g.Cell(2, 1).WaitRows(t, latest, want)
		}
		assert.Equal(t, []string{want}, g.Cell(2, 1).Rows(t, latest))
	}
	requireLatest("postgres|logic|load version 1||committed|3")

	bob.Exec(`SELECT exec('UPDATE work.pay SET n = $1', '2,1;3,1', '{987654}')`)
	requireLatest("bob|exec|UPDATE work.pay SET n = $1|2,1;3,1|committed|2")
	bob.Exec(`BEGIN; SELECT exec('UPDATE work.pay SET n = 3'); ROLLBACK`)
	requireLatest("bob|exec|||rolled_back|0")
	bob.Exec(`SELECT exec('UPDATE work.pay SET n = 4', atomic => false)`)
	requireLatest("bob|exec|UPDATE work.pay SET n = 4||committed|3")
	bob.Fails("22012", `SELECT exec('UPDATE work.pay SET n = 1 / (2 - (here()).x)', atomic => false, parallel => 1)`)
	requireLatest("bob|exec|UPDATE work.pay SET n = 1 / (2 - (here()).x)||partial|2")
	ann.Fails("42501", `SELECT exec('DELETE FROM work.pay', '3,1', atomic => false)`)
	requireLatest("ann|exec|DELETE FROM work.pay|3,1|rolled_back|1")
	const evades = `DO 'BEGIN UPDATE work.pay SET n = 5; COMMIT; RAISE division_by_zero; END'`
	bob.Fails("22012", `SELECT exec($1, '3,1', atomic => false)`, evades)
	requireLatest("bob|exec|" + evades + "|3,1|partial|1")
	chief.Exec(`SELECT exec('VACUUM work.pay', atomic => false)`)
	requireLatest("chief|exec|VACUUM work.pay||committed|3")

	bob.Exec(`SELECT execute_on('2,1', 'try', 'UPDATE work.pay SET n = 6 RETURNING n'); SELECT execute_sync('try', 'SELECT 1')`)
	requireLatest("bob|function|cell_try|2,1|committed|1")
	port(t, first, "bob").Psql(t, `SET narugn.writes = on; SET narugn.target = 'db=*'; UPDATE work.pay SET n = 7`).OK(t)
	requireLatest("bob|port|UPDATE work.pay SET n = 7|db=*|committed|3")
	job := ann.Row(`SELECT job_submit('try', 1, 1, payload => '{SELECT 987654}')`)
	requireLatest("ann|job|submit task try as job " + job + "||committed|1")
	chief.Exec(`SELECT job_delete($1::uuid)`, job)
	requireLatest("chief|job|job_delete('" + job + "')||committed|1")
	chief.Exec(`BEGIN; SELECT exec('SELECT 1', '1,1;2,1'); SELECT exec('SELECT 2', '2,1'); COMMIT`)
	requireLatest("chief|exec|-- on (1,1):\nSELECT 1\n-- on (2,1):\nSELECT 1;\nSELECT 2|1,1;2,1|committed|2")
	folder := t.TempDir()
	migrate := func(file, sql string, args ...string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, file), []byte(sql), 0o600))
		first.As(t, "chief", "chief").Narugn(t, append([]string{"migrate"}, append(args, folder)...)...)
	}
	migrate("1_start.sql", "SELECT", "baseline", "--at", "1")
	requireLatest("chief|migration|baseline 1_start.sql||committed|3")
	migrate("2_pay.sql", "SELECT 1 / (2 - (narugn.here()).x)", "up", "--keep-going")
	requireLatest("chief|migration|up 2_pay.sql||partial|2")
	chief.Exec(`SELECT set_tag('region', 'eu')`)
	requireLatest("chief|configuration|set_tag('region', 'eu')||committed|1")
	chief.Exec(`SELECT exec($$CREATE ROLE carol /* 987654 */ PASSWORD '987654'$$, '1,1')`)
	requireLatest("chief|exec|CREATE ROLE carol  PASSWORD '...'|1,1|committed|1")

	assert.Equal(t, "3", chief.Row(`SELECT count(*) FROM changes WHERE sql LIKE 'make the database cell%'`))
	assert.Equal(t, "ann", ann.Row(`SELECT string_agg(DISTINCT role, ' ') FROM changes`))
	assert.Equal(t, "bob", bob.Row(`SELECT string_agg(DISTINCT role, ' ') FROM changes`))
	bobs := bob.Row(`SELECT min(id) FROM changes`)
	ann.Fails("42501", `SELECT unfinished_changes($1)`, bobs)
	assert.Empty(t, first.Rows(t, `SELECT FROM narugn.change WHERE sql LIKE '%n = $1'`), "the SQL is only where it ran")
	listed := first.As(t, "bob", "bob").Narugn(t, "change", "list", "--format", "csv").OK(t)
	assert.Contains(t, listed, bobs)
	assert.NotContains(t, listed, "chief")
	assert.Equal(t, 3, strings.Count(first.Narugn(t, "change", "list", "--limit", "2", "--format", "csv").OK(t), "\n"))

	assert.Regexp(t, `id=`+bobs+` role=bob kind=exec target=2,1;3,1 state=committed`, first.Log(t))
	assert.Regexp(t, `job=`+job+` .*role=ann kind=job`, first.Log(t))
	for _, c := range g.Cells {
		assert.NotContains(t, c.Log(t), "work.pay")
		c.WaitRows(t, `SELECT count(*) FROM narugn.change_decision`, "0")
		assert.Empty(t, c.Rows(t, `SELECT sql FROM narugn.change WHERE sql LIKE '%987654%'`))
	}

	g.Cell(3, 1).Stop(t)
	bob.Notices = nil
	assert.Equal(t, "committed", bob.Row(`SELECT state FROM changes WHERE id = $1`, bobs))
	require.Len(t, bob.Notices, 1)
	assert.Contains(t, bob.Notices[0].Message, "it lacks cell (3,1)")
	migrate("3_more.sql", "SELECT", "up", "--on", "1,1;3,1")
	assert.Equal(t, []string{`up 3_more.sql|finishing|{"(3,1)"}`}, first.Rows(t, `SELECT sql, state, waiting_for FROM latest_changes(1)`))
}
