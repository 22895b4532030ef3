package gridport

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// cellColumn comes first in every row from the grid. It is text, since the type cds has another OID on each cell.
var cellColumn = pgproto3.FieldDescription{Name: []byte("c"), DataTypeOID: pgtype.TextOID, DataTypeSize: -1, TypeModifier: -1}

// gridRunner runs a query on the cells of the session's target.
type gridRunner struct {
	calls  *calls.Service
	caller caller.Caller
}

func (r gridRunner) call(ctx context.Context, query calls.Query, sink rpc.Sink) error {
	query.ParamOIDs = slices.Clone(query.ParamOIDs)
	for i, oid := range query.ParamOIDs {
		if rpc.BuiltIn(oid) {
			continue
		}
		if i < len(query.Params) && formats(query.ParamFormats).at(i) == pgproto3.BinaryFormat {
			return unsupported("binary parameters of types that are not built in", "Send the value as text.")
		}
		query.ParamOIDs[i] = 0 // Each cell has its own number for the type, and infers it.
	}
	_, err := r.calls.Query(ctx, r.caller, r.caller.Target, query, sink)
	return err
}

func (r gridRunner) describe(ctx context.Context, statement postgres.Statement) (*description, error) {
	var sink shapeSink
	err := r.call(ctx, calls.Query{Statement: postgres.Statement{SQL: statement.SQL, ParamOIDs: statement.ParamOIDs}, Describe: true}, &sink)
	if err != nil {
		return nil, err
	}
	if sink.shape == nil {
		return nil, errNoCellAnswered()
	}
	return &description{params: sink.shape.Params, columns: gridColumns(sink.shape)}, nil
}

func (r gridRunner) run(ctx context.Context, statement postgres.Statement, out *output) error {
	if err := r.call(ctx, calls.Query{Statement: statement}, gridSink{out}); err != nil || out.shaped {
		return err
	}
	return errNoCellAnswered()
}

// errNoCellAnswered ends a partial call that reached no cell, and so has no columns to show.
func errNoCellAnswered() error {
	return grid.Faultf(grid.CodeUnreachable, "no cell of the target answered").WithHint("The view narugn.cells says why each is down.")
}

// cellFormats returns the formats to ask of the cells, which know nothing of c.
// A column that is shown as text may have any type there, so it comes as text,
// which is also text's binary form.
func cellFormats(wanted formats, d *description) ([]int16, error) {
	if !wanted.anyBinary() || d.columns == nil {
		return nil, nil
	}
	if err := wanted.fit(len(d.columns)); err != nil {
		return nil, err
	}
	codes := make([]int16, len(d.columns))
	for i, column := range d.columns {
		if column.DataTypeOID != pgtype.TextOID {
			codes[i] = wanted.at(i)
		}
	}
	return codes[1:], nil
}

func gridColumns(shape *rpc.Shape) []pgproto3.FieldDescription {
	if !shape.ReturnsRows {
		return nil
	}
	columns := []pgproto3.FieldDescription{cellColumn}
	for _, c := range shape.Columns {
		columns = append(columns, pgproto3.FieldDescription{
			Name: []byte(c.Name), DataTypeOID: c.OID, DataTypeSize: c.Size, TypeModifier: c.Modifier,
		})
	}
	return columns
}

type gridSink struct{ *output }

func (s gridSink) Shape(shape *rpc.Shape) error { return s.columns(gridColumns(shape)) }

// shapeSink keeps a description. The run that follows repeats any warning.
type shapeSink struct{ shape *rpc.Shape }

func (s *shapeSink) Shape(shape *rpc.Shape) error {
	s.shape = shape
	return nil
}

func (*shapeSink) Rows([]byte) error        { return nil }
func (*shapeSink) Notice(*grid.Fault) error { return nil }
func (*shapeSink) Idle() error              { return nil }
