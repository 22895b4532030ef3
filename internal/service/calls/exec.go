package calls

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// CodeProgress is the SQLSTATE of the notice that a cell has ended. Its detail is JSON: cell, outcome, done and total.
const CodeProgress = "NG010"

// CodeCommand is the SQLSTATE of the notice whose hint is a cell's command tag. It comes with [Columns].
const CodeCommand = "NG012"

// Exec is writes or DDL.
type Exec struct {
	// Statement may be a script. Its result formats are for the statement's own columns.
	postgres.Statement
	// Given is the caller's own text for the record, where the planner has rewritten it.
	Given string
	// Atomic commits on every cell or none, with the caller's change if it has one.
	// Otherwise each cell commits alone, Parallel at a time (0 is all).
	Atomic   bool
	Parallel int
	// DryRun rolls an atomic one back.
	DryRun  bool
	Returns Returns
	// Kind is for the record of a change of its own.
	Kind string
	Part
}

// Returns is what an exec gives its sink.
type Returns uint8

// What an exec can return.
const (
	// Counts are c and that cell's count of rows written. A statement that returns the rows that it writes is refused.
	Counts Returns = iota
	// JSON is c and each row that the statements return, as one object.
	JSON
	// Columns are the rows of one statement as they are, after their shape.
	Columns
)

type execWork struct {
	Session    session
	Statements []write
	Returns    Returns
	Part       Part
	// Record is for work that is no step of a change.
	Record *transactions.Record
	DryRun bool `cbor:",omitempty"`

	source []sqltext.Statement // at the calling cell
}

// write is one statement of an exec.
type write struct {
	postgres.Statement
	// Yields says that its rows go to the caller, and Writes that each was written.
	Yields, Writes bool
	// Given is the caller's own text, where the statement has been wrapped or rewritten.
	Given string `cbor:",omitempty"`
	// Line is where it begins in the caller's text, in a dry run.
	Line int `cbor:",omitempty"`
}

func newExecWork(c caller.Caller, exec Exec) (work execWork, err error) {
	if work.source, err = split(c, exec.SQL, exec.Params); err != nil {
		return work, err
	}
	if len(work.source) > 1 && len(exec.Params) > 0 {
		return work, grid.Faultf(grid.CodeSyntax, "parameters go with one statement, and this text has %d", len(work.source)).
			WithHint("Join the statements with WITH, or make a call for each.")
	}
	work.Returns, work.Part, work.Session.Settings = exec.Returns, exec.Part, c.Settings
	for i, statement := range work.source {
		w, f := write{Statement: exec.Statement}, form{}
		if exec.Returns != Columns {
			if f, err = rowsOf(statement, c.Settings, exec.Returns == JSON); err != nil {
				return work, err
			}
		}
		switch w.SQL = statement.Text; {
		case exec.Returns == Counts && f.returning:
			return work, grid.Faultf(grid.CodeUnsupported, "exec would throw away the rows that the statement on line %d returns", statement.Line).
				WithHint("Use exec_json, which returns them, or leave RETURNING out.")
		case exec.Returns == JSON && f.yields:
			// Printing exactly changes settings for the rest of the transaction, so only the last statement can.
			w.SQL = wrapWrite(w.SQL, f, true, !c.Settings.PrintsExactly() && i == len(work.source)-1)
			w.Yields, w.Writes, w.Given = true, f.isWrite, statement.Text
		case exec.Returns == Columns:
			if w.Yields = true; exec.Given != w.SQL {
				w.Given = exec.Given
			}
		}
		work.Statements = append(work.Statements, w)
	}
	return work, nil
}

// Exec runs the statements on each of the target's cells, in one transaction a cell. A report's rows are those that were written.
// The sink must take notices from any goroutine.
func (s *Service) Exec(ctx context.Context, c caller.Caller, target grid.Target, exec Exec, sink rpc.Sink) (reports []grid.Report, err error) {
	work, err := newExecWork(c, exec)
	if err == nil && exec.DryRun {
		err = work.forDryRun(sink)
	}
	if err != nil {
		return nil, err
	}
	cells, target, err := s.admitPart(target, exec.Part)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	if work.isConcurrent() {
		s.waiting.Store(c.PID, true)
		defer s.waiting.Delete(c.PID)
	}
	if exec.Atomic {
		reports, err = s.execAtomic(ctx, c, target, exec, work, cells, sink)
	} else {
		reports, err = s.execAlone(ctx, c, target, work, cells, exec.Parallel, sink)
	}
	if err != nil || exec.Returns != Counts {
		return reports, err
	}
	return reports, countRows(reports, sink)
}

