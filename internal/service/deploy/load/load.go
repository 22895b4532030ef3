// Package load replaces the Logic of one database, inside a transaction that the caller ends.
//
// A load locks State, renames schema narugn_logic to narugn_retired_N, and runs the script in a new,
// empty one. It then compares the two. An old object that must live on (unchanged State, or a function
// that a user's view calls) takes the place of its new twin, and whatever the script built on the twin
// is built again on the old one. Changed State is copied and checked. What stays behind in the retired
// schema is dropped by [Sweep] after the commit, apart from set-aside State and the types that it needs.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
	"github.com/narugn/narugn/logic"
)

// Begin starts the transaction that [Run] needs. Only READ COMMITTED sees the rows written while it waited for its locks.
const Begin = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE"

const (
	logicSchema   = "narugn_logic"
	retiredPrefix = "narugn_retired_"
	scratchSchema = "narugn_scratch" // exists only within a load
)

// A load waits for a lock for well under deadlock_timeout and then starts again,
// so that it gives way to a user's transaction before PostgreSQL picks a victim.
const (
	shortestLockWait = 50 * time.Millisecond
	longestLockWait  = 400 * time.Millisecond
	codeDeadlock     = "40P01"
)

// The SQLSTATEs of refusals.
const (
	CodeWouldLoseData = "22000"
	CodeWouldStrand   = "2BP01"
)

// errRunAgain ends an attempt that has learnt what the next must watch for.
var errRunAgain = errors.New("the script must run again")

// Options describes one load.
type Options struct {
	Version     uint64        // the number that it will have
	LockTimeout time.Duration // how long it keeps trying for its locks
	// Settings are the caller's, under which the script runs.
	Settings caller.Settings
}

