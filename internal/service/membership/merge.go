package membership

import (
	"context"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
)

// Connect merges this cluster with that of the cell process at an address.
func (s *Service) Connect(ctx context.Context, address string, notices rpc.NoticeSink) error {
	return s.change(func(m *grid.Map) error { return s.connect(ctx, m, address, notices) })
}

func (s *Service) connect(ctx context.Context, m *grid.Map, address string, notices rpc.NoticeSink) error {
	theirs, err := s.registry.dialer.Introduce(ctx, s.Node, address)
	if err != nil {
		return err
	}
	cluster := grid.MapOf(theirs)
	places := cluster.Places()
	if len(places) == 1 && cluster.At(places[0]).GetId() == m.Self.GetId() {
		return grid.Faultf(grid.CodeBadParameter, "%s is this cell's own address", address).
			WithHint("Give the address of a cell in the other cluster.")
	}
	s.Node.Learn(theirs...)
	if err := s.registry.save(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	s.announce(ctx)
	if len(s.unreachable(places)) > 0 {
		// When both sides dial at once, the losing dial ends before the link is up.
		s.awaitReachable(ctx, places)
		s.announce(ctx)
	}
	missing := s.unreachable(places)
	if len(missing) == 0 {
		return nil
	}
	warning := grid.Faultf("01000", "the clusters are merged, but these cells cannot be reached yet: %s", s.Node.Map().Names(missing))
	warning.Severity, warning.Detail = "WARNING", "Check that they run, and that the cells on the border can reach each other's --advertise addresses."
	return notices.Notice(warning)
}

func (s *Service) unreachable(places []grid.Coord) []grid.Coord {
	m := s.Node.Map()
	return slices.DeleteFunc(slices.Clone(places), func(at grid.Coord) bool { return m.At(at) == nil || m.At(at).Reachable })
}

// awaitReachable gives links that are being made a moment to come up.
func (s *Service) awaitReachable(ctx context.Context, places []grid.Coord) {
	ctx, cancel := context.WithTimeout(ctx, s.Node.DeadAfter()/5)
	defer cancel()
	for changed := s.Node.Changed(); ctx.Err() == nil && len(s.unreachable(places)) > 0; changed = s.Node.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
