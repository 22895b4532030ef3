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
		newJobListCommand(), newJobCancelCommand(), newJobRetryCommand(), newJobDeleteCommand())
	return cmd
}

// onJob completes a command whose one argument is a job's id.
func onJob(cell *locator, run func(ctx context.Context, s *session, id string) error) *cobra.Command {
	cmd := cell.cmd
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error {
		if uuid.Validate(args[0]) != nil {
			return usagef("%q is not a job's id; 'narugn job list' shows them", args[0])
		}
		return nil
	})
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
		Use:     "delete ID",
		Short:   "Stop a job and remove it with its results",
		Example: `  narugn job delete "$id"`,
	}
	return onJob(cellFlags(cmd), func(ctx context.Context, s *session, id string) error {
		_, err := s.Exec(ctx, `SELECT narugn.job_delete($1)`, id)
		return err
	})
}
