package membership

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/service/calls"
)

// Gossip would spread every change in time. These crawls make it known before the function that made it returns.
const (
	kindLearn  = "members.learn"
	kindRescan = "members.rescan" // learn, then look for neighbours
)

func (s *Service) handleSpread() {
	s.Node.Handle(kindLearn, s.learn)
	s.Node.Handle(kindRescan, s.serveRescan)
	s.Calls.AddCore("rescan", calls.CoreFunction{Run: func(ctx context.Context, call *calls.CoreCall) ([]grid.Report, error) {
		return s.report(ctx, call, &wire.Batch{}, func(at grid.Coord, neighbours []grid.Coord) error {
			for i, neighbour := range neighbours {
				if err := call.Output(at, i+1, neighbour.String()); err != nil {
					return err
				}
			}
			return nil
		})
	}})
	s.Calls.AddCore("new_server", calls.CoreFunction{AdminOnly: true, Run: func(ctx context.Context, call *calls.CoreCall) ([]grid.Report, error) {
		return s.report(ctx, call, &wire.Batch{Records: s.Node.Records()}, func(at grid.Coord, _ []grid.Coord) error { return call.Output(at, 1, "OK") })
	}})
}

func (s *Service) tell(ctx context.Context, cells []grid.Coord, news *wire.Batch, kind string) []grid.Answer {
	body, _ := proto.Marshal(news) // the records came through a link, or were checked as text
	return s.Node.Ask(ctx, grid.Spec{Kind: kind, Body: body, Cells: cells})
}

func (s *Service) learn(ctx context.Context, task *grid.Task) error {
	news := &wire.Batch{}
	if err := proto.Unmarshal(task.Body, news); err != nil {
		return grid.Faultf(grid.CodeProtocol, "the request is malformed: %v", err)
	}
	s.Node.Learn(news.GetRecords()...)
	_ = s.save(ctx) // a cell whose database is down knows too, and stores it later
	return nil
}

// serveRescan answers with the cell's record and its neighbours', so that the caller can go on into them.
func (s *Service) serveRescan(ctx context.Context, task *grid.Task) error {
	if err := s.learn(ctx, task); err != nil {
		return err
	}
	s.rescan(ctx, s.Node.DeadAfter()/2)
	m := s.Node.Map()
	if m.Self == nil {
		return calls.ErrNotConfigured
	}
	around := &wire.Batch{Records: []*wire.Record{m.Self.Record}}
	for _, at := range m.Neighbours(m.Self) {
		around.Records = append(around.Records, m.At(at).Record)
	}
	data, err := proto.Marshal(around)
	if err != nil {
		return err
	}
	return task.Emit(ctx, grid.Chunk{Data: data})
}

// found is one cell's answer to a rescan.
type found struct {
	grid.Report
	neighbours []grid.Coord
}

// explore has cells look for neighbours and, unless only is given, goes on into the cells that they find.
func (s *Service) explore(ctx context.Context, news *wire.Batch, only []grid.Coord) []found {
	answers := map[grid.Coord]found{}
	for progress := true; progress && ctx.Err() == nil; {
		cells := only
		if cells == nil {
			cells = s.Node.Map().Places()
		}
		progress = false
		waiting := slices.DeleteFunc(slices.Clone(cells), func(at grid.Coord) bool {
			return answers[at].Outcome != grid.Pending && answers[at].Outcome != grid.Unreachable
		})
		for _, answer := range s.tell(ctx, waiting, news, kindRescan) {
			f, around := found{Report: answer.Report}, &wire.Batch{}
			if answer.Outcome == grid.OK && proto.Unmarshal(answer.Data, around) == nil && len(around.GetRecords()) > 0 {
				s.Node.Learn(around.GetRecords()...)
				for _, neighbour := range around.GetRecords()[1:] {
					f.neighbours = append(f.neighbours, grid.At(neighbour))
				}
				f.Rows, progress = uint64(len(f.neighbours)), true
			}
			answers[answer.At] = f
		}
	}
	return slices.SortedFunc(maps.Values(answers), func(a, b found) int { return a.At.Compare(b.At) })
}

// announce has the cells link up after a cell or a cluster has joined, and then has each know the result.
func (s *Service) announce(ctx context.Context) {
	s.explore(ctx, &wire.Batch{Records: s.Node.Records()}, nil)
	s.tell(ctx, s.Node.Map().Places(), &wire.Batch{Records: s.Node.Records()}, kindLearn)
}

// report runs a core function that works with whatever it can reach.
func (s *Service) report(ctx context.Context, call *calls.CoreCall, news *wire.Batch, output func(grid.Coord, []grid.Coord) error) ([]grid.Report, error) {
	var only []grid.Coord
	if call.Targeted {
		only = call.Cells
	}
	var reports []grid.Report
	for _, f := range s.explore(ctx, news, only) {
		if reports = append(reports, f.Report); f.Outcome != grid.OK {
			continue
		}
		if err := output(f.At, f.neighbours); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return reports, calls.Conclude(reports, call.Partial || call.Function.GetName() == "rescan", call.Sink)
}
