package jobs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// applicationName comes before the job's id in pg_stat_activity.
const applicationName = "narugn job "

// logicExecutor runs a Logic task on one connection, each segment in a transaction of its own.
type logicExecutor struct {
	db       *database.DB
	conn     database.Conn
	settings caller.Settings
	lease    *leaseRequest
	call     string
	isPure   bool
	// committed is the last batch of a KindEach job that this database holds.
	committed int64
	gate
}

// openLogic opens executors with the rights of each job's submitter, on the Logic version that the job started on.
func openLogic(db *database.DB, admit func(context.Context) error) opener {
	return func(ctx context.Context, lease *leaseRequest) (executor, error) {
		began := time.Now()
		if admit(ctx) != nil {
			return nil, errNotNow
		}
		version, err := db.Logic.RLock(ctx)
		if err != nil {
			return nil, errNotNow
		}
		e := &logicExecutor{db: db, lease: lease, call: callOf(lease)}
		if err = errNotNow; version.Number == lease.LogicVersion {
			e.conn, e.settings, err = db.Acquire(ctx, lease.Session, database.Purpose{Name: applicationName + lease.Job, Work: lease.Job, Class: pool.Background})
		}
		if err != nil {
			db.Logic.RUnlock()
			return nil, unlessAbsent(err)
		}
		if err := e.begin(ctx, began); err != nil {
			e.close()
			return nil, unlessAbsent(err)
		}
		return e, nil
	}
}

// unlessAbsent keeps an error that the database raised, and turns its being out of reach into errNotNow.
func unlessAbsent(err error) error {
	if grid.OutcomeOf(err) != grid.Failed {
		return errNotNow
	}
	return err
}

func functionOf(lease *leaseRequest) string {
	return pgx.Identifier{"narugn_logic", "task_" + lease.Task}.Sanitize()
}

// batchRelation returns the relation in which the lease's login can read the committed batches.
func batchRelation(lease *leaseRequest) string {
	if lease.isAdmin() {
		return "narugn.job_batch"
	}
	return "narugn._job_batch_user"
}

// callOf returns the statement that runs a segment, given lo, hi and the payload.
func callOf(lease *leaseRequest) string {
	rows := fmt.Sprintf(`ARRAY(SELECT t::pg_catalog.text FROM %s($1::bigint, $2::bigint, $3::pg_catalog.text[]) AS t)`, functionOf(lease))
	// A lost lease's batch may still be running. Beside it, a task that skips locked rows would find none and end the job.
	const alone = ` FROM pg_catalog.pg_advisory_xact_lock(pg_catalog.uuid_hash_extended($4::pg_catalog.uuid, 0)) RETURNING output`
	switch {
	case !lease.Each:
		return `SELECT ` + rows + gateSQL
	case lease.isAdmin():
		return `INSERT INTO narugn.job_batch (job, batch, output, admin) SELECT $4::pg_catalog.uuid, $1::bigint, ` + rows + `, true` + alone
	default:
		return `INSERT INTO narugn._job_batch_user (job, batch, output) SELECT $4::pg_catalog.uuid, $1::bigint, ` + rows + alone
	}
}

func (e *logicExecutor) begin(ctx context.Context, leaseBegan time.Time) error {
	lookUp := postgres.Text(`SELECT pg_catalog.concat(provolatile <> 'v', ' ', `+clockSQL+`) FROM pg_catalog.pg_proc WHERE oid = pg_catalog.to_regprocedure($1)`,
		functionOf(e.lease)+"(bigint, bigint, pg_catalog.text[])")
	if e.lease.Each {
		lookUp = postgres.Text(`SELECT coalesce(pg_catalog.max(batch), 0) FROM `+batchRelation(e.lease)+` WHERE job = $1 AND admin = $2`,
			e.lease.Job, strconv.FormatBool(e.lease.isAdmin()))
	}
	found, err := e.value(ctx, postgres.ReadOnly, lookUp)
	if pure, clock, ok := strings.Cut(found.Short, " "); ok {
		e.isPure, e.gate = pure == "t", newGate(clock, leaseBegan, e.conn.PID())
	} else if err == nil && e.lease.Each {
		e.committed, err = strconv.ParseInt(found.Short, 10, 64)
	}
	return err
}

