package deploy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/store"
	"github.com/narugn/narugn/logic"
)

// survey asks a cell for its version.
type survey struct {
	// Pause also has it hold back its own calls until the transaction ends, so that the load fails none.
	Pause    bool
	Patience time.Duration
}

func (s *Service) serveSurvey(ctx context.Context, task *grid.Task) error {
	var request survey
	if _, err := decode(task.Body, &request); err != nil {
		return err
	}
	head, err := s.head(ctx)
	if err != nil {
		return err
	}
	if request.Pause {
		if err := closeUntilEnd(ctx, task, request.Patience, s.Calls.Pause); err != nil {
			return err
		}
	}
	return answer(ctx, task, head, "")
}

// closeUntilEnd closes a gate to calls for the rest of the task's transaction.
func closeUntilEnd(ctx context.Context, task *grid.Task, patience time.Duration, closeGate func(context.Context) (func(), error)) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reopen, err := closeGate(limited)
	switch {
	case ctx.Err() != nil && err != nil:
		return grid.Ended(grid.Skipped, err)
	case err != nil:
		return grid.Faultf(grid.CodeLockTimeout, "a call that uses the Logic was still running after %v", patience).
			WithHint("A load waits for the calls under way. End the call, or raise lock_timeout.")
	}
	return task.AtEnd(reopen)
}

// order tells a cell to load the script that follows it.
type order struct {
	Base    grid.LogicVersion // what the cell must have
	Version logic.Version
	Trial   bool // roll it back at once, and answer with the error if it fails
	Brief   bool // leave the changes to objects out of the answer
}

// outcome is a cell's answer to an order.
type outcome struct {
	load.Report
	Jobs    []string    // that the load would fail
	Refusal *grid.Fault // of a trial
}

func (s *Service) serveLoad(ctx context.Context, task *grid.Task) error {
	var o order
	text, err := decode(task.Body, &o)
	if err != nil {
		return err
	}
	if head := s.Store.Logic(); head != o.Base {
		fault := grid.Faultf(grid.CodeNotReady, "it has Logic version %d, and the load builds on version %d", head.Number, o.Base.Number)
		return grid.Ended(grid.Behind, fault.WithHint("%s", cmp.Or(s.behind(), "Cells catch up by themselves: try again in a moment.")))
	}
	var result outcome
	err = s.change(ctx, task, o.Version, o.Trial, func(conn *pgx.Conn) (err error) {
		if result.Jobs, err = runningJobs(ctx, conn); err != nil {
			return err
		}
		if err := record(ctx, conn, o.Version, text); err != nil {
			return err
		}
		result.Report, err = run(ctx, conn, o.Version, text)
		return err
	})
	switch {
	case err != nil && o.Trial && grid.OutcomeOf(err) == grid.Failed:
		result = outcome{Refusal: grid.AsFault(err)}
	case err != nil:
		return err
	case o.Brief:
		result.Changes = nil
	}
	return answer(ctx, task, result, "")
}

func (s *Service) behind() string {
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

func run(ctx context.Context, conn *pgx.Conn, v logic.Version, text string) (load.Report, error) {
	script, err := parse(text)
	if err != nil {
		return load.Report{}, err
	}
	report, err := load.Run(ctx, conn, script, load.Options{Version: v.Number, Patience: patienceOf(v.Settings), Settings: v.Settings})
	if err != nil {
		return load.Report{}, err
	}
	return *report, nil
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

const defaultPatience = 10 * time.Second

func patienceOf(settings store.Settings) time.Duration {
	return cmp.Or(settings.LockTimeout(), defaultPatience)
}

// change runs work, which brings the database to a version, in a transaction that the grid's decision ends.
// A trial is rolled back at once.
func (s *Service) change(ctx context.Context, task *grid.Task, v logic.Version, trial bool, work func(*pgx.Conn) error) error {
	if !trial {
		if err := closeUntilEnd(ctx, task, patienceOf(v.Settings), s.Store.LockLogic); err != nil {
			return err
		}
	}
	reopen, err := s.catalogs.Close(ctx, nil)
	if err != nil {
		return grid.Ended(grid.Skipped, err)
	}
	if err := task.AtEnd(reopen); err != nil {
		return err
	}
	conn, err := s.Store.Acquire(ctx, store.Admin)
	if err != nil {
		return err
	}
	err = conn.Apply(ctx, store.Settings{"application_name", "narugn load from " + task.Origin().String()})
	if err == nil {
		_, err = conn.Pgx().Exec(ctx, load.Begin+"; LOCK narugn.logic_version IN EXCLUSIVE MODE")
	}
	if err == nil {
		err = work(conn.Pgx())
	}
	if err != nil || trial {
		return abandon(ctx, conn, err)
	}
	held, err := conn.Hold(ctx)
	if err != nil {
		return err
	}
	return task.Hold(&heldLoad{held, s, nameOf(v)})
}

// abandon rolls back, and gives the work's error the outcome that it stands for.
// The connection is not used again, since a script that stopped halfway may have left anything on it.
func abandon(ctx context.Context, conn *store.Conn, err error) error {
	_, lost := conn.Pgx().Exec(ctx, "ROLLBACK")
	conn.Discard()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return grid.Ended(grid.RolledBack, ctx.Err())
	case lost != nil:
		return grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "the connection to its database broke, and its load was undone: %v", err))
	}
	return store.Fault(err)
}

// heldLoad is a load that waits for the decision. Calls wait too, so they see the new version with its number.
type heldLoad struct {
	*store.Held
	service *Service
	version grid.LogicVersion
}

func (h *heldLoad) Commit(ctx context.Context) error {
	err, s := h.Held.Commit(ctx), h.service
	switch grid.OutcomeOf(err) {
	case grid.OK:
		s.setHead(h.version)
		s.sweepDue.raise()
	case grid.Unknown:
		s.Store.SetLogic(inDoubt)
		s.followDue.raise()
	default:
	}
	return err
}
