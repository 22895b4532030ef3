package link

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
)

// Peers is what a process knows about other cells beyond its maps.
type Peers interface {
	// Find returns the addresses of other processes that may run a cell of a node's own server at a place.
	Find(ctx context.Context, node *grid.Node, place grid.Coord) ([]string, error)
	// Merge takes another cluster into a node's, or says why the two cannot be one.
	Merge(ctx context.Context, node *grid.Node, cluster []*wire.Record) error
	// Removed is told that a neighbour knows a node to have been removed.
	Removed(node *grid.Node)
}

// How often a missing neighbour is looked for. A cell that starts dials its neighbours at once,
// so these only matter when the network heals, or when just one side can dial.
var redials = backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}

const emptyRetry = 10 * time.Second

// Dialer keeps a process's nodes linked to their neighbours in other processes.
type Dialer struct {
	host    *Host
	nodes   *grid.Host
	peers   Peers
	due     chan struct{}
	rescans chan chan<- struct{}

	mu     sync.Mutex
	copies map[*grid.Node]bool
}

// NewDialer makes the dialer of a process's nodes, and has the host accept their neighbours. It dials none until Run.
func (h *Host) NewDialer(nodes *grid.Host, peers Peers) *Dialer {
	h.dialer = &Dialer{host: h, nodes: nodes, peers: peers, due: make(chan struct{}, 1), rescans: make(chan chan<- struct{}), copies: map[*grid.Node]bool{}}
	return h.dialer
}

// neighbour is what is known of the place on one side of a node. When it changes, trying again at once is worthwhile.
type neighbour struct {
	self, id, address string
	place             grid.Coord
	ownServer         bool // the place is in the polygon of the node's server
}

// attempt is the tries at one side.
type attempt struct {
	neighbour
	running sync.Mutex
	// Guarded by the dialer's lock.
	due       time.Time // zero while a try runs
	failures  int
	complaint string
}

// Run dials until ctx ends.
func (d *Dialer) Run(ctx context.Context) {
	var tries sync.WaitGroup
	defer tries.Wait()
	attempts, polygons, timer := map[grid.Side]*attempt{}, polygonCache{}, time.NewTimer(0)
	for {
		var rescanned chan<- struct{}
		changed := d.nodes.Changed()
		for first := true; first || rescanned != nil; first = false {
			var round sync.WaitGroup
			attempts = d.review(attempts, polygons)
			timer.Reset(d.start(ctx, attempts, rescanned != nil, &tries, &round))
			if done := rescanned; done != nil {
				go func() {
					round.Wait()
					close(done)
				}()
				break
			}
			select {
			case <-ctx.Done():
				return
			case rescanned = <-d.rescans:
			case <-changed:
			case <-d.due:
			case <-timer.C:
			}
		}
	}
}

// review returns the attempts of the sides that lack a link and may have a neighbour.
func (d *Dialer) review(old map[grid.Side]*attempt, polygons polygonCache) map[grid.Side]*attempt {
	attempts := map[grid.Side]*attempt{}
	for _, side := range d.nodes.Unlinked() {
		now := look(side, polygons)
		if now.id == "" && now.address == "" && !now.ownServer {
			continue
		}
		if attempts[side] = old[side]; attempts[side] == nil || attempts[side].neighbour != now {
			attempts[side] = &attempt{neighbour: now, due: time.Now()}
		}
	}
	return attempts
}

func look(side grid.Side, polygons polygonCache) neighbour {
	m := side.Node.Map()
	if m.Self == nil {
		return neighbour{}
	}
	n := neighbour{self: m.Self.Id, place: m.Self.At.Step(side.Direction)}
	n.ownServer = polygons.contains(m.Self.GetServer().GetPolygon(), n.place)
	if holder := m.Holder(n.place); holder != nil && (holder.Reachable || !holder.Vacant) {
		n.id, n.address = holder.Id, holder.Address
	}
	// Until a process that keeps its server's places has been reached, any of them may lead to it.
	for _, keeper := range m.CutOffKeepers() {
		if n.address == "" && polygons.contains(keeper.GetServer().GetPolygon(), n.place) {
			n.address = keeper.Address
		}
	}
	return n
}

// start begins the tries that are due, or all, and returns the time until the next.
func (d *Dialer) start(ctx context.Context, attempts map[grid.Side]*attempt, all bool, tries, round *sync.WaitGroup) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := time.Hour
	for side, a := range attempts {
		switch wait := time.Until(a.due); {
		case all || !a.due.IsZero() && wait <= 0:
			a.due = time.Time{}
			round.Add(1)
			tries.Go(func() {
				defer round.Done()
				d.try(ctx, side, a)
			})
		case !a.due.IsZero():
			next = min(next, wait)
		}
	}
	return next
}

