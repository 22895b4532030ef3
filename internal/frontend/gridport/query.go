package gridport

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// query is a statement that PostgreSQL runs, on this cell or on the grid.
type query struct {
	sql     string
	keyword string // its first
}

// runner is where a query runs.
type runner interface {
	describe(ctx context.Context, statement postgres.Statement) (*description, error)
	// run hands the columns and then the rows to out.
	run(ctx context.Context, statement postgres.Statement, out *output) error
}

// runner checks the session's rights, and decides where the query runs.
func (q query) runner(ctx context.Context, s *session, now settings, declared []uint32) (runner, error) {
	rights, err := s.rights(ctx)
	if err != nil {
		return nil, err
	}
	c, err := now.caller(rights)
	if err != nil {
		return nil, err
	}
	c.Change = s.tx.change
	local := q.keyword == "SHOW"
	if !local && q.keyword != "DO" && q.keyword != "CALL" {
		if local, err = s.isLocal(ctx, c.Session, postgres.Statement{SQL: q.sql, ParamOIDs: declared}); err != nil {
			return nil, err
		}
	}
	if !local {
		return gridRunner{s.calls, c}, nil
	}
	sites := findCalls(q.sql)
	if sites.has("pg_notify") {
		return nil, errNotifications()
	}
	applied := now.changed()
	if w := newWords(q.sql); w.accept("SHOW") && namesEncoding(w) {
		applied = append(applied, encodingSetting, string(now.charset())) // Safe here, since the answer is ASCII.
	}
	return localRunner{session: s, settings: applied, changesSettings: sites.has("set_config")}, nil
}

func (q query) describe(ctx context.Context, s *session, declared []uint32) (*description, error) {
	where, err := q.runner(ctx, s, s.tx.scope.now, declared)
	if err != nil {
		return nil, err
	}
	return where.describe(ctx, postgres.Statement{SQL: q.sql, ParamOIDs: declared})
}

// produce runs the query with a portal's arguments.
func (q query) produce(ctx context.Context, s *session, p *portal, out *output) error {
	prepared := p.statement
	where, err := q.runner(ctx, s, p.settings, prepared.declared)
	if err != nil {
		return err
	}
	statement := postgres.Statement{SQL: q.sql, Params: p.params, ParamOIDs: prepared.declared, ParamFormats: p.paramFormats, ResultFormats: p.resultFormats}
	if onGrid, ok := where.(gridRunner); ok {
		// Which columns can come in binary, and which is c, has to be known beforehand.
		if prepared.described == nil && p.resultFormats.anyBinary() {
			if prepared.described, err = onGrid.describe(ctx, statement); err != nil {
				return err
			}
		}
		if statement.ResultFormats, err = cellFormats(p.resultFormats, prepared.described); err != nil {
			return err
		}
	}
	if d := prepared.described; d != nil {
		statement.ParamOIDs, statement.ParamFormats = d.arguments(p)
	}
	if statement.Params, err = p.settings.charset().params(statement); err != nil {
		return err
	}
	return where.run(ctx, statement, out)
}

// shownParams returns the parameters' types as the client is told them. One that
// is not built in is shown as unknown: a client sends that as text, and if it
// names the type back to the port, each cell still infers its own.
func (d *description) shownParams(declared []uint32) []uint32 {
	shown := make([]uint32, len(d.params))
	for i, oid := range d.params {
		switch {
		case i < len(declared) && declared[i] != 0 && declared[i] != pgtype.UnknownOID:
			shown[i] = declared[i]
		case rpc.BuiltIn(oid):
			shown[i] = oid
		default:
			shown[i] = pgtype.UnknownOID
		}
	}
	return shown
}

// arguments returns the types and formats to run with, so that PostgreSQL reads
// each value as the client wrote it. It infers the types that were shown as unknown.
func (d *description) arguments(p *portal) ([]uint32, []int16) {
	types, codes := d.shownParams(p.statement.declared), make([]int16, len(p.params))
	for i := range codes {
		if i < len(types) && types[i] == pgtype.UnknownOID {
			types[i] = 0
		} else {
			codes[i] = p.paramFormats.at(i)
		}
	}
	return types, codes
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
	case q.keyword == "SHOW", q.keyword == "EXPLAIN", q.keyword == "DO", q.keyword == "CALL":
		return q.keyword, err
	default:
		return fmt.Sprintf("SELECT %d", count), err
	}
}
