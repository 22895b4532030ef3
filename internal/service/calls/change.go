package calls

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// callOf returns a caller's call, which is a step of the caller's change if it has one.
func callOf(c caller.Caller, cells []grid.Coord, session session) rpc.Call {
	call := rpc.CallOf(c, cells)
	call.Change, call.Repair, call.Patience = c.Change, session.Repair, c.Settings.LockPatience()
	return call
}

// join returns the worker of a change's transaction, which keeps its connection and the cell's Logic until it ends.
func (s *Service) join(ctx context.Context, tx *transactions.Tx, task *grid.Task, session session) (w worker, err error) {
	var found bool
	name := purpose(task.Origin(), "").Name
	if w.Conn, found, err = tx.Conn(session.Identity); err != nil {
		return w, err
	}
	if err := session.Settings.Check(); err != nil {
		return w, err
	}
	w.tx, w.settings = tx, session.Settings.With("application_name", session.Activity(name))
	if tx.Repeats() {
		// Nobody waits for the answer, so it tries again for as long as it takes, and holds nobody up meanwhile.
		w.settings = w.settings.With("statement_timeout", "0").With("lock_timeout", "800ms")
	}
	if !found {
		if err := s.lockLogic(ctx, session); err != nil {
			return w, err
		}
		tx.AtEnd(func(commit.Ending) { s.DB.Logic.RUnlock() })
		if w.Conn, err = tx.Connect(ctx, session.Session, name); err != nil {
			return w, err
		}
	}
	switch session.Residue {
	case inSession:
		w.Retire()
	case inEverySession:
		tx.RetireAll()
	}
	return w, nil
}

// execAtomic runs a step of the caller's change, or else of a change of its own, which a dry run rolls back.
func (s *Service) execAtomic(ctx context.Context, c caller.Caller, target grid.Target, exec Exec, work execWork, cells []grid.Coord, sink rpc.Sink) (reports []grid.Report, err error) {
	own := c.Change == nil || exec.DryRun
	if own {
		if c.Change, err = s.Changes.Start(c, exec.Kind, target); err != nil {
			return nil, err
		}
		defer c.Change.Rollback()
		c.Change.Trial, c.Change.Immediate = exec.DryRun, true
	}
	var leave func()
	if work.Session, leave, err = s.enter(ctx, c, target, cells, work.source...); err != nil {
		return nil, err
	}
	defer leave()
	if reports, err = execOp.Run(ctx, s.Node, callOf(c, cells, work.Session), work, sink); err != nil || !own || exec.DryRun {
		return reports, err
	}
	return s.Changes.Commit(ctx, c.Change, sink)
}

// witnessed passes on the rows that a step returns, and tells its transaction of them, which compares them if it has to run the step again.
type witnessed struct {
	postgres.Sink
	tx *transactions.Tx
	// timed says that the second value is a time, which would differ.
	timed bool
}

func (w witnessed) Row(values [][]byte) error {
	switch {
	case w.tx == nil:
	case w.timed:
		w.tx.Returned(slices.Delete(slices.Clone(values), 1, 2)...)
	default:
		w.tx.Returned(values...)
	}
	return w.Sink.Row(values)
}

// WideRow passes a row on in parts only outside a change, which has to see it whole.
func (w witnessed) WideRow(size int, body io.Reader) error {
	if w.tx == nil {
		return postgres.GiveWideRow(w.Sink, size, body)
	}
	return postgres.GiveWideRow(struct{ postgres.Sink }{w}, size, body)
}

// ran tells the transaction of a step's statements.
func (w worker) ran(statements []write, result postgres.Result) {
	for i := 0; w.tx != nil && i < len(statements); i++ {
		w.tx.Ran(cmp.Or(statements[i].Given, statements[i].SQL), result.Tags[i])
	}
}

// countRows gives the sink c and the count of rows written, for each cell that has run an exec.
func countRows(reports []grid.Report, sink rpc.Sink) error {
	for _, r := range reports {
		if r.Outcome == grid.OK {
			if err := sink.Rows(rpc.AppendRow(nil, []byte(r.At.String()), strconv.AppendUint(nil, r.Rows, 10))); err != nil {
				return err
			}
		}
	}
	return nil
}
