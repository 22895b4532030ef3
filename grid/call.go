package grid

import (
	"context"
	"io"
	"time"

	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
)

// Spec describes a crawl.
type Spec struct {
	Kind  string
	Body  []byte
	Cells []Coord
	// Eager passes each chunk on at once. Otherwise relays merge small answers, which saves messages,
	// and a quick cell's answer can wait for a slow one's.
	Eager bool
	// AllOrNone starts no cell if the map already shows that some cannot be reached.
	AllOrNone bool
	// Commits says that the work may commit, so [Call.Gather] waits to hear how it ended on each cell, even once it is stopped.
	Commits bool
}

// Event is a chunk of one cell's answer or, when Outcome is set, its end.
type Event struct {
	Chunk
	Index   int // of the cell in Spec.Cells
	At      Coord
	Outcome Outcome
	Fault   *Fault
}

// Call is a running crawl. One goroutine reads it with Next, and closes it.
type Call struct {
	node  *Node
	spec  Spec
	id    callID
	ready chan struct{}

	// Guarded by the node's lock.
	view      *view // the node's, when the call began
	targets   []target
	open      int // targets with no outcome yet
	inbox     []arrival
	waves     []*wave
	cut       map[hop]time.Time
	cancelled bool
	closed    bool
}

// target is the call's dealings with one cell.
type target struct {
	Report
	id       string
	boot     uint64
	mayHave  bool // some request may have reached it
	received int  // parts
	skip     int  // parts of the current attempt that an earlier one brought
	attempts int
	read     bool // Next has returned its outcome, and so all of its answer
}

// arrival is an event that waits for the reader, holding its room on the way.
type arrival struct {
	Event
	room   queued
	branch *branch
}

// Start begins a crawl.
func (n *Node) Start(spec Spec) *Call {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.host.lastCall++
	c := &Call{
		node: n, spec: spec, id: callID{n.host.id, n.host.lastCall}, ready: make(chan struct{}, 1),
		targets: make([]target, len(spec.Cells)), open: len(spec.Cells), inbox: make([]arrival, 0, 2*len(spec.Cells)),
	}
	c.view = n.view
	c.firstWave(n.view.pathsFor(n))
	return c
}

// Next returns the next event, or io.EOF once every cell has its outcome. Cells' events interleave.
func (c *Call) Next(ctx context.Context) (Event, error) {
	for {
		if event, ok, err := c.poll(); ok {
			return event, err
		}
		select {
		case <-c.ready:
		case <-ctx.Done():
			return Event{}, ctx.Err()
		}
	}
}

// Buffered reports whether Next would return without waiting.
func (c *Call) Buffered() bool {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return len(c.inbox) > 0 || c.open == 0
}

func (c *Call) poll() (Event, bool, error) {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	if len(c.inbox) == 0 {
		return Event{}, c.open == 0, io.EOF
	}
	a := c.inbox[0]
	c.inbox[0], c.inbox = arrival{}, c.inbox[1:]
	a.free()
	c.targets[a.Index].read = a.Outcome != Pending
	return a.Event, true, nil
}

func (a arrival) free() {
	if a.branch != nil {
		a.branch.release(a.room)
	}
}

func (c *Call) arrive(a arrival) {
	if c.closed {
		a.free()
		return
	}
	c.inbox = append(c.inbox, a)
	backoff.Wake(c.ready)
}

func (c *Call) end(index int, outcome Outcome, fault *wire.Fault) {
	t := &c.targets[index]
	if (outcome == Unreachable || outcome == Skipped || outcome == Behind) && c.view.records[t.id].GetRemoved() {
		outcome, fault = Removed, nil
	}
	t.Outcome, t.Fault = outcome, fault
	c.open--
	c.arrive(arrival{Event: Event{Index: index, At: t.At, Outcome: outcome, Fault: fault}})
}

// Cancel stops the work on every cell. Their outcomes still arrive.
func (c *Call) Cancel() {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.cancel()
}

func (c *Call) cancel() {
	if c.cancelled || c.open == 0 {
		return
	}
	c.cancelled = true
	for _, w := range c.waves {
		if !w.branch.gone {
			w.branch.cancel()
		}
	}
}

// Close stops the work that still runs, and discards the rest of the answers.
func (c *Call) Close() {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.closed = true
	for _, a := range c.inbox {
		a.free()
	}
	c.inbox = nil
	c.cancel()
}

// Reports returns the outcomes that Next has given, in the order of Spec.Cells. The other cells are Unknown.
func (c *Call) Reports() []Report {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	reports := make([]Report, len(c.targets))
	for i, t := range c.targets {
		if reports[i] = t.Report; !t.read {
			reports[i].Outcome, reports[i].Fault = Unknown, Faultf(CodeCancelled, "it had not answered when the call ended")
		}
	}
	return reports
}

// Answer is one cell's whole answer to [Node.Ask].
type Answer struct {
	Report
	Data []byte
}

// Ask runs a crawl whose answers are small, and gathers them in the order of spec.Cells.
// If ctx ends first, the work is cancelled and the cells that had not answered are Unknown.
func (n *Node) Ask(ctx context.Context, spec Spec) []Answer {
	call := n.Start(spec)
	defer call.Close()
	answers := make([]Answer, len(spec.Cells))
	for {
		event, err := call.Next(ctx)
		if err != nil {
			break
		}
		answers[event.Index].Data = append(answers[event.Index].Data, event.Data...)
	}
	for i, report := range call.Reports() {
		answers[i].Report = report
	}
	return answers
}
