// Package faults_test checks what calls promise while processes and databases fail.
package faults_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// slack is added to each promised time, for a busy machine.
const slack = 10 * time.Second

var schema = `CREATE TABLE runs (label text);` +
	testgrid.CellFunction("note", `INSERT INTO runs VALUES (payload[1]); output := payload[1]; RETURN NEXT`) +
	testgrid.CellFunction("late", `PERFORM pg_advisory_xact_lock_shared(1); INSERT INTO runs VALUES (payload[1]);
		-- A server that stops may end the lock's holder a moment before those that wait.
		PERFORM pg_sleep(600) WHERE payload[1] = 'database stops' AND current_database() = 'narugn_cell_3_3';
		RETURN QUERY SELECT n, t, payload[1] FROM generate_series(1, payload[2]::bigint) AS n`)

// In the shared grid, the middle cell and the far corner have servers of their own.
var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 3, 3, testgrid.OwnServer(2, 2), testgrid.OwnServer(3, 3))
	g.Cell(1, 1).Exec(t, `SELECT exec($1)`, schema)
	return g
})

// scene is the shared grid, which is healed when the test ends, and its corners and middle.
type scene struct {
	*testgrid.Grid
	a, m, z *testgrid.Cell
}

func newScene(t *testing.T) scene {
	g := shared(t)
	t.Cleanup(func() { g.Heal(t) })
	return scene{g, g.Cell(1, 1), g.Cell(2, 2), g.Cell(3, 3)}
}

// hold keeps the function "late" waiting on some cells until release is called.
func hold(t *testing.T, cells ...*testgrid.Cell) (release func()) {
	var holders []*testgrid.Caller
	for _, cell := range cells {
		holders = append(holders, cell.Caller(t, `SELECT pg_advisory_lock(1)`))
	}
	return func() {
		for _, holder := range holders {
			holder.Close()
		}
	}
}

const held = `wait_event = 'advisory'`

// runs counts a label's rows in each database directly, in the order of the cells.
func (s scene) runs(t *testing.T, label string) string {
	var counts []string
	for _, cell := range s.Cells {
		counts = append(counts, cell.Rows(t, `SELECT count(*) FROM runs WHERE label = $1`, label)...)
	}
	return strings.Join(counts, "")
}

func stopDatabase(t *testing.T, cell *testgrid.Cell, mode pgserver.Mode) {
	require.NoError(t, cell.Server.Stop(context.Background(), mode))
}

var (
	coordinates = regexp.MustCompile(`\(\d,\d\)`)
	oneCell     = regexp.MustCompile(`^cell (\(\d,\d\)): `)
)

// named lists the cells that a message is about. The reason that follows one cell can name a witness too.
func named(message string) string {
	if subject := oneCell.FindStringSubmatch(message); subject != nil {
		return subject[1]
	}
	cells := coordinates.FindAllString(message, -1)
	slices.Sort(cells)
	return strings.Join(slices.Compact(cells), "")
}

// failure waits for a statement that must fail, and returns the error's message.
func failure(t *testing.T, pending *testgrid.Pending) string {
	t.Helper()
	rows, err := pending.Wait()
	require.Error(t, err, "it gave %q", rows)
	return testgrid.PgError(t, err).Message
}

// pair is a grid for the tests that break no cell.
var pair = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 2, 1) })
