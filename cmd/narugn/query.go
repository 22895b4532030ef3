package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func init() { register(groupCalls, newQueryCommand()) }

func newQueryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query [SQL]",
		Short: "Run a read-only statement on every cell",
		Long: `Run one read-only statement on every cell and print all the rows, each after its
cell. With no argument and no --file, the SQL comes from standard input.

With --grid, the cells are one database: the statement has one answer, with no
column for the cell.`,
		Example: `  narugn query 'SELECT count(*) FROM orders'
  narugn query --grid 'SELECT _db, sum(total) FROM orders GROUP BY _db ORDER BY 2 DESC LIMIT 10'
  narugn query 'SELECT * FROM users WHERE email = $1' -p ann@example.com --format json
  narugn query --file report.sql --on region=eu --partial --format csv > report.csv`,
	}
	cell, target, partial := cellFlags(cmd).printing("c").limited(), targetFlag(cmd), partialFlag(cmd)
	statement := sqlFlags(cmd)
	asOne := cmd.Flags().Bool("grid", false, "treat the cells as one database, and give one answer")
	cmd.MarkFlagsMutuallyExclusive("grid", "names")
	cmd.RunE = statement.readThen(cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		function := "narugn.query"
		if *asOne {
			function, s.cellColumn = "narugn.grid_query", ""
		}
		return s.call(ctx, *partial, func() error {
			args := []any{statement.sql, target.SQL(), statement.params}
			names, columnList, err := describe(ctx, s, function, !*asOne, args)
			if err != nil {
				return err
			}
			sql := `SELECT * FROM ` + function + `($1, $2, $3::text[]) AS t(` + columnList + `)`
			if s.format == rowfmt.Table && !*asOne {
				// People read a table cell by cell. An export is spared the sort.
				sql += ` ORDER BY (c).x, (c).y, row_number() OVER ()`
			}
			return s.printAs(ctx, names, sql, args...)
		})
	}))
	return cmd
}

// describe returns the names of a query's columns, and the column list that SQL
// demands. The list has numbers for names, since a query's own may repeat.
func describe(ctx context.Context, s *session, function string, withCell bool, args []any) (names []string, columnList string, err error) {
	s.muted = true // the query itself will warn of the same things
	defer func() { s.muted = false }()
	var columns []string
	if withCell {
		names, columns = []string{"c"}, []string{"c narugn.cds"}
	}
	var name, sqlType string
	rows, _ := s.Query(ctx, `SELECT name, type FROM `+function+`_columns($1, $2, $3::text[]) ORDER BY position`, args...)
	_, err = pgx.ForEachRow(rows, []any{&name, &sqlType}, func() error {
		columns = append(columns, fmt.Sprintf("_%d %s", len(names), sqlType))
		names = append(names, name)
		return nil
	})
	return names, strings.Join(columns, ", "), err
}
