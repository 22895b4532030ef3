package grid

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
)

// Conn carries batches both ways between two neighbours, in order. Neither side changes a batch after Send.
type Conn interface {
	Send(*wire.Batch) error
	// Receive hands over each batch that arrives, until the connection ends.
	Receive(deliver func(*wire.Batch)) error
	// Progress changes whenever something arrives, even a piece of a batch.
	Progress() uint64
	// Close makes Send and Receive return, on both sides. It does not block, and may be repeated.
	Close()
}

// link is a live connection to a neighbour. Its fields are guarded by the host's lock.
type link struct {
	node      *Node // the one that has the place now
	other     *link // the other end, within one host; such a link has none of the fields after closed
	direction Direction
	peer      *wire.Record // as of the handshake
	closed    bool

	conn     Conn
	view     *view
	writing  atomic.Bool
	pending  chan struct{}
	frames   []*wire.Frame
	news     map[string]*wire.Record
	progress uint64
	quiet    int // ticks since the last progress
}

// batchBytes is where the writer stops adding frames to a batch.
const batchBytes = 1 << 20

// Attach makes conn the link to an admitted neighbour, and reports whether it did; if not, it closes conn.
// The first batch that it sends is the whole map.
func (n *Node) Attach(peer *wire.Record, conn Conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	d, adjacent := At(n.self).Towards(At(peer))
	old := n.links[d]
	if !adjacent || n.self.GetId() == "" || n.ctx.Err() != nil ||
		old != nil && old.peer.GetBoot() == peer.GetBoot() && Leads(n.self, peer) {
		conn.Close()
		return false
	}
	if old != nil {
		old.drop("a new connection replaced it")
	}
	l := &link{node: n, view: n.view, conn: conn, direction: d, peer: peer, pending: make(chan struct{}, 1), news: maps.Clone(n.view.records)}
	// From a process that is linked already, one record must not overtake the news that goes with it, such as a relay's that of the cell that has left.
	if !slices.ContainsFunc(slices.Collect(maps.Keys(n.view.remote)), func(other *link) bool { return other.peer.GetProcess() == peer.GetProcess() }) {
		defer n.view.learn([]*wire.Record{peer}, l)
	}
	n.view.remote[l] = struct{}{}
	n.setLink(l)
	n.options.Logger.Debug("linked", "neighbour", At(peer).String())
	l.wake()
	h := n.host
	h.workers.Go(func() { h.write(l) })
	h.workers.Go(func() { h.fail(l, conn.Receive(func(b *wire.Batch) { h.receive(l, b) })) })
	return true
}

func (n *Node) setLink(l *link) {
	n.links[l.direction] = l
	n.publish(func(r *wire.Record) {
		r.Links |= 1 << l.direction
		delete(r.Refusals, uint32(l.direction))
	})
}

// linkLocally links two neighbours of one view.
func linkLocally(a, b *Node, d Direction) {
	back, _ := At(b.self).Towards(At(a.self))
	there, here := &link{node: a, direction: d, peer: b.self}, &link{node: b, direction: back, peer: a.self}
	there.other, here.other = here, there
	for _, l := range []*link{there, here} {
		if old := l.node.links[l.direction]; old != nil {
			old.drop("a cell of this process has taken its place")
		}
		l.node.setLink(l)
	}
}

func (l *link) wake() {
	backoff.Wake(l.pending)
}

// send queues a frame. The queue needs no bound of its own, since credit bounds the rows in it.
func (l *link) send(f *wire.Frame) {
	switch {
	case l.closed:
	case l.other != nil:
		l.node.mu.inbox = append(l.node.mu.inbox, delivery{l.other, f})
	default:
		l.frames = append(l.frames, f)
		l.wake()
	}
}

// write sends whatever has gathered since the last batch, so that a busy link carries many calls a write.
func (h *Host) write(l *link) {
	for range l.pending {
		h.mu.Lock()
		if l.closed {
			h.mu.Unlock()
			return
		}
		select {
		case <-l.pending: // this batch takes all that there is
		default:
		}
		batch := l.nextBatch()
		l.writing.Store(true)
		h.mu.Unlock()
		if err := l.conn.Send(batch); err != nil {
			h.fail(l, err)
			return
		}
		l.writing.Store(false)
	}
}

func (l *link) nextBatch() *wire.Batch {
	count := 0
	for size := 0; count < len(l.frames) && size < batchBytes; count++ {
		size += len(l.frames[count].GetRequest().GetBody())
		for _, part := range l.frames[count].GetParts() {
			size += weight(part)
		}
	}
	batch := &wire.Batch{Frames: l.frames[:count]}
	if l.frames = slices.Clone(l.frames[count:]); len(l.frames) > 0 {
		l.wake()
	}
	if len(l.news) > 0 {
		batch.Records = slices.Collect(maps.Values(l.news))
		l.news = map[string]*wire.Record{}
	}
	return batch
}

var errMalformed = errors.New("it sent a malformed message")

func (h *Host) receive(l *link, batch *wire.Batch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.noticePause(now)
	if !l.closed {
		l.view.learn(batch.GetRecords(), l)
	}
	for _, frame := range batch.GetFrames() {
		if !l.closed && !l.node.handleFrame(l, frame, now) {
			l.drop(errMalformed.Error())
		}
	}
}

func (v *view) checkLinks() {
	for l := range v.remote {
		if progress := l.conn.Progress(); progress != l.progress {
			l.progress, l.quiet = progress, 0
		} else {
			l.quiet++
		}
		switch {
		case l.quiet >= quietTicks:
			l.drop("it has gone silent")
		case v.records[l.peer.GetId()].GetRemoved() && !l.peer.GetKeepsPlace():
			l.drop("it was removed from the grid")
		default:
			l.wake() // the heartbeat
		}
	}
}

func (h *Host) fail(l *link, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.drop(err.Error())
}

func (n *Node) dropLinks(why string) {
	for _, l := range n.links {
		if l != nil {
			l.drop(why)
		}
	}
}

func (l *link) drop(why string) {
	if l.closed {
		return
	}
	n := l.node
	l.closed, l.frames, n.links[l.direction] = true, nil, nil
	n.publish(func(r *wire.Record) { r.Links &^= 1 << l.direction })
	if l.other != nil {
		l.other.drop(why)
	} else {
		delete(l.view.remote, l)
		l.wake()
		l.conn.Close()
		if n.ctx.Err() == nil && n.host.ctx.Err() == nil {
			n.options.Logger.Info("lost a neighbour", "neighbour", At(l.peer).String(), "reason", why)
		}
	}
	for _, b := range slices.Collect(maps.Values(n.branches)) {
		b.linkLost(l)
	}
}
