package rpc

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
)

// Here runs work on this cell with no crawl, and gives its rows and all its notices to a sink as a [Stream] would:
// in bounded memory, and giving way to the crowd. The work runs on a goroutine of its own, and has ended when Here returns.
// With workFirst, all is set aside and the sink gets nothing until the work has ended.
func Here(ctx context.Context, crowd *Crowd, workFirst bool, work func(context.Context, *Rows) error, sink Sink) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := &channel{room: make(chan struct{}, 2), chunks: make(chan grid.Chunk, 2)}
	var outcome error
	go func() {
		defer close(out.chunks)
		rows := &Rows{outbox: outbox{Crowd: crowd, ctx: ctx, outlet: out, withheld: workFirst}, everyNotice: true}
		outcome = rows.finish(work(ctx, rows))
	}()
	var parts spool
	defer parts.close()
	var err error
	for chunk := range out.chunks {
		if <-out.room; err != nil {
			continue
		}
		if len(chunk.Head) > 0 {
			err = giveShape(chunk.Head, sink)
		}
		if err == nil && chunk.Rows > 0 {
			err = parts.complete(0, chunk.Data, sink)
		} else if err == nil && len(chunk.Data) > 0 {
			err = parts.add(0, chunk.Data)
		}
		if err == nil && chunk.Notice != nil {
			err = sink.Notice(chunk.Notice)
		}
		if err != nil {
			cancel()
		}
	}
	if err != nil {
		return err
	}
	return outcome
}

func giveShape(head []byte, sink Sink) error {
	shape, err := decode[*Shape](head)
	if err != nil {
		return err
	}
	return sink.Shape(shape)
}

// channel is the outlet of work whose reader is in the same process.
type channel struct {
	room    chan struct{} // has an element for each of chunks
	chunks  chan grid.Chunk
	movedAt time.Time
}

func (c *channel) Emit(ctx context.Context, chunk grid.Chunk) error {
	_, err := c.Offer(ctx, 0, grid.Forever, func() (grid.Chunk, error) { return chunk, nil })
	return err
}

func (c *channel) Offer(ctx context.Context, _ int, patience time.Duration, next func() (grid.Chunk, error)) (bool, error) {
	var timeout <-chan time.Time
	if patience != grid.Forever && len(c.room) == cap(c.room) {
		timeout = time.After(patience)
	}
	select {
	case c.room <- struct{}{}:
	case <-timeout:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
	chunk, err := next()
	c.movedAt = time.Now()
	c.chunks <- chunk
	return err == nil, err
}

func (c *channel) Stalled() time.Duration { return time.Since(c.movedAt) }
