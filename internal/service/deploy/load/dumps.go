package load

import (
	"context"
	"slices"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// pg_dump lists objects as of its snapshot, but it finds tables by name and prints definitions from the
// catalogs as they are now. So a commit that renames or drops Logic after that snapshot spoils the dump, often with
// no error. Nothing can hold a dump back before it has its snapshot, so the change gives way instead:
// it looks for dumps when it starts, and again just before it commits.
const (
	// YieldToDumps fails while a dump is running.
	YieldToDumps = "SELECT narugn._yield_to_dumps()"

	// excludeDumps comes before any other exclusive lock. A request that queued behind a parallel dump would make its
	// workers fail, and a dump that begins later stops at this table, which only a load uses, before it has workers.
	excludeDumps = YieldToDumps + "; LOCK narugn.logic_mark NOWAIT"

	// yieldAtCommit queues the trigger that looks again when the transaction is readied to commit.
	yieldAtCommit = "SET CONSTRAINTS narugn.yield_to_dumps DEFERRED; UPDATE narugn.logic_inventory SET only_row = true"

	// failMissedDumps turns a dump that could not be seen into one that fails: one on a standby, one that
	// is given an older snapshot, or one that connects between the last look and the end of the commit.
	failMissedDumps = "DROP VIEW narugn._logic_changed_during_dump; CREATE VIEW narugn._logic_changed_during_dump AS SELECT"
)

// DumpRunning reports whether pg_dump is reading the database.
func DumpRunning(ctx context.Context, use Use) (bool, error) {
	return holds(ctx, use, "SELECT EXISTS (SELECT FROM narugn._dumps())")
}

// lockedSQL gives the relations that this transaction has locked as DDL does, which includes those that it made.
const lockedSQL = `SELECT ARRAY(SELECT relation FROM pg_locks
	WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock')`

// spoilsDumps reports, after the script, whether a dump could tell that the load has committed.
// It cannot if the old Logic is only functions that no definition names, and the script has altered no relation.
func (a *attempt) spoilsDumps(ctx context.Context, before *catalog.Graph) (bool, error) {
	if slices.ContainsFunc(before.Objects, func(o *catalog.Object) bool { return !o.Routine() || len(o.Needs) > 0 }) {
		return true, nil
	}
	var locked []uint32
	err := a.conn.QueryRow(ctx, lockedSQL).Scan(&locked)
	return slices.ContainsFunc(locked, func(oid uint32) bool { return !a.made.has(oid) }), err
}
