package gridport_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestPgxGetsRealTypesInEveryMode(t *testing.T) {
	type order struct {
		C       string
		ID      int32
		Total   float64
		Note    *string
		Feeling string
		Pair    string
		Day     time.Time
		List    []int64
	}
	conn, day := reader(t), time.Date(2024, 3, 4, 0, 0, 0, 0, time.UTC)
	var want []order
	for _, cell := range cells {
		want = append(want, order{cell, 2, 150.25, new("é"), "glad", "(2,é)", day, []int64{2, 7}})
	}
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		rows, err := conn.Query(t.Context(), `SELECT _cell, id, total, note, feeling, (id, note)::pair, $3::date, ARRAY[id, 7]::bigint[]
			FROM orders WHERE id < $1 AND feeling = $2 -- the end`, mode, 3, "glad", day)
		require.NoError(t, err, mode)
		got, err := pgx.CollectRows(rows, pgx.RowToStructByPos[order])
		require.NoError(t, err, mode)
		assert.ElementsMatch(t, want, got, mode)
		assert.Equal(t, "SELECT 4", rows.CommandTag().String())
	}
}

func TestNoRowsStillHaveTheirColumns(t *testing.T) {
	none := reader(t).PgConn().ExecParams(t.Context(), "SELECT id FROM orders WHERE false", nil, nil, nil, nil)
	assert.Len(t, none.FieldDescriptions(), 1)
	require.NoError(t, none.Read().Err)
}

func TestWhichStatementsStayOnOneCell(t *testing.T) {
	cell := home(t)
	for _, each := range shared(t).Cells {
		each.Exec(t, `CREATE SCHEMA IF NOT EXISTS aside;
			CREATE OR REPLACE FUNCTION aside."Odd"() RETURNS int RETURN 1;
			CREATE OR REPLACE FUNCTION round(real) RETURNS int RETURN (SELECT n FROM one);
			CREATE OR REPLACE FUNCTION aside.mix(int, int) RETURNS int RETURN (SELECT n FROM one);
			DROP OPERATOR IF EXISTS ### (int, int);
			CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = aside.mix);
			CREATE COLLATION IF NOT EXISTS plain FROM "C";
			DROP TYPE IF EXISTS grade CASCADE;
			CREATE TYPE grade AS ENUM ('a');
			CREATE FUNCTION aside.graded(int) RETURNS grade RETURN (SELECT 'a'::grade FROM one);
			CREATE CAST (int AS grade) WITH FUNCTION aside.graded;
			CREATE EXTENSION IF NOT EXISTS citext`)
	}
	conn, direct := testgrid.Connect(t, cell.GridURL()), cell.Connect(t)
	for _, sql := range []string{
		`SELECT 1`, `(VALUES (1))`, `SHOW server_version`, `SELECT 'orders' AS orders`, `SELECT relname /* FROM orders */ FROM pg_class`,
		`SELECT table_name FROM information_schema.tables`, `WITH orders AS (SELECT 1) TABLE orders`,
		`SELECT attname FROM pg_attribute WHERE attrelid = 'orders'::regclass`, `SELECT 'shout'::regproc`,
		`SELECT replace(relname, 'a', 'b') FROM pg_class AS public`, `SELECT * FROM generate_series(1, 2) AS shout(n)`,
		`SELECT 'sad'::mood, pg_catalog.round(1::real), 'a' COLLATE plain`, `SELECT 1 OPERATOR(pg_catalog.+) 1`, `EXPLAIN SELECT 1`,
		`SELECT citext_eq('a', 'A'), current_database()`, `SELECT _db FROM (SELECT 1 AS _db) AS t`,
	} {
		assert.Equal(t, sorted(t, direct, sql), sorted(t, conn, sql), sql)
	}
	for _, sql := range []string{
		`TABLE one`, `SELECT * FROM constant`, `SELECT 1 FROM pg_class WHERE relname = 'pg_class' AND EXISTS (SELECT FROM public.one)`,
		`SELECT * FROM aside.U&"\004Fdd"()`, `SELECT 1 FROM narugn.here()`, `SELECT 1 ### 1 FROM pg_class WHERE relname = 'pg_class'`,
	} {
		assert.Equal(t, onEach("1"), sorted(t, conn, sql), sql)
	}
	// Each cell could give another answer.
	for _, sql := range []string{`SELECT 1 ### 1`, `SELECT 1::grade`, `SELECT SHOUT /* */ ('')`, `SELECT aside . "Odd"()`, `SELECT round(1::real)`, `SELECT narugn.here()`} {
		fails(t, conn, "0A000", sql)
	}
}

