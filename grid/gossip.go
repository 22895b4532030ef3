package grid

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid/wire"
)

// gossip is the node's knowledge of the grid.
type gossip struct {
	self     *wire.Record
	records  map[string]*wire.Record // by id, with self and tombstones
	snapshot *Map
	stale    bool // records have changed since the snapshot
	changed  chan struct{}
	spread   bool // a timer will pass the news on
	jumps    int  // times that another process has spoken under this cell's id
}

// A restart makes a cell jump past its old counter once or twice. Only a living copy keeps it up.
const jumpsOfACopy = 20

// Join gives the node its identity and the members that it stored earlier.
// What was published before, such as its addresses, is kept.
func (n *Node) Join(self *wire.Record, members []*wire.Record) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.publish(func(r *wire.Record) {
		r.Id, r.X, r.Y, r.Server, r.Tags = self.GetId(), self.GetX(), self.GetY(), self.GetServer(), self.GetTags()
		r.Counter = self.GetCounter() + 1
		r.Boot, r.Started = n.boot, time.Now().UnixNano()
	})
	n.learn(members, nil)
}

// Leave makes the node forget its place and the grid.
func (n *Node) Leave() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.publish(func(r *wire.Record) { r.Id = "" })
	n.dropLinks("this cell left the grid")
	clear(n.records)
	n.markChanged()
}

// Publish changes the cell's own record and tells the grid. The edit must not call the node.
func (n *Node) Publish(edit func(*wire.Record)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.publish(edit)
}

func (n *Node) publish(edit func(*wire.Record)) {
	next := proto.CloneOf(n.self)
	edit(next)
	if proto.Equal(next, n.self) {
		return
	}
	next.Counter++
	n.self = next
	if next.GetId() != "" {
		n.store(next, nil)
	}
}

// Learn takes in records that came by another way than a link.
func (n *Node) Learn(records ...*wire.Record) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.learn(records, nil)
}

// Records returns all that the node knows, tombstones included.
func (n *Node) Records() []*wire.Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.records))
}

// Stored returns a record as it is kept across restarts: with no claim to be alive,
// and one step older, so that the real one replaces it.
func Stored(r *wire.Record) *wire.Record {
	kept := proto.CloneOf(r)
	kept.Counter = max(kept.GetCounter(), 1) - 1
	kept.Boot, kept.Started, kept.Links, kept.Problem, kept.Behind, kept.Refusals = 0, 0, 0, "", "", nil
	kept.Unfinished, kept.Awaits = "", nil
	return kept
}

// Tombstone returns the record that removes a cell.
func Tombstone(r *wire.Record) *wire.Record {
	return &wire.Record{Id: r.GetId(), X: r.GetX(), Y: r.GetY(), Removed: true}
}

func (n *Node) learn(records []*wire.Record, from *link) {
	if n.self.GetId() == "" {
		return
	}
	for _, r := range records {
		known := n.records[r.GetId()]
		switch {
		case r.GetId() == "" || known != nil && !newer(r, known):
			if from != nil && from.news[r.GetId()] == r {
				delete(from.news, r.GetId())
			}
		case r.GetId() == n.self.GetId():
			n.hearOfSelf(r)
		default:
			n.store(r, from)
			if s := r.GetServer(); s != nil && s.GetId() == n.self.GetServer().GetId() && supersedes(s, n.self.GetServer()) {
				// Not the connection strings: a cell that was restored elsewhere has its own.
				n.publish(func(self *wire.Record) { self.Server.Polygon, self.Server.Version = s.GetPolygon(), s.GetVersion() })
			}
		}
	}
}

func newer(a, b *wire.Record) bool {
	if a.GetRemoved() || b.GetRemoved() {
		return !b.GetRemoved()
	}
	return cmp.Or(cmp.Compare(a.GetCounter(), b.GetCounter()), cmp.Compare(a.GetBoot(), b.GetBoot())) > 0
}

// hearOfSelf handles a record under this cell's id that outranks its own.
func (n *Node) hearOfSelf(r *wire.Record) {
	n.jumps++
	switch {
	case r.GetRemoved():
		n.evict(ErrRemoved)
	case n.jumps > jumpsOfACopy && r.GetBoot() != 0 && n.self.GetStarted() > r.GetStarted():
		n.evict(ErrCopy)
	default:
		n.publish(func(self *wire.Record) { self.Counter = r.GetCounter() + 1 })
	}
}

func (n *Node) evict(why error) {
	if n.options.OnEvicted != nil {
		go n.options.OnEvicted(why)
	}
}

func (n *Node) store(r *wire.Record, from *link) {
	n.records[r.GetId()] = r
	n.markChanged()
	for _, l := range n.links {
		switch l {
		case nil:
		case from:
			delete(l.news, r.GetId())
		default:
			l.news[r.GetId()] = r
		}
	}
	if !n.spread {
		n.spread = true
		// Waiting a moment lets one batch carry a burst of changes, and a larger grid has larger bursts.
		time.AfterFunc(time.Millisecond+time.Duration(len(n.records))*5*time.Microsecond, n.spreadNews)
	}
}

func (n *Node) spreadNews() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spread = false
	for _, l := range n.links {
		if l != nil && len(l.news) > 0 {
			l.wake()
		}
	}
}

func (n *Node) markChanged() {
	n.stale = true
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}

// Changed returns a channel that is closed at the next change of the map. Get it before reading the map.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return n.changed
}

// Map returns what the node knows now.
func (n *Node) Map() *Map {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.currentMap()
}

func (n *Node) currentMap() *Map {
	if n.stale {
		n.snapshot, n.stale = newMap(n.self.GetId(), n.records, n.snapshot), false
	}
	return n.snapshot
}
