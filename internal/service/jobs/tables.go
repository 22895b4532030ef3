package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"

	"github.com/google/uuid"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
)

// tables is the [Store] in the cell's database.
type tables struct{ db *database.DB }

// byIndex keeps a transaction to look-ups by index. The tables grow and shrink faster than their statistics follow,
// and a plan that reads a whole table for each few jobs would take time quadratic in a backlog.
const byIndex = `SELECT set_config(name, 'off', true) FROM unnest('{enable_seqscan,enable_hashjoin,enable_mergejoin,jit}'::text[]) AS name`

// activeSQL takes a snapshot as its watermark, since transactions commit in any order.
// It stops at the transaction $2, because a dump can bring ids that this server has yet to reach.
// Each span is looked up by itself: given an OR, PostgreSQL can read every active job.
const activeSQL = `
	SELECT id, kind, task, is_logic, lo, hi, segment_size, payload::text, largest_item, coalesce(target, ''),
	       min_cells, coalesce(max_cells, 0), attempts, coalesce(timeout, '0'), pause, admin, settings, submitted_by, coalesce(home_id::text, ''),
	       revision, state, logic_version, logic_hash, done, total, done_through, handed_out, nullif(open, '[]'), cells_at_work,
	       coalesce(waiting_for, ''), last_error
	  FROM (SELECT pg_snapshot_xmax($1::text::pg_snapshot), $2::text::xid8
	        UNION ALL SELECT xid, xid FROM pg_snapshot_xip($1::text::pg_snapshot) AS xid) AS span(first, last),
	       LATERAL (SELECT * FROM narugn.job WHERE state IN ('waiting', 'running') AND queued_in BETWEEN first AND last OFFSET 0) AS job
	 ORDER BY submitted_at, lo`

func (t tables) Active(ctx context.Context, after Watermark) (jobs []*Job, next Watermark, err error) {
	err = t.db.Use(ctx, func(conn *pgx.Conn) error {
		var upTo string
		if err := conn.QueryRow(ctx, `SELECT now::text, pg_snapshot_xmax(now)::text FROM pg_current_snapshot() AS now`).Scan(&next, &upTo); err != nil {
			return err
		}
		if after == "" {
			after, upTo = "1:1:", strconv.FormatUint(math.MaxUint64, 10)
		}
		jobs, err = readJobs(ctx, conn, after, upTo)
		return err
	})
	return jobs, next, err
}

func readJobs(ctx context.Context, conn *pgx.Conn, after Watermark, upTo string) (jobs []*Job, err error) {
	var j Job
	var settings, lastSettings []byte
	var batch pgx.Batch
	batch.Queue(byIndex)
	batch.Queue(activeSQL, after, upTo).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{
			(*[16]byte)(&j.ID), (*string)(&j.Kind), &j.Task, &j.IsLogic, &j.Lo, &j.Hi, &j.Size, &j.Payload, &j.LargestItem, &j.Target,
			&j.MinCells, &j.MaxCells, &j.Attempts, &j.Timeout, &j.Pause, &j.Admin, &settings, &j.SubmittedBy, &j.HomeID,
			&j.Revision, (*string)(&j.State), &j.LogicVersion, &j.LogicHash, &j.Done, &j.Total, &j.DoneThrough, &j.HandedOut, &j.Open, &j.CellsAtWork,
			&j.WaitingFor, &j.LastError,
		}, func() (err error) {
			if !bytes.Equal(settings, lastSettings) { // a backlog shares one map, which is most of a job's size
				j.Settings, lastSettings = nil, settings
				err = json.Unmarshal(settings, &j.Settings)
			}
			jobs = append(jobs, new(j))
			j.Open, j.LastError = nil, nil
			return err
		})
		return err
	})
	err = conn.SendBatch(ctx, &batch).Close()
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
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.SeverityUnlocalized == "ERROR" {
			return unreadableError{grid.AsFault(postgres.Fault(pgErr))}
		}
		if err == nil && int64(len(payloads)) != last-first+1 {
			return unreadableError{grid.Faultf(pgerrcode.DataCorrupted, "narugn.job_item lacks some of the items from %d to %d", first, last).
				WithHint("Something else has changed that table. Submit the items again in a new job.")}
		}
		return err
	})
	return payloads, err
}
