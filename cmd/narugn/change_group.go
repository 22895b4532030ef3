package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func init() { register(groupCalls, newChangeCommand()) }

func newChangeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "change",
		Short: "List the writes made through Narugn, and settle those that a fault has left unfinished",
		Long: `A change ends on all its cells or on none, and cells finish it by themselves after a
fault. A cell waits for an admin only if running the change again could destroy newer
data, or if the cell that decided it is gone for good.`,
	}
	cmd.AddCommand(newChangeListCommand(),
		newSettleCommand("finish", "Commit a change on the cells that wait for an admin",
			`Commit a change on the cells that have not finished it. A cell that lost its transaction
runs the statements again, on the rows that it has now.`),
		newSettleCommand("abandon", "Leave the cells that wait for an admin without a change",
			`Let the cells that have not finished a change serve calls again without it. Cells that
have committed it keep it, so they may differ from now on.`))
	return cmd
}

func checkChangeID(_ *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		_, err = commit.ParseID(args[0])
	}
	return err
}

func newChangeListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [ID]",
		Short: "List who has changed what, or say what became of one change",
		Long: `List the newest writes made through Narugn, from any cell: calls of exec, writes through the
grid port, loads of Logic, migrations, jobs and configuration. A user sees only their own.
Given an id, say what became of that change, and why it is unfinished if it is.`,
		Example: `  narugn change list --limit 20
  narugn change list --unfinished
  narugn change list 019b7e2c41d0a1b2c3d4e5f601234567`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           checkChangeID,
	}
	unfinished := cmd.Flags().Bool("unfinished", false, "list only the changes that some cell has not finished, with the reasons")
	limit := cmd.Flags().Uint32("limit", 100, "list the newest `N`; 0 lists all that the cells keep")
	cmd.RunE = cellFlags(cmd).printing("").withCell(func(ctx context.Context, s *session, args []string) error {
		if len(args) == 0 && !*unfinished {
			return s.print(ctx, `SELECT id, date_trunc('second', at) AS at, role, kind, sql, target, state, array_to_string(waiting_for, ' ') AS waiting_for
				FROM narugn.latest_changes(nullif($1::bigint, 0)) ORDER BY id`, fmt.Sprint(*limit))
		}
		return s.print(ctx, `SELECT change AS id, date_trunc('second', at) AS at, role, kind, sql, target, state, array_to_string(waiting_for, ' ') AS waiting_for, needs_admin, reason
			FROM narugn.unfinished_changes(nullif($1, ''))`, strings.Join(args, ""))
	})
	return cmd
}

func newSettleCommand(verb, short, long string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " ID", Short: short, Long: long,
		Example:           "  narugn change " + verb + " 019b7e2c41d0a1b2c3d4e5f601234567",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           checkChangeID,
	}
	cmd.RunE = cellFlags(cmd).printing("c").withCell(func(ctx context.Context, s *session, args []string) error {
		if err := s.readDatabases(ctx); err != nil {
			return err
		}
		return s.print(ctx, `SELECT * FROM narugn.`+verb+`_change($1) ORDER BY c`, args[0])
	})
	return cmd
}

// describeUnfinished returns a line for each change that some cell has not finished.
func describeUnfinished(ctx context.Context, s *session) (string, error) {
	var text strings.Builder
	var id, state, cells string
	var needsAdmin bool
	rows, _ := s.Query(ctx, `SELECT change, replace(state, '_', ' '), array_to_string(waiting_for, ', '), needs_admin FROM narugn.unfinished_changes()`) // the error comes with the rows
	_, err := pgx.ForEachRow(rows, []any{&id, &state, &cells, &needsAdmin}, func() error {
		line := fmt.Sprintf("Change %s is %s on %s.", id, state, cells)
		if needsAdmin {
			line += " It waits for 'narugn change finish' or 'narugn change abandon'."
		}
		text.WriteString(rowfmt.Printable(line) + "\n")
		return nil
	})
	return text.String(), err
}
