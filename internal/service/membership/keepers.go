package membership

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres"
)

// A restart must not forget a dead cell, so the map is stored. A copy in each database would grow with the square of
// the cells, and each change would wake them all. So of a server's cells, only the first few keep the whole map.
// The others store themselves and those keepers, which is enough to know that they are not alone, and where to ask.
const (
	keepers = 3
	// allKeepUpTo is the most cells that all keep the map.
	allKeepUpTo = 16
)

// Keepers returns those of a server's cells, which are in order of place, that store the whole map.
func Keepers[T any](cells []T) []T {
	if len(cells) <= allKeepUpTo {
		return cells
	}
	return cells[:keepers]
}

// toStore returns the members that a cell's database stores.
func toStore(self *wire.Record, members []*wire.Record) []*wire.Record {
	own := slices.DeleteFunc(slices.Clone(members), func(r *wire.Record) bool {
		return r.GetRemoved() || r.GetServer().GetId() != self.GetServer().GetId()
	})
	slices.SortFunc(own, func(a, b *wire.Record) int { return grid.At(a).Compare(grid.At(b)) })
	if own = Keepers(own); len(own) == 0 || grid.At(self).Compare(grid.At(own[len(own)-1])) <= 0 || len(own) != keepers || len(members) <= allKeepUpTo {
		return members
	}
	return own
}

// keepersOf leaves out the cells that cannot store anything now.
func keepersOf(cells []placed) []placed {
	if len(cells) <= allKeepUpTo {
		return slices.DeleteFunc(slices.Clone(cells), func(c placed) bool { return !c.isSettled.Load() })
	}
	able := slices.DeleteFunc(slices.Clone(cells), func(c placed) bool { return !c.isSettled.Load() || c.DB.Problem() != "" })
	return able[:min(len(able), keepers)]
}

// save stores the map for a change that must outlast a restart. One keeper is enough, since [Registry.Run] tries the others again.
func (r *Registry) save(ctx context.Context) error {
	if some, err := r.saveEverywhere(ctx); !some {
		return err
	}
	return nil
}

// saveEverywhere writes, in each keeper, the members that have changed in more than their liveness. It reports whether any has them now.
func (r *Registry) saveEverywhere(ctx context.Context) (some bool, err error) {
	r.saving.Lock()
	defer r.saving.Unlock()
	saved := map[*Service]map[string]*wire.Record{}
	for _, cells := range r.byServer() {
		records := cells[0].Node.Records()
		for _, keeper := range keepersOf(cells) {
			if saved[keeper.Service] = r.saved[keeper.Service]; saved[keeper.Service] == nil || keeper.reread.Swap(false) {
				saved[keeper.Service] = map[string]*wire.Record{}
			}
			failure := keeper.saveChanged(ctx, records, saved[keeper.Service])
			some, err = some || failure == nil, cmp.Or(failure, err)
		}
	}
	r.saved = saved
	return some, err
}

func (s *Service) saveChanged(ctx context.Context, records []*wire.Record, saved map[string]*wire.Record) error {
	var changed []*wire.Record
	for _, record := range records {
		if old := saved[record.GetId()]; old == nil || old != record && !sameStored(old, record) {
			changed = append(changed, record)
		} else {
			saved[record.GetId()] = record
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := s.DB.Available(); err != nil {
		return err
	}
	if err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return write(ctx, conn, changed) }); err != nil {
		return postgres.Fault(err)
	}
	for _, record := range changed {
		saved[record.GetId()] = record
	}
	return nil
}

func sameStored(a, b *wire.Record) bool {
	a, b = grid.Stored(a), grid.Stored(b)
	a.Counter = b.GetCounter()
	return proto.Equal(a, b)
}

// tidy has the new cells that have caught up join, and those that were keepers drop their copies of the map. It follows a save.
func (r *Registry) tidy(ctx context.Context) (err error) {
	for _, cells := range r.byServer() {
		keeping, m := keepersOf(cells), cells[0].Node.Map()
		for _, c := range cells {
			if !c.isSettled.Load() || c.DB.Problem() != "" {
				continue
			}
			if c.self.Joining && !c.self.AwaitsSchema && grid.LogicOf(c.self.Record) == m.Logic {
				err = cmp.Or(c.storeSelf(ctx, func(r *wire.Record) { r.Joining = false }), err)
			}
			if c.storesMany.Load() && len(keeping) == keepers && !slices.Contains(keeping, c) && r.isSaved(keeping) {
				err = cmp.Or(c.keepOnly(ctx, append(slices.Clone(keeping), c)), err)
			}
		}
	}
	return err
}

func (r *Registry) isSaved(keeping []placed) bool {
	r.saving.Lock()
	defer r.saving.Unlock()
	return !slices.ContainsFunc(keeping, func(c placed) bool { return len(r.saved[c.Service]) == 0 })
}

func (s *Service) keepOnly(ctx context.Context, cells []placed) error {
	var records []*wire.Record
	var ids []string
	for _, c := range cells {
		if ids = append(ids, c.self.Id); c.Service != s {
			records = append(records, c.self.Record)
		}
	}
	err := s.DB.Use(ctx, func(conn *pgx.Conn) error {
		if err := write(ctx, conn, records); err != nil {
			return err
		}
		_, err := conn.Exec(ctx, `DELETE FROM narugn.member WHERE id::text <> ALL ($1)`, ids)
		return err
	})
	s.storesMany.Store(err != nil)
	return err
}
