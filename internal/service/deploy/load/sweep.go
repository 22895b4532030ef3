package load

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/base/backoff"
)

// sweepBatch is how many objects one transaction drops. Each holds a lock until the commit,
// and all the cells of a server share one lock table.
const sweepBatch = 50

// statementGrace bounds the wait for statements that began on the old Logic, since
// they cannot be told from an application's long queries.
const statementGrace = 10 * time.Second

// polls spaces out the sweep's looks at other sessions, whose ending PostgreSQL does not announce.
var polls = backoff.Policy{First: 10 * time.Millisecond, Longest: 500 * time.Millisecond}

// Use lends a connection for one short piece of work.
type Use func(context.Context, func(*pgx.Conn) error) error

// Sweep drops what committed loads have left in retired schemas, once the statements that began on it have ended
// and no dump is running. It leaves set-aside State, any table that no load gave up, and whatever they or the user's
// objects need. After an error it can simply be run again. Only one may run at a time.
func Sweep(ctx context.Context, use Use) error {
	var schemas, running []string
	err := use(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, retiredSQL).Scan(&schemas, &running) })
	if err != nil || len(schemas) == 0 {
		return err
	}
	deadline := time.Now().Add(statementGrace)
	err = await(ctx, func() (bool, error) {
		ended, err := holds(ctx, use, endedSQL, running)
		return ended || time.Now().After(deadline), err
	})
	if err != nil {
		return err
	}
	return await(ctx, func() (bool, error) { return dropGarbage(ctx, use, schemas) })
}

// runningSQL lists the transactions of other sessions that hold a snapshot, as each statement does while it runs.
const runningSQL = `SELECT virtualtransaction FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
	WHERE locktype = 'virtualxid' AND datname = pg_catalog.current_database() AND pid <> pg_catalog.pg_backend_pid()
	  AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL`

const (
	retiredSQL = `SELECT ARRAY(SELECT schema FROM narugn.logic_retired),
		ARRAY(` + runningSQL + ` AND EXISTS (SELECT FROM narugn.logic_retired WHERE NOT swept))`
	// endedSQL also holds while drop_set_aside waits for the sweep.
	endedSQL = `SELECT NOT EXISTS (` + runningSQL + ` AND virtualtransaction = ANY ($1)) OR EXISTS (
		SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_database AS d ON d.oid = database
		 WHERE datname = pg_catalog.current_database() AND relation = 'narugn.logic_retired'::pg_catalog.regclass AND mode = 'RowShareLock')`
)

// holds evaluates a condition.
func holds(ctx context.Context, use Use, condition string, args ...any) (met bool, err error) {
	err = use(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, condition, args...).Scan(&met) })
	return met, err
}

// await returns once check has reported true or failed.
func await(ctx context.Context, check func() (bool, error)) error {
	for range polls.Tries(ctx) {
		if met, err := check(); met || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// dropGarbage reports false if it stopped for a dump.
func dropGarbage(ctx context.Context, use Use, schemas []string) (done bool, err error) {
	if dumping, err := DumpRunning(ctx, use); dumping || err != nil {
		return false, err
	}
	var statements []string
	var path string
	err = use(ctx, func(conn *pgx.Conn) error {
		if err := conn.QueryRow(ctx, configuredPathSQL).Scan(&path); err != nil {
			return err
		}
		if err := conn.QueryRow(ctx, eventPathSQL, path).Scan(&path); err != nil {
			return err
		}
		return pgx.BeginFunc(ctx, conn, func(pgx.Tx) (err error) {
			statements, err = garbage(ctx, conn, schemas)
			return err
		})
	})
	if err != nil {
		return false, err
	}
	for batch := range slices.Chunk(statements, sweepBatch) {
		err := use(ctx, func(conn *pgx.Conn) error {
			// Several statements in one message are one transaction.
			return conn.PgConn().Exec(ctx, strings.Join(slices.Concat(
				[]string{"SET LOCAL synchronous_commit = off", "SET LOCAL client_min_messages = error", lockTimeout(shortestLockWait), excludeDumps},
				withEventPath(path, batch...), withEventPath(path, failMissedDumps, YieldToDumps)), "; ")).Close()
		})
		if err != nil {
			if dumping, _ := DumpRunning(ctx, use); dumping { // the first error says more
				return false, nil
			}
			return false, err
		}
	}
	return true, nil
}
