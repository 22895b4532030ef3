package postgres

import (
	"context"
	"io"
)

// Send runs statements in one round trip, in the session as it stands, and returns how many completed. It is for a script
// that has the session to itself and ends its own transactions, so nothing is reset. The sink may be nil.
func (c *Conn) Send(ctx context.Context, statements []Statement, sink Sink) (done int, err error) {
	p := c.newPipeline()
	p.outlastsCancel = true
	for _, s := range statements {
		p.statement(s, Alone, sink != nil)
	}
	at := p.run(ctx, sink)
	return at.done, at.err
}

// Copy is [Conn.Send] for a COPY from the client or, given no data, one to it, whose rows are dropped.
// The driver would answer a cancel by closing the session.
func (c *Conn) Copy(ctx context.Context, sql string, data io.Reader) (err error) {
	finished, delivered := make(chan struct{}), make(chan bool, 1)
	stop := context.AfterFunc(ctx, func() { delivered <- c.interrupt(finished) })
	if ctx = context.WithoutCancel(ctx); data == nil {
		_, err = c.pgx.PgConn().CopyTo(ctx, io.Discard, sql)
	} else {
		_, err = c.pgx.PgConn().CopyFrom(ctx, data, sql)
	}
	if close(finished); !stop() && !<-delivered {
		c.broken.Store(true) // the cancel could still land on the next statement
	}
	return Fault(err)
}
