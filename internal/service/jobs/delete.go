package jobs

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

// maxDeleteJobs bounds the jobs of one request to a home, and of one transaction there.
const maxDeleteJobs = 5000

// Refs names any number of jobs.
type Refs struct {
	// Seen are those that the caller's transaction sees in its own cell's database.
	Seen   []uuid.UUID `json:"seen"`
	Others []uuid.UUID `json:"others"`
}

type deleteRequest struct {
	IDs   []uuid.UUID
	Asker caller.Identity
}

// DeleteMany stops and removes jobs, wherever their homes are. It warns of those that do not exist,
// so that a call which has failed half way can be made again.
func (s *Service) DeleteMany(ctx context.Context, c caller.Caller, jobs Refs, sink rpc.NoticeSink) error {
	m := s.node.Map()
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	homes, byHome := homesOf(m), map[grid.Coord][]uuid.UUID{m.Self.At: jobs.Seen}
	for _, id := range jobs.Others {
		home, found := homes[markOf(id)]
		if !found {
			home = m.Self.At
		}
		byHome[home] = append(byHome[home], id)
	}
	var missing []uuid.UUID
	for _, home := range slices.SortedFunc(maps.Keys(byHome), grid.Coord.Compare) {
		for ids := range slices.Chunk(byHome[home], maxDeleteJobs) {
			answer := deleteOp.Ask(ctx, s.node, []grid.Coord{home}, deleteRequest{ids, c.Identity})[0]
			if ctx.Err() != nil {
				return errCutShort
			}
			if answer.Outcome != grid.OK {
				return homeFault(m, ids[0], answer.Report)
			}
			missing = append(missing, answer.Value...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	warning := grid.Faultf("01000", "skipped %d of the ids, such as %v: there is no such job", len(missing), missing[0])
	warning.Severity = "WARNING"
	return sink.Notice(warning)
}

// serveDelete returns the jobs that do not exist.
func (s *Service) serveDelete(ctx context.Context, _ *grid.Task, asked deleteRequest) ([]uuid.UUID, error) {
	others, err := selectIDs(ctx, s.db, `SELECT id FROM narugn.job WHERE id = ANY ($1) AND NOT ($2 OR NOT admin AND submitted_by = $3)`,
		column(asked.IDs, pgUUID), asked.Asker.Rights == caller.Admin, asked.Asker.Role)
	if err != nil {
		return nil, requestFault(err)
	}
	if len(others) > 0 {
		return nil, othersJob(others[0])
	}
	missing, err := missingJobs(ctx, s.db, asked.IDs)
	if err == nil {
		err = s.deleteJobs(ctx, asked.IDs)
	}
	return missing, requestFault(err)
}

func missingJobs(ctx context.Context, db *database.DB, ids []uuid.UUID) ([]uuid.UUID, error) {
	return selectIDs(ctx, db, `SELECT asked FROM unnest($1::uuid[]) AS asked WHERE NOT EXISTS (SELECT FROM narugn.job WHERE id = asked)`, column(ids, pgUUID))
}

func selectIDs(ctx context.Context, db *database.DB, sql string, args ...any) (ids []uuid.UUID, err error) {
	var batch pgx.Batch
	batch.Queue(byIndex)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		ids, err = pgx.CollectRows(rows, pgx.RowTo[uuid.UUID])
		return err
	})
	err = db.Use(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
	return ids, err
}

func (s *Service) deleteJobs(ctx context.Context, ids []uuid.UUID) error {
	if err := s.home.cancel(ctx, ids...); err != nil {
		return err
	}
	return s.deleteWhere(ctx, `id = ANY ($1)`, column(ids, pgUUID))
}

// deleteWhere removes the jobs that meet a condition, with all that belongs to them.
func (s *Service) deleteWhere(ctx context.Context, condition string, args ...any) error {
	var ids []pgtype.UUID
	var withBatches []uuid.UUID
	err := s.inTransaction(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", func(conn *pgx.Conn) error {
		var jobs, rest pgx.Batch // in that order, since a save locks a job's row before it adds results
		jobs.Queue(byIndex)
		jobs.Queue(`DELETE FROM narugn.job WHERE `+condition+` RETURNING id, kind = 'each'`, args...).Query(func(rows pgx.Rows) error {
			var id pgtype.UUID
			var each bool
			_, err := pgx.ForEachRow(rows, []any{&id, &each}, func() error {
				if ids = append(ids, id); each {
					withBatches = append(withBatches, id.Bytes)
				}
				return nil
			})
			return err
		})
		if err := conn.SendBatch(ctx, &jobs).Close(); err != nil {
			return err
		}
		rest.Queue(`DELETE FROM narugn.job_item WHERE job = ANY ($1)`, ids)
		rest.Queue(`DELETE FROM narugn.job_result WHERE job = ANY ($1)`, ids)
		return conn.SendBatch(ctx, &rest).Close()
	})
	if err == nil && len(withBatches) > 0 {
		// A cell that does not get this in time has lost its links, and asks by itself once it sees this one again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*s.node.DeadAfter())
		defer cancel()
		forgetOp.Ask(ctx, s.node, s.node.Map().Places(), withBatches)
	}
	return err
}
