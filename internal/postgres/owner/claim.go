package owner

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// A process holds one advisory lock on each server, in whichever database its connection is to, and writes
// that lock's key into each database that it owns. pg_locks shows the locks of all databases, so anyone can
// tell whether such a claim is live. When the process dies or is cut off, all its claims end together.
const (
	// lockClass is the first half of every process's lock, and its key is the second. It spells "naru".
	lockClass = 0x6e617275
	// ProcessesSQL lists the keys of the processes that are running on the server.
	ProcessesSQL = `SELECT objid::int8 FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND classid = x'6e617275'::int AND objsubid = 2 AND granted`
	// liveSQL holds for a row of narugn.claim that a running process has written in this very database, and not in one that this is a copy of.
	liveSQL = `claim.database_id = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()) AND claim.process IN (` + ProcessesSQL + `)`
)

// Lock is an advisory lock in a cell's database. Whoever holds it keeps every process from claiming the database.
const Lock int64 = 0x6e617275676e01 // "narugn", 1

// lockWait is how long a starting process waits for the backend of one that has just died.
const lockWait = 2 * time.Second

var claimRetries = backoff.Policy{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}

// ErrInUse refuses a database that another process has.
func ErrInUse(database string) error {
	return grid.Faultf(grid.CodeInUse, "another Narugn process already serves database %q", database).
		WithHint("A database has one process. Stop the other one first.")
}

// Claimed reports whether some process owns the database that conn is to, whether or not that has the core.
func Claimed(ctx context.Context, conn *pgx.Conn) (claimed bool, err error) {
	var recorded bool
	err = conn.QueryRow(ctx, `SELECT NOT pg_catalog.pg_try_advisory_xact_lock_shared($1),
		EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'narugn' AND tablename = 'claim')`, Lock).Scan(&claimed, &recorded)
	if err != nil || claimed || !recorded {
		return claimed, err
	}
	return ClaimedByProcess(ctx, conn)
}

// ClaimedByProcess is [Claimed] for a database that has the current core, and takes no account of [Lock].
func ClaimedByProcess(ctx context.Context, conn *pgx.Conn) (claimed bool, err error) {
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM narugn.claim WHERE `+liveSQL+`)`).Scan(&claimed)
	return claimed, err
}

// RequireUnclaimed refuses a database that a process owns. With wait, it gives one that has just died a moment to be found so.
func RequireUnclaimed(ctx context.Context, conn *pgx.Conn, wait bool) error {
	return insist(ctx, conn, wait, func() (bool, error) {
		claimed, err := Claimed(ctx, conn)
		return !claimed, err
	})
}

// Claim makes the process the owner of the database that conn is to.
func (o *Owner) Claim(ctx context.Context, conn *pgx.Conn, wait bool) error {
	return insist(ctx, conn, wait, func() (bool, error) {
		// Nothing need be flushed: if the server crashes, every claim ends and is made again.
		tag, err := conn.Exec(ctx, `INSERT INTO narugn.claim (process, database_id)
			SELECT $1, oid FROM pg_database WHERE datname = current_database() AND pg_try_advisory_xact_lock($2) AND set_config('synchronous_commit', 'off', true) <> ''
			ON CONFLICT (only_row) DO UPDATE SET process = $1, database_id = excluded.database_id WHERE claim.process = $1 OR NOT (`+liveSQL+`)`, o.key, Lock)
		return tag.RowsAffected() == 1, err
	})
}

// Release ends the claim on the database that conn is to, while the process goes on.
func (o *Owner) Release(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `DELETE FROM narugn.claim WHERE process = $1`, o.key)
	return err
}

func insist(ctx context.Context, conn *pgx.Conn, wait bool, try func() (bool, error)) error {
	waiting, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	for range claimRetries.Tries(waiting) {
		if done, err := try(); done || err != nil {
			return err
		}
		if !wait {
			break
		}
	}
	return cmp.Or(ctx.Err(), ErrInUse(conn.Config().Database))
}