func TestTableThatTheHomeCellLacks(t *testing.T) {
	shared(t).Cell(2, 2).Exec(t, "CREATE TABLE IF NOT EXISTS far AS SELECT 9 AS n")
	conn := admin(t)
	fails(t, conn, "42P01", "TABLE far")
	exec(t, conn, "SET narugn.target = '2,2'")
	assert.Equal(t, []string{"9"}, sorted(t, conn, "TABLE far"))
}

func TestSettingsTravel(t *testing.T) {
	conn := reader(t)
	exec(t, conn, `SET TIME ZONE 'Pacific/Auckland'; SET DateStyle = 'German'; SET bytea_output = escape;
		SET IntervalStyle = iso_8601; SET narugn.forward = 'app.user_id'`)
	assert.Equal(t, "Pacific/Auckland", conn.PgConn().ParameterStatus("TimeZone"))
	testgrid.Rows(t, conn, "SELECT set_config($1, $2, false)", "app.user_id", "42")
	const sql = `SELECT '2024-03-04 12:00+00'::timestamptz::date, 'a'::bytea, interval '1 day', current_setting('app.user_id') FROM one`
	assert.Equal(t, onEach("05.03.2024|a|P1D|42"), sorted(t, conn, sql))

	assert.Equal(t, onEach(""), sorted(t, reader(t), "SELECT current_setting('app.user_id', true) FROM one"), "another session has none of it")
	exec(t, conn, "SET search_path = pg_catalog")
	fails(t, conn, "42P01", "TABLE one")
}

func TestRolesSearchPathTravels(t *testing.T) {
	for _, cell := range shared(t).Cells {
		cell.Exec(t, `CREATE SCHEMA shop; CREATE TABLE shop.one AS SELECT 7 AS n;
			GRANT USAGE ON SCHEMA shop TO narugn_user; GRANT SELECT ON shop.one TO narugn_user`)
	}
	for role, where := range map[string]string{"shopper": "", "local_shopper": "IN DATABASE " + home(t).Name} {
		createRole(t, home(t), role, "IN ROLE narugn_user")
		home(t).Exec(t, "ALTER ROLE "+role+" "+where+" SET search_path = shop")
		conn := testgrid.Connect(t, as(t, home(t).GridURL(), role, password))
		for _, step := range [][2]string{{"", "7"}, {"SET app.other = 1", "7"}, {"SET search_path = public", "1"}, {"RESET ALL", "7"}} {
			exec(t, conn, step[0])
			assert.Equal(t, onEach(step[1]), sorted(t, conn, "TABLE one"), "%s after %q", role, step[0])
		}
	}
}

func TestAskingForASnapshotGivesAWarning(t *testing.T) {
	for _, sql := range []string{
		"BEGIN ISOLATION LEVEL REPEATABLE READ", "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE",
		"SET default_transaction_isolation = 'REPEATABLE READ'",
	} {
		conn, notices := listening(t)
		exec(t, conn, sql+"; SET app.other = 1; TABLE one")
		require.Len(t, *notices, 1, sql)
		assert.Contains(t, (*notices)[0], "share no snapshot")
	}
}

