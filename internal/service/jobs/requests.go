package jobs

import (
	"context"
	"errors"
	"math"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/jobs/jobwire"
	"github.com/narugn/narugn/internal/store"
)

const (
	kindRequest = "job.request"
	opList      = "job_list"
)

// homeOps are what any cell can ask of a job's home, with the number of columns in the answer.
var homeOps = map[string]struct {
	columns int
	serve   func(*request, context.Context) error
}{
	"job_status":   {1, (*request).status},
	"job_results":  {4, (*request).results},
	"job_segments": {7, (*request).segments},
	"job_wait":     {1, (*request).wait},
	"job_outcome":  {1, (*request).outcome},
	"job_cancel":   {1, (*request).cancel},
	"job_retry":    {1, (*request).retry},
	"job_delete":   {1, (*request).delete},
}

// request is one of homeOps, at the job's home.
type request struct {
	*Service
	asked *jobwire.Request
	task  *grid.Task
	id    uuid.UUID
	job   summary
}

// summary is the part of a job's row that requests decide by.
type summary struct {
	Kind                     Kind
	State                    State
	Admin                    bool
	Done, Total, DoneThrough int64
	LastError                *grid.Fault
}

func (s *Service) serveRequest(ctx context.Context, t *grid.Task) error {
	r := &request{Service: s, asked: &jobwire.Request{}, task: t}
	if err := proto.Unmarshal(t.Body, r.asked); err != nil {
		return err
	}
	err := r.serve(ctx)
	_, isFault := errors.AsType[*grid.Fault](err)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); err == nil || isFault || ok && pgErr.SeverityUnlocalized == "ERROR" {
		return store.Fault(err)
	}
	return grid.Ended(grid.Unknown, grid.Faultf(grid.CodeUnknown, "the connection to its database broke"))
}

func (r *request) serve(ctx context.Context) (err error) {
	if r.asked.GetOp() == opList {
		return r.list(ctx)
	}
	op, known := homeOps[r.asked.GetOp()]
	if r.id, err = uuid.Parse(r.asked.GetJob()); err != nil || !known {
		return grid.Faultf(grid.CodeUnsupported, "the job's home does not know the request %q", r.asked.GetOp()).WithHint("Upgrade Narugn on that cell.")
	}
	if err := r.db.Use(ctx, func(conn *pgx.Conn) error { return r.readJob(ctx, conn) }); err != nil {
		return err
	}
	return op.serve(r, ctx)
}

// readJob fails unless the job exists and is within the caller's rights.
func (r *request) readJob(ctx context.Context, conn *pgx.Conn) (err error) {
	rows, _ := conn.Query(ctx, `SELECT kind, state, admin, done, total, done_through, last_error FROM narugn.job WHERE id = $1`, r.id)
	r.job, err = pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[summary])
	if errors.Is(err, pgx.ErrNoRows) {
		return noSuchJob(r.id)
	}
	if err == nil && r.job.Admin && !r.asked.GetAdmin() {
		return grid.Faultf(grid.CodeForbidden, "job %v was submitted by an admin, so only a member of narugn_admin may see or steer it", r.id)
	}
	return err
}

func noSuchJob(id uuid.UUID) *grid.Fault {
	return grid.Faultf(grid.CodeUndefined, "there is no job %v", id).
		WithHint("The view narugn.jobs lists the jobs. One whose transaction has not committed is not among them.")
}

// bounds returns the segments that the caller asked for.
func (r *request) bounds() (first, last int64) {
	if last = r.asked.GetLast(); r.asked.Last == nil {
		last = math.MaxInt64
	}
	return max(r.asked.GetFirst(), 1), max(last, 0)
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
	// Having the turn means that the home has let go of a job whose end is saved.
	return r.home.withTurn(ctx, func(ctx context.Context) error {
		// A load that has just returned may have failed the job in memory only.
		r.home.round()
		if err := r.home.sync(ctx); err != nil {
			return err
		}
		defer r.home.look()
		return r.db.Use(ctx, func(conn *pgx.Conn) error {
			tag, err := conn.Exec(ctx, `UPDATE narugn.job SET state = 'waiting', revision = revision + 1,
				logic_version = 0, logic_hash = '', last_error = NULL, ended_at = NULL
				WHERE id = $1 AND state IN ('failed', 'cancelled')`, r.id)
			if err == nil && tag.RowsAffected() == 0 {
				return grid.Faultf(grid.CodeNotReady, "job %v is %s, and only a failed or cancelled job can be retried", r.id, r.job.State)
			}
			return err
		})
	})
}

func (r *request) delete(ctx context.Context) error {
	if err := r.cancel(ctx); err != nil {
		return err
	}
	err := r.inTransaction(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", func(conn *pgx.Conn) error {
		var batch pgx.Batch
		batch.Queue(`DELETE FROM narugn.job WHERE id = $1`, r.id) // first, since a save locks this row before it adds results
		batch.Queue(`DELETE FROM narugn.job_item WHERE job = $1`, r.id)
		batch.Queue(`DELETE FROM narugn.job_result WHERE job = $1`, r.id)
		return conn.SendBatch(ctx, &batch).Close()
	})
	if err == nil && r.job.Kind == KindEach {
		r.tell(ctx, kindForget, r.node.Map().Places(), []uuid.UUID{r.id})
	}
	return err
}

// inTransaction is for work that can take long, which must not hold the connection that is kept for bookkeeping.
func (r *request) inTransaction(ctx context.Context, begin string, work func(*pgx.Conn) error) error {
	conn, err := r.db.Acquire(ctx, store.Admin)
	if err != nil {
		return err
	}
	defer conn.Release()
	// Nothing that users can create may stand in for a name in these statements.
	if err := conn.Apply(ctx, store.Settings{"search_path", "pg_catalog, pg_temp", "statement_timeout", "0"}); err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, conn.Pgx(), pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return work(conn.Pgx()) })
}
