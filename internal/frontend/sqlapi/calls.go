package sqlapi

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/transactions"
)

// statementArgs are the arguments of query, exec and their kin.
type statementArgs struct {
	Target   *string   `json:"target"`
	SQL      string    `json:"sql"`
	Params   []*string `json:"params"`
	Atomic   *bool     `json:"atomic"`
	Parallel *int      `json:"parallel"`
	JSON     bool      `json:"json"`
	DryRun   bool      `json:"dry_run"`
}

func (a statementArgs) params() [][]byte {
	params := make([][]byte, len(a.Params))
	for i, param := range a.Params {
		params[i] = bytesOf(param)
	}
	return params
}

// bytesOf keeps NULL apart from the empty text.
func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}

// bindCalls serves sql/calls.sql.
func (e *Endpoint) bindCalls() {
	bindQuery := func(name string, columns int, query calls.Query, sink func(*request) rpc.Sink) {
		bind(e, name, operation{columns: columns, isCall: true}, func(ctx context.Context, r *request, a statementArgs) ([]grid.Report, error) {
			target, err := r.caller.TargetOr(a.Target)
			if err != nil {
				return nil, err
			}
			c, err := r.withTimeouts(sqltext.Outline(a.SQL))
			if err != nil {
				return nil, err
			}
			query := query
			query.SQL, query.Params = a.SQL, a.params()
			return e.inTransaction(ctx, r, c, target, func(c caller.Caller) ([]grid.Report, error) {
				return e.Calls.Query(ctx, c, target, query, sink(r))
			})
		})
	}
	rows := func(r *request) rpc.Sink { return r }
	bindQuery("query", columnsVary, calls.Query{Exact: true}, rows)
	bindQuery("query_json", 2, calls.Query{Exact: true, JSON: true}, rows)
	bindQuery("query_columns", 3, calls.Query{Describe: true}, func(r *request) rpc.Sink { return columnLister{r.response} })
	bind(e, "exec", operation{columns: 2, isCall: true, writes: true}, e.exec)
	bind(e, "execute", operation{columns: 4, isCall: true}, e.execute)
	bind(e, "last_call", operation{columns: 6}, e.serveLastCall)
	bind(e, "too_large", operation{isCall: true, inside: true}, func(context.Context, *request, rpc.None) ([]grid.Report, error) {
		return nil, rpc.ErrTooLarge()
	})
}

func (e *Endpoint) exec(ctx context.Context, r *request, a statementArgs) ([]grid.Report, error) {
	exec := calls.Exec{Atomic: a.Atomic == nil || *a.Atomic, DryRun: a.DryRun, Kind: transactions.KindExec}
	if exec.SQL, exec.Params = a.SQL, a.params(); a.JSON {
		exec.Returns = calls.JSON
	}
	switch {
	case a.Parallel == nil:
	case exec.Atomic:
		return nil, grid.Faultf(grid.CodeBadParameter, "parallel needs atomic => false").
			WithHint("An atomic change keeps every cell's transaction open until all have run.")
	case *a.Parallel < 1:
		return nil, grid.Faultf(grid.CodeBadParameter, "parallel is %d, and must be 1 or more", *a.Parallel).WithHint("NULL runs all cells at once.")
	default:
		exec.Parallel = *a.Parallel
	}
	target, err := r.caller.TargetOr(a.Target)
	if err != nil {
		return nil, err
	}
	c, err := r.withTimeouts(a.SQL)
	if err != nil {
		return nil, err
	}
	return e.inTransaction(ctx, r, c, target, func(c caller.Caller) ([]grid.Report, error) { return e.Calls.Exec(ctx, c, target, exec, r) })
}

// functionArgs are the arguments of execute_sync and its kin.
type functionArgs struct {
	Target   *string `json:"target"`
	Function string  `json:"function"`
	Payload  *string `json:"payload"`
	Absolute bool    `json:"absolute"`
}

// texts returns the payload's elements. A NULL is nil.
func (a functionArgs) texts() (texts []*string, err error) {
	err = pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, bytesOf(a.Payload), &texts)
	return texts, err
}

// outputs returns what writes the rows of a cell function that the calling cell directs itself.
func (a functionArgs) outputs(r *request) func(at grid.Coord, z int, output string) error {
	clock, started := calls.Clock{Began: r.caller.Began.UnixMicro(), Absolute: a.Absolute}, time.Now()
	return func(at grid.Coord, z int, output string) error {
		return r.Rows(clock.AppendRow(nil, at, z, r.caller.Began.Add(time.Since(started)), output))
	}
}

func (e *Endpoint) execute(ctx context.Context, r *request, a functionArgs) ([]grid.Report, error) {
	target, err := r.caller.TargetOr(a.Target)
	if err != nil {
		return nil, err
	}
	c, f := r.caller, calls.Function{Name: a.Function, Payload: bytesOf(a.Payload), Absolute: a.Absolute, ReadOnly: r.readOnly}
	switch a.Function {
	case "logic":
		return e.executeLogic(ctx, r, a)
	case "rescan", "new_server":
		return e.executeRescan(ctx, r, target, a)
	case "ping", "version":
		return e.Calls.Execute(ctx, c, target, f, r)
	}
	if r.readOnly && r.position.Change != "" {
		return nil, grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "a cell function cannot join the change of a transaction that has become read-only")
	}
	if c, err = r.withTimeouts(a.Function); err != nil {
		return nil, err
	}
	return e.inTransaction(ctx, r, c, target, func(c caller.Caller) ([]grid.Report, error) { return e.Calls.Execute(ctx, c, target, f, r) })
}

// columnLister answers with a query's columns as rows.
type columnLister struct{ *response }

func (l columnLister) Shape(shape *rpc.Shape) error {
	for i, column := range shape.Columns {
		if err := l.row([]byte(strconv.Itoa(i+1)), []byte(column.Name), []byte(rpc.TypeName(column.OID))); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) serveLastCall(ctx context.Context, r *request, _ rpc.None) ([]grid.Report, error) {
	call, err := r.session.lastCall(ctx)
	if err != nil {
		return nil, err
	}
	undone := call.position.Step != 0 && e.Changes.Callers.Undone(ctx, call.position)
	for _, report := range call.reports {
		var rows, code, message []byte
		if undone && report.Outcome == grid.OK {
			report.Outcome = grid.RolledBack
		}
		if report.Outcome == grid.OK {
			rows = strconv.AppendUint(nil, report.Rows, 10)
		}
		if report.Fault != nil {
			code, message = []byte(report.Fault.GetCode()), []byte(report.Fault.GetMessage())
		}
		if err := r.row([]byte(report.At.String()), []byte(report.Outcome.String()), rows, rpc.Interval(report.Took), code, message); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
