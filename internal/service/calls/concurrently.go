package calls

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// isConcurrent reports whether the work is one CONCURRENTLY statement.
func (w execWork) isConcurrent() bool {
	if len(w.Statements) != 1 || !(sqltext.Statement{Text: w.Statements[0].SQL}).Has("CONCURRENTLY") {
		return false
	}
	statement, err := parse(w.Statements[0].SQL, w.Session.Settings)
	return err == nil && (statement.Concurrent() || statement.Node.GetRefreshMatViewStmt().GetConcurrent())
}

// lockWait is what a CONCURRENTLY statement waits for.
type lockWait struct {
	For time.Duration // zero if it does not wait
	// ByCaller says that it waits, directly or through another session, for a backend whose call waits for such a statement.
	ByCaller bool
	// OldSnapshots says that an index is built and checked, and the last step is to outlast the snapshots that there are.
	OldSnapshots bool
	Snapshots    []string // of the sessions that are not such callers
}

const lockWaitSQL = `WITH RECURSIVE blocker(pid) AS (SELECT unnest(pg_blocking_pids($1)) UNION SELECT unnest(pg_blocking_pids(pid)) FROM blocker)
	SELECT coalesce((SELECT clock_timestamp() - min(waitstart) FROM pg_locks WHERE pid = $1), '0'),
	       EXISTS (SELECT FROM blocker WHERE pid = ANY ($2)),
	       EXISTS (SELECT FROM pg_stat_progress_create_index WHERE pid = $1 AND phase = 'waiting for old snapshots'),
	       ARRAY(SELECT pid || ' ' || backend_xmin FROM pg_stat_activity
	              WHERE datname = current_database() AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL
	                AND pid <> ALL ($2 || ARRAY[$1, pg_backend_pid()]))`

func (s *Service) readLockWait(ctx context.Context, builder uint32) (wait lockWait, err error) {
	callers := []uint32{}
	for pid := range s.waiting.Range {
		callers = append(callers, pid.(uint32))
	}
	err = s.DB.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, lockWaitSQL, builder, callers).Scan(&wait.For, &wait.ByCaller, &wait.OldSnapshots, &wait.Snapshots)
	})
	return wait, err
}

var (
	lockChecks = backoff.Policy{First: 10 * time.Millisecond, Longest: 200 * time.Millisecond}
	// deadlockAfter is PostgreSQL's own default.
	deadlockAfter = time.Second
)

// runConcurrently runs a CONCURRENTLY statement, which waits for other transactions by design and holds none of them up.
// So it has no lock timeout but the caller's own.
//
// An index build ends by waiting for every older snapshot, and a calling statement has one. When only callers are left
// to wait for, the cell answers and the worker is handed over to the build, which ends when their transactions do.
func (s *Service) runConcurrently(ctx context.Context, w worker, work postgres.Work, rows *rpc.Rows) (result postgres.Result, handedOver bool, err error) {
	builder := w.Driver().PgConn().PID()
	before, err := s.invalidIndexes(ctx, builder)
	if err != nil {
		return postgres.Result{Failed: -1}, false, grid.Ended(grid.Skipped, err)
	}
	// The caller's timeouts are kept from outside, since they must not end that last wait.
	lockTimeout, _ := work.Settings.LockTimeout()
	if work.Settings = work.Settings.With("lock_timeout", "0"); work.Settings.Get("statement_timeout") != "" {
		work.Settings = work.Settings.With("statement_timeout", "0")
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	watching, ended := context.WithCancel(ctx)
	done := make(chan struct{})
	var own postgres.Result
	var failure error
	go func() {
		defer close(done)
		defer ended()
		own, failure = w.runCheckingIndexes(running, work, &returned{rows: rows})
	}()

	var last lockWait
	var reason error
	for failures := range lockChecks.Tries(watching) {
		if failures == 0 {
			continue
		}
		wait, err := s.readLockWait(ctx, builder)
		if err != nil {
			continue // the statement's own connection will tell if the database has gone
		}
		if last.OldSnapshots { // those taken since the wait began do not matter
			wait.Snapshots = slices.DeleteFunc(wait.Snapshots, func(held string) bool { return !slices.Contains(last.Snapshots, held) })
		}
		last = wait
		switch {
		case wait.ByCaller && wait.OldSnapshots && len(wait.Snapshots) == 0:
			go func() {
				<-done
				stop()
				w.release()
			}()
			return result, true, rows.Task.Emit(ctx, grid.Chunk{Notice: &grid.Fault{
				Severity: "NOTICE", Code: pgerrcode.SuccessfulCompletion, Message: "the index is built, and comes into use when the calling transaction ends",
			}})
		case wait.ByCaller && !wait.OldSnapshots && wait.For > deadlockAfter:
			reason = grid.Faultf(grid.CodeLockTimeout, "it waits for a transaction that is itself waiting in a call").
				WithHint("Run the statement in a transaction of its own, and one such statement on a table at a time.")
		case lockTimeout > 0 && wait.For > lockTimeout:
			reason = grid.Faultf(grid.CodeLockTimeout, "canceling statement due to lock timeout")
		default:
			continue
		}
		break
	}
	stop()
	if <-done; failure == nil {
		return own, false, nil
	}
	if reason != nil {
		failure = reason
	}
	return own, false, s.nameInvalidIndexes(builder, before, failure)
}
