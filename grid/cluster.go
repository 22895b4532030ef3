package grid

import (
	"maps"
	"slices"

	"github.com/narugn/narugn/grid/wire"
)

// Union returns what a cell would know after learning all the records: the newest of each id.
func Union(records ...[]*wire.Record) []*wire.Record {
	byID := map[string]*wire.Record{}
	for _, r := range slices.Concat(records...) {
		if known := byID[r.GetId()]; known == nil || newer(r, known) {
			byID[r.GetId()] = r
		}
	}
	return slices.Collect(maps.Values(byID))
}

// MapOf returns the map that some records make, as seen from no cell.
func MapOf(records []*wire.Record) *Map {
	byID := make(map[string]*wire.Record, len(records))
	for _, r := range records {
		byID[r.GetId()] = r
	}
	m := newMap("", byID, &Map{})
	m.Logic = newestLogic(m.Members)
	return m
}

// Check says why the map is not that of a sound cluster: each cell has a place of its own inside its
// server's polygon, and no two servers overlap.
func (m *Map) Check() error {
	if len(m.Members) > MaxCells {
		return Faultf(CodeLimit, "a grid has at most %d cells", MaxCells)
	}
	type shape struct {
		server  *wire.Server
		polygon Polygon
	}
	var regions []shape
	byServer := map[string]int{}
	for _, member := range m.Members {
		id := member.GetServer().GetId()
		if _, seen := byServer[id]; !seen {
			server := m.Server(id)
			polygon, err := ParsePolygon(server.GetPolygon())
			if err != nil {
				return err
			}
			byServer[id], regions = len(regions), append(regions, shape{server, polygon})
		}
		if r := regions[byServer[id]]; !r.polygon.Contains(member.At) {
			return Faultf(CodeBadParameter, "cell %v is outside the polygon of server %q", member.At, r.server.GetName()).
				WithDetail("The polygon is %s.", r.server.GetPolygon()).
				WithHint("A server's polygon contains all its cells: choose other coordinates, or another polygon.")
		}
	}
	for i, a := range regions {
		for _, b := range regions[:i] {
			if a.polygon.Overlaps(b.polygon) {
				return Faultf(CodeBadParameter, "the polygons of servers %q and %q overlap", b.server.GetName(), a.server.GetName()).
					WithDetail("They are %s and %s.", b.server.GetPolygon(), a.server.GetPolygon()).
					WithHint("Reshape one with set_polygon. They may share an edge, if no integer point lies on it.")
			}
		}
	}
	for _, member := range m.Members {
		if holder := m.At(member.At); holder != member {
			return Faultf(CodeDuplicate, "the coordinates %v are already in use", member.At).
				WithDetail("Databases %q and %q would both be there.", holder.Database, member.Database).
				WithHint("Choose other coordinates, or free these with remove_cell.")
		}
	}
	return nil
}

// CheckMerge says why two clusters cannot become one. Clusters that share a cell are one already.
func CheckMerge(ours, theirs []*wire.Record) error {
	a, b, merged := MapOf(ours), MapOf(theirs), MapOf(Union(ours, theirs))
	if slices.ContainsFunc(a.Members, func(m *Member) bool { return b.At(m.At) != nil && b.At(m.At).Id == m.Id }) {
		return nil
	}
	if err := merged.Check(); err != nil {
		return err
	}
	theirRegions := b.regions()
	if !slices.ContainsFunc(a.regions(), func(ours region) bool {
		return slices.ContainsFunc(theirRegions, func(theirs region) bool {
			_, _, found := crossing(ours, theirs)
			return found
		})
	}) {
		return Faultf(CodeBadParameter, "the two clusters have no pair of neighbouring cells").
			WithHint("Calls travel between places whose coordinates differ by one. Add a cell that closes the gap, or give adjacent areas to servers that one process serves whole.")
	}
	if a.Logic.Number != 0 && b.Logic.Number != 0 && a.Logic.Hash != b.Logic.Hash {
		return Faultf(CodeNotReady, "the two clusters have different Logic").
			WithDetail("One has version %d (%.12s), the other version %d (%.12s).", a.Logic.Number, a.Logic.Hash, b.Logic.Number, b.Logic.Hash).
			WithHint("Deploy the same Logic on both first. A cluster that has none takes the other's.")
	}
	return nil
}
