package grid

import (
	"slices"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

const (
	// mergeBytes is how much a relay gathers before it sends. Small answers so cost one message a link.
	mergeBytes = 16 << 10
)

type callID struct{ process, call uint64 }

type waveID struct {
	callID
	wave uint32
}

func (id waveID) frame() *wire.Frame {
	return &wire.Frame{Process: id.process, Call: id.call, Wave: id.wave}
}

// branch is one cell's share of one wave: it hands the request on, runs the local work, and passes
// the answers back. It is guarded by the node's lock.
type branch struct {
	node    *Node
	id      waveID
	request *wire.Request
	up      *link // nil at the calling cell
	wave    *wave // set at the calling cell
	task    *Task
	below   []*share
	ended   []bool // by stop: its outcome has come
	open    int    // stops whose outcome has not
	queue   []queued
	queued  int // bytes
	credit  int
	relayed int  // bytes, from the start
	urgent  bool // the queue holds something that must not wait to be merged
	gone    bool
}

// share is the range of stops that one neighbour answers for.
type share struct {
	link       *link
	start, end int
	open       int
	window     int
	owed       int // credit not yet returned
}

// queued is a part on its way back, and who is waiting for the room that it takes.
type queued struct {
	part *wire.Part
	from *share
	task *Task
}

func weight(p *wire.Part) int {
	const overhead = 64
	return overhead + len(p.GetHead()) + len(p.GetData()) + len(p.GetNotice().GetMessage()) + len(p.GetNotice().GetDetail())
}

// handleFrame reports whether the frame was well formed.
func (n *Node) handleFrame(l *link, f *wire.Frame, now time.Time) bool {
	id := waveID{callID{f.GetProcess(), f.GetCall()}, f.GetWave()}
	b := n.branches[id]
	switch {
	case f.GetRequest() != nil:
		if b != nil || !wellFormed(f.GetRequest(), At(n.self)) {
			return false
		}
		(&branch{node: n, id: id, request: f.GetRequest(), up: l, credit: int(min(f.GetCredit(), maxCredit))}).start(now)
	case b == nil: // it ended while the frame was on its way
	case l != b.up:
		return b.takeParts(l, f.GetParts())
	case f.GetDetach():
		b.detach()
	case f.GetCancel():
		b.cancel()
	default:
		b.credit += int(min(f.GetCredit(), maxCredit))
		b.flush()
	}
	return true
}

const maxCredit = 1 << 30

// wellFormed checks this cell's level of the tree; each cell below checks its own.
func wellFormed(r *wire.Request, here Coord) bool {
	stops := r.GetStops()
	if len(stops) == 0 || len(r.GetWalked()) == 0 || At(stops[0]) != here || int(stops[0].GetBelow()) != len(stops)-1 {
		return false
	}
	var used [4]bool
	i := 1
	for ; i < len(stops); i += int(stops[i].GetBelow()) + 1 {
		d, adjacent := here.Towards(At(stops[i]))
		if !adjacent || used[d] {
			return false
		}
		used[d] = true
	}
	return i == len(stops)
}

func (b *branch) start(now time.Time) {
	n, r := b.node, b.request
	stops, here := r.GetStops(), At(r.GetStops()[0])
	n.branches[b.id] = b
	openBranches.Add(1)
	b.ended = make([]bool, len(stops))
	walked := append(slices.Clip(r.GetWalked()), &wire.Step{X: here.X, Y: here.Y, Micros: now.UnixMicro()})
	if stops[0].GetRun() {
		b.open++
	}
	for i := 1; i < len(stops); i += int(stops[i].GetBelow()) + 1 {
		d, _ := here.Towards(At(stops[i]))
		s := &share{link: n.links[d], start: i, end: i + int(stops[i].GetBelow()) + 1}
		for _, stop := range stops[s.start:s.end] {
			if stop.GetRun() {
				s.open++
			}
		}
		b.open += s.open
		b.below = append(b.below, s)
		if s.link == nil {
			b.giveUp(s, Unreachable)
			continue
		}
		f := b.id.frame()
		s.window = nextWindow()
		f.Credit = uint64(s.window)
		f.Request = &wire.Request{
			Kind: r.GetKind(), Body: r.GetBody(), Eager: r.GetEager(),
			Stops: stops[s.start:s.end], First: r.GetFirst() + uint32(i), Walked: walked,
		}
		s.link.send(f)
	}
	if stops[0].GetRun() {
		n.runTask(b, walked, now)
	}
	b.flush()
}

func (b *branch) takeParts(l *link, parts []*wire.Part) bool {
	i := slices.IndexFunc(b.below, func(s *share) bool { return s.link == l })
	if i < 0 {
		return true // from a link that has since been replaced
	}
	s := b.below[i]
	for _, part := range parts {
		stop := int(part.GetStop()) - int(b.request.GetFirst())
		if stop < s.start || stop >= s.end || b.ended[stop] || !b.request.GetStops()[stop].GetRun() {
			return false
		}
		b.add(queued{part: part, from: s})
	}
	b.flush()
	return true
}

func (b *branch) add(q queued) {
	backlog.hold(b.id.callID, q.part)
	b.queue = append(b.queue, q)
	b.queued += weight(q.part)
	b.relayed += len(q.part.GetData())
	outcome := Outcome(q.part.GetOutcome())
	if outcome != Pending {
		b.ended[q.part.GetStop()-b.request.GetFirst()] = true
		b.open--
		if q.from != nil {
			q.from.open--
		}
	}
	b.urgent = b.urgent || outcome > OK || bulky(q.part)
}

// flush passes the queue on, when it is due and as far as credit allows.
func (b *branch) flush() {
	if b.gone || b.open > 0 && b.queued < mergeBytes && !b.urgent && !b.request.GetEager() {
		return
	}
	if b.wave != nil {
		queue := b.queue
		b.queue, b.queued = nil, 0
		b.wave.deliver(queue)
	} else {
		b.sendUp()
	}
	if len(b.queue) == 0 {
		b.urgent = false
		if b.open == 0 {
			b.remove()
		}
	}
}

func (b *branch) sendUp() {
	var parts []*wire.Part
	for len(parts) < len(b.queue) && b.credit > 0 {
		q := b.queue[len(parts)]
		parts = append(parts, q.part)
		b.credit -= weight(q.part)
		b.queued -= weight(q.part)
		b.release(q)
	}
	if len(parts) > 0 {
		b.queue = slices.Delete(b.queue, 0, len(parts))
		f := b.id.frame()
		f.Parts = parts
		b.up.send(f)
	}
}

// release gives the room that a part took back to whoever made it.
func (b *branch) release(q queued) {
	backlog.pass(b.id.callID, q.part)
	if q.task != nil {
		q.task.release(weight(q.part))
	}
	if s := q.from; s != nil && s.open > 0 {
		if s.owed += weight(q.part); s.owed >= s.window/2 {
			f := b.id.frame()
			f.Credit, s.owed = uint64(s.owed), 0
			s.link.send(f)
		}
	}
}

func (b *branch) remove() {
	for _, q := range b.queue {
		backlog.pass(b.id.callID, q.part)
	}
	openBranches.Add(-1)
	b.gone, b.queue = true, nil
	delete(b.node.branches, b.id)
}

func (b *branch) tellBelow(set func(*wire.Frame)) {
	for _, s := range b.below {
		if s.open > 0 {
			f := b.id.frame()
			set(f)
			s.link.send(f)
		}
	}
}

func (b *branch) cancel() {
	b.tellBelow(func(f *wire.Frame) { f.Cancel = true })
	if b.task != nil {
		b.task.cancel()
	}
	// The caller now wants to know what had finished, without waiting for the rest.
	b.urgent = true
	b.flush()
}

// detach ends a branch whose way back is lost.
func (b *branch) detach() {
	b.tellBelow(func(f *wire.Frame) { f.Detach = true })
	b.remove()
	if b.task != nil && b.task.branch == b {
		b.task.orphan()
	}
}

func (b *branch) linkLost(l *link) {
	if b.gone {
		return
	}
	if b.up == l {
		b.detach()
		return
	}
	for _, s := range b.below {
		if s.link == l {
			b.giveUp(s, Unknown)
			b.flush()
		}
	}
}

// giveUp reports the cells of a share that have not answered as cut off.
func (b *branch) giveUp(s *share, outcome Outcome) {
	first := b.request.GetFirst()
	for i := s.start; i < s.end; i++ {
		if b.request.GetStops()[i].GetRun() && !b.ended[i] {
			b.add(queued{part: &wire.Part{Stop: first + uint32(i), Outcome: uint32(outcome), Cut: first + uint32(s.start)}})
		}
	}
	s.open = 0
}
