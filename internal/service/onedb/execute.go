package onedb

import (
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// errLostCell says that a partial call has lost a cell whose rows an earlier step has used.
var errLostCell = errors.New("a cell was lost between two steps")

// execute runs the plan. Each cell is in all of the answer or in none of it.
func (r *run) execute(out *result) error {
	r.reports = map[grid.Coord]grid.Report{}
	for {
		if err := r.executeOnce(out); !errors.Is(err, errLostCell) {
			return err
		}
		for at, report := range r.reports {
			if report.Outcome == grid.OK {
				delete(r.reports, at)
			}
		}
	}
}

func (r *run) executeOnce(out *result) error {
	if err := r.bindValues(out); err != nil {
		return err
	}
	program := &r.plan.Program
	if r.plan.Recoded != nil && slices.Contains(r.ResultFormats, pgtype.BinaryFormatCode) && (!r.options.OneCell || r.model != r.m.Self.At) &&
		!slices.ContainsFunc(r.plan.Columns, r.isForeign) {
		program = r.plan.Recoded
	}
	query := calls.Query{JSON: r.JSON, Exact: r.Exact}
	query.ResultFormats = r.resultFormats()
	if program.SQL != "" {
		out.expect = r.expectation(true)
		return r.combine(program, query, out)
	}
	step := program.Steps[0]
	formats := query.ResultFormats
	query.Statement, out.expect = r.withParams(step.SQL), r.expectation(false)
	query.ResultFormats = formats
	if err := r.call(step, query, r.Caller.Streams, out); err != nil || out.begun {
		return err
	}
	return errNoCellAnswered()
}

func errNoCellAnswered() error {
	return grid.Faultf(grid.CodeUnreachable, "no cell of the target answered").WithHint("The view narugn.cells says why each is down.")
}

// bindValues makes the plan's parameters, and computes those that are values of the whole grid.
func (r *run) bindValues(notices rpc.NoticeSink) error {
	if err := r.bindParams(); err != nil {
		return err
	}
	for _, program := range r.plan.Values {
		a := &answer{notices: notices}
		if err := r.combine(program, calls.Query{Exact: true}, a); err != nil {
			return err
		}
		var value []byte
		if !a.firstIsNull {
			value = []byte(a.rows[0][0])
		}
		addParam(&r.params, pgtype.TextOID, pgtype.TextFormatCode, value)
	}
	return nil
}

// isForeign reports whether a column has a type that this cell lacks, and so is shown as text.
func (r *run) isForeign(column planner.Column) bool {
	i := slices.Index(r.plan.Columns, column)
	return !column.BuiltIn() && r.shape.Columns[i].OID == pgtype.TextOID
}

// resultFormats asks for a column that is shown as text in that format, which is also text's binary form.
func (r *run) resultFormats() []int16 {
	if len(r.ResultFormats) > 1 && len(r.ResultFormats) != len(r.plan.Columns) || r.ResultFormats == nil {
		return nil // The caller finds that they do not fit.
	}
	formats := eachFormat(r.ResultFormats, len(r.plan.Columns))
	for i, column := range r.plan.Columns {
		if r.isForeign(column) {
			formats[i] = pgtype.TextFormatCode
		}
	}
	return formats
}

// expectation checks that a result has the types that were planned, and gives it the shape that the caller has been told.
func (r *run) expectation(combined bool) func(*rpc.Shape) (*rpc.Shape, error) {
	return func(shape *rpc.Shape) (*rpc.Shape, error) {
		if r.JSON {
			return shape, nil
		}
		planned := &rpc.Shape{Cell: r.shape.Cell}
		for i, c := range r.plan.Columns {
			if planned.Columns = append(planned.Columns, shown(c.Name, c.Type)); combined && i < len(shape.Columns) {
				planned.Columns[i].Name = shape.Columns[i].Name
			}
		}
		if shape.Cell == "" {
			shape.Cell = r.m.Name(r.m.Self.At)
		}
		return r.shape, planned.Differs(shape)
	}
}

// shown is a column as a cell's shape has it.
func shown(name string, t planner.Type) rpc.Column {
	if !t.BuiltIn() {
		return rpc.Column{Name: name, OID: pgtype.TextOID}
	}
	return rpc.Column{Name: name, OID: t.OID}
}

// stepTrace is what EXPLAIN ANALYZE says of a step.
type stepTrace struct {
	rows uint64
	took time.Duration
}

// call runs a step on its cells.
func (r *run) call(step *planner.Step, query calls.Query, streams bool, sink rpc.Sink) (err error) {
	if query.Part, err = r.part(step); err != nil {
		return err
	}
	c, began := r.Caller, time.Now()
	c.Streams, query.Bare, query.Checks, r.asked = streams, true, r.checks[step].cells, query.Only
	reports, err := r.calls.Query(r.ctx, c, c.Target, query, sink)
	var rows uint64
	var again bool
	for _, report := range reports {
		earlier := r.reports[report.At]
		if rows += report.Rows; report.Outcome != grid.OK {
			again = again || earlier.Outcome == grid.OK
			r.cells = slices.DeleteFunc(slices.Clone(r.cells), func(at grid.Coord) bool { return at == report.At })
		}
		report.Rows, report.Took = report.Rows+earlier.Rows, report.Took+earlier.Took
		r.reports[report.At] = report
	}
	if r.trace != nil {
		r.trace[step] = stepTrace{rows, time.Since(began)}
	}
	switch {
	case err != nil && grid.AsFault(err).GetCode() == postgres.CodeResultFormats: // They fit the plan, so the cell is unlike the model.
		return grid.Faultf(grid.CodeColumnsDiffer, "%s", grid.AsFault(err).GetMessage()).
			WithHint("Its tables differ from those of cell %s. Name the columns in place of *.", r.m.Name(r.model))
	case err != nil:
		return err
	case len(r.cells) == 0:
		return errNoCellAnswered()
	case again:
		return errLostCell
	}
	return nil
}
