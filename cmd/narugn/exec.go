package main

import (
	"bytes"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/service/calls"
)

func init() { register(groupCalls, newExecCommand()) }

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [SQL]",
		Short: "Change every cell, or none",
		Long: `Run writes or DDL on every cell, and print the count of rows written on each, or the rows
of RETURNING. The change ends on all the cells or on none, whatever fails. The exit status is 3 if
it is committed and some cell will finish it later.

With --dry-run it runs everywhere, and is then rolled back.

With --atomic=false each cell commits alone, which suits VACUUM and CREATE INDEX
CONCURRENTLY. After a failure no more cells start, unless --partial is given.

After an error, Ctrl-C or --timeout, it prints what became of each cell.`,
		Example: `  narugn exec 'ALTER TABLE orders ADD COLUMN note text'
  narugn exec 'DELETE FROM sessions WHERE owner = $1' -p alice --on region=eu
  narugn exec 'DELETE FROM orders WHERE total = 0 RETURNING id' --dry-run
  narugn exec --file migration.sql
  narugn exec 'VACUUM orders' --atomic=false --parallel 4`,
	}
	cell, target, partial := cellFlags(cmd).printing("c").limited(), targetFlag(cmd), partialFlag(cmd)
	statement := sqlFlags(cmd)
	atomic := cmd.Flags().Bool("atomic", true, "commit on every cell or on none")
	parallel := cmd.Flags().Int32("parallel", 0, "with --atomic=false, work on `N` cells at a time (default all)")
	dryRun := cmd.Flags().Bool("dry-run", false, "run it, print the result, and roll it back")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("parallel") && (*atomic || *parallel < 1) {
			return usagef("--parallel needs --atomic=false and a number of 1 or more")
		}
		if *dryRun && !*atomic {
			return usagef("--dry-run cannot go with --atomic=false, where each cell commits by itself")
		}
		return nil
	}
	cmd.RunE = statement.readThen(cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		sql, args := `SELECT * FROM narugn.exec($1, $2, $3::text[], $4, nullif($5::int, 0)) ORDER BY c`, []any{*atomic, *parallel}
		switch returns := calls.ReturnsWritten(statement.sql); {
		case *dryRun && returns:
			sql, args = `SELECT c, answer AS data FROM narugn._dry_run($1, $2, $3::text[], true) ORDER BY c`, nil
		case *dryRun:
			sql, args = `SELECT c, answer::bigint AS rows FROM narugn._dry_run($1, $2, $3::text[], false) ORDER BY c`, nil
		case returns:
			sql = `SELECT * FROM narugn.exec_json($1, $2, $3::text[], $4, nullif($5::int, 0)) ORDER BY c`
		}
		// The result is printed only once it has committed.
		out, result := s.out, &bytes.Buffer{}
		s.out = result
		err := s.write(ctx, *partial, func() error {
			return s.print(ctx, sql, append([]any{statement.sql, target.SQL(), statement.params}, args...)...)
		})
		if s.out = out; err != nil && !errors.Is(err, errPartial) {
			return err
		}
		if _, printErr := result.WriteTo(out); printErr != nil {
			return printErr
		}
		if *dryRun {
			printMessage(s.stderr, "notice", "this was a dry run, and every cell has rolled back", "", "")
		}
		return err
	}))
	return cmd
}
