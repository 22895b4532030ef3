package jobs

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
)

// Submission is the part of a new job that SQL cannot check by itself.
type Submission struct {
	Task    string  `json:"task"`
	IsLogic bool    `json:"is_logic"`
	Target  *string `json:"target"`
	// Functions are the names of Logic's tasks.
	Functions []string `json:"functions"`
}

// Check says why a job cannot run.
func (s *Service) Check(c caller.Caller, job Submission) error {
	m := s.node.Map()
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	target, err := c.TargetOr(job.Target)
	if err != nil {
		return err
	}
	if _, err := m.Select(target); err != nil || job.IsLogic {
		return err
	}
	known := job.Functions
	for _, cell := range m.Members {
		known = append(known, cell.GetTasks()...)
	}
	if slices.Contains(known, job.Task) {
		return nil
	}
	fault := grid.Faultf(grid.CodeUndefinedFunction, "there is no task %.200q", job.Task).WithHint(
		"A task is a Logic function task_NAME(lo bigint, hi bigint, payload text[]) RETURNS SETOF text, named without task_, or a program that a cell allows with --task NAME=PATH.")
	if slices.Sort(known); len(known) > 0 {
		fault.Detail = "The tasks are: " + strings.Join(slices.Compact(known), ", ") + "."
	}
	return fault
}

// Ref names a job, and perhaps some of its segments.
type Ref struct {
	ID    uuid.UUID `json:"id"`
	First *int64    `json:"first"`
	Last  *int64    `json:"last"`
	// Seen says that the caller's transaction sees the job in its own cell's database.
	Seen bool `json:"seen"`
}

// AskHome passes a request about one job to the cell that has it, which may be this one.
func (s *Service) AskHome(ctx context.Context, c caller.Caller, action Action, job Ref, sink rpc.Sink) error {
	m := s.node.Map()
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	home, found := homesOf(m)[markOf(job.ID)]
	if !found || job.Seen {
		home = m.Self.At
	}
	request := homeRequest{action, job, c.Identity, c.Partial}
	reports, err := homeOp.Run(ctx, s.node, rpc.Call{Cells: []grid.Coord{home}}, request, sink)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errCutShort
	}
	return homeFault(m, job.ID, reports[0])
}

// errCutShort is for a request whose caller has gone, or whose process is stopping.
var errCutShort = grid.Faultf(grid.CodeUnknown, "the request was cut short")

// homeFault says why a job's home did not do what it was asked.
func homeFault(m *grid.Map, id uuid.UUID, report grid.Report) error {
	if report.Outcome == grid.Failed {
		return report.Fault
	}
	return grid.Faultf(grid.CodeUnreachable, "job %v lives on cell %s, which does not answer: %s", id, m.Name(report.At), report.Fault.GetMessage()).
		WithHint("The job pauses while that cell is down, and goes on when it is back.")
}

// mark is the end of a job's id, which SQL derives from the place of its home.
type mark [4]byte

func markOf(id uuid.UUID) mark { return mark(id[12:]) }

func markAt(at grid.Coord) mark {
	sum := sha256.Sum256([]byte(at.String()))
	return mark(sum[:])
}

func homesOf(m *grid.Map) map[mark]grid.Coord {
	homes := make(map[mark]grid.Coord, len(m.Places()))
	for _, at := range m.Places() {
		homes[markAt(at)] = at
	}
	return homes
}

// ListOthers lists the jobs of the other cells that answer.
func (s *Service) ListOthers(ctx context.Context, c caller.Caller, sink rpc.Sink) ([]grid.Report, error) {
	call := rpc.Call{Cells: s.otherCells(), Partial: true}
	return homeOp.Run(ctx, s.node, call, homeRequest{Action: listAll, Asker: c.Identity}, sink)
}
