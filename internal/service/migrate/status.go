package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// Status is what the cells' ledgers say.
type Status struct {
	Cells []Cell `json:"cells"`
	// Rollouts are those that have cells left.
	Rollouts []Progress `json:"rollouts"`
}

// Status reads each cell's ledger. Given a folder, it also finds what "migrate up" would refuse.
func (s *Service) Status(ctx context.Context, c caller.Caller, request Request) (status Status, err error) {
	_, cells, err := s.choose(c, request)
	if request.Folder != nil {
		err = cmp.Or(err, checkFolder(request.Folder))
	}
	if err != nil {
		return status, err
	}
	m := s.Node.Map()
	for _, a := range statusOp.Ask(ctx, s.Node, cells, request.Folder) {
		member := m.At(a.At)
		if member == nil || a.Outcome == grid.Removed {
			continue
		}
		if a.Outcome != grid.OK {
			a.Value = Result{Outcome: Unreachable, Version: member.SchemaVersion, Problem: &Problem{Message: a.Fault.GetMessage()}}
		}
		status.Cells = append(status.Cells, Cell{At: a.At, Database: member.Database, Result: a.Value})
	}
	if leader := leaderOf(m); leader != nil {
		rollouts, _ := ask(ctx, s.Node, leader.At, listOp, rpc.None{}) // a leader that has gone shows among the cells
		status.Rollouts = slices.DeleteFunc(rollouts, func(p Progress) bool { return p.State != StateRunning })
	}
	return status, ctx.Err()
}

func (s *Service) serveStatus(ctx context.Context, f *folder.Folder) (result Result, err error) {
	s.mu.Lock()
	last, w := s.state, s.work
	s.mu.Unlock()
	result = Result{Outcome: OK, Version: last.Version}
	err = s.visit(ctx, "narugn migrate status", &lockWatch{}, func(ctx context.Context, v *visit) (err error) {
		if f != nil {
			err = v.read(ctx, f.Format, false, f.Ledger)
		} else {
			err = v.read(ctx, "", false, cmp.Or(last.Ledger, folder.Goose.Ledger()), folder.GolangMigrate.Ledger(), folder.Goose.Ledger(), folder.Plain.Ledger())
		}
		if err != nil {
			return err
		}
		if result.Version = v.version.String(); f == nil {
			return v.checkLedger(nil)
		}
		pending, err := v.pending(ctx, f, f.Last())
		if len(pending) > 0 {
			result.Outcome = Queued
		}
		return err
	})
	busy := w != nil && !w.ended()
	if result.Version != last.Version && !busy { // the tool has been at work
		last = state{Version: result.Version, Ledger: last.Ledger, Number: last.Number}
		s.setState(last)
	}
	switch problem, failed := errors.AsType[*Problem](err); {
	case failed:
		result.Outcome, result.Problem = Failed, problem
	case errors.As(err, new(*blocked)):
		result.Outcome, result.Problem = Waiting, &Problem{Message: err.Error()}
	case err != nil:
		return result, err
	case busy && w.watch.isParked() == nil:
		result.Outcome = Running
	case busy:
		result.Outcome = Waiting
	// A folder that is at hand says better than the last one what is refused.
	case last.Problem != nil && (f == nil || result.Outcome == Queued && !last.Problem.Refused):
		result.Outcome, result.Problem = Failed, last.Problem
	}
	return result, nil
}
