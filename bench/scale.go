package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

func init() {
	register("scale", "the grid's own cost on 64 to 4,096 cells, linked in memory with no databases", benchScale)
}

// mesh is a square of real nodes in this process, on links that count and can delay what they carry.
type mesh struct {
	nodes   map[grid.Coord]*grid.Node
	links   int
	delay   atomic.Int64 // nanoseconds a hop
	weigh   atomic.Bool  // sizing a message is slow, so it is not done while timing
	batches atomic.Int64
	frames  atomic.Int64
	bytes   atomic.Int64
	gossip  atomic.Int64 // when a record last arrived anywhere
}

// meshDeadAfter is longer than the default, since thousands of cells share this machine's cores while they start.
const meshDeadAfter = time.Minute

func (m *mesh) add(at grid.Coord) error {
	node := grid.NewNode(grid.Options{DeadAfter: meshDeadAfter})
	row := make([]byte, 45) // as long as a ping's
	node.Handle("ping", func(ctx context.Context, task *grid.Task) error {
		return task.Emit(ctx, grid.Chunk{Data: row, Rows: 1})
	})
	if err := node.Join(&wire.Record{Id: at.String(), X: at.X, Y: at.Y, Server: &wire.Server{Id: "one"}}, nil); err != nil {
		return err
	}
	m.nodes[at] = node
	for _, d := range grid.Directions {
		if other := m.nodes[at.Step(d)]; other != nil {
			a, b := grid.Pipe()
			if err := grid.ConnectBy(node, other, m.metered(a), m.metered(b)); err != nil {
				return err
			}
			m.links++
		}
	}
	return nil
}

func (m *mesh) close() {
	var closing sync.WaitGroup
	for _, node := range m.nodes {
		closing.Go(node.Close)
	}
	closing.Wait()
}

type meteredConn struct {
	grid.Conn
	mesh *mesh
}

func (m *mesh) metered(conn grid.Conn) grid.Conn { return meteredConn{conn, m} }

func (c meteredConn) Send(batch *wire.Batch) error {
	m := c.mesh
	if m.weigh.Load() {
		m.batches.Add(1)
		m.frames.Add(int64(len(batch.GetFrames())))
		m.bytes.Add(int64(proto.Size(batch)) + 1)
	}
	if len(batch.GetFrames()) > 0 {
		time.Sleep(time.Duration(m.delay.Load()))
	}
	err := c.Conn.Send(batch)
	if len(batch.GetRecords()) > 0 {
		m.gossip.Store(time.Now().UnixNano())
	}
	return err
}

// converge makes a change, and returns how long its news travelled. Then the corner must see the given number of living cells.
func (m *mesh) converge(living int, change func() error) (time.Duration, error) {
	began := time.Now()
	if err := change(); err != nil {
		return 0, err
	}
	for time.Sleep(time.Second / 2); time.Since(time.Unix(0, m.gossip.Load())) < time.Second/2; {
		time.Sleep(time.Second / 10)
	}
	if seen := len(m.reachable()); seen != living {
		return 0, fmt.Errorf("the map has %d living cells, not %d", seen, living)
	}
	return time.Unix(0, m.gossip.Load()).Sub(began), nil
}

func (m *mesh) corner() *grid.Node { return m.nodes[grid.Coord{}] }

func (m *mesh) reachable() (cells []grid.Coord) {
	for _, member := range m.corner().Map().Members {
		if member.Reachable {
			cells = append(cells, member.At)
		}
	}
	return cells
}

// ping returns the median time of some calls from the corner to every cell.
func (m *mesh) ping(ctx context.Context, calls int, delay time.Duration) (time.Duration, error) {
	m.delay.Store(int64(delay))
	defer m.delay.Store(0)
	spec, times := grid.Spec{Kind: "ping", Cells: m.reachable()}, make([]time.Duration, calls)
	for i := range times {
		began := time.Now()
		answers := m.corner().Ask(ctx, spec)
		if times[i] = time.Since(began); slices.ContainsFunc(answers, func(a grid.Answer) bool { return a.Outcome != grid.OK }) {
			return 0, fmt.Errorf("some of %d cells did not answer", len(answers))
		}
	}
	return median(times), nil
}

// traffic returns what the links carried during work.
func (m *mesh) traffic(work func() error) (batches, frames, bytes float64, err error) {
	m.weigh.Store(true)
	err = work()
	m.weigh.Store(false)
	return float64(m.batches.Swap(0)), float64(m.frames.Swap(0)), float64(m.bytes.Swap(0)), err
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func benchScale(ctx context.Context, l *lab) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "cells\tmessages a call\tkB a call\tcall\t1 ms a hop\t20 ms a hop\tkB a cell\tidle messages a link and tick\tstart\tjoin\tdeath")
	for _, side := range []int32{8, 16, 32, 64} {
		if !l.only.MatchString(fmt.Sprintf("%d cells", side*side)) {
			continue
		}
		if err := measureMesh(ctx, table, side); err != nil {
			return err
		}
	}
	return table.Flush()
}

func measureMesh(ctx context.Context, table io.Writer, side int32) error {
	m, cells, before := &mesh{nodes: map[grid.Coord]*grid.Node{}}, int(side*side), liveHeap()
	defer m.close()
	start, err := m.converge(cells, func() (err error) {
		for i := int32(0); i < side*side && err == nil; i++ {
			err = m.add(grid.Coord{X: i / side, Y: i % side})
		}
		return err
	})
	if err != nil {
		return err
	}
	memory := (liveHeap() - before) / float64(cells)
	var calls [3]time.Duration
	for i, run := range []struct {
		calls int
		delay time.Duration
	}{{21, 0}, {3, time.Millisecond}, {1, 20 * time.Millisecond}} {
		if calls[i], err = m.ping(ctx, run.calls, run.delay); err != nil {
			return err
		}
	}
	_, frames, bytes, err := m.traffic(func() error {
		_, err := m.ping(ctx, 1, 0)
		return err
	})
	if err != nil {
		return err
	}
	idle, _, _, _ := m.traffic(func() error {
		time.Sleep(meshDeadAfter / 6)
		return nil
	})
	join, err := m.converge(cells+1, func() error { return m.add(grid.Coord{X: side, Y: side - 1}) })
	if err != nil {
		return err
	}
	death, err := m.converge(cells, func() error {
		m.nodes[grid.Coord{X: side / 2, Y: side / 2}].Close()
		return nil
	})
	fmt.Fprintf(table, "%d\t%.0f\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", cells, frames, figure(bytes/1e3), brief(calls[0]), brief(calls[1]), brief(calls[2]),
		figure(memory/1e3), figure(idle/float64(m.links)), brief(start), brief(join), brief(death))
	return err
}
