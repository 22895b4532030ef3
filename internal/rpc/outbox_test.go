package rpc_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/rpc"
)

// pager is a sink that takes nothing until it is told to go on.
type pager struct {
	transcript
	goOn chan struct{}
}

func (p *pager) Rows(data []byte) error {
	<-p.goOn
	return p.transcript.Rows(data)
}

// value is the i-th of an answer in which every hundredth is wide.
func value(i int) []byte {
	if i%100 == 99 {
		return bytes.Repeat([]byte{byte('a' + i/100)}, 200_000+i)
	}
	return fmt.Appendf(nil, "%01000d", i)
}

func sendValues(rows *rpc.Rows, count int) (err error) {
	for i := 0; i < count && err == nil; i++ {
		if v := value(i); i%100 == 99 {
			body := append(binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(v))), v...)
			err = rows.WideRow(len(body), bytes.NewReader(body))
		} else {
			err = rows.Row([][]byte{v})
		}
	}
	if err != nil {
		return err
	}
	return rows.Flush()
}

func TestWorkGivesWayWhenItsReaderStops(t *testing.T) {
	const count = 2000
	for name, c := range map[string]struct {
		crowded, freed bool
		limit          int64
		code           string
	}{
		"nobody waits":   {limit: 1 << 30},
		"work waits":     {crowded: true, freed: true, limit: 1 << 30},
		"past the limit": {crowded: true, freed: true, limit: 1 << 20, code: grid.CodeLimit},
	} {
		t.Run(name, func(t *testing.T) {
			rpc.LimitUnread(t, c.limit)
			var freed atomic.Bool
			inRow(t, func(node *grid.Node) {
				rowsOp.Serve(node, func(_ context.Context, rows *rpc.Rows, _ rpc.None) error {
					defer freed.Store(true)
					rows.Crowd = &rpc.Crowd{Waiting: func() bool { return c.crowded }}
					return sendValues(rows, count)
				})
			}, func(t *testing.T, node *grid.Node) {
				sink := &pager{goOn: make(chan struct{})}
				time.AfterFunc(10*time.Second, func() {
					assert.Equal(t, c.freed, freed.Load())
					close(sink.goOn)
				})
				_, err := rowsOp.Run(t.Context(), node, rpc.Call{Cells: []grid.Coord{{X: 2}}}, rpc.None{}, sink)
				if c.code != "" {
					require.Equal(t, c.code, grid.AsFault(err).GetCode())
					require.ErrorContains(t, err, "stopped reading")
					return
				}
				require.NoError(t, err)
				require.Len(t, sink.rows, count)
				for i, row := range sink.rows {
					require.True(t, row == fmt.Sprintf("[%s]", value(i)), "row %d", i)
				}
			})
		})
	}
}

func TestACellThatFailsInAWideRowLeavesNoneOfIt(t *testing.T) {
	inRow(t, func(node *grid.Node) {
		rowsOp.Serve(node, func(_ context.Context, rows *rpc.Rows, _ rpc.None) error {
			if rows.Task.Here().X == 1 {
				return rows.WideRow(1<<20, strings.NewReader(strings.Repeat("x", 500_000)))
			}
			return sendValues(rows, 200)
		})
	}, func(t *testing.T, node *grid.Node) {
		for _, streams := range []bool{false, true} {
			var sink transcript
			_, err := rowsOp.Run(t.Context(), node, rpc.Call{Cells: node.Map().Places(), Partial: true, Streams: streams}, rpc.None{}, &sink)
			require.NoError(t, err)
			assert.Equal(t, 400, len(sink.rows))
			assert.Len(t, sink.notices, 1)
		}
	})
}

// counting is a sink that counts bytes, and takes none until it is told to go on.
type counting struct {
	pager
	bytes int
}

func (c *counting) Rows(data []byte) error {
	<-c.goOn
	c.bytes += len(data)
	return nil
}

func TestManyCallersOnManyCellsHoldLittle(t *testing.T) {
	const side, callers, rowsEach, rowBytes = 12, 32, 2, 33 << 10
	synctest.Test(t, func(t *testing.T) {
		var sent, working atomic.Int64
		row, start := [][]byte{make([]byte, rowBytes)}, make(chan struct{})
		nodes := map[grid.Coord]*grid.Node{}
		for i := range int32(side * side) {
			at, node := grid.Coord{X: i % side, Y: i / side}, grid.NewNode(grid.Options{Logger: slog.New(slog.DiscardHandler)})
			defer node.Close()
			rowsOp.Serve(node, func(_ context.Context, rows *rpc.Rows, _ rpc.None) (err error) {
				working.Add(1)
				<-start
				for i := 0; i < rowsEach && err == nil; i++ {
					err = rows.Row(row)
					sent.Add(rowBytes)
				}
				return err
			})
			require.NoError(t, node.Join(&wire.Record{Id: at.String(), X: at.X, Y: at.Y, Server: &wire.Server{Id: "one"}}, nil))
			for _, d := range grid.Directions {
				if other := nodes[at.Step(d)]; other != nil {
					require.NoError(t, grid.Connect(other, node))
				}
			}
			nodes[at] = node
		}
		time.Sleep(2 * time.Second)

		var calls sync.WaitGroup
		goOn, corner := make(chan struct{}), nodes[grid.Coord{}]
		for range callers {
			calls.Go(func() {
				sink := &counting{pager: pager{goOn: goOn}}
				_, err := rowsOp.Run(t.Context(), corner, rpc.Call{Cells: corner.Map().Places(), Queues: true}, rpc.None{}, sink)
				assert.NoError(t, err)
				assert.Equal(t, side*side*rowsEach*(rowBytes+11), sink.bytes)
			})
		}
		time.Sleep(time.Second)
		assert.LessOrEqual(t, working.Load(), int64(rpc.MaxWork+side*side))
		close(start)
		time.Sleep(100 * time.Millisecond)
		t.Logf("%d MB wait for their readers", sent.Load()>>20)
		assert.Less(t, sent.Load(), int64(64<<20))
		close(goOn)
		calls.Wait()
	})
}
