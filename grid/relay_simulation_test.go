package grid

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid/wire"
)

// TestSimulationOfTenants has tenants come and go, in any order, on servers with roomy areas, while calls run.
// With an even seed, links between the servers break too.
func TestSimulationOfTenants(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds/4; seed++ {
		synctest.Test(t, func(t *testing.T) { simulateTenants(t, seed) })
	}
}

// estate is a row of servers, each with one process and a square area.
type estate struct {
	*world
	t     *testing.T
	side  int32
	hosts []*Host

	tenants map[Coord]*Node // guarded by the world's lock, like the rest
	ran     map[string]int
	ends    []*wireEnd
	made    int
}

func (e *estate) record(at Coord) *wire.Record {
	i := (at.X - 1) / e.side
	polygon := fmt.Sprintf("((%[1]d.5,0.5),(%[1]d.5,%[3]d.5),(%[2]d.5,%[3]d.5),(%[2]d.5,0.5))", i*e.side, (i+1)*e.side, e.side)
	e.made++
	return &wire.Record{Id: fmt.Sprint("tenant ", e.made), X: at.X, Y: at.Y, KeepsPlace: true, Server: &wire.Server{Id: fmt.Sprint(i), Polygon: polygon}}
}

func (e *estate) join(self *wire.Record, members []*wire.Record) {
	n := e.hosts[(self.GetX()-1)/e.side].NewNode(slog.New(slog.DiscardHandler), func(error) {})
	n.Publish(func(r *wire.Record) { r.KeepsPlace = true })
	n.Handle("read", func(ctx context.Context, task *Task) error {
		for i, step := range task.Walked[1:] {
			_, adjacent := At(task.Walked[i]).Towards(At(step))
			assert.True(e.t, adjacent, "a call walked between places that are not neighbours")
		}
		e.mu.Lock()
		e.ran[string(task.Body)+self.GetId()]++
		e.mu.Unlock()
		time.Sleep(time.Duration(self.GetX()*self.GetY()) * time.Millisecond)
		return task.Emit(ctx, Chunk{Data: []byte(At(self).String()), Rows: 1})
	})
	assert.NoError(e.t, n.Join(self, members))
	e.tenants[At(self)] = n
}

// link joins the processes wherever they hold neighbouring places.
func (e *estate) link() {
	for i, host := range e.hosts[1:] {
		for y := range e.side {
			west, east := e.hosts[i].At(Coord{int32(i+1) * e.side, y + 1}), host.At(Coord{int32(i+1)*e.side + 1, y + 1})
			if len(west) == 0 || len(east) == 0 || !slices.ContainsFunc(host.Unlinked(), func(s Side) bool { return s.Node == east[0] && (Coord{}).Step(s.Direction).X < 0 }) {
				continue
			}
			a, b := e.newEnd(&process{}), e.newEnd(&process{})
			if a.other, b.other = b, a; ConnectBy(west[0], east[0], a, b) == nil {
				e.ends = append(e.ends, a)
			}
		}
	}
}

func simulateTenants(t *testing.T, seed int) {
	random, faults := rand.New(rand.NewPCG(uint64(seed), 0)), seed%2 == 0
	e := &estate{world: newWorld(nil, nil), t: t, side: 2 + random.Int32N(7), tenants: map[Coord]*Node{}, ran: map[string]int{}}
	somewhere := func(server int) Coord {
		return Coord{int32(server)*e.side + 1 + random.Int32N(e.side), 1 + random.Int32N(e.side)}
	}
	var staying []Coord // one on each server
	var records []*wire.Record
	for server := range 1 + random.IntN(3) {
		e.hosts, staying = append(e.hosts, NewHost(Options{})), append(staying, somewhere(server))
		records = append(records, e.record(staying[server]))
	}
	for _, r := range records {
		e.join(r, records)
	}
	for _, host := range e.hosts {
		host.KeepPlaces()
	}
	pass := func(length time.Duration) {
		for until := time.Now().Add(length); time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
			e.link()
		}
	}
	pass(time.Second)

	var origins []*Node
	for _, at := range staying {
		origins = append(origins, e.tenants[at])
	}
	call := func(from *Node, label string, strict bool) (answered int) {
		for _, a := range from.Ask(context.Background(), Spec{Kind: "read", Body: []byte(label), Cells: from.Map().Joined()}) {
			assert.True(t, !strict || a.Outcome.Fine(), "seed %d: %v is %v: %v", seed, a.At, a.Outcome, a.Fault)
			if a.Outcome == OK {
				answered++
				assert.Equal(t, a.At.String(), string(a.Data), "seed %d", seed)
			}
		}
		return answered
	}
	for step := range 100 {
		server := random.IntN(len(e.hosts))
		e.workers.Go(func() { call(origins[step%len(origins)], fmt.Sprint(step, " "), !faults) })
		pass(time.Duration(random.IntN(3)) * 10 * time.Millisecond)
		switch at := somewhere(server); {
		case faults && len(e.ends) > 0 && random.IntN(10) == 0:
			e.ends[random.IntN(len(e.ends))].Close()
		case e.tenants[at] == nil:
			e.join(e.record(at), nil)
		case at != staying[server]:
			leaving := e.tenants[at]
			delete(e.tenants, at)
			origins[server].Learn(Tombstone(leaving.Map().Self.Record))
			time.AfterFunc(time.Second, leaving.Close) // as a cell does, once its work has ended
		}
	}
	pass(time.Second)
	time.Sleep(2 * DefaultDeadAfter)
	e.workers.Wait()
	for i, origin := range origins {
		require.Equal(t, len(e.tenants), call(origin, fmt.Sprint("last ", i), true), "seed %d", seed)
		require.Len(t, origin.Map().Members, len(e.tenants), "seed %d", seed)
	}
	for work, times := range e.ran {
		assert.Equal(t, 1, times, "seed %d: %s", seed, work)
	}
	for _, host := range e.hosts {
		host.Close()
	}
	time.Sleep(time.Minute) // for what timers have started
}
