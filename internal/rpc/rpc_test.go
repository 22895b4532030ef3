package rpc_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	doubleOp rpc.Method[[]int, []int] = "double"
	rowsOp   rpc.Stream[rpc.None]     = "rows"
)

// inRow runs a test on the first of three cells in a row, (0,0) a to (2,0) c.
func inRow(t *testing.T, serve func(*grid.Node), test func(*testing.T, *grid.Node)) {
	synctest.Test(t, func(t *testing.T) {
		var nodes []*grid.Node
		for x, name := range []string{"a", "b", "c"} {
			node := grid.NewNode(grid.Options{Logger: slog.New(slog.DiscardHandler)})
			serve(node)
			node.Publish(func(r *wire.Record) { r.Database = name })
			require.NoError(t, node.Join(&wire.Record{Id: name, X: int32(x), Server: &wire.Server{Id: "one"}}, nil))
			if nodes = append(nodes, node); x > 0 {
				require.NoError(t, grid.Connect(nodes[x-1], node))
			}
		}
		defer func() {
			for _, node := range nodes {
				node.Close()
			}
			time.Sleep(time.Minute) // for what timers have started
		}()
		time.Sleep(2 * time.Second)
		test(t, nodes[0])
	})
}

// transcript is a sink that keeps what it gets as text.
type transcript struct{ rows, notices []string }

func (*transcript) Shape(*rpc.Shape) error { return nil }
func (*transcript) Idle() error            { return nil }

func (s *transcript) Notice(notice *grid.Fault) error {
	s.notices = append(s.notices, notice.GetMessage())
	return nil
}

func (s *transcript) Rows(data []byte) error {
	for frontend := pgproto3.NewFrontend(strings.NewReader(string(data)), nil); ; {
		message, err := frontend.Receive()
		if err != nil {
			return nil //nolint:nilerr // The data has ended.
		}
		s.rows = append(s.rows, fmt.Sprintf("%s", message.(*pgproto3.DataRow).Values))
	}
}

func outcomes(reports []grid.Report) string {
	var names []string
	for _, r := range reports {
		names = append(names, r.Outcome.String())
	}
	return strings.Join(names, " ")
}

func TestAHandlersPanicFailsOnlyItsCall(t *testing.T) {
	inRow(t, func(node *grid.Node) {
		doubleOp.Serve(node, func(_ context.Context, task *grid.Task, numbers []int) ([]int, error) {
			return []int{2 * numbers[task.Here().X]}, nil
		})
	}, func(t *testing.T, node *grid.Node) {
		answers := doubleOp.Ask(t.Context(), node, node.Map().Places(), []int{1})
		assert.Equal(t, []int{2}, answers[0].Value)
		for _, answer := range answers[1:] {
			assert.Equal(t, grid.Unknown, answer.Outcome)
			assert.Equal(t, grid.CodeInternal, answer.Fault.GetCode())
		}
		for i, answer := range doubleOp.Ask(t.Context(), node, node.Map().Places(), []int{1, 2, 3}) {
			assert.Equal(t, []int{2 * (i + 1)}, answer.Value)
		}
	})
}

func TestARequestOfAnotherTypeOrNameIsRefused(t *testing.T) {
	inRow(t, func(node *grid.Node) {
		doubleOp.Serve(node, func(context.Context, *grid.Task, []int) ([]int, error) { return nil, nil })
	}, func(t *testing.T, node *grid.Node) {
		for op, code := range map[rpc.Method[string, rpc.None]]string{"double": grid.CodeProtocol, "unheard of": grid.CodeUnsupported} {
			assert.Equal(t, code, op.Ask(t.Context(), node, []grid.Coord{{X: 2}}, "text")[0].Fault.GetCode())
		}
	})
}

// serveRows has each cell send a notice and a row, and then end as it is told.
func serveRows(end func(context.Context, *rpc.Rows) error) func(*grid.Node) {
	return func(node *grid.Node) {
		rowsOp.Serve(node, func(ctx context.Context, rows *rpc.Rows, _ rpc.None) error {
			rows.WithCell = true
			_ = rows.Notice(&grid.Fault{Severity: "NOTICE", Message: "hello"}) // a failure shows in the flush
			_ = rows.Row([][]byte{[]byte("row")})
			if err := rows.Flush(); err != nil {
				return err
			}
			return end(ctx, rows)
		})
	}
}

