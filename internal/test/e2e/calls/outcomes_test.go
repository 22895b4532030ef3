package calls_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func outcomes(a *testgrid.Caller) string {
	return strings.Join(a.Rows(`SELECT outcome FROM last_call() ORDER BY c`), " ")
}

func TestAStoppedCallTellsEachCellsOutcome(t *testing.T) {
	g := shared(t)
	// The fifth cell never ends.
	const write = `INSERT INTO stopped SELECT 1 FROM pg_sleep(CASE WHEN here() = '(2,2)'::cds THEN 600 ELSE 0 END)`
	caller(t).Exec(`SELECT exec('CREATE TABLE stopped (n int)')`)
	for _, c := range []struct{ call, outcomes, rows string }{
		{`exec($1, atomic => false, parallel => 1)`, "ok ok ok ok rolled_back skipped skipped skipped skipped", "1 1 1 1 0 0 0 0 0"},
		{`exec($1, atomic => false)`, "ok ok ok ok rolled_back ok ok ok ok", "1 1 1 1 0 1 1 1 1"},
		{`execute_sync('run', $1)`, "ok ok ok ok rolled_back ok ok ok ok", "1 1 1 1 0 1 1 1 1"},
	} {
		for _, inBlock := range []bool{false, true} {
			a := caller(t, `SELECT exec('TRUNCATE stopped')`)
			if inBlock {
				a.Exec(`BEGIN`)
			}
			pid, pending := a.PID(), a.Begin(`SELECT * FROM `+c.call, write)
			g.WaitWork(t, 1, asleep+` AND datname = 'narugn_cell_2_2'`)
			g.Cell(1, 1).WaitRows(t, `SELECT string_agg(n::text, ' ' ORDER BY c) FROM query('SELECT count(*) FROM stopped') AS t(c cds, n bigint)`, c.rows)
			caller(t).Exec(`SELECT pg_cancel_backend($1)`, pid)
			pending.Fails("57014")
			a.Exec(`ROLLBACK`)
			assert.Equal(t, c.outcomes, outcomes(a), c.call)
			assert.Equal(t, c.rows, onEveryCell(t, `SELECT count(*) FROM stopped`), c.call)
		}
	}
}

// Wherever the timeout lands, ok means committed and nothing else does.
func TestATimeoutAtAnyMomentLeavesTrueOutcomes(t *testing.T) {
	caller(t, `SELECT exec('CREATE TABLE timed (n int)')`)
	for n := range 24 {
		call := []string{`exec($1, atomic => false, parallel => 1)`, `exec($1, atomic => false)`, `execute_sync('run', $1)`}[n%3]
		a := caller(t, `SELECT last_call()`) // connected, and with no call yet, since the timeout can come before this one is made
		a.Exec(fmt.Sprintf(`BEGIN; SET LOCAL statement_timeout = %d`, 1+3*n))
		_, _ = a.Begin(`SELECT * FROM `+call, fmt.Sprintf(`INSERT INTO timed SELECT %d FROM pg_sleep(0.004)`, n)).Wait() // it may end in time
		if err := a.Conn.PgConn().Exec(t.Context(), `ROLLBACK`).Close(); err != nil {
			a.Exec(`ROLLBACK`) // the timeout caught that too
		}
		told := a.Rows(`SELECT c FROM last_call() WHERE outcome = 'ok' ORDER BY c`)
		assert.NotContains(t, outcomes(a), "unknown", call)
		assert.Equal(t, a.Rows(fmt.Sprintf(`SELECT c FROM query_json('SELECT FROM timed WHERE n = %d') ORDER BY c`, n)), told, "%s, after %d ms", call, 1+3*n)
		a.Close()
	}
}

func TestAnErrorOnOneCellLeavesNoOtherUnknown(t *testing.T) {
	g := testgrid.New(t, 5, 4, testgrid.Packed())
	a := g.Cell(1, 1).Caller(t, `SELECT exec('CREATE TABLE spared (n int)')`)
	for i, culprit := range []string{"(1,1)", "(1,2)", "(3,3)", "(5,4)", "(2,1)", "(5,1)"} {
		a.Fails("22012", `SELECT exec($1)`, fmt.Sprintf(`INSERT INTO spared SELECT 1 / (here() <> '%s'::cds)::int
			FROM pg_sleep((here() <> '%[1]s'::cds)::int * random() * %d * 0.02)`, culprit, i))
		assert.Equal(t, []string{culprit + " error"}, a.Rows(`SELECT c::text || ' ' || outcome FROM last_call() WHERE outcome NOT IN ('rolled_back', 'skipped')`))
		assert.Equal(t, "20", a.Row(`SELECT count(*) FROM last_call()`))
	}
	assert.Empty(t, a.Rows(`SELECT query_json('TABLE spared')`))
}

func TestAForwardedNameThatIsNoSettingIsRefused(t *testing.T) {
	for list, code := range map[string]string{`"search_path"`: "22023", `work_mem;search_path`: "22023", `work_men`: "42704"} {
		caller(t, `SET narugn.forward = '`+list+`'`).Fails(code, `SELECT query_json('SELECT 1')`)
	}
	caller(t, `SET narugn.forward = 'WORK_MEM, app.never_set'`).Exec(`SELECT query_json('SELECT 1')`)
}
