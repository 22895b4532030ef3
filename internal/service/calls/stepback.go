package calls

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
)

// stepBackRests let those who waited have their turn.
var stepBackRests = backoff.Policy{First: 50 * time.Millisecond, Longest: 500 * time.Millisecond}

// runSteppingBack runs work that commits by itself. As a change's step does, it starts again when it holds others up while it waits for a lock.
func (s *Service) runSteppingBack(ctx context.Context, w worker, work postgres.Work, sink *returned) (postgres.Result, error) {
	work.MayRestart = true
	patience := work.Settings.LockPatience()
	var first time.Time // that it stepped back
	for tries := 1; ; tries++ {
		try, cancel := context.WithCancelCause(ctx)
		watch := time.AfterFunc(commit.LookEvery, func() { cancel(s.awaitHoldingUp(try, commit.Session(w.PID()))) })
		result, err := w.runCheckingIndexes(try, work, sink)
		watch.Stop()
		cancel(nil)
		held, steppedBack := errors.AsType[*grid.Fault](context.Cause(try))
		if !steppedBack || ctx.Err() != nil || grid.OutcomeOf(err) != grid.RolledBack {
			return result, err
		}
		// Rows that have been passed on cannot be taken back.
		if first = cmp.Or(first, time.Now().Add(-commit.HoldUpLimit)); sink.yielded || patience > 0 && time.Since(first) >= patience {
			return result, held
		}
		if sink.begun = 0; !backoff.Sleep(ctx, stepBackRests.After(tries)) {
			return result, grid.Ended(grid.RolledBack, ctx.Err())
		}
	}
}

// awaitHoldingUp returns a lock timeout once a session has waited for a while with another waiting behind it, or nil when ctx ends.
func (s *Service) awaitHoldingUp(ctx context.Context, session commit.Session) error {
	for since := time.Now(); ; {
		waits, _ := s.Changes.Waits(ctx) // the work's own connection will tell if the database has gone
		own := slices.IndexFunc(waits, func(w commit.Wait) bool { return w.Waiter == session })
		if own < 0 || !slices.ContainsFunc(waits, func(w commit.Wait) bool { return w.Blocker == session }) {
			since = time.Now()
		} else if time.Since(since) >= commit.HoldUpLimit {
			return grid.Faultf(grid.CodeLockTimeout, "it waited for a lock of %s while others waited behind it", waits[own].Who).
				WithHint("End the transaction that holds the lock, or raise lock_timeout.")
		}
		if !backoff.Sleep(ctx, commit.LookEvery) {
			return nil
		}
	}
}
