package logic_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// Each of these carries is written for the version before it, so skipping one gives another price.
var prices = []string{
	"CREATE TABLE t (id serial, euros numeric); SELECT state_table('t'); INSERT INTO t (euros) VALUES (1.5);" + answers("(SELECT euros FROM t)"),
	"CREATE TABLE t (id serial, price int); SELECT state_table('t', 'SELECT id, euros * 100 FROM old');" + answers("(SELECT price FROM t)"),
	"CREATE TYPE currency AS ENUM ('EUR'); CREATE TABLE t (id serial, price text, currency currency DEFAULT 'EUR');" +
		"SELECT state_table('t', $$SELECT id, price || 'c' AS price FROM old$$);" + answers("(SELECT price || currency FROM t)"),
}

// without kills a cell's process, and waits until the caller knows.
func without(t *testing.T, caller *testgrid.Cell, cells ...*testgrid.Cell) {
	for _, cell := range cells {
		cell.Kill(t)
		caller.WaitState(t, cell, "down")
	}
}

func TestCellsThatWereAwayCatchUp(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 2)
	a, z := g.Cell(1, 1), g.Cell(2, 2)
	strict, lenient := a.Caller(t), a.Caller(t, partial)

	without(t, a, z)
	require.Contains(t, strict.Fails("08001", loadSQL, prices[0]).Message, "(2,2)")
	failed(t, a.Narugn(t, "logic", "plan", folder(t, "a.sql", prices[0])), "Would fail on (2,2)")
	require.Equal(t, 3, a.Narugn(t, "logic", "deploy", "--partial", folder(t, "a.sql", prices[0])).Status)
	lenient.Exec(loadSQL, prices[1])
	require.Equal(t, "(2,2) unreachable", lenient.Outcomes())

	without(t, a, g.Cell(2, 1))
	require.Contains(t, lenient.Fails("08001", loadSQL, prices[2]).Message, "more than half")
	g.Cell(2, 1).Start(t)
	z.Start(t)
	for caughtUp := false; !caughtUp; {
		rows := lenient.Rows(answerSQL)
		require.Len(t, rows, 1)
		require.Regexp(t, `^150\|`, rows[0], "never the old version's rows")
		caughtUp = rows[0] == "150|4"
	}
	requireOneHistory(t, g)

	t.Run("restored from a dump", func(t *testing.T) {
		z.Exec(t, "CREATE VIEW mine AS SELECT count(*) FROM narugn_logic.cell_answer('{}', '{}')")
		dump := testgrid.Run(t, z.Tool(t, "pg_dump")).OK(t)
		strict.Exec(loadSQL, "CREATE TABLE u (n int); SELECT state_table('u');"+answers("0"))
		withAside := testgrid.Run(t, z.Tool(t, "pg_dump")).OK(t)
		strict.Exec(loadSQL, prices[2])
		for i, dump := range []string{dump, withAside} {
			z.Kill(t)
			z.Database = g.Postgres.CreateDatabase(t, fmt.Sprint("restored_", i), "")
			z.Psql(t, dump).OK(t)
			z.Databases = []string{z.URL}
			z.Start(t)
			requireOneHistory(t, g)
			require.Equal(t, "150cEUR|4", strict.Row(answerSQL))
			require.Equal(t, "1|2", z.Caller(t, "SET search_path = public, narugn_logic").Row("SELECT (TABLE mine), nextval('t_id_seq')"))
			require.Equal(t, "unchanged", strict.Row("SELECT change FROM logic_deploy($1)", prices[2]))
		}
	})
}

