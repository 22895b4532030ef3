package transactions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
)

// A cell keeps the records of so many changes, for so long.
const (
	KeptRecords = 100_000
	KeptFor     = 7 * 24 * time.Hour
)

const (
	// pruneAfter is how long after a change the cell tidies up. A cell that has no changes is left alone.
	pruneAfter = 5 * time.Second
	pruneBatch = 10_000
	// expiryBatch is the least time between two visits to a database only to drop the records that have expired.
	expiryBatch = time.Hour
)

func (s *Service) markUsed() {
	backoff.Wake(s.used)
}

// Prune drops the rows that changes leave behind, until ctx ends.
func (s *Service) Prune(ctx context.Context) {
	defer s.expiry.Stop()
	for {
		select {
		case <-s.used:
		case <-ctx.Done():
			return
		}
		for more := backoff.Sleep(ctx, pruneAfter); more; {
			var err error
			if more, err = s.prune(ctx); err != nil && ctx.Err() == nil && s.db.Problem() == "" {
				s.logger.Warn("cannot drop the records of old changes yet", "error", err)
			}
		}
	}
}

// awaitExpiry has the cell tidy up when its oldest record is due, even if no more changes come.
func (s *Service) awaitExpiry(ctx context.Context, conn *pgx.Conn) error {
	var oldest *time.Time
	err := conn.QueryRow(ctx, `SELECT (SELECT at FROM narugn.change ORDER BY id LIMIT 1)`).Scan(&oldest)
	if oldest == nil {
		s.expiry.Stop()
	} else {
		s.expiry.Reset(max(time.Until(oldest.Add(KeptFor)), expiryBatch))
	}
	return err
}

func (s *Service) prune(ctx context.Context) (more bool, err error) {
	type old struct {
		ID          commit.ID
		Coordinator string
	}
	var found []old
	err = s.db.UseLong(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `DELETE FROM narugn.change_hook; DELETE FROM narugn.change_verdict WHERE id NOT IN (SELECT id FROM narugn.change_decision)`)
		if err = cmp.Or(err, s.awaitExpiry(ctx, conn)); err != nil {
			return err
		}
		// Ids begin with their time.
		rows, _ := conn.Query(ctx, `SELECT replace(id::text, '-', ''), coordinator FROM narugn.change
			WHERE id <= greatest(rpad(lpad(to_hex($1::int8), 12, '0'), 32, '0')::uuid, (SELECT id FROM narugn.change ORDER BY id DESC OFFSET $2 LIMIT 1))
			ORDER BY id DESC LIMIT $3`, time.Now().Add(-KeptFor).UnixMilli(), KeptRecords, pruneBatch) // CollectRows returns the error
		found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[old])
		return err
	})
	var coordinators []string
	for _, o := range found {
		if o.Coordinator != "" && !slices.Contains(coordinators, o.Coordinator) {
			coordinators = append(coordinators, o.Coordinator)
		}
	}
	keep, answered := s.Unsettled(ctx, coordinators)
	var drop []commit.ID
	for _, o := range found {
		if o.Coordinator == "" || slices.Contains(answered, o.Coordinator) && !slices.Contains(keep, o.ID) {
			drop = append(drop, o.ID)
		}
	}
	if err != nil || len(drop) == 0 {
		return false, err
	}
	err = s.db.UseLong(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `DELETE FROM narugn.change WHERE id = ANY ($1::text[]::uuid[])`, drop)
		return err
	})
	return err == nil && len(found) == pruneBatch, err
}