func TestACellsFailureFailsTheCallOrIsNamed(t *testing.T) {
	inRow(t, serveRows(func(_ context.Context, rows *rpc.Rows) error {
		if rows.Task.Here().X != 1 {
			return nil
		}
		time.Sleep(time.Millisecond)
		return &grid.Fault{Code: "23505", Message: "taken", Table: "item"}
	}), func(t *testing.T, node *grid.Node) {
		call := rpc.Call{Cells: node.Map().Places()}
		_, err := rowsOp.Run(t.Context(), node, call, rpc.None{}, &transcript{})
		fault := grid.AsFault(err)
		assert.Equal(t, []string{"23505", "cell (1,0) b: taken", "item", "error: (1,0) b: taken\nok: the other 2 cells"},
			[]string{fault.GetCode(), fault.GetMessage(), fault.GetTable(), fault.GetDetail()})

		var sink transcript
		call.Partial = true
		reports, err := rowsOp.Run(t.Context(), node, call, rpc.None{}, &sink)
		require.NoError(t, err)
		assert.Equal(t, "ok error ok", outcomes(reports))
		assert.ElementsMatch(t, []string{"[(0,0) row]", "[(2,0) row]"}, sink.rows)
		assert.Equal(t, []string{"3 cells: hello", "the answer is partial: it lacks cell (1,0) b"}, sink.notices)

		call.Streams = true
		_, err = rowsOp.Run(t.Context(), node, call, rpc.None{}, &transcript{})
		require.ErrorContains(t, err, "taken", "rows that have flowed cannot be taken back")
	})
}

func TestAStoppedCallThatCommitsLearnsEachOutcome(t *testing.T) {
	inRow(t, serveRows(func(ctx context.Context, rows *rpc.Rows) error {
		if rows.Task.Here().X == 0 {
			return nil
		}
		<-ctx.Done()
		if time.Sleep(time.Second); rows.Task.Here().X == 1 {
			return nil // the cancel came too late
		}
		return grid.Ended(grid.RolledBack, ctx.Err())
	}), func(t *testing.T, node *grid.Node) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		reports, err := rowsOp.Run(ctx, node, rpc.Call{Cells: node.Map().Places(), Commits: true}, rpc.None{}, &transcript{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "ok ok rolled_back", outcomes(reports))
	})
}

func TestCellsMustReturnTheSameColumns(t *testing.T) {
	inRow(t, serveRows(func(_ context.Context, rows *rpc.Rows) error {
		rows.WithShape = true
		_ = rows.Shape(&postgres.Shape{Fields: []pgproto3.FieldDescription{{Name: []byte("n"), DataTypeOID: 23 + 2*uint32(rows.Task.Here().X/2), TypeModifier: rows.Task.Here().X}}})
		return rows.Flush()
	}), func(t *testing.T, node *grid.Node) {
		_, err := rowsOp.Run(t.Context(), node, rpc.Call{Cells: node.Map().Places()[:2]}, rpc.None{}, &transcript{})
		require.NoError(t, err, "only their widths differ")
		_, err = rowsOp.Run(t.Context(), node, rpc.Call{Cells: node.Map().Places()}, rpc.None{}, &transcript{})
		assert.Equal(t, grid.CodeColumnsDiffer, grid.AsFault(err).GetCode())
	})
}

func TestANoticeWaitsOnlySoLongForOtherCells(t *testing.T) {
	inRow(t, func(*grid.Node) {}, func(t *testing.T, node *grid.Node) {
		var sink transcript
		notices := rpc.NewNotices(node.Map(), 3, &sink)
		require.NoError(t, notices.Take(grid.Event{At: grid.Coord{X: 1}, Chunk: grid.Chunk{Notice: &grid.Fault{Message: "slow"}}}))
		assert.Empty(t, sink.notices)
		require.NoError(t, notices.Take(grid.Event{At: grid.Coord{X: 2}, Chunk: grid.Chunk{Notice: &grid.Fault{Message: "slow"}}}))
		time.Sleep(2 * time.Second)
		synctest.Wait()
		assert.Equal(t, []string{"2 cells: slow"}, sink.notices)
	})
}
