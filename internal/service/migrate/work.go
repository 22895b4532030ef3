package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// order tells one cell what a rollout wants of it.
type order struct {
	Rollout      commit.ID
	Number       uint64
	Kind         Kind
	Goal         folder.Version
	Role, Target string
	Settings     caller.Settings
	// Cell is the id of the cell that it is for, since another may have taken the place.
	Cell string
	// Folder is the hash under which the leader has the folder.
	Folder string
	Ledger ledgerName
	Leader grid.Coord
	// Unasked says that no caller is waiting, so the order may be older than what the cell has done since.
	Unasked bool
	// Welcome says that a new cell has asked for it, after the rollout itself.
	Welcome bool
}

// work is a cell's try at an order. It goes on if the leader does not, so that the loss of another cell undoes no index build.
type work struct {
	order  order
	watch  *lockWatch
	cancel context.CancelCauseFunc
	done   chan struct{}

	result    Result
	err       error // set if the cell has to be asked again
	collected bool  // guarded by the service's lock
}

var errStopped = errors.New("the rollout was stopped")

// serveOrder answers when the work has ended, or has been waiting for some time in a way that needs no stepping back.
func (s *Service) serveOrder(ctx context.Context, o order) (Result, error) {
	if self := s.Node.Map().Self; self == nil || self.Id != o.Cell {
		return Result{}, postgres.NotRun("another cell has its place")
	}
	for tick := time.Tick(lookEvery); ; {
		w := s.workOn(o)
		if w == nil {
			return Result{Outcome: Skipped}, nil
		}
		select {
		case <-w.done:
			s.mu.Lock()
			w.collected = true
			if s.mu.Unlock(); w.order.Rollout == o.Rollout {
				return w.result, w.err
			}
		case <-tick:
			if b := w.watch.isParked(); b != nil {
				return Result{Outcome: Waiting, Problem: &Problem{Message: b.Error()}}, nil
			}
		case <-ctx.Done():
			return Result{}, grid.Ended(grid.Unknown, ctx.Err())
		}
	}
}

