// Package calls_test checks what calls promise on a healthy grid of real processes.
package calls_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const pool = 8

var logic = strings.Join([]string{
	testgrid.CellFunction("echo", `RETURN QUERY SELECT n, t, item FROM unnest(payload) WITH ORDINALITY AS p(item, n)`),
	testgrid.CellFunction("payload", `output := payload::text; RETURN NEXT`),
	testgrid.CellFunction("path", `RETURN QUERY SELECT n, w.t, w.c::text FROM unnest(walked) WITH ORDINALITY AS w(c, t, n)`),
	testgrid.CellFunction("run", `EXECUTE payload[1]; output := 'done'; RETURN NEXT`),
	testgrid.CellFunction("value", `EXECUTE payload[1] INTO output; RETURN NEXT`),
	testgrid.CellFunction("many", `RETURN QUERY SELECT n, t, md5(n::text) FROM generate_series(1, payload[1]::bigint) AS n`),
}, "")

var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 3, 3, testgrid.Flags("--pool", fmt.Sprint(pool)))
	g.Cell(1, 1).Exec(t, `SELECT exec($1)`, logic)
	return g
})

// caller is a session on the corner cell (1,1).
func caller(t *testing.T, setUp ...string) *testgrid.Caller {
	t.Helper()
	return shared(t).Cell(1, 1).Caller(t, setUp...)
}

// onEveryCell reads a value from each database directly, in the order of the cells.
func onEveryCell(t *testing.T, sql string) string {
	t.Helper()
	var values []string
	for _, cell := range shared(t).Cells {
		values = append(values, cell.Rows(t, sql)...)
	}
	return strings.Join(values, " ")
}

func nineTimes(value string) string { return strings.TrimSpace(strings.Repeat(value+" ", 9)) }

func TestCoreFunctions(t *testing.T) {
	a := caller(t)
	assert.Equal(t, "9|9|t", a.Row(`SELECT count(*), count(DISTINCT c), bool_and(z = 1 AND output = 'OK' AND dt BETWEEN '0' AND '90s') FROM execute_sync('ping')`))
	assert.Equal(t, "t", a.Row(`SELECT bool_and(t BETWEEN statement_timestamp() AND clock_timestamp()) FROM execute_sync_abs('ping')`))
	assert.Equal(t, []string{"1|9|t", "2|9|t", "3|9|t"}, a.Rows(`SELECT z, count(*),
		bool_and(CASE z WHEN 1 THEN output = version() WHEN 2 THEN output LIKE 'Narugn _%' ELSE output <> '' END)
		FROM execute_sync('version') GROUP BY z ORDER BY z`))
	assert.Equal(t, "9", a.Row(`SELECT count(DISTINCT c) FROM execute_sync('rescan')`))
}

func TestTimesAreTheFunctionsOwn(t *testing.T) {
	a := caller(t)
	assert.Equal(t, "t", a.Row(`SELECT bool_and(dt BETWEEN '0' AND clock_timestamp() - statement_timestamp()) FROM execute_sync('echo', 'x')`))
	assert.Equal(t, "t", a.Row(`SELECT bool_and(t BETWEEN statement_timestamp() AND clock_timestamp()) FROM execute_sync_abs('echo', 'x')`))
}

func TestWalkedStepsBetweenNeighbours(t *testing.T) {
	for _, from := range []*testgrid.Cell{shared(t).Cell(1, 1), shared(t).Cell(2, 2), shared(t).Cell(3, 2)} {
		assert.Equal(t, "9|t", from.Caller(t).Row(`
			WITH step AS (SELECT c, z, output::cds AS at, lag(output::cds) OVER (PARTITION BY c ORDER BY z) AS before,
			                     z = max(z) OVER (PARTITION BY c) AS last FROM execute_sync('path'))
			SELECT count(DISTINCT c), bool_and((NOT last OR at = c) AND
			       CASE z WHEN 1 THEN at = here() ELSE abs((at).x - (before).x) + abs((at).y - (before).y) = 1 END) FROM step`))
	}
}

func TestEachCellRunsOnceInItsOwnTransaction(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE once (c cds)')`)
	a.Exec(`BEGIN; SELECT execute_sync('run', 'INSERT INTO once SELECT here()'); SELECT exec('INSERT INTO once SELECT here()', atomic => false); ROLLBACK`)
	assert.Equal(t, nineTimes("2"), onEveryCell(t, `SELECT count(*) FROM once WHERE c = here()`))

	a.Exec(`BEGIN; INSERT INTO once VALUES (NULL)`)
	assert.Equal(t, "18", a.Row(`SELECT count(*) FROM query_json('TABLE once')`), "the caller's own row is not committed")
}

