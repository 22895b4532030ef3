package gridport

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

// localRunner runs a query on this cell, as the session's role, in a transaction that is rolled back.
type localRunner struct {
	session         *session
	settings        caller.Settings
	changesSettings bool
}

// borrow lends work a connection of the session's role, and the settings to run it with.
func (s *session) borrow(ctx context.Context, settings caller.Settings, work func(database.Conn, caller.Settings) error) (err error) {
	var conn database.Conn
	if !s.passwordChanged.Load() {
		conn, err = s.db.AcquireAs(ctx, s.person, settings)
		s.passwordChanged.Store(err != nil && s.initial != nil && grid.AsFault(err).GetCode() == pgerrcode.InvalidPassword)
	}
	if s.passwordChanged.Load() {
		conn, settings, err = s.borrowWithoutPassword(ctx, settings)
	}
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn, settings)
}

// borrowWithoutPassword lets a session outlive its password, as on PostgreSQL. It takes a connection such as
// its work has on any cell, which lacks the role's own settings, and so is given those that the session began with.
func (s *session) borrowWithoutPassword(ctx context.Context, changed caller.Settings) (database.Conn, caller.Settings, error) {
	identity, err := s.rights(ctx)
	if err != nil {
		return database.Conn{}, nil, err
	}
	var settings caller.Settings
	for _, name := range append([]string{searchPathSetting}, caller.Meaning...) {
		settings = settings.With(name, s.initial[name].value)
	}
	for name, value := range changed.All() {
		settings = settings.With(name, value)
	}
	// The session's own statements may set what no call may, such as application_name.
	session := caller.Session{Identity: identity, Settings: slices.Clone(settings)}
	for name := range settings.All() {
		if (caller.Settings{name, ""}).Check() != nil {
			session.Settings = session.Settings.Without(name)
		}
	}
	conn, _, err := s.db.Acquire(ctx, session, database.Purpose{Name: "narugn", Work: identity.Role})
	return conn, settings, err
}

func (r localRunner) describe(ctx context.Context, statement postgres.Statement) (*description, error) {
	var last postgres.Last
	err := r.session.borrow(ctx, r.settings, func(conn database.Conn, settings caller.Settings) error {
		_, err := conn.Run(ctx, postgres.Work{Mode: postgres.Describe, Settings: settings, Statements: []postgres.Statement{statement}}, &last)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &description{params: last.Described.Params, columns: last.Described.Fields}, nil
}

func (r localRunner) run(ctx context.Context, statement postgres.Statement, out *output) error {
	sink := &localSink{output: out}
	work := func(ctx context.Context, rows *rpc.Rows) (err error) {
		made := shapeKeeper{rows, &sink.shape}
		if r.changesSettings {
			err = r.session.changeSettings(ctx, statement, made)
		} else {
			err = r.session.borrow(ctx, r.settings, func(conn database.Conn, settings caller.Settings) error {
				_, err := conn.Run(ctx, postgres.Work{Mode: postgres.ReadOnly, Settings: settings, Statements: []postgres.Statement{statement}}, made)
				return err
			})
		}
		return cmp.Or(err, rows.Flush())
	}
	// A statement that changes the session must have ended before the session goes on.
	err := rpc.Here(ctx, r.session.calls.Crowd(), r.changesSettings, work, sink)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return cmp.Or(sink.announce(), err)
}

// shapeKeeper takes a local query's result on the goroutine that runs it.
type shapeKeeper struct {
	*rpc.Rows
	shape **postgres.Shape
}

func (k shapeKeeper) Shape(shape *postgres.Shape) error {
	*k.shape = shape
	return nil
}

// localSink hands a local query's result over, its columns first.
type localSink struct {
	*output
	shape *postgres.Shape // set before any rows come
}

func (*localSink) Shape(*rpc.Shape) error { return nil }

func (s *localSink) announce() error {
	if s.shaped || s.shape == nil {
		return nil
	}
	return s.columns(s.shape.Fields)
}

func (s *localSink) Rows(data []byte) error {
	if err := s.announce(); err != nil {
		return err
	}
	return s.output.Rows(data)
}

func (s *localSink) WideRow(message *io.SectionReader) error {
	if err := s.announce(); err != nil {
		return err
	}
	return s.output.WideRow(message)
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

func (s *sinks) WideRow(size int, body io.Reader) error {
	return postgres.GiveWideRow(s.Sink, size, body)
}

// quiet is the sink of a statement whose result does not matter.
type quiet struct{}

func (quiet) Shape(*postgres.Shape) error { return nil }
func (quiet) Row([][]byte) error          { return nil }
func (quiet) Notice(*grid.Fault) error    { return nil }
