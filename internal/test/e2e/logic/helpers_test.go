// Package logic_test loads Logic on grids of real processes. What one database does with its State is tested in package load.
package logic_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	loadSQL   = "SELECT DISTINCT output FROM narugn.execute_sync('logic', $1)"
	answerSQL = "SELECT output, count(*) FROM narugn.execute_sync('answer') GROUP BY 1"
	partial   = "SET narugn.partial = on"
)

var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 2, 2) })

// emptied returns the shared grid with no function and no State, and a session on its first cell.
func emptied(t *testing.T) (*testgrid.Grid, *testgrid.Caller) {
	g := shared(t)
	a := g.Cell(1, 1).Caller(t)
	a.Exec(loadSQL, "SELECT 1")
	a.Exec("SELECT exec('SELECT drop_set_aside(name) FROM logic_state')")
	return g, a
}

// answers writes the cell function "answer", which gives the value of an expression.
func answers(expression string) string {
	return testgrid.CellFunction("answer", "output := "+expression+"; RETURN NEXT")
}

// folder writes fragments, given as names and texts in turn.
func folder(t *testing.T, namesAndTexts ...string) string {
	dir := t.TempDir()
	for pair := range slices.Chunk(namesAndTexts, 2) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600))
	}
	return dir
}

func example(t *testing.T, path ...string) string {
	return filepath.Join(append([]string{testgrid.Root(t), "examples"}, path...)...)
}

// historyOf is a cell's versions, as text to compare.
func historyOf(t *testing.T, cell *testgrid.Cell) string {
	return strings.Join(cell.Rows(t, "SELECT version, parent, hash, md5(script), loaded_at FROM narugn.logic_history ORDER BY 1"), "\n")
}

// requireOneHistory waits until all cells are up on one history, and returns it.
func requireOneHistory(t *testing.T, g *testgrid.Grid) (history string) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		g.WaitUp(t)
		history = historyOf(t, g.Cells[0])
		for _, cell := range g.Cells[1:] {
			if other := historyOf(t, cell); other != history {
				return fmt.Errorf("cell %v has\n%s\nand cell %v\n%s", g.Cells[0].At, history, cell.At, other)
			}
		}
		return nil
	})
	return history
}

// failed requires that a command failed, and said all the words.
func failed(t *testing.T, result testgrid.Result, words ...string) {
	t.Helper()
	require.Equal(t, 1, result.Status, "%s%s", result.Stdout, result.Stderr)
	for _, word := range words {
		require.Contains(t, result.Stdout+result.Stderr, word)
	}
}
