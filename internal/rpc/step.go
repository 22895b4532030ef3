package rpc

import (
	"cmp"
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// StepHandler is what a cell does for one kind of step of a change, in a transaction of type Tx.
type StepHandler[Tx any] func(ctx context.Context, tx Tx, task *grid.Task, body []byte) error

// Steps takes the handlers of a cell's steps.
type Steps[Tx any] interface {
	Handle(kind string, handler StepHandler[Tx])
}

// ServeStreamStep sets what a cell does for an operation that is called inside a change.
func ServeStreamStep[Tx, Request any](steps Steps[Tx], s Stream[Request], serve func(context.Context, Tx, *Rows, Request) error) {
	steps.Handle(string(s), func(ctx context.Context, tx Tx, task *grid.Task, body []byte) error {
		return withRequest(body, func(request Request) error {
			return serveRows(ctx, task, func(rows *Rows) error { return serve(ctx, tx, rows, request) })
		})
	})
}

// ServeStep sets what a cell does for [Method.Step].
func ServeStep[Tx, Request, Value any](steps Steps[Tx], m Method[Request, Value], serve func(context.Context, Tx, *grid.Task, Request) (Value, error)) {
	ServeStreamStep(steps, Stream[Request](m), func(ctx context.Context, tx Tx, rows *Rows, request Request) error {
		value, err := serve(ctx, tx, rows.Task, request)
		if err != nil {
			return err
		}
		data, err := encode(value)
		if err != nil {
			return err
		}
		return rows.Task.Emit(ctx, grid.Chunk{Data: data})
	})
}

// Step runs the method as a step of a change, and returns the values of the cells that ran it. The error is that of [commit.Change.Step].
func (m Method[Request, Value]) Step(ctx context.Context, change *commit.Change, cells []grid.Coord, partial bool, request Request) (map[grid.Coord]Value, []grid.Report, error) {
	body, err := encode(request)
	if err != nil {
		return nil, nil, err
	}
	answers := map[grid.Coord]Value{}
	reports, err := change.Step(ctx, commit.Work{
		Step: commit.Step{Kind: string(m), Body: body}, Cells: cells, Partial: partial,
		Take: values(func(e grid.Event, value Value) error {
			answers[e.At] = value
			return nil
		}),
	})
	for _, r := range reports {
		if r.Outcome != grid.OK {
			delete(answers, r.At)
		}
	}
	return answers, reports, err
}

// runStep runs the call inside its change. A step that writes can start again, so its rows wait until it has ended.
func (c *collector) runStep(ctx context.Context, step commit.Step) ([]grid.Report, error) {
	work := commit.Work{Step: step, Cells: c.Cells, Partial: c.Partial, Reads: c.Reads, Repair: c.Repair, Patience: c.Patience, Eager: c.Streams && c.Reads, Take: c.take}
	if !c.Reads {
		work.Take = func(e grid.Event) error {
			if err := cmp.Or(c.takeShape(e), c.notices.Take(e)); err != nil || len(e.Data) == 0 {
				return err
			}
			return c.spool.add(e.Index, e.Data)
		}
		work.Restart = func() {
			c.spool.close()
			c.spool = spool{}
		}
	}
	before := c.Change.Steps()
	reports, err := c.Change.Step(ctx, work)
	err = cmp.Or(Stopped(c.m, reports, c.Partial, err), c.notices.Flush())
	for i := range reports {
		if reports[i].Undone(); err == nil && reports[i].Outcome == grid.OK {
			err = c.spool.release(i, c.sink)
		}
	}
	if err == nil {
		err = Conclude(c.m, reports, c.Partial, c.sink)
	}
	if err != nil {
		c.Change.Undo(before)
	}
	return reports, err
}
