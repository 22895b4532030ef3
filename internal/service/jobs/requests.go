package jobs

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// Action is what any cell can ask of a job's home.
type Action string

// The actions, each named after its SQL function.
const (
	Status   Action = "status"
	Results  Action = "results"
	Segments Action = "segments"
	Wait     Action = "wait"
	Outcome  Action = "outcome"
	Cancel   Action = "cancel"
	Retry    Action = "retry"
	Delete   Action = "delete"
	listAll  Action = "list"
)

var actions = map[Action]func(*request, context.Context) error{
	Status: (*request).status, Results: (*request).results, Segments: (*request).segments, Wait: (*request).wait,
	Outcome: (*request).outcome, Cancel: (*request).cancel, Retry: (*request).retry, Delete: (*request).delete,
}

// request is an action at the job's home.
type request struct {
	*Service
	asked homeRequest
	rows  *rpc.Rows
	id    uuid.UUID
	job   summary
}

// summary is the part of a job's row that requests decide by.
type summary struct {
	Kind                     Kind
	State                    State
	Admin                    bool
	SubmittedBy              string
	Done, Total, DoneThrough int64
	LastError                *grid.Fault
}

func (s *Service) serveRequest(ctx context.Context, rows *rpc.Rows, asked homeRequest) error {
	err := (&request{Service: s, asked: asked, rows: rows, id: asked.ID}).serve(ctx)
	if err == nil {
		return rows.Flush()
	}
	return requestFault(err)
}

// requestFault tells what a database refused from what may or may not have happened.
func requestFault(err error) error {
	if err == nil {
		return nil
	}
	_, isFault := errors.AsType[*grid.Fault](err)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); isFault || ok && pgErr.SeverityUnlocalized == "ERROR" {
		return postgres.Fault(err)
	}
	return grid.Ended(grid.Unknown, grid.Faultf(grid.CodeUnknown, "the connection to its database broke"))
}

func (r *request) serve(ctx context.Context) error {
	if r.asked.Action == listAll {
		return r.list(ctx)
	}
	action, known := actions[r.asked.Action]
	if !known {
		return grid.Faultf(grid.CodeUnsupported, "the job's home does not know the request %q", r.asked.Action).WithHint("Upgrade Narugn on that cell.")
	}
	if err := r.db.Use(ctx, func(conn *pgx.Conn) error { return r.readJob(ctx, conn) }); err != nil {
		return err
	}
	return action(r, ctx)
}

// readJob fails unless the job exists and is within the caller's rights.
func (r *request) readJob(ctx context.Context, conn *pgx.Conn) (err error) {
	rows, _ := conn.Query(ctx, `SELECT kind, state, admin, submitted_by, done, total, done_through, last_error FROM narugn.job WHERE id = $1`, r.id)
	r.job, err = pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[summary])
	if errors.Is(err, pgx.ErrNoRows) {
		return noSuchJob(r.id)
	}
	if err == nil && !r.asked.Asker.Controls(identityOf(r.job.SubmittedBy, r.job.Admin)) {
		return othersJob(r.id)
	}
	return err
}

func othersJob(id uuid.UUID) *grid.Fault {
	return grid.Faultf(grid.CodeForbidden, "job %v was submitted by another role, so only a member of narugn_admin may see or steer it", id)
}

func noSuchJob(id uuid.UUID) *grid.Fault {
	return grid.Faultf(grid.CodeUndefined, "there is no job %v", id).
		WithHint("The view narugn.jobs lists the jobs. One whose transaction has not committed is not among them.")
}

// bounds returns the segments that the caller asked for.
func (r *request) bounds() (first, last int64) {
	return max(*cmp.Or(r.asked.First, new(int64(1))), 1), max(*cmp.Or(r.asked.Last, new(int64(math.MaxInt64))), 0)
}

func (r *request) wait(ctx context.Context) error {
	if r.job.State.ended() {
		return nil
	}
	return r.home.wait(ctx, r.id)
}

// outcome raises the failure of a job that has ended.
func (r *request) outcome(context.Context) error {
	switch r.job.State {
	case Done:
		return nil
	case Failed:
		fault := proto.CloneOf(r.job.LastError)
		fault.Message = "job " + r.id.String() + " failed: " + fault.GetMessage()
		return fault
	case Cancelled:
		return grid.Faultf(grid.CodeCancelled, "job %v was cancelled", r.id).WithHint("job_retry resumes it.")
	default:
		return grid.Faultf(grid.CodeNotReady, "job %v ended without success, and has been retried since", r.id).WithHint("Wait for it again.")
	}
}

func (r *request) cancel(ctx context.Context) error { return r.home.cancel(ctx, r.id) }

func (r *request) retry(ctx context.Context) error {
	// Holding the store's lock means that the home has let go of a job whose end is saved.
	return r.home.withStore(ctx, func(ctx context.Context) error {
		// A load that has just returned may have failed the job in memory only.
		r.home.round()
		if err := r.home.sync(ctx); err != nil {
			return err
		}
		defer r.home.look()
		return r.db.Use(ctx, func(conn *pgx.Conn) error {
			tag, err := conn.Exec(ctx, `UPDATE narugn.job SET state = 'waiting', revision = revision + 1, queued_in = DEFAULT,
				logic_version = 0, logic_hash = '', last_error = NULL, ended_at = NULL
				WHERE id = $1 AND state IN ('failed', 'cancelled')`, r.id)
			if err == nil && tag.RowsAffected() == 0 {
				return grid.Faultf(grid.CodeNotReady, "job %v is %s, and only a failed or cancelled job can be retried", r.id, r.job.State)
			}
			return err
		})
	})
}

func (r *request) delete(ctx context.Context) error { return r.deleteJobs(ctx, []uuid.UUID{r.id}) }

// inTransaction is for work that can take long, which must not hold the connection that is kept for bookkeeping.
func (s *Service) inTransaction(ctx context.Context, begin string, work func(*pgx.Conn) error) error {
	return s.db.UseLong(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return work(conn) })
	})
}
