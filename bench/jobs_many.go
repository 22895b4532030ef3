package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

func (f *fleet) compareManyJobs(ctx context.Context) error {
	const title = "many jobs of one segment, submitted in batches"
	if !f.lab.only.MatchString(title) {
		return nil
	}
	river, err := f.river(ctx, *manyJobs)
	if err != nil {
		return err
	}
	return f.lab.compare(ctx, title, river,
		f.manyJobs("Narugn, job_submit_many", `SELECT count(*) FROM job_submit_many('square_item', ARRAY(SELECT generate_series($1::int, $2::int)::text))`),
		f.manyJobs("Narugn, job_submit for each", `SELECT count(job_submit('square', n, n)) FROM generate_series($1::int, $2::int) AS n`))
}

// manyJobs times the jobs from the first submission until all have ended. The statement submits those from $1 to $2.
func (f *fleet) manyJobs(name, submit string) contender {
	c := f.withPeakMemory(name, func(ctx context.Context) (time.Duration, error) {
		home := f.cells[0].url
		if _, err := (&jobRun{fleet: f, submit: "job_submit('sleep', 1, 36, 1, '{0.05}')"}).complete(ctx); err != nil {
			return 0, err
		}
		if err := run(ctx, home, "TRUNCATE narugn.job, narugn.job_result"); err != nil { // as River starts with an empty table
			return 0, err
		}
		conn, err := pgx.Connect(ctx, home)
		if err != nil {
			return 0, err
		}
		defer conn.Close(ctx)
		ended := 0
		took, err := timed(func() error {
			_, err := conn.Exec(ctx, "LISTEN narugn_jobs")
			for first := 1; first <= *manyJobs && err == nil; first += jobsPerBatch {
				_, err = conn.Exec(ctx, submit, first, min(first+jobsPerBatch-1, *manyJobs))
			}
			for ; ended < *manyJobs && err == nil; ended++ {
				_, err = conn.WaitForNotification(ctx)
			}
			return err
		})
		return took / time.Duration(*manyJobs), err
	})
	c.answer = func(ctx context.Context) (string, error) {
		return scalar(ctx, f.cells[0].url, `SELECT string_agg(output[1], E'\n' ORDER BY submitted_at) FROM narugn.job JOIN narugn.job_result ON job = id`)
	}
	return c
}

// timeStart reads both times from the server's clock: that of the submission, and that at which the task began.
func (f *fleet) timeStart(ctx context.Context) error {
	const jobs = 21
	return f.lab.compare(ctx, "from submitting one job on an idle grid until it starts", contender{
		name: fmt.Sprint("Narugn, the median of ", jobs),
		measure: func(ctx context.Context) (time.Duration, error) {
			conn, err := pgx.Connect(ctx, f.cells[0].url)
			if err != nil {
				return 0, err
			}
			defer conn.Close(ctx)
			delays := make([]time.Duration, jobs)
			for i := range delays {
				time.Sleep(100 * time.Millisecond)
				var id string
				if err := conn.QueryRow(ctx, "SELECT job_submit('clock', 1, 1)").Scan(&id); err != nil {
					return 0, err
				}
				if _, err := conn.Exec(ctx, "SELECT job_wait($1)", id); err != nil {
					return 0, err
				}
				err := conn.QueryRow(ctx, "SELECT output::timestamptz - submitted_at FROM job_results($1), job_status($1)", id).Scan(&delays[i])
				if err != nil {
					return 0, err
				}
			}
			return median(delays), nil
		},
	})
}
