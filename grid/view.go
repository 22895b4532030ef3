package grid

import (
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// view is what a host's nodes of one server know of the grid. It is guarded by the host's lock.
type view struct {
	host     *Host
	server   *wire.Server            // the newest description; nil in the view of a node that has no place
	records  map[string]*wire.Record // by id, with the nodes' own, relays and tombstones
	byID     map[string]*Node
	stations map[Coord]*Node // the nodes that hold a place
	remote   map[*link]struct{}

	// parts has a map for each part of the grid that some node is in, and maps has each node's own. A change empties both.
	parts    []*Map
	maps     map[*Node]*Map
	routed   int // maps that hold a tree of paths
	previous *Map

	changed    chan struct{}
	announcing bool   // a timer will tell of the changes
	shape      uint64 // counts the changes that can call for relays
	planned    uint64 // the shape that the relays were last planned for
}

func newView(h *Host) *view {
	return &view{
		host: h, records: map[string]*wire.Record{}, byID: map[string]*Node{}, stations: map[Coord]*Node{},
		remote: map[*link]struct{}{}, maps: map[*Node]*Map{}, previous: &Map{},
	}
}

// firstCell returns the cell at the lowest place, or nil.
func (v *view) firstCell() (first *Node) {
	for at, n := range v.stations {
		if !n.self.GetVacant() && (first == nil || at.Compare(At(first.self)) < 0) {
			first = n
		}
	}
	return first
}

// enter gives a node whose record is ready its place, and links it to the host's nodes around it.
func (v *view) enter(n *Node) {
	at := At(n.self)
	n.view.markChanged()
	n.view, v.byID[n.self.GetId()] = v, n
	v.shape++
	switch old := v.stations[at]; {
	case old == nil:
		v.stations[at] = n
	case old.self.GetVacant():
		v.handOver(old, n)
	}
	v.store(n.self, nil)
	if v.stations[at] != n {
		return // another of the host's cells has the place
	}
	if !n.self.GetVacant() {
		v.retireRelay(at)
	}
	for _, d := range Directions {
		if other := v.stations[at.Step(d)]; other != nil && (n.links[d] == nil || n.links[d].other == nil) {
			linkLocally(n, other, d)
		}
	}
}

// handOver gives one node's place to another, with its links and the calls that pass through it.
func (v *view) handOver(from, to *Node) {
	v.stations[At(from.self)] = to
	to.links, from.links = from.links, [4]*link{}
	to.branches, from.branches = from.branches, map[waveID]*branch{}
	for _, b := range to.branches {
		b.node = to
	}
	to.self = cloneRecord(to.self)
	to.self.Links = 0
	for d, l := range to.links {
		if l != nil {
			l.node = to
			to.self.Links |= 1 << d
		}
	}
	if from.self.GetVacant() {
		delete(v.byID, from.self.GetId())
		delete(v.host.nodes, from)
		from.forgetPlace()
	}
}

// exit takes a node out of the view. A relay takes the place of a cell that keeps it, and otherwise its links end.
func (v *view) exit(n *Node, why string) {
	at := At(n.self)
	delete(v.byID, n.self.GetId())
	v.shape++
	if v.stations[at] == n {
		if v.keepsPlace(n) {
			relay := v.newRelay(at, n.self)
			v.handOver(n, relay)
			v.byID[relay.self.GetId()] = relay
			v.store(relay.self, nil)
		} else {
			n.dropLinks(why)
			delete(v.stations, at)
		}
		// A cell that joined before the news of this one's removal came has been waiting for the place.
		for _, next := range v.byID {
			if At(next.self) == at && !next.self.GetVacant() {
				next.self = cloneRecord(next.self)
				next.self.Counter++
				v.enter(next)
				break
			}
		}
	}
	if n.tombstone != nil {
		v.store(n.tombstone, nil)
		n.tombstone = nil
	}
	cell := !n.self.GetVacant()
	n.forgetPlace()
	v.markChanged()
	if cell && v.firstCell() == nil {
		for _, relay := range v.stations {
			v.removeRelay(relay)
		}
		delete(v.host.views, v.server.GetId())
	}
}

func (v *view) store(r *wire.Record, from *link) {
	if old := v.records[r.GetId()]; old == nil || r.GetRemoved() || old.GetKeepsPlace() != r.GetKeepsPlace() || old.GetServer().GetVersion() != r.GetServer().GetVersion() {
		v.shape++
	}
	v.records[r.GetId()] = r
	for l := range v.remote {
		if l == from {
			delete(l.news, r.GetId())
		} else {
			l.news[r.GetId()] = r
		}
	}
	v.markChanged()
	if s := r.GetServer(); s != nil && s.GetId() == v.server.GetId() && supersedes(s, v.server) {
		v.server = s
		for _, n := range slices.Collect(maps.Values(v.byID)) {
			n.publish(n.followServer)
		}
	}
}

// markChanged waits a moment before it tells, so that one batch and one wake-up serve a burst of changes.
// A larger grid has larger bursts, and each node has loops to wake.
func (v *view) markChanged() {
	v.parts, v.routed = nil, 0
	if len(v.maps) > 0 {
		v.maps = map[*Node]*Map{}
	}
	if !v.announcing {
		v.announcing = true
		time.AfterFunc(time.Millisecond+time.Duration(len(v.records)+10*len(v.byID))*5*time.Microsecond, v.announce)
	}
}

func (v *view) announce() {
	h := v.host
	h.mu.Lock()
	defer h.mu.Unlock()
	v.planRelays()
	v.announcing = false
	for l := range v.remote {
		if len(l.news) > 0 {
			l.wake()
		}
	}
	for _, changed := range []*chan struct{}{&v.changed, &h.changed} {
		if *changed != nil {
			close(*changed)
			*changed = nil
		}
	}
}

// maxRouted bounds the trees that are kept, since each grows with the grid and any node can make calls.
const maxRouted = 32

// mapFor returns the map as a node sees it. Nodes that reach each other share all of it but their own paths.
func (v *view) mapFor(n *Node) *Map {
	if m := v.maps[n]; m != nil {
		return m
	}
	if n.self.GetId() == "" {
		return &Map{}
	}
	i := slices.IndexFunc(v.parts, func(part *Map) bool {
		self := part.Holder(At(n.self))
		return self != nil && self.Record == n.self && self.Reachable
	})
	if i < 0 {
		part := newMap(n.self.GetId(), v.records, v.previous)
		i, v.parts, v.previous = len(v.parts), append(v.parts, part), part
	}
	m := v.parts[i].seenFrom(At(n.self))
	v.maps[n] = m
	return m
}

// pathsFor is mapFor with the shortest paths from the node worked out.
func (v *view) pathsFor(n *Node) *Map {
	m := v.mapFor(n)
	if m.paths == nil && m.Self != nil {
		if v.routed++; v.routed > maxRouted {
			v.maps, v.routed = map[*Node]*Map{n: m}, 1
		}
		m.paths = &paths{parents: m.search(nil)}
	}
	return m
}
