package web_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/postgres/pool"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/stats"
	"github.com/narugn/narugn/internal/test/testgrid"
)

type noJobs struct{}

func (noJobs) Overview(context.Context) (jobs.Overview, error) { return jobs.Overview{Slots: 2}, nil }
func (noJobs) SlotUse() (busy, slots int)                      { return 0, 2 }

// serveSquare links real nodes in memory, with no databases, and returns the address of the first one's page.
// The cells left of the middle have one server, whose polygon reaches far out, and the rest another.
// Of more than one cell, (2,2) is dead and the last is behind.
func serveSquare(t *testing.T, side int32) string {
	middle := float64((side+1)/2) + 0.5
	servers := map[bool]*wire.Server{
		true:  {Id: "w", Name: "west", Polygon: fmt.Sprintf("((-1e9,0.5),(%[1]g,0.5),(%[1]g,%[2]d.5),(-1e9,%[2]d.5))", middle, side)},
		false: {Id: "e", Name: "<b>east</b>", Polygon: fmt.Sprintf("((%[1]g,0.5),(%[2]d.5,0.5),(%[2]d.5,%[2]d.5),(%[1]g,%[2]d.5))", middle, side)},
	}
	record := func(at grid.Coord) *wire.Record {
		return &wire.Record{Id: at.String(), X: at.X, Y: at.Y, Database: fmt.Sprintf("<u>shop_%d%d", at.X, at.Y), Server: servers[float64(at.X) < middle]}
	}
	dead := grid.Coord{X: 2, Y: 2}
	cells := map[grid.Coord]*web.Cell{}
	for i := range side * side {
		at := grid.Coord{X: i/side + 1, Y: i%side + 1}
		if at == dead {
			continue
		}
		node := grid.NewNode(grid.Options{DeadAfter: testgrid.Patience})
		t.Cleanup(node.Close)
		node.Publish(func(r *wire.Record) {
			r.Database, r.LogicVersion = record(at).Database, 3
			if i > 0 && i == side*side-1 {
				r.LogicVersion, r.Behind = 2, `column "<i>total</i>" would lose its values`
			}
		})
		require.NoError(t, node.Join(record(at), nil))
		cells[at] = &web.Cell{Node: node, Stats: stats.New(node, func() pool.Use { return pool.Use{} }), Jobs: noJobs{}, Ping: func(context.Context) error { return nil }}
		cells[at].Answer()
		for range at.X * at.Y {
			cells[at].Stats.Calls.Observe(time.Millisecond, nil)
		}
	}
	first := cells[grid.Coord{X: 1, Y: 1}]
	if side > 1 {
		first.Node.Learn(record(dead))
	}
	for at, cell := range cells {
		for _, next := range []grid.Coord{{X: at.X + 1, Y: at.Y}, {X: at.X, Y: at.Y + 1}} {
			if other := cells[next]; other != nil {
				cell.Node.Learn(other.Node.Hello(at).GetFrom())
				other.Node.Learn(cell.Node.Hello(next).GetFrom())
				require.NoError(t, grid.Connect(cell.Node, other.Node))
			}
		}
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ended := make(chan error)
	go func() {
		ended <- web.Serve(t.Context(), socket, web.Config{
			Cells: func() []*web.Cell { return []*web.Cell{first} }, NotReady: func() string { return "" }, Version: "dev", Logger: slog.Default(),
		})
	}()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return socket.Addr().String()
}

func TestEverySizeFitsAndCanBeRead(t *testing.T) {
	opened := open(t, serveSquare(t, 1))
	const fits = `(({ scrollWidth, clientWidth, scrollHeight, clientHeight }) => scrollWidth <= clientWidth && scrollHeight <= clientHeight)(document.getElementById("viewport"))`

	t.Run("1", func(t *testing.T) {
		p := opened.in(t)
		p.waitText("#summary", "The cell is up")
		p.waitText(tile("1,1"), "1 ms", "Logic 3")
		p.waitUntil(fits)
		p.shoot()
	})

	for _, side := range []int{3, 8, 32} {
		t.Run(fmt.Sprint(side*side), func(t *testing.T) {
			p := opened.in(t)
			p.do(chromedp.Navigate("http://" + serveSquare(t, int32(side))))
			p.waitText("#summary", "1 down, 1 behind")
			p.waitText("#trouble", `behind: column "<i>total</i>" would lose its values`)
			p.waitText("#servers", "<b>east</b>")
			p.waitText("#detail", "1 in all")
			p.waitCount(".cell", side*side)
			p.waitCount(".cell.down .mark.down, .cell.behind .mark.behind", 2)
			p.waitStrokes(".links.up", 2*side*(side-1)-4)
			p.waitUntil(fits)
			assert.GreaterOrEqual(t, evaluate[float64](p, `document.querySelector(".cell").offsetWidth`), 12.0)
			p.shoot()

			p.click(tile(fmt.Sprintf("%d,1", side)))
			p.press("p")
			p.waitText("#trace", "Slowest", "(2,2) <u>shop_22")
			p.waitText("#detail", map[int]string{
				3: "s by (1,1) <u>shop_11 → (2,1) <u>shop_21 → (3,1) <u>shop_31", 8: "s by 7 hops, (1,1) <u>shop_11 ⇢ (8,1) <u>shop_81", 32: "s by 31 hops",
			}[side])
			t.Run(fmt.Sprint(side*side, " pinged"), func(t *testing.T) { p.in(t).shoot() })
			p.press("++++++")
			p.waitText(tile(fmt.Sprintf("%d,1", side)), "Logic 3", "<u>shop_") // only a cell in view has text
		})
	}
}