func TestTarget(t *testing.T) {
	conn := testgrid.Connect(t, readerURL(t)+"?options=-c%20narugn.target%3D2,2")
	only := func(cell string) {
		t.Helper()
		assert.Equal(t, []string{cell}, sorted(t, conn, "SELECT _cell FROM one"))
	}
	only("(2,2)")
	assert.Contains(t, fails(t, conn, "42704", "SET narugn.targte = '1,1'").Hint, "narugn.target")
	fails(t, conn, "42704", "SELECT set_config('narugn.partail', 'on', false)")
	exec(t, conn, "BEGIN; SET narugn.target = '1,2'; SET LOCAL narugn.target = '2,1'")
	only("(2,1)")
	exec(t, conn, "COMMIT")
	only("(1,2)")
	exec(t, conn, "RESET narugn.target")
	only("(2,2)")

	fails(t, conn, "22023", "SET narugn.target = 'nonsense'")
	fails(t, conn, "22023", "SET narugn.partial = maybe")
	only("(2,2)")
	exec(t, conn, "SET narugn.target = '9,9'")
	require.ErrorContains(t, conn.PgConn().Exec(t.Context(), "TABLE one").Close(), "9,9")
	exec(t, conn, "SET narugn.target = ''")
	assert.Equal(t, onEach("1"), sorted(t, conn, "TABLE one"))
}

func TestErrorsAndNoticesNameTheirCell(t *testing.T) {
	conn, notices := listening(t)
	failure := fails(t, conn, "22012", "SELECT n / ((narugn.here()).x * (narugn.here()).y - 4) FROM one")
	assert.Contains(t, failure.Message, "(2,2)")
	assert.EqualValues(t, 19, fails(t, conn, "42703", "SELECT 'é'; SELECT nope FROM one").Position-1)

	exec(t, conn, "SELECT shout('hello') FROM one")
	require.Len(t, *notices, 1)
	assert.Contains(t, (*notices)[0], "4 cells: hello")
	exec(t, conn, "SELECT shout('hello from ' || (narugn.here()).x * (narugn.here()).y) FROM one")
	require.Len(t, *notices, 4)
	for _, notice := range []string{"cell (1,1) narugn_cell_1_1: hello from 1", "2 cells: hello from 2", "cell (2,2) narugn_cell_2_2: hello from 4"} {
		assert.Contains(t, strings.Join(*notices, "\n"), notice)
	}
	tag, err := conn.Exec(t.Context(), "DO $$ BEGIN RAISE WARNING 'again'; END $$")
	require.NoError(t, err)
	assert.Equal(t, "DO", tag.String())
	assert.Len(t, *notices, 5)
}

func TestNothingWrites(t *testing.T) {
	conn := admin(t)
	for _, sql := range []string{
		"INSERT INTO one VALUES (2)", "CREATE TABLE made ()", "VACUUM", "COPY one FROM STDIN", "SELECT 1 INTO made",
		"WITH gone AS (DELETE FROM one RETURNING n) TABLE gone", "DO $$ BEGIN DELETE FROM one; END $$",
		"COPY (DELETE FROM one RETURNING n) TO STDOUT", "EXPLAIN ANALYZE DELETE FROM pg_description",
		"SELECT set_config('app.x', '', false), lo_create(0)",
		"SET default_transaction_read_only = off; WITH gone AS (DELETE FROM pg_description RETURNING 1) TABLE gone",
	} {
		assert.Contains(t, fails(t, conn, "25006", sql).Hint, "exec", sql)
	}
	// PostgreSQL 15 lets this past a read-only transaction, and later versions refuse it.
	_ = conn.PgConn().Exec(t.Context(), "BEGIN READ WRITE; SELECT lo_create(0); COMMIT").Close()
	assert.Equal(t, []string{"1|0|"}, home(t).Rows(t, "SELECT n, (SELECT count(*) FROM pg_largeobject_metadata), to_regclass('made') FROM one"))
}

func TestWhatIsNotSupportedSaysSo(t *testing.T) {
	conn := admin(t)
	for _, sql := range []string{
		"LISTEN x", "SELECT pg_notify('x', '')", "PREPARE p AS SELECT 1", "COPY one TO '/dev/null'", "SET ROLE reader",
		"SELECT set_config('session_authorization', 'reader', false)", "SET client_encoding = SJIS",
		"SET standard_conforming_strings = off", "FETCH BACKWARD 1 FROM x", "COPY one TO STDOUT (ENCODING 'SJIS')",
	} {
		assert.NotEmpty(t, fails(t, conn, "0A000", sql).Hint, sql)
	}
	assert.Equal(t, []string{"on"}, sorted(t, conn, "SHOW is_superuser"))
}

