// Package grid is the part of Narugn that knows no PostgreSQL and no network: coordinates,
// polygons and targets, the map and its gossip, and the crawl.
//
// A [Node] is one cell's share of it. Give the node its place with [Node.Join], its local work with
// [Node.Handle], and a [Conn] to each neighbour with [Node.Attach] (or [Connect], in memory).
// [Node.Start] then crawls the grid, and guarantees:
//
//   - each targeted cell runs the work at most once, whatever fails;
//   - each targeted cell ends with a [Report] that is true, where [Unknown] admits not knowing;
//   - messages pass between neighbours only, and go around faults where a path exists;
//   - a cell buffers a bounded part of each answer, so a slow reader slows the work.
//
// Nothing compares one cell's clock with another's.
package grid

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// Protocol is the version of the messages. Cells with different versions refuse to link.
const Protocol = 2

// DefaultDeadAfter is the default of [Options.DeadAfter].
const DefaultDeadAfter = 5 * time.Second

// Options are a node's settings.
type Options struct {
	// DeadAfter is the time within which a silent neighbour is noticed. A shorter one
	// frees stuck calls sooner, and mistakes a busy machine for a dead one more often.
	DeadAfter time.Duration
	Logger    *slog.Logger
	// OnEvicted is told, on a goroutine of its own, that the cell must give up its place:
	// [ErrRemoved] or [ErrCopy].
	OnEvicted func(error)
}

// Handler is a cell's own work for one kind of crawl. It stops when ctx ends. Its error is the
// cell's outcome [Failed], unless it comes from [Ended].
type Handler func(ctx context.Context, task *Task) error

// Node is one cell of the grid. Its methods may be called from any goroutine.
type Node struct {
	options Options
	boot    uint64
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	spare   chan func() // to the goroutines that have finished a task

	mu       sync.Mutex
	handlers map[string]Handler
	links    [4]*link
	lastTick time.Time
	wokeAt   time.Time // when the process last resumed after a pause
	gossip
	lastCall uint64
	branches map[waveID]*branch
	tasks    taskTable
}

// NewNode starts a node that has no place yet. Close stops it.
func NewNode(options Options) *Node {
	if options.DeadAfter <= 0 {
		options.DeadAfter = DefaultDeadAfter
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	n := &Node{
		options:  options,
		spare:    make(chan func()),
		boot:     rand.Uint64() | 1, // zero stands for a cell that has never run
		handlers: map[string]Handler{},
		lastTick: time.Now(),
		gossip:   gossip{self: &wire.Record{}, records: map[string]*wire.Record{}, snapshot: &Map{}},
		branches: map[waveID]*branch{},
		tasks:    newTaskTable(),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.workers.Go(n.keepTime)
	return n
}

// Handle sets the local work for a kind of crawl.
func (n *Node) Handle(kind string, handler Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[kind] = handler
}

// DeadAfter returns the node's [Options.DeadAfter].
func (n *Node) DeadAfter() time.Duration { return n.options.DeadAfter }

// Close drops the links, cancels the local work, and waits for it.
func (n *Node) Close() {
	n.mu.Lock()
	n.stop()
	n.dropLinks("the cell is stopping")
	n.tasks.cancelAll()
	n.mu.Unlock()
	n.workers.Wait()
}

// Timing, in ticks of a sixth of DeadAfter. A cell speaks on each link at every tick.
const (
	ticksToNotice = 6
	// A link is dead after this many ticks with nothing heard, which is up to a tick more of silence.
	// The tick that remains is for the news to reach the caller.
	quietTicks = 4
	// Work whose way back is lost waits this long for the caller to come by another path.
	orphanTicks = 2
)

func (n *Node) tick() time.Duration { return n.options.DeadAfter / ticksToNotice }

func (n *Node) keepTime() {
	ticker := time.NewTicker(n.tick())
	defer ticker.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-ticker.C:
		}
		n.mu.Lock()
		now := time.Now()
		n.noticePause(now)
		n.lastTick = now
		n.checkLinks()
		n.tasks.forgetOrigins(now, n.records)
		n.mu.Unlock()
		n.dismissSpares()
	}
}

// noticePause handles a process that was frozen. What it now reads was sent long ago, and after
// a long pause its neighbours have given up on it.
func (n *Node) noticePause(now time.Time) {
	pause := now.Sub(n.lastTick)
	if pause < n.tick()*3/2 {
		return
	}
	n.lastTick, n.wokeAt = now, now
	if pause > quietTicks*n.tick() {
		n.dropLinks("this process was paused")
	}
}
