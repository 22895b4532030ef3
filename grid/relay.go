package grid

import (
	"slices"

	"github.com/narugn/narugn/grid/wire"
)

// A relay is a node with no database, which holds a vacant place so that calls can pass through it. Only a cell
// whose record says KeepsPlace leaves one behind, and only the process of such cells adds others. Relays are never
// stored: a process works out which it needs from the map.

// MaxRelays bounds the relays that a process adds for one server.
const MaxRelays = 10_000

// absence is why a process lacks a cell of its server, as of so many moves of that cell.
type absence struct {
	why   string
	moves uint64
}

// KeepPlaces has the host begin to add relays. Call it once the cells that can start have done so.
func (h *Host) KeepPlaces() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keepsPlaces = true
	for _, v := range h.views {
		v.shape++
		v.planRelays()
	}
}

// Explain says why the process lacks a cell whose database should be on its server, so that a relay stands in
// for the cell and gives the grid the reason. An empty reason takes that back.
func (h *Host) Explain(cell *wire.Record, why string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now := (absence{why, cell.GetMoves()}); h.absent[cell.GetId()].why == why {
		return
	} else if h.absent[cell.GetId()] = now; why == "" {
		delete(h.absent, cell.GetId())
	}
	if v := h.views[cell.GetServer().GetId()]; v != nil {
		v.shape++
		v.markChanged()
	}
}

func relayID(at Coord) string { return "vacant " + at.String() }

// vacated reports whether some cell has been removed from a place, as one that a call has just chosen may have been.
func (v *view) vacated(at Coord) bool {
	for _, r := range v.records {
		if r.GetRemoved() && At(r) == at {
			return true
		}
	}
	return false
}

// keepsPlace reports whether a relay is to follow a node. None outlasts its server's last cell.
func (v *view) keepsPlace(n *Node) bool {
	if n.self.GetVacant() || !n.self.GetKeepsPlace() || v.host.ctx.Err() != nil {
		return false
	}
	for _, other := range v.stations {
		if other != n && !other.self.GetVacant() {
			return true
		}
	}
	return false
}

func (v *view) newRelay(at Coord, like *wire.Record) *Node {
	n := v.host.newNode(v.host.options)
	n.view, n.self = v, &wire.Record{
		Id: relayID(at), Counter: v.records[relayID(at)].GetCounter() + 1, Boot: n.boot, Process: v.host.id,
		X: at.X, Y: at.Y, Server: like.GetServer(), Address: like.GetAddress(), Vacant: true, KeepsPlace: true,
	}
	return n
}

func (v *view) removeRelay(n *Node) {
	delete(v.host.nodes, n)
	v.exit(n, "its place is no longer vacant")
}

// retireRelay tells the grid that no relay has a place, whichever process ran it.
func (v *view) retireRelay(at Coord) {
	if r := v.records[relayID(at)]; r.GetBoot() != 0 {
		v.store(&wire.Record{Id: r.GetId(), Counter: r.GetCounter() + 1, X: at.X, Y: at.Y, Vacant: true}, nil)
	}
}

// planRelays adds the relays that stand in for absent cells, join the server's cells, and lead to adjacent servers.
func (v *view) planRelays() {
	first := v.firstCell()
	if v.planned == v.shape || !v.host.keepsPlaces || first == nil || !first.self.GetKeepsPlace() || v.host.ctx.Err() != nil {
		return
	}
	defer func() { v.planned = v.shape }()
	add := func(at Coord) {
		if v.stations[at] == nil && len(v.stations) < MaxCells+MaxRelays {
			v.enter(v.newRelay(at, first.self))
		}
	}
	m, whole := v.mapFor(first), true
	for _, cell := range m.Members {
		if cell.GetServer().GetId() != v.server.GetId() || v.byID[cell.Id] != nil {
			continue
		}
		absent, known := v.host.absent[cell.Id]
		if !known || cell.Reachable || cell.Moves > absent.moves {
			whole = false
			continue
		}
		if add(cell.At); v.stations[cell.At] != nil && v.stations[cell.At].self.GetVacant() {
			v.stations[cell.At].publish(func(r *wire.Record) { r.Problem = absent.why })
		}
	}
	polygon, err := ParsePolygon(v.server.GetPolygon())
	if err != nil {
		return
	}
	for at, n := range v.stations {
		if n.self.GetVacant() && !polygon.Contains(at) {
			v.removeRelay(n)
			v.retireRelay(at)
		}
	}
	if !whole {
		return // another process serves some of the server, and must not be raced for places
	}
	var held []Coord
	for at := range v.stations {
		held = append(held, at)
	}
	for _, other := range m.regions() {
		if own := m.regionOf(v.server.GetId()); other.id != own.id {
			if ours, _, found := crossing(own, other); found && v.stations[ours] == nil {
				held = append(held, ours)
			}
		}
	}
	slices.SortFunc(held, Coord.Compare)
	for _, at := range slices.Concat(held, connect(slices.Compact(held), polygon.Contains, MaxRelays)) {
		add(at)
	}
}
