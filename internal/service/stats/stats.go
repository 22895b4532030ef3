// Package stats measures a cell's work, and gathers every cell's figures for cell_stats().
package stats

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/pool"
	"github.com/narugn/narugn/internal/rpc"
)

const sampleOp rpc.Method[rpc.None, Sample] = "stats"

// Service is one cell's statistics.
type Service struct {
	// Calls is the cell's own share of calls, whichever cell made them, and Segments its work for jobs.
	Calls, Segments Meter

	node    *grid.Node
	poolUse func() pool.Use
	started time.Time
}

// Sample is a cell's figures at one moment.
type Sample struct {
	Calls    Reading       `json:"calls"`
	Segments Reading       `json:"segments"`
	Pool     pool.Use      `json:"pool"`
	Uptime   time.Duration `json:"uptime"`
}

// New makes the service, and has the node answer for it.
func New(node *grid.Node, poolUse func() pool.Use) *Service {
	s := &Service{node: node, poolUse: poolUse, started: time.Now()}
	sampleOp.Serve(node, func(context.Context, *grid.Task, rpc.None) (Sample, error) { return s.Sample(), nil })
	return s
}

// Sample returns this cell's figures.
func (s *Service) Sample() Sample {
	return Sample{Calls: s.Calls.Read(), Segments: s.Segments.Read(), Pool: s.poolUse(), Uptime: time.Since(s.started)}
}

// Gather returns the figures of a target's cells.
func (s *Service) Gather(ctx context.Context, target grid.Target) ([]rpc.Answer[Sample], error) {
	cells, err := rpc.Select(s.node, target)
	if err != nil {
		return nil, err
	}
	return sampleOp.Ask(ctx, s.node, cells, rpc.None{}), ctx.Err()
}
