package jobs

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// maxSegmentRows bounds one answer of job_segments, which PostgreSQL gathers whole before it applies a LIMIT.
	maxSegmentRows = 10_000_000
	beginSnapshot  = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
)

func (r *request) status(ctx context.Context) error {
	return r.db.Use(ctx, func(conn *pgx.Conn) error {
		return r.send(ctx, conn, `SELECT to_json(job) FROM narugn._job_status AS job WHERE id = $1`, r.id)
	})
}

func (r *request) list(ctx context.Context) error {
	return r.inTransaction(ctx, beginSnapshot, func(conn *pgx.Conn) error {
		return r.send(ctx, conn, `SELECT to_json(status) FROM narugn._job_status AS status JOIN narugn.job USING (id) WHERE $1 OR NOT admin AND job.submitted_by = $2`,
			r.asked.Asker.Rights == caller.Admin, r.asked.Asker.Role)
	})
}

// rangeFinishedSQL says whether the segments from $2 to $3 have all finished. Of a KindEach job none counts as handed out.
const rangeFinishedSQL = `SELECT $3 <= handed_out AND NOT EXISTS (
	SELECT FROM jsonb_to_recordset(open) AS o(first bigint, last bigint) WHERE first <= $3 AND last >= $2) FROM narugn.job WHERE id = $1`

func (r *request) results(ctx context.Context) error {
	first, last := r.bounds()
	return r.inTransaction(ctx, beginSnapshot, func(conn *pgx.Conn) error {
		// Read again, so that the verdict and the rows come from one snapshot.
		if err := r.readJob(ctx, conn); err != nil {
			return err
		}
		if r.job.State != Done && last > r.job.DoneThrough {
			var finished bool
			err := conn.QueryRow(ctx, rangeFinishedSQL, r.id, first, last).Scan(&finished)
			if err == nil && !finished {
				err = r.warnOrRefuse()
			}
			if err != nil {
				return err
			}
		}
		return r.send(ctx, conn, `
			SELECT segment, ROW(x, y), generate_series(1, cardinality(output)), unnest(output)
			  FROM narugn.job_result WHERE job = $1 AND segment BETWEEN $2 AND $3 ORDER BY segment, x, y`, r.id, first, last)
	})
}

// warnOrRefuse keeps the results of an unfinished job from passing for whole.
func (r *request) warnOrRefuse() error {
	fault := grid.Faultf(grid.CodeNotReady, "the results of job %v are incomplete: its state is %s, with %d of %d done", r.id, r.job.State, r.job.Done, r.job.Total)
	fault.Detail = r.job.LastError.GetMessage()
	if !r.asked.Partial {
		return fault.WithHint("job_wait waits for a job, and job_retry resumes one. SET narugn.partial = on or --partial returns the segments that have finished.")
	}
	fault.Code, fault.Severity = "01000", "WARNING"
	return r.rows.Notice(fault)
}

func (r *request) segments(ctx context.Context) error {
	first, last := r.bounds()
	if r.job.Kind != KindEach && min(last, r.job.Total)-first >= maxSegmentRows {
		return grid.Faultf(grid.CodeLimit, "job %v has %d segments, and job_segments lists at most %d at a time", r.id, r.job.Total, maxSegmentRows).
			WithHint("Give it from_segment and to_segment.")
	}
	return r.inTransaction(ctx, beginSnapshot, func(conn *pgx.Conn) error {
		return r.send(ctx, conn, `
			WITH job AS (SELECT * FROM narugn.job WHERE id = $1),
			unfinished AS (
			    SELECT o.* FROM job, jsonb_to_recordset(open) AS o(first bigint, last bigint, state text, x int, y int, attempts int, error text)
			     WHERE o.state <> 'done'
			    UNION ALL
			    SELECT handed_out + 1, total, 'waiting', NULL, NULL, 0, NULL FROM job WHERE kind <> 'each'
			),
			segments AS (
			    SELECT segment, 'done' AS state, x, y, attempts, last_error FROM narugn.job_result WHERE job = $1 AND segment BETWEEN $2 AND $3
			    UNION ALL
			    SELECT generate_series(greatest(first, $2), least(last, $3)), state, x, y, attempts + (state = 'running')::int, error FROM unfinished
			)
			SELECT segment, job.lo + (segment - 1)::numeric * segment_size, least(job.hi, job.lo + segment::numeric * segment_size - 1),
			       CASE WHEN job.state IN ('failed', 'cancelled') AND s.state IN ('waiting', 'running') THEN 'cancelled' ELSE s.state END,
			       CASE WHEN x IS NOT NULL THEN ROW(x, y) END, s.attempts, s.last_error
			  FROM segments AS s, job ORDER BY segment, x, y`, r.id, first, last)
	})
}

// send streams a query's rows to the caller.
func (r *request) send(ctx context.Context, conn *pgx.Conn, sql string, args ...any) error {
	params := make([]string, len(args))
	for i, arg := range args {
		params[i] = fmt.Sprint(arg)
	}
	r.rows.Crowd = &rpc.Crowd{Waiting: func() bool { return r.db.PoolUse().Waiting > 0 }}
	if err := postgres.Exchange(ctx, conn, postgres.Text(sql, params...), r.rows); err != nil {
		return err
	}
	return r.rows.Flush()
}
