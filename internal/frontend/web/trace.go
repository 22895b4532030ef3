package web

import (
	"context"
	"net/http"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	traceOp rpc.Method[rpc.None, string] = "web.trace"
	// moves are the letters of a path, in the order of grid.Directions: left, right, down and up.
	moves = "LRDU"
)

// trace is the answer to the page's ping.
type trace struct {
	From  place   `json:"from"`
	Cells []reply `json:"cells"`
}

// reply is one cell's answer.
type reply struct {
	At place `json:"at"`
	// Path is the moves that the request made, if it arrived.
	Path string `json:"path"`
	// Took is there and back, by the calling cell's clock.
	Took    time.Duration `json:"took"`
	Outcome string        `json:"outcome"`
	Problem string        `json:"problem,omitempty"`
}

// answerTrace is a ping that also tells the way it came, even if the database then fails.
func (c *Cell) answerTrace(ctx context.Context, task *grid.Task, _ rpc.None, send func(string) error) error {
	var path []byte
	for i, step := range task.Walked[1:] {
		d, _ := grid.At(task.Walked[i]).Towards(grid.At(step))
		path = append(path, moves[d])
	}
	pingErr := c.Ping(ctx)
	if err := send(string(path)); err != nil {
		return err
	}
	return pingErr
}

func (s *server) servePing(w http.ResponseWriter, _ *http.Request) {
	from, m := s.firstCell()
	if from == nil {
		http.Error(w, s.notReady(), http.StatusServiceUnavailable)
		return
	}
	result, _, _ := s.crawls.Do(string(traceOp), func() (any, error) { return s.trace(from.Node, m), nil })
	writeJSON(w, result)
}

func (s *server) trace(node *grid.Node, m *grid.Map) trace {
	// Long enough to go around a cell that has just frozen.
	ctx, cancel := context.WithTimeout(s.ctx, 3*node.DeadAfter())
	defer cancel()
	replies, began := make([]reply, len(m.Places())), time.Now()
	// If time runs out, the reports say so of the cells that had not answered.
	reports := traceOp.Follow(ctx, node, m.Places(), rpc.None{}, func(i int, path string) error {
		replies[i].Path, replies[i].Took = path, time.Since(began)
		return nil
	})
	for i, report := range reports {
		replies[i].At, replies[i].Outcome, replies[i].Problem = placeOf(report.At), report.Outcome.String(), report.Fault.GetMessage()
	}
	return trace{From: placeOf(m.Self.At), Cells: replies}
}
