package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// Finding is one thing that a plan has found.
type Finding struct {
	What What   `json:"what"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
	Hint string `json:"hint,omitempty"`
}

// What is a kind of finding.
type What string

// The kinds, in the order in which a file's are listed.
const (
	Applies  What = "applies"
	Locks    What = "locks"
	Notice   What = "notice"
	NotTried What = "not tried"
	Fails    What = "fails"
)

// PlanLine is a finding, with the cells that it is about.
type PlanLine struct {
	Finding
	Cells []grid.Coord `json:"cells"`
}

type planRequest struct {
	Folder   *folder.Folder
	Goal     folder.Version
	Settings caller.Settings
}

// Plan runs what is pending on each cell in one transaction, and rolls that back.
func (s *Service) Plan(ctx context.Context, c caller.Caller, request Request) (lines []PlanLine, reports []grid.Report, err error) {
	_, cells, err := s.choose(c, request)
	if err = cmp.Or(err, checkFolder(request.Folder)); err != nil {
		return nil, nil, err
	}
	positions := map[Finding]int{}
	for _, a := range planOp.Ask(ctx, s.Node, cells, planRequest{request.Folder, request.Goal, c.Settings}) {
		reports = append(reports, a.Report)
		for _, finding := range a.Value {
			if _, seen := positions[finding]; !seen {
				positions[finding], lines = len(lines), append(lines, PlanLine{Finding: finding})
			}
			if line := &lines[positions[finding]]; len(line.Cells) == 0 || line.Cells[len(line.Cells)-1] != a.At {
				line.Cells = append(line.Cells, a.At)
			}
		}
	}
	order := map[string]int{}
	for i, m := range request.Folder.Migrations {
		order[m.Up.File] = i + 1
	}
	kinds := []What{Applies, Locks, Notice, NotTried, Fails}
	slices.SortStableFunc(lines, func(a, b PlanLine) int {
		return cmp.Or(order[a.File]-order[b.File], slices.Index(kinds, a.What)-slices.Index(kinds, b.What))
	})
	return lines, reports, ctx.Err()
}

func (s *Service) servePlan(ctx context.Context, request planRequest) (findings []Finding, err error) {
	t := &trial{planRequest: request, leftOut: map[placed]bool{}}
	watch := &lockWatch{timeout: request.Settings.LockPatience()}
	for range orderRetries.Tries(ctx) {
		err = s.visit(ctx, "narugn migrate plan", watch, t.run)
		if b, ok := errors.AsType[*blocked](err); ok {
			err = watch.stepBack(b)
		}
		if !errors.As(err, new(*blocked)) {
			break
		}
	}
	if p, failed := errors.AsType[*Problem](err); failed {
		return append(t.findings, Finding{What: Fails, File: p.File, Line: p.Line, Text: p.Message, Hint: p.Hint}), nil
	}
	return t.findings, err
}