func TestCellsRunInParallel(t *testing.T) {
	// Each cell waits until it has seen all nine at work.
	rows := caller(t).Rows(`SELECT count(*) FROM execute_sync('run', $$DO $do$ BEGIN
		PERFORM pg_advisory_lock(77);
		WHILE (SELECT count(*) FROM pg_locks WHERE objid = 77) < 9 LOOP PERFORM pg_sleep(0.01); END LOOP;
		PERFORM pg_sleep(0.5);
	END $do$ $$)`)
	assert.Equal(t, []string{"9"}, rows)
}

func TestTargets(t *testing.T) {
	g, a := shared(t), caller(t)
	g.Cell(1, 2).Exec(t, `SELECT set_tag('region', 'eu')`)
	g.Cell(3, 3).Exec(t, `SELECT set_tag('region', 'eu'), set_tag('plan', 'gold plus')`)
	g.Cell(2, 2).Exec(t, `SELECT set_tag('region', 'us')`)
	for target, want := range map[string]string{
		"2,3":                      "(2,3)",
		"(2,3)":                    "(2,3)",
		"2,3;3,1;2,3":              "(2,3)(3,1)",
		"1,1..2,2":                 "(1,1)(1,2)(2,1)(2,2)",
		"3,2..9,9":                 "(3,2)(3,3)",
		"db=narugn_cell_3_2":       "(3,2)",
		"server=main 1,1..1,3":     "(1,1)(1,2)(1,3)",
		"region=eu":                "(1,2)(3,3)",
		"  region=eu \t 3,1..3,3 ": "(3,3)",
		"region!=eu 1,1..2,2":      "(1,1)(2,1)(2,2)",
		`plan="gold plus"`:         "(3,3)",
		"!=1,1..2,3":               "(3,1)(3,2)(3,3)",
	} {
		for _, call := range []string{`execute_on($1, 'ping')`, `execute_on($1, 'echo', 'x')`, `query_json('SELECT 1', $1)`, `exec('SELECT 1', $1)`} {
			assert.Equal(t, want, a.Row(`SELECT string_agg(c::text, '' ORDER BY c) FROM `+call, target), "%s on %q", call, target)
			assert.Equal(t, want, a.Row(`SELECT string_agg(c::text, '' ORDER BY c) FROM last_call()`))
		}
	}
	g.Cell(1, 2).Exec(t, `SELECT set_tag('region', NULL)`)
	assert.Equal(t, "(3,3)", a.Row(`SELECT c FROM execute_on('region=eu', 'ping')`))

	a.Exec(`SELECT exec('CREATE TABLE aimed (n int)'), exec('INSERT INTO aimed VALUES (1)', '3,3')`)
	assert.Equal(t, "0 0 0 0 0 0 0 0 1", onEveryCell(t, `SELECT count(*) FROM aimed`), "relays do not run it")
}

func TestLastCall(t *testing.T) {
	a := caller(t)
	assert.Empty(t, a.Rows(`SELECT * FROM last_call()`))
	const summary = `SELECT count(*), sum(rows), bool_and(outcome = 'ok' AND took > '0' AND sqlstate IS NULL AND message IS NULL) FROM last_call()`
	a = caller(t, `BEGIN; SELECT execute_sync('ping'); ROLLBACK`)
	a.Exec(`SELECT query_json('SELECT generate_series(1, (here()).x)')`)
	assert.Equal(t, "9|18|t", a.Row(summary))
	assert.Equal(t, "9|18|t", a.Row(summary), "asking is not a call")
	assert.Empty(t, caller(t).Rows(`SELECT * FROM last_call()`), "it belongs to the session")

	a.Fails("22012", `SELECT query_json('SELECT 1/0')`)
	a.Exec(`SELECT count(*) FROM cells`)
	assert.Equal(t, "9|9", a.Row(`SELECT count(*), count(*) FILTER (WHERE sqlstate = '22012' OR outcome IN ('rolled_back', 'skipped')) FROM last_call()`))

	for code, refused := range map[string]string{
		"42704": `SELECT query_json('SELECT 1', 'db=nowhere')`,
		"42601": `SELECT exec('')`,
		"54000": `SELECT exec(repeat(' ', 65 * 1024 * 1024))`,
		"22023": `SELECT set_config('narugn.partial', 'perhaps', true), execute_sync('ping')`,
	} {
		a.Exec(`SELECT execute_sync('ping')`)
		a.Fails(code, refused)
		assert.Empty(t, a.Rows(`SELECT * FROM last_call()`), "an older call shows after %s", refused)
	}
}

const raiseOnOne = `DO $$ BEGIN IF here() = '(3,2)'::cds THEN
	RAISE 'no "luck" — 100%%' USING ERRCODE = 'XY123', DETAIL = 'the detail', HINT = 'the hint'; END IF; END $$`

func TestACellsErrorArrivesWhole(t *testing.T) {
	a := caller(t)
	for _, call := range []string{`execute_sync('run', $1)`, `query($1) AS t(c cds)`, `exec($1)`, `exec($1, atomic => false)`} {
		err := a.Fails("XY123", `SELECT * FROM `+call, raiseOnOne)
		assert.Equal(t, `cell (3,2) narugn_cell_3_2: no "luck" — 100%`, err.Message, call)
		assert.Contains(t, err.Detail, "the detail", call)
		assert.Contains(t, err.Detail, "error: (3,2)", call)
		assert.Equal(t, "the hint", err.Hint, call)
	}
}

