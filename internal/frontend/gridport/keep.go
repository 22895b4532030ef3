package gridport

import (
	"context"
	"errors"
	"io"

	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// maxAheadBytes bounds the rows that a session has read ahead of its client.
	maxAheadBytes = 1 << 30
	// maxBatchRowBytes is the widest of those that goes back into memory.
	maxBatchRowBytes = 1 << 20
)

// readAhead takes the rest of the rows that the change's connections are sending, so that they are free for another statement.
func (s *session) readAhead() {
	for _, p := range s.portals.all() {
		if p.inChange && p.running != nil {
			_ = p.keep(s) // The portal's next reader gets the error.
		}
	}
}

// finishUnread runs the cursors and the bound queries that have not been read yet, so that they do not see the write that comes next.
func (s *session) finishUnread(ctx context.Context) error {
	for _, p := range s.portals.all() {
		if p.started {
			continue
		}
		// An error of the query itself waits for its reader.
		if err := p.finish(ctx, s); err != nil && (!p.started || ctx.Err() != nil) {
			return err
		}
	}
	return nil
}

func (p *portal) awaitsHolding() bool { return p.hold && !p.held }

// holdCursors reads each new WITH HOLD cursor to its end, as a commit does on PostgreSQL.
func (s *session) holdCursors(ctx context.Context) error {
	for _, p := range s.portals.all() {
		if !p.awaitsHolding() {
			continue
		}
		if err := p.finish(ctx, s); err != nil {
			return moved(err, unplaced)
		}
		if !errors.Is(p.err, errFinished) && !p.failed { // A write has run it, and its error has found no reader.
			return moved(p.err, unplaced)
		}
	}
	return nil
}

// finish is keep for a SELECT that may not have started. A bound statement that sets something waits to be executed.
func (p *portal) finish(ctx context.Context, s *session) error {
	if q, ok := p.statement.command.(query); ok && !p.started && (p.cursor || q.tag == "" && !q.changesSettings) {
		unasked := p.cursor && p.resultFormats == nil
		if err := p.start(ctx, s, q); err != nil {
			return err
		}
		p.unasked = unasked
	}
	if p.running == nil {
		return nil
	}
	defer p.follow(ctx)()
	return p.keep(s)
}

// keep runs the portal's query to its end, and sets its rows aside.
func (p *portal) keep(s *session) (err error) {
	room := int64(maxAheadBytes)
	for _, other := range s.portals.all() {
		if other.kept != nil {
			room -= other.kept.Len()
		}
	}
	rest := &spill.Buffer{}
	for ; err == nil; err = p.refill() {
		if _, err = rest.Write(p.pending); err == nil && p.wide != nil {
			_, err = io.Copy(rest, p.wide.Reader())
			p.wide.Close()
		}
		if err == nil && rest.Size() > room {
			err = tooMany(maxAheadBytes, "bytes of rows that wait for its cursors",
				"Read the cursor to its end before the next write or COMMIT, or begin to FETCH before the first write, and do without WITH HOLD.")
		}
		if err != nil {
			rest.Close()
			return p.end(err)
		}
	}
	if !errors.Is(err, errFinished) {
		rest.Close()
		return err
	}
	p.kept = rest
	return nil
}

// takeKept makes the next of the rows that were set aside pending.
func (p *portal) takeKept() error {
	p.pending = nil
	for p.kept.Len() > 0 && len(p.pending) < spill.BlockBytes {
		var header [rpc.HeaderBytes]byte
		if _, err := p.kept.ReadAt(header[:], p.kept.Size()-p.kept.Len()); err != nil {
			return p.end(err)
		}
		var err error
		switch size := rpc.MessageSize(header[:]); {
		case size <= maxBatchRowBytes:
			p.pending = append(p.pending, make([]byte, size)...)
			_, err = io.ReadFull(p.kept, p.pending[len(p.pending)-size:])
		case p.pending != nil:
			return nil
		default:
			p.wide = &spill.Buffer{}
			if _, err = io.CopyN(p.wide, p.kept, int64(size)); err == nil {
				return nil
			}
		}
		if err != nil {
			return p.end(err)
		}
	}
	return nil
}