func (d *Dialer) try(ctx context.Context, side grid.Side, a *attempt) {
	a.running.Lock()
	defer a.running.Unlock()
	var refusal *grid.Fault
	if self := side.Node.Map().Self; self != nil && self.Links&(1<<side.Direction) == 0 {
		if refusal = refusalIn(d.connect(ctx, side.Node, a.neighbour)); a.id != "" {
			side.Node.NoteRefusal(side.Direction, refusal.GetMessage())
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	a.failures++
	pause := redials.After(a.failures)
	if a.due = time.Now().Add(pause); a.id == "" && a.address == "" {
		a.due = time.Now().Truncate(emptyRetry).Add(emptyRetry) // all together, so that one look at the server does for all
	}
	// A neighbour that is starting refuses for a moment, which is not worth a warning.
	if refusal != nil && a.id != "" && pause >= redials.Longest && refusal.GetCode() != a.complaint && ctx.Err() == nil {
		a.complaint = refusal.GetCode()
		d.host.logger.Warn("cannot link to a neighbour", "neighbour", a.place.String(), "reason", refusal.GetMessage(), "hint", refusal.GetHint())
	}
	backoff.Wake(d.due)
}

// Rescan looks for the missing neighbours now, and waits for that or for ctx.
func (d *Dialer) Rescan(ctx context.Context) {
	done := make(chan struct{})
	select {
	case d.rescans <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// RefusedAsCopy reports whether, since it was last asked, a neighbour has said that a node's cell is running elsewhere.
func (d *Dialer) RefusedAsCopy(node *grid.Node) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer delete(d.copies, node)
	return d.copies[node]
}

// refused notes what a neighbour's refusal says about a node.
func (d *Dialer) refused(node *grid.Node, why error) {
	if fault, ok := errors.AsType[*grid.Fault](why); ok {
		switch fault.GetCode() {
		case grid.ErrRemoved.GetCode():
			d.peers.Removed(node)
		case grid.ErrCopy.GetCode():
			d.mu.Lock()
			defer d.mu.Unlock()
			d.copies[node] = true
		}
	}
}

// refusalIn returns the error if a neighbour that answered is its cause. A silent one is just down.
func refusalIn(err error) *grid.Fault {
	if fault, ok := errors.AsType[*grid.Fault](err); ok && fault.GetCode() != grid.CodeUnreachable {
		return fault
	}
	return nil
}

func (d *Dialer) connect(ctx context.Context, node *grid.Node, n neighbour) (err error) {
	for _, other := range d.nodes.At(n.place) { // of another server, or they would be linked already
		if err = other.Admit(node.Hello(n.place)); err == nil {
			return grid.Connect(node, other)
		}
		d.refused(node, err)
	}
	if own := node.Map().Self; n.address != "" && own != nil && n.address != own.Address {
		if err = d.dial(ctx, node, n.address, n.place); err == nil {
			return nil
		}
	}
	if !n.ownServer {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, d.host.deadAfter)
	defer cancel()
	addresses, findErr := d.peers.Find(ctx, node, n.place)
	for _, address := range addresses {
		if address != n.address {
			if err = d.dial(ctx, node, address, n.place); err == nil {
				return nil
			}
		}
	}
	return cmp.Or(err, findErr)
}

func (d *Dialer) dial(ctx context.Context, node *grid.Node, address string, place grid.Coord) error {
	return d.host.dial(ctx, address, func(_ context.Context, c *conn) (*grid.Node, *wire.Record, error) {
		reply := &wire.Hello{}
		if err := exchange(c, node.Hello(place), reply); err != nil {
			d.refused(node, err)
			return nil, nil, err
		}
		if err := node.Admit(reply); err != nil {
			return nil, nil, refuse(c, err)
		}
		return node, reply.GetFrom(), c.write(&wire.Hello{Protocol: grid.Protocol})
	})
}

// polygonCache remembers which places are in which polygons, since exact geometry is slow.
type polygonCache map[placeIn]bool

type placeIn struct {
	polygon string
	place   grid.Coord
}

func (c polygonCache) contains(text string, place grid.Coord) bool {
	inside, known := c[placeIn{text, place}]
	if !known {
		if len(c) > 4*grid.MaxCells {
			clear(c)
		}
		polygon, err := grid.ParsePolygon(text)
		inside = err == nil && polygon.Contains(place)
		c[placeIn{text, place}] = inside
	}
	return inside
}
