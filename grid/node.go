// Package grid is the part of Narugn that knows no PostgreSQL and no network: coordinates,
// polygons and targets, the map and its gossip, and the crawl.
//
// A [Node] is one cell's share of it. Give the node its place with [Node.Join], its local work with
// [Node.Handle], and a [Conn] to each neighbour with [Node.Attach] (or [Connect], in memory).
// The nodes of one process share a [Host]. [Node.Start] then crawls the grid, and guarantees:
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
	"sync"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// Protocol is the version of the messages. Cells with different versions refuse to link.
const Protocol = 2

// Handler is a cell's own work for one kind of crawl. It stops when ctx ends. Its error is the
// cell's outcome [Failed], unless it comes from [Ended].
type Handler func(ctx context.Context, task *Task) error

// Node is one cell of the grid. Its methods may be called from any goroutine.
type Node struct {
	// Named says that the operator has named this cell's database, so it takes the cell over from any other
	// that has held it since. Set it before Join.
	Named bool

	host     *Host
	ownsHost bool
	options  Options
	boot     uint64
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu        *hostLock
	handlers  map[string]Handler
	view      *view
	self      *wire.Record
	jumps     int          // times that another process has spoken under this cell's id
	tombstone *wire.Record // its own, once it has heard of that
	links     [4]*link
	branches  map[waveID]*branch
	tasks     taskTable
}

// NewNode starts a node that has no place yet, on a host of its own. Close stops it.
func NewNode(options Options) *Node {
	h := NewHost(options)
	n := h.NewNode(h.options.Logger, options.OnEvicted)
	n.ownsHost = true
	return n
}

// NewNode adds a node that has no place yet. See [Options] for the arguments.
func (h *Host) NewNode(logger *slog.Logger, onEvicted func(error)) *Node {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := h.newNode(Options{DeadAfter: h.options.DeadAfter, Logger: logger, OnEvicted: onEvicted})
	n.view, n.self, n.handlers = newView(h), &wire.Record{}, map[string]Handler{}
	return n
}

func (h *Host) newNode(options Options) *Node {
	n := &Node{host: h, mu: &h.mu, options: options, boot: newBoot(), branches: map[waveID]*branch{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	h.nodes[n] = struct{}{}
	return n
}

// Handle sets the local work for a kind of crawl.
func (n *Node) Handle(kind string, handler Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[kind] = handler
}

// Host returns the host that the node is on.
func (n *Node) Host() *Host { return n.host }

// DeadAfter returns the node's [Options.DeadAfter].
func (n *Node) DeadAfter() time.Duration { return n.options.DeadAfter }

func (n *Node) tick() time.Duration { return n.host.tick() }

// Close gives up the node's place, cancels the local work, and waits for it.
func (n *Node) Close() {
	if n.ownsHost {
		n.host.Close()
		return
	}
	n.mu.Lock()
	n.close()
	n.mu.Unlock()
	n.workers.Wait()
}

func (n *Node) close() {
	n.stop()
	delete(n.host.nodes, n)
	if n.host.ctx.Err() == nil {
		n.leave("the cell is stopping")
	} else {
		n.dropLinks("the process is stopping")
	}
	n.tasks.cancelAll()
}
