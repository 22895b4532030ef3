package logic_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/logic"
)

func TestTheFirstCallAfterALoadIsOnTheNewVersion(t *testing.T) {
	g, a := emptied(t)
	var callers []*testgrid.Caller
	for range 4 {
		callers = append(callers, g.Cell(2, 2).Caller(t))
	}
	for _, v := range []struct{ script, want string }{
		{"CREATE FUNCTION f() RETURNS int RETURN 1;", "1"},
		{"CREATE FUNCTION f() RETURNS int RETURN 2;", "2"},
		{"CREATE FUNCTION f(OUT a text, OUT b int) LANGUAGE sql AS $$ SELECT 'x', 3 $$;", "(x,3)"},
		{"CREATE TYPE e AS ENUM ('p'); CREATE FUNCTION f() RETURNS e RETURN 'p'::e;", "p"},
		{"CREATE TYPE e AS ENUM ('q', 'p'); CREATE FUNCTION f() RETURNS e RETURN enum_first(NULL::e);", "q"},
	} {
		a.Exec(loadSQL, v.script+testgrid.CellFunction("answer", "PERFORM pg_sleep(0.05); output := f()::text; RETURN NEXT"))
		// Slow calls at once are spread over several pooled connections.
		for sql, want := range map[string]string{
			answerSQL: v.want,
			"SELECT count(*) > 0, count(*) FROM query_json('SELECT *, pg_sleep(0.05) FROM f()')": "t",
		} {
			var calls []*testgrid.Pending
			for _, caller := range callers {
				calls = append(calls, caller.Begin(sql))
			}
			for _, call := range calls {
				require.Equal(t, []string{want + "|4"}, call.Rows())
			}
		}
	}
}

func TestLoadsAtOnceEndInOneHistoryAndNoCallMixesThem(t *testing.T) {
	g, a := emptied(t)
	const table = "CREATE TABLE hits (n %s); SELECT state_table('hits');"
	script := func(n int) string {
		return fmt.Sprintf(table, []string{"int", "bigint"}[n%2]) +
			testgrid.CellFunction("answer", fmt.Sprintf("INSERT INTO hits VALUES (1); output := %d; RETURN NEXT", n))
	}
	a.Exec(loadSQL, script(0))
	first := a.Row("SELECT max(version) FROM logic_history")

	const each = 3
	var loads errgroup.Group
	for i, cell := range []*testgrid.Cell{g.Cell(1, 2), g.Cell(2, 2)} {
		conn := cell.Connect(t)
		loads.Go(func() (err error) {
			for n := 1; n <= each && err == nil; n++ {
				_, err = conn.Exec(t.Context(), loadSQL, script(i*each+n))
			}
			return err
		})
	}
	done := make(chan error, 1)
	go func() { done <- loads.Wait() }()
	calls := 0
	for ; len(done) == 0; calls++ {
		require.Regexp(t, `^\d\|4$`, a.Row(answerSQL))
	}
	require.NoError(t, <-done)
	requireOneHistory(t, g)
	require.Equal(t, strconv.Itoa(2*each), a.Row("SELECT count(*) FROM logic_history WHERE parent >= $1::text::bigint AND version = parent + 1", first))
	require.Equal(t, strconv.Itoa(4*calls), a.Row("SELECT count(*) FROM query_json('TABLE hits')"))
}

func TestAnErrorOnOneCellChangesNone(t *testing.T) {
	g, a := emptied(t)
	a.Exec("SELECT exec('CREATE TABLE orders (id int, total int)')")
	defer a.Exec("SELECT exec('DROP TABLE orders CASCADE')")
	g.Cell(2, 2).Exec(t, "ALTER TABLE orders DROP total")
	a.Exec(loadSQL, answers("1"))
	before := historyOf(t, g.Cell(1, 1))

	dir := folder(t, "answer.sql", answers("2"), "views.sql", "-- Totals.\nCREATE VIEW totals AS\nSELECT total FROM orders;")
	failed(t, g.Cell(1, 1).Narugn(t, "logic", "plan", dir), "on 3 cells", "changed    function cell_answer", "Would fail on (2,2) narugn_cell_2_2:", "views.sql:3")
	failed(t, g.Cell(1, 1).Narugn(t, "logic", "deploy", dir), "cell (2,2) narugn_cell_2_2: views.sql:3", `"total"`)
	failed(t, g.Cell(1, 1).Narugn(t, "logic", "deploy", "--partial", dir), "cell (2,2) narugn_cell_2_2: views.sql:3")
	bundle := testgrid.Narugn(t, "logic", "build", dir).OK(t)
	require.Contains(t, a.Fails("42703", loadSQL, bundle).Message, "cell (2,2) narugn_cell_2_2: views.sql:3")

	require.Equal(t, before, requireOneHistory(t, g))
	require.Equal(t, "1|4", a.Row(answerSQL))
}

