package onedb

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// Write is a statement that writes or locks, ready to run whole in each of its cells.
type Write struct {
	calls.Exec
	// Filtered says that a filter on a hidden column has chosen those cells.
	Filtered bool
	// Place gives an error of the cells its position in the caller's text.
	Place func(error) error
}

// usesRows reports whether a statement is a write of rows, and no other DDL than CREATE TABLE AS.
func usesRows(s *planner.Statement) bool {
	n := s.Node
	return s.Writes && (n.GetSelectStmt() != nil || n.GetInsertStmt() != nil || n.GetUpdateStmt() != nil || n.GetDeleteStmt() != nil ||
		n.GetMergeStmt() != nil || n.GetCreateTableAsStmt() != nil && n.GetCreateTableAsStmt().GetObjtype().String() == "OBJECT_TABLE")
}

func needsPlan(s *planner.Statement) bool { return usesRows(s) && !s.PlainWrite() }

// IsBulkInsert reports whether a statement that the parser has refused for its length is an INSERT with no query in it, which needs no parser.
func IsBulkInsert(sql string, refusal error) bool {
	statement := sqltext.Statement{Text: sql}
	return grid.AsFault(refusal).GetCode() == grid.CodeLimit && statement.Keyword() == "INSERT" && !statement.Has("SELECT", "TABLE", "RETURNING")
}

// PlanWrite refuses a write that could mean one cell or all, and otherwise says what to run and where.
func (s *Service) PlanWrite(ctx context.Context, request Request) (w Write, err error) {
	r, err := s.begin(ctx, request)
	if err != nil {
		return w, err
	}
	statement, err := planner.Parse(r.SQL)
	if err != nil && !IsBulkInsert(r.SQL, err) {
		return w, r.placed(err)
	}
	if r.GridJoins && (statement == nil || usesRows(statement)) {
		if cells, err := r.m.Select(r.Caller.Target); err == nil && len(cells) > 1 {
			return w, planner.ErrWriteAcrossCells()
		}
	}
	w.Atomic, w.Returns, w.Place = true, calls.Columns, r.placed
	if statement == nil || !needsPlan(statement) {
		w.Statement, err = r.portableParams(r.ParamOIDs)
		w.SQL, w.ResultFormats = r.SQL, r.ResultFormats
		return w, err
	}
	if err := r.prepare(fromCache, nil); err != nil {
		return w, r.placed(err)
	}
	if err := r.bindParams(); err != nil {
		return w, err
	}
	step := r.plan.Steps[0]
	w.Statement, w.Given, w.Filtered = r.withParams(step.SQL), r.SQL, step.Filter != ""
	w.ResultFormats, w.Place = r.ResultFormats, func(err error) error { return r.placed(r.plan.Written.Place(err)) }
	if w.Part, err = r.part(step); err == nil && r.plan.Combines && len(w.Only) > 1 {
		err = grid.Faultf(grid.CodeUnsupported, "a query that writes or locks rows runs whole in each cell, so it cannot sort, group or compare the rows of several").
			WithHint("Choose one cell, with a target or WHERE _db = 'NAME', or combine the rows in a query of their own. To lock each cell's rows in an order, use PERFORM in a DO.")
	}
	return w, err
}

// DescribeWrite is [Service.Describe] for a write. A type whose binary form holds the cells' own numbers is shown as text.
func (s *Service) DescribeWrite(ctx context.Context, request Request) (*rpc.Shape, error) {
	r, err := s.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := r.prepareToDescribe(); err != nil {
		return nil, r.placed(err)
	}
	shape := withOwnTypes(r.shape)
	for i, column := range r.plan.Columns {
		if column.Nested {
			shape.Columns[i].OID = pgtype.TextOID
		}
	}
	return shape, nil
}
