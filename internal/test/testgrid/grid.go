package testgrid

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
)

// Grid is a grid of real processes, on a PostgreSQL server of its own.
type Grid struct {
	Cells      []*Cell // in the order given; for New, by x and then y
	Postgres   *Server // of every cell that OwnServer does not name
	SecretFile string
}

// Cell is a cell's database and its process, which the cells of a packed grid share.
type Cell struct {
	At grid.Coord
	*Database
	*Process
}

// Option changes how a grid is set up.
type Option func(*options)

type options struct {
	packed    bool
	settings  map[string]string
	ownServer []grid.Coord
	prepare   []func(*Cell)
}

// Packed runs each server's cells in one process.
func Packed() Option { return func(o *options) { o.packed = true } }

// Flags adds flags to `narugn serve`, such as "--dead-after", "2s".
func Flags(flags ...string) Option {
	return Prepare(func(c *Cell) { c.Flags = append(c.Flags, flags...) })
}

// Prepare calls a function for each process before its first start, with its first cell.
func Prepare(prepare func(*Cell)) Option {
	return func(o *options) { o.prepare = append(o.prepare, prepare) }
}

// Settings gives PostgreSQL settings to the grid's servers.
func Settings(settings map[string]string) Option {
	return func(o *options) { o.settings = settings }
}

// OwnServer puts a cell on a PostgreSQL server of its own, so that a test can
// stop that database alone with cell.Server.Stop.
func OwnServer(x, y int32) Option {
	return func(o *options) { o.ownServer = append(o.ownServer, grid.Coord{X: x, Y: y}) }
}

// New starts the cells (1,1) to (width,height), and returns when each reaches all.
func New(t testing.TB, width, height int32, opts ...Option) *Grid {
	t.Helper()
	var coords []grid.Coord
	for x := range width {
		for y := range height {
			coords = append(coords, grid.Coord{X: x + 1, Y: y + 1})
		}
	}
	return NewAt(t, coords, opts...)
}

// Draw lists the cells of a picture in which # is a cell. Its first character
// is at (x,y), and y grows from one row to the next.
func Draw(x, y int32, rows ...string) []grid.Coord {
	var coords []grid.Coord
	for _, row := range rows {
		at := grid.Coord{X: x, Y: y}
		for _, mark := range row {
			if mark == '#' {
				coords = append(coords, at)
			}
			at.X++
		}
		y++
	}
	return coords
}

// NewAt is New for any connected set of cells.
func NewAt(t testing.TB, coords []grid.Coord, opts ...Option) *Grid {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	g := &Grid{Postgres: NewServer(t, o.settings), SecretFile: SecretFile(t)}
	processes := map[*Server]*Process{}
	var firsts []*Cell
	for _, at := range coords {
		server := g.Postgres
		if slices.Contains(o.ownServer, at) {
			server = NewServer(t, o.settings)
		}
		cell := &Cell{At: at, Database: server.CreateCellDatabase(t, at), Process: processes[server]}
		if cell.Process == nil || !o.packed {
			cell.Process = NewProcess(t, g.SecretFile)
			processes[server] = cell.Process
			firsts = append(firsts, cell)
		}
		cell.Databases = append(cell.Databases, cell.URL)
		g.Cells = append(g.Cells, cell)
	}
	for _, cell := range firsts {
		for _, prepare := range o.prepare {
			prepare(cell)
		}
	}
	g.form(t)
	g.WaitUp(t)
	return g
}

// Cell returns the cell at some coordinates, and panics if there is none.
func (g *Grid) Cell(x, y int32) *Cell {
	at := grid.Coord{X: x, Y: y}
	for _, cell := range g.Cells {
		if cell.At == at {
			return cell
		}
	}
	panic(fmt.Sprintf("the grid has no cell at %v", at))
}

// WaitUp waits until every cell sees all cells up and all their links, and can ping them.
func (g *Grid) WaitUp(t testing.TB) {
	t.Helper()
	cells, links := strconv.Itoa(len(g.Cells)), 0
	for _, a := range g.Cells {
		for _, b := range g.Cells {
			if _, adjacent := a.At.Towards(b.At); adjacent {
				links++
			}
		}
	}
	for _, cell := range g.Cells {
		running := func() { require.True(t, cell.Running(), "the process of %v has ended:\n%s", cell.At, cell.Log(t)) }
		cell.waitRows(t, running, `SELECT count(*), coalesce(sum(cardinality(neighbours)), 0),
			(SELECT count(*) FROM narugn.execute_sync('ping')) FROM narugn.cells WHERE state = 'up'`,
			cells+"|"+strconv.Itoa(links)+"|"+cells)
	}
}

// Heal thaws and starts whatever a test has frozen or stopped, and waits as WaitUp does.
func (g *Grid) Heal(t testing.TB) {
	t.Helper()
	for _, cell := range g.Cells {
		require.NoError(t, cell.Server.Start(patient(t)))
		cell.Start(t)
		cell.Thaw(t)
	}
	g.WaitUp(t)
}

// WaitState waits until this cell sees another in a state: "up", "down" or "behind".
func (c *Cell) WaitState(t testing.TB, other *Cell, state string) {
	t.Helper()
	c.WaitRows(t, fmt.Sprintf("SELECT state FROM narugn.cells WHERE c::text = '%v'", other.At), state)
}

// GridURL is the superuser's URL of the cell's grid port.
func (c *Cell) GridURL() string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s", c.Server.Password(), c.SQLAddr, c.Name)
}
