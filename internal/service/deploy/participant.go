package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/setval"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/logic"
)

// versionRequest asks a cell for its version.
type versionRequest struct {
	// Pause also has it hold back its own calls until the transaction ends, so that the load fails none.
	Pause       bool
	LockTimeout time.Duration
}

func (s *Service) serveTurn(ctx context.Context, tx *transactions.Tx, _ *grid.Task, timeout time.Duration) (rpc.None, error) {
	err := lockUntilEnd(ctx, tx, timeout, func(ctx context.Context) (func(), error) { return s.turn.Lock(ctx, nil) })
	if grid.OutcomeOf(err) == grid.Failed {
		err = grid.Faultf(grid.CodeLockTimeout, "another load was still running after %v", timeout).WithHint("Loads take turns. Try again, or raise lock_timeout.")
	}
	return rpc.None{}, err
}

func (s *Service) serveVersion(ctx context.Context, tx *transactions.Tx, _ *grid.Task, request versionRequest) (grid.LogicVersion, error) {
	head, err := s.head(ctx)
	if err == nil && request.Pause {
		err = lockUntilEnd(ctx, tx, request.LockTimeout, s.PauseCalls)
	}
	return head, err
}

// lockUntilEnd keeps others out for the rest of a transaction.
func lockUntilEnd(ctx context.Context, tx *transactions.Tx, timeout time.Duration, lock func(context.Context) (func(), error)) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	unlock, err := lock(limited)
	switch {
	case ctx.Err() != nil && err != nil:
		return grid.Ended(grid.Skipped, err)
	case err != nil:
		return grid.Faultf(grid.CodeLockTimeout, "a call that uses the Logic was still running").
			WithHint("A load waits for the calls and transactions under way. End them, or raise lock_timeout.")
	}
	tx.AtEnd(func(commit.Ending) { unlock() })
	return nil
}

// loadRequest tells a cell to load a script.
type loadRequest struct {
	Script      string
	Role        string            // the caller's
	Base        grid.LogicVersion // what the cell must have
	Version     logic.Version
	Patience    time.Duration // how long it may wait for calls and locks
	DryRun      bool          // roll it back at once, and answer with the error if it fails
	OmitChanges bool          // leave the changes to objects out of the answer
}

// loadResult is a cell's answer to a loadRequest.
type loadResult struct {
	load.Report
	Jobs    []string    // that the load would fail
	Refusal *grid.Fault // of a dry run
}

func (s *Service) serveLoad(ctx context.Context, tx *transactions.Tx, task *grid.Task, request loadRequest) (result loadResult, err error) {
	c := change{base: request.Base, version: request.Version, origin: task.Origin(), role: request.Role, dryRun: request.DryRun, patience: request.Patience}
	c.work = func(ctx context.Context, conn database.Conn, patience time.Duration) (err error) {
		if result.Jobs, err = runningJobs(ctx, conn.Driver()); err != nil {
			return err
		}
		if err := record(ctx, conn.Driver(), request.Version, request.Script); err != nil {
			return err
		}
		result.Report, err = loadScript(ctx, conn, request.Version, request.Script, patience, request.DryRun)
		return err
	}
	if err = s.change(ctx, tx, c); result.SpoilsDumps {
		tx.KeepOpen(load.YieldToDumps)
	}
	switch {
	case err != nil && request.DryRun && grid.OutcomeOf(err) == grid.Failed:
		result = loadResult{Refusal: grid.AsFault(err)}
	case err != nil:
		return result, err
	case request.OmitChanges:
		result.Changes = nil
	}
	return result, nil
}

func (s *Service) lagReason() string {
	if self := s.Node.Map().Self; self != nil {
		return self.Behind
	}
	return ""
}

func runningJobs(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	rows, _ := conn.Query(ctx, `SELECT pg_catalog.format('%s (%s)', id, task) FROM narugn.job
		WHERE logic_version > 0 AND state IN ('waiting', 'running') ORDER BY id`) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func loadScript(ctx context.Context, conn database.Conn, v logic.Version, text string, patience time.Duration, dryRun bool) (load.Report, error) {
	script, err := parse(text)
	if err != nil {
		return load.Report{}, err
	}
	if dryRun {
		script.Statements = slices.DeleteFunc(script.Statements, setvalTest())
	}
	settings, err := conn.Usable(ctx, v.Settings, text)
	if err != nil {
		return load.Report{}, err
	}
	report, err := load.Run(ctx, conn.Driver(), script, load.Options{Version: v.Number, LockTimeout: patience, Settings: settings})
	if err != nil {
		return load.Report{}, err
	}
	return *report, nil
}

// setvalTest returns what tells whether each of a script's statements, in order, may call setval.
func setvalTest() func(logic.Statement) bool {
	var finder setval.Finder
	return func(s logic.Statement) bool {
		_, found := finder.Take(s.Text)
		return found
	}
}

func parse(text string) (*logic.Script, error) {
	script, err := logic.Parse(text)
	if refusal, ok := errors.AsType[*logic.Error](err); ok {
		code := grid.CodeSyntax
		if errors.Is(err, logic.ErrTooLarge) {
			code = grid.CodeLimit
		}
		return nil, grid.Faultf(code, "%v", refusal).WithHint("%s", refusal.Hint)
	}
	return script, err
}

const forEver = 100 * 365 * 24 * time.Hour

// lockTimeoutOf returns how long a load waits for locks.
func lockTimeoutOf(settings caller.Settings) time.Duration {
	return cmp.Or(settings.LockPatience(), forEver)
}
