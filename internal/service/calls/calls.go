// Package calls runs cell functions, queries and writes across the grid, and keeps their promises:
// an answer is complete, or it says what is missing.
package calls

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/rwlock"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

const (
	// MaxCalls is how many calls can be under way from one cell.
	MaxCalls = 4096
	// MaxParams is the protocol's limit.
	MaxParams = 65535
	// namedBytes is how much of a statement tells it from other work.
	namedBytes = 64 << 10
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
	Changes *transactions.Service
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
	s.crowd.Waiting = func() bool { return s.DB.PoolUse().Crowded }
	serve(s, pingOp, s.servePing)
	serve(s, versionOp, s.serveVersion)
	serveWork(s, functionOp, s.serveFunction)
	serveWork(s, queryOp, s.serveQuery)
	serveWork(s, execOp, s.serveExec)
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

// serveWork serves an operation that runs users' SQL, both by itself, with no transaction given, and as a step of a change.
func serveWork[Request any](s *Service, op rpc.Stream[Request], work func(context.Context, *transactions.Tx, *rpc.Rows, Request) error) {
	serve(s, op, func(ctx context.Context, rows *rpc.Rows, request Request) error { return work(ctx, nil, rows, request) })
	rpc.ServeStreamStep(s.Changes, op, func(ctx context.Context, tx *transactions.Tx, rows *rpc.Rows, request Request) error {
		began := time.Now()
		err := work(ctx, tx, rows, request)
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
	// Repair says that an admin has named one cell, which then serves the call even if it is behind with a change.
	Repair bool
	// Beside is the caller's open change, for work that is no part of it.
	Beside commit.ID
	// Work, if set, is the same for statements that differ only in their constants, which the pool then treats as one piece of work.
	Work string `cbor:",omitempty"`
}

// enter keeps loads from starting on this cell until leave is called or, for a caller with a change, until that has ended.
// A load that came between two of its steps would wait for the change, and keep it from going on.
func (s *Service) enter(ctx context.Context, c caller.Caller, target grid.Target, cells []grid.Coord, statements ...sqltext.Statement) (_ session, leave func(), err error) {
	leave = func() {}
	if c.Change == nil || c.Change.Steps() == 0 {
		if err := s.origin.RLock(ctx); err != nil {
			return session{}, nil, err
		}
		if c.Change == nil {
			leave = s.origin.RUnlock
		} else {
			c.Change.AtEnd(s.origin.RUnlock)
		}
	}
	var work string
	if len(statements) > 0 {
		outline := sqltext.Outline(statements[0].Text)
		work = strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(outline[:min(len(outline), namedBytes)]))), 16)
	}
	return session{
		Session: c.Session, Logic: s.Node.Map().Logic, Residue: residueOf(statements), Work: work,
		Repair: c.Rights == caller.Admin && len(cells) == 1 && target.String() != "",
	}, leave, nil
}

// worker is a connection on which a session's work can run, with the cell's Logic kept as it is.
type worker struct {
	database.Conn
	settings caller.Settings
	tx       *transactions.Tx // if it is set, it has the connection and the lock
	done     func()
}

func purpose(origin grid.Coord, work string) database.Purpose {
	return database.Purpose{Name: "narugn call from " + origin.String(), Work: work}
}

func (s *Service) acquire(ctx context.Context, tx *transactions.Tx, task *grid.Task, session session, work string) (w worker, err error) {
	if tx != nil {
		return s.join(ctx, tx, task, session)
	}
	if err := s.Changes.Admit(ctx, task, session.Repair); err != nil {
		return w, err
	}
	if err := s.lockLogic(ctx, session); err != nil {
		return w, err
	}
	if w.Conn, w.settings, err = s.DB.Acquire(ctx, session.Session, purpose(task.Origin(), cmp.Or(session.Work, work))); err != nil {
		s.DB.Logic.RUnlock()
		return w, err
	}
	if w.done = s.DB.Logic.RUnlock; session.Beside != "" {
		giveBack := s.Changes.Lend(session.Beside, commit.Session(w.PID()))
		w.done = func() { giveBack(); s.DB.Logic.RUnlock() }
	}
	switch session.Residue {
	case inSession:
		w.Retire()
	case inEverySession:
		w.Conn = w.RetiringAll()
	}
	return w, nil
}

// lockLogic keeps the cell's Logic as it is, if that is the session's.
func (s *Service) lockLogic(ctx context.Context, session session) error {
	have, err := s.DB.Logic.RLock(ctx)
	if err != nil {
		return grid.Ended(grid.Skipped, err)
	}
	if have != session.Logic && s.DB.Problem() == "" {
		s.DB.Logic.RUnlock()
		return s.otherLogic(have, session.Logic)
	}
	return nil
}

func (w worker) release() {
	if w.tx == nil {
		w.Release()
		w.done()
	}
}

// writing returns how work that writes ends: as a step of its transaction, or with a commit of its own.
func (w worker) writing() postgres.Mode {
	if w.tx != nil {
		return postgres.Step
	}
	return postgres.Commit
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
