package main

import (
	"context"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
)

func init() { register(groupWork, newJobCommand()) }

func newJobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "job",
		Short: "Submit and follow batch jobs",
		Long: `A job is cut into segments that go to whichever cells are free. It outlives the
command that submits it, and any cell can follow it.`,
	}
	cmd.AddCommand(newJobSubmitCommand(), newJobEachCommand(), newJobStatusCommand(), newJobResultsCommand(),
		newJobListCommand(), newJobCancelCommand(), newJobRetryCommand(), newJobDeleteCommand(), newJobRetentionCommand())
	return cmd
}

func jobIDs(_ *cobra.Command, args []string) error {
	for _, id := range args {
		if uuid.Validate(id) != nil {
			return usagef("%q is not a job's id; 'narugn job list' shows them", id)
		}
	}
	return nil
}

// onJob completes a command whose one argument is a job's id.
func onJob(cell *locator, run func(ctx context.Context, s *session, id string) error) *cobra.Command {
	cmd := cell.cmd
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), jobIDs)
	cmd.RunE = cell.withCell(func(ctx context.Context, s *session, args []string) error {
		return run(ctx, s, args[0])
	})
	return cmd
}

func newJobCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel ID",
		Short:   "Stop a job's segments on every cell",
		Example: `  narugn job cancel "$id"`,
	}
	return onJob(cellFlags(cmd), func(ctx context.Context, s *session, id string) error {
		_, err := s.Exec(ctx, `SELECT narugn.job_cancel($1)`, id)
		return err
	})
}

func newJobRetryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry ID",
		Short:   "Resume a failed or cancelled job, keeping its finished segments",
		Example: `  narugn job retry "$id" --wait`,
	}
	wait := waitFlag(cmd)
	return onJob(cellFlags(cmd), func(ctx context.Context, s *session, id string) error {
		if _, err := s.Exec(ctx, `SELECT narugn.job_retry($1)`, id); err != nil {
			return err
		}
		return wait(ctx, s, id)
	})
}

func newJobDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete ID...",
		Short:   "Stop jobs and remove them with their results",
		Args:    cobra.MatchAll(cobra.MinimumNArgs(1), jobIDs),
		Example: `  narugn job delete "$id"`,
	}
	cmd.RunE = cellFlags(cmd).withCell(func(ctx context.Context, s *session, ids []string) (err error) {
		if len(ids) == 1 {
			_, err = s.Exec(ctx, `SELECT narugn.job_delete($1)`, ids[0])
		} else {
			_, err = s.Exec(ctx, `SELECT narugn.job_delete(VARIADIC $1::text[]::uuid[])`, ids)
		}
		return err
	})
	return cmd
}

func newJobRetentionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retention [INTERVAL | forever]",
		Short: "Show or set how long the cells keep jobs that have ended",
		Long: `Jobs stay until they are deleted, unless an admin gives a time here. INTERVAL is
written as in PostgreSQL, where '1m' is a minute, and is at least 10 minutes.`,
		Args: cobra.MaximumNArgs(1),
		Example: `  narugn job retention
  narugn job retention '30 days'`,
	}
	cmd.RunE = cellFlags(cmd).printing("c").withCell(func(ctx context.Context, s *session, args []string) error {
		return s.call(ctx, len(args) == 0, func() error {
			if len(args) > 0 {
				if _, err := s.Exec(ctx, `SELECT narugn.set_job_retention(nullif($1::text, 'forever'))`, args[0]); err != nil {
					return err
				}
			}
			return s.print(ctx, `SELECT c, coalesce(keep::text, 'forever') AS keep FROM narugn.job_retention()`)
		})
	})
	return cmd
}
