package grid

import (
	"cmp"
	"math"
	"slices"
)

// region is where a server can pass calls on: at its cells or, if its process keeps places, anywhere in its polygon.
type region struct {
	id      string
	cells   map[Coord]bool
	polygon *Polygon
	bounds  Area
}

func (r region) holds(at Coord) bool {
	return r.cells[at] || r.polygon != nil && r.polygon.Contains(at)
}

func (m *Map) regions() (regions []region) {
	for _, member := range m.Members {
		if id := member.GetServer().GetId(); !slices.ContainsFunc(regions, func(r region) bool { return r.id == id }) {
			regions = append(regions, m.regionOf(id))
		}
	}
	return regions
}

func (m *Map) regionOf(server string) region {
	r, keeps := region{id: server, cells: map[Coord]bool{}}, false
	for _, member := range m.Members {
		if member.GetServer().GetId() == server {
			if len(r.cells) == 0 {
				r.bounds = Area{member.At, member.At}
			}
			r.cells[member.At], r.bounds, keeps = true, r.bounds.With(member.At), keeps || member.KeepsPlace
		}
	}
	if polygon, err := ParsePolygon(m.Server(server).GetPolygon()); keeps && err == nil {
		r.polygon, r.bounds = &polygon, r.bounds.With(polygon.Bounds().Min).With(polygon.Bounds().Max)
	}
	return r
}

// With returns the least rectangle that also holds a place.
func (a Area) With(c Coord) Area {
	return Area{Coord{min(a.Min.X, c.X), min(a.Min.Y, c.Y)}, Coord{max(a.Max.X, c.X), max(a.Max.Y, c.Y)}}
}

// Bounds returns a rectangle that holds the polygon's places.
func (p Polygon) Bounds() Area {
	return Area{Coord{int32(math.Ceil(p.low[0])), int32(math.Ceil(p.low[1]))}, Coord{int32(math.Floor(p.high[0])), int32(math.Floor(p.high[1]))}}
}

// maxBorder bounds the search for a crossing.
const maxBorder = 50_000

// crossing returns neighbouring places of two servers: two cells if there are such, and otherwise the lowest pair.
// Each server's process works it out alone, and both get the same.
func crossing(a, b region) (inA, inB Coord, found bool) {
	if a.id > b.id {
		inB, inA, found = crossing(b, a)
		return inA, inB, found
	}
	border := Area{
		Coord{max(a.bounds.Min.X, b.bounds.Min.X-1), max(a.bounds.Min.Y, b.bounds.Min.Y-1)},
		Coord{min(a.bounds.Max.X, b.bounds.Max.X+1), min(a.bounds.Max.Y, b.bounds.Max.Y+1)},
	}
	for at := range a.cells {
		for _, d := range Directions {
			if b.cells[at.Step(d)] {
				return at, at.Step(d), true
			}
		}
	}
	tried := 0
	for x := border.Min.X; x <= border.Max.X && tried < maxBorder; x++ {
		for y := border.Min.Y; y <= border.Max.Y && tried < maxBorder; y, tried = y+1, tried+1 {
			for _, d := range Directions {
				if at := (Coord{x, y}); b.holds(at.Step(d)) && a.holds(at) {
					return at, at.Step(d), true
				}
			}
		}
	}
	return inA, inB, false
}

// connect returns more places, at most limit of them and each one allowed, that join some places into one piece as far as they can.
// The places are in order, and the result depends on nothing else.
func connect(places []Coord, allowed func(Coord) bool, limit int) (added []Coord) {
	apart, joined := map[Coord]bool{}, map[Coord]bool{}
	for _, at := range places {
		apart[at] = true
	}
	var join func(Coord)
	join = func(at Coord) {
		delete(apart, at)
		joined[at] = true
		for _, d := range Directions {
			if apart[at.Step(d)] {
				join(at.Step(d))
			}
		}
	}
	for i, at := range places {
		if i > 0 && apart[at] {
			for _, step := range pathTo(at, joined, allowed, limit-len(added)) {
				if !apart[step] && !joined[step] {
					added = append(added, step)
				}
				join(step)
			}
		}
		if apart[at] {
			join(at)
		}
	}
	return added
}

