package gridport

import (
	"context"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
)

// localBatchBytes is how many bytes of a local query's rows are gathered before they are handed over.
const localBatchBytes = 32 << 10

// localRunner runs a query on this cell, as the session's role, in a transaction that is rolled back.
type localRunner struct {
	session         *session
	settings        caller.Settings
	changesSettings bool
}

// borrow lends work a connection of the session's role.
func (s *session) borrow(ctx context.Context, settings caller.Settings, work func(database.Conn) error) error {
	conn, err := s.db.AcquireAs(ctx, s.person, settings)
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn)
}

func (r localRunner) describe(ctx context.Context, statement postgres.Statement) (*description, error) {
	var last postgres.Last
	err := r.session.borrow(ctx, r.settings, func(conn database.Conn) error {
		_, err := conn.Run(ctx, postgres.Work{Mode: postgres.Describe, Settings: r.settings, Statements: []postgres.Statement{statement}}, &last)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &description{params: last.Described.Params, columns: last.Described.Fields}, nil
}

func (r localRunner) run(ctx context.Context, statement postgres.Statement, out *output) error {
	sink := &localSink{output: out}
	var err error
	if r.changesSettings {
		err = r.session.changeSettings(ctx, statement, sink)
	} else {
		err = r.session.borrow(ctx, r.settings, func(conn database.Conn) error {
			_, err := conn.Run(ctx, postgres.Work{Mode: postgres.ReadOnly, Settings: r.settings, Statements: []postgres.Statement{statement}}, sink)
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

// localSink gathers a local query's rows into batches.
type localSink struct {
	*output
	shape *postgres.Shape
	rows  []byte
}

func (s *localSink) Shape(shape *postgres.Shape) error {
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
		if err := s.columns(s.shape.Fields); err != nil {
			return err
		}
	}
	rows := s.rows
	s.rows = s.rows[:0]
	return s.Rows(rows)
}

// sinks gives each of several statements a sink of its own.
type sinks struct {
	postgres.Sink
	rest []postgres.Sink
}

func inTurn(each ...postgres.Sink) *sinks { return &sinks{Sink: quiet{}, rest: each} }

func (s *sinks) Shape(shape *postgres.Shape) error {
	s.Sink, s.rest = s.rest[0], s.rest[1:]
	return s.Sink.Shape(shape)
}

// quiet is the sink of a statement whose result does not matter.
type quiet struct{}

func (quiet) Shape(*postgres.Shape) error { return nil }
func (quiet) Row([][]byte) error          { return nil }
func (quiet) Notice(*grid.Fault) error    { return nil }
