package gridport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/onedb"
	"github.com/narugn/narugn/internal/service/transactions"
)

// write is a statement that changes or locks something. It runs whole on each cell of the target, as a step of the session's change.
type write struct {
	sql, name string
	// These say what it can have: rows to return, parameters, and a filter on a hidden column.
	yields, takesParams, mayFilter bool
}

// request checks that the session may write.
func (w write) request(ctx context.Context, s *session, statement postgres.Statement) (onedb.Request, error) {
	s.readAhead()
	r, err := s.request(ctx, s.tx.scope.now, statement)
	switch {
	case err != nil:
		return r, err
	case !s.tx.scope.now.isOn(writesSetting):
		return r, errWrite(w.name, writeHint)
	case s.tx.isReadOnly():
		return r, grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "cannot execute %s in a read-only transaction", w.name)
	case r.Caller.Target.String() == "" && !w.mayFilter:
		return r, errNoTarget()
	}
	return r, nil
}

func errNoTarget() error {
	return grid.Faultf(grid.CodeNotReady, "a write through the grid port needs a target, or a filter on a hidden column").
		WithHint("Choose the cells with SET narugn.target = 'db=NAME' or with WHERE _db = 'NAME', or all of them with the target 'db=*'.")
}

func (w write) describe(ctx context.Context, s *session, declared []uint32) (*description, error) {
	r, err := w.request(ctx, s, postgres.Statement{SQL: w.sql, ParamOIDs: declared})
	if err != nil || !w.takesParams {
		return &description{params: declared}, err
	}
	shape, err := s.onedb.DescribeWrite(ctx, r)
	if err != nil {
		return nil, err
	}
	return &description{params: shape.Params, columns: fieldsOf(shape)}, nil
}

// columns runs a statement of the simple protocol. A portal that is only described must not write.
func (w write) columns(ctx context.Context, s *session, p *portal) ([]pgproto3.FieldDescription, error) {
	if p.simple || p.started {
		err := w.start(ctx, s, p)
		return p.columns, err
	}
	if p.statement.described == nil && !w.yields {
		return nil, nil
	}
	d, err := w.described(ctx, s, p)
	if err != nil {
		return nil, err
	}
	return inFormats(d.columns, p.resultFormats), p.resultFormats.fit(len(d.columns))
}

func (w write) described(ctx context.Context, s *session, p *portal) (*description, error) {
	if p.statement.described != nil {
		return p.statement.described, nil
	}
	return s.description(ctx, p.statement)
}

func inFormats(columns []pgproto3.FieldDescription, wanted formats) []pgproto3.FieldDescription {
	columns = slices.Clone(columns)
	for i := 0; i < len(columns) && wanted.fit(len(columns)) == nil; i++ {
		columns[i].Format = wanted.at(i)
	}
	return columns
}

// statement returns the write with a portal's arguments.
func (w write) statement(ctx context.Context, s *session, p *portal) (postgres.Statement, error) {
	var formats []int16
	if p.resultFormats.anyBinary() || p.paramFormats.anyBinary() && slices.Contains(p.statement.declared, 0) {
		d, err := w.described(ctx, s, p)
		if err != nil {
			return postgres.Statement{}, err
		}
		// A column that is shown as text may have any type on the cells, so it comes as text.
		for _, column := range inFormats(d.columns, p.resultFormats) {
			if column.DataTypeOID == pgtype.TextOID {
				column.Format = pgproto3.TextFormat
			}
			formats = append(formats, column.Format)
		}
	}
	statement, err := p.arguments(w.sql, s.tx.scope.now)
	statement.ResultFormats = formats
	return statement, err
}

// start runs the statement to its end, if the portal has not yet, and keeps the rows for the client to read.
func (w write) start(ctx context.Context, s *session, p *portal) error {
	if !p.started {
		p.started, p.stop = true, func(error) {}
		p.err = p.blameFormats(w.execute(ctx, s, p))
	}
	if errors.Is(p.err, errFinished) {
		return nil
	}
	return p.err
}

func (w write) execute(ctx context.Context, s *session, p *portal) error {
	statement, err := w.statement(ctx, s, p)
	if err != nil {
		return err
	}
	r, err := w.request(ctx, s, statement)
	if err != nil {
		return err
	}
	planned, err := s.onedb.PlanWrite(ctx, r)
	if err != nil {
		return err
	}
	if err := s.finishUnread(ctx); err != nil {
		return err
	}
	c := r.Caller
	if c.Target.String() == "" && !planned.Filtered {
		return errNoTarget()
	}
	if c.Change == nil {
		if c.Change, err = s.calls.Changes.Start(c, transactions.KindPort, c.Target); err != nil {
			return err
		}
		s.tx.change = c.Change
	}
	result := keptResult{session: s}
	reports, err := s.calls.Exec(ctx, c, c.Target, planned.Exec, &result)
	if err != nil {
		return planned.Place(err)
	}
	columns := fieldsOf(result.shape)
	if result.shape != nil && result.shape.Types != nil {
		// The cells show a type that is not built in as text.
		d, err := w.described(ctx, s, p)
		if err != nil {
			return err
		}
		for i := range min(len(columns), len(d.columns)) {
			if !rpc.BuiltIn(result.shape.Types[i]) {
				told := d.columns[i]
				columns[i].DataTypeOID, columns[i].DataTypeSize, columns[i].TypeModifier = told.DataTypeOID, told.DataTypeSize, told.TypeModifier
			}
		}
	}
	if err := p.checkColumns(columns, sameColumn); err != nil && columns != nil {
		return err
	}
	p.columns, p.pending, p.tag = inFormats(columns, p.resultFormats), result.rows, result.tag(reports)
	return errFinished
}

func (w write) run(ctx context.Context, s *session, p *portal, limit int64) (string, error) {
	if err := w.start(ctx, s, p); err != nil {
		return "", err
	}
	deliver := s.charset().rows(p.columns, s.client.write)
	rows, _ := p.pending.cut(limit)
	if err := deliver(rows); err != nil || len(p.pending) > 0 {
		return suspended, err
	}
	return p.tag, nil
}

// maxKeptBytes bounds the rows of one statement that a session keeps in memory.
const maxKeptBytes = 64 << 20

// keptResult is the sink that keeps a whole answer, such as a write's.
type keptResult struct {
	session *session // if set, it gets the notices
	shape   *rpc.Shape
	rows    batch
	verb    string
}

func (r *keptResult) Shape(shape *rpc.Shape) error {
	r.shape = shape
	return nil
}

func (r *keptResult) Rows(data []byte) error {
	if r.rows = append(r.rows, data...); len(r.rows) > maxKeptBytes {
		return tooMany(maxKeptBytes, "bytes of one result in a transaction that writes", "Return fewer rows, or write in several statements.")
	}
	return nil
}

func (r *keptResult) Notice(notice *grid.Fault) error {
	switch {
	case notice.GetCode() == calls.CodeCommand:
		r.verb = notice.GetHint()
	case r.session != nil:
		r.session.notify(notice.GetSeverity(), notice)
	}
	return nil
}

func (*keptResult) Idle() error { return nil }

// tag is one cell's command tag, with the sum of all their counts in place of its own.
func (r *keptResult) tag(reports []grid.Report) string {
	verb := strings.TrimRight(r.verb, "0123456789")
	if verb == r.verb {
		return verb
	}
	var count int64
	for _, report := range reports {
		count += int64(report.Rows)
	}
	if rows := r.rows; r.shape.ReturnsRows {
		_, count = rows.cut(allRows)
	}
	return fmt.Sprint(verb, count)
}
