package sqlapi

import (
	"cmp"
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/deploy"
)

type logicArgs struct {
	Script  string `json:"script"`
	Version *int64 `json:"version"`
}

// bindLogic serves sql/logic.sql.
func (e *Endpoint) bindLogic() {
	bindLoad := func(name string, writes bool, load func(context.Context, caller.Caller, *request, logicArgs) (deploy.Result, error)) {
		bind(e, name, operation{columns: 4, adminOnly: true, isCall: true, writes: writes}, func(ctx context.Context, r *request, a logicArgs) ([]grid.Report, error) {
			if err := r.requireNoChange(); err != nil && writes {
				return nil, err
			}
			c, err := r.withTimeouts(a.Script)
			if err != nil {
				return nil, err
			}
			result, err := load(ctx, c, r, a)
			for i := 0; i < len(result.Lines) && err == nil; i++ {
				line := result.Lines[i]
				cells := make([]string, len(line.Cells))
				for i, at := range line.Cells {
					cells[i] = at.String()
				}
				err = r.row([]byte(line.Change), []byte(line.Kind), bytesOf(&line.Name), textArray(cells))
			}
			return result.Reports, err
		})
	}
	bindLoad("logic_plan", false, func(ctx context.Context, c caller.Caller, r *request, a logicArgs) (deploy.Result, error) {
		return e.Deploy.Run(ctx, c, deploy.Plan, a.Script, r)
	})
	bindLoad("logic_deploy", true, func(ctx context.Context, c caller.Caller, r *request, a logicArgs) (deploy.Result, error) {
		return e.Deploy.Run(ctx, c, deploy.Deploy, a.Script, r)
	})
	bindLoad("logic_rollback", true, func(ctx context.Context, c caller.Caller, r *request, a logicArgs) (deploy.Result, error) {
		return e.Deploy.RollBack(ctx, c, a.Version, r)
	})
}

// executeLogic is the cell function logic.
func (e *Endpoint) executeLogic(ctx context.Context, r *request, a functionArgs) ([]grid.Report, error) {
	if err := cmp.Or(r.caller.RequireAdmin(a.Function), r.requireNoChange()); err != nil {
		return nil, err
	}
	if a.Target != nil {
		return nil, grid.Faultf(grid.CodeBadParameter, "Logic is loaded on every cell, so a load takes no target").WithHint("Use execute_sync('logic', script).")
	}
	payload, err := a.texts()
	if err != nil || len(payload) != 1 || payload[0] == nil {
		return nil, grid.Faultf(grid.CodeBadParameter, "logic takes one argument, the script").
			WithHint("\"narugn logic build DIR\" joins a folder's files into one script.")
	}
	output := a.outputs(r)
	c, err := r.withTimeouts(*payload[0])
	if err != nil {
		return nil, err
	}
	result, err := e.Deploy.Run(ctx, c, deploy.Load, *payload[0], r)
	for i, report := range result.Reports {
		if err == nil && report.Outcome == grid.OK {
			result.Reports[i].Rows, err = 1, output(report.At, 1, result.Sentences[report.At])
		}
	}
	return result.Reports, err
}

// requireNoChange refuses a load that would wait for its caller's own transaction, which keeps the cells' Logic as it is.
func (r *request) requireNoChange() error {
	if r.position.Change == "" {
		return nil
	}
	return grid.Faultf(pgerrcode.ActiveSQLTransaction, "a load cannot follow an exec in one transaction, since it would wait for that").
		WithHint("Commit first: a load commits by itself.")
}
