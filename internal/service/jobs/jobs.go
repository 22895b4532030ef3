// Package jobs cuts a job into segments, lends them to free cells, and records each result exactly once.
//
// Every cell plays two parts. As a home it schedules the jobs in its own database, and saves their results and
// progress together, many in one transaction. As a worker it runs the segments that any home lends it.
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
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/jobs/task"
)

// Config is what a cell offers to jobs.
type Config struct {
	// Slots is how many segments the cell runs at once.
	Slots int
	// Connections is how many of those may be of Logic tasks, which hold a connection each.
	Connections int
	// Tasks are its programs and Go functions, by name.
	Tasks map[string]task.Func
	// Observe is told of each segment that the cell has run.
	Observe func(took time.Duration, err error)
	Logger  *slog.Logger
}

// Service is one cell's side of jobs.
type Service struct {
	node   *grid.Node
	db     *database.DB
	home   *home
	worker *worker
	// emptyAt is the home's count of looks when the database was last found to hold no job.
	emptyAt atomic.Uint64
}

// New registers the service with a cell's node and database, before the cell starts.
func New(node *grid.Node, db *database.DB, config Config) *Service {
	s := &Service{node: node, db: db, worker: newWorker(node, openLogic(db), config)}
	s.home = newHome(node, tables{db}, config.Logger, func(ended []uuid.UUID) {
		go endedOp.Ask(context.Background(), node, s.otherCells(), ended)
	})
	db.Listen("jobs", s.home.look)
	db.OnConnect(func(context.Context, *pgx.Conn) error {
		s.home.look()
		return nil
	})
	db.Logic.OnWanted(s.worker.yieldLogic)
	homeOp.Serve(node, s.serveRequest)
	endedOp.Serve(node, s.runWithJobs(notifyEnd))
	forgetOp.Serve(node, s.runWithJobs(`DELETE FROM narugn.job_batch WHERE job = ANY ($1)`))
	return s
}

// Run schedules the cell's jobs until ctx ends. It then hands back the segments that the cell is running
// and saves the results that have come in, so the links and the database must outlast it.
func (s *Service) Run(ctx context.Context) {
	s.home.start()
	<-ctx.Done()
	s.worker.close()
	s.home.close()
}

func (s *Service) otherCells() []grid.Coord {
	m := s.node.Map()
	return slices.DeleteFunc(slices.Clone(m.Places()), func(at grid.Coord) bool { return m.At(at) == m.Self })
}

// runWithJobs returns a handler that runs a statement with some jobs' ids as $1.
func (s *Service) runWithJobs(sql string) func(context.Context, *grid.Task, []uuid.UUID) (rpc.None, error) {
	return func(ctx context.Context, _ *grid.Task, ids []uuid.UUID) (rpc.None, error) {
		return rpc.None{}, s.db.Use(ctx, func(conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, sql, ids)
			return err
		})
	}
}
