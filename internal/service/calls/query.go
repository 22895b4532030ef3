package calls

import (
	"context"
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
}

type queryWork struct {
	Session session
	Query
}

const execHint = "Use exec for writes and DDL."

// writes begin the statements that the cells would refuse as writes; refusing them here gives a plainer error.
var writes = []string{"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "COMMENT",
	"VACUUM", "ANALYZE", "ANALYSE", "REINDEX", "CLUSTER", "REFRESH", "CHECKPOINT"}

// Query runs a statement on each of the target's cells, in a transaction that is rolled back. Its rows have c first.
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
	cells, err := s.admit(target)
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
	rows.WithCell, rows.WithShape, rows.Crowd = true, true, &s.crowd
	wrapped, sink := query.Statement, postgres.Sink(rows)
	if wrapped.SQL = wrap(query.SQL, query.JSON, query.Exact && !w.settings.PrintsExactly()); query.JSON {
		sink = &distinctKeys{WideSink: rows}
	}
	work := postgres.Work{Mode: postgres.ReadOnly, Settings: w.settings, Statements: []postgres.Statement{wrapped}}
	if query.Describe {
		work.Mode = postgres.Describe
	}
	result, err := w.Run(ctx, work, sink)
	if err == nil {
		return rows.Flush()
	}
	switch fault := grid.AsFault(err); {
	case fault.GetCode() == pgerrcode.ReadOnlySQLTransaction && fault.GetHint() == "":
		fault.Hint = execHint
	case fault.GetCode() == grid.CodeUnsupported && !result.Began && wrapped.SQL != query.SQL:
		// PostgreSQL objects to a write inside the wrapper before it objects to the write.
		work.Mode, work.Statements[0] = postgres.Describe, query.Statement
		if _, bare := w.Run(ctx, work, nil); bare == nil {
			return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "a query is read-only, and its WITH cannot change rows").WithHint(execHint)
		}
	}
	return err
}
