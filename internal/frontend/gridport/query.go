package gridport

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/onedb"
)

// query is a statement that only reads, on the grid or on this cell.
type query struct {
	sql string
	tag string // empty for a SELECT
	// skipped counts the characters of the DECLARE or the COPY before it.
	skipped                        int
	changesSettings, showsEncoding bool
}

// unplaced is skipped for a query that is not in the client's text.
const unplaced = -1

// request checks the session's rights, and returns a statement as the session asks it.
func (s *session) request(ctx context.Context, now settings, statement postgres.Statement) (r onedb.Request, err error) {
	rights, err := s.rights(ctx)
	if err != nil {
		return r, err
	}
	r = onedb.Request{Statement: statement, OwnLogin: true}
	if r.Caller, err = now.caller(rights); err != nil {
		return r, err
	}
	r.Caller.Change = s.tx.change
	r.Options, err = now.options()
	return r, err
}

// local returns what runs a query that needs no cell but this one.
func (q query) local(s *session, now settings) localRunner {
	applied := now.changed()
	if q.showsEncoding {
		applied = append(applied, encodingSetting, string(now.charset())) // Safe here, since the answer is ASCII.
	}
	if s.tx.change != nil && q.tag != "SHOW" && now["lock_timeout"].value == "0" {
		applied = applied.With("lock_timeout", caller.DefaultLockTimeout.String()) // The lock may be the session's own change's.
	}
	return localRunner{session: s, settings: applied, changesSettings: q.changesSettings}
}

func (q query) describe(ctx context.Context, s *session, declared []uint32) (*description, error) {
	r, err := s.request(ctx, s.tx.scope.now, postgres.Statement{SQL: q.sql, ParamOIDs: declared})
	if err != nil {
		return nil, err
	}
	shape, err := s.onedb.Describe(ctx, r)
	if err == nil {
		return &description{params: shape.Params, columns: fieldsOf(shape)}, nil
	} else if !errors.Is(err, onedb.ErrLogin) {
		return nil, moved(err, q.skipped)
	}
	d, err := q.local(s, s.tx.scope.now).describe(ctx, r.Statement)
	return d, moved(err, q.skipped)
}

// produce runs the query with a portal's arguments.
func (q query) produce(ctx context.Context, s *session, p *portal, out *output) error {
	statement, err := p.arguments(q.sql, p.settings)
	if err != nil {
		return err
	}
	r, err := s.request(ctx, p.settings, statement)
	if err != nil {
		return err
	}
	if d := p.statement.described; d != nil {
		for _, column := range d.columns {
			r.Told = append(r.Told, rpc.Column{Name: string(column.Name), OID: column.DataTypeOID})
		}
	}
	if _, err := s.onedb.Query(ctx, r, gridSink{out}); !errors.Is(err, onedb.ErrLogin) {
		return moved(err, q.skipped)
	}
	return moved(q.local(s, p.settings).run(ctx, statement, out), q.skipped)
}

// arguments returns a statement with the portal's values, and with the types that the client has been told.
// One that it was told is unknown comes as text, and each cell infers it.
func (p *portal) arguments(sql string, now settings) (statement postgres.Statement, err error) {
	statement = postgres.Statement{SQL: sql, Params: p.params, ParamOIDs: p.statement.declared, ParamFormats: p.paramFormats, ResultFormats: p.resultFormats}
	if d := p.statement.described; d != nil && len(d.params) == len(p.params) {
		statement.ParamOIDs, statement.ParamFormats = make([]uint32, len(d.params)), make([]int16, len(d.params))
		for i, oid := range d.params {
			if oid != pgtype.UnknownOID {
				statement.ParamOIDs[i], statement.ParamFormats[i] = oid, p.paramFormats.at(i)
			}
		}
	}
	statement.Params, err = now.charset().params(statement)
	return statement, err
}

func (q query) columns(ctx context.Context, s *session, p *portal) ([]pgproto3.FieldDescription, error) {
	err := p.start(ctx, s, q)
	return p.columns, err
}

func (q query) run(ctx context.Context, s *session, p *portal, limit int64) (string, error) {
	if err := p.start(ctx, s, q); err != nil {
		return "", err
	}
	count, err := p.read(ctx, limit, s.delivery(p.columns))
	switch {
	case count == limit:
		return suspended, err
	case q.tag != "":
		return q.tag, err
	default:
		return fmt.Sprintf("SELECT %d", count), err
	}
}

// fieldsOf returns a shape's columns as a client gets them, or nil if it has no rows.
func fieldsOf(shape *rpc.Shape) []pgproto3.FieldDescription {
	if shape == nil || !shape.ReturnsRows {
		return nil
	}
	fields := []pgproto3.FieldDescription{}
	for _, c := range shape.Columns {
		fields = append(fields, pgproto3.FieldDescription{Name: []byte(c.Name), DataTypeOID: c.OID, DataTypeSize: c.Size, TypeModifier: c.Modifier})
	}
	return fields
}

type gridSink struct{ *output }

func (s gridSink) Shape(shape *rpc.Shape) error { return s.columns(fieldsOf(shape)) }
