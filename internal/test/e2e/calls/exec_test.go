package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestExecCountsRows(t *testing.T) {
	a := caller(t)
	assert.Equal(t, "9|0", a.Row(`SELECT count(*), sum(rows) FROM exec('CREATE TABLE counted (n int, s text)')`))
	assert.Equal(t, "t", a.Row(`SELECT bool_and(rows = (c).x) FROM exec('INSERT INTO counted SELECT generate_series(1, (here()).x), $1', params => '{"a''b"}')`))
	assert.Equal(t, "27", a.Row(`SELECT sum(rows) FROM exec($$UPDATE counted SET n = -n WHERE s = 'a''b'; DELETE FROM counted WHERE n = -1;$$)`))
	assert.Equal(t, "0 0 0 1 1 1 2 2 2", onEveryCell(t, `SELECT count(*) FROM counted`))
}

func TestAnErrorInStepOneChangesNoCell(t *testing.T) {
	a := caller(t, `SELECT exec($$
		CREATE TABLE parent (id int PRIMARY KEY);
		CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO parent SELECT 1 WHERE here() <> '(3,3)'::cds$$)`)
	for _, partial := range []string{"off", "on"} {
		a.Exec(`SET narugn.partial = ` + partial)
		for sql, code := range map[string]string{
			`INSERT INTO child VALUES (1)`: "23503",
			`CREATE TABLE half (); INSERT INTO child VALUES (NULL); SELECT 1 / count(*) FROM parent`: "22012",
		} {
			err := a.Fails(code, `SELECT exec($1)`, sql)
			assert.Contains(t, err.Message, "cell (3,3)")
			assert.Contains(t, err.Detail, "rolled_back")
			assert.Equal(t, nineTimes("0|"), onEveryCell(t, `SELECT count(*), to_regclass('half') FROM child`))
		}
	}
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM exec('INSERT INTO child VALUES (2); INSERT INTO parent VALUES (2)')`), "a constraint stays deferred until the end")
}

func TestConcurrentExecsDoNotDeadlock(t *testing.T) {
	g := shared(t)
	caller(t).Exec(`SELECT exec('CREATE TABLE history AS SELECT ''''::text AS writers')`)
	var writers []*testgrid.Pending
	for i, cell := range g.Cells {
		target := []string{"1,1..3,3", "2,1..3,3", "1,1..2,3"}[i%3]
		writers = append(writers, cell.Caller(t).Begin(`SELECT count(*) FROM generate_series(1, 5) AS n, exec(format('UPDATE history SET writers = writers || %s + 0 * %s', $1::int, n), $2)`, i, target))
	}
	for _, writer := range writers {
		writer.Rows()
	}
	assert.Equal(t, []string{"1|30|1", "2|45|1", "3|30|1"}, caller(t).Rows(`SELECT (c).x, max(length(writers)), count(DISTINCT writers)
		FROM query('TABLE history') AS t(c cds, writers text) GROUP BY 1 ORDER BY 1`), "cells see the writes in one order")
}

func TestCellsThatCommitAloneRunSoManyAtATime(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE spans (span tstzrange)')`)
	a.Exec(`SELECT exec('INSERT INTO spans SELECT tstzrange(now(), clock_timestamp()) FROM pg_sleep(0.05)', atomic => false, parallel => 2)`)
	assert.Equal(t, "9|t", a.Row(`WITH s AS (SELECT span FROM query('TABLE spans') AS t(c cds, span tstzrange))
		SELECT count(*), bool_and((SELECT count(*) FROM s AS other WHERE other.span @> lower(s.span)) <= 2) FROM s`))
}

func TestAfterAFailureNoMoreCellsStart(t *testing.T) {
	const call = `SELECT count(*) FROM exec($$INSERT INTO alone SELECT 1 / (here() <> '(2,1)'::cds)::int$$, atomic => false, parallel => 1)`
	a := caller(t, `SELECT exec('CREATE TABLE alone (n int)')`)
	err := a.Fails("22012", call)
	assert.Equal(t, "1 1 1 0 0 0 0 0 0", onEveryCell(t, `SELECT count(*) FROM alone`))
	assert.Contains(t, err.Detail, "ok: (1,1) narugn_cell_1_1, (1,2) narugn_cell_1_2, (1,3) narugn_cell_1_3")
	assert.Contains(t, err.Detail, "skipped")

	a.Exec(`SET narugn.partial = on`)
	assert.Equal(t, "8", a.Row(call))
	assert.Equal(t, "(2,1) error", a.Outcomes())
	assert.Equal(t, "2 2 2 0 1 1 1 1 1", onEveryCell(t, `SELECT count(*) FROM alone`))
}

func TestMaintenanceRunsOutsideATransaction(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE kept AS SELECT n, n % 2 AS parity FROM generate_series(1, 100) AS n')`)
	for _, sql := range []string{`VACUUM ANALYZE kept`, `CREATE UNIQUE INDEX CONCURRENTLY kept_n ON kept (n)`, `REINDEX TABLE CONCURRENTLY kept`} {
		assert.Contains(t, a.Fails("25001", `SELECT exec($1)`, sql).Hint, "atomic => false")
		assert.Equal(t, "9", a.Row(`SELECT count(*) FROM exec($1, atomic => false, parallel => 3)`, sql))
		shared(t).WaitWork(t, 0, `state <> 'idle'`)
	}
	assert.Equal(t, nineTimes("t"), onEveryCell(t, `SELECT indisvalid FROM pg_index WHERE indrelid = 'kept'::regclass`))
	a.Exec(`SELECT exec('DROP INDEX CONCURRENTLY kept_n', atomic => false)`)
	assert.Empty(t, onEveryCell(t, `SELECT indexrelid FROM pg_index WHERE indrelid = 'kept'::regclass`))
	a.Fails("23505", `SELECT exec('CREATE UNIQUE INDEX CONCURRENTLY ON kept (parity)', '1,1', atomic => false)`)

	caller(t, `BEGIN`, `INSERT INTO kept VALUES (0, 0)`)
	a.Exec(`SET lock_timeout = '100ms'`)
	a.Fails("55P03", `SELECT exec('CREATE INDEX CONCURRENTLY ON kept (n)', '1,1', atomic => false)`)
}

func TestAServerWideChangeNeedsOneCellAServer(t *testing.T) {
	a := caller(t, `SET lock_timeout = '200ms'`)
	err := a.Fails("55P03", `SELECT exec('CREATE ROLE reporter')`)
	assert.Contains(t, err.Hint, "one cell of each server")
	require.Empty(t, a.Row(`SELECT to_regrole('reporter')`))
	assert.Equal(t, "(2,2)|0", a.Row(`SELECT * FROM exec('CREATE ROLE reporter', '2,2')`))
}