func (e *logicExecutor) pure() bool { return e.isPure }

func (e *logicExecutor) first() int64 {
	if e.lease.Each {
		return min(e.lease.First, e.committed+1)
	}
	return e.lease.First
}

// callFor returns the statement for a segment. One that is given no time for its gate to close always runs.
func (e *logicExecutor) callFor(segment, lo, hi int64, payload string, closes int64) (postgres.Statement, error) {
	first, last, job := strconv.FormatInt(lo, 10), strconv.FormatInt(hi, 10), e.lease.Job
	if len(e.lease.Jobs) > 0 {
		job = e.lease.Jobs[segment-1].ID.String()
	}
	var call postgres.Statement
	if e.lease.Each {
		call = postgres.Text(e.call, first, last, payload, job)
	} else {
		call = postgres.Text(e.call, first, last, payload,
			e.lease.Session.Activity(applicationName+job), strconv.FormatInt(closes, 10), strconv.FormatInt(segment-e.lease.First, 10))
	}
	err := call.KeepNulls(2)
	return call, err
}

func (e *logicExecutor) run(ctx context.Context, segment, lo, hi int64, payload string) (spill.Text, error) {
	call, err := e.callFor(segment, lo, hi, payload, 0)
	if err != nil {
		return spill.Text{}, err
	}
	if segment <= e.committed { // the home never heard of it
		call = postgres.Text(`SELECT output FROM `+batchRelation(e.lease)+` WHERE job = $1 AND admin = $2 AND batch = $3`,
			e.lease.Job, strconv.FormatBool(e.lease.isAdmin()), strconv.FormatInt(lo, 10))
	}
	output, err := e.value(ctx, postgres.Repeat, call)
	e.note(len(payload) + output.Size())
	return e.outcome(output, err)
}

// outcome checks what a call has given, and puts its error in a job's terms.
func (e *logicExecutor) outcome(output spill.Text, err error) (spill.Text, error) {
	fault, _ := errors.AsType[*grid.Fault](err)
	switch {
	case err != nil && grid.OutcomeOf(err) == grid.Unreachable:
		return spill.Text{}, errNotNow
	case e.lease.Each && isRecordedAlready(fault):
		return spill.Text{}, errNotNow // an earlier lease committed this batch after all
	case e.lease.Each && fault.GetCode() == pgerrcode.LockNotAvailable && fault.GetContext() == "":
		return spill.Text{}, fault.WithHint("An earlier run of this batch may still be going: look for the job's id in pg_stat_activity.application_name.")
	case errors.Is(err, postgres.ErrRowTooLarge):
		return spill.Text{}, tooMuchOutput()
	case err == nil && output.Size() == 0: // no array is written so, and the home could never save it
		return spill.Text{}, grid.Faultf(pgerrcode.DataCorrupted, "narugn.job_batch lacks this batch, but has later ones of the job").
			WithHint("Something else has changed that table, so it is unknown whether the batch ran. Submit a new job.")
	case !isUTF8(output):
		return spill.Text{}, grid.Faultf(pgerrcode.CharacterNotInRepertoire, "the output is not UTF-8 text").WithHint("A task must not change client_encoding.")
	}
	return output, err
}

// isRecordedAlready tells a clash in narugn.job_batch from one in a table of the task's.
func isRecordedAlready(fault *grid.Fault) bool {
	return fault.GetCode() == pgerrcode.UniqueViolation && fault.GetSchema() == "narugn" && fault.GetTable() == "job_batch"
}

// value runs a statement, and returns the first value of its last row.
func (e *logicExecutor) value(ctx context.Context, mode postgres.Mode, statement postgres.Statement) (spill.Text, error) {
	var last outputSink
	_, err := e.conn.Run(ctx, postgres.Work{Mode: mode, Settings: e.settings, Statements: []postgres.Statement{statement}}, &last)
	return last.text(), err
}

func (e *logicExecutor) close() {
	e.conn.Release()
	e.db.Logic.RUnlock()
}
