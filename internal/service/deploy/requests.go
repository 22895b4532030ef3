package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/door"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/logic"
)

// arguments are those of logic_plan, logic_deploy and logic_rollback.
type arguments struct {
	Script   string `json:"script"`
	Version  *int64 `json:"version"`
	ReadOnly bool   `json:"read_only"`
}

func (s *Service) handleRequests() {
	s.Calls.AddCore("logic", calls.CoreFunction{AdminOnly: true, Run: s.runCore})
	handle := func(name string, prepare func(calls.Caller, arguments) (*campaign, error)) {
		s.Door.Handle(name, door.Op{Columns: 4, Serve: func(ctx context.Context, request *door.Request, response *door.Response) error {
			if !request.Caller.Admin {
				return calls.ErrAdminOnly(name)
			}
			var args arguments
			if err := request.Decode(&args); err != nil {
				return err
			}
			c, err := prepare(request.Caller, args)
			if err != nil {
				return err
			}
			if args.ReadOnly && c.mode != modePlan {
				return grid.Faultf("25006", "cannot run %s in a read-only transaction", name)
			}
			if err := c.direct(ctx, response); err != nil {
				return err
			}
			request.Remember(c.reports)
			return c.summarize().write(response)
		}})
	}
	handle("logic_plan", func(caller calls.Caller, a arguments) (*campaign, error) {
		return s.ofScript(caller, modePlan, a.Script)
	})
	handle("logic_deploy", func(caller calls.Caller, a arguments) (*campaign, error) {
		return s.ofScript(caller, modeDeploy, a.Script)
	})
	handle("logic_rollback", func(caller calls.Caller, a arguments) (*campaign, error) { return s.ofRollback(caller, a.Version), nil })
}

func (s *Service) runCore(ctx context.Context, call *calls.CoreCall) ([]grid.Report, error) {
	if call.Targeted {
		return nil, grid.Faultf(grid.CodeBadParameter, "Logic is loaded on every cell, so a load takes no target").WithHint("Use execute_sync('logic', script).")
	}
	payload, err := call.Payload()
	if err != nil || len(payload) != 1 || payload[0] == nil {
		return nil, grid.Faultf(grid.CodeBadParameter, "logic takes one argument, the script").
			WithHint("\"narugn logic build DIR\" joins a folder's files into one script.")
	}
	c, err := s.ofScript(call.Caller, modeLoad, *payload[0])
	if err != nil {
		return nil, err
	}
	if err := c.direct(ctx, call.Sink); err != nil {
		return nil, err
	}
	for i, r := range c.reports {
		if r.Outcome != grid.OK {
			continue
		}
		c.reports[i].Rows = 1
		if err := call.Output(r.At, 1, c.sentence(c.outcomes[r.At])); err != nil {
			return nil, err
		}
	}
	return c.reports, nil
}

func (s *Service) ofScript(caller calls.Caller, m mode, text string) (*campaign, error) {
	script, err := parse(text)
	if err != nil {
		return nil, err
	}
	choose := func(context.Context, grid.LogicVersion) (*logic.Script, uint64, error) { return script, 0, nil }
	return &campaign{Service: s, caller: caller, mode: m, choose: choose}, nil
}

func (s *Service) ofRollback(caller calls.Caller, number *int64) *campaign {
	choose := func(ctx context.Context, base grid.LogicVersion) (*logic.Script, uint64, error) {
		history, err := s.history(ctx)
		if err != nil {
			return nil, 0, err
		}
		if nameOf(history.Head()) != base {
			return nil, 0, grid.Faultf(grid.CodeNotReady, "this cell is behind, and lacks the grid's history").WithHint("Roll back from a cell that is up.")
		}
		earlier, err := pick(history, number)
		if err != nil {
			return nil, 0, err
		}
		text, err := s.script(ctx, nameOf(earlier))
		if err != nil {
			return nil, 0, err
		}
		script, err := parse(text)
		return script, earlier.Number, err
	}
	return &campaign{Service: s, caller: caller, mode: modeLoad, choose: choose}
}

func pick(history logic.History, number *int64) (logic.Version, error) {
	problem := "there is no earlier Logic to roll back to"
	if number != nil {
		if i := slices.IndexFunc(history, func(v logic.Version) bool { return v.Number == uint64(*number) }); i >= 0 {
			return history[i], nil
		}
		problem = fmt.Sprintf("there is no Logic version %d", *number)
	} else if previous, found := history.Previous(); found {
		return previous, nil
	}
	return logic.Version{}, grid.Faultf(grid.CodeUndefined, "%s", problem).WithHint("\"narugn logic history\" lists the versions.")
}
