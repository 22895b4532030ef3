package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	answering = "SELECT string_agg(c::text, '' ORDER BY c) FROM narugn.execute_sync('ping')"
	// configuration is what a refusal must leave as it was.
	configuration = "SELECT c, server, dbname, connstr, polygon, tags FROM narugn.cells ORDER BY c"
)

// serve starts a process for a database that is no cell yet.
func serve(t *testing.T, secret string, db *testgrid.Database) *testgrid.Cell {
	t.Helper()
	cell := &testgrid.Cell{Database: db, Process: testgrid.NewProcess(t, secret, db)}
	cell.Start(t)
	cell.WaitRows(t, "SELECT count(*) FROM narugn.cells", "0")
	return cell
}

// loneCell is a cluster of one cell, on the server that the tests share.
func loneCell(t *testing.T, secret, at, polygon string) *testgrid.Cell {
	t.Helper()
	cell := serve(t, secret, testgrid.NewDatabase(t))
	cell.Exec(t, "SELECT narugn.configure_cell($1, 'A lone cell', $2::text::polygon, '', '', $3::text::narugn.cds)", cell.Name, polygon, at)
	return cell
}

func connect(to *testgrid.Cell) string { return "narugn.api_connect('" + to.LinkAddr + "')" }

// refuses requires that a call fails with its cause and a remedy, and changes nothing on the caller or the witnesses.
func refuses(t *testing.T, caller *testgrid.Cell, call, cause string, witnesses ...*testgrid.Cell) {
	t.Helper()
	look := func() (views [][]string) {
		for _, cell := range append(witnesses, caller) {
			views = append(views, cell.Rows(t, configuration))
		}
		return views
	}
	before := look()
	refusal := testgrid.PgError(t, caller.Try(t, "SELECT "+call))
	assert.Contains(t, refusal.Message, cause, call)
	assert.NotEmpty(t, refusal.Hint, "%s: %s", call, refusal.Message)
	assert.NotContains(t, fmt.Sprintf("%+v", *refusal), "hunter2")
	require.Equal(t, before, look(), call)
}

func requireAnswering(t *testing.T, want string, callers ...*testgrid.Cell) {
	t.Helper()
	for _, caller := range callers {
		require.Equal(t, []string{want}, caller.Rows(t, answering), caller.Name)
	}
}

// The grid is built up as this, with west's cells on the left and east's on the right:
//
//	y=1   a b | d e
//	y=2     c |
func TestTwoServersByHand(t *testing.T) {
	t.Parallel()
	secret, west, east := testgrid.SecretFile(t), testgrid.NewServer(t, nil), testgrid.NewServer(t, nil)
	named := func(server *testgrid.Server, x, y int32) *testgrid.Cell {
		return serve(t, secret, server.CreateCellDatabase(t, grid.Coord{X: x, Y: y}))
	}
	a, b, d, e := named(west, 1, 1), named(west, 2, 1), named(east, 3, 1), named(east, 4, 1)
	c := serve(t, secret, west.CreateDatabase(t, "Tenant é", ""))
	const westPolygon = "'((0,0),(0,3),(2.5,3),(2.5,0))'"

	refuses(t, a, "narugn.execute_sync('ping')", "not a cell of a grid yet")
	refuses(t, a, connect(d), "not a cell of a grid yet")
	refuses(t, a, "configure_cell('west', 'West', '((5,5),(5,6),(6,6),(6,5))', '', '')", "outside the polygon")
	refuses(t, a, "configure_cell('west', 'West', "+westPolygon+", 'host=w password=hunter2', '')", "connstr holds a password")
	refuses(t, a, "configure_cell('west', 'West', "+westPolygon+", '', 'postgres://me:hunter2@w/db')", "local_connstr holds a password")
	refuses(t, b, "configure_cell('(1,1)', '')", "no running cell (1,1)")

	a.Psql(t, "SELECT configure_cell('west', 'West', "+westPolygon+", 'host=west.example', 'host=localhost')").OK(t)
	b.Psql(t, "SELECT configure_cell('(1,1)', 'host=localhost')").OK(t)
	d.Psql(t, "SELECT configure_cell('east', 'East', '((2.5,0),(2.5,3),(5,3),(5,0))', 'host=east.example', 'host=localhost')").OK(t)
	e.Psql(t, "SELECT configure_cell('(3,1)', 'host=localhost')").OK(t)

	refuses(t, c, "narugn.configure_cell('(1,1)', '')", "does not give the cell's coordinates", a)
	refuses(t, c, "narugn.configure_cell('(1,1)', '', '(2,1)')", "already in use", a)
	refuses(t, c, "narugn.configure_cell('(1,1)', '', '(3,2)')", "outside the polygon", a)
	refuses(t, c, "narugn.configure_cell('(1,1)', 'password=hunter2', '(2,2)')", "holds a password", a)
	refuses(t, b, "configure_cell('(1,1)', '', '(1,2)')", "already cell (2,1)", a)
	c.Psql(t, "SELECT narugn.configure_cell('(1,1)', '', '(2,2)')").OK(t)

	b.Exec(t, "SELECT execute_sync('rescan')")
	requireAnswering(t, "(1,1)(2,1)(2,2)", a, b, c) // A shared secret merges nothing.
	requireAnswering(t, "(3,1)(4,1)", d, e)

	// The two that meet need not be the neighbours.
	const all = "(1,1)(2,1)(2,2)(3,1)(4,1)"
	a.Psql(t, "SELECT "+connect(e)).OK(t)
	requireAnswering(t, all, a, b, c, d, e)
	require.Equal(t, []string{"east|host=east.example|2", "west|host=west.example|3"},
		e.Rows(t, "SELECT server, connstr, count(*) FROM cells GROUP BY 1, 2 ORDER BY 1"))
	d.Psql(t, "SELECT "+connect(b)).OK(t) // A second time does no harm.

	t.Run("both border cells restart, one at another address", func(t *testing.T) {
		b.Kill(t)
		d.Kill(t)
		d.LinkAddr = testgrid.FreeAddress(t)
		b.Start(t)
		d.Start(t)
		for _, cell := range []*testgrid.Cell{a, b, c, d, e} {
			cell.WaitRows(t, answering, all)
		}
	})

	t.Run("set_polygon", func(t *testing.T) {
		refuses(t, a, "set_polygon('((0,0),(0,1.5),(2.5,1.5),(2.5,0))')", "(2,2) is outside the polygon", c, e)
		refuses(t, a, "set_polygon('((0,0),(0,3),(2.6,3),(2.6,0))')", "overlap", c, e)
		const wider = "((-9,0),(-9,3),(2.5,3),(2.5,0))"
		c.Exec(t, "SELECT narugn.set_polygon('"+wider+"')")
		require.Equal(t, []string{wider}, e.Rows(t, "SELECT polygon::text FROM cells WHERE c = '(2,2)'::cds"))
		// The server's other cells publish it in their turn.
		for _, cell := range []*testgrid.Cell{a, d, e} {
			cell.WaitRows(t, "SELECT DISTINCT polygon::text FROM cells WHERE server = 'west'", wider)
		}
	})

	t.Run("remove_cell", func(t *testing.T) {
		refuses(t, a, "remove_cell('(3,1)')", "cut the grid in two", d, e)
		refuses(t, a, "remove_cell('(7,7)')", "no cell (7,7)")

		c.Exec(t, "CREATE TABLE kept AS SELECT 1")
		e.Exec(t, "SELECT remove_cell('(2,2)')")
		requireAnswering(t, "(1,1)(2,1)(3,1)(4,1)", a, e)
		c.WaitRows(t, "SELECT count(*) FROM narugn.cells", "0")
		require.Equal(t, []string{"1"}, c.Rows(t, "TABLE kept"))

		// A dead cell that was removed learns of it when it returns.
		e.Kill(t)
		a.Exec(t, "SELECT remove_cell('(4,1)')")
		requireAnswering(t, "(1,1)(2,1)(3,1)", a, d)
		e.Start(t)
		e.WaitRows(t, "SELECT count(*) FROM cells", "0")
		requireAnswering(t, "(1,1)(2,1)(3,1)", a, d)

		// East's last cell leaves, which frees its polygon and its place.
		d.Exec(t, "SELECT remove_cell(here())")
		a.Exec(t, "SELECT set_polygon('((0,0),(0,3),(5,3),(5,0))')")
		c.Exec(t, "SELECT narugn.configure_cell('(1,1)', '', '(3,1)')")
		requireAnswering(t, "(1,1)(2,1)(3,1)", a, c)
	})
}

