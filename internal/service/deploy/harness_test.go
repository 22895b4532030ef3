package deploy_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	template = testgrid.Shared(func(t testing.TB) *testgrid.Database {
		db := testgrid.NewDatabase(t)
		require.NoError(t, install.Core(t.Context(), db.Config(t)))
		return db
	})
	databases atomic.Int64
)

// cell is the service alone, on a plain database and a node in memory.
type cell struct {
	*deploy.Service
	*testgrid.Database
	t    *testing.T
	x    int32
	stop func()
}

// newCells makes the cells of a row. They have started, and are not yet linked.
func newCells(t *testing.T, count int32) []*cell {
	var cells []*cell
	for x := range count {
		db := template(t).Server.CreateDatabase(t, fmt.Sprint("cell_", databases.Add(1)), "STRATEGY file_copy TEMPLATE "+template(t).Name)
		c := &cell{Database: db, t: t, x: x + 1}
		c.start()
		cells = append(cells, c)
	}
	return cells
}

// newRow makes three linked cells.
func newRow(t *testing.T) (a, b, c *cell) {
	cells := newCells(t, 3)
	link(cells...)
	return cells[0], cells[1], cells[2]
}

func (c *cell) at() grid.Coord { return grid.Coord{X: c.x, Y: 1} }

func (c *cell) start() {
	logger := slog.New(slog.DiscardHandler)
	node := grid.NewNode(grid.Options{DeadAfter: testgrid.Patience, Logger: logger})
	server := c.Own(c.t)
	require.NoError(c.t, server.Start(c.t.Context()))
	db := c.Claim(c.t, server)
	noCalls := func(context.Context) (func(), error) { return func() {}, nil }
	changes := transactions.New(node, db, commit.NewShared(), logger)
	c.Service = deploy.New(deploy.Config{Node: node, DB: db, Changes: changes, PauseCalls: noCalls, Logger: logger})
	require.NoError(c.t, db.Start(c.t.Context()))
	require.NoError(c.t, node.Join(&wire.Record{Id: c.Name, X: c.x, Y: 1, Server: &wire.Server{Id: "local"}}, nil))
	c.stop = sync.OnceFunc(func() {
		node.Close()
		changes.Close()
		server.Close()
	})
	c.t.Cleanup(c.stop)
}

// inBackground runs one of the service's loops until the test ends.
func (c *cell) inBackground(loop func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { loop(c.t.Context()) })
	c.t.Cleanup(running.Wait)
}

// await returns once the cell's map meets a condition.
func (c *cell) await(condition func(*grid.Map) bool) {
	c.t.Helper()
	deadline := time.After(testgrid.Patience)
	for changed := c.Node.Changed(); !condition(c.Node.Map()); changed = c.Node.Changed() {
		select {
		case <-changed:
		case <-deadline:
			require.FailNow(c.t, "the map did not come about", "on cell %v", c.at())
		}
	}
}

// awaitCells returns once each cell can reach each other, and knows its version.
func awaitCells(cells ...*cell) {
	for _, c := range cells {
		for _, other := range cells {
			c.await(func(m *grid.Map) bool {
				member := m.At(other.at())
				return member != nil && member.Reachable && grid.LogicOf(member.Record) == other.DB.Logic.Version()
			})
		}
	}
}

func link(cells ...*cell) {
	for i, c := range cells[1:] {
		require.NoError(c.t, grid.Connect(cells[i].Node, c.Node))
	}
	awaitCells(cells...)
}

// lose stops some cells, and returns once this one knows.
func (c *cell) lose(cells ...*cell) {
	for _, other := range cells {
		other.stop()
		c.await(func(m *grid.Map) bool { return !m.At(other.at()).Reachable })
	}
}

// admin is a caller with settings, given as names and values in turn.
func admin(partial bool, settings ...string) caller.Caller {
	return caller.Caller{
		Session: caller.Session{Identity: caller.Identity{Rights: caller.Admin}, Settings: settings},
		Partial: partial, Began: time.Now(), Confirm: func(commit.ID) error { return nil },
	}
}

// The two kinds of caller.
var strict, partial = admin(false), admin(true)

type noNotices struct{}

func (noNotices) Notice(*grid.Fault) error { return nil }

func (c *cell) try(who caller.Caller, mode deploy.Mode, script string) (deploy.Result, error) {
	return c.Run(c.t.Context(), who, mode, script, noNotices{})
}

// run requires success, and returns the lines of the result as in "loaded version 2 on 3".
func (c *cell) run(who caller.Caller, mode deploy.Mode, script string) []string {
	c.t.Helper()
	result, err := c.try(who, mode, script)
	require.NoError(c.t, err)
	var lines []string
	for _, l := range result.Lines {
		lines = append(lines, fmt.Sprintf("%s %s %s on %d", l.Change, l.Kind, l.Name, len(l.Cells)))
	}
	return lines
}

func requireCode(t *testing.T, code string, err error, words string) {
	t.Helper()
	require.ErrorContains(t, err, words)
	require.Equal(t, code, grid.AsFault(err).GetCode(), "%v", err)
}

// answer is a Logic whose function gives a number.
func answer(n int) string {
	return fmt.Sprintf("CREATE FUNCTION answer() RETURNS int RETURN %d;", n)
}

// requireLogic requires the cells' answer, and their versions as in "1<0 2<1", where each is followed by its parent.
func requireLogic(t *testing.T, wantAnswer int, wantHistory string, cells ...*cell) {
	t.Helper()
	for _, c := range cells {
		require.Equal(t, []string{fmt.Sprint(wantAnswer)}, c.Rows(t, "SELECT narugn_logic.answer()"), "on cell %v", c.at())
		history := c.Rows(t, "SELECT number || '<' || parent FROM narugn.logic_version ORDER BY number")
		require.Equal(t, wantHistory, strings.Join(history, " "), "on cell %v", c.at())
	}
}

// catchUp has a cell follow the grid, and returns once it has the same version as another.
func (c *cell) catchUp(with *cell) {
	c.inBackground(c.Follow)
	c.await(func(m *grid.Map) bool { return grid.LogicOf(m.Self.Record) == with.DB.Logic.Version() })
}