// Run loads a script in the transaction that [Begin] has started. After an error the caller must roll back.
// Errors from the database, and refusals, are of type [*grid.Fault].
func Run(ctx context.Context, conn *pgx.Conn, script *logic.Script, options Options) (*Report, error) {
	deadline, removals, guarded := time.Now().Add(options.LockTimeout), map[address]*removal{}, map[catalog.ID]bool{}
	for wait := shortestLockWait; ; {
		a := &attempt{
			conn: conn, script: script, version: options.Version, settings: options.Settings,
			lockWait: wait, deadline: deadline, shuffle: wait > shortestLockWait, removals: removals, guarded: guarded,
		}
		report, err := a.run(ctx)
		if err == nil {
			return report, nil
		}
		var pause time.Duration
		if !errors.Is(err, errRunAgain) {
			err = postgres.Fault(err)
			fault := grid.AsFault(err)
			if fault.GetCode() != grid.CodeLockTimeout && fault.GetCode() != codeDeadlock {
				return nil, err
			}
			if time.Now().After(deadline) {
				return nil, fault.WithHint("%s", cmp.Or(fault.GetHint(), "Another transaction, perhaps the caller's own, is using it. End that, or raise lock_timeout."))
			}
			pause, wait = rand.N(wait), min(2*wait, longestLockWait) // those who queued behind the load get their turn
		}
		if _, err := conn.Exec(ctx, undoAttempt); err != nil {
			return nil, postgres.Fault(err)
		}
		if !backoff.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// undoAttempt also forgets what the script has prepared, which outlives a rollback.
const undoAttempt = `ROLLBACK TO load; RELEASE load; DO $$ DECLARE statement text; BEGIN
	FOR statement IN SELECT pg_catalog.format('DEALLOCATE %I', name) FROM pg_catalog.pg_prepared_statements WHERE from_sql
	LOOP EXECUTE statement; END LOOP; END $$`

// attempt is one try at a load, under a savepoint.
type attempt struct {
	conn     *pgx.Conn
	script   *logic.Script
	version  uint64
	settings caller.Settings
	lockWait time.Duration
	deadline time.Time
	shuffle  bool // take the locks in a random order
	// removals is what earlier attempts saw the script drop; nil stands for what does not matter.
	removals map[address]*removal
	guarded  map[catalog.ID]bool // the tables of stored State that they saw it reach

	initial initial
	ledger  ledger
	made    span
	schema  uint32         // the new narugn_logic
	graph   *catalog.Graph // after the script: the old Logic, the new, and all that depends on either
	// old and fresh hold the two Logics' objects, by the keys that they have in narugn_logic.
	old, fresh   map[string]*catalog.Object
	isOld, isNew catalog.Set
	twin         map[*catalog.Object]*catalog.Object // in both directions
	edits        map[*catalog.Object]edits           // of the old
	state        []*state
}

func (a *attempt) run(ctx context.Context) (*Report, error) {
	before, err := a.readOld(ctx)
	if err != nil {
		return nil, err
	}
	checkRows, err := a.watchRows(ctx, before)
	if err != nil {
		return nil, err
	}
	if err := a.retire(ctx, before); err != nil {
		return nil, err
	}
	if err := a.runScript(ctx); err != nil {
		return nil, err
	}
	if err := a.checkRemoved(ctx, before); err != nil {
		return nil, err
	}
	if err := checkRows(); err != nil {
		return nil, err
	}
	spoilsDumps, err := a.spoilsDumps(ctx, before)
	if err != nil {
		return nil, err
	}
	if err := a.readNew(ctx, before); err != nil {
		return nil, err
	}
	p, err := a.plan()
	if err != nil {
		return nil, err
	}
	if err := a.checkAttached(ctx, p); err != nil {
		return nil, err
	}
	report := a.report(p)
	if err := a.reportHidden(ctx, report); err != nil {
		return nil, err
	}
	respelt, err := a.swap(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := a.keepEdits(ctx); err != nil {
		return nil, err
	}
	if err := a.record(ctx, p, respelt); err != nil {
		return nil, err
	}
	if report.SpoilsDumps = spoilsDumps; spoilsDumps {
		if err := a.exec(ctx, excludeDumps, failMissedDumps, yieldAtCommit); err != nil {
			return nil, err
		}
	}
	return report, a.exec(ctx, "RELEASE load", setLocal("search_path", a.initial.searchPath), setLocal("TimeZone", a.initial.timeZone))
}

// exec runs statements in one round trip.
func (a *attempt) exec(ctx context.Context, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return a.conn.PgConn().Exec(ctx, strings.Join(withEventPath(a.initial.eventPath, statements...), ";\n")).Close()
}

// execFor is exec with errors that say what was being done.
func (a *attempt) execFor(ctx context.Context, doing string, statements ...string) error {
	if err := a.exec(ctx, statements...); err != nil {
		return prefixed(doing, err)
	}
	return nil
}

func prefixed(prefix string, err error) *grid.Fault {
	fault := grid.AsFault(postgres.Fault(err))
	fault.Message, fault.Position = prefix+": "+fault.GetMessage(), 0
	return fault
}

// catalogSettings make definitions print in full, and alike in every load.
const catalogSettings = "SET LOCAL search_path = " + catalogPath + "; SET LOCAL TimeZone = UTC; " +
	"SET LOCAL DateStyle = ISO, MDY; SET LOCAL IntervalStyle = postgres; SET LOCAL standard_conforming_strings = on; " +
	"SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = hex; SET LOCAL array_nulls = on; SET LOCAL quote_all_identifiers = off; " +
	"SET LOCAL transform_null_equals = off; SET LOCAL lc_monetary TO DEFAULT; SET LOCAL row_security TO DEFAULT"

// scriptSettings are those under which the author's code runs.
func (a *attempt) scriptSettings() string {
	statements := []string{setLocal("TimeZone", a.initial.timeZone)}
	for pair := range slices.Chunk(a.settings, 2) {
		if pair[0] != "lock_timeout" { // which bounds the whole load
			statements = append(statements, setLocal(pair[0], pair[1]))
		}
	}
	return strings.Join(append(statements, setLocal("search_path", logicSchema+", "+a.initial.searchPath)), "; ")
}

func lockTimeout(wait time.Duration) string {
	return fmt.Sprintf("SET LOCAL lock_timeout = %d", min(max(1, wait.Milliseconds()), math.MaxInt32))
}

func setLocal(name, value string) string {
	return fmt.Sprintf("SELECT pg_catalog.set_config(%s, %s, true)", literal(name), literal(value))
}

func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