func TestPreparedStatementWhoseResultChanged(t *testing.T) {
	retype := func(value string) {
		for _, cell := range shared(t).Cells {
			cell.Exec(t, "DROP VIEW IF EXISTS shifting; CREATE VIEW shifting AS SELECT "+value+" AS v")
		}
	}
	conn := admin(t)
	retype("1")
	prepared, err := conn.PgConn().Prepare(t.Context(), "p", "TABLE shifting", nil)
	require.NoError(t, err)
	retype("1.5::real")
	hasCode(t, "0A000", conn.PgConn().ExecStatement(t.Context(), prepared, nil, nil, []int16{1}).Read().Err)

	shared(t).Cell(2, 1).Exec(t, "DROP VIEW shifting; CREATE VIEW shifting AS SELECT 1 AS v")
	fails(t, conn, "42804", "TABLE shifting")
}

func TestCursorsReadInPortions(t *testing.T) {
	conn := reader(t)
	tx, err := conn.Begin(t.Context())
	require.NoError(t, err)
	_, err = tx.Exec(t.Context(), "DECLARE k CURSOR FOR SELECT g FROM one, generate_series(1, $1::int) g", 2500)
	require.NoError(t, err)
	var sizes []int
	total := 0
	for range 5 {
		rows, err := tx.Query(t.Context(), "FETCH 3000 FROM k")
		require.NoError(t, err)
		var g int
		tag, err := pgx.ForEachRow(rows, []any{&g}, func() error { total += g; return nil })
		require.NoError(t, err)
		sizes = append(sizes, int(tag.RowsAffected()))
	}
	assert.Equal(t, []int{3000, 3000, 3000, 1000, 0}, sizes)
	assert.Equal(t, 4*2500*2501/2, total)

	exec(t, conn, "DECLARE bad CURSOR FOR SELECT 1 / (n - 1) FROM one; SAVEPOINT s")
	fails(t, conn, "22012", "FETCH ALL bad")
	fails(t, conn, "22012", "ROLLBACK TO s; FETCH ALL bad")
}

func TestCopyWritesWhatPostgreSQLWould(t *testing.T) {
	const awkward = `SELECT v AS "a,b", 1.5 AS n FROM one, unnest(ARRAY[NULL, '', 'NULL', '\N', '\.', 'é"''', E'a\tb\nc\r\b\f\013\001', 'x,y|z', '\']) v`
	conn, direct := reader(t), home(t).Connect(t)
	exec(t, conn, "SET narugn.target = '1,1'")
	copyOut := func(conn *pgx.Conn, sql string) string {
		var out strings.Builder
		tag, err := conn.PgConn().CopyTo(t.Context(), &out, sql)
		require.NoError(t, err, sql)
		return out.String() + tag.String()
	}
	for _, options := range []string{
		"", "CSV HEADER", "BINARY", "(FORMAT binary)", "(HEADER)", `WITH (DELIMITER '|', NULL 'NULL')`, `(DELIMITER E'\001')`,
		`(FORMAT 'csv', HEADER false, DELIMITER E'\t', QUOTE '''', ESCAPE $$\$$, ENCODING 'utf-8')`, `(FORMAT csv, QUOTE '|')`,
		`(HEADER, ENCODING 'iso-8859-1', NULL 'à')`,
		`WITH DELIMITER AS ';' NULL AS 'NULL' CSV FORCE QUOTE n, "a,b"`, `(format CSV, force_quote *)`, `(FORMAT csv, FORCE_QUOTE ("a,b"))`,
	} {
		want := copyOut(direct, fmt.Sprintf("COPY (%s) TO STDOUT %s", awkward, options))
		assert.Equal(t, want, copyOut(conn, fmt.Sprintf("COPY (%s) TO STDOUT %s", awkward, options)), options)
	}
	const local = `COPY (VALUES ('\.'), ('x')) TO STDOUT CSV`
	assert.Equal(t, copyOut(direct, local), copyOut(conn, local))
	assert.Equal(t, "1\nCOPY 1", copyOut(conn, "COPY public.one (n) TO STDOUT"))

	fails(t, conn, "42601", "COPY one TO STDOUT (COLOUR red)")
	fails(t, conn, "22012", "COPY (SELECT 1 / (g - 50000) FROM one, generate_series(1, 50000) g) TO STDOUT")
	assert.Equal(t, []string{"1"}, sorted(t, conn, "SELECT 1"))
}

