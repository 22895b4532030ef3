package jobs

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/door"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/jobs/jobwire"
)

// handleDoor serves the functions of sql/jobs.sql and sql/jobs_follow.sql.
func (s *Service) handleDoor(d *door.Door) {
	for name, op := range homeOps {
		d.Handle(name, door.Op{Columns: op.columns, Serve: func(ctx context.Context, request *door.Request, response *door.Response) error {
			return s.askHome(ctx, name, request, response)
		}})
	}
	d.Handle(opList, door.Op{Columns: 1, Serve: s.listOthers})
	door.HandleJSON(d, "job_check", door.Op{Inside: true}, s.check)
}

// submission is the part of a new job that SQL cannot check by itself.
type submission struct {
	Task    string  `json:"task"`
	IsLogic bool    `json:"is_logic"`
	Target  *string `json:"target"`
	// Functions are the names of Logic's tasks.
	Functions []string `json:"functions"`
}

func (s *Service) check(_ context.Context, _ *door.Request, job submission) ([]struct{}, error) {
	m := s.node.Map()
	if m.Self == nil {
		return nil, calls.ErrNotConfigured
	}
	target, err := door.ParseTarget(job.Target)
	if err != nil {
		return nil, err
	}
	if _, err := m.Select(target); err != nil || job.IsLogic {
		return nil, err
	}
	known := job.Functions
	for _, cell := range m.Members {
		known = append(known, cell.GetTasks()...)
	}
	if slices.Contains(known, job.Task) {
		return nil, nil
	}
	fault := grid.Faultf(grid.CodeUndefinedFunction, "there is no task %.200q", job.Task).WithHint(
		"A task is a Logic function task_NAME(lo bigint, hi bigint, payload text[]) RETURNS SETOF text, named without task_, or a program that a cell allows with --task NAME=PATH.")
	if slices.Sort(known); len(known) > 0 {
		fault.Detail = "The tasks are: " + strings.Join(slices.Compact(known), ", ") + "."
	}
	return nil, fault
}

// askHome passes a request about one job to the cell that has it, which may be this one.
func (s *Service) askHome(ctx context.Context, op string, request *door.Request, response *door.Response) error {
	var args struct {
		ID    uuid.UUID `json:"id"`
		First *int64    `json:"first"`
		Last  *int64    `json:"last"`
		// Seen says that the caller's transaction sees the job in this cell's database.
		Seen bool `json:"seen"`
	}
	if err := request.Decode(&args); err != nil {
		return err
	}
	m := s.node.Map()
	if m.Self == nil {
		return calls.ErrNotConfigured
	}
	home := m.Self.At
	if i := slices.IndexFunc(m.Places(), func(at grid.Coord) bool { return marks(args.ID, at) }); i >= 0 && !args.Seen {
		home = m.Places()[i]
	}
	reports, err := s.ask(ctx, []grid.Coord{home}, response, &jobwire.Request{
		Op: op, Job: args.ID.String(), Admin: request.Caller.Admin, Partial: request.Caller.Partial, First: args.First, Last: args.Last,
	})
	if err != nil { // the caller has gone, or this process is stopping
		return grid.Faultf(grid.CodeUnknown, "the request was cut short")
	}
	switch report := reports[0]; {
	case report.Outcome == grid.OK:
		return nil
	case report.Outcome != grid.Failed:
		return grid.Faultf(grid.CodeUnreachable, "job %v lives on cell %v, which does not answer: %s", args.ID, home, report.Fault.GetMessage()).
			WithHint("The job pauses while that cell is down, and goes on when it is back.")
	case args.Seen && report.Fault.GetMessage() == noSuchJob(args.ID).GetMessage():
		return grid.Faultf(grid.CodeNotReady, "job %v has not started, because the transaction that submitted it is still open", args.ID).
			WithHint("COMMIT first, and call this in a statement of its own. To drop the job, ROLLBACK.")
	default:
		return report.Fault
	}
}

// marks reports whether a job's id ends in the mark that narugn._job_id gives it on a cell.
func marks(id uuid.UUID, at grid.Coord) bool {
	sum := sha256.Sum256([]byte(at.String()))
	return [4]byte(id[12:]) == [4]byte(sum[:])
}

func (s *Service) listOthers(ctx context.Context, request *door.Request, response *door.Response) error {
	reports, err := s.ask(ctx, s.otherCells(), response, &jobwire.Request{Op: opList, Admin: request.Caller.Admin})
	if err != nil {
		return err
	}
	request.Remember(reports)
	return calls.Conclude(reports, true, response)
}

func (s *Service) ask(ctx context.Context, cells []grid.Coord, response *door.Response, request *jobwire.Request) ([]grid.Report, error) {
	body, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	call := s.node.Start(grid.Spec{Kind: kindRequest, Body: body, Cells: cells})
	return call.Gather(ctx, func(grid.Outcome) bool { return false }, func(event grid.Event) error {
		if event.Notice != nil {
			return response.Notice(event.Notice)
		}
		return response.Rows(event.Data)
	})
}
