package main

import (
	"context"

	"github.com/spf13/cobra"
)

func init() { register(groupCalls, newRunCommand()) }

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run FUNCTION [ARG ...]",
		Short: "Call a cell function on every cell",
		Long: `Call a cell function, from the core or from Logic, on every cell and print its
rows. Leave out the cell_ prefix. The arguments are the function's payload; put
-- before any that start with a dash.`,
		Example: `  narugn run ping
  narugn run version --on 1,1..2,2 --format json
  narugn run balance --partial -- -100`,
		Args: cobra.MinimumNArgs(1),
	}
	cell, target, partial := cellFlags(cmd).printing("c").limited(), targetFlag(cmd), partialFlag(cmd)
	cmd.RunE = cell.withCell(func(ctx context.Context, s *session, args []string) error {
		return s.write(ctx, *partial, func() error {
			return s.print(ctx, `SELECT * FROM narugn.execute_on($1, $2, VARIADIC $3::text[]) ORDER BY (c).x, (c).y, z`,
				target.SQL(), args[0], args[1:])
		})
	})
	return cmd
}
