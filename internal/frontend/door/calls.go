package door

import (
	"context"
	"strconv"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/calls/callpb"
)

// callArgs are the arguments of the functions in sql/calls.sql.
type callArgs struct {
	Target   *string   `json:"target"`
	Function string    `json:"function"`
	Payload  *string   `json:"payload"`
	Absolute bool      `json:"absolute"`
	SQL      string    `json:"sql"`
	Params   []*string `json:"params"`
	Atomic   *bool     `json:"atomic"`
	Parallel *int      `json:"parallel"`
	ReadOnly bool      `json:"read_only"`
	PID      uint32    `json:"pid"`
	Progress string    `json:"progress"`

	target grid.Target
}

// ParseTarget reads a function's target argument, where NULL means every cell.
func ParseTarget(text *string) (grid.Target, error) {
	if text == nil {
		return grid.Target{}, nil
	}
	return grid.ParseTarget(*text)
}

func (a *callArgs) query() calls.Query {
	query := calls.Query{Target: a.target}
	query.SQL, query.Params = a.SQL, make([][]byte, len(a.Params))
	for i, param := range a.Params {
		if param != nil {
			query.Params[i] = append([]byte{}, *param...)
		}
	}
	return query
}

func (d *Door) handleCalls(service *calls.Service) {
	handle := func(name string, columns int, run func(context.Context, calls.Caller, *callArgs, *Response) ([]grid.Report, error)) {
		d.Handle(name, Op{Columns: columns, Serve: func(ctx context.Context, request *Request, response *Response) (err error) {
			args := &callArgs{}
			if err := request.Decode(args); err != nil {
				return err
			}
			if args.target, err = ParseTarget(args.Target); err != nil {
				return err
			}
			reports, err := run(ctx, request.Caller, args, response)
			if err == nil {
				request.Remember(reports)
			}
			return err
		}})
	}
	handle("execute", 4, func(ctx context.Context, caller calls.Caller, a *callArgs, response *Response) ([]grid.Report, error) {
		return service.Execute(ctx, caller, a.target, &callpb.Function{Name: a.Function, Payload: a.Payload, Absolute: a.Absolute}, response)
	})
	handle("query", ColumnsVary, func(ctx context.Context, caller calls.Caller, a *callArgs, response *Response) ([]grid.Report, error) {
		return service.Query(ctx, caller, a.query(), response)
	})
	handle("query_json", 2, func(ctx context.Context, caller calls.Caller, a *callArgs, response *Response) ([]grid.Report, error) {
		query := a.query()
		query.JSON = true
		return service.Query(ctx, caller, query, response)
	})
	handle("query_columns", 3, func(ctx context.Context, caller calls.Caller, a *callArgs, response *Response) ([]grid.Report, error) {
		query := a.query()
		query.Describe = true
		return service.Query(ctx, caller, query, columnLister{response})
	})
	handle("exec", 2, func(ctx context.Context, caller calls.Caller, a *callArgs, response *Response) ([]grid.Report, error) {
		exec, err := a.exec()
		if err != nil {
			return nil, err
		}
		return service.Exec(ctx, caller, exec, response)
	})
	d.Handle("last_call", Op{Columns: 6, Serve: serveLastCall})
}

func (a *callArgs) exec() (calls.Exec, error) {
	exec := calls.Exec{SQL: a.SQL, Params: a.query().Params, Target: a.target, Atomic: a.Atomic == nil || *a.Atomic, CallerPID: a.PID}
	exec.Progress, _ = ParseSwitch(a.Progress)
	switch {
	case a.ReadOnly:
		return exec, grid.Faultf("25006", "cannot run exec in a read-only transaction")
	case a.Parallel == nil:
	case exec.Atomic:
		return exec, grid.Faultf(grid.CodeBadParameter, "parallel needs atomic => false").
			WithHint("An atomic change keeps every cell's transaction open until all have run.")
	case *a.Parallel < 1:
		return exec, grid.Faultf(grid.CodeBadParameter, "parallel is %d, and must be 1 or more", *a.Parallel).WithHint("NULL runs all cells at once.")
	default:
		exec.Parallel = *a.Parallel
	}
	return exec, nil
}

// columnLister answers with a query's columns as rows.
type columnLister struct{ *Response }

func (l columnLister) Shape(shape *callpb.Shape) error {
	for i, column := range shape.GetColumns() {
		if err := l.Row([]byte(strconv.Itoa(i+1)), []byte(column.GetName()), []byte(calls.TypeName(column.GetOid()))); err != nil {
			return err
		}
	}
	return nil
}

func serveLastCall(_ context.Context, request *Request, response *Response) error {
	reports := request.session.lastCall.Load()
	if reports == nil {
		return nil
	}
	for _, r := range *reports {
		var rows, code, message []byte
		if r.Outcome == grid.OK {
			rows = strconv.AppendUint(nil, r.Rows, 10)
		}
		if r.Fault != nil {
			code, message = []byte(r.Fault.GetCode()), []byte(r.Fault.GetMessage())
		}
		if err := response.Row([]byte(r.At.String()), []byte(r.Outcome.String()), rows, calls.Interval(r.Took), code, message); err != nil {
			return err
		}
	}
	return nil
}
