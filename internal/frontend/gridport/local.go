package gridport

import (
	"context"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/store"
)

// localBatchBytes is how many bytes of a local query's rows are gathered before they are handed over.
const localBatchBytes = 32 << 10

// localRunner runs a query on this cell, as the session's role, in a transaction that is rolled back.
type localRunner struct {
	session         *session
	settings        store.Settings
	changesSettings bool
}

// borrow lends work a connection of the session's role.
func (s *session) borrow(ctx context.Context, work func(*store.Conn) error) error {
	conn, err := s.store.AcquireAs(ctx, s.person)
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn)
}

func (r localRunner) describe(ctx context.Context, statement store.Statement) (*description, error) {
	var shape *store.Shape
	err := r.session.borrow(ctx, func(conn *store.Conn) (err error) {
		shape, err = conn.Describe(ctx, r.settings, statement)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &description{params: shape.Params, columns: localColumns(shape)}, nil
}

func (r localRunner) run(ctx context.Context, statement store.Statement, out *output) error {
	sink := &localSink{output: out}
	var err error
	if r.changesSettings {
		err = r.session.changeSettings(ctx, statement, sink)
	} else {
		err = r.session.borrow(ctx, func(conn *store.Conn) error {
			_, err := conn.Run(ctx, store.Work{Mode: store.ReadOnly, Settings: r.settings, Statements: []store.Statement{statement}}, sink)
			return err
		})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A small result is handed over only now, so it holds no connection while the client reads it.
	if sink.shape != nil {
		if err := sink.flush(); err != nil {
			return err
		}
	}
	return err
}

func localColumns(shape *store.Shape) []pgproto3.FieldDescription {
	if !shape.ReturnsRows {
		return nil
	}
	return append([]pgproto3.FieldDescription{}, shape.Fields...)
}

// localSink gathers a local query's rows into batches.
type localSink struct {
	*output
	shape *store.Shape
	rows  []byte
}

func (s *localSink) Shape(shape *store.Shape) error {
	s.shape = shape
	return nil
}

func (s *localSink) Row(values [][]byte) (err error) {
	if s.rows, err = (&pgproto3.DataRow{Values: values}).Encode(s.rows); err != nil || len(s.rows) < localBatchBytes {
		return err
	}
	return s.flush()
}

func (s *localSink) flush() error {
	if !s.shaped {
		if err := s.columns(localColumns(s.shape)); err != nil {
			return err
		}
	}
	rows := s.rows
	s.rows = s.rows[:0]
	return s.Rows(rows)
}

// sinks gives each of several statements a sink of its own.
type sinks struct {
	store.Sink
	rest []store.Sink
}

func inTurn(each ...store.Sink) *sinks { return &sinks{Sink: quiet{}, rest: each} }

func (s *sinks) Shape(shape *store.Shape) error {
	s.Sink, s.rest = s.rest[0], s.rest[1:]
	return s.Sink.Shape(shape)
}

// quiet is the sink of a statement whose result does not matter.
type quiet struct{}

func (quiet) Shape(*store.Shape) error { return nil }
func (quiet) Row([][]byte) error       { return nil }
func (quiet) Notice(*grid.Fault) error { return nil }
