package main

import (
	"context"
	"fmt"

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
cell. With no argument and no --file, the SQL comes from standard input.`,
		Example: `  narugn query 'SELECT count(*) FROM orders'
  narugn query 'SELECT * FROM users WHERE email = $1' -p ann@example.com --format json
  narugn query --file report.sql --on region=eu --partial --format csv > report.csv`,
	}
	cell, target, partial := cellFlags(cmd).printing("c").limited(), targetFlag(cmd), partialFlag(cmd)
	statement := sqlFlags(cmd)
	cmd.RunE = statement.readThen(cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		return s.call(ctx, *partial, func() error {
			args := []any{statement.sql, target.SQL(), statement.params}
			names, columnList, err := describe(ctx, s, args)
			if err != nil {
				return err
			}
			sql := `SELECT * FROM narugn.query($1, $2, $3::text[]) AS t(` + columnList + `)`
			if s.format == rowfmt.Table {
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
func describe(ctx context.Context, s *session, args []any) (names []string, columnList string, err error) {
	s.muted = true // the query itself will warn of the same things
	defer func() { s.muted = false }()
	names, columnList = []string{"c"}, "c narugn.cds"
	var name, sqlType string
	rows, _ := s.Query(ctx, `SELECT name, type FROM narugn.query_columns($1, $2, $3::text[]) ORDER BY position`, args...)
	_, err = pgx.ForEachRow(rows, []any{&name, &sqlType}, func() error {
		columnList += fmt.Sprintf(", _%d %s", len(names), sqlType)
		names = append(names, name)
		return nil
	})
	return names, columnList, err
}