// pathTo searches from a place towards the nearest of some goals, and returns the way without the goal, or nil.
// It always goes on from the place that is nearest to that goal, so in open ground it looks at little more than the way itself.
func pathTo(from Coord, goals map[Coord]bool, allowed func(Coord) bool, limit int) []Coord {
	var nearest Coord
	first := true
	for goal := range goals {
		if first || cmp.Or(cmp.Compare(from.Distance(goal), from.Distance(nearest)), goal.Compare(nearest)) < 0 {
			nearest, first = goal, false
		}
	}
	if from.Distance(nearest) > int64(limit) {
		return nil
	}
	back, open := map[Coord]Coord{from: from}, []Coord{from} // the nearest last
	for len(open) > 0 && len(back) < 4*limit {
		at := open[len(open)-1]
		open = open[:len(open)-1]
		for _, d := range Directions {
			next := at.Step(d)
			if goals[next] {
				path := []Coord{at}
				for ; at != from; at = back[at] {
					path = append(path, back[at])
				}
				return path
			}
			if _, seen := back[next]; !seen && allowed(next) {
				back[next] = at
				i, _ := slices.BinarySearchFunc(open, next, func(a, b Coord) int {
					return cmp.Or(cmp.Compare(b.Distance(nearest), a.Distance(nearest)), a.Compare(b))
				})
				open = slices.Insert(open, i, next)
			}
		}
	}
	return nil
}

// Distance is the number of steps between two places.
func (c Coord) Distance(other Coord) int64 {
	dx, dy := int64(c.X)-int64(other.X), int64(c.Y)-int64(other.Y)
	return max(dx, -dx) + max(dy, -dy)
}

// WouldCut reports whether removing a cell would part two others that are now connected.
// A cell whose place is kept parts nothing, unless it is its server's last.
func (m *Map) WouldCut(cell *Member) bool {
	server := cell.GetServer().GetId()
	last := !slices.ContainsFunc(m.Members, func(other *Member) bool { return other != cell && other.GetServer().GetId() == server })
	if station := m.Holder(cell.At); !last && station != nil && station.KeepsPlace {
		return false
	}
	var before, after []Coord
	for at, i := range m.stations {
		before = append(before, at)
		if station := m.all[i]; at != cell.At && (!last || station.GetServer().GetId() != server) {
			after = append(after, at)
		}
	}
	others := slices.DeleteFunc(slices.Clone(m.places), func(at Coord) bool { return at == cell.At })
	return pieces(after, others) > pieces(before, others)
}

// Cuts returns the cells whose loss would part others that are now connected. One whose place is kept parts nothing.
func (m *Map) Cuts() []Coord {
	var linked []Coord // a cell whose database is down still relays
	for _, holder := range m.Holders() {
		if len(m.Linked(holder)) > 0 {
			linked = append(linked, holder.At)
		}
	}
	return slices.DeleteFunc(CutCells(linked), func(at Coord) bool { return m.Holder(at).KeepsPlace || m.Holder(at).Vacant })
}

// pieces counts the connected pieces of some places that hold any of the cells.
func pieces(places, cells []Coord) (count int) {
	left := map[Coord]bool{}
	for _, at := range places {
		left[at] = true
	}
	for _, cell := range cells {
		if left[cell] {
			count++
		}
		for queue := []Coord{cell}; len(queue) > 0; queue = queue[1:] {
			if at := queue[0]; left[at] {
				delete(left, at)
				queue = append(queue, at.Step(0), at.Step(1), at.Step(2), at.Step(3))
			}
		}
	}
	return count
}
