package calls

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// CodeProgress is the SQLSTATE of the notice that a cell has ended. Its detail is JSON: cell, outcome, done and total.
const CodeProgress = "NG010"

// Exec is writes or DDL.
type Exec struct {
	SQL    string
	Params [][]byte
	// Atomic commits on every cell or none. Otherwise each cell commits alone, Parallel at a time (0 is all).
	Atomic   bool
	Parallel int
}

type execWork struct {
	Session    session
	Statements []postgres.Statement
	Atomic     bool

	source []sqltext.Statement // at the calling cell
}

// Exec runs the statements on each of the target's cells, in one transaction a cell. The rows are c and the count of rows changed.
// The sink must take notices from any goroutine.
func (s *Service) Exec(ctx context.Context, c caller.Caller, target grid.Target, exec Exec, sink rpc.Sink) ([]grid.Report, error) {
	statements, err := split(c, exec.SQL, exec.Params)
	if err != nil {
		return nil, err
	}
	if len(statements) > 1 && len(exec.Params) > 0 {
		return nil, grid.Faultf(grid.CodeSyntax, "parameters go with one statement, and this text has %d", len(statements)).
			WithHint("Join the statements with WITH, or make a call for each.")
	}
	work := execWork{Atomic: exec.Atomic, source: statements}
	for _, statement := range statements {
		work.Statements = append(work.Statements, postgres.Statement{SQL: statement.Text, Params: exec.Params})
	}
	cells, err := s.admit(target)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	if work.isConcurrent() {
		s.waiting.Store(c.PID, true)
		defer s.waiting.Delete(c.PID)
	}
	var reports []grid.Report
	m := s.Node.Map()
	notices := rpc.NewNotices(m, len(cells), sink)
	if exec.Atomic {
		reports, err = s.execAtomic(ctx, c, work, cells, notices)
		err = rpc.ConcludeAtomic(m, reports, cmp.Or(err, notices.Flush()), sink)
	} else {
		reports, err = s.execAlone(ctx, c, work, cells, exec.Parallel, notices, sink)
		if err = cmp.Or(err, notices.Flush()); err == nil {
			err = rpc.Conclude(m, reports, c.Partial, sink)
		}
	}
	for _, r := range reports {
		if err == nil && r.Outcome == grid.OK {
			err = sink.Rows(rpc.AppendRow(nil, []byte(r.At.String()), strconv.AppendUint(nil, r.Rows, 10)))
		}
	}
	return reports, err
}

func (s *Service) execAtomic(ctx context.Context, c caller.Caller, work execWork, cells []grid.Coord, notices *rpc.Notices) ([]grid.Report, error) {
	spec := grid.AtomicSpec{Cells: cells, Partial: c.Partial}
	spec.Patience, _ = c.Settings.LockTimeout()
	spec.Steps = func(ctx context.Context, txn *grid.Txn) (err error) {
		// Only now, with the write slots in hand: a load takes those first too, and then pauses the calls.
		if work.Session, err = s.enter(ctx, c, work.source...); err != nil {
			return err
		}
		defer s.origin.RUnlock()
		if err := cmp.Or(execOp.Step(ctx, txn, work, notices.Take), notices.Flush()); err != nil {
			return err
		}
		return c.Confirm()
	}
	return s.Node.Atomic(ctx, spec)
}

