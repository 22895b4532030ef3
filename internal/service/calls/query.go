package calls

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// Query is a read-only statement.
type Query struct {
	postgres.Statement // its result formats are for the statement's own columns
	// JSON returns each row as one JSON object, and so lets the cells' columns differ.
	JSON bool
	// Exact prints each value so that PostgreSQL can read it back, and not as the caller's settings would show it.
	Exact bool
	// Describe gives the shape, and runs nothing.
	Describe bool
	// Writes lets a statement that writes be described.
	Writes bool
	// Bare leaves c out.
	Bare bool
	// Checks must pass on a cell before it runs the statement.
	Checks []Check
	Part
	// Setup runs first, for [Service.Local] outside a change.
	Setup []postgres.Statement `cbor:"-"`
}

type queryWork struct {
	Session session
	Query
}

const execHint = "Use exec for writes and DDL."

// writes begin the statements that the cells would refuse as writes; refusing them here gives a plainer error.
var writes = []string{"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "COMMENT",
	"VACUUM", "ANALYZE", "ANALYSE", "REINDEX", "CLUSTER", "REFRESH", "CHECKPOINT"}

// Query runs a statement on each of the target's cells, in a transaction that is rolled back. Unless it is bare, its rows have c first.
func (s *Service) Query(ctx context.Context, c caller.Caller, target grid.Target, query Query, sink rpc.Sink) ([]grid.Report, error) {
	statements, err := split(c, query.SQL, query.Params)
	if err != nil {
		return nil, err
	}
	switch keyword := statements[0].Keyword(); {
	case len(statements) > 1:
		return nil, grid.Faultf(grid.CodeSyntax, "a query is one statement, and this text has %d", len(statements)).
			WithHint("Make a call for each, or use exec for a script of writes.")
	case slices.Contains(writes, keyword) && (!query.Describe || !query.Writes):
		return nil, grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "a query is read-only, and cannot run %s", keyword).WithHint(execHint)
	case query.JSON && !fitsInWith(statements[0]):
		return nil, grid.Faultf(grid.CodeUnsupported, "query_json cannot run %s", keyword).WithHint("Use query, with a column list.")
	case query.Exact && keyword == "CALL":
		c.Settings = c.Settings.Exact()
	}
	query.SQL, query.Exact = statements[0].Text, query.Exact && fitsInWith(statements[0])
	cells, target, err := s.admitPart(target, query.Part)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	session, leave, err := s.enter(ctx, c, target, cells, statements...)
	if err != nil {
		return nil, err
	}
	defer leave()
	call := callOf(c, cells, session)
	call.Reads, call.Queues = true, true
	return queryOp.Run(ctx, s.Node, call, queryWork{session, query}, sink)
}

func fitsInWith(statement sqltext.Statement) bool {
	return !slices.Contains([]string{"SHOW", "EXPLAIN", "DO", "CALL", "SET", "RESET", "LOCK", "DECLARE", "PREPARE"}, statement.Keyword())
}

// wrap makes a query return its rows as JSON, or print them exactly, or both.
//
// Under DateStyle German, d::text must be German, while a timestamp that is printed so may be read back as another.
// So the rows are all made under the caller's settings, and only then do the settings change for printing them.
func wrap(sql string, asJSON, exact bool) string {
	columns := "*"
	if asJSON {
		// This is json, which keeps a repeated key where jsonb would drop its value. The caller's database reads it as jsonb.
		columns = "pg_catalog.to_json(narugn_row.*)"
	}
	switch {
	case exact:
		return "WITH narugn_row AS MATERIALIZED (\n" + sql + "\n) SELECT " + columns + ` FROM narugn_row WHERE (SELECT pg_catalog.concat(pg_catalog.count(*),
			pg_catalog.set_config('datestyle', 'ISO', true), pg_catalog.set_config('extra_float_digits', '1', true)) FROM narugn_row) IS NOT NULL`
	case asJSON:
		return "WITH narugn_row AS (\n" + sql + "\n) SELECT " + columns + " FROM narugn_row"
	}
	return sql
}

func (s *Service) serveQuery(ctx context.Context, tx *transactions.Tx, rows *rpc.Rows, query queryWork) error {
	w, err := s.acquire(ctx, tx, rows.Task, query.Session, query.SQL)
	if err != nil {
		return err
	}
	defer w.release()
	return s.runQuery(ctx, w, rows, query.Query)
}

// Local runs a query on this cell alone, whether or not it is in the caller's target, inside the caller's change if it has one.
func (s *Service) Local(ctx context.Context, c caller.Caller, query Query, sink rpc.Sink) error {
	self := s.Node.Map().Self
	if self == nil {
		return rpc.ErrNotConfigured
	}
	if query.Bare = true; c.Change != nil {
		query.Only, c.Partial = []grid.Coord{self.At}, false
		_, err := s.Query(ctx, c, grid.Target{}, query, sink)
		return err
	}
	return rpc.Here(ctx, &s.crowd, false, func(ctx context.Context, rows *rpc.Rows) (err error) {
		var w worker
		if w.Conn, w.settings, err = s.DB.Acquire(ctx, c.Session, purpose(self.At, query.SQL)); err != nil {
			return err
		}
		defer w.Release()
		if residueOf([]sqltext.Statement{{Text: query.SQL}}) != 0 {
			w.Retire()
		}
		if err = s.runQuery(ctx, w, rows, query); err != nil && grid.AsFault(err).GetCode() == grid.CodeColumnsDiffer && query.Checks != nil {
			return rpc.OnCell(s.Node.Map(), self.At, grid.AsFault(err))
		}
		return err
	}, sink)
}

// ErrSetup is within the error of a query whose setup has failed.
var ErrSetup = errors.New("the query's setup failed")

func (s *Service) runQuery(ctx context.Context, w worker, rows *rpc.Rows, query Query) error {
	rows.WithCell, rows.WithShape, rows.Crowd = !query.Bare, true, &s.crowd
	query.Statement = s.withHidden(query.Statement, query.Part)
	wrapped, sink := query.Statement, postgres.WideSink(rows)
	if wrapped.SQL = wrap(query.SQL, query.JSON, query.Exact && !w.settings.PrintsExactly()); query.JSON {
		sink = &distinctKeys{WideSink: rows}
	}
	work := postgres.Work{Mode: postgres.ReadOnly, Settings: w.settings, Statements: slices.Clone(query.Setup)}
	for _, check := range query.Checks {
		work.Statements = append(work.Statements, postgres.Statement{SQL: check.SQL, Params: query.Params, ParamOIDs: query.ParamOIDs, ParamFormats: query.ParamFormats})
	}
	if work.Statements != nil {
		sink = &checked{WideSink: sink, unseen: len(query.Setup), checks: query.Checks}
	}
	work.Statements = append(work.Statements, wrapped)
	if query.Describe {
		work.Mode = postgres.Describe
	}
	result, err := w.Run(ctx, work, sink)
	if err == nil {
		return rows.Flush()
	}
	switch fault := grid.AsFault(err); {
	case result.Failed >= 0 && result.Failed < len(query.Setup):
		return errors.Join(err, ErrSetup)
	case fault.GetCode() == pgerrcode.ReadOnlySQLTransaction && fault.GetHint() == "":
		fault.Hint = execHint
	case fault.GetCode() == grid.CodeUnsupported && !result.Began && wrapped.SQL != query.SQL:
		// PostgreSQL objects to a write inside the wrapper before it objects to the write.
		if statement, err := parse(query.SQL, w.settings); err == nil && statement.Writes {
			return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "a query is read-only, and its WITH cannot change rows").WithHint(execHint)
		}
	}
	return err
}
