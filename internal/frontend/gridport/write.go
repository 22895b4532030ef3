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
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/transactions"
)

// write is a statement that changes or locks something. It runs whole on each cell of the target, as a step of the session's change.
type write struct {
	sql     string
	keyword string // its first
}

// asWrite returns the write that a command is, if it is one. A session that may write does so with DO and CALL too.
func asWrite(c command, text string, now settings) command {
	switch c := c.(type) {
	case query:
		if calls.Writes(c.sql) || now.isOn(writesSetting) && (c.keyword == "DO" || c.keyword == "CALL") {
			return write(c)
		}
	case noEffect:
		if c == "SET CONSTRAINTS" && now.isOn(writesSetting) {
			return write{text, string(c)}
		}
	}
	return c
}

// caller checks that the session may write.
func (w write) caller(ctx context.Context, s *session) (caller.Caller, error) {
	now := s.tx.scope.now
	rights, err := s.rights(ctx)
	if err != nil {
		return caller.Caller{}, err
	}
	c, err := now.caller(rights)
	switch {
	case err != nil:
		return c, err
	case !now.isOn(writesSetting):
		return c, errWrite(w.name())
	case s.tx.isReadOnly():
		return c, grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "cannot execute %s in a read-only transaction", w.name())
	case c.Target.String() == "":
		return c, grid.Faultf(grid.CodeNotReady, "a write through the grid port needs a target").
			WithHint("Choose the cells with SET narugn.target = 'db=NAME', or all of them with 'db=*'.")
	}
	s.readAhead()
	c.Change = s.tx.change
	return c, nil
}

func (w write) name() string {
	if w.isQuery() {
		return "a query that writes or locks rows"
	}
	return w.keyword
}

func (w write) isQuery() bool {
	return slices.Contains([]string{"SELECT", "WITH", "VALUES", "TABLE", "(", "EXPLAIN"}, w.keyword)
}

func (w write) describe(ctx context.Context, s *session, declared []uint32) (*description, error) {
	c, err := w.caller(ctx, s)
	if err != nil || !w.isQuery() && !slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "MERGE", "CALL"}, w.keyword) {
		return &description{params: declared}, err
	}
	var sink writeResult
	statement := postgres.Statement{SQL: w.sql, ParamOIDs: builtInOnly(declared)}
	if _, err := s.calls.Query(ctx, c, c.Target, calls.Query{Statement: statement, Describe: true, Writes: true}, &sink); err != nil {
		return nil, err
	}
	if sink.shape == nil {
		return nil, errNoCellAnswered()
	}
	return &description{params: sink.shape.Params, columns: sink.columns()}, nil
}

// builtInOnly leaves it to each cell to infer the types that it has its own numbers for.
func builtInOnly(oids []uint32) []uint32 {
	known := make([]uint32, len(oids))
	for i, oid := range oids {
		if rpc.BuiltIn(oid) {
			known[i] = oid
		}
	}
	return known
}

// columns runs a statement of the simple protocol. A portal that is only described must not write.
func (w write) columns(ctx context.Context, s *session, p *portal) ([]pgproto3.FieldDescription, error) {
	if p.simple || p.started {
		err := w.start(ctx, s, p)
		return p.columns, err
	}
	if p.statement.described == nil && !calls.Yields(w.sql) && w.keyword != "CALL" && w.keyword != "EXPLAIN" {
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

// statement returns what the cells run for a portal.
func (w write) statement(ctx context.Context, s *session, p *portal) (postgres.Statement, error) {
	statement := postgres.Statement{SQL: w.sql, Params: p.params, ParamOIDs: p.statement.declared, ParamFormats: p.paramFormats}
	if p.resultFormats.anyBinary() {
		d, err := w.described(ctx, s, p)
		if err != nil {
			return statement, err
		}
		// A column that is shown as text may have any type on the cells, so it comes as text.
		for _, column := range inFormats(d.columns, p.resultFormats) {
			if column.DataTypeOID == pgtype.TextOID {
				column.Format = pgproto3.TextFormat
			}
			statement.ResultFormats = append(statement.ResultFormats, column.Format)
		}
	}
	if d := p.statement.described; d != nil && len(d.params) == len(p.params) {
		statement.ParamOIDs, statement.ParamFormats = d.arguments(p)
	}
	for i, oid := range statement.ParamOIDs {
		if !rpc.BuiltIn(oid) && i < len(p.params) && formats(statement.ParamFormats).at(i) == pgproto3.BinaryFormat {
			return statement, unsupported("binary parameters of types that are not built in", "Send the value as text.")
		}
	}
	var err error
	statement.ParamOIDs = builtInOnly(statement.ParamOIDs)
	statement.Params, err = s.charset().params(statement)
	return statement, err
}

// start runs the statement to its end, if the portal has not yet, and keeps the rows for the client to read.
func (w write) start(ctx context.Context, s *session, p *portal) error {
	if !p.started {
		p.started, p.stop = true, func(error) {}
		p.err = w.execute(ctx, s, p)
	}
	if errors.Is(p.err, errFinished) {
		return nil
	}
	return p.err
}

func (w write) execute(ctx context.Context, s *session, p *portal) error {
	c, err := w.caller(ctx, s)
	if err != nil {
		return err
	}
	statement, err := w.statement(ctx, s, p)
	if err != nil {
		return err
	}
	if c.Change == nil {
		if c.Change, err = s.calls.Changes.Start(c, transactions.KindPort, c.Target); err != nil {
			return err
		}
		s.tx.change = c.Change
	}
	result := writeResult{session: s}
	reports, err := s.calls.Exec(ctx, c, c.Target, calls.Exec{Statement: statement, Atomic: true, Returns: calls.Columns}, &result)
	if err != nil {
		return err
	}
	if err := p.checkColumns(result.columns()); err != nil && result.columns() != nil {
		return err
	}
	p.columns, p.pending, p.tag = inFormats(result.columns(), p.resultFormats), result.rows, result.tag(reports)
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

func errTooManyRows(hint string) error {
	return tooMany(maxKeptBytes, "bytes of one result in a transaction that writes", hint)
}

// writeResult is the sink that keeps a write's answer.
type writeResult struct {
	session *session // if set, it gets the notices
	shape   *rpc.Shape
	rows    batch
	verb    string
}

func (r *writeResult) Shape(shape *rpc.Shape) error {
	r.shape = shape
	return nil
}

func (r *writeResult) Rows(data []byte) error {
	if r.rows = append(r.rows, data...); len(r.rows) > maxKeptBytes {
		return errTooManyRows("Return fewer rows, or write in several statements.")
	}
	return nil
}

func (r *writeResult) Notice(notice *grid.Fault) error {
	switch {
	case notice.GetCode() == calls.CodeCommand:
		r.verb = notice.GetHint()
	case r.session != nil:
		r.session.notify(notice.GetSeverity(), notice)
	}
	return nil
}

func (*writeResult) Idle() error { return nil }

func (r *writeResult) columns() (columns []pgproto3.FieldDescription) {
	if r.shape == nil || !r.shape.ReturnsRows {
		return nil
	}
	columns = []pgproto3.FieldDescription{}
	for _, c := range r.shape.Columns {
		columns = append(columns, pgproto3.FieldDescription{Name: []byte(c.Name), DataTypeOID: c.OID, DataTypeSize: c.Size, TypeModifier: c.Modifier})
	}
	return columns
}

// tag is one cell's command tag, with the sum of all their counts in place of its own.
func (r *writeResult) tag(reports []grid.Report) string {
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
