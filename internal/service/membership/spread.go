package membership

import (
	"context"
	"maps"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/rpc"
)

// Gossip would spread every change in time. These make it known before the function that made it returns.
const (
	learnOp rpc.Method[[]*wire.Record, rpc.None] = "members.learn"
	// rescanOp looks for neighbours. It answers with the cell's record and theirs, so that the caller can go on into them.
	rescanOp rpc.Method[rpc.None, []*wire.Record] = "members.rescan"
)

func (s *Service) serveLearn(ctx context.Context, _ *grid.Task, news []*wire.Record) (rpc.None, error) {
	s.Node.Learn(news...)
	_ = s.registry.save(ctx) // a cell whose database is down knows too, and stores it later
	return rpc.None{}, nil
}

func (s *Service) serveRescan(ctx context.Context, _ *grid.Task, _ rpc.None) ([]*wire.Record, error) {
	// The cells of a process look together.
	_, _, _ = s.registry.looks.Do("rescan", func() (any, error) { return s.registry.rescan(ctx, s.Node.DeadAfter()/2), nil })
	m := s.Node.Map()
	if m.Self == nil {
		return nil, rpc.ErrNotConfigured
	}
	around := []*wire.Record{m.Self.Record}
	for _, at := range m.Neighbours(m.Self) {
		around = append(around, m.At(at).Record)
	}
	return around, nil
}

// Found is one cell's answer to a rescan.
type Found struct {
	grid.Report
	Neighbours []grid.Coord
}

// Rescan has a target's cells look for neighbours, after hearing all that this cell knows if it announces.
// With no target it goes on into the cells that they find.
func (s *Service) Rescan(ctx context.Context, target grid.Target, announces bool) ([]Found, error) {
	only, err := rpc.Select(s.Node, target)
	if err != nil {
		return nil, err
	}
	if target.String() == "" {
		only = nil
	}
	var news []*wire.Record
	if announces {
		news = s.Node.Records()
	}
	return s.explore(ctx, news, only), ctx.Err()
}

func (s *Service) explore(ctx context.Context, news []*wire.Record, only []grid.Coord) []Found {
	answers := map[grid.Coord]Found{}
	for progress := true; progress && ctx.Err() == nil; {
		cells := only
		if cells == nil {
			cells = s.Node.Map().Places()
		}
		progress = false
		waiting := slices.DeleteFunc(slices.Compact(slices.Clone(cells)), func(at grid.Coord) bool {
			return answers[at].Outcome != grid.Pending && answers[at].Outcome != grid.Unreachable
		})
		if news != nil {
			s.spread(ctx, news...)
		}
		for _, answer := range rescanOp.Ask(ctx, s.Node, waiting, rpc.None{}) {
			f := Found{Report: answer.Report}
			if answer.Outcome == grid.OK && len(answer.Value) > 0 {
				s.Node.Learn(answer.Value...)
				for _, neighbour := range answer.Value[1:] {
					f.Neighbours = append(f.Neighbours, grid.At(neighbour))
				}
				f.Rows, progress = uint64(len(f.Neighbours)), true
			}
			answers[answer.At] = f
		}
	}
	return slices.SortedFunc(maps.Values(answers), func(a, b Found) int { return a.At.Compare(b.At) })
}

// announce has the cells link up after a cell or a cluster has joined, and then has each know the result.
func (s *Service) announce(ctx context.Context) {
	s.explore(ctx, s.Node.Records(), nil)
	s.spread(ctx, s.Node.Records()...)
}

// spread returns once every process that can be reached has some news.
func (s *Service) spread(ctx context.Context, news ...*wire.Record) []rpc.Answer[rpc.None] {
	return learnOp.Ask(ctx, s.Node, s.Node.Map().OnePerProcess(), news)
}
