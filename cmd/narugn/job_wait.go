package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/base/backoff"
)

// jobWaiter waits for a job if the command was given --wait.
type jobWaiter func(ctx context.Context, s *session, id string) error

func waitFlag(cmd *cobra.Command) jobWaiter {
	wait := cmd.Flags().Bool("wait", false, "show progress until the job ends, and exit with status 1 unless it succeeds")
	return func(ctx context.Context, s *session, id string) error {
		if !*wait {
			return nil
		}
		bar := jobBar{out: os.Stderr}
		defer bar.close()
		return watchJob(ctx, s, id, bar.show)
	}
}

// jobProgress is the part of a job's status that changes.
type jobProgress struct {
	State                    string
	Done, Total, DoneThrough int64
	Cells                    int
	WaitingFor               string
}

func (p jobProgress) ended() bool {
	return p.State == "done" || p.State == "failed" || p.State == "cancelled"
}

func readJobProgress(ctx context.Context, s *session, id string) (jobProgress, error) {
	rows, _ := s.Query(ctx, `SELECT state, segments_done, segments_total, done_through, cells_at_work, coalesce(waiting_for, '')
		FROM narugn.job_status($1)`, id) // the error comes with the rows
	return pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[jobProgress])
}

// watchJob calls show with a job's progress until the job ends, and returns the job's failure.
// Like the job, it waits out the time that the job's home is down.
func watchJob(ctx context.Context, s *session, id string, show func(jobProgress) error) error {
	var progress jobProgress
	for range (backoff.Policy{First: 5 * time.Millisecond, Longest: 200 * time.Millisecond}).Tries(ctx) {
		latest, err := readJobProgress(ctx, s, id)
		if err == nil {
			progress = latest
			err = show(progress)
		}
		if lostContact(err) {
			progress.WaitingFor, progress.DoneThrough = "its home to answer", 0
			err = show(progress)
		} else if err == nil && progress.ended() {
			_, err := s.Exec(ctx, `SELECT narugn.job_wait($1)`, id)
			return err
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return withHint(errors.New("stopped waiting; the job goes on"), "To stop it, run 'narugn job cancel "+id+"'.")
}
