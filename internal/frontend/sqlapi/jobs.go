package sqlapi

import (
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/transactions"
)

// bindJobs serves sql/jobs.sql and sql/jobs_follow.sql.
func (e *Endpoint) bindJobs() {
	for action, columns := range map[jobs.Action]int{
		jobs.Status: 1, jobs.Results: 4, jobs.Segments: 7, jobs.Wait: 1, jobs.Outcome: 1, jobs.Cancel: 1, jobs.Retry: 1, jobs.Delete: 1,
	} {
		op := operation{columns: columns}
		if action == jobs.Cancel || action == jobs.Retry || action == jobs.Delete {
			op.recordAs = transactions.KindJob
		}
		bind(e, "job_"+string(action), op, func(ctx context.Context, r *request, job jobs.Ref) ([]grid.Report, error) {
			return nil, e.Jobs.AskHome(ctx, r.caller, action, job, r)
		})
	}
	bind(e, "job_list", operation{columns: 1, isCall: true}, func(ctx context.Context, r *request, _ rpc.None) ([]grid.Report, error) {
		return e.Jobs.ListOthers(ctx, r.caller, r)
	})
	bindAsk(e, "job_delete_many", operation{recordAs: transactions.KindJob}, func(ctx context.Context, r *request, ids jobs.Refs) error {
		return e.Jobs.DeleteMany(ctx, r.caller, ids, r)
	})
	bind(e, "job_retention", operation{columns: 2, isCall: true}, func(ctx context.Context, r *request, _ rpc.None) ([]grid.Report, error) {
		answers, err := e.Jobs.Retention(ctx, r.caller.Target)
		return answerRows(e, r, answers, err, keepColumn)
	})
	bind(e, "set_job_retention", operation{columns: 1, adminOnly: true, isCall: true, recordAs: transactions.KindConfiguration}, func(ctx context.Context, r *request, keep *string) ([]grid.Report, error) {
		return e.Jobs.SetRetention(ctx, r.caller, keep, r)
	})
	bindAsk(e, "job_check", operation{inside: true}, func(_ context.Context, r *request, job jobs.Submission) error {
		return e.Jobs.Check(r.caller, job)
	})
}

func keepColumn(keep *string) [][]byte {
	if keep == nil {
		return [][]byte{nil}
	}
	return [][]byte{[]byte(*keep)}
}
