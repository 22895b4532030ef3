package membership

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/store"
)

// maxTags bounds one cell's tags.
const maxTags = 64

func (s *Service) remove(ctx context.Context, m *grid.Map, a arguments) error {
	if a.At == nil {
		return grid.Faultf(grid.CodeBadParameter, "remove_cell needs a cell's coordinates")
	}
	at, err := grid.ParseCoord(*a.At)
	if err != nil {
		return err
	}
	member := m.At(at)
	if member == nil {
		return grid.Faultf(grid.CodeUndefined, "the grid has no cell %v", at).WithHint("The view narugn.cells lists the cells.")
	}
	if rival := slices.IndexFunc(m.Members, func(other *grid.Member) bool { return other.At == at && other != member }); rival >= 0 {
		member = m.Members[rival]
	} else if slices.Contains(grid.CutCells(m.Places()), at) {
		return grid.Faultf(grid.CodeNotReady, "removing cell %v would cut the grid in two", at).
			WithHint("Add a cell that makes another way round, or remove the cells beyond it first.")
	}
	tombstone := grid.Tombstone(member.Record)
	if member != m.Self {
		// The removed cell relays the news and hears it, if it runs; the others then forget it.
		s.tell(ctx, m.Places(), &wire.Batch{Records: []*wire.Record{tombstone}}, kindLearn)
		s.Node.Learn(tombstone)
		return s.save(context.WithoutCancel(ctx))
	}
	others := slices.DeleteFunc(slices.Clone(m.Places()), func(c grid.Coord) bool { return c == at })
	heard := s.tell(ctx, others, &wire.Batch{Records: []*wire.Record{tombstone}}, kindLearn)
	if len(others) > 0 && !slices.ContainsFunc(heard, func(a grid.Answer) bool { return a.Outcome != grid.Unreachable }) {
		return grid.Faultf(grid.CodeUnreachable, "no other cell can be told that cell %v is leaving", at).
			WithHint("Start one of its neighbours, or run remove_cell on another cell.")
	}
	return s.forget(context.WithoutCancel(ctx))
}

func (s *Service) setPolygon(ctx context.Context, m *grid.Map, a arguments) error {
	server := ServerAs(m, m.Self.Record)
	server.Polygon, server.Version = a.Polygon, server.GetVersion()+1
	edit := func(r *wire.Record) { r.Server = server }
	reshaped := proto.CloneOf(m.Self.Record)
	edit(reshaped)
	reshaped.Counter++
	if err := grid.MapOf(grid.Union(s.Node.Records(), []*wire.Record{reshaped})).Check(); err != nil {
		return err
	}
	return s.changeSelf(ctx, m, edit)
}

func (s *Service) setTag(ctx context.Context, m *grid.Map, a arguments) error {
	if err := grid.CheckTagKey(a.Key); err != nil {
		return err
	}
	if a.Key == "os" || a.Key == "arch" {
		return grid.Faultf(grid.CodeBadParameter, "the tag %s is set by the cell's process", a.Key).WithHint("Choose another key.")
	}
	if a.Value == nil {
		return s.changeSelf(ctx, m, func(r *wire.Record) { delete(r.Tags, a.Key) })
	}
	if _, has := m.Self.Tags[a.Key]; len(*a.Value) > maxText || !has && len(m.Self.Tags) >= maxTags {
		return grid.Faultf(grid.CodeLimit, "a cell has at most %d tags, of at most %d bytes each", maxTags, maxText)
	}
	return s.changeSelf(ctx, m, func(r *wire.Record) { r.Tags[a.Key] = *a.Value })
}

// changeSelf stores a change to the cell's record, publishes it, and returns once the reachable cells know.
func (s *Service) changeSelf(ctx context.Context, m *grid.Map, edit func(*wire.Record)) error {
	changed := proto.CloneOf(m.Self.Record)
	edit(changed)
	made := context.WithoutCancel(ctx)
	s.saving.Lock()
	err := s.Store.Use(made, func(conn *pgx.Conn) error { return write(made, conn, []*wire.Record{changed}) })
	if err == nil {
		s.Node.Publish(edit)
	}
	s.saving.Unlock()
	if err != nil {
		return store.Fault(err)
	}
	if m = s.Node.Map(); m.Self != nil {
		s.tell(ctx, m.Places(), &wire.Batch{Records: []*wire.Record{m.Self.Record}}, kindLearn)
	}
	return nil
}
