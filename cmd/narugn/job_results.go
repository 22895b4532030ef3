package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func newJobResultsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "results ID",
		Short: "Print a job's rows in segment order",
		Example: `  narugn job results "$id" --format csv > results.csv
  narugn job results "$id" --follow`,
	}
	follow := cmd.Flags().Bool("follow", false, "print segments in order as they finish, until the job ends")
	partial := cmd.Flags().Bool("partial", false, "print what an unfinished job has so far, and exit with status 3")
	cmd.MarkFlagsMutuallyExclusive("follow", "partial")
	return onJob(cellFlags(cmd).printing("c"), func(ctx context.Context, s *session, id string) error {
		if *follow {
			return followResults(ctx, s, id)
		}
		before, err := readJobProgress(ctx, s, id)
		if err != nil {
			return err
		}
		err = s.transaction(ctx, *partial, func() error {
			return s.print(ctx, `SELECT * FROM narugn.job_results($1)`, id)
		})
		if err == nil && *partial && before.State != "done" {
			return errPartial
		}
		return err
	})
}

func followResults(ctx context.Context, s *session, id string) error {
	out := s.newWriter([]rowfmt.Column{
		{Name: "segment", Type: pgtype.Int8OID}, {Name: "c"}, {Name: "z", Type: pgtype.Int8OID}, {Name: "output"},
	})
	var printed, count int64
	err := watchJob(ctx, s, id, func(progress jobProgress) error {
		if progress.DoneThrough <= printed {
			return nil
		}
		if err := s.readDatabases(ctx); err != nil { // cells can join a job
			return err
		}
		rows, err := s.Query(ctx, `SELECT * FROM narugn.job_results($1, $2, $3)`, id, printed+1, progress.DoneThrough)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := out.Row(rows.RawValues()); err != nil {
				return err
			}
			count++
		}
		if err := rows.Err(); err != nil {
			return err
		}
		printed = progress.DoneThrough
		return out.Flush()
	})
	if err == nil {
		err = requireAllPrinted(ctx, s, id, count)
	}
	if err != nil {
		return errors.Join(err, out.Flush())
	}
	return out.Close()
}

// requireAllPrinted catches a job_each that gained or lost batches before those that had been printed.
func requireAllPrinted(ctx context.Context, s *session, id string, printed int64) error {
	var total int64
	err := s.QueryRow(ctx, `SELECT CASE kind WHEN 'each' THEN (SELECT count(*) FROM narugn.job_results($1)) ELSE $2 END
		FROM narugn.job_status($1)`, id, printed).Scan(&total)
	if err != nil || total == printed {
		return err
	}
	return withHint(fmt.Errorf("the job has %d rows and %d were printed, because a cell joined it or was restored meanwhile", total, printed),
		"The job is done. Print them all with 'narugn job results "+id+"'.")
}
