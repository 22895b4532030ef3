// Package transactions_test checks that a change ends on all its cells or on none, as its caller's transaction does.
package transactions_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var withPrepared = testgrid.Settings(map[string]string{"max_prepared_transactions": "200"})

// The shared grids are rows of three cells, which no test breaks.
var grids = map[string]func(testing.TB) *testgrid.Grid{
	"stock":    testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 3, 1, testgrid.Packed()) }),
	"prepared": testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 3, 1, withPrepared) }),
}

var schemas atomic.Int64

// scene is a grid on which every cell has a new table, with the rows (1, 0) and (2, 0).
type scene struct {
	*testgrid.Grid
	t       *testing.T
	a, b, z *testgrid.Cell
	table   string
}

func newScene(t *testing.T, g *testgrid.Grid) scene {
	s := scene{g, t, g.Cells[0], g.Cells[1], g.Cells[len(g.Cells)-1], fmt.Sprint("t", schemas.Add(1))}
	s.a.Exec(t, `SELECT exec($1)`, s.sql(`CREATE TABLE @ (id int PRIMARY KEY, n int); INSERT INTO @ VALUES (1, 0), (2, 0)`))
	return s
}

// onBoth runs a test on a grid with prepared transactions, and on one without.
func onBoth(t *testing.T, test func(*testing.T, scene)) {
	for name, g := range grids {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, g(t))
			test(t, s)
			s.requireNothingLeft()
		})
	}
}

// sql puts the table's name for each @.
func (s scene) sql(text string) string { return strings.ReplaceAll(text, "@", s.table) }

// exec is the statement that runs some SQL on a target, or on every cell.
func (s scene) exec(text string, target ...string) string {
	return s.sql(fmt.Sprintf("SELECT count(*) FROM exec($x$%s$x$%s)", text, strings.Join(append([]string{""}, quoted(target)...), ", ")))
}

func quoted(texts []string) (literals []string) {
	for _, text := range texts {
		literals = append(literals, "'"+text+"'")
	}
	return literals
}

// add is the statement that adds to row 1.
func (s scene) add(n int, target ...string) string {
	return s.exec(fmt.Sprintf("UPDATE @ SET n = n + %d WHERE id = 1", n), target...)
}

// each reads a value in each database directly, in the order of the cells.
func (s scene) each(query string) string {
	var values []string
	for _, cell := range s.Cells {
		values = append(values, cell.Rows(s.t, s.sql(query))...)
	}
	return strings.Join(values, " ")
}

// values gives row 1 of each cell.
func (s scene) values() string { return s.each(`SELECT n FROM @ WHERE id = 1`) }

const open = `state LIKE 'idle in transaction%'`

func (s scene) requireNothingLeft() {
	s.t.Helper()
	s.WaitWork(s.t, 0, open)
	for _, cell := range s.Cells {
		cell.WaitRows(s.t, `SELECT (SELECT count(*) FROM pg_prepared_xacts) + (SELECT count(*) FROM narugn.change_decision)`, "0")
	}
	require.Empty(s.t, s.a.Rows(s.t, `SELECT change FROM unfinished_changes()`))
}
