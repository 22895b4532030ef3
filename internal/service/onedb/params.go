package onedb

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// epoch is the time from which PostgreSQL counts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// eachFormat returns one format for each of so many values, from none, one or one each.
func eachFormat(formats []int16, count int) []int16 {
	each := make([]int16, count)
	if copy(each, formats); len(formats) == 1 {
		return slices.Repeat(formats, count)
	}
	return each
}

// bindParams makes the parameters of the plan's SQL.
func (r *run) bindParams() (err error) {
	if len(r.Params) != len(r.shape.Params) {
		return grid.Faultf(pgerrcode.UndefinedParameter, "wrong number of parameters: the statement takes %d, and got %d", len(r.shape.Params), len(r.Params)).
			WithHint("Give one value for each of $1, $2 and so on.")
	}
	if r.params, err = r.portableParams(r.shape.Params); err != nil {
		return err
	}
	if r.params.ParamOIDs = r.plan.ParamOIDs(0); r.plan.Verbatim {
		return nil
	}
	now := cmp.Or(r.Caller.Began, time.Now()).Sub(epoch).Microseconds()
	r.params.Params = append(append(r.params.Params, make([][]byte, planner.NowParam)...), binary.BigEndian.AppendUint64(nil, uint64(now)))
	r.params.ParamFormats = append(append(r.params.ParamFormats, make([]int16, planner.NowParam)...), pgtype.BinaryFormatCode)
	return nil
}

// portableParams returns the caller's parameters, with each of a type that is not built in as text. Its binary form may hold numbers that only this cell has.
func (r *run) portableParams(types []uint32) (postgres.Statement, error) {
	params := postgres.Statement{Params: slices.Clone(r.Params), ParamOIDs: builtInOnly(types), ParamFormats: eachFormat(r.ParamFormats, len(r.Params))}
	printing := calls.Query{Exact: true}
	var positions []int
	var list []string
	for i, value := range params.Params {
		if i < len(types) && !rpc.BuiltIn(types[i]) && params.ParamFormats[i] == pgtype.BinaryFormatCode {
			if params.ParamFormats[i] = pgtype.TextFormatCode; value != nil {
				positions, list = append(positions, i), append(list, fmt.Sprintf("$%d AS c%[1]d", len(list)+1))
				printing.Params, printing.ParamOIDs = append(printing.Params, value), append(printing.ParamOIDs, types[i])
			}
		}
	}
	if list == nil {
		return params, nil
	}
	printing.SQL, printing.ParamFormats = "SELECT "+strings.Join(list, ", "), []int16{pgtype.BinaryFormatCode}
	a, err := r.ask(r.m.Self.At, printing)
	if err != nil {
		return params, withoutPosition(err)
	}
	for i, at := range positions {
		params.Params[at] = []byte(a.rows[0][i])
	}
	return params, nil
}

// withParams returns SQL of the plan's with its parameters, to which more can be added.
func (r *run) withParams(sql string) postgres.Statement {
	return postgres.Statement{SQL: sql, Params: slices.Clip(r.params.Params), ParamOIDs: slices.Clip(r.params.ParamOIDs), ParamFormats: slices.Clip(r.params.ParamFormats)}
}

// typedParams is [run.withParams] for SQL that may leave a parameter unused, whose type PostgreSQL then cannot infer.
func (r *run) typedParams() postgres.Statement {
	s := r.withParams("")
	s.ParamOIDs = slices.Clone(s.ParamOIDs)
	for i, oid := range s.ParamOIDs {
		s.ParamOIDs[i] = cmp.Or(oid, pgtype.TextOID)
	}
	return s
}

// addParam adds a parameter, and returns how SQL refers to it.
func addParam(s *postgres.Statement, oid uint32, format int16, value []byte) string {
	s.Params, s.ParamOIDs, s.ParamFormats = append(s.Params, value), append(s.ParamOIDs, oid), append(s.ParamFormats, format)
	return fmt.Sprint("$", len(s.Params))
}

// part returns what makes a call a step's: the cells that its filter leaves, and the place of their hidden columns.
func (r *run) part(step *planner.Step) (part calls.Part, err error) {
	if part.Only = r.cells; r.plan.Hidden {
		part.Hidden = len(r.plan.Params) + 1 + planner.CellParam
	}
	if step.Filter == "" {
		return part, nil
	}
	columns := make([][]string, len(planner.HiddenColumns))
	for _, at := range r.cells {
		for i, value := range calls.HiddenValues(r.m.At(at)) {
			columns[i] = append(columns[i], string(value))
		}
	}
	query := calls.Query{Statement: r.typedParams()}
	var lists []string
	for i, column := range columns {
		lists = append(lists, "pg_catalog.unnest("+addParam(&query.Statement, arrayOf[planner.OwnParams[i]], pgtype.TextFormatCode, []byte(textArray(column)))+")")
	}
	query.SQL = fmt.Sprintf("SELECT n FROM ROWS FROM (%s) WITH ORDINALITY AS %s(%s, n) WHERE %s",
		strings.Join(lists, ", "), planner.CellsRelation, strings.Join(planner.HiddenColumns, ", "), step.Filter)
	a, err := r.ask(r.m.Self.At, query)
	if err != nil {
		if pgerrcode.IsDataException(grid.AsFault(err).GetCode()) && !r.statement.Writes {
			return part, nil // The rest of the statement may keep it from the cells where it fails.
		}
		return part, withoutPosition(err)
	}
	part.Only = nil
	for _, row := range a.rows {
		part.Only = append(part.Only, r.cells[atoi(row[0])-1])
	}
	if part.Only == nil && step.Layouts != nil {
		// The name that no cell has may be meant for a real column that only some have, and their checks will say so.
		part.Only = slices.DeleteFunc(slices.Clone(r.cells), func(at grid.Coord) bool { return at != r.model && !r.isUp(at) })
	}
	if len(part.Only) == 0 {
		part.Only = []grid.Coord{r.model} // The SQL has the filter too, so any one cell gives the right nothing.
	}
	return part, nil
}
