package grid

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid/wire"
)

// A restart makes a cell jump past its old counter once or twice. Only a living copy keeps it up.
const jumpsOfACopy = 20

// Join gives the node its identity and the members that it stored earlier.
// What was published before, such as its addresses, is kept.
// It fails if the host already knows that the cell was removed, or is another database now.
func (n *Node) Join(self *wire.Record, members []*wire.Record) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	v := n.host.views[self.GetServer().GetId()]
	if v == nil {
		v = newView(n.host)
		v.server = self.GetServer()
	}
	known := v.records[self.GetId()]
	switch {
	case known.GetRemoved():
		return ErrRemoved
	case v.byID[self.GetId()] != nil, known.GetMoves() > self.GetMoves() && !n.Named:
		return ErrCopy
	}
	n.host.views[self.GetServer().GetId()] = v
	r := cloneRecord(n.self)
	r.Id, r.X, r.Y, r.Server, r.Tags, r.Joining = self.GetId(), self.GetX(), self.GetY(), self.GetServer(), self.GetTags(), self.GetJoining()
	r.AwaitsSchema = self.GetAwaitsSchema()
	r.Counter, r.Moves = max(self.GetCounter(), known.GetCounter())+1, self.GetMoves()
	if known.GetMoves() > r.GetMoves() {
		r.Moves = known.GetMoves() + 1
	}
	r.Boot, r.Process, r.Started = n.boot, n.host.id, time.Now().UnixNano()
	n.self = r
	delete(n.host.absent, r.GetId())
	v.enter(n)
	n.publish(n.followServer)
	if v.learn(members, nil); n.self.GetLinks() == 0 {
		v.planRelays() // at once, so that no map has the cell without the way to it
	}
	return nil
}

// followServer takes the newest polygon, but not the connection strings: a cell that was restored elsewhere has its own.
func (n *Node) followServer(r *wire.Record) {
	if newest := n.view.server; newest != nil && supersedes(newest, r.GetServer()) {
		r.Server.Polygon, r.Server.Version = newest.GetPolygon(), newest.GetVersion()
	}
}

// Leave makes the node forget its place and the grid.
func (n *Node) Leave() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leave("this cell left the grid")
}

func (n *Node) leave(why string) {
	if n.self.GetId() != "" {
		n.view.exit(n, why)
	}
}

func (n *Node) forgetPlace() {
	n.self = cloneRecord(n.self)
	n.self.Id, n.self.Links = "", 0
	n.view = newView(n.host)
}

// Publish changes the cell's own record and tells the grid. The edit must not call the node.
func (n *Node) Publish(edit func(*wire.Record)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.publish(edit)
}

func (n *Node) publish(edit func(*wire.Record)) {
	next := cloneRecord(n.self)
	edit(next)
	if proto.Equal(next, n.self) {
		return
	}
	next.Counter++
	n.self = next
	if next.GetId() != "" && !n.view.records[next.GetId()].GetRemoved() {
		n.view.store(next, nil)
	}
}

func cloneRecord(r *wire.Record) *wire.Record { return proto.CloneOf(r) }

// Learn takes in records that came by another way than a link.
func (n *Node) Learn(records ...*wire.Record) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.self.GetId() != "" {
		n.view.learn(records, nil)
	}
}

// Records returns all that the node knows of cells, tombstones included.
func (n *Node) Records() []*wire.Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(n.view.records)), (*wire.Record).GetVacant)
}

// Record returns what the node knows of one cell, or nil.
func (n *Node) Record(id string) *wire.Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view.records[id]
}

// Stored returns a record as it is kept across restarts: with no claim to be alive,
// and one step older, so that the real one replaces it.
func Stored(r *wire.Record) *wire.Record {
	kept := cloneRecord(r)
	kept.Counter = max(kept.GetCounter(), 1) - 1
	kept.Boot, kept.Process, kept.Started, kept.Links, kept.Problem, kept.Behind, kept.Refusals = 0, 0, 0, 0, "", "", nil
	kept.Unfinished, kept.Awaits, kept.Pool, kept.Capacity = "", nil, 0, 0
	kept.SchemaVersion, kept.MigrationProblem, kept.WroteRollouts = "", "", false
	return kept
}

// Tombstone returns the record that removes a cell.
func Tombstone(r *wire.Record) *wire.Record {
	return &wire.Record{Id: r.GetId(), X: r.GetX(), Y: r.GetY(), Removed: true}
}

func (v *view) learn(records []*wire.Record, from *link) {
	for _, r := range records {
		switch known, own := v.records[r.GetId()], v.byID[r.GetId()]; {
		case r.GetId() == "" || known != nil && !newer(r, known):
			if from != nil && from.news[r.GetId()] == r {
				delete(from.news, r.GetId())
			}
		case own != nil:
			own.hearOfSelf(r)
		default:
			v.store(r, from)
			if n := v.stations[At(r)]; r.GetVacant() && n != nil && !n.self.GetVacant() {
				v.retireRelay(At(r))
			}
		}
	}
}

func newer(a, b *wire.Record) bool {
	if a.GetRemoved() || b.GetRemoved() {
		return !b.GetRemoved()
	}
	return cmp.Or(cmp.Compare(a.GetMoves(), b.GetMoves()), cmp.Compare(a.GetCounter(), b.GetCounter()), cmp.Compare(a.GetBoot(), b.GetBoot())) > 0
}

// hearOfSelf handles a record under this node's id that outranks its own.
func (n *Node) hearOfSelf(r *wire.Record) {
	v := n.view
	n.jumps++
	switch {
	case n.self.GetVacant() && r.GetBoot() == 0:
		v.removeRelay(n)
		v.store(r, nil)
	case r.GetRemoved():
		// The relay and the tombstone are one piece of news, so that no map has a hole between them.
		// With no relay to follow it, the node passes calls on until it leaves.
		if n.tombstone = r; v.keepsPlace(n) {
			v.exit(n, "")
		}
		n.evict(ErrRemoved)
	case r.GetMoves() > n.self.GetMoves() && !n.Named,
		n.jumps > jumpsOfACopy && r.GetBoot() != 0 && n.self.GetStarted() > r.GetStarted():
		n.evict(ErrCopy)
	default:
		n.publish(func(self *wire.Record) {
			if self.Counter = max(self.GetCounter(), r.GetCounter()) + 1; r.GetMoves() > self.GetMoves() {
				self.Moves = r.GetMoves() + 1
			}
		})
	}
}

func (n *Node) evict(why error) {
	if n.options.OnEvicted != nil {
		go n.options.OnEvicted(why)
	}
}

// Changed returns a channel that is closed soon after the next change of the map. Get it before reading the map.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.view.changed == nil {
		n.view.changed = make(chan struct{})
	}
	return n.view.changed
}

// Map returns what the node knows now.
func (n *Node) Map() *Map {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view.mapFor(n)
}