func (w *work) ended() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// workOn returns the work that is under way, or else begins the order's. It returns nil for an order that is void.
func (s *Service) workOn(o order) *work {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.work
	again := last != nil && last.order.Rollout == o.Rollout
	switch {
	case last != nil && (!last.ended() || again && !last.collected):
		return last
	case slices.Contains(s.halted, o.Rollout) && !o.Welcome, o.Unasked && o.Number < s.state[o.Ledger].Number:
		return nil
	}
	w := &work{order: o, watch: &lockWatch{}, done: make(chan struct{})}
	if w.watch.timeout, _ = o.Settings.LockTimeout(); again && last.result.Outcome == Waiting {
		w.watch = last.watch
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancelCause(s.ctx)
	go func() {
		defer close(w.done)
		defer w.cancel(nil)
		w.result, w.err = s.try(ctx, o, w.watch)
	}()
	s.work = w
	return w
}

// try visits the database once.
func (s *Service) try(ctx context.Context, o order, watch *lockWatch) (result Result, err error) {
	f, err := s.fetchFolder(ctx, o)
	if err == nil {
		// A change that is run again must find the schema that it was decided on.
		err = s.Changes.Admit(ctx, nil, false)
	}
	if err == nil {
		for err = errOutdated; errors.Is(err, errOutdated); {
			err = s.carryOut(ctx, o, f, watch, &result)
		}
	}
	result.Version = cmp.Or(result.Version, s.getState()[o.Ledger].Version)
	switch problem, failed := errors.AsType[*Problem](err); {
	case err == nil:
		if result.Outcome = OK; !o.Welcome && s.awaitsSchema() {
			backoff.Wake(s.welcomed)
		}
	case failed:
		s.Logger.Warn("a migration has failed", "rollout", o.Rollout, "role", o.Role, "error", problem)
		result.Outcome, result.Problem, err = Failed, problem, nil
	case errors.As(err, new(*blocked)):
		result.Outcome, result.Problem, err = Waiting, &Problem{Message: err.Error()}, nil
	case errors.Is(context.Cause(ctx), errStopped):
		result.Outcome, err = Skipped, nil
	}
	if result.Applied > 0 {
		s.OnMigrated()
		s.Logger.Info("migrated", "rollout", o.Rollout, "role", o.Role, "version", result.Version)
	}
	return result, err
}

// carryOut does what an order asks in one visit, and adds that to a result.
func (s *Service) carryOut(ctx context.Context, o order, f *folder.Folder, watch *lockWatch, result *Result) error {
	v, err := s.open(ctx, caller.Identity{Role: o.Role}.Activity("narugn migrate"), watch)
	if err != nil {
		return err
	}
	defer v.close()
	var migrations []folder.Migration
	var settled bool
	err = v.watched(ctx, func(ctx context.Context) (err error) {
		if settled = v.isSettled(ctx, s.getState()[o.Ledger], o, f); settled {
			return nil
		}
		if err = v.read(ctx, f.Format, true, s.ledgerTables(f)...); err == nil {
			migrations, err = v.prepare(ctx, o, f)
		}
		return err
	})
	if settled {
		return nil
	}
	var applied int
	if err == nil {
		applied, err = v.apply(ctx, o, f, migrations)
	}
	if result.Applied += applied; v.wrote {
		result.Wrote = true
		s.Changes.Recorded()
	}
	if v.known {
		result.Version = v.version.String()
	}
	if b, ok := errors.AsType[*blocked](err); ok {
		err = watch.stepBack(b)
	}
	return cmp.Or(s.remember(ctx, v, o, applied, err), err)
}

// remember ends a visit. It stores the version and the failure, if either is new.
// Its error says that a migration which was not the last may not have reached the disk.
func (s *Service) remember(ctx context.Context, v *visit, o order, applied int, outcome error) error {
	before := s.getState()[o.Ledger]
	next := ledgerState{Version: before.Version, Schema: before.Schema, Table: before.Table, Number: before.Number, SeenBy: before.SeenBy}
	next.Problem, _ = errors.AsType[*Problem](outcome)
	next.Down = next.Problem != nil && o.Kind == Down
	// A refusal leaves the database as it is, and one that its caller hears of needs no remembering.
	refused := next.Problem != nil && next.Problem.Refused
	if refused && !o.Unasked && !s.awaitsSchema() || !v.known && next.Problem == nil {
		if v.known {
			s.observe(o.Ledger, v.version.String())
		}
		return nil
	}
	if v.known {
		next.Version = v.version.String()
	}
	if v.known && !refused {
		next.Schema, next.Table = v.schema, v.name
	}
	if next.SeenBy == 0 || next.Version != before.Version {
		next.SeenBy = o.Number
	}
	if outcome == nil && o.Kind == Up {
		next.Fits = o.Folder
	}
	if applied > 0 {
		next.Number = max(next.Number, o.Number)
	}
	if next == before {
		return nil
	}
	all := s.editState(func(st state) {
		maps.DeleteFunc(st, func(_ ledgerName, l ledgerState) bool { return l.SeenBy == 0 })
		st[o.Ledger] = next
	})
	if refused {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Node.DeadAfter())
	defer cancel()
	encoded, _ := json.Marshal(all) // it has nothing that cannot be encoded
	begin := texts("BEGIN", "SET LOCAL synchronous_commit = off")
	if outcome != nil {
		begin = texts("ROLLBACK", "BEGIN")
	}
	err := v.exec(ctx, slices.Concat(begin, texts("SET SESSION AUTHORIZATION DEFAULT"), []postgres.Statement{postgres.Text(
		`INSERT INTO narugn.migration_state (state) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET state = excluded.state`, string(encoded),
	)}, texts("COMMIT"))...)
	if outcome == nil || errors.As(err, new(*Problem)) {
		return nil // the ledger has the truth, and the next visit reads it
	}
	return err
}

// serveHalt cancels the work of some rollouts, and returns when it has ended.
func (s *Service) serveHalt(ctx context.Context, rollouts []commit.ID) (rpc.None, error) {
	s.mu.Lock()
	w := s.work
	s.halted = rollouts
	if s.mu.Unlock(); w == nil || !slices.Contains(rollouts, w.order.Rollout) {
		return rpc.None{}, nil
	}
	w.cancel(errStopped)
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	return rpc.None{}, ctx.Err()
}
