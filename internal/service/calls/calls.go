// Package calls runs cell functions, queries and writes across the grid, and keeps their promises:
// an answer is complete, or it says what is missing.
//
// Each cell turns its rows into the DataRow messages that the caller will get, with c first,
// so nothing on the way decodes them.
package calls

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/gate"
	"github.com/narugn/narugn/internal/service/calls/callpb"
	"github.com/narugn/narugn/internal/store"
)

const (
	// MaxCalls is how many calls can be under way from one cell.
	MaxCalls = 4096
	// MaxParams is the protocol's limit.
	MaxParams = 65535
)

const (
	kindPing       = "ping"
	kindFunction   = "function"
	kindStatements = "statements"
)

// Caller is who makes a call, and how.
type Caller struct {
	Admin   bool
	Partial bool
	// Streams lets rows flow at once. A cell that is lost after its first rows then fails even a partial call.
	Streams bool
	// Settings apply on every cell.
	Settings store.Settings
	// Began is when the call began, by the clock of the caller's database.
	Began time.Time
	// Confirm asks whether the caller still wants a two-step change. It is the last thing before the commit.
	Confirm func() error
}

// Sink takes a call's answer, from one goroutine at a time.
type Sink interface {
	// Shape comes once, before any rows, if the call is a query and some cell answers.
	Shape(*callpb.Shape) error
	// Rows takes whole DataRow messages, which are valid only during the call.
	Rows(data []byte) error
	Notice(*grid.Fault) error
	// Idle says that nothing more is at hand, so that a stream can flush.
	Idle() error
}

// Config describes a Service.
type Config struct {
	Node    *grid.Node
	Store   *store.Store
	Version string
}

// Service is one cell's side of calls: those that it makes, and its share of others'.
type Service struct {
	node      *grid.Node
	store     *store.Store
	version   string
	core      map[string]CoreFunction
	observers []func(took time.Duration, err error)
	origin    gate.Gate
	running   atomic.Int32
}

// New makes the service and has the node serve its crawls.
func New(config Config) *Service {
	s := &Service{node: config.Node, store: config.Store, version: config.Version, core: map[string]CoreFunction{}}
	s.node.Handle(kindPing, handler(s, s.servePing))
	s.node.Handle(kindFunction, handler(s, s.serveFunction))
	s.node.Handle(kindStatements, handler(s, s.serveStatements))
	return s
}

// Observe has observe called after each call's work on this cell. Use it before the cell starts.
func (s *Service) Observe(observe func(took time.Duration, err error)) {
	s.observers = append(s.observers, observe)
}

// Pause holds back this cell's new calls that depend on Logic, and waits for those under way.
// When every cell has paused, a load meets no call, and so fails none.
func (s *Service) Pause(ctx context.Context) (resume func(), err error) {
	return s.origin.Close(ctx, nil)
}

// handler decodes a crawl's body for serve, and times it.
func handler[M any, P interface {
	*M
	proto.Message
}](s *Service, serve func(context.Context, *grid.Task, P) error) grid.Handler {
	return func(ctx context.Context, task *grid.Task) error {
		began, request := time.Now(), P(new(M))
		if err := proto.Unmarshal(task.Body, request); err != nil {
			return grid.Faultf(grid.CodeProtocol, "the request is malformed: %v", err)
		}
		err := serve(ctx, task, request)
		for _, observe := range s.observers {
			observe(time.Since(began), err)
		}
		return err
	}
}

func encode(request proto.Message) ([]byte, error) {
	body, err := proto.Marshal(request)
	if err != nil {
		return nil, grid.Faultf("22021", "the call's text is not valid UTF-8")
	}
	if len(body) > grid.MaxChunkBytes {
		return nil, grid.Faultf(grid.CodeLimit, "the call's arguments are larger than 64 MiB").WithHint("Send them in several calls.")
	}
	return body, nil
}

// ErrNotConfigured is the error of a call from a database that has no place yet.
var ErrNotConfigured = grid.Faultf(grid.CodeNotReady, "this database is not a cell of a grid yet").
	WithHint("Give it a place with configure_cell, or \"narugn configure --at X,Y\".")

// admit counts a call in, and returns its cells. After a nil error, call s.running.Add(-1).
func (s *Service) admit(target grid.Target) ([]grid.Coord, error) {
	m := s.node.Map()
	if m.Self == nil {
		return nil, ErrNotConfigured
	}
	cells, err := m.Select(target)
	if err != nil {
		return nil, err
	}
	if s.running.Add(1) > MaxCalls {
		s.running.Add(-1)
		return nil, grid.Faultf("53400", "cell %v already has %d calls under way", m.Self.At, MaxCalls).WithHint("Try again, or call from another cell.")
	}
	return cells, nil
}

// session describes the caller to the cells. Those with other Logic than the newest known refuse the work.
func (s *Service) session(caller Caller) *callpb.Session {
	logic := s.node.Map().Logic
	return &callpb.Session{Admin: caller.Admin, Settings: caller.Settings, LogicVersion: logic.Number, LogicHash: logic.Hash}
}

// worker is a connection on which a session's work can run, with the cell's Logic kept as it is.
type worker struct {
	*store.Conn
	settings   store.Settings
	leaveLogic func()
}

func (s *Service) acquire(ctx context.Context, task *grid.Task, session *callpb.Session, work string) (worker, error) {
	have, leave, err := s.store.EnterLogic(ctx)
	if err != nil {
		return worker{}, grid.Ended(grid.Skipped, err)
	}
	if want := (grid.LogicVersion{Number: session.GetLogicVersion(), Hash: session.GetLogicHash()}); have != want && s.store.Problem() == "" {
		leave()
		return worker{}, s.otherLogic(have, want)
	}
	login := store.User
	if session.GetAdmin() {
		login = store.Admin
	}
	conn, err := s.store.AcquireFor(ctx, login, work)
	if err != nil {
		leave()
		return worker{}, err
	}
	name := store.Settings{"application_name", "narugn call from " + task.Origin().String()}
	return worker{conn, append(session.GetSettings(), name...), leave}, nil
}

func (w worker) release() {
	w.Release()
	w.leaveLogic()
}

func (s *Service) otherLogic(have, want grid.LogicVersion) error {
	fault := grid.Faultf(grid.CodeNotReady, "it has Logic version %d, and the call is for version %d", have.Number, want.Number)
	if have.Number == want.Number {
		fault.Message = fmt.Sprintf("its Logic version %d is not the grid's version %d", have.Number, want.Number)
	}
	var reason string
	if self := s.node.Map().Self; self != nil {
		reason = self.Behind
	}
	return grid.Ended(grid.Behind, fault.WithHint("%s", cmp.Or(reason, "Cells catch up by themselves: try again in a moment.")))
}
