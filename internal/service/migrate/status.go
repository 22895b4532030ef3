package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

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
			if request.Folder != nil {
				a.Value.Version, _ = ledgerOf(request.Folder).versionIn(member.SchemaVersion)
			}
		}
		status.Cells = append(status.Cells, Cell{At: a.At, Database: member.Database, Result: a.Value})
	}
	if leader := leaderOf(m); leader != nil {
		rollouts, _ := ask(ctx, s.Node, leader.At, listOp, rpc.None{}) // a leader that has gone shows among the cells
		status.Rollouts = slices.DeleteFunc(rollouts, func(p Progress) bool { return p.State != StateRunning })
	}
	return status, ctx.Err()
}

// usualLedgers are looked for in a database that no rollout has visited.
var usualLedgers = []string{folder.Goose.Ledger(), folder.GolangMigrate.Ledger(), folder.Plain.Ledger()}

// serveStatus tells of a folder's ledger or, given none, of all that the cell has.
func (s *Service) serveStatus(ctx context.Context, f *folder.Folder) (result Result, err error) {
	s.mu.Lock()
	w := s.work
	s.mu.Unlock()
	busy := w != nil && !w.ended()
	found := state{}
	result.Outcome = OK
	// look reads one ledger, and keeps the worst that has been seen.
	look := func(ctx context.Context, v *visit, name ledgerName, format folder.Format, tables ...string) error {
		err := v.read(ctx, format, false, tables...)
		name = cmp.Or(name, ledgerName(v.name))
		last := s.getState()[name]
		switch {
		case !v.known:
			found[name] = last
		case f == nil && len(tables) == 1 && !v.exists && last.Problem == nil && !busy: // it has been dropped
			s.editState(func(st state) { delete(st, name) })
		default:
			if found[name] = (ledgerState{Version: v.version.String()}); !busy {
				s.observe(name, v.version.String())
			}
		}
		if err != nil {
			return err
		}
		outcome, problem, err := v.standing(ctx, f, s.getState()[name])
		if outcome != OK && result.Outcome != Failed {
			result.Outcome, result.Problem = outcome, problem
		}
		return err
	}
	err = s.visit(ctx, "narugn migrate status", &lockWatch{}, func(ctx context.Context, v *visit) (err error) {
		if f != nil {
			return look(ctx, v, ledgerOf(f), f.Format, s.ledgerTables(f)...)
		}
		known := s.getState()
		for _, name := range known.names() {
			table := string(name)
			if l := known[name]; l.Table != "" {
				table = l.Schema + "." + l.Table
			}
			err = cmp.Or(err, look(ctx, v, name, "", table))
		}
		if len(found) == 0 && err == nil {
			return look(ctx, v, "", "", usualLedgers...)
		}
		return err
	})
	result.Version = found.version()
	switch problem, failed := errors.AsType[*Problem](err); {
	case failed && (!busy || !strings.HasPrefix(problem.Message, halfway)): // a cell that is at work is often halfway
		result.Outcome, result.Problem = Failed, problem
	case errors.As(err, new(*blocked)):
		result.Outcome, result.Problem = Waiting, &Problem{Message: err.Error()}
	case err != nil && !failed:
		return result, err
	case busy && w.watch.isParked() == nil:
		result.Outcome, result.Problem = Running, nil
	case busy:
		result.Outcome, result.Problem = Waiting, nil
	}
	return result, nil
}

// standing says how the ledger that has been read stands, beside a folder if there is one. The error is what "migrate up" would refuse.
func (v *visit) standing(ctx context.Context, f *folder.Folder, last ledgerState) (outcome Outcome, problem *Problem, err error) {
	var pending []folder.Migration
	if f == nil {
		err = v.checkLedger(nil)
	} else {
		pending, err = v.pending(ctx, f, f.Last())
	}
	switch p := v.progress; {
	case err != nil:
		return Failed, nil, err
	// A folder that is at hand says better than the last one what is refused, and whether a file that failed is still wanted.
	case last.Problem != nil && (f == nil || !last.Problem.Refused && (last.Down || len(pending) > 0)):
		if problem = new(*last.Problem); p != nil && !problem.Refused {
			problem.Message += "; " + halfway
		}
		return Failed, problem, nil
	case p != nil:
		return Queued, &Problem{File: p.File, Message: halfway}, nil
	case len(pending) > 0:
		return Queued, nil, nil
	}
	return OK, nil, nil
}
