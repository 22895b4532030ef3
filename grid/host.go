package grid

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// DefaultDeadAfter is the default of [Options.DeadAfter].
const DefaultDeadAfter = 5 * time.Second

// Options are the settings of a process's nodes.
type Options struct {
	// DeadAfter is the time within which a silent neighbour is noticed. A shorter one
	// frees stuck calls sooner, and mistakes a busy machine for a dead one more often.
	DeadAfter time.Duration
	Logger    *slog.Logger
	// OnEvicted is told, on a goroutine of its own, that a cell must give up its place:
	// [ErrRemoved] or [ErrCopy].
	OnEvicted func(error)
}

// Host is one process's part of the grid. Its nodes share one lock and one clock, and those of one server share one map.
// Neighbours among them are linked at once, and a message between two is a function call.
type Host struct {
	options Options
	id      uint64
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	spare   chan func() // to the goroutines that have finished a task

	mu       hostLock
	nodes    map[*Node]struct{}
	views    map[string]*view // by server
	changed  chan struct{}
	lastTick time.Time
	wokeAt   time.Time // when the process last resumed after a pause
	lastCall uint64
	finished finishedTasks
	// keepsPlaces is set once the process has started its cells, and absent says why it lacks others, by id.
	keepsPlaces bool
	absent      map[string]absence
}

// hostLock delivers the frames between a host's own nodes before it is released, so that they need no goroutine.
type hostLock struct {
	mutex sync.Mutex
	inbox []delivery
}

type delivery struct {
	to    *link
	frame *wire.Frame
}

func (l *hostLock) Lock() { l.mutex.Lock() }

func (l *hostLock) Unlock() {
	if len(l.inbox) > 0 {
		now := time.Now()
		for i := 0; i < len(l.inbox); i++ {
			if d := l.inbox[i]; !d.to.closed {
				d.to.node.handleFrame(d.to, d.frame, now)
			}
		}
		clear(l.inbox)
		l.inbox = l.inbox[:0]
	}
	l.mutex.Unlock()
}

// NewHost starts a host with no nodes. Close stops it.
func NewHost(options Options) *Host {
	if options.DeadAfter <= 0 {
		options.DeadAfter = DefaultDeadAfter
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	h := &Host{
		options: options, id: newBoot(), spare: make(chan func()), lastTick: time.Now(),
		nodes: map[*Node]struct{}{}, views: map[string]*view{}, absent: map[string]absence{},
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.workers.Go(h.keepTime)
	return h
}

// newBoot is never zero, which stands for a cell that has never run.
func newBoot() uint64 { return rand.Uint64() | 1 }

// Close stops every node, and waits for their work to end.
func (h *Host) Close() {
	h.mu.Lock()
	h.stop()
	nodes := slices.Collect(maps.Keys(h.nodes))
	for _, n := range nodes {
		n.close()
	}
	h.mu.Unlock()
	for _, n := range nodes {
		n.workers.Wait()
	}
	h.workers.Wait()
}

// DeadAfter returns the host's [Options.DeadAfter].
func (h *Host) DeadAfter() time.Duration { return h.options.DeadAfter }

// Changed returns a channel that is closed soon after the next change of any node's map.
func (h *Host) Changed() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{})
	}
	return h.changed
}

// At returns the host's nodes at a place, relays included. Those of different clusters can share one.
func (h *Host) At(place Coord) (nodes []*Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, v := range h.views {
		if n := v.stations[place]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Side is one direction of a node.
type Side struct {
	Node      *Node
	Direction Direction
}

// Unlinked returns the sides of the host's nodes that have no link.
func (h *Host) Unlinked() (sides []Side) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, v := range h.views {
		for _, n := range v.stations {
			for _, d := range Directions {
				if n.links[d] == nil {
					sides = append(sides, Side{n, d})
				}
			}
		}
	}
	return sides
}

// Servers returns one cell of each server that the host has cells of.
func (h *Host) Servers() (cells []*Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(h.views)) {
		if n := h.views[id].firstCell(); n != nil {
			cells = append(cells, n)
		}
	}
	return cells
}

// Timing, in ticks of a sixth of DeadAfter. A cell speaks on each link to another process at every tick.
const (
	ticksToNotice = 6
	// A link is dead after this many ticks with nothing heard, which is up to a tick more of silence.
	// The tick that remains is for the news to reach the caller.
	quietTicks = 4
	// Work whose way back is lost waits this long for the caller to come by another path.
	orphanTicks = 2
)

func (h *Host) tick() time.Duration { return h.options.DeadAfter / ticksToNotice }

func (h *Host) keepTime() {
	ticker := time.NewTicker(h.tick())
	defer ticker.Stop()
	for {
		select {
		case <-h.ctx.Done():
			return
		case <-ticker.C:
		}
		h.mu.Lock()
		now := time.Now()
		h.noticePause(now)
		h.lastTick = now
		for _, v := range h.views {
			v.checkLinks()
		}
		for n := range h.nodes {
			n.tasks.forgetOrigins(now, n.view)
		}
		h.mu.Unlock()
		h.dismissSpares()
	}
}

// noticePause handles a process that was frozen. What it now reads was sent long ago, and after
// a long pause its neighbours have given up on it.
func (h *Host) noticePause(now time.Time) {
	pause := now.Sub(h.lastTick)
	if pause < h.tick()*3/2 {
		return
	}
	h.lastTick, h.wokeAt = now, now
	if pause <= quietTicks*h.tick() {
		return
	}
	for _, v := range h.views {
		for l := range v.remote {
			l.drop("this process was paused")
		}
	}
}

// spawn runs work on a goroutine that is used again if it is needed within a tick, since growing a new stack costs more than a small task.
// That makes a query for one key on 16 cells 6 to 28% faster.
func (h *Host) spawn(work func()) {
	select {
	case h.spare <- work:
	default:
		h.workers.Go(func() {
			for work != nil {
				work()
				select {
				case work = <-h.spare:
				case <-h.ctx.Done():
					return
				}
			}
		})
	}
}

func (h *Host) dismissSpares() {
	for {
		select {
		case h.spare <- nil:
		default:
			return
		}
	}
}
