package postgres

import "context"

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