func TestACellsNoticesArrive(t *testing.T) {
	a := caller(t)
	for _, call := range []string{`execute_on('2,3', 'run', $1)`, `query($1, '2,3') AS t(c cds)`, `exec($1, '2,3')`} {
		a.Notices = nil
		a.Exec(`SELECT * FROM `+call, `DO $$ BEGIN RAISE NOTICE 'one'; RAISE WARNING 'two'; END $$`)
		require.Len(t, a.Notices, 2, call)
		assert.Equal(t, "NOTICE cell (2,3) narugn_cell_2_3: one", a.Notices[0].Severity+" "+a.Notices[0].Message)
		assert.Equal(t, "WARNING cell (2,3) narugn_cell_2_3: two", a.Notices[1].Severity+" "+a.Notices[1].Message)
	}
}

func TestPartialRowsComeWholeOrNotAtAll(t *testing.T) {
	// The last row fails on one cell, long after its first ones have left.
	const failsLate = `SELECT n, 1 / CASE WHEN here() = '(2,3)'::cds THEN n - $1::int ELSE 1 END FROM generate_series(1, $1::int) AS n`
	const call = `SELECT count(*), count(DISTINCT c), sum(n) FROM query($1, params => ARRAY[$2]) AS t(c cds, n int, quotient int)`
	for _, rows := range []int{3, 20_000} {
		a := caller(t, `BEGIN`, `SET LOCAL narugn.partial = on`)
		assert.Equal(t, fmt.Sprintf("%d|8|%d", 8*rows, 8*rows*(rows+1)/2), a.Row(call, failsLate, fmt.Sprint(rows)))
		require.Len(t, a.Notices, 1)
		assert.Equal(t, "WARNING", a.Notices[0].Severity)
		assert.Contains(t, a.Notices[0].Message, "(2,3)")
		assert.Equal(t, "(2,3)|error||22012|division by zero", a.Row(`SELECT c, outcome, rows, sqlstate, message FROM last_call() WHERE outcome <> 'ok'`))

		a.Exec(`COMMIT`)
		a.Fails("22012", call, failsLate, fmt.Sprint(rows))
	}
}

func TestCallsInsideCallsAreRefused(t *testing.T) {
	a := caller(t)
	for _, inner := range []string{`SELECT execute_sync('ping')`, `SELECT query_json('SELECT 1')`, `SELECT exec('SELECT 1')`} {
		for _, outer := range []string{`execute_sync('run', $1)`, `query_json($1)`, `exec($1)`} {
			assert.Contains(t, a.Fails("0A000", `SELECT * FROM `+outer, inner).Message, "inside another call")
		}
	}
}

func TestSeveralCallsInOneStatement(t *testing.T) {
	a := caller(t)
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM execute_sync('ping') AS p, LATERAL execute_on(p.c::text, 'echo', p.c::text) AS e WHERE e.output = e.c::text`))
	a.Exec(`BEGIN; DECLARE open CURSOR FOR SELECT output FROM execute_sync('echo', 'first'); MOVE 1 IN open`)
	assert.Equal(t, "second", a.Row(`SELECT output FROM execute_sync('echo', 'second') LIMIT 1`))
	assert.Equal(t, "first", a.Row(`FETCH 1 FROM open`))
}

func TestWorkHasTheDatabasesSearchPathFirst(t *testing.T) {
	a := caller(t, `SET search_path = pg_catalog`)
	assert.Equal(t, `"$user", public, narugn_logic, narugn`, a.Row(`SELECT DISTINCT output FROM narugn.execute_sync('value', 'SHOW search_path')`))
	reconfigure(t, shared(t).Cell(3, 3), `search_path = tenant`)
	assert.Equal(t, `tenant, narugn_logic, narugn`, a.Row(`SELECT output FROM narugn.execute_on('3,3', 'value', 'SHOW search_path')`))
}

// reconfigure gives a cell's database some settings until the test ends.
func reconfigure(t *testing.T, cell *testgrid.Cell, settings ...string) {
	admin := cell.Server.Database("postgres").Caller(t)
	restart := func() {
		cell.Stop(t)
		cell.Start(t)
		shared(t).WaitUp(t)
	}
	for _, setting := range settings {
		admin.Exec(`ALTER DATABASE ` + cell.Name + ` SET ` + setting)
	}
	t.Cleanup(func() {
		admin.Exec(fmt.Sprintf(`ALTER DATABASE %[1]s RESET ALL; ALTER DATABASE %[1]s SET client_connection_check_interval = 500;
			ALTER DATABASE %[1]s SET search_path = "$user", public, narugn_logic, narugn`, cell.Name))
		restart()
	})
	restart()
}
