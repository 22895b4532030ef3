package jobs

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
)

const (
	// maxUnsaved is the bytes of a job's results at which it gets no more leases until the store catches up.
	maxUnsaved = 1 << 20
	// refusalMemory is how long a cell that refused a lease is the last choice.
	refusalMemory = 2 * time.Second
)

// home runs the jobs that one cell took: it lends their segments out, and has its completer save what comes back.
type home struct {
	node  *grid.Node
	store Store
	log   *slog.Logger
	// announce is told of the jobs whose end has been saved.
	announce func(ended []uuid.UUID)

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

	mu      sync.Mutex
	runs    map[uuid.UUID]*run
	order   []*run // of loading; the next round drops those that have been forgotten
	members map[grid.Coord]*member
	mayLack bool // the store may have jobs that are not in runs
	loaded  bool // the jobs that an earlier process left are in runs
	stalled bool // the store is failing
}

func newHome(node *grid.Node, store Store, log *slog.Logger, announce func([]uuid.UUID)) *home {
	h := &home{
		node: node, store: store, log: log, announce: announce,
		schedulerDue: make(chan struct{}, 1), completerDue: make(chan struct{}, 1), storeLock: make(chan struct{}, 1),
		hurry: make(chan struct{}, 1), runs: map[uuid.UUID]*run{}, members: map[grid.Coord]*member{},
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

func wake(due chan struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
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
	if m.Self == nil || h.ctx.Err() != nil {
		return time.Time{}
	}
	runnable := make([]*run, 0, len(h.order))
	h.order = slices.DeleteFunc(h.order, func(r *run) bool { return r.forgotten })
	for _, r := range h.order {
		if !r.State.ended() && r.seen != m {
			r.see(m, h.memberOf)
		}
		if r.State == Running {
			r.schedule.review(now)
		}
		if r.mayLend() && !h.stalled {
			runnable = append(runnable, r)
		}
		if r.dirty {
			wake(h.completerDue)
		}
		if r.dirty && r.State.ended() && len(h.order) <= fewJobs {
			wake(h.hurry)
		}
	}
	h.fill(runnable, now)
	return now.next
}

// fill lends round robin, first to the job that holds the fewest slots, so that a small job passes a big one.
func (h *home) fill(runnable []*run, now *clock) {
	if len(runnable) == 0 {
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
	// A backlog of jobs that have had nothing yet is in order already, and can be long.
	var served []*run
	runnable = slices.DeleteFunc(runnable, func(r *run) bool {
		hasHad := r.inFlight > 0 || r.used > 0
		if hasHad {
			served = append(served, r)
		}
		return hasHad
	})
	slices.SortStableFunc(served, func(a, b *run) int { return cmp.Or(cmp.Compare(a.inFlight, b.inFlight), cmp.Compare(a.used, b.used)) })
	runnable = append(runnable, served...)
	for free > 0 && len(runnable) > 0 {
		r := runnable[0]
		runnable = runnable[1:]
		if l := r.schedule.offer(now); l != nil {
			h.lend(r, l, now.Time)
			runnable = append(runnable, r)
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
	m.name, m.boot, m.slots = cell.Name(), cell.GetBoot(), int(cell.GetSlots())
	return m
}

func (h *home) lend(r *run, l *lease, now time.Time) {
	ctx, cancel := context.WithCancel(r.ctx)
	l.boot, l.started, l.cancel = l.cell.boot, now, cancel
	l.cell.leases++
	l.cell.inFlight++
	l.cell.assigned, l.cell.lastLease = true, now
	r.inFlight++
	r.dirty = true
	wake(h.completerDue)

	message := &leaseRequest{
		Job: r.ID.String(), Task: r.Task, LogicVersion: r.LogicVersion, Each: r.Kind == KindEach, Session: r.session(),
		Span: r.Span, First: l.first, Last: l.last, Payloads: []string{r.Payload}, Timeout: r.Timeout,
	}
	h.goroutines.Go(func() {
		defer cancel()
		lost := h.follow(ctx, r, l, message)
		h.endLease(r, l, lost, ctx.Err() != nil)
	})
}

// follow sends a lease to its cell and takes in the reports. It returns a fault if segments may have been lost.
func (h *home) follow(ctx context.Context, r *run, l *lease, message *leaseRequest) (lost *grid.Fault) {
	// The job may be what ended the last process, and only a lease that was saved can be charged for it next time.
	if r.inherited && (h.withStore(ctx, h.sync) != nil || ctx.Err() != nil) {
		return nil
	}
	if r.Kind == KindMap {
		payloads, err := h.store.Payloads(ctx, r.ID, l.first, l.last)
		if err != nil {
			return nil // the segments go back in the queue
		}
		message.Payloads = payloads
	}
	ended := leaseOp.Follow(ctx, h.node, []grid.Coord{l.cell.at}, message, func(_ int, report *leaseReport) error {
		if h.takeReport(r, l, report); report.Stopping {
			return errNotNow
		}
		return nil
	})[0]
	if ended.Undone(); ended.Outcome == grid.Unknown || ended.Outcome == grid.Failed {
		return ended.Fault
	}
	return nil
}

func (h *home) takeReport(r *run, l *lease, report *leaseReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.State != Running {
		return
	}
	if len(report.Outcomes) > 0 {
		l.answered, l.cell.refused = true, false
	}
	r.schedule.report(l, report, time.Now())
	r.dirty = true
	wake(h.schedulerDue)
}

func (h *home) endLease(r *run, l *lease, lost *grid.Fault, cancelled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	l.cell.leases--
	l.cell.inFlight--
	r.inFlight--
	r.used += now.Sub(l.started)
	if !l.answered && !cancelled {
		l.cell.refused, l.cell.restUntil = true, l.started.Add(slotTimeout)
	}
	if r.State == Running {
		r.schedule.end(l, lost, now)
		r.dirty = true
	}
	wake(h.schedulerDue)
}
