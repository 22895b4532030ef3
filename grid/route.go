package grid

import "github.com/narugn/narugn/grid/wire"

const noPath = -1

// hop is one direction of a link.
type hop struct{ from, to Coord }

// route is a tree of cells in preorder, so that each neighbour's share is one slice of it.
type route struct {
	stops   []*wire.Stop
	members []int // each stop's position in the map
}

// search finds shortest paths from Self over live links, and returns each member's step back.
// A dead cell's last record still claims its links, but no living cell claims one to it.
func (m *Map) search(avoid func(hop) bool) []int {
	parents := make([]int, len(m.all))
	for i := range parents {
		parents[i] = noPath
	}
	root := m.stations[m.Self.At]
	parents[root] = root
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		from := m.all[queue[0]]
		for _, d := range Directions {
			to := from.At.Step(d)
			if i, known := m.stations[to]; known && parents[i] == noPath && from.Links&(1<<d) != 0 && (avoid == nil || !avoid(hop{from.At, to})) {
				parents[i] = queue[0]
				queue = append(queue, i)
			}
		}
	}
	return parents
}

// route joins the paths to the targets, each of which has one, into a tree.
// boots gives, by position in the map, the boot that each target's request is for.
func (m *Map) route(parents []int, boots map[int]uint64) route {
	root := m.stations[m.Self.At]
	children := map[int][]int{}
	onTree := map[int]bool{root: true}
	for target := range boots {
		for i := target; !onTree[i]; i = parents[i] {
			onTree[i] = true
			children[parents[i]] = append(children[parents[i]], i)
		}
	}
	var r route
	var add func(i int)
	add = func(i int) {
		boot, run := boots[i]
		stop := &wire.Stop{X: m.all[i].X, Y: m.all[i].Y, Run: run, Boot: boot}
		r.stops, r.members = append(r.stops, stop), append(r.members, i)
		before := len(r.stops)
		for _, child := range children[i] {
			add(child)
		}
		stop.Below = uint32(len(r.stops) - before)
	}
	add(root)
	return r
}

// routeToAll is the tree that reaches every reachable cell. Most calls use it.
func (m *Map) routeToAll() route {
	if m.paths.toAll.stops == nil {
		boots := make(map[int]uint64, len(m.Members))
		for i, member := range m.Members {
			if m.paths.parents[i] != noPath {
				boots[i] = member.Boot
			}
		}
		m.paths.toAll = m.route(m.paths.parents, boots)
	}
	return m.paths.toAll
}

// hopTo returns the link by which the route enters a stop.
func (r route) hopTo(stop int) hop {
	parent := stop - 1
	for parent > 0 && parent+int(r.stops[parent].GetBelow()) < stop {
		parent--
	}
	return hop{At(r.stops[parent]), At(r.stops[stop])}
}
