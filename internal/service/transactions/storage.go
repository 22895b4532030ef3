package transactions

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// storage is the service as a [commit.Database].
type storage Service

// use runs bookkeeping, and gives its error the outcome that is known to be true.
func (s *storage) use(ctx context.Context, work func(*pgx.Conn) error) error {
	began := false
	err := s.db.Use(ctx, func(conn *pgx.Conn) error {
		began = true
		return work(conn)
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); err == nil || !began || ok && refusal.SeverityUnlocalized == "ERROR" {
		return postgres.Fault(err)
	}
	if _, own := errors.AsType[*grid.Fault](err); own {
		return err
	}
	return grid.Ended(grid.Unknown, grid.Faultf(grid.CodeUnknown, "the connection to its database broke"))
}

// durably is an expression that makes its transaction's commit wait for the disk, whatever the database's default.
const durably = `CASE WHEN pg_catalog.current_setting('synchronous_commit') OPERATOR(pg_catalog.=) 'off' THEN pg_catalog.set_config('synchronous_commit', 'on', true) END`

func (s *storage) Begin() commit.Tx { return &Tx{service: (*Service)(s)} }

const endingSQL = `SELECT coalesce((SELECT state FROM narugn.change WHERE id = $1::text::uuid), '')`

func (s *storage) Ending(ctx context.Context, id commit.ID) (ending commit.Ending, err error) {
	err = s.use(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, endingSQL, id).Scan(&ending) })
	return ending, err
}

func (s *storage) Seal(ctx context.Context, info commit.Info, ending commit.Ending) (commit.Ending, error) {
	return s.claim(ctx, info, ending, true)
}

// claim adds a change's record unless there is one, which waits a moment for any transaction that is adding it.
// It returns the ending that stands once it has kept its own record, or taken that back.
func (s *storage) claim(ctx context.Context, info commit.Info, ending commit.Ending, keep bool) (commit.Ending, error) {
	err := s.use(ctx, func(conn *pgx.Conn) error {
		tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "BEGIN; SET LOCAL lock_timeout = 200; SELECT " + durably})
		if err != nil {
			return err
		}
		defer tx.Rollback(ctx)
		_, err = tx.Exec(ctx, `INSERT INTO narugn.change (id, coordinator, at, role, kind, target, sql, state)
			VALUES ($1::text::uuid, $2, $3, $4, $5, $6, '', $7) ON CONFLICT DO NOTHING`,
			info.ID, info.Coordinator, info.At, info.Role, info.Kind, info.Target, ending)
		if err != nil || !keep {
			return err
		}
		return tx.Commit(ctx)
	})
	if err != nil {
		return commit.NotEnded, err
	}
	return s.Ending(ctx, info.ID)
}

