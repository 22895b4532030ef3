package calls

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
)

// indexCheck returns the statement that fails if the index which sql creates by name is invalid, if sql is of that kind.
func indexCheck(sql string, settings caller.Settings) (check postgres.Statement, ok bool) {
	if (sqltext.Statement{Text: sql}).Keyword() != "CREATE" {
		return check, false
	}
	statement, err := parse(sql, settings)
	if err != nil {
		return check, false
	}
	index, table := statement.CreatedIndex()
	return postgres.Text("CALL narugn._require_valid_index($1, $2)", index, table), index != ""
}

// runCheckingIndexes runs work, and does not let an invalid index pass for one that already exists.
func (w worker) runCheckingIndexes(ctx context.Context, work postgres.Work, sink postgres.Sink) (postgres.Result, error) {
	var checks []postgres.Statement
	for _, statement := range work.Statements {
		if check, ok := indexCheck(statement.SQL, work.Settings); ok {
			checks = append(checks, check)
		}
	}
	if work.Mode != postgres.Alone || checks == nil {
		work.Statements = slices.Concat(work.Statements, checks)
		return w.Run(ctx, work, sink)
	}
	result, err := w.Run(ctx, work, sink)
	if err == nil || grid.AsFault(err).GetCode() == pgerrcode.DuplicateTable {
		work.Mode, work.Statements = postgres.ReadOnly, checks
		if _, invalid := w.Run(ctx, work, nil); invalid != nil && grid.AsFault(invalid).GetCode() == grid.CodeNotReady {
			err = invalid
		}
	}
	return result, err
}

// invalidIndexes lists the indexes that are invalid and that nobody is building, less the builder itself.
func (s *Service) invalidIndexes(ctx context.Context, builder uint32) (names []string, err error) {
	err = s.DB.Use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON oid = indexrelid
			WHERE NOT indisvalid AND relkind = 'i'
			  AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE index_relid = indexrelid AND pid <> $1) ORDER BY 1`, builder) // the error comes with the rows
		names, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return names, err
}

// nameInvalidIndexes adds the indexes that failed work has left invalid to its error.
func (s *Service) nameInvalidIndexes(builder uint32, before []string, cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.Node.DeadAfter()/2)
	defer cancel()
	after, err := s.invalidIndexes(ctx, builder)
	left := strings.Join(slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) }), ", ")
	fault := grid.AsFault(cause)
	switch {
	case err != nil:
		fault.Message += "; it may have left an index invalid"
		return grid.Ended(grid.OutcomeOf(cause), fault)
	case left == "":
		return cause
	}
	fault.Message += "; it left index " + left + " invalid"
	return fault.WithHint("An invalid index slows writes and serves no query. Remove it with DROP INDEX CONCURRENTLY, and try again.")
}
