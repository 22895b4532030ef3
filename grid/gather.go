package grid

import (
	"context"
	"errors"
	"io"
	"time"
)

// After a failure that dooms a call, the other cells get a moment to finish or to fail too, so that
// the error names every cell at fault; then a moment to confirm that they have stopped.
const (
	finishGrace = 200 * time.Millisecond
	stopGrace   = 400 * time.Millisecond
)

// Gather reads the call to its end, hands each event to take, closes the call and returns the outcomes.
// Once some cell's outcome dooms the call, take gets nothing more and the work is cancelled.
// The error is ctx's or take's.
func (c *Call) Gather(ctx context.Context, dooms func(Outcome) bool, take func(Event) error) ([]Report, error) {
	defer c.Close()
	for {
		event, err := c.Next(ctx)
		if errors.Is(err, io.EOF) {
			return c.Reports(), nil
		}
		if err == nil && event.Outcome != Pending && !event.Outcome.Fine() && dooms(event.Outcome) {
			c.discard(ctx, finishGrace)
			c.Cancel()
			c.discard(ctx, stopGrace)
			return c.stop(), ctx.Err()
		}
		if err == nil {
			err = take(event)
		}
		if err != nil {
			return c.stop(), err
		}
	}
}

// stop cancels the work and returns the outcomes. A cell that does not answer is found dead within DeadAfter.
func (c *Call) stop() []Report {
	if c.Cancel(); c.spec.Commits {
		c.discard(c.node.ctx, 2*c.node.DeadAfter())
	}
	return c.Reports()
}

func (c *Call) discard(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for ctx.Err() == nil {
		if _, err := c.Next(ctx); err != nil {
			return
		}
	}
}