func (s *storage) Notes(ctx context.Context) (notes []commit.Note, err error) {
	err = s.use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT replace(id::text, '-', ''), coordinator FROM narugn.change_note`) // CollectRows returns the error
		notes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[commit.Note])
		return err
	})
	return notes, err
}

func (s *storage) exec(ctx context.Context, sql string, args ...any) error {
	return s.use(ctx, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

func (s *storage) AddNote(ctx context.Context, note commit.Note) error {
	return s.exec(ctx, `INSERT INTO narugn.change_note VALUES ($1::text::uuid, $2) RETURNING `+durably, note.ID, note.Coordinator)
}

func (s *storage) DropNote(ctx context.Context, id commit.ID) error {
	return s.exec(ctx, `DELETE FROM narugn.change_note WHERE id = $1::text::uuid`, id)
}

// Decisions starts a new epoch. The lock waits for the writes that have begun, and one that begins later sees the new epoch.
func (s *storage) Decisions(ctx context.Context) (decisions []*commit.Decision, err error) {
	var epoch int64
	err = s.use(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: "BEGIN; LOCK narugn.change_decision IN SHARE MODE"}, func(tx pgx.Tx) error {
			err := tx.QueryRow(ctx, `INSERT INTO narugn.change_epoch AS e VALUES (true, 1)
				ON CONFLICT (only_row) DO UPDATE SET epoch = e.epoch + 1 RETURNING epoch`).Scan(&epoch)
			if err != nil {
				return err
			}
			rows, _ := tx.Query(ctx, `SELECT decision FROM narugn.change_decision`) // CollectRows returns the error
			decisions, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*commit.Decision, error) {
				var encoded []byte
				if err := row.Scan(&encoded); err != nil {
					return nil, err
				}
				return commit.DecodeDecision(encoded)
			})
			return err
		})
	})
	if err == nil {
		s.epoch.Store(epoch)
	}
	return decisions, err
}

// Store is on every commit's path, so its statements are such that PostgreSQL keeps their plans.
func (s *storage) Store(ctx context.Context, add []*commit.Decision, drop []commit.ID) error {
	var batch pgx.Batch
	for _, d := range add {
		batch.Queue(`INSERT INTO narugn.change_decision SELECT $1::text::uuid, $2 FROM narugn.change_epoch WHERE epoch = $3 RETURNING `+durably,
			string(d.ID), d.Encode(), s.epoch.Load()).Exec(func(tag pgconn.CommandTag) error {
			if tag.RowsAffected() == 0 {
				// Not knowing makes the protocol read the decisions, which puts the epoch right.
				return grid.Ended(grid.Unknown, grid.Faultf(commit.CodeRetry, "another process has had the database"))
			}
			return nil
		})
	}
	if len(drop) > 0 {
		batch.Queue(`WITH verdicts AS (DELETE FROM narugn.change_verdict WHERE id = ANY ($1::text[]::uuid[]))
			DELETE FROM narugn.change_decision WHERE id = ANY ($1::text[]::uuid[])`, drop)
	}
	(*Service)(s).markUsed()
	return s.use(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

var verdictPolls = backoff.Policy{First: 200 * time.Microsecond, Longest: 50 * time.Millisecond}

// Verdict reads the row that the caller's transaction added, once that has let go of the lock that it took with it.
func (s *storage) Verdict(ctx context.Context, id commit.ID) (commit.Ending, error) {
	for range verdictPolls.Tries(ctx) {
		var ended, committed bool
		err := s.use(ctx, func(conn *pgx.Conn) error {
			batch := &pgx.Batch{}
			batch.Queue(`SELECT pg_try_advisory_xact_lock_shared(narugn._verdict_lock($1::text::uuid))`, id).QueryRow(func(row pgx.Row) error { return row.Scan(&ended) })
			batch.Queue(`SELECT EXISTS (SELECT FROM narugn.change_verdict WHERE id = $1::text::uuid)`, id).QueryRow(func(row pgx.Row) error { return row.Scan(&committed) })
			return conn.SendBatch(ctx, batch).Close()
		})
		switch {
		case err != nil:
			return commit.NotEnded, err
		case committed:
			return commit.Committed, nil
		case ended:
			return commit.RolledBack, nil
		}
	}
	return commit.NotEnded, ctx.Err()
}

// Waits asks on the process's own connection, since locks belong to the server and the cell may have no connection to spare.
func (s *storage) Waits(ctx context.Context) ([]commit.Wait, error) {
	return owner.Ask(ctx, s.db.Server().Owner, func(ctx context.Context, conn *pgx.Conn) ([]commit.Wait, error) {
		rows, _ := conn.Query(ctx, `
			SELECT waiter, blocker, CASE WHEN blocker = 0 THEN 'a prepared transaction' ELSE 'backend ' || blocker ||
			       coalesce((SELECT ' (' || nullif(concat_ws(', ', pg_get_userbyid(usesysid), nullif(application_name, '')), '') || ')' FROM pg_stat_get_activity(blocker)), '') END
			  FROM (SELECT DISTINCT pid FROM pg_locks WHERE NOT granted) AS waiting(waiter), unnest(pg_blocking_pids(waiter)) AS blocker`,
			pgx.QueryExecModeCacheStatement) // CollectRows returns the error
		return pgx.CollectRows(rows, pgx.RowToStructByPos[commit.Wait])
	})
}