func (s *Service) execAlone(ctx context.Context, c caller.Caller, work execWork, cells []grid.Coord, parallel int, notices *rpc.Notices, sink rpc.NoticeSink) (reports []grid.Report, err error) {
	reports = grid.Unasked(cells, grid.Skipped)
	if work.Session, err = s.enter(ctx, c, work.source...); err != nil {
		return reports, err
	}
	defer s.origin.RUnlock()
	run, err := execOp.OneByOne(s.Node, work, notices.Take)
	if err != nil {
		return reports, err
	}
	var mu sync.Mutex // guards reports, stopped and ended
	m, stopped, ended := s.Node.Map(), false, 0
	for i, at := range cells {
		// Better to change no cell than to stop halfway at one that is known to be down.
		if member := m.At(at); member != nil && !c.Partial {
			if state, why := m.State(member); state == grid.StateDown {
				reports[i].Outcome, reports[i].Fault = grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "%s", why)
			}
			stopped = stopped || reports[i].Outcome == grid.Unreachable
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	if parallel > 0 {
		group.SetLimit(parallel)
	}
	for i, at := range cells {
		group.Go(func() error {
			mu.Lock()
			skip := stopped || reports[i].Outcome != grid.Skipped
			mu.Unlock()
			if skip || ctx.Err() != nil {
				return ctx.Err()
			}
			report, err := run(ctx, at)
			mu.Lock()
			defer mu.Unlock()
			reports[i], stopped, ended = report, stopped || report.Outcome != grid.OK && !c.Partial, ended+1
			if err != nil || !c.Progress {
				return err
			}
			return sink.Notice(&grid.Fault{
				Severity: "NOTICE", Code: CodeProgress, Message: fmt.Sprintf("narugn progress: %d/%d", ended, len(cells)),
				Detail: fmt.Sprintf(`{"cell": "%v", "outcome": "%v", "done": %d, "total": %d}`, at, report.Outcome, ended, len(cells)),
			})
		})
	}
	return reports, group.Wait()
}

func (s *Service) serveExec(ctx context.Context, rows *rpc.Rows, exec execWork) error {
	if len(exec.Statements) == 0 {
		return grid.Faultf(grid.CodeProtocol, "the request has no statement")
	}
	w, err := s.acquire(ctx, rows.Task, exec.Session, exec.Statements[0].SQL)
	if err != nil {
		return err
	}
	work := postgres.Work{Mode: postgres.Commit, Settings: w.settings, Statements: exec.Statements}
	switch {
	case exec.Atomic:
		work.Mode = postgres.Hold
	case len(exec.Statements) == 1:
		work.Mode = postgres.Alone
	}
	var result postgres.Result
	if exec.isConcurrent() {
		var handedOver bool
		if result, handedOver, err = s.runConcurrently(ctx, w, work, rows); handedOver {
			return err
		}
	} else {
		result, err = w.runCheckingIndexes(ctx, work, noRows{rows})
	}
	if err == nil {
		// The work may have committed, so a count that cannot be sent must not turn into a failure.
		_ = rows.Task.Emit(ctx, grid.Chunk{Rows: result.Rows})
	} else {
		explainWrite(grid.AsFault(err), result, exec.Statements)
	}
	if err != nil || !exec.Atomic {
		w.release()
		return err
	}
	held, err := w.Hold(ctx)
	if err == nil {
		err = rows.Task.Hold(held)
	}
	if err != nil {
		w.logic.RUnlock()
		return err
	}
	return rows.Task.AtEnd(w.logic.RUnlock)
}

// noRows passes on only notices.
type noRows struct{ postgres.Sink }

func (noRows) Row([][]byte) error { return nil }

func (noRows) WideRow(int, io.Reader) error { return nil }

func isServerWide(sql string) bool {
	object := sqltext.Statement{Text: sql}.Head(2)[1]
	return slices.ContainsFunc([]string{"ROLE", "USER", "GROUP", "DATABASE", "TABLESPACE"}, object.Is)
}

func explainWrite(fault *grid.Fault, result postgres.Result, statements []postgres.Statement) {
	known := result.Failed >= 0 && result.Failed < len(statements)
	switch code := fault.GetCode(); {
	case fault.GetHint() != "":
	case code == pgerrcode.ActiveSQLTransaction, code == pgerrcode.InvalidTransactionTermination:
		fault.Hint = "Run it by itself, with atomic => false."
	case code == grid.CodeLockTimeout && known && isServerWide(statements[result.Failed].SQL):
		fault.Hint = "Roles and databases belong to the server, so its cells wait for each other. Target one cell of each server."
	}
	if len(statements) > 1 && known {
		fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIt is in statement %d of %d.", fault.GetDetail(), result.Failed+1, len(statements)))
	}
}
