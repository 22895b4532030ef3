package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/logic"
)

// Result is what became of a load.
type Result struct {
	Reports []grid.Report
	// Lines say what it did, or would do.
	Lines []Line
	// Sentences say the same in brief, for each cell.
	Sentences map[grid.Coord]string
}

// Run loads a script on every cell, or tries it. The reports come with an error too.
func (s *Service) Run(ctx context.Context, c caller.Caller, mode Mode, text string, notices rpc.NoticeSink) (Result, error) {
	script, err := parse(text)
	if err != nil {
		return Result{}, err
	}
	findScript := func(context.Context, grid.LogicVersion) (*logic.Script, uint64, error) { return script, 0, nil }
	return (&deployment{Service: s, caller: c, mode: mode, findScript: findScript}).result(ctx, notices)
}

func (d *deployment) result(ctx context.Context, notices rpc.NoticeSink) (Result, error) {
	if err := d.run(ctx, notices); err != nil {
		return Result{Reports: d.reports}, err
	}
	result := Result{Reports: d.reports, Lines: d.summarize().lines(), Sentences: map[grid.Coord]string{}}
	for at, o := range d.results {
		result.Sentences[at] = d.cellSummary(o)
	}
	return result, nil
}

// RollBack loads the script of an earlier version, by default the previous one, as a new version.
func (s *Service) RollBack(ctx context.Context, c caller.Caller, number *int64, notices rpc.NoticeSink) (Result, error) {
	findScript := func(ctx context.Context, base grid.LogicVersion) (*logic.Script, uint64, error) {
		history, err := s.history(ctx)
		if err != nil {
			return nil, 0, err
		}
		if idOf(history.Head()) != base {
			return nil, 0, grid.Faultf(grid.CodeNotReady, "this cell is behind, and lacks the grid's history").WithHint("Roll back from a cell that is up.")
		}
		earlier, err := findVersion(history, number)
		if err != nil {
			return nil, 0, err
		}
		text, err := s.script(ctx, idOf(earlier))
		if err != nil {
			return nil, 0, err
		}
		script, err := parse(text)
		return script, earlier.Number, err
	}
	return (&deployment{Service: s, caller: c, mode: Load, findScript: findScript}).result(ctx, notices)
}

func findVersion(history logic.History, number *int64) (logic.Version, error) {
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
