package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

// pipeline is the statements of one round trip. It speaks the protocol itself,
// since rows are passed on as they come and a cancel must leave the outcome known.
type pipeline struct {
	conn       *Conn
	out        []byte
	insertions []insertion
	steps      []step
	// outlastsCancel waits for a cancel to be delivered, so that the connection can go on.
	outlastsCancel bool
	err            error // from encoding
}

// progress is how far a pipeline got.
type progress struct {
	done      int  // steps that completed
	bound     bool // the next step had begun to run
	rows      uint64
	written   uint64
	tags      []string
	value     string // the last that one of Narugn's own statements returned
	err       error
	refused   bool // the error is the sink's
	ended     bool // the server reported the error itself, so what had not committed never will
	committed bool // the last COMMIT did, and did not roll back
}

func (c *Conn) newPipeline() *pipeline {
	p := &c.pipeline
	*p = pipeline{conn: c, out: p.out[:0], steps: p.steps[:0]}
	return p
}

// trim lets go of what an idle connection should not keep.
func (p *pipeline) trim() {
	if p.insertions, p.conn.reader.stops = nil, false; cap(p.out) > 64<<10 {
		p.out = nil
	}
}

func (p *pipeline) add(message pgproto3.FrontendMessage) {
	out, err := message.Encode(p.out)
	if err != nil {
		p.err = grid.Faultf(grid.CodeLimit, "%v", err)
		return
	}
	p.out = out
}

// run sends the pipeline and reads all its replies. Rows of the work's statements go to sink.
func (p *pipeline) run(ctx context.Context, sink Sink) (at progress) {
	c := p.conn
	c.reader.stops = true
	defer p.trim()
	if p.add(&pgproto3.Sync{}); p.err != nil {
		c.broken.Store(true) // it may think that it has prepared something
		return progress{err: p.err, ended: true}
	}
	socket := c.pgx.PgConn().Conn()
	if len(p.out) > 32<<10 || len(p.insertions) > 0 {
		// The server may answer, and wait to be read, before it has taken in so much.
		written := make(chan struct{})
		go func() {
			defer close(written)
			if err := p.write(socket); errors.As(err, new(*fs.PathError)) {
				c.Abort() // the server waits for a parameter that cannot be read; a failure of the socket shows in the reading
			}
		}()
		defer func() { <-written }()
	} else if _, err := socket.Write(p.out); err != nil {
		c.Abort()
		return progress{err: NotRun(err.Error()), ended: true}
	}

	finished, delivered := make(chan struct{}), make(chan bool, 1)
	interrupt := func() { delivered <- c.interrupt(finished) }
	stop := context.AfterFunc(ctx, interrupt)
	defer func() {
		if close(finished); !stop() && (!p.outlastsCancel || !<-delivered) {
			c.broken.Store(true) // the cancel could still land on the next call
		}
	}()

	var refusal error // the sink's, after which the replies are only read to learn the outcome
	defer func() {
		if refusal != nil {
			at.err, at.refused = refusal, true
		}
	}()
	for {
		message, err := c.receive()
		if ready, ok := message.(*pgproto3.ReadyForQuery); ok {
			c.inTx = ready.TxStatus != 'I'
			return at
		}
		if err == nil {
			row, _ := message.(*wideRow)
			if refused := p.take(message, &at, sink); refused != nil && (row == nil || row.err == nil) {
				refusal, sink = refused, nil
				if stop() {
					go interrupt()
				}
			}
			if row != nil {
				_, err = io.Copy(io.Discard, row)
			}
		}
		if err != nil {
			c.Abort()
			if at.err == nil {
				at.err = lostFault(err)
				// The backend is stuck on the row that it is sending, so it has not gone on to commit.
				at.ended = grid.OutcomeOf(at.err) == grid.Failed
			}
			return at
		}
	}
}

// ErrRowTooLarge is within the error of work that made a row of more than [MaxRowBytes].
var ErrRowTooLarge = errors.New("a row is too large")

func lostFault(err error) error {
	if _, tooLarge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); tooLarge {
		return fmt.Errorf("%w: %w", ErrRowTooLarge, grid.Faultf(grid.CodeLimit, "a row is larger than %d MiB", MaxRowBytes>>20).WithHint("Return large values in pieces."))
	}
	return grid.Ended(grid.Unknown, grid.Faultf(grid.CodeUnknown, "the connection to its database broke during the call"))
}