func TestBadInputChangesNothing(t *testing.T) {
	g, a := emptied(t)
	cell := g.Cell(1, 1)
	a.Exec(loadSQL, "CREATE TABLE t (n int); SELECT state_table('t'); INSERT INTO t VALUES (7);"+answers("(TABLE t)"))
	before := historyOf(t, cell)

	for want, dir := range map[string]string{
		"a.sql:2: syntax error":                 folder(t, "a.sql", "SELECT 1;\nSELEC 2;"),
		"require each other: a -> b -> a":       folder(t, "a.sql", "-- requires: b", "b.sql", "-- requires: a"),
		`a.sql:1: there is no fragment "b"`:     folder(t, "a.sql", "-- requires: b"),
		"has no .sql file":                      folder(t),
		"no such file":                          "nowhere",
		"has no statement":                      folder(t, "a.sql", "-- soon"),
		`a.sql:2: relation "u" does not exist`:  folder(t, "a.sql", "\nSELECT state_table('u');"),
		"a.sql:1: the text is not UTF-8":        folder(t, "a.sql", "\xff\xfeS\x00"),
		`a.sql:2: \i is a psql command`:         folder(t, "a.sql", "SELECT 1;\n\\i b.sql"),
		"a.sql:1: BEGIN is transaction control": folder(t, "a.sql", "BEGIN; SELECT 1; COMMIT;"),
		"a.sql:2: the load would lose data":     folder(t, "a.sql", "CREATE TABLE t (m int);\nSELECT state_table('t');"),
	} {
		failed(t, cell.Narugn(t, "logic", "deploy", dir), want)
	}
	a.Fails("42601", loadSQL, "")
	a.Fails("42601", loadSQL, "SELECT 1; COMMIT")
	a.Fails("22023", "SELECT execute_sync('logic')")
	a.Fails("22023", "SELECT execute_sync('logic', NULL::text)")
	a.Fails("22023", "SELECT execute_sync('logic', 'SELECT 1', 'SELECT 2')")
	a.Fails("22023", "SELECT execute_on('1,1', 'logic', 'SELECT 1')")
	a.Fails("54000", "SELECT execute_sync('logic', 'SELECT 1' || repeat(' ', $1))", logic.MaxScriptBytes)
	a.Fails("42704", "SELECT logic_rollback(-1)")
	cell.Caller(t, "BEGIN READ ONLY").Fails("25006", "SELECT logic_deploy('SELECT 1')")
	user := cell.Caller(t, "SET ROLE narugn_user")
	for _, call := range []string{"execute_sync('logic', 'SELECT 1')", "logic_plan('SELECT 1')", "logic_deploy('SELECT 1')", "logic_rollback()"} {
		user.Fails("42501", "SELECT "+call)
	}

	require.Equal(t, before, requireOneHistory(t, g))
	require.Equal(t, "7|4", a.Row(answerSQL))
}

func TestFragmentsAsEditorsAndPgDumpWriteThem(t *testing.T) {
	g, a := emptied(t)
	dir := folder(t,
		"a.sql", "CREATE FUNCTION a() RETURNS text\r\nRETURN 'one\r\ntwo';\r\n",
		"b.sql", "\uFEFFCREATE FUNCTION b() RETURNS text RETURN $$\n\\i é\n$$",
		"c.sql", "\\restrict key\nSET statement_timeout = 0;\nSELECT pg_catalog.set_config('search_path', '', false);\n"+
			"CREATE FUNCTION narugn_logic.c() RETURNS int RETURN 3;\n\\unrestrict key\n",
		"d.sql", "CREATE FUNCTION d() RETURNS int RETURN 4 -- which c's search path must not reach")
	g.Cell(1, 1).Narugn(t, "logic", "deploy", dir).OK(t)
	require.Equal(t, "one\ntwo|\n\\i é\n|3|4", a.Row("SELECT a(), b(), c(), d()"))
}

