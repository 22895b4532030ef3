package postgres

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
)

// Held is an open transaction that waits for the grid's decision. It is a [grid.Transaction].
type Held struct {
	conn    *Conn
	xid     string // empty if it wrote nothing
	release func()
	status  func(ctx context.Context, xid string) string

	mu    sync.Mutex
	timer *time.Timer // nil once decided
}

// hold reads the transaction's id. If this process then freezes, the database itself ends the transaction and frees its locks.
func (p *pipeline) hold() {
	p.holdStep = len(p.steps)
	p.statement(Text(`SELECT pg_catalog.pg_current_xact_id_if_assigned(), pg_catalog.set_config('idle_in_transaction_session_timeout', $1, true)`,
		strconv.FormatInt((2*p.conn.timeout).Milliseconds(), 10)), Commit, false)
}

// Hold takes over a connection whose transaction has done its work and checked its constraints, whether through
// [Conn.Run] or through the driver. Commit or Rollback calls release; so does an error here.
// If the reply to the commit is lost, status asks pg_xact_status on another connection, and returns "" if it cannot tell.
func (c *Conn) Hold(ctx context.Context, release func(), status func(ctx context.Context, xid string) string) (*Held, error) {
	h := &Held{conn: c, release: release, status: status}
	var err error
	if c.xid == nil {
		p := c.newPipeline()
		p.hold()
		err = p.run(ctx, nil).err
	}
	// A cancel that came too late to stop the work may yet land on the commit.
	if err = cmp.Or(ctx.Err(), err); err != nil {
		c.Abort()
		if release(); ctx.Err() == nil && grid.OutcomeOf(err) != grid.Failed {
			return nil, NotRun("the connection to its database broke, and its work was undone")
		}
		return nil, grid.Ended(grid.RolledBack, err)
	}
	h.xid = *c.xid
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(c.timeout/2, h.keep)
	return h, nil
}

func (h *Held) keep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), h.conn.timeout)
	defer cancel()
	if h.timer != nil && h.conn.pgx.Ping(ctx) == nil {
		h.timer.Reset(h.conn.timeout / 2)
	}
}

// Alive reports whether the transaction can still commit, as far as is known.
func (h *Held) Alive() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.timer != nil && !h.conn.broken.Load() && !h.conn.pgx.IsClosed() && !h.conn.HungUp()
}

// end resets the session in the same round trip.
func (h *Held) end(timeout time.Duration, ending *command) progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.Stop()
	h.timer = nil
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c := h.conn
	defer h.release()
	p := c.newPipeline()
	p.own(ending, discardAll)
	at := p.run(ctx, nil)
	// If the driver has seen the transaction, it has to see that it is over.
	if at.err != nil || c.pgx.PgConn().TxStatus() != 'I' && c.pgx.Ping(ctx) != nil {
		c.broken.Store(true)
	}
	return at
}

// Rollback undoes the work. After a failure, closing the connection does.
func (h *Held) Rollback() { h.end(h.conn.timeout, rollback) }

// Commit makes the work last. If the reply is lost, it asks the database what happened.
func (h *Held) Commit(ctx context.Context) error {
	at := h.end(6*h.conn.timeout, commit)
	switch {
	case at.committed:
		return nil
	case at.done > 0:
		return grid.Ended(grid.RolledBack, grid.Faultf(grid.CodeRolledBack, "its transaction had failed before the commit"))
	case h.xid == "":
		return nil // there was nothing to commit
	}
	fault := grid.AsFault(at.err)
	switch h.status(ctx, h.xid) {
	case "committed":
		return nil
	case "aborted":
		return grid.Ended(grid.RolledBack, fault)
	}
	return grid.Ended(grid.Unknown, fault)
}