func (p *pipeline) take(message pgproto3.BackendMessage, at *progress, sink Sink) error {
	var current step
	if at.done < len(p.steps) {
		current = p.steps[at.done]
	}
	work := current.users && sink != nil
	switch m := message.(type) {
	case *pgproto3.DataRow:
		if work {
			return sink.Row(m.Values)
		}
		if current.keepsValue {
			at.value = string(m.Values[0])
		}
	case *wideRow:
		if work {
			return GiveWideRow(sink, m.size, m)
		}
	case *pgproto3.ParameterDescription:
		current.prepared.shape.Params = slices.Clone(m.ParameterOIDs)
	case *pgproto3.RowDescription, *pgproto3.NoData:
		if rows, ok := m.(*pgproto3.RowDescription); ok {
			fields := append([]pgproto3.FieldDescription{}, rows.Fields...)
			for i := range fields {
				fields[i].Name = slices.Clone(fields[i].Name)
			}
			current.prepared.shape.Fields = fields
		}
		if current.describe && work {
			return sink.Shape(&current.prepared.shape)
		}
	case *pgproto3.BindComplete:
		if at.bound = true; work {
			return sink.Shape(&current.prepared.shape)
		}
	case *pgproto3.CommandComplete:
		switch {
		case current.users:
			tag := pgconn.NewCommandTag(string(m.CommandTag))
			rows := uint64(tag.RowsAffected())
			if at.rows, at.tags = at.rows+rows, append(at.tags, tag.String()); writes(tag, current.prepared.shape) {
				at.written += rows
			}
		case current.command == commit:
			at.committed = string(m.CommandTag) == "COMMIT"
		case current.command == discardAll:
			p.conn.dirty = false
			clear(p.conn.kept)
		}
		if current.then != nil && sink != nil {
			current.then()
		}
		at.done, at.bound = at.done+1, false
	case *pgproto3.EmptyQueryResponse:
		at.done, at.bound = at.done+1, false
	case *pgproto3.NoticeResponse:
		if sink != nil && (work || current.command == commit || current.command == checkConstraints) {
			notice := faultOf(pgconn.ErrorResponseToPgError((*pgproto3.ErrorResponse)(m)))
			notice.Severity = m.SeverityUnlocalized
			return sink.Notice(notice)
		}
	case *pgproto3.ErrorResponse:
		at.err, at.ended = faultOf(pgconn.ErrorResponseToPgError(m)), true
		if m.SeverityUnlocalized != "ERROR" {
			// The backend is going away, perhaps just after it committed.
			at.err, at.ended = grid.Ended(grid.Unknown, at.err), false
		} else if m.Routine == "PortalSetResultFormat" {
			at.err = grid.Faultf(CodeResultFormats, "the statement returns more or fewer columns than were expected")
		} else if m.Code == grid.CodeProtocol && !at.bound {
			at.err = cmp.Or(current.checkParams(), at.err)
		}
	case *pgproto3.CopyInResponse, *pgproto3.CopyOutResponse:
		at.err, at.ended = grid.Faultf(grid.CodeUnsupported, "COPY to or from the client cannot run on the cells").
			WithHint("To export, use SELECT, or COPY through the grid port."), true
		p.conn.Abort()
	}
	return nil
}

// writes reports whether a tag counts rows that were written. CREATE TABLE AS has the tag of a SELECT, and returns nothing.
func writes(tag pgconn.CommandTag, shape Shape) bool {
	verb, _, _ := strings.Cut(tag.String(), " ")
	return slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "MERGE", "COPY"}, verb) || verb == "SELECT" && shape.Fields == nil
}

// interrupt cancels what runs, again and again since a cancel that comes early is ignored.
// If that does not end it, hanging up does. It reports whether the server has acted on every cancel that it sent.
func (c *Conn) interrupt(finished <-chan struct{}) (delivered bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for delivered = true; ; {
		delivered = c.pgx.PgConn().CancelRequest(ctx) == nil && ctx.Err() == nil && delivered
		select {
		case <-finished:
			return delivered
		case <-ctx.Done():
			c.Abort()
			return false
		case <-time.After(50 * time.Millisecond):
		}
	}
}
