package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
)

// A statement takes at most so many jobs, and no more results after so many bytes: far below what the protocol can carry.
const (
	maxUpdateJobs  = 2000
	maxInsertBytes = 8 << 20
)

func (t tables) Save(ctx context.Context, changes []*Change) (stale map[uuid.UUID]bool, err error) {
	stale = make(map[uuid.UUID]bool, len(changes))
	for _, change := range changes {
		stale[change.ID] = true
	}
	// Jobs that were submitted together are neighbours in the indexes.
	slices.SortFunc(changes, func(a, b *Change) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	err = t.db.Use(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			var progress, results pgx.Batch
			progress.Queue(byIndex)
			for some := range slices.Chunk(changes, maxUpdateJobs) {
				queueProgress(&progress, some).Query(func(rows pgx.Rows) error {
					var id [16]byte
					_, err := pgx.ForEachRow(rows, []any{&id, nil}, func() error { delete(stale, id); return nil })
					return err
				})
			}
			if err := tx.SendBatch(ctx, &progress).Close(); err != nil {
				return err
			}
			var inserts resultRows
			for _, change := range changes {
				if !stale[change.ID] {
					inserts.add(&results, change)
				}
			}
			if inserts.flush(&results); results.Len() > 0 {
				if err := tx.SendBatch(ctx, &results).Close(); err != nil {
					return err
				}
			}
			return insertLong(ctx, conn, changes, stale)
		})
	})
	return stale, err
}

// column returns one field of each element, for unnest.
func column[E, V any](elements []E, field func(E) V) []V {
	values := make([]V, len(elements))
	for i, element := range elements {
		values[i] = field(element)
	}
	return values
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // these types always encode
	return string(text)
}

// queueProgress returns the ids of the jobs that it updates, and announces those that end.
// Given a join on id, and not ANY, PostgreSQL can walk the whole primary key.
func queueProgress(batch *pgx.Batch, changes []*Change) *pgx.QueuedQuery {
	// A backlog's jobs mostly end alike, so neighbours share one copy of their progress.
	var alike []*Change
	var firsts, lasts []int32
	for i, c := range changes {
		if i == 0 || !c.sameAs(&changes[i-1].Progress) {
			alike, firsts, lasts = append(alike, c), append(firsts, int32(i+1)), append(lasts, 0)
		}
		lasts[len(lasts)-1] = int32(i + 1)
	}
	return batch.Queue(`
		UPDATE narugn.job
		   SET revision = job.revision + 1, state = new.state, logic_version = new.logic_version, logic_hash = new.logic_hash,
		       done = new.done, total = new.total, done_through = new.done_through, handed_out = new.handed_out, open = new.open,
		       cells_at_work = new.cells_at_work, waiting_for = nullif(new.waiting_for, ''), last_error = nullif(new.last_error, 'null'),
		       started_at = coalesce(started_at, CASE WHEN new.state IN ('running', 'done') THEN now() END),
		       ended_at = CASE WHEN new.state NOT IN ('waiting', 'running') THEN now() END
		  FROM unnest($2::bigint[], $3::text[], $4::bigint[], $5::text[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[],
		              $10::text[]::jsonb[], $11::int[], $12::text[], $13::text[]::jsonb[], $14::int[], $15::int[])
		       AS new(revision, state, logic_version, logic_hash, done, total, done_through, handed_out, open, cells_at_work, waiting_for, last_error, first, last)
		 WHERE job.id = ANY (($1::uuid[])[new.first:new.last]) AND job.revision = new.revision
		RETURNING job.id, CASE WHEN ended_at IS NOT NULL THEN pg_notify('narugn_jobs', job.id::text) END`,
		column(changes, func(c *Change) pgtype.UUID { return pgUUID(c.ID) }),
		column(alike, func(c *Change) int64 { return c.Revision }),
		column(alike, func(c *Change) string { return string(c.State) }),
		column(alike, func(c *Change) int64 { return int64(c.LogicVersion) }),
		column(alike, func(c *Change) string { return c.LogicHash }),
		column(alike, func(c *Change) int64 { return c.Done }),
		column(alike, func(c *Change) int64 { return c.Total }),
		column(alike, func(c *Change) int64 { return c.DoneThrough }),
		column(alike, func(c *Change) int64 { return c.HandedOut }),
		column(alike, func(c *Change) string { return jsonText(c.Open) }),
		column(alike, func(c *Change) int32 { return int32(c.CellsAtWork) }),
		column(alike, func(c *Change) string { return c.WaitingFor }),
		column(alike, func(c *Change) string { return jsonText(c.LastError) }),
		firsts, lasts)
}

// sameAs may say no of two that have open segments or errors, even if those are equal.
func (p *Progress) sameAs(other *Progress) bool {
	return p.Revision == other.Revision && p.State == other.State && p.LogicVersion == other.LogicVersion && p.LogicHash == other.LogicHash &&
		p.Done == other.Done && p.Total == other.Total && p.DoneThrough == other.DoneThrough && p.HandedOut == other.HandedOut &&
		len(p.Open)+len(other.Open) == 0 && p.CellsAtWork == other.CellsAtWork && p.WaitingFor == other.WaitingFor && p.LastError == other.LastError
}

// pgUUID spares the driver from printing and parsing each id.
func pgUUID(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

// resultRows gathers the results of any jobs for one INSERT.
type resultRows struct {
	jobs             []pgtype.UUID
	segments         []int64
	xs, ys, attempts []int32
	errors, outputs  []string
	bytes            int
}

func (rows *resultRows) add(batch *pgx.Batch, change *Change) {
	var replaced []grid.Coord
	for _, r := range change.Results {
		if change.Kind == KindEach && !slices.Contains(replaced, r.Cell) {
			replaced = append(replaced, r.Cell)
			batch.Queue(`DELETE FROM narugn.job_result WHERE job = $1 AND segment >= $2 AND x = $3 AND y = $4`, change.ID, r.Segment, r.Cell.X, r.Cell.Y)
		}
		if r.Long != nil {
			continue
		}
		rows.jobs, rows.segments = append(rows.jobs, pgUUID(change.ID)), append(rows.segments, r.Segment)
		rows.xs, rows.ys, rows.attempts = append(rows.xs, r.Cell.X), append(rows.ys, r.Cell.Y), append(rows.attempts, int32(r.Attempts))
		rows.errors, rows.outputs = append(rows.errors, r.LastError), append(rows.outputs, r.Output)
		if rows.bytes += resultOverhead + len(r.Output) + len(r.LastError); rows.bytes >= maxInsertBytes {
			rows.flush(batch)
		}
	}
}

func (rows *resultRows) flush(batch *pgx.Batch) {
	if len(rows.jobs) > 0 {
		batch.Queue(`
			INSERT INTO narugn.job_result (job, segment, x, y, attempts, last_error, output)
			SELECT unnest($1::uuid[]), unnest($2::bigint[]), unnest($3::int[]), unnest($4::int[]), unnest($5::int[]),
			       nullif(unnest($6::text[]), ''), unnest($7::text[])::text[]`,
			rows.jobs, rows.segments, rows.xs, rows.ys, rows.attempts, rows.errors, rows.outputs)
	}
	*rows = resultRows{}
}
