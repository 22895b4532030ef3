package calls

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/service/calls/callpb"
	"github.com/narugn/narugn/internal/store"
)

// Exec is writes or DDL for the target's cells.
type Exec struct {
	SQL    string
	Params [][]byte
	Target grid.Target
	// Atomic commits on every cell or none. Otherwise each cell commits alone, Parallel at a time (0 is all).
	Atomic   bool
	Parallel int
	// Progress sends a notice as each cell of a call that is not atomic ends.
	Progress bool
	// CallerPID is the backend that waits for the call.
	CallerPID uint32
}

// Exec runs the statements on each cell, in one transaction a cell. The rows are c and the count of rows changed.
func (s *Service) Exec(ctx context.Context, caller Caller, exec Exec, sink Sink) ([]grid.Report, error) {
	statements, err := split(exec.SQL)
	if err != nil {
		return nil, err
	}
	if len(statements) > 1 && len(exec.Params) > 0 {
		return nil, grid.Faultf(grid.CodeSyntax, "parameters go with one statement, and this text has %d", len(statements)).
			WithHint("Join the statements with WITH, or make a call for each.")
	}
	request := &callpb.Statements{Mode: callpb.Statements_COMMIT, CallerPid: exec.CallerPID}
	for _, statement := range statements {
		request.Sql = append(request.Sql, statement.Text)
	}
	if request.Params, err = values(exec.Params); err != nil {
		return nil, err
	}
	cells, err := s.admit(exec.Target)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)

	run := s.execAlone
	if exec.Atomic {
		request.Mode, run = callpb.Statements_HOLD, s.execAtomic
	}
	reports, err := run(ctx, caller, exec, request, cells, sink)
	for _, r := range reports {
		if err == nil && r.Outcome == grid.OK {
			err = sink.Rows(AppendRow(nil, []byte(r.At.String()), strconv.AppendUint(nil, r.Rows, 10)))
		}
	}
	return reports, err
}

func passNotices(sink Sink) func(grid.Event) error {
	return func(e grid.Event) error {
		if e.Notice == nil {
			return nil
		}
		return sink.Notice(onCell(e.At, e.Notice))
	}
}

func (s *Service) execAtomic(ctx context.Context, caller Caller, _ Exec, request *callpb.Statements, cells []grid.Coord, sink Sink) ([]grid.Report, error) {
	spec := grid.AtomicSpec{Cells: cells, Partial: caller.Partial, Patience: caller.Settings.LockTimeout()}
	spec.Steps = func(ctx context.Context, txn *grid.Txn) error {
		// Only now, with the write slots in hand: a load takes those first too, and then pauses the calls.
		if err := s.origin.Enter(ctx); err != nil {
			return err
		}
		defer s.origin.Leave()
		request.Session = s.session(caller)
		body, err := encode(request)
		if err != nil {
			return err
		}
		if err := txn.Step(ctx, kindStatements, body, passNotices(sink)); err != nil {
			return err
		}
		return caller.Confirm()
	}
	reports, err := s.node.Atomic(ctx, spec)
	return reports, ConcludeAtomic(reports, err, sink)
}

func (s *Service) execAlone(ctx context.Context, caller Caller, exec Exec, request *callpb.Statements, cells []grid.Coord, sink Sink) ([]grid.Report, error) {
	if err := s.origin.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.origin.Leave()
	request.Session = s.session(caller)
	body, err := encode(request)
	if err != nil {
		return nil, err
	}
	reports, m := make([]grid.Report, len(cells)), s.node.Map()
	var mu sync.Mutex // guards sink, reports, stopped and ended
	stopped, ended := false, 0
	for i, at := range cells {
		reports[i] = grid.Report{At: at, Outcome: grid.Skipped}
		// Better to change no cell than to stop halfway at one that is known to be down.
		if member := m.At(at); member != nil && !caller.Partial {
			if state, why := m.State(member); state == grid.StateDown {
				reports[i].Outcome, reports[i].Fault, stopped = grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "%s", why), true
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	if exec.Parallel > 0 {
		group.SetLimit(exec.Parallel)
	}
	locked := func(do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		return do()
	}
	for i := range cells {
		group.Go(func() error {
			mu.Lock()
			skip := stopped
			mu.Unlock()
			if skip || ctx.Err() != nil {
				return ctx.Err()
			}
			call := s.node.Start(grid.Spec{Kind: kindStatements, Body: body, Cells: cells[i : i+1]})
			own, err := call.Gather(ctx, func(grid.Outcome) bool { return false }, func(e grid.Event) error {
				return locked(func() error { return passNotices(sink)(e) })
			})
			return locked(func() error {
				reports[i], stopped, ended = own[0], stopped || notOK(own[0]) && !caller.Partial, ended+1
				if err != nil || !exec.Progress {
					return err
				}
				return sink.Notice(&grid.Fault{Severity: "NOTICE", Code: "00000", Message: fmt.Sprintf("narugn progress: %d/%d", ended, len(cells))})
			})
		})
	}
	if err := group.Wait(); err != nil {
		return reports, err
	}
	return reports, Conclude(reports, caller.Partial, sink)
}

// serveWrite takes over the worker.
func (s *Service) serveWrite(ctx context.Context, w worker, rows *emitter, request *callpb.Statements, statements []store.Statement) error {
	rows.dropRows = true
	work := store.Work{Mode: store.Commit, Settings: w.settings, Statements: statements}
	switch {
	case request.GetMode() == callpb.Statements_HOLD:
		work.Mode = store.Hold
	case len(statements) == 1:
		work.Mode = store.Alone
	}
	if work.Mode == store.Alone && rows.task.Origin() == rows.task.Here() && buildsIndexConcurrently(statements[0].SQL) {
		return s.indexBesideCaller(ctx, w, work, rows, request.GetCallerPid())
	}
	work.Repeats = len(statements) == 1 && isDML(statements[0].SQL)
	result, err := w.Run(ctx, work, rows)
	if err == nil {
		// The work may have committed, so a count that cannot be sent must not turn into a failure.
		_ = rows.task.Emit(ctx, grid.Chunk{Rows: result.Rows})
	} else {
		explainWrite(grid.AsFault(err), result, statements)
	}
	if err != nil || work.Mode != store.Hold {
		w.release()
		return err
	}
	held, err := w.Hold(ctx)
	if err != nil {
		w.leaveLogic()
		return err
	}
	if err := rows.task.Hold(held); err != nil {
		w.leaveLogic()
		return err
	}
	return rows.task.AtEnd(w.leaveLogic)
}

func isDML(sql string) bool {
	return slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "SELECT"}, (sqltext.Statement{Text: sql}).Keyword())
}

func isServerWide(sql string) bool {
	object := sqltext.Statement{Text: sql}.Head(2)[1]
	return slices.ContainsFunc([]string{"ROLE", "USER", "GROUP", "DATABASE", "TABLESPACE"}, object.Is)
}

func explainWrite(fault *grid.Fault, result store.Result, statements []store.Statement) {
	switch code := fault.GetCode(); {
	case fault.GetHint() != "":
	case code == "25001", code == "2D000":
		fault.Hint = "Run it by itself, with atomic => false."
	case code == grid.CodeLockTimeout && result.Failed >= 0 && isServerWide(statements[result.Failed].SQL):
		fault.Hint = "Roles and databases belong to the server, so its cells wait for each other. Target one cell of each server."
	}
	if len(statements) > 1 && result.Failed >= 0 {
		fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIt is in statement %d of %d.", fault.GetDetail(), result.Failed+1, len(statements)))
	}
}
