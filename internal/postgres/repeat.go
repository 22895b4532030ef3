package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
)

// RepeatEach runs statements of mode [Repeat] in one round trip, each in a transaction of its own, and calls committed
// as each one ends. It stops at the first error, which is as [Conn.Run] would give for the next of them.
// Work of that mode and with these settings must just have succeeded on the connection.
func (c *Conn) RepeatEach(ctx context.Context, settings caller.Settings, statements []Statement, sink Sink, committed func()) error {
	// The first reset may have to prepare its statement, which the others then use.
	var resets [2]pipeline
	for i := range resets {
		p, err := c.begin(ctx, Work{Mode: Repeat, Settings: settings, Statements: statements[:1]}, true)
		if err != nil {
			clear(c.kept)
			c.Retire() // it may think that it has prepared something
			return err
		}
		resets[i] = pipeline{out: slices.Clone(p.out), steps: slices.Clone(p.steps)}
	}
	p := c.newPipeline()
	for i, s := range statements {
		reset := &resets[min(i, 1)]
		p.out, p.steps = append(p.out, reset.out...), append(p.steps, reset.steps...)
		p.own(begin)
		p.statement(s, Repeat, true)
		p.own(commit)
		p.steps[len(p.steps)-1].then = committed
		p.add(&pgproto3.Flush{}) // or a slow run would hold back the results before it
	}
	steps := len(p.steps)
	at := p.run(ctx, sink)
	if at.err == nil || at.done == steps && !at.refused {
		return nil
	}
	clear(c.kept)
	undone := at.ended && !at.refused
	if undone && ctx.Err() == nil && at.mayBeLeftOver() {
		return NotRun(at.err.Error())
	}
	return failure(ctx, at.err, undone)
}

// mayBeLeftOver reports whether the error can come from what an earlier run has left in the session.
func (at progress) mayBeLeftOver() bool {
	code := grid.AsFault(at.err).GetCode()
	return !at.bound || code == pgerrcode.DuplicatePreparedStatement || code == pgerrcode.DuplicateCursor
}
