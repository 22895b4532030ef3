package membership_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var quiet = slog.New(slog.DiscardHandler)

// member is a database with nothing but its membership, which links to the others of its host in memory.
type member struct {
	*membership.Service
	process
	db   *testgrid.Database
	stop func()
}

// process is what the members have in common.
type process struct {
	nodes    *grid.Host
	server   *database.Server
	registry *membership.Registry
}

func newProcess(t *testing.T) process {
	port, err := link.NewHost(testgrid.SecretFile(t), grid.DefaultDeadAfter, quiet)
	require.NoError(t, err)
	p := process{nodes: grid.NewHost(grid.Options{Logger: quiet})}
	p.registry = membership.NewRegistry(p.nodes, port)
	p.server = testgrid.NewDatabase(t).Own(t)
	p.registry.AddServer(p.server, false)
	require.NoError(t, p.server.Start(t.Context()))
	var running sync.WaitGroup
	running.Go(func() { p.registry.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return p
}

func (p process) start(t *testing.T, db *testgrid.Database) *member {
	t.Helper()
	m, opened := &member{process: p, db: db}, db.Claim(t, p.server)
	node := p.nodes.NewNode(quiet, func(error) { m.Leave() })
	node.Publish(func(r *wire.Record) { r.Database, r.DatabaseId = db.Name, opened.ID() })
	ctx, cancel := context.WithCancel(t.Context())
	m.Service = p.registry.New(ctx, membership.Config{
		Node: node, DB: opened, Logger: quiet, OnLeft: func() {}, OnLost: func(err error) { t.Error(err) },
		Settle: func(context.Context, grid.Coord) error { return nil },
	})
	require.NoError(t, opened.Start(ctx))
	require.Empty(t, p.registry.Join(ctx, m.Service))
	m.stop = sync.OnceFunc(func() {
		cancel()
		opened.Close(context.Background())
		node.Close()
	})
	t.Cleanup(m.stop)
	return m
}

// row makes the cells (1,y) to (3,y) of a new server. Each test has a y of its own, since they share PostgreSQL.
func row(t *testing.T, y int) (a, b, c *member) {
	t.Parallel()
	p := newProcess(t)
	var members [3]*member
	for i := range members {
		placement := membership.Placement{Name: "shop", Polygon: fmt.Sprintf("(0.5,%[1]d.5),(0.5,%[2]d.5),(4.5,%[2]d.5),(4.5,%[1]d.5)", y-1, y)}
		if i > 0 {
			placement = membership.Placement{Like: new(fmt.Sprint("1,", y))}
		}
		placement.At, members[i] = new(fmt.Sprint(i+1, ",", y)), p.start(t, testgrid.NewDatabase(t))
		require.NoError(t, members[i].Configure(t.Context(), placement))
	}
	for _, m := range members {
		m.await(t, "1: 2: 3:")
	}
	return members[0], members[1], members[2]
}

// await waits until a member reaches some cells, each given as its x and its tag plan, and has stored them.
func (m *member) await(t *testing.T, want string) {
	t.Helper()
	conn := m.db.Connect(t)
	defer conn.Close(t.Context())
	testgrid.Eventually(t, func(ctx context.Context) error {
		_, records, err := membership.Read(ctx, conn)
		if err != nil {
			return err
		}
		reached := slices.DeleteFunc(slices.Clone(m.Node.Map().Members), func(other *grid.Member) bool { return !other.Reachable })
		for _, members := range [][]*grid.Member{reached, grid.MapOf(records).Members} {
			var got []string
			for _, other := range members {
				got = append(got, fmt.Sprint(other.At.X, ":", other.Tags["plan"]))
			}
			if slices.Sort(got); strings.Join(got, " ") != want {
				return fmt.Errorf("%s has %q, not %q", m.db.Name, got, want)
			}
		}
		return nil
	})
}

func code(err error) string { return grid.AsFault(err).GetCode() }

func TestAPlaceMustBeFreeAndInsideTheServer(t *testing.T) {
	a, b, _ := row(t, 1)
	fresh := a.start(t, testgrid.NewDatabase(t))
	assert.Equal(t, grid.CodeNotReady, code(fresh.SetTag(t.Context(), "plan", new("gold"))))
	for want, placement := range map[string]membership.Placement{
		"already in use":  {Like: new("1,1"), At: new("2,1")},
		"outside":         {Like: new("1,1"), At: new("5,1")},
		"no running cell": {Like: new("4,1"), At: new("4,1")},
		"coordinates":     {Like: new("1,1")},
	} {
		require.ErrorContains(t, fresh.Configure(t.Context(), placement), want)
	}
	fresh.await(t, "")
	require.NoError(t, b.Configure(t.Context(), membership.Placement{Like: new("1,1"), At: new("2,1")}), "a script can run twice")
	assert.Equal(t, grid.CodeDuplicate, code(b.Configure(t.Context(), membership.Placement{Like: new("1,1"), At: new("4,1")})))
	a.await(t, "1: 2: 3:")
}

func TestTagsSpreadAndOutliveARestart(t *testing.T) {
	a, b, c := row(t, 2)
	require.NoError(t, c.SetTag(t.Context(), "plan", new("gold")))
	assert.Equal(t, "gold", a.Node.Map().At(grid.Coord{X: 3, Y: 2}).Tags["plan"], "the others know when it returns")
	assert.Equal(t, grid.CodeBadParameter, code(c.SetTag(t.Context(), "os", new("other"))))

	id := c.Node.Map().Self.Id
	c.stop()
	require.NoError(t, a.SetTag(t.Context(), "plan", new("free")))
	c = a.start(t, c.db)
	assert.Equal(t, id, c.Node.Map().Self.Id)
	c.await(t, "1:free 2: 3:gold")
	require.NoError(t, c.SetTag(t.Context(), "plan", nil))
	b.await(t, "1:free 2: 3:")
}

func TestRemovingCells(t *testing.T) {
	a, b, c := row(t, 3)
	assert.Equal(t, grid.CodeNotReady, code(a.Remove(t.Context(), grid.Coord{X: 2, Y: 3})), "it would cut the grid in two")
	assert.Equal(t, grid.CodeUndefined, code(a.Remove(t.Context(), grid.Coord{X: 4, Y: 3})))

	c.stop()
	require.NoError(t, a.Remove(t.Context(), grid.Coord{X: 3, Y: 3}))
	b.await(t, "1: 2:")
	a.start(t, c.db).await(t, "")

	require.NoError(t, b.Remove(t.Context(), grid.Coord{X: 2, Y: 3}))
	b.await(t, "")
	a.await(t, "1:")
	require.NoError(t, b.Configure(t.Context(), membership.Placement{Like: new("1,3"), At: new("2,3")}))
	a.await(t, "1: 2:")
}

func TestANewCellJoinsHoweverLongItWaitsForItsNeighbours(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	server, err := membership.NewServer("shop", "shop", "(0.5,3.5),(0.5,4.5),(4.5,4.5),(4.5,3.5)", "", "")
	require.NoError(t, err)
	db := testgrid.NewDatabase(t)
	self, neighbour := membership.NewCell(server, grid.Coord{X: 1, Y: 4}, db.Name), membership.NewCell(server, grid.Coord{X: 2, Y: 4}, "other")
	self.Joining, neighbour.Address = true, silent.Addr().String()
	require.NoError(t, install.Core(t.Context(), db.Config(t)))
	require.NoError(t, membership.Place(t.Context(), db.Connect(t), self, []*wire.Record{self, neighbour}))

	m := newProcess(t).start(t, db)
	testgrid.Eventually(t, func(context.Context) error {
		if state, why := m.Node.Map().State(m.Node.Map().Self); state != grid.StateUp {
			return errors.New(why)
		}
		return nil
	})
}
