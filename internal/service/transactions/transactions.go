// Package transactions puts the commit protocol of package commit on PostgreSQL.
//
// It gives the protocol a cell's database: the transactions that steps run in, the tables of records, notes and decisions,
// and the view of locks. Other services say what their steps do with [Service.Handle].
// It also follows the transactions of SQL callers, whose commit, rollback and savepoints decide their changes: see [Callers].
package transactions

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

// DefaultIdleTimeout ends a transaction that holds cells and makes no call.
const DefaultIdleTimeout = time.Minute

// The kinds of change.
const (
	KindExec          = "exec"
	KindPort          = "port"
	KindLogic         = "logic"
	KindMigration     = "migration"
	KindFunction      = "function"
	KindJob           = "job"
	KindConfiguration = "configuration"
)

// Service is one cell's side of changes.
type Service struct {
	*commit.Manager
	Callers *Callers

	node     *grid.Node
	db       *database.DB
	logger   *slog.Logger
	handlers map[string]rpc.StepHandler[*Tx]

	epoch     atomic.Int64
	slots     slots
	repeating sync.Mutex
	used      chan struct{} // raised when a change has left rows to prune
	expiry    *time.Timer   // raises it when the oldest record is due
	sealing   errgroup.Group
}

// New makes the service, which recovers whenever the process has become the database's owner.
// Run [Service.Prune] once the cell has started.
func New(node *grid.Node, db *database.DB, shared *commit.Shared, logger *slog.Logger) *Service {
	s := &Service{node: node, db: db, logger: logger, handlers: map[string]rpc.StepHandler[*Tx]{}, used: make(chan struct{}, 1)}
	s.slots.taken = map[commit.ID]bool{}
	s.Manager = commit.New(node, (*storage)(s), shared, logger)
	s.Callers = &Callers{service: s, open: map[uint32]*Transaction{}}
	s.OnEnd = s.ended
	s.sealing.SetLimit(maxSealing)
	s.expiry = time.AfterFunc(KeptFor, s.markUsed)
	recordsOp.Serve(node, s.serveRecords)
	historyOp.Serve(node, s.serveHistory)
	db.Listen("jobs", s.markUsed) // a job's record is written by SQL
	db.OnConnect(func(ctx context.Context, conn *pgx.Conn) error {
		s.Callers.abortAll()
		return cmp.Or(s.slots.read(ctx, conn), s.awaitExpiry(ctx, conn))
	})
	db.OnResume(s.Recover)
	return s
}

// Handle sets what this cell does for one kind of step. Use it before the cell starts.
func (s *Service) Handle(kind string, handler rpc.StepHandler[*Tx]) { s.handlers[kind] = handler }

// Start opens a change for a caller.
func (s *Service) Start(c caller.Caller, kind string, target grid.Target) (*commit.Change, error) {
	return s.Begin(commit.Info{ID: commit.NewID(), Role: c.Role, Kind: kind, Target: target.String()}, commit.Session(c.PID))
}

// Commit ends a change, with a warning if some cells will finish it later.
func (s *Service) Commit(ctx context.Context, change *commit.Change, sink rpc.NoticeSink) ([]grid.Report, error) {
	reports, err := change.Commit(ctx)
	return reports, rpc.ConcludeCommit(s.node.Map(), change.ID(), reports, err, sink)
}

// IdleTimeout reads narugn.idle_timeout, which is written as PostgreSQL's own timeouts are. Zero is no limit.
func IdleTimeout(text string) (time.Duration, error) {
	if text == "" {
		return DefaultIdleTimeout, nil
	}
	limit, valid := caller.Settings{"lock_timeout", strings.ReplaceAll(text, " ", "")}.LockTimeout()
	if !valid || limit < 0 {
		return 0, grid.Faultf(grid.CodeBadParameter, "narugn.idle_timeout cannot be %.40q", text).WithHint("Give a time such as 30s or 5min, or 0 for no limit.")
	}
	return limit, nil
}

// ErrIdle is the reason for ending a transaction that was left idle.
func ErrIdle(limit time.Duration) error {
	return grid.Faultf("25P03", "the transaction was rolled back on the grid, since it held cells and made no call for %v", limit).
		WithHint("Commit sooner, or SET narugn.idle_timeout to a longer time.")
}
