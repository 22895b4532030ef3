package main

import (
	"context"

	"github.com/spf13/cobra"
)

func init() { register(groupCalls, newExecCommand()) }

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [SQL]",
		Short: "Change every cell, or none",
		Long: `Run writes or DDL on every cell, and print the rows changed on each. The SQL runs
everywhere first and is then committed, so an error on one cell changes none.

With --atomic=false each cell commits alone, which suits VACUUM and CREATE INDEX
CONCURRENTLY. After a failure no more cells start, unless --partial is given.

After an error, Ctrl-C or --timeout, it prints what became of each cell.`,
		Example: `  narugn exec 'ALTER TABLE orders ADD COLUMN note text'
  narugn exec 'DELETE FROM sessions WHERE owner = $1' -p alice --on region=eu
  narugn exec --file migration.sql
  narugn exec 'VACUUM orders' --atomic=false --parallel 4`,
	}
	cell, target, partial := cellFlags(cmd).printing("c").limited(), targetFlag(cmd), partialFlag(cmd)
	statement := sqlFlags(cmd)
	atomic := cmd.Flags().Bool("atomic", true, "commit on every cell or on none")
	parallel := cmd.Flags().Int32("parallel", 0, "with --atomic=false, work on `N` cells at a time (default all)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("parallel") && (*atomic || *parallel < 1) {
			return usagef("--parallel needs --atomic=false and a number of 1 or more")
		}
		return nil
	}
	cmd.RunE = statement.readThen(cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		return s.write(ctx, *partial, func() error {
			return s.print(ctx,
				`SELECT * FROM narugn.exec($1, $2, $3::text[], $4, nullif($5::int, 0)) ORDER BY c`,
				statement.sql, target.SQL(), statement.params, *atomic, *parallel)
		})
	}))
	return cmd
}
