package transactions

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/rpc"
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
)

func (s *Service) markUsed() {
	select {
	case s.used <- struct{}{}:
	default:
	}
}

// Prune drops the rows that changes leave behind, until ctx ends.
func (s *Service) Prune(ctx context.Context) {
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

func (s *Service) prune(ctx context.Context) (more bool, err error) {
	type old struct {
		ID          commit.ID
		Coordinator string
	}
	var found []old
	err = s.db.UseLong(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `DELETE FROM narugn.change_hook; DELETE FROM narugn.change_verdict WHERE id NOT IN (SELECT id FROM narugn.change_decision)`)
		if err != nil {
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
		if !slices.Contains(coordinators, o.Coordinator) {
			coordinators = append(coordinators, o.Coordinator)
		}
	}
	keep, answered := s.Unsettled(ctx, coordinators)
	var drop []commit.ID
	for _, o := range found {
		if slices.Contains(answered, o.Coordinator) && !slices.Contains(keep, o.ID) {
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

// Record is what a cell keeps of a change that has ended there.
type Record struct {
	ID     commit.ID
	At     time.Time
	Role   string
	Kind   string
	Target string
	SQL    string
	State  commit.Ending
}

const recordsOp rpc.Method[[]commit.ID, []Record] = "change.records"

// Records asks every cell for its records of some changes.
func (s *Service) Records(ctx context.Context, ids []commit.ID) []rpc.Answer[[]Record] {
	return recordsOp.Ask(ctx, s.node, s.node.Map().Places(), ids)
}

func (s *Service) serveRecords(ctx context.Context, _ *grid.Task, ids []commit.ID) (records []Record, err error) {
	if err := s.db.Available(); err != nil {
		return nil, err
	}
	err = (*storage)(s).use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT replace(id::text, '-', ''), at, role, kind, target, sql, state FROM narugn.change
			WHERE id = ANY ($1::text[]::uuid[])`, ids) // CollectRows returns the error
		records, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Record])
		return err
	})
	return records, err
}
