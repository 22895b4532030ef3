package link

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
)

// Peers is what a cell knows about others beyond its map.
type Peers interface {
	// Find returns the address of the running cell of this cell's own server at a place, or "".
	Find(ctx context.Context, place grid.Coord) (string, error)
	// MayHold reports whether a cell of this cell's own server could be at a place.
	MayHold(place grid.Coord) bool
	// Merge takes in another cluster, or says why the two cannot be one.
	Merge(ctx context.Context, cluster []*wire.Record) error
	// Removed is told that a neighbour knows this cell to have been removed.
	Removed()
}

// How often a missing neighbour is looked for. A cell that starts dials its neighbours at once,
// so these only matter when the network heals, or when just one side can dial.
const (
	firstRetry = 25 * time.Millisecond
	knownRetry = time.Second
	emptyRetry = 10 * time.Second
)

// Dialer keeps one cell linked to its neighbours.
type Dialer struct {
	host   *Host
	node   *grid.Node
	peers  Peers
	logger *slog.Logger
	sides  [4]chan chan<- struct{} // asks a side to try now, and to say when it has
	isCopy atomic.Bool
}

// NewDialer makes the dialer of a cell. It does nothing until Run.
func (h *Host) NewDialer(node *grid.Node, peers Peers, logger *slog.Logger) *Dialer {
	d := &Dialer{host: h, node: node, peers: peers, logger: logger}
	for i := range d.sides {
		d.sides[i] = make(chan chan<- struct{})
	}
	return d
}

// Run accepts and dials neighbours until ctx ends.
func (d *Dialer) Run(ctx context.Context) {
	h := d.host
	h.mu.Lock()
	h.cells = append(h.cells, d)
	h.mu.Unlock()
	var sides sync.WaitGroup
	for _, direction := range grid.Directions {
		sides.Go(func() { d.keep(ctx, direction) })
	}
	sides.Wait()
	h.mu.Lock()
	h.cells = slices.DeleteFunc(h.cells, func(other *Dialer) bool { return other == d })
	h.mu.Unlock()
}

// Rescan looks for the missing neighbours now, and waits for that or for ctx.
func (d *Dialer) Rescan(ctx context.Context) {
	d.isCopy.Store(false)
	var sides sync.WaitGroup
	for _, side := range d.sides {
		sides.Go(func() {
			tried := make(chan struct{})
			select {
			case side <- tried:
			case <-ctx.Done():
			}
			select {
			case <-tried:
			case <-ctx.Done():
			}
		})
	}
	sides.Wait()
}

// RefusedAsCopy reports whether, since the last Rescan began, a neighbour has said that this cell is running elsewhere.
func (d *Dialer) RefusedAsCopy() bool { return d.isCopy.Load() }

// refused notes what a neighbour's refusal says about this cell.
func (d *Dialer) refused(why error) {
	if fault, ok := errors.AsType[*grid.Fault](why); ok {
		switch fault.GetCode() {
		case grid.ErrRemoved.GetCode():
			d.peers.Removed()
		case grid.ErrCopy.GetCode():
			d.isCopy.Store(true)
		}
	}
}

// sight is what a side knows; when it changes, trying again at once is worthwhile.
type sight struct {
	self, neighbour, address string
	place                    grid.Coord
	linked, mayHold          bool
}

func (d *Dialer) look(direction grid.Direction) sight {
	m := d.node.Map()
	if m.Self == nil {
		return sight{}
	}
	s := sight{self: m.Self.Id, place: m.Self.At.Step(direction), linked: m.Self.Links&(1<<direction) != 0}
	if s.linked {
		return s
	}
	if neighbour := m.At(s.place); neighbour != nil {
		s.neighbour, s.address = neighbour.Id, neighbour.Address
	}
	s.mayHold = d.peers.MayHold(s.place)
	return s
}

func (d *Dialer) keep(ctx context.Context, direction grid.Direction) {
	var last sight
	var complaint string
	failures, retry := 0, time.NewTimer(0)
	for {
		changed := d.node.Changed()
		now := d.look(direction)
		if now != last {
			last, failures = now, 0
			retry.Reset(0)
		}
		var tried chan<- struct{}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			// The map changes in bursts, and each look rebuilds it.
			time.Sleep(firstRetry / 5)
			continue
		case <-retry.C:
		case tried = <-d.sides[direction]:
			now = d.look(direction)
		}
		if !now.linked && (now.neighbour != "" || now.mayHold) {
			refusal := refusalIn(d.connect(ctx, now))
			failures++
			pause := (backoff.Policy{First: 2 * firstRetry, Longest: knownRetry}).After(failures)
			if now.neighbour == "" {
				pause = emptyRetry
			}
			retry.Reset(pause)
			// A neighbour that is starting refuses for a moment, which is not worth a warning.
			if refusal != nil && pause >= knownRetry && refusal.GetCode() != complaint && ctx.Err() == nil {
				complaint = refusal.GetCode()
				d.logger.Warn("cannot link to a neighbour", "neighbour", now.place.String(), "reason", refusal.GetMessage(), "hint", refusal.GetHint())
			}
			d.node.NoteRefusal(direction, refusal.GetMessage())
		}
		if tried != nil {
			close(tried)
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

func (d *Dialer) connect(ctx context.Context, s sight) (err error) {
	for _, other := range d.host.at(s.place) {
		if err = other.node.Admit(d.node.Hello(s.place)); err == nil {
			return grid.Connect(d.node, other.node)
		}
		d.refused(err)
	}
	if s.address != "" {
		if err = d.dial(ctx, s.address, s.place); err == nil {
			return nil
		}
	}
	if !s.mayHold {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, d.host.deadAfter)
	defer cancel()
	address, findErr := d.peers.Find(ctx, s.place)
	if address == "" || address == s.address {
		return cmp.Or(err, findErr)
	}
	return d.dial(ctx, address, s.place)
}

func (d *Dialer) dial(ctx context.Context, address string, place grid.Coord) error {
	return d.host.dial(ctx, address, func(_ context.Context, c *conn) (*grid.Node, *wire.Record, error) {
		reply := &wire.Hello{}
		if err := exchange(c, d.node.Hello(place), reply); err != nil {
			d.refused(err)
			return nil, nil, err
		}
		if err := d.node.Admit(reply); err != nil {
			return nil, nil, refuse(c, err)
		}
		return d.node, reply.GetFrom(), c.write(&wire.Hello{Protocol: grid.Protocol})
	})
}
