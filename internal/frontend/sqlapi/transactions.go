package sqlapi

import (
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/transactions"
)

type changeArgs struct {
	Change *string `json:"change"`
	Finish bool    `json:"finish"`
	// Rollouts lists those of migrations too.
	Rollouts bool `json:"rollouts"`
}

// bindTransactions serves sql/transactions.sql.
func (e *Endpoint) bindTransactions() {
	bind(e, "commit", operation{columns: 1, isCall: true}, func(ctx context.Context, r *request, ending transactions.Ending) ([]grid.Report, error) {
		return e.Changes.Callers.Commit(ctx, r.caller, r.position, ending, r)
	})
	bindAsk(e, "unfinished_changes", operation{}, e.listChanges)
	bind(e, "settle_change", operation{columns: 2, adminOnly: true, writes: true, recordAs: transactions.KindConfiguration}, e.settleChange)
	bind(e, "change_records", operation{columns: 8}, func(ctx context.Context, r *request, newest *uint64) ([]grid.Report, error) {
		return e.Changes.History(ctx, r.caller.Identity, newest, r)
	})
}

// inTransaction runs a call with the change of the backend's transaction, if that has one or the call begins one.
func (e *Endpoint) inTransaction(ctx context.Context, r *request, c caller.Caller, target grid.Target, call func(caller.Caller) ([]grid.Report, error)) ([]grid.Report, error) {
	leave, err := e.Changes.Callers.Enter(ctx, &c, r.position, target)
	if err != nil {
		return nil, err
	}
	defer leave()
	return call(c)
}

func (e *Endpoint) listChanges(ctx context.Context, r *request, a changeArgs) (err error) {
	var only commit.ID
	if a.Change != nil {
		if only, err = commit.ParseID(*a.Change); err != nil {
			return err
		}
	}
	changes := e.Changes.List(ctx, only)
	if a.Rollouts {
		rollouts, err := e.Migrate.Unfinished(ctx)
		if err != nil {
			return err
		}
		changes = append(changes, rollouts...)
	}
	for _, change := range changes {
		if change.Role != "" && !r.caller.Controls(caller.Identity{Role: change.Role}) {
			if only != "" {
				return grid.Faultf(grid.CodeForbidden, "change %s is another role's, so only an admin may see it", only)
			}
			continue
		}
		if err := r.jsonRow(change); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) settleChange(ctx context.Context, r *request, a changeArgs) ([]grid.Report, error) {
	id, err := commit.ParseID(string(bytesOf(a.Change)))
	if err != nil {
		return nil, err
	}
	settled := e.Changes.Settle(ctx, id, a.Finish)
	if len(settled) == 0 {
		return nil, grid.Faultf(grid.CodeUndefined, "no cell that answers is waiting to finish change %s", id).
			WithHint("\"narugn change list --unfinished\" shows the unfinished changes. A cell that is down has to be started or removed.")
	}
	for _, s := range settled {
		if s.Fault != nil {
			s.Fault.Message = "cell " + e.Node.Map().Name(s.Cell) + ": " + s.Fault.GetMessage()
			return nil, s.Fault
		}
		if err := r.row([]byte(s.Cell.String()), []byte(s.Ending)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
