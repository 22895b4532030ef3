package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func newLogicHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "List the versions of Logic",
		Long:    `List the versions, oldest first. The view narugn.logic_history also has each script.`,
		Example: `  narugn logic history`,
		Args:    cobra.NoArgs,
	}
	cmd.RunE = cellFlags(cmd).printing("origin").withCell(func(ctx context.Context, s *session, _ []string) error {
		return s.transaction(ctx, false, func() error {
			return s.print(ctx, `SELECT version, parent, left(hash, 12) AS hash, restores, origin,
				date_trunc('second', loaded_at) AS loaded_at FROM narugn.logic_history ORDER BY version`)
		})
	})
	return cmd
}

func newLogicStateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state",
		Short: "List State, with what is set aside",
		Long: `List the tables and sequences that outlive a load. Those that the present Logic
does not mark are set aside with their rows: set_aside_by is the version that did it.`,
		Example: `  narugn logic state --format csv`,
		Args:    cobra.NoArgs,
	}
	cell, partial := cellFlags(cmd).printing(""), partialFlag(cmd)
	cmd.RunE = cell.withCell(func(ctx context.Context, s *session, _ []string) error {
		return s.call(ctx, *partial, func() error {
			return s.print(ctx, `SELECT kind, name, set_aside_by, count(*) AS cells, sum(bytes) AS bytes
				FROM narugn.query('SELECT kind, name, set_aside_by, bytes FROM narugn.logic_state')
				  AS (c narugn.cds, kind text, name text, set_aside_by bigint, bytes bigint)
				GROUP BY kind, name, set_aside_by ORDER BY set_aside_by NULLS FIRST, name`)
		})
	})
	return cmd
}

func newLogicDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drop NAME",
		Short:   "Drop a set-aside table or sequence on every cell, for good",
		Long:    `Drop State that is set aside, with its rows. State that the present Logic marks is never dropped.`,
		Example: `  narugn logic drop old_orders`,
		Args:    cobra.ExactArgs(1),
	}
	cell, partial := cellFlags(cmd), partialFlag(cmd)
	cell.output = output{format: rowfmt.Table, cellColumn: "c"} // its sentence names cells as a table does
	cmd.RunE = cell.withCell(func(ctx context.Context, s *session, args []string) error {
		var cells []string
		err := s.call(ctx, *partial, func() error {
			err := s.QueryRow(ctx, `SELECT ARRAY(SELECT c::text FROM narugn.exec_json('SELECT WHERE narugn.drop_set_aside($1)', params => ARRAY[$1]))`,
				args[0]).Scan(&cells)
			if err == nil && len(cells) == 0 {
				return withHint(fmt.Errorf("no State named %q is set aside", args[0]), "'narugn logic state' lists it.")
			}
			return err
		})
		if err != nil && !errors.Is(err, errPartial) {
			return err
		}
		return cmp.Or(s.say("Dropped %s on %s.", args[0], someCells(s.databases, cells)), err)
	})
	return cmd
}
