package rpc

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
)

// Stream is an operation that answers with rows, by its name.
type Stream[Request any] string

// NoticeSink takes notices and warnings.
type NoticeSink interface{ Notice(*grid.Fault) error }

// Sink takes a call's answer. Unless the call streams, a notice can come from another goroutine.
type Sink interface {
	NoticeSink
	// Shape comes once, before any rows, if the cells send one.
	Shape(*Shape) error
	// Rows takes whole DataRow messages, which are valid only during the call.
	Rows(data []byte) error
	// Idle says that nothing more is at hand, so that a stream can flush.
	Idle() error
}

// WideSink is a [Sink] that takes a wide row without holding it. Any other sink gets it whole.
type WideSink interface {
	Sink
	// WideRow takes one DataRow message, which can be read only during the call.
	WideRow(message *io.SectionReader) error
}

// Call says where a [Stream] runs, and what becomes of missing cells.
type Call struct {
	Cells []grid.Coord
	// Partial and Streams are as for a [caller.Caller].
	Partial, Streams bool
	// Commits says that the work may commit, so a call that is stopped still learns how it ended on each cell.
	Commits bool
	// Change, if set, makes the call one of its steps. If that only Reads, it sees the change's writes and leaves nothing.
	Change *commit.Change
	Reads  bool
	// Repair and Patience are as for a [commit.Work].
	Repair   bool
	Patience time.Duration
	// Queues says that the work needs a connection on each cell, so the call waits its turn in a busy process.
	Queues bool
}

// CallOf returns a caller's call to some cells.
func CallOf(c caller.Caller, cells []grid.Coord) Call {
	return Call{Cells: cells, Partial: c.Partial, Streams: c.Streams}
}

// Serve sets what a cell does for the operation. The error is the cell's outcome: see [grid.Handler].
func (s Stream[Request]) Serve(node *grid.Node, serve func(context.Context, *Rows, Request) error) {
	handle(node, string(s), func(ctx context.Context, task *grid.Task, request Request) error {
		return serveRows(ctx, task, func(rows *Rows) error { return serve(ctx, rows, request) })
	})
}

// Run gives the cells' rows to a sink. The call fails unless every cell answers; a partial one then ends with a warning.
func (s Stream[Request]) Run(ctx context.Context, node *grid.Node, call Call, request Request, sink Sink) ([]grid.Report, error) {
	// A change may hold the locks that the calls before it are waiting for.
	if call.Queues && call.Change == nil {
		done, err := admit(ctx, len(call.Cells))
		if err != nil {
			return grid.Unasked(call.Cells, grid.Skipped), err
		}
		defer done()
	}
	body, err := encode(request)
	if err != nil {
		return nil, err
	}
	m := node.Map()
	c := &collector{Call: call, m: m, sink: sink, notices: Notices{m: m, cells: len(call.Cells), sink: sink, untimed: call.Streams}}
	defer c.spool.close()
	if call.Change != nil {
		return c.runStep(ctx, commit.Step{Kind: string(s), Body: body})
	}
	c.crawl = node.Start(grid.Spec{Kind: string(s), Body: body, Cells: call.Cells, Eager: call.Streams, AllOrNone: !call.Partial, Commits: call.Commits})
	reports, err := c.crawl.Gather(ctx, func(grid.Outcome) bool { return !call.Partial }, c.take)
	for i := 0; i < len(reports) && !call.Commits; i++ {
		reports[i].Undone()
	}
	if err = cmp.Or(err, c.notices.Flush()); err != nil {
		return reports, err
	}
	return reports, Conclude(m, reports, call.Partial, sink)
}

// OneByOne returns a function that runs the operation on one cell, hands each event to take, and learns how it ended there.
// That function's error is ctx's or take's.
func (s Stream[Request]) OneByOne(node *grid.Node, request Request, take func(grid.Event) error) (func(context.Context, grid.Coord) (grid.Report, error), error) {
	body, err := encode(request)
	return func(ctx context.Context, at grid.Coord) (grid.Report, error) {
		reports, err := node.Start(grid.Spec{Kind: string(s), Body: body, Cells: []grid.Coord{at}, Commits: true}).Gather(ctx, never, take)
		return reports[0], err
	}, err
}

// collector passes the cells' answers to a sink, under the rules for missing cells.
type collector struct {
	Call
	m       *grid.Map
	sink    Sink
	crawl   *grid.Call
	notices Notices
	spool   spool
	flowed  map[int]bool // the cells whose rows a partial stream has passed on

	head  []byte
	shape *Shape
}

func (c *collector) take(e grid.Event) error {
	if err := c.takeShape(e); err != nil {
		return err
	}
	if err := c.takeRows(e); err != nil {
		return err
	}
	if err := c.notices.Take(e); err != nil || !c.Streams || c.crawl != nil && c.crawl.Buffered() {
		return err
	}
	return c.sink.Idle()
}

func (c *collector) takeRows(e grid.Event) error {
	waits := c.Partial && !c.Streams // until the cell's answer is known to be whole
	switch {
	case waits && e.Outcome == grid.OK:
		return c.spool.release(e.Index, c.sink)
	case e.Outcome > grid.OK && c.flowed[e.Index]:
		return Failure(c.m, []grid.Report{{At: e.At, Outcome: e.Outcome, Fault: e.Fault}}, c.Partial)
	case e.Outcome != grid.Pending:
		c.spool.drop(e.Index)
		return nil
	case len(e.Data) == 0:
		return nil
	case waits || e.Rows == 0:
		return c.spool.add(e.Index, e.Data)
	case c.Partial && c.flowed == nil:
		c.flowed = map[int]bool{e.Index: true}
	case c.Partial:
		c.flowed[e.Index] = true
	}
	return c.spool.complete(e.Index, e.Data, c.sink)
}

func (c *collector) takeShape(e grid.Event) error {
	if len(e.Head) == 0 || bytes.Equal(e.Head, c.head) {
		return nil
	}
	shape, err := decode[*Shape](e.Head)
	if err != nil {
		return err
	}
	if shape.Cell = c.m.Name(e.At); c.shape == nil {
		c.head, c.shape = e.Head, shape
		return c.sink.Shape(shape)
	}
	return c.shape.Differs(shape)
}
