// Package jobs cuts a job into segments, lends them to free cells, and records each result exactly once.
//
// Every cell plays two parts. As a home it schedules the jobs in its own database, and saves their results and
// progress together, many in one transaction. As a worker it runs the segments that any home lends it.
//
// Jobs that are alike wait in one queue, and only its first few are active, so a backlog costs the scheduler nothing.
//
// A lease is a crawl with one target, and lasts as long as that crawl does. When a link dies the home gets the
// segments back and the worker's context ends, so there are no lease times to renew and no clocks to compare.
//
// The home and the worker reach the database through [Store] and executor alone, so that the tests can run them
// in simulated time.
package jobs

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/jobs/task"
)

// Config is what a cell offers to jobs.
type Config struct {
	// Slots is how many segments the cell runs at once.
	Slots int
	// Connections is how many of those may be of Logic tasks, which hold a connection each.
	Connections int
	// Admit fails while the cell is behind with a change, and so must not be read.
	Admit func(context.Context) error
	// Tasks are its programs and Go functions, by name.
	Tasks map[string]task.Func
	// Observe is told of each segment that the cell has run.
	Observe func(took time.Duration, err error)
	Logger  *slog.Logger
}

// Service is one cell's side of jobs.
type Service struct {
	node         *grid.Node
	db           *database.DB
	home         *home
	worker       *worker
	batches      *batches
	retentionDue chan struct{}
	// expiryKnown says that the end of one more job would not bring the next deletion forward.
	expiryKnown atomic.Bool
	// emptyAt is the home's count of looks when the database was last found to hold no job.
	emptyAt atomic.Uint64
}

// New registers the service with a cell's node and database, before the cell starts.
func New(node *grid.Node, db *database.DB, config Config) *Service {
	s := &Service{node: node, db: db, batches: newBatches(node, db), retentionDue: make(chan struct{}, 1)}
	s.worker = newWorker(node, s.batches.noting(openLogic(db, config.Admit)), config)
	s.home = newHome(node, tables{db}, config.Logger, s.jobEnded)
	db.Listen("jobs", s.home.look)
	db.OnConnect(func(context.Context, *pgx.Conn) error {
		s.rereadDatabase()
		return nil
	})
	db.OnRevoked = s.home.revoke
	db.Logic.OnWanted(s.worker.yieldLogic)
	homeOp.Serve(node, s.serveRequest)
	deleteOp.Serve(node, s.serveDelete)
	retentionOp.Serve(node, s.serveRetention)
	return s
}

func (s *Service) rereadDatabase() {
	s.home.lookAgain()
	s.batches.reload()
	backoff.Wake(s.retentionDue)
}

// Run schedules the cell's jobs until ctx ends. It then gives the segments that are running a moment
// to finish and saves their results, so the links and the database must outlast it.
func (s *Service) Run(ctx context.Context) {
	s.home.start()
	var cleaners sync.WaitGroup
	defer cleaners.Wait()
	cleaners.Go(func() { s.batches.run(ctx) })
	cleaners.Go(func() { s.runRetention(ctx) })
	<-ctx.Done()
	stopCleanly(s.home, s.worker)
}

func (s *Service) otherCells() []grid.Coord {
	m := s.node.Map()
	return slices.DeleteFunc(slices.Clone(m.Places()), func(at grid.Coord) bool { return m.At(at) == m.Self })
}