func TestStopping(t *testing.T) {
	for name, statement := range map[string]struct {
		from     string
		backends int
	}{"grid": {" FROM one", len(cells)}, "local": {"", 1}} {
		t.Run(name, func(t *testing.T) {
			const mark = "pg_sleep(600)"
			start := func() (*pgx.Conn, *pgconn.MultiResultReader) {
				conn := reader(t)
				running := conn.PgConn().Exec(t.Context(), "SELECT "+mark+statement.from)
				waitRunning(t, mark, statement.backends)
				return conn, running
			}
			conn, running := start()
			require.NoError(t, conn.PgConn().CancelRequest(t.Context()))
			assert.Contains(t, hasCode(t, "57014", running.Close()).Message, "user request")
			waitRunning(t, mark, 0)
			assert.Equal(t, onEach("1"), sorted(t, conn, "TABLE one"))

			failure := fails(t, conn, "57014", "SET LOCAL statement_timeout = 200; SELECT "+mark+statement.from)
			assert.Contains(t, failure.Message, "statement timeout")
			waitRunning(t, mark, 0)

			conn, running = start()
			require.NoError(t, conn.PgConn().Conn().Close())
			require.Error(t, running.Close())
			waitRunning(t, mark, 0)
		})
	}
}

// endless is far more than fits in memory or in a test's time.
const endless = "SELECT generate_series(1, 2000000000), repeat('x', 100)"

func TestRowsComeBeforeTheEndAndClosingStopsTheCells(t *testing.T) {
	conn := reader(t)
	exec(t, conn, "BEGIN; DECLARE k CURSOR FOR "+endless+" FROM one; DECLARE l CURSOR FOR "+endless)
	assert.Len(t, sorted(t, conn, "FETCH 10 k"), 10)
	assert.Len(t, sorted(t, conn, "FETCH 10 l"), 10)
	waitRunning(t, "2000000000", len(cells)+1)
	exec(t, conn, "COMMIT")
	waitRunning(t, "2000000000", 0)
}

func TestCancelReachesTheCellsOfAClientThatDoesNotRead(t *testing.T) {
	conn := reader(t).PgConn()
	unread := conn.Exec(t.Context(), endless+" FROM one")
	// The rows have filled every buffer on the way when the cells stay blocked.
	home(t).WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'
		AND strpos(query, '2000000000') > 0 AND query_start < clock_timestamp() - interval '0.5 s'`, strconv.Itoa(len(cells)))
	require.NoError(t, conn.CancelRequest(t.Context()))
	waitRunning(t, "2000000000", 0)
	hasCode(t, "57014", unread.Close())
}

func TestFirstRowsDoNotWaitForASlowRest(t *testing.T) {
	conn := reader(t).PgConn()
	result := conn.ExecParams(t.Context(), "SELECT repeat('x', 1000), pg_sleep(g / 12 * 500) FROM one, generate_series(1, 12) g", nil, nil, nil, nil)
	require.True(t, result.NextRow())
	require.NoError(t, conn.CancelRequest(t.Context()))
	_, err := result.Close()
	hasCode(t, "57014", err)
}

func TestLostCell(t *testing.T) {
	g := shared(t)
	t.Cleanup(func() { g.Heal(t) })
	conn, notices := listening(t)
	exec(t, conn, "SET narugn.partial = on; SET narugn.target = '2,2'")
	flowing := conn.PgConn().ExecParams(t.Context(), endless+" FROM one", nil, nil, nil, nil)
	require.True(t, flowing.NextRow())
	g.Cell(2, 2).Kill(t)
	_, err := flowing.Close()
	require.ErrorContains(t, err, "(2,2)", "even under partial, half of a cell's rows is a failure")

	exec(t, conn, "RESET narugn.target")
	assert.Equal(t, onEach("1")[:3], sorted(t, conn, "TABLE one"))
	require.Len(t, *notices, 1)
	assert.Regexp(t, `^WARNING .*\(2,2\)`, (*notices)[0])

	exec(t, conn, "RESET narugn.partial")
	require.ErrorContains(t, conn.PgConn().Exec(t.Context(), "TABLE one").Close(), "(2,2)")
}
