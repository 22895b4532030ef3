package gridport

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/onedb"
)

// session is one login. It holds no connection to a database between statements.
type session struct {
	db     *database.DB
	calls  *calls.Service
	onedb  *onedb.Service
	person database.Person
	// passwordChanged says that the database no longer takes the person's password.
	passwordChanged atomic.Bool

	conn   *listener.Conn
	client *client
	ctx    context.Context // ends when the client has gone

	initial    settings          // at login, and what RESET returns to
	told       map[string]string // the settings as last reported to the client
	tx         transaction
	statements named[*statement]
	portals    named[*portal]
	// skipping is set from an error in the extended protocol until the next Sync.
	skipping bool
	// batched is set while the simple protocol's text has several statements.
	batched bool
}

// serve runs the session until the client leaves.
func (s *session) serve(ctx context.Context, conn *listener.Conn) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	s.ctx, s.conn, s.client = ctx, conn, newClient(conn, s.charset)
	var reader sync.WaitGroup
	reader.Go(func() { hangUp(s.client.read(ctx, conn)) })
	defer func() {
		hangUp(nil)
		s.closePortals(everyPortal)
		s.tx.end(false)
		_ = conn.Net.SetReadDeadline(longAgo) // If it fails the socket is closed, which ends the read too.
		reader.Wait()
	}()

	if err := s.start(ctx, conn.Params); err != nil {
		return err
	}
	if err := s.ready(); err != nil {
		return err
	}
	for {
		stop := s.limitIdling()
		message, err := s.client.receive(ctx)
		stop()
		if _, goodbye := message.(*pgproto3.Terminate); goodbye || err != nil {
			return err
		}
		if err := s.handle(message); err != nil {
			return err
		}
	}
}

// handle answers one message. Its error ends the session.
func (s *session) handle(message pgproto3.FrontendMessage) error {
	if _, isSync := message.(*pgproto3.Sync); s.skipping && !isSync {
		return nil
	}
	var err error
	switch m := message.(type) {
	case *pgproto3.Query:
		s.simpleQuery(m.String)
		return s.ready()
	case *pgproto3.Sync:
		s.skipping = false
		return s.ready()
	case *pgproto3.Flush:
		return s.client.flush()
	case *pgproto3.FunctionCall:
		s.report(unsupported("fast-path function calls", "Call the function with SELECT."))
		return s.ready()
	case *pgproto3.CopyData, *pgproto3.CopyDone, *pgproto3.CopyFail:
		return nil // A client may send these before it learns that COPY FROM was refused.
	case *pgproto3.Parse:
		err = s.parse(m)
	case *pgproto3.Bind:
		err = s.bind(m)
	case *pgproto3.Describe:
		err = s.stoppable(func(ctx context.Context) error { return s.describe(ctx, m) })
	case *pgproto3.Execute:
		err = s.stoppable(func(ctx context.Context) error { return s.execute(ctx, m) })
	case *pgproto3.Close:
		err = s.close(m)
	default:
		return violation("unexpected password message")
	}
	if err == nil {
		return nil
	}
	s.report(err)
	s.skipping = true
	return s.client.flush()
}

func (s *session) simpleQuery(text string) {
	s.statements.remove("")
	s.closePortal("")
	text, sources, err := s.split(text)
	if err != nil {
		s.report(err)
		return
	}
	if len(sources) == 0 {
		s.client.send(&pgproto3.EmptyQueryResponse{})
	}
	s.batched = len(sources) > 1
	for _, source := range sources {
		if err := s.stoppable(func(ctx context.Context) error { return s.simpleStatement(ctx, text, source) }); err != nil {
			s.report(err)
			return
		}
	}
}

func (s *session) charset() charset { return s.tx.scope.now.charset() }

// split returns what the client sent as UTF8, and its statements.
func (s *session) split(sent string) (string, []sqltext.Statement, error) {
	text, err := s.charset().sql(sent)
	if err != nil {
		return "", nil, err
	}
	sources, err := split(text)
	return text, sources, err
}

func (s *session) simpleStatement(ctx context.Context, text string, source sqltext.Statement) error {
	prepared, err := s.newStatement(text, source)
	if err != nil {
		return err
	}
	p := &portal{statement: prepared, simple: true}
	defer p.close()
	columns, err := s.columns(ctx, p)
	if err != nil {
		return prepared.place(err)
	}
	if columns != nil {
		s.client.send(&pgproto3.RowDescription{Fields: columns})
	}
	return prepared.place(s.run(ctx, p, allRows))
}

// stoppable runs a step that a cancel request or statement_timeout may end.
func (s *session) stoppable(step func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	s.conn.OnCancel(func() { stop(cancelled("user request")) })
	if timeout := s.tx.scope.now.duration("statement_timeout"); timeout > 0 {
		var release context.CancelFunc
		ctx, release = context.WithTimeoutCause(ctx, timeout, cancelled("statement timeout"))
		defer release()
	}
	err := step(ctx)
	if err != nil && ctx.Err() != nil && !isInDoubt(err) {
		return context.Cause(ctx)
	}
	return err
}

// admit refuses what a failed transaction may not do.
func (s *session) admit(c command) error {
	switch c.(type) {
	case nil, endTransaction, rollBackTo:
		return nil
	}
	if s.tx.status == failed {
		return errAborted()
	}
	return nil
}

// report tells the client that a statement failed.
func (s *session) report(err error) {
	response := listener.Response("ERROR", err)
	if response.Code == pgerrcode.ReadOnlySQLTransaction && !s.tx.scope.now.isOn(writesSetting) {
		response.Hint = writeHint
	}
	if s.client.send(response); s.tx.status == idle {
		s.closePortals((*portal).awaitsHolding)
	}
	s.readAhead()
	s.tx.fail()
}

func (s *session) notify(severity string, notice error) {
	s.client.send((*pgproto3.NoticeResponse)(listener.Response(severity, notice)))
	_ = s.client.flush() // The next flush reports the error again.
}

// ready ends an implicit transaction and invites the next statement.
func (s *session) ready() error {
	if s.tx.status == idle {
		s.endTransaction(s.commitImplicitly())
	}
	s.reportSettings()
	s.client.send(&pgproto3.ReadyForQuery{TxStatus: s.tx.status})
	return s.client.flush()
}

func (s *session) endTransaction(commit bool) {
	for _, p := range s.portals.all() {
		p.held = p.held || p.hold && commit
	}
	s.closePortals(func(p *portal) bool { return !p.held })
	s.tx.end(commit)
}
