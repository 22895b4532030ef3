// Package stats measures a cell's work, and gathers every cell's figures for cell_stats().
package stats

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/door"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/store"
)

const (
	kind = "stats"
	// columns is the width of cell_stats(), in sql/stats.sql.
	columns = 14
)

// Service is one cell's statistics.
type Service struct {
	// Calls is the cell's own share of calls, whichever cell made them, and Segments its work for jobs.
	Calls, Segments Meter

	node    *grid.Node
	pool    func() store.PoolUse
	started time.Time
}

// Sample is a cell's figures at one moment.
type Sample struct {
	Calls    Reading       `json:"calls"`
	Segments Reading       `json:"segments"`
	Pool     Pool          `json:"pool"`
	Uptime   time.Duration `json:"uptime"`
}

// Pool is a [store.PoolUse] as it travels.
type Pool struct {
	Open    int `json:"open"`
	Busy    int `json:"busy"`
	Waiting int `json:"waiting"`
	Limit   int `json:"limit"`
}

// New makes the service, and has the node answer for it.
func New(node *grid.Node, pool func() store.PoolUse) *Service {
	s := &Service{node: node, pool: pool, started: time.Now()}
	node.Handle(kind, func(ctx context.Context, task *grid.Task) error { return EmitJSON(ctx, task, s.Sample()) })
	return s
}

// EmitJSON answers a crawl with one value.
func EmitJSON(ctx context.Context, task *grid.Task, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return task.Emit(ctx, grid.Chunk{Data: data, Rows: 1})
}

// Sample returns this cell's figures.
func (s *Service) Sample() Sample {
	use := s.pool()
	pool := Pool{Open: use.Open, Busy: use.Busy, Waiting: use.Waiting, Limit: use.Limit}
	return Sample{Calls: s.Calls.Read(), Segments: s.Segments.Read(), Pool: pool, Uptime: time.Since(s.started)}
}

// Offer serves cell_stats() at a door.
func (s *Service) Offer(d *door.Door) {
	d.Handle("cell_stats", door.Op{Columns: columns, Serve: s.serve})
}

func (s *Service) serve(ctx context.Context, request *door.Request, response *door.Response) error {
	m, partial := s.node.Map(), request.Caller.Partial
	if m.Self == nil {
		return calls.ErrNotConfigured
	}
	answers := s.node.Ask(ctx, grid.Spec{Kind: kind, Cells: m.Places(), AllOrNone: !partial})
	reports := make([]grid.Report, len(answers))
	for i, answer := range answers {
		if reports[i] = answer.Report; answer.Outcome != grid.OK {
			continue
		}
		var sample Sample
		if err := json.Unmarshal(answer.Data, &sample); err != nil {
			return grid.Faultf(grid.CodeProtocol, "cell %v sent a malformed answer: %v", answer.At, err)
		}
		if err := response.Row([]byte(answer.At.String()), sample.values()...); err != nil {
			return err
		}
	}
	if err := calls.Conclude(reports, partial, response); err != nil {
		return err
	}
	request.Remember(reports)
	return nil
}

// values returns the columns of cell_stats() that follow c.
func (s Sample) values() (values [][]byte) {
	for _, r := range []Reading{s.Calls, s.Segments} {
		var latency []byte
		if r.Count > 0 {
			latency = calls.Interval(r.Latency)
		}
		values = append(values, fmt.Append(nil, r.Count), fmt.Append(nil, r.Rate), latency, fmt.Append(nil, r.Errors))
	}
	for _, count := range []int{s.Pool.Open, s.Pool.Busy, s.Pool.Waiting, s.Pool.Limit} {
		values = append(values, []byte(strconv.Itoa(count)))
	}
	return append(values, calls.Interval(s.Uptime))
}
