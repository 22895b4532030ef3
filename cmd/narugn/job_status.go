package main

import (
	"context"

	"github.com/spf13/cobra"
)

const jobSummary = `id, home, task, state, segments_done, segments_total, cells_at_work,
	date_trunc('second', submitted_at) AS submitted_at, waiting_for, last_error`

func newJobStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status ID",
		Short: "Show how far a job has come",
		Example: `  narugn job status "$id" --wait
  narugn job status "$id" --segments`,
	}
	segments := cmd.Flags().Bool("segments", false, "list its segments instead")
	wait := waitFlag(cmd)
	return onJob(cellFlags(cmd).printing("home"), func(ctx context.Context, s *session, id string) error {
		if err := wait(ctx, s, id); err != nil {
			return err
		}
		sql := `SELECT ` + jobSummary + ` FROM narugn.job_status($1)`
		if *segments {
			sql, s.cellColumn = `SELECT * FROM narugn.job_segments($1)`, "c"
		}
		return s.transaction(ctx, false, func() error { return s.print(ctx, sql, id) })
	})
}

func newJobListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the jobs of every cell, oldest first",
		Args:    cobra.NoArgs,
		Example: `  narugn job list --format json`,
	}
	cmd.RunE = cellFlags(cmd).printing("home").withCell(func(ctx context.Context, s *session, _ []string) error {
		return s.call(ctx, true, func() error {
			return s.print(ctx, `SELECT `+jobSummary+` FROM narugn.jobs ORDER BY jobs.submitted_at, id`)
		})
	})
	return cmd
}