func (s *Service) serveExec(ctx context.Context, tx *transactions.Tx, rows *rpc.Rows, exec execWork) error {
	if len(exec.Statements) == 0 {
		return grid.Faultf(grid.CodeProtocol, "the request has no statement")
	}
	if exec.DryRun {
		if err := s.limitDryRun(ctx, &exec, rows); err != nil {
			return err
		}
	}
	w, err := s.acquire(ctx, tx, rows.Task, exec.Session, exec.Statements[0].SQL)
	if err != nil {
		return err
	}
	work := postgres.Work{Mode: w.writing(), Settings: w.settings}
	for _, statement := range exec.Statements {
		work.Statements = append(work.Statements, s.withHidden(statement.Statement, exec.Part))
	}
	if tx == nil && len(exec.Statements) == 1 && !exec.Statements[0].Yields {
		work.Mode = postgres.Alone
	}
	var record transactions.Record
	if tx == nil && exec.Record != nil {
		record = *exec.Record
		for _, statement := range exec.Statements {
			record = record.With(cmp.Or(statement.Given, statement.SQL))
		}
		work.Record = record.Statement()
		defer s.Changes.Recorded()
	}
	rows.WithCell, rows.WithShape, rows.Uncounted = exec.Returns != Columns, exec.Returns == Columns, true
	sink := &returned{rows: rows, tx: tx, work: exec}
	var result postgres.Result
	if work.Mode == postgres.Alone && exec.isConcurrent() {
		var handedOver bool
		if result, handedOver, err = s.runConcurrently(ctx, w, work, rows); handedOver {
			return err
		}
	} else if tx == nil && !exec.commitsInParts() {
		result, err = s.runSteppingBack(ctx, w, work, sink)
	} else {
		result, err = w.runCheckingIndexes(ctx, work, sink)
	}
	if w.release(); record.ID != "" && (err != nil || !result.Recorded) {
		s.Changes.Conclude(record, exec.stateAfter([]grid.Report{{Outcome: grid.OutcomeOf(err)}}))
	}
	if err != nil {
		explainWrite(grid.AsFault(err), result, work.Statements)
		return err
	}
	w.ran(exec.Statements, result)
	if exec.Returns == Columns {
		err = rows.Notice(&grid.Fault{Severity: "NOTICE", Code: CodeCommand, Hint: result.Tags[0]})
	}
	if err := cmp.Or(err, rows.Flush()); err != nil {
		return grid.Ended(grid.Unknown, err)
	}
	// The work may have committed, so a count that cannot be sent must not turn into a failure.
	_ = rows.Task.Emit(ctx, grid.Chunk{Rows: result.Written + sink.written})
	return nil
}

// returned passes on notices, and the rows of the statements that yield theirs.
type returned struct {
	rows    *rpc.Rows
	tx      *transactions.Tx
	work    execWork
	begun   int
	yielded bool
	current postgres.WideSink // nil while rows are dropped
	written uint64            // by statements whose tags no longer say so
}

func (r *returned) Shape(shape *postgres.Shape) error {
	if r.begun, r.current = r.begun+1, nil; r.begun > len(r.work.Statements) || !r.work.Statements[r.begun-1].Yields {
		return nil
	}
	if r.current = (witnessed{Sink: r.rows, tx: r.tx}); r.work.Returns == JSON {
		r.current = &distinctKeys{WideSink: r.current}
	}
	return r.current.Shape(shape)
}

func (r *returned) Row(values [][]byte) error {
	if r.current == nil {
		return nil
	}
	if r.yielded = true; r.work.Statements[r.begun-1].Writes {
		r.written++
	}
	return r.current.Row(values)
}

func (r *returned) WideRow(size int, body io.Reader) error {
	if r.current == nil {
		return nil
	}
	if r.yielded = true; r.work.Statements[r.begun-1].Writes {
		r.written++
	}
	return r.current.WideRow(size, body)
}

func (r *returned) Notice(notice *grid.Fault) error { return r.rows.Notice(notice) }

func isServerWide(sql string) bool {
	object := sqltext.Statement{Text: sql}.Head(2)[1]
	return slices.ContainsFunc([]string{"ROLE", "USER", "GROUP", "DATABASE", "TABLESPACE"}, object.Is)
}

func explainWrite(fault *grid.Fault, result postgres.Result, statements []postgres.Statement) {
	known := result.Failed >= 0 && result.Failed < len(statements)
	switch code := fault.GetCode(); {
	case fault.GetHint() != "":
	case code == pgerrcode.ActiveSQLTransaction, code == pgerrcode.InvalidTransactionTermination:
		fault.Hint = "Run it by itself, in an exec with atomic => false."
	case code == grid.CodeLockTimeout && known && isServerWide(statements[result.Failed].SQL):
		fault.Hint = "Roles and databases belong to the server, so its cells wait for each other. Target one cell of each server."
	}
	if len(statements) > 1 && known {
		fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIt is in statement %d of %d.", fault.GetDetail(), result.Failed+1, len(statements)))
	}
}
