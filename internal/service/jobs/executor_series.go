package jobs

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/postgres"
)

// A round trip costs more than a quick segment does, so a lease sends its segments to the database several at a time.
// What has been sent cannot be taken back, and yet must not wait behind a slow segment. So each passes a gate,
// which closes by the database's own clock before the lease's time is up, and shows which one passed it last.

const (
	maxSeries = 128
	// gateOpenFor counts from the start of the lease.
	gateOpenFor = maxLeaseTime * 9 / 10

	// clockSQL is in microseconds, which read the same under any settings.
	clockSQL = `(pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1e6)::bigint`
	// gateLock is the first key of an advisory lock, whose second is the running segment's place in its lease.
	gateLock = `x'6e61726a'::int`
	// gateSQL takes the application's name, when the gate closes or else 0, and that place.
	gateSQL = ` WHERE CASE WHEN $5::bigint = 0 THEN true
	                       WHEN ` + clockSQL + ` < $5 THEN pg_catalog.pg_try_advisory_xact_lock_shared(` + gateLock + `, $6::int) IS NOT NULL END
	              AND pg_catalog.set_config('application_name', $4, false) IS NOT NULL`
)

// gate is what a [logicExecutor] needs to be a [series].
type gate struct {
	closes int64
	pid    uint32

	passed  bool // it has been found closed
	largest int  // of the segments that have run, the most bytes in and out
}

// newGate takes a reading of the database's clock, which is from no later than now.
func newGate(clock string, leaseBegan time.Time, pid uint32) gate {
	now, err := strconv.ParseInt(clock, 10, 64)
	return gate{closes: now + (gateOpenFor - time.Since(leaseBegan)).Microseconds(), pid: pid, passed: err != nil}
}

func (g *gate) note(bytes int) { g.largest = max(g.largest, bytes, 1) }

// width is 1 for a job with a timeout, since the cancel of one segment could reach the next.
func (e *logicExecutor) width() int64 {
	if e.lease.Each || e.lease.Timeout > 0 || e.passed || e.largest == 0 {
		return 1
	}
	return int64(min(max(maxLeaseOutput/2/e.largest, 1), maxSeries))
}

func (e *logicExecutor) runEach(ctx context.Context, first, last int64, done func(spill.Text, error)) error {
	calls := make([]postgres.Statement, 0, last-first+1)
	for segment, bytes := first, 0; segment <= last && bytes < maxLeaseOutput; segment++ {
		lo, hi := e.lease.bounds(segment)
		call, err := e.callFor(segment, lo, hi, e.lease.payload(segment), e.closes)
		if err != nil && segment == first {
			return err
		} else if err != nil {
			break
		}
		calls, bytes = append(calls, call), bytes+len(e.lease.payload(segment))
	}
	var sink outputSink
	err := e.conn.RepeatEach(ctx, e.settings, calls, &sink, func() {
		output := sink.text()
		if sink, e.passed = (outputSink{}), e.passed || output.Size() == 0; !e.passed {
			e.note(output.Size())
			done(e.outcome(output, nil))
		}
	})
	if err == nil {
		return nil
	}
	if e.passed { // so the error is no segment's
		return errNotNow
	}
	_, err = e.outcome(spill.Text{}, err)
	return err
}

// final reads the clock before the locks, so whatever follows the segment that it finds comes to a closed gate.
func (e *logicExecutor) final(ctx context.Context) (segment int64, known bool) {
	var place *int64
	err := e.db.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT CASE WHEN `+clockSQL+` >= $1 THEN
			(SELECT max(objid::bigint) FROM pg_locks WHERE pid = $2 AND locktype = 'advisory' AND classid = `+gateLock+` AND objsubid = 2) END`,
			e.closes, e.pid).Scan(&place)
	})
	if err != nil || place == nil {
		return 0, false
	}
	return e.lease.First + *place, true
}