func TestAnUnchangedFolderChangesNothingUnlessACellWasEdited(t *testing.T) {
	g, a := emptied(t)
	cell, dir := g.Cell(1, 1), folder(t, "a.sql", answers("f()")+"CREATE FUNCTION f() RETURNS int RETURN 1;")
	cell.Narugn(t, "logic", "deploy", dir).OK(t)
	before := historyOf(t, cell)
	require.Contains(t, cell.Narugn(t, "logic", "plan", dir).OK(t), "unchanged")
	require.Contains(t, cell.Narugn(t, "logic", "deploy", dir).OK(t), "unchanged")
	require.Equal(t, before, historyOf(t, cell))

	g.Cell(2, 1).Exec(t, "CREATE OR REPLACE FUNCTION narugn_logic.f() RETURNS int RETURN 9")
	require.Contains(t, cell.Narugn(t, "logic", "plan", dir).OK(t), "changed    function f(), on (2,1)")
	require.Contains(t, cell.Narugn(t, "logic", "plan", dir, "--format", "csv").OK(t), `changed,function,f(),"(2,1)"`)
	require.Len(t, a.Rows(answerSQL), 2)
	cell.Narugn(t, "logic", "deploy", dir).OK(t)
	require.Equal(t, "1|4", a.Row(answerSQL))
}

func TestUsersCallFunctionsAndGetTheScriptsGrants(t *testing.T) {
	g, a := emptied(t)
	script := "CREATE TABLE t (n int); SELECT state_table('t');" + answers("(SELECT count(*) FROM t)")
	user := g.Cell(2, 1).Caller(t, "SET ROLE narugn_user")
	a.Exec(loadSQL, script+"GRANT SELECT ON t TO narugn_user")
	require.Equal(t, "0|4", user.Row(answerSQL))
	a.Exec(loadSQL, script)
	require.Contains(t, user.Fails("42501", answerSQL).Message, "table t")
}

func TestALoadIsBoundedAndStoppable(t *testing.T) {
	g, a := emptied(t)
	script := "CREATE TABLE t (n int); SELECT state_table('t');" + testgrid.CellFunction("nap", "PERFORM pg_sleep(60)")
	a.Exec(loadSQL, script+answers("1"))
	before, hurried := historyOf(t, g.Cell(1, 1)), g.Cell(1, 2).Caller(t, "SET lock_timeout = '200ms'")

	holder := g.Cell(2, 2).Caller(t, "BEGIN; INSERT INTO t VALUES (1)")
	require.Contains(t, hurried.Fails("55P03", loadSQL, script).Message, "cell (2,2) narugn_cell_2_2: locking narugn_logic.t")
	holder.Exec("COMMIT")

	nap := a.Begin("SELECT execute_sync('nap')")
	g.WaitWork(t, 4, "wait_event = 'PgSleep'")
	require.Contains(t, hurried.Fails("55P03", loadSQL, script).Message, "still running")
	holder.Exec("SELECT pg_cancel_backend($1)", a.PID())
	nap.Fails("57014")

	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'narugn load from (1,1) by postgres' AND wait_event = 'PgSleep'"
	slow := a.Begin(loadSQL, script+"SELECT pg_sleep(600)")
	g.Cell(1, 1).WaitRows(t, sleeping, "4")
	require.Equal(t, "4", hurried.Row("SELECT count(*) FROM execute_sync('ping')"))
	holder.Exec("SELECT pg_cancel_backend($1)", a.PID())
	slow.Fails("57014")
	g.Cell(1, 1).WaitRows(t, sleeping, "0")

	require.Equal(t, "1|4", a.Row(answerSQL))
	require.Equal(t, before, requireOneHistory(t, g))
}

func TestTheCallersTimeZoneApplies(t *testing.T) {
	g, _ := emptied(t)
	a := g.Cell(1, 1).Caller(t, "SET TimeZone = 'Pacific/Auckland'; SET IntervalStyle = sql_standard; SET DateStyle = 'SQL, DMY'")
	script := "CREATE TABLE t (at timestamptz DEFAULT '03/04/2024', wait interval DEFAULT '-1 2:00'); SELECT state_table('t');"
	a.Exec(loadSQL, script)
	require.Contains(t, a.Row("SELECT change FROM logic_deploy($1)", script), "unchanged")
	a.Exec(loadSQL, strings.Replace(script, "(at", "(n int, at", 1))
	require.Equal(t, []string{"t|t"}, g.Cell(2, 2).Rows(t,
		"INSERT INTO t DEFAULT VALUES RETURNING at = '2024-04-03 00:00 Pacific/Auckland', wait = '-1 day -2 hours'"))
}
