// Package calls runs cell functions, queries and writes across the grid, and keeps their promises:
// an answer is complete, or it says what is missing.
package calls

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/rwlock"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// MaxCalls is how many calls can be under way from one cell.
	MaxCalls = 4096
	// MaxParams is the protocol's limit.
	MaxParams = 65535
)

const (
	pingOp     rpc.Stream[Clock]        = "ping"
	versionOp  rpc.Stream[Clock]        = "version"
	functionOp rpc.Stream[functionWork] = "function"
	queryOp    rpc.Stream[queryWork]    = "query"
	execOp     rpc.Stream[execWork]     = "exec"
)

// Config describes a Service.
type Config struct {
	Node    *grid.Node
	DB      *database.DB
	Version string
	// Observe is told of each call's work on this cell.
	Observe func(took time.Duration, err error)
}

// Service is one cell's side of calls: those that it makes, and its share of others'.
type Service struct {
	Config
	origin  rwlock.RWLock // read by this cell's calls that depend on Logic
	running atomic.Int32
	crowd   rpc.Crowd
	// waiting has the backends whose calls wait for a CONCURRENTLY statement.
	waiting sync.Map
}

// New makes the service and has the node serve its operations.
func New(config Config) *Service {
	s := &Service{Config: config}
	s.crowd.Waiting = func() bool { return s.DB.PoolUse().Waiting > 0 }
	serve(s, pingOp, s.servePing)
	serve(s, versionOp, s.serveVersion)
	serve(s, functionOp, s.serveFunction)
	serve(s, queryOp, s.serveQuery)
	serve(s, execOp, s.serveExec)
	return s
}

func serve[Request any](s *Service, op rpc.Stream[Request], work func(context.Context, *rpc.Rows, Request) error) {
	op.Serve(s.Node, func(ctx context.Context, rows *rpc.Rows, request Request) error {
		began := time.Now()
		err := work(ctx, rows, request)
		s.Observe(time.Since(began), err)
		return err
	})
}

// Crowd is the work that waits for this cell's connections.
func (s *Service) Crowd() *rpc.Crowd { return &s.crowd }

// Pause holds back this cell's new calls that depend on Logic, and waits for those under way.
// When every cell has paused, a load meets no call, and so fails none.
func (s *Service) Pause(ctx context.Context) (resume func(), err error) {
	return s.origin.Lock(ctx, nil)
}

// admit counts a call in, and returns its cells. After a nil error, call s.running.Add(-1).
func (s *Service) admit(target grid.Target) ([]grid.Coord, error) {
	cells, err := rpc.Select(s.Node, target)
	if err != nil {
		return nil, err
	}
	if s.running.Add(1) > MaxCalls {
		s.running.Add(-1)
		return nil, grid.Faultf("53400", "this cell already has %d calls under way", MaxCalls).WithHint("Try again, or call from another cell.")
	}
	return cells, nil
}

// session describes a caller to the cells. Those with other Logic than the newest known refuse the work.
type session struct {
	caller.Session
	Logic   grid.LogicVersion
	Residue residue
}

// enter keeps loads from starting on this cell until s.origin.RUnlock is called.
func (s *Service) enter(ctx context.Context, c caller.Caller, statements ...sqltext.Statement) (session, error) {
	err := s.origin.RLock(ctx)
	return session{c.Session, s.Node.Map().Logic, residueOf(statements)}, err
}

// worker is a connection on which a session's work can run, with the cell's Logic kept as it is.
type worker struct {
	database.Conn
	settings caller.Settings
	logic    *database.LogicLock
}

func (s *Service) acquire(ctx context.Context, task *grid.Task, session session, work string) (w worker, err error) {
	w.logic = &s.DB.Logic
	have, err := w.logic.RLock(ctx)
	if err != nil {
		return w, grid.Ended(grid.Skipped, err)
	}
	if have != session.Logic && s.DB.Problem() == "" {
		err = s.otherLogic(have, session.Logic)
	} else {
		w.Conn, w.settings, err = s.DB.Acquire(ctx, session.Session, "narugn call from "+task.Origin().String(), work)
	}
	switch {
	case err != nil:
		w.logic.RUnlock()
	case session.Residue == inSession:
		w.Retire()
	case session.Residue == inEverySession:
		w.Conn = w.RetiringAll()
	}
	return w, err
}

func (w worker) release() {
	w.Release()
	w.logic.RUnlock()
}

func (s *Service) otherLogic(have, want grid.LogicVersion) error {
	fault := grid.Faultf(grid.CodeNotReady, "it has Logic version %d, and the call is for version %d", have.Number, want.Number)
	if have.Number == want.Number {
		fault.Message = fmt.Sprintf("its Logic version %d is not the grid's version %d", have.Number, want.Number)
	}
	var reason string
	if self := s.Node.Map().Self; self != nil {
		reason = self.Behind
	}
	return grid.Ended(grid.Behind, fault.WithHint("%s", cmp.Or(reason, "Cells catch up by themselves: try again in a moment.")))
}
