package calls

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/store"
)

func buildsIndexConcurrently(sql string) bool {
	head := sqltext.Statement{Text: sql}.Head(12)
	return (head[0].Is("CREATE") || head[0].Is("REINDEX")) && slices.ContainsFunc(head, func(t sqltext.Token) bool { return t.Is("CONCURRENTLY") })
}

// indexBesideCaller builds an index concurrently in the database that the call comes from.
//
// The last thing that such a build does is to wait for every older snapshot, and the calling statement
// has one. By then the index is built and checked, so the cell answers, and the build ends when the
// caller's transaction does. That wait has no limit, so this function keeps the limit on the others.
func (s *Service) indexBesideCaller(ctx context.Context, w worker, work store.Work, rows *emitter, caller uint32) error {
	lockTimeout := "10s"
	if i := slices.Index(work.Settings, "lock_timeout"); i >= 0 && i%2 == 0 {
		lockTimeout = work.Settings[i+1]
	}
	work.Settings = append(slices.Clip(work.Settings), "lock_timeout", "0")
	builder := w.Pgx().PgConn().PID()
	build, abandon := context.WithCancel(context.WithoutCancel(ctx))
	built := make(chan error, 1)
	go func() {
		defer abandon()
		defer w.release()
		_, err := w.Run(build, work, nil)
		built <- err
	}()
	for {
		select {
		case err := <-built:
			return err
		case <-ctx.Done():
			abandon()
			return <-built
		case <-time.After(20 * time.Millisecond):
		}
		var waitsForCaller, waitedTooLong bool
		err := s.store.Use(ctx, func(conn *pgx.Conn) error {
			return conn.QueryRow(ctx, `SELECT
				EXISTS (SELECT FROM pg_stat_progress_create_index
				         WHERE pid = $1 AND phase = 'waiting for old snapshots' AND $2 = ANY (pg_blocking_pids(pid))),
				EXISTS (SELECT FROM pg_locks WHERE pid = $1 AND waitstart < clock_timestamp() - $3::text::interval)`,
				builder, caller, lockTimeout).Scan(&waitsForCaller, &waitedTooLong)
		})
		switch {
		case err != nil: // the build's own connection will tell if the database has gone
		case waitsForCaller:
			return rows.Notice(&grid.Fault{Severity: "NOTICE", Code: "00000", Message: "the index is built, and comes into use when this transaction ends"})
		case waitedTooLong:
			if abandon(); <-built == nil {
				return nil
			}
			return grid.Faultf(grid.CodeLockTimeout, "canceling statement due to lock timeout")
		}
	}
}
