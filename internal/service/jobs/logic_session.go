package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/jobs/jobwire"
	"github.com/narugn/narugn/internal/store"
)

// batchKey finds the name of narugn.job_batch's key in a message of any language.
var batchKey = regexp.MustCompile(`\bjob_batch_pkey\b`)

// logicSession runs a Logic task on one connection, each segment in a transaction of its own.
type logicSession struct {
	conn       *store.Conn
	series     *store.Series
	leaveLogic func()
	lease      *jobwire.Lease
	call       string
	isPure     bool
	// committed is the last batch of a KindEach job that this database holds.
	committed int64
}

// openLogic opens sessions with the rights of each job's submitter, on the Logic version that the job started on.
func openLogic(db *store.Store) opener {
	return func(ctx context.Context, lease *jobwire.Lease) (session, error) {
		login := store.User
		if lease.GetAdmin() {
			login = store.Admin
		}
		version, leave, err := db.EnterLogic(ctx)
		if err != nil {
			return nil, errNotNow
		}
		if version.Number != lease.GetLogicVersion() {
			leave()
			return nil, errNotNow
		}
		conn, err := db.Acquire(ctx, login)
		if err != nil {
			leave()
			return nil, unlessAbsent(err)
		}
		s := &logicSession{conn: conn, leaveLogic: leave, lease: lease, call: callOf(lease)}
		if err := s.begin(ctx); err != nil {
			s.close()
			return nil, unlessAbsent(err)
		}
		return s, nil
	}
}

// unlessAbsent keeps an error that the database raised, and turns its being out of reach into errNotNow.
func unlessAbsent(err error) error {
	if grid.OutcomeOf(err) != grid.Failed {
		return errNotNow
	}
	return err
}

func settingsOf(lease *jobwire.Lease) store.Settings {
	settings := store.Settings{"application_name", "narugn job " + lease.GetJob()}
	for _, name := range slices.Sorted(maps.Keys(lease.GetSettings())) {
		settings = append(settings, name, lease.GetSettings()[name])
	}
	return settings
}

func functionOf(lease *jobwire.Lease) string {
	return pgx.Identifier{"narugn_logic", "task_" + lease.GetTask()}.Sanitize()
}

// batchRelation returns the relation in which the lease's login can read the committed batches.
func batchRelation(lease *jobwire.Lease) string {
	if lease.GetAdmin() {
		return "narugn.job_batch"
	}
	return "narugn._job_batch_user"
}

// callOf returns the statement that runs a segment, given lo, hi and the payload.
func callOf(lease *jobwire.Lease) string {
	rows := fmt.Sprintf(`ARRAY(SELECT t::pg_catalog.text FROM %s($1::bigint, $2::bigint, $3::pg_catalog.text[]) AS t)`, functionOf(lease))
	// A lost lease's batch may still be running. Beside it, a task that skips locked rows would find none and end the job.
	const alone = ` FROM pg_catalog.pg_advisory_xact_lock(pg_catalog.uuid_hash_extended($4::pg_catalog.uuid, 0)) RETURNING output`
	switch {
	case !lease.GetEach():
		return `SELECT ` + rows
	case lease.GetAdmin():
		return `INSERT INTO narugn.job_batch (job, batch, output, admin) SELECT $4::pg_catalog.uuid, $1::bigint, ` + rows + `, true` + alone
	default:
		return `INSERT INTO narugn._job_batch_user (job, batch, output) SELECT $4::pg_catalog.uuid, $1::bigint, ` + rows + alone
	}
}

func (s *logicSession) begin(ctx context.Context) (err error) {
	settings := settingsOf(s.lease)
	lookUp := statement(`SELECT provolatile <> 'v' FROM pg_catalog.pg_proc WHERE oid = pg_catalog.to_regprocedure($1)`,
		functionOf(s.lease)+"(bigint, bigint, pg_catalog.text[])")
	if s.lease.GetEach() {
		lookUp = statement(`SELECT coalesce(pg_catalog.max(batch), 0) FROM `+batchRelation(s.lease)+` WHERE job = $1 AND admin = $2`,
			s.lease.GetJob(), strconv.FormatBool(s.lease.GetAdmin()))
	}
	found, err := s.conn.Value(ctx, settings, lookUp)
	if s.isPure = found == "t"; err == nil && s.lease.GetEach() {
		s.committed, err = strconv.ParseInt(found, 10, 64)
	}
	if err == nil {
		s.series, err = s.conn.Series(ctx, settings)
	}
	return err
}

func (s *logicSession) pure() bool { return s.isPure }

func (s *logicSession) first() int64 {
	if s.lease.GetEach() {
		return min(s.lease.GetFirst(), s.committed+1)
	}
	return s.lease.GetFirst()
}

func (s *logicSession) run(ctx context.Context, segment, lo, hi int64, payload string) (string, error) {
	params := []string{strconv.FormatInt(lo, 10), strconv.FormatInt(hi, 10), payload}
	if s.lease.GetEach() {
		params = append(params, s.lease.GetJob())
	}
	call := statement(s.call, params...)
	if segment <= s.committed { // the home never heard of it
		call = statement(`SELECT output FROM `+batchRelation(s.lease)+` WHERE job = $1 AND admin = $2 AND batch = $3`,
			s.lease.GetJob(), strconv.FormatBool(s.lease.GetAdmin()), params[0])
	}
	output, err := s.series.Value(ctx, call)
	fault, _ := errors.AsType[*grid.Fault](err)
	switch {
	case err != nil && grid.OutcomeOf(err) == grid.Unreachable:
		return "", errNotNow
	case s.lease.GetEach() && isRecordedAlready(fault):
		return "", errNotNow // an earlier lease committed this batch after all
	case s.lease.GetEach() && fault.GetCode() == pgerrcode.LockNotAvailable && fault.GetContext() == "":
		return "", fault.WithHint("An earlier run of this batch may still be going: look for the job's id in pg_stat_activity.application_name.")
	case fault.GetCode() == grid.CodeLimit && strings.HasPrefix(fault.GetMessage(), "a row is larger"):
		return "", tooMuchOutput()
	case err == nil && output == "": // no array is written so, and the home could never save it
		return "", grid.Faultf(pgerrcode.DataCorrupted, "narugn.job_batch lacks this batch, but has later ones of the job").
			WithHint("Something else has changed that table, so it is unknown whether the batch ran. Submit a new job.")
	case !utf8.ValidString(output):
		return "", grid.Faultf(pgerrcode.CharacterNotInRepertoire, "the output is not UTF-8 text").WithHint("A task must not change client_encoding.")
	}
	return output, err
}

// isRecordedAlready tells a clash in narugn.job_batch from one in a table of the task's, which has a context.
func isRecordedAlready(fault *grid.Fault) bool {
	return fault.GetCode() == pgerrcode.UniqueViolation && fault.GetContext() == "" && batchKey.MatchString(fault.GetMessage())
}

func statement(sql string, params ...string) store.Statement {
	s := store.Statement{SQL: sql, Params: make([][]byte, len(params))}
	for i, param := range params {
		s.Params[i] = []byte(param)
	}
	return s
}

func (s *logicSession) close() {
	if s.series != nil {
		ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
		defer cancel()
		s.series.Close(ctx)
	}
	s.conn.Release()
	s.leaveLogic()
}
