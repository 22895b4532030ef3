package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
)

// retentionSlack is how late a job may be deleted, so that those which ended at about the same time go together.
const retentionSlack = time.Second

type retentionRequest struct {
	Set bool
	// Keep is the text of an interval, or nil for ever.
	Keep *string
}

// Retention returns how long some cells keep their ended jobs, as the text of an interval. It is nil where they stay for ever.
func (s *Service) Retention(ctx context.Context, target grid.Target) ([]rpc.Answer[*string], error) {
	cells, err := rpc.Select(s.node, target)
	if err != nil {
		return nil, err
	}
	return retentionOp.Ask(ctx, s.node, cells, retentionRequest{}), ctx.Err()
}

// SetRetention changes that on the caller's target. Each cell takes it by itself, so the error names those that did not.
func (s *Service) SetRetention(ctx context.Context, c caller.Caller, keep *string, sink rpc.NoticeSink) (reports []grid.Report, err error) {
	cells, err := rpc.Select(s.node, c.Target)
	if err != nil {
		return nil, err
	}
	for _, answer := range retentionOp.Ask(ctx, s.node, cells, retentionRequest{true, keep}) {
		reports = append(reports, answer.Report)
	}
	return reports, rpc.Conclude(s.node.Map(), reports, c.Partial, sink)
}

func (s *Service) serveRetention(ctx context.Context, _ *grid.Task, asked retentionRequest) (keep *string, err error) {
	var batch pgx.Batch
	if asked.Set {
		defer backoff.Wake(s.retentionDue)
		batch.Queue(`INSERT INTO narugn.job_retention (keep) VALUES ($1::text::interval) ON CONFLICT (only_row) DO UPDATE SET keep = excluded.keep`, asked.Keep)
	}
	batch.Queue(`SELECT (SELECT keep::text FROM narugn.job_retention)`).QueryRow(func(row pgx.Row) error { return row.Scan(&keep) })
	err = s.db.Use(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
	return keep, requestFault(err)
}

func (s *Service) jobEnded() {
	if !s.expiryKnown.Load() {
		backoff.Wake(s.retentionDue)
	}
}

// runRetention deletes ended jobs when their time has come. Until then it leaves the database alone.
func (s *Service) runRetention(ctx context.Context) {
	for failures := 0; ; {
		var due <-chan time.Time
		switch next, err := s.deleteExpired(ctx); {
		case err != nil:
			failures++
			due = time.After(retries.After(failures))
		case next != nil:
			failures, due = 0, time.After(max(*next, 0)+retentionSlack)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.retentionDue:
		case <-due:
		}
	}
}

// deleteExpired returns the time until the next job expires, if one will.
func (s *Service) deleteExpired(ctx context.Context) (next *time.Duration, err error) {
	for {
		s.expiryKnown.Store(false)
		var forever bool
		err := s.db.Use(ctx, func(conn *pgx.Conn) error {
			return conn.QueryRow(ctx, `SELECT keep IS NULL, (SELECT min(ended_at) FROM narugn.job) - (now() - keep)
				FROM (SELECT (SELECT keep FROM narugn.job_retention)) AS retention(keep)`).Scan(&forever, &next)
		})
		if err != nil || next == nil || *next > 0 {
			s.expiryKnown.Store(err != nil || forever || next != nil)
			return next, err
		}
		s.expiryKnown.Store(true)
		// The condition is tested again on a row that job_retry has just changed.
		err = s.deleteWhere(ctx, `ended_at IS NOT NULL AND id = ANY (ARRAY(
			SELECT id FROM narugn.job WHERE ended_at <= now() - (SELECT keep FROM narugn.job_retention) ORDER BY ended_at LIMIT $1))`, maxDeleteJobs)
		if err != nil {
			return nil, err
		}
	}
}