func TestRefusedMerges(t *testing.T) {
	t.Parallel()
	secret := testgrid.SecretFile(t)
	home := loneCell(t, secret, "(1,1)", "((0,0),(0,2),(2,2),(2,0))")
	for cause, other := range map[string]*testgrid.Cell{
		"overlap":                       loneCell(t, secret, "(1,2)", "((0,1.5),(0,3),(2,3),(2,1.5))"),
		`" overlap`:                     loneCell(t, secret, "(3,1)", "((2,0),(2,2),(4,2),(4,0))"), // an edge with integer points on it
		"no pair of neighbouring cells": loneCell(t, secret, "(3,3)", "((2.5,0),(2.5,4),(4,4),(4,0))"),
		"different secrets":             loneCell(t, testgrid.SecretFile(t), "(1,3)", "((0,2.5),(0,4),(2,4),(2,2.5))"),
	} {
		refuses(t, home, connect(other), cause, other)
		refuses(t, other, connect(home), cause, home)
	}
	refuses(t, home, connect(serve(t, secret, testgrid.NewDatabase(t))), "not configured")
	refuses(t, home, "narugn.api_connect('no port')", "host:port")
	for _, address := range []string{testgrid.FreeAddress(t), home.SQLAddr, home.HTTPAddr} {
		refuses(t, home, "narugn.api_connect('"+address+"')", "cannot connect to a cell at "+address)
	}
}

func TestMergeAndLogic(t *testing.T) {
	t.Parallel()
	secret := testgrid.SecretFile(t)
	var cells []*testgrid.Cell
	for x := range int32(3) {
		at := grid.Coord{X: x}
		cells = append(cells, loneCell(t, secret, at.String(), grid.Area{Min: at, Max: at}.Polygon()))
	}
	empty, loaded, other := cells[0], cells[1], cells[2]
	loaded.Exec(t, "SELECT narugn.execute_sync('logic', $1)", pathLogic)
	other.Exec(t, "SELECT narugn.execute_sync('logic', $1)", strings.ReplaceAll(pathLogic, "cell_path", "cell_other"))
	refuses(t, loaded, connect(other), "different Logic", other)

	empty.Exec(t, "SELECT "+connect(loaded))
	empty.WaitRows(t, "SELECT output FROM narugn.execute_sync('path') ORDER BY c", "(0,0)", "(0,0) (1,0)")
}