func TestACellThatCannotCatchUpStaysBehindAndSaysWhy(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 3, 1)
	a, z := g.Cell(1, 1), g.Cell(3, 1)
	strict, lenient := a.Caller(t), a.Caller(t, partial)
	strict.Exec(loadSQL, answers("1"))
	z.Exec(t, "CREATE TABLE narugn_logic.by_hand ()")
	without(t, a, z)
	lenient.Exec(loadSQL, answers("2"))
	z.Start(t)
	a.WaitRows(t, "SELECT state, logic_version, problem ~ 'version 2.*by_hand' FROM cells WHERE c = '(3,1)'::cds", "behind|1|t")

	require.Contains(t, strict.Fails("55000", answerSQL).Hint, "by_hand")
	require.Equal(t, "2|2", z.Caller(t, partial).Row(answerSQL), "it does not spread its own Logic")
	require.Equal(t, "3", strict.Row("SELECT count(*) FROM execute_sync('ping')"))
	require.Contains(t, strict.Fails("55000", loadSQL, answers("3")).Message, "(3,1)")
	require.Contains(t, z.Caller(t, partial).Fails("55000", "SELECT logic_rollback()").Message, "behind")
	z.Caller(t, partial).Exec(loadSQL, answers("3"))

	z.Exec(t, "DROP TABLE narugn_logic.by_hand")
	requireOneHistory(t, g)
	require.Equal(t, "3|3", strict.Row(answerSQL))
}

// lone starts a cluster of one cell, whose database is owned by a role that is no superuser.
func lone(t *testing.T, server *testgrid.Server, secret string, x int32) *testgrid.Cell {
	db := server.CreateDatabase(t, fmt.Sprint("lone_", x), "OWNER app")
	db.Exec(t, "CREATE EXTENSION dblink")
	db = db.As(t, "app", "app")
	cell := &testgrid.Cell{At: grid.Coord{X: x, Y: 1}, Database: db, Process: testgrid.NewProcess(t, secret, db)}
	cell.Start(t)
	cell.WaitRows(t, "SELECT count(*) FROM narugn.cells", "0")
	cell.Narugn(t, "configure", "--at", fmt.Sprint(x, ",1")).OK(t)
	return cell
}

func TestClustersMergeOnlyOnOneLogic(t *testing.T) {
	t.Parallel()
	server, secret := testgrid.NewServer(t, nil), testgrid.SecretFile(t)
	server.Database("postgres").Exec(t, "CREATE ROLE app LOGIN CREATEROLE PASSWORD 'app'")
	a, empty, other := lone(t, server, secret, 1), lone(t, server, secret, 2), lone(t, server, secret, 3)
	first := a.Caller(t)
	first.Exec(loadSQL, prices[0])
	first.Exec(loadSQL, prices[1]+"INSERT INTO t (price) VALUES (7);")
	other.Exec(t, loadSQL, answers("0"))

	empty.Narugn(t, "connect", a.LinkAddr).OK(t)
	requireOneHistory(t, &testgrid.Grid{Cells: []*testgrid.Cell{a, empty}})
	require.ElementsMatch(t, []string{"150|1", "7|1"}, first.Rows(answerSQL), "a new cell takes the latest version only")

	failed(t, other.Narugn(t, "connect", a.LinkAddr), "different Logic")
	require.Equal(t, "2", first.Row("SELECT count(*) FROM narugn.cells"))

	other.Exec(t, loadSQL, answers("1"))
	other.Narugn(t, "remove", "3,1").OK(t)
	other.WaitRows(t, "SELECT count(*) FROM narugn.cells", "0")
	failed(t, other.Narugn(t, "configure", "--at", "1,2", "--like", "1,1"), "different Logic")
	other.Narugn(t, "configure", "--at", "3,1").OK(t)

	// The same script will do, whatever its number.
	other.Exec(t, loadSQL, prices[1]+"INSERT INTO t (price) VALUES (7);")
	other.Narugn(t, "connect", a.LinkAddr).OK(t)
	requireOneHistory(t, &testgrid.Grid{Cells: []*testgrid.Cell{a, empty, other}})
	require.ElementsMatch(t, []string{"150|1", "7|2"}, first.Rows(answerSQL))
	require.Contains(t, first.Row(loadSQL, prices[2]), "Logic version 4;")
}
