package jobs

import (
	"cmp"
	"container/list"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

const (
	// maxUnsaved is the bytes of a job's results at which it gets no more leases until the store catches up.
	maxUnsaved = 1 << 20
	// maxUnsavedInAll is the bytes of all jobs' results at which no more jobs start.
	maxUnsavedInAll = 8 << 20
	// refusalMemory is how long a cell that refused a lease is the last choice.
	refusalMemory = 2 * time.Second
)

// home runs the jobs that one cell took: it lends their segments out, and has its completer save what comes back.
type home struct {
	node  *grid.Node
	store Store
	log   *slog.Logger
	// key tells this home's leases from those of any other, and of its own earlier processes.
	key uuid.UUID
	// onEnded is called when the end of some job has been saved.
	onEnded func()

	ctx  context.Context
	stop context.CancelFunc
	// saves outlasts ctx and every caller: a save that is cut short may yet commit, which restarts its jobs' segments.
	saves      context.Context
	stopSaves  context.CancelFunc
	goroutines sync.WaitGroup
	// schedulerDue and completerDue wake the two loops, and storeLock lets one goroutine at a time use the store.
	schedulerDue, completerDue, storeLock chan struct{}
	// hurry cuts the completer's rest short, for news that a caller is waiting for.
	hurry chan struct{}
	// looks counts the times that the store may have gained a job.
	looks atomic.Uint64

	mu sync.Mutex
	// A job is in waiting until it starts, and then in runs until its end is saved.
	waiting map[uuid.UUID]*list.Element
	runs    map[uuid.UUID]*run
	// gone has a channel for each job that somebody waits for, which is closed when the job leaves those two.
	gone       map[uuid.UUID]chan struct{}
	queues     []*queue
	queueByKey map[queueKey]*queue
	shared     []*dispatch // those that carry several jobs
	members    map[grid.Coord]*member
	at         grid.Coord
	unsaved    int // bytes of results
	fetched    Watermark
	mayLack    bool // the store may have jobs that have not been fetched
	doubted    bool // the store may have changed in any way
	loaded     bool // the jobs that an earlier process left have been fetched
	stalled    bool // the store is failing
	draining   bool // the cell is stopping
}

func newHome(node *grid.Node, store Store, log *slog.Logger, onEnded func()) *home {
	h := &home{
		node: node, store: store, log: log, key: uuid.New(), onEnded: onEnded,
		schedulerDue: make(chan struct{}, 1), completerDue: make(chan struct{}, 1), storeLock: make(chan struct{}, 1),
		hurry: make(chan struct{}, 1), runs: map[uuid.UUID]*run{}, members: map[grid.Coord]*member{},
		waiting: map[uuid.UUID]*list.Element{}, gone: map[uuid.UUID]chan struct{}{}, queueByKey: map[queueKey]*queue{},
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.saves, h.stopSaves = context.WithCancel(context.Background())
	return h
}

func (h *home) start() {
	h.goroutines.Go(h.runScheduler)
	h.goroutines.Go(h.runCompleter)
	h.look()
}

func (h *home) runScheduler() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		changed := h.node.Changed()
		if next := h.round(); next.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(next))
		}
		select {
		case <-h.ctx.Done():
			return
		case <-changed:
		case <-h.schedulerDue:
		case <-timer.C:
		}
	}
}

// round brings every job up to date and fills the free slots. It returns when the next round is due, if ever.
func (h *home) round() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	m, now := h.node.Map(), &clock{Time: time.Now()}
	if h.ctx.Err() != nil {
		return time.Time{}
	}
	if m.Self == nil { // jobs start only while the cell has a place, so any that run have seen it removed
		h.leaveGrid()
		return time.Time{}
	}
	h.at = m.Self.At
	for _, q := range h.queues {
		h.reviewQueue(q, m, now)
	}
	h.queues = slices.DeleteFunc(h.queues, func(q *queue) bool {
		if q.empty() {
			delete(h.queueByKey, q.queueKey)
		}
		return q.empty()
	})
	for _, d := range h.shared {
		if !d.wanted() {
			d.cancel()
		}
	}
	if !h.stalled && !h.draining {
		h.fill(now)
	}
	return now.next
}

// leaveGrid ends the leases of a home that has been removed. Its jobs go on if it joins again, except those of KindEach.
func (h *home) leaveGrid() {
	for _, r := range h.runs {
		if r.Kind == KindEach {
			r.failAsRemoved()
			backoff.Wake(h.completerDue)
		}
		r.stop()
	}
	for _, d := range h.shared {
		d.cancel()
	}
}

// review brings a job up to date, and reports whether it is still active.
func (h *home) review(r *run, m *grid.Map, now *clock) bool {
	if !r.State.ended() && r.seen != m {
		r.see(m, h.memberOf)
	}
	if r.State == Running {
		r.schedule.review(now)
	}
	if r.dirty {
		backoff.Wake(h.completerDue)
	}
	if r.dirty && r.State.ended() {
		h.hurryIfFew()
	}
	return !r.State.ended()
}

// fill lends round robin, first to the queue that holds the fewest slots, so that no job waits for another's backlog.
func (h *home) fill(now *clock) {
	if len(h.queues) == 0 {
		return
	}
	free := 0
	for _, m := range h.members {
		free += max(m.slots-m.leases, 0)
		m.refused = m.refused && !now.reached(m.restUntil.Add(refusalMemory))
	}
	if free == 0 {
		return
	}
	queues := slices.SortedStableFunc(slices.Values(h.queues), func(a, b *queue) int {
		return cmp.Or(cmp.Compare(a.inFlight, b.inFlight), cmp.Compare(a.used, b.used))
	})
	for ; free > 0 && len(queues) > 0; queues = queues[1:] {
		if leases := h.offer(queues[0], now); leases != nil {
			h.lend(queues[0], leases, now.Time)
			queues = append(queues, queues[0])
			free--
		}
	}
}

func (h *home) memberOf(cell *grid.Member) *member {
	m := h.members[cell.At]
	if m == nil {
		m = &member{at: cell.At}
		h.members[cell.At] = m
	}
	m.name, m.boot, m.slots, m.isHome = cell.Name(), cell.GetBoot(), int(cell.GetSlots()), cell.At == h.at
	return m
}
