package gridport

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
)

// errFinished ends a whole result. It is not io.EOF, which a broken connection's error may wrap.
var errFinished = errors.New("the result has ended")

// handover is what a running query gives its session: rows, or something to do on the client's socket.
type handover struct {
	rows batch
	wide *spill.Buffer // one row, which the session frees
	act  func() error
}

// coroutine is a running query. It stands still from handing something over until
// the session wants more, which is what holds the cells back for a slow client.
type coroutine struct {
	mu   sync.Mutex // orders resuming and abandoning
	next func() (handover, bool)
	stop func()
	err  error
}

// newCoroutine abandons the query when ctx ends, even while the session is idle or stuck in a write.
func newCoroutine(ctx context.Context, query func(yield func(handover) bool) error) *coroutine {
	c := &coroutine{err: context.Canceled}
	c.next, c.stop = iter.Pull(func(yield func(handover) bool) {
		if c.err = query(yield); c.err == nil {
			c.err = errFinished
		}
	})
	context.AfterFunc(ctx, c.abandon)
	return c
}

// resume returns what the query makes next, or errFinished once it has succeeded.
func (c *coroutine) resume() (handover, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if made, more := c.next(); more {
		return made, nil
	}
	return handover{}, c.err
}

func (c *coroutine) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop()
}

// output is where a running query puts what it makes.
type output struct {
	session *session
	portal  *portal
	yield   func(handover) bool
	shaped  bool
}

func (o *output) hand(made handover) error {
	if !o.yield(made) {
		return context.Canceled
	}
	return nil
}

// columns must come before any rows. They are nil for a statement that returns none.
func (o *output) columns(columns []pgproto3.FieldDescription) error {
	o.portal.columns, o.shaped = columns, true
	return o.Rows(nil)
}

// Rows hands over whole DataRow messages.
func (o *output) Rows(data []byte) error { return o.hand(handover{rows: data}) }

// WideRow hands over a copy, since the query can be abandoned while the session is sending the row.
func (o *output) WideRow(message *io.SectionReader) error {
	row := &spill.Buffer{}
	if _, err := io.Copy(row, message); err != nil {
		row.Close()
		return err
	}
	return o.hand(handover{wide: row})
}

// Notice passes a notice on at once.
func (o *output) Notice(notice *grid.Fault) error {
	return o.hand(handover{act: func() error {
		o.session.notify(notice.GetSeverity(), notice)
		return nil
	}})
}

// Idle sends the client what it has been given, since more may be long in coming.
func (o *output) Idle() error { return o.hand(handover{act: o.session.client.flush}) }
