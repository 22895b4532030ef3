package membership

import (
	"cmp"
	"context"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/rpc"
)

// maxTags bounds one cell's tags.
const maxTags = 64

// Remove makes the grid forget a cell, which may be this one.
func (s *Service) Remove(ctx context.Context, at grid.Coord) error {
	return s.change(func(m *grid.Map) error { return s.remove(ctx, m, at) })
}

// SetPolygon reshapes this cell's server.
func (s *Service) SetPolygon(ctx context.Context, polygon string) error {
	return s.change(func(m *grid.Map) error { return s.setPolygon(ctx, m, polygon) })
}

// SetTag tags this cell. A nil value removes the tag.
func (s *Service) SetTag(ctx context.Context, key string, value *string) error {
	return s.change(func(m *grid.Map) error { return s.setTag(ctx, m, key, value) })
}

func (s *Service) remove(ctx context.Context, m *grid.Map, at grid.Coord) error {
	member := m.At(at)
	if member == nil {
		return grid.Faultf(grid.CodeUndefined, "the grid has no cell %v", at).WithHint("The view narugn.cells lists the cells.")
	}
	if rival := slices.IndexFunc(m.Members, func(other *grid.Member) bool { return other.At == at && other != member }); rival >= 0 {
		member = m.Members[rival]
	} else if m.WouldCut(member) {
		return grid.Faultf(grid.CodeNotReady, "removing cell %s would cut the grid in two", member.Name()).
			WithHint("Add a cell that makes another way round, or remove the cells beyond it first.")
	} else if err := s.Settle(ctx, at); err != nil {
		return err
	}
	tombstone := grid.Tombstone(member.Record)
	made, via := context.WithoutCancel(ctx), s
	for _, other := range s.registry.byServer()[member.GetServer().GetId()] {
		if member == m.Self && other.Service != s {
			via = other.Service
		}
	}
	if member != m.Self || via != s {
		// A process that keeps the place hears first, and answers with the relay. Any other relays the news and hears it, if it runs.
		if member.KeepsPlace {
			learnOp.Ask(ctx, via.Node, []grid.Coord{at}, []*wire.Record{tombstone})
		}
		via.spread(ctx, tombstone)
		via.Node.Learn(tombstone)
		if err := s.registry.save(made); err != nil || via == s {
			return err
		}
		return s.forget(made)
	}
	others := slices.DeleteFunc(slices.Clone(m.Places()), func(c grid.Coord) bool { return c == at })
	heard := learnOp.Ask(ctx, s.Node, slices.DeleteFunc(m.OnePerProcess(), func(c grid.Coord) bool { return c == at }), []*wire.Record{tombstone})
	if len(others) > 0 && !slices.ContainsFunc(heard, func(a rpc.Answer[rpc.None]) bool { return a.Outcome != grid.Unreachable }) {
		return grid.Faultf(grid.CodeUnreachable, "no other cell can be told that cell %s is leaving", member.Name()).
			WithHint("Start one of its neighbours, or run remove_cell on another cell.")
	}
	return s.forget(made)
}

func (s *Service) setPolygon(ctx context.Context, m *grid.Map, polygon string) error {
	server := ServerAs(m, m.Self.Record)
	server.Polygon, server.Version = polygon, server.GetVersion()+1
	edit := func(r *wire.Record) { r.Server = server }
	reshaped := proto.CloneOf(m.Self.Record)
	edit(reshaped)
	reshaped.Counter++
	if err := grid.MapOf(grid.Union(s.Node.Records(), []*wire.Record{reshaped})).Check(); err != nil {
		return err
	}
	return s.changeSelf(ctx, edit)
}

// CheckTags says why a cell cannot be given some tags, beside the two that its process sets.
func CheckTags(tags map[string]string) error {
	for key, value := range tags {
		if err := grid.CheckTagKey(key); err != nil {
			return err
		}
		if key == "os" || key == "arch" {
			return grid.Faultf(grid.CodeBadParameter, "the tag %s is set by the cell's process", key).WithHint("Choose another key.")
		}
		if len(value) > maxText || len(tags) > maxTags-2 {
			return errTagLimit()
		}
		if !utf8.ValidString(value) {
			return grid.Faultf(grid.CodeBadParameter, "the value of tag %s is not UTF-8 text", key)
		}
	}
	return nil
}

func errTagLimit() error {
	return grid.Faultf(grid.CodeLimit, "a cell has at most %d tags, of at most %d bytes each", maxTags, maxText)
}

func (s *Service) setTag(ctx context.Context, m *grid.Map, key string, value *string) error {
	if err := CheckTags(map[string]string{key: *cmp.Or(value, new(""))}); err != nil {
		return err
	}
	if value == nil {
		return s.changeSelf(ctx, func(r *wire.Record) { delete(r.Tags, key) })
	}
	if _, has := m.Self.Tags[key]; !has && len(m.Self.Tags) >= maxTags {
		return errTagLimit()
	}
	return s.changeSelf(ctx, func(r *wire.Record) { r.Tags[key] = *value })
}

// changeSelf stores a change to the cell's record, publishes it, and returns once the reachable cells know.
func (s *Service) changeSelf(ctx context.Context, edit func(*wire.Record)) error {
	if err := s.storeSelf(context.WithoutCancel(ctx), edit); err != nil {
		return err
	}
	if self := s.Node.Map().Self; self != nil {
		s.spread(ctx, self.Record)
	}
	return nil
}
