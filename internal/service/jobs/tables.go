package jobs

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/database"
)

// maxInsertBytes is where a statement takes no more results, far below what the protocol can carry.
const maxInsertBytes = 8 << 20

// tables is the [Store] in the cell's database.
type tables struct{ db *database.DB }

func (t tables) Active(ctx context.Context, known []uuid.UUID) (jobs []Job, err error) {
	err = t.db.Use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT id, kind, task, is_logic, lo, hi, segment_size, payload::text, largest_item, coalesce(target, ''),
			       min_cells, coalesce(max_cells, 0), attempts, coalesce(timeout, '0'), pause, admin, settings,
			       revision, state, logic_version, logic_hash, done, total, done_through, handed_out, open, cells_at_work,
			       coalesce(waiting_for, ''), last_error
			  FROM narugn.job
			 WHERE state IN ('waiting', 'running') AND id NOT IN (SELECT unnest($1::uuid[]))
			 ORDER BY submitted_at`, known) // the error comes with the rows
		jobs, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Job])
		return err
	})
	return jobs, err
}

func (t tables) Payloads(ctx context.Context, id uuid.UUID, first, last int64) (payloads []string, err error) {
	err = t.db.Use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT array_prepend(item, payload)::text
			  FROM narugn.job, generate_series($2::bigint, $3::bigint) AS wanted,
			       LATERAL (SELECT item FROM narugn.job_item WHERE job = id AND segment = wanted) AS found
			 WHERE id = $1 ORDER BY wanted`, id, first, last) // the error comes with the rows
		payloads, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	if err == nil && int64(len(payloads)) != last-first+1 {
		err = noSuchJob(id)
	}
	return payloads, err
}

func (t tables) Save(ctx context.Context, changes []*Change) (stale []uuid.UUID, err error) {
	err = t.db.Use(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			var progress, results pgx.Batch
			for _, change := range changes {
				queueProgress(&progress, change).Exec(func(tag pgconn.CommandTag) error {
					if tag.RowsAffected() == 0 {
						stale = append(stale, change.ID)
					} else {
						queueResults(&results, change)
					}
					return nil
				})
			}
			if err := tx.SendBatch(ctx, &progress).Close(); err != nil || results.Len() == 0 {
				return err
			}
			return tx.SendBatch(ctx, &results).Close()
		})
	})
	return stale, err
}

func queueProgress(batch *pgx.Batch, c *Change) *pgx.QueuedQuery {
	return batch.Queue(`
		UPDATE narugn.job
		   SET revision = revision + 1, state = $3, logic_version = $4, done = $5, total = $6, done_through = $7,
		       handed_out = $8, open = $9, cells_at_work = $10, waiting_for = nullif($11, ''), last_error = $12,
		       started_at = coalesce(started_at, CASE WHEN $3 IN ('running', 'done') THEN now() END),
		       ended_at = CASE WHEN $13 THEN now() END, logic_hash = $14
		 WHERE id = $1 AND revision = $2`,
		c.ID, c.Revision, c.State, c.LogicVersion, c.Done, c.Total, c.DoneThrough,
		c.HandedOut, c.Open, c.CellsAtWork, c.WaitingFor, c.LastError, c.State.ended(), c.LogicHash)
}

func queueResults(batch *pgx.Batch, change *Change) {
	if change.Kind == KindEach {
		var replaced []grid.Coord
		for _, r := range change.Results {
			if !slices.Contains(replaced, r.Cell) {
				replaced = append(replaced, r.Cell)
				batch.Queue(`DELETE FROM narugn.job_result WHERE job = $1 AND segment >= $2 AND x = $3 AND y = $4`,
					change.ID, r.Segment, r.Cell.X, r.Cell.Y)
			}
		}
	}
	for rest := change.Results; len(rest) > 0; {
		var segments []int64
		var xs, ys, attempts []int32
		var errs, outputs []string
		for size := 0; len(rest) > 0 && size < maxInsertBytes; rest = rest[1:] {
			r := rest[0]
			segments, xs, ys = append(segments, r.Segment), append(xs, r.Cell.X), append(ys, r.Cell.Y)
			attempts, errs, outputs = append(attempts, int32(r.Attempts)), append(errs, r.LastError), append(outputs, r.Output)
			size += len(r.Output) + len(r.LastError)
		}
		batch.Queue(`
			INSERT INTO narugn.job_result (job, segment, x, y, attempts, last_error, output)
			SELECT $1, unnest($2::bigint[]), unnest($3::int[]), unnest($4::int[]), unnest($5::int[]),
			       nullif(unnest($6::text[]), ''), unnest($7::text[])::text[]`,
			change.ID, segments, xs, ys, attempts, errs, outputs)
	}
	if change.State.ended() {
		batch.Queue(notifyEnd, []uuid.UUID{change.ID})
	}
}

// notifyEnd announces the end of the jobs in $1.
const notifyEnd = `SELECT pg_notify('narugn_jobs', id::text) FROM unnest($1::uuid[]) AS id`
