package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// dispatch is the leases that go to a cell in one request, and take one slot there. It is either one lease,
// or one for each of several jobs of a single segment, which the cell sees as the segments 1, 2 and so on.
type dispatch struct {
	queue  *queue
	cell   *member
	leases []*lease

	started  time.Time
	cancel   context.CancelFunc
	ended    <-chan struct{}
	answered bool
}

func (d *dispatch) shared() bool { return len(d.leases) > 1 }

// wanted says that some job still waits for its result. One job's cancel must not interrupt another's segment.
func (d *dispatch) wanted() bool {
	return slices.ContainsFunc(d.leases, func(l *lease) bool { return l.dispatch != nil && !l.outrun && !l.run.State.ended() })
}

func (d *dispatch) request() *leaseRequest {
	l := d.leases[0]
	r := l.run
	request := &leaseRequest{
		Job: r.ID.String(), Task: r.Task, LogicVersion: r.LogicVersion, Each: r.Kind == KindEach, Session: r.session(),
		Span: r.Span, First: l.first, Last: l.last, Payloads: []string{r.Payload}, Timeout: r.Timeout,
	}
	if d.shared() {
		request.Last, request.Payloads = int64(len(d.leases)), nil
		for _, l := range d.leases {
			request.Jobs = append(request.Jobs, leasedJob{ID: l.run.ID, Lo: l.run.Lo, Hi: l.run.Hi})
			request.Payloads = append(request.Payloads, l.run.Payload)
		}
	}
	return request
}

func (h *home) lend(q *queue, leases []*lease, now time.Time) {
	d := &dispatch{queue: q, cell: leases[0].cell.member, leases: leases, started: now}
	parent := h.ctx
	if d.shared() {
		h.shared = append(h.shared, d)
	} else {
		parent = leases[0].run.within(h.ctx)
	}
	ctx, cancel := context.WithCancel(parent)
	d.cancel, d.ended = cancel, ctx.Done()
	d.cell.leases++
	d.cell.lastLease = now
	q.inFlight++
	inherited := false
	for _, l := range leases {
		l.dispatch, l.boot, l.started, l.cell.assigned = d, d.cell.boot, now, true
		l.cell.inFlight++
		l.run.inFlight++
		if l.run.lease, l.run.lentAt = l, now; !d.shared() || l.run.inherited {
			h.track(l.run)
		}
		inherited = inherited || l.run.inherited
	}
	request := d.request()
	request.Home = h.key
	h.goroutines.Go(func() {
		defer cancel()
		// The job may be what ended the last process, and only a lease that was saved can be charged for it next time.
		var lost *grid.Fault
		if !inherited || h.withStore(ctx, h.sync) == nil && ctx.Err() == nil {
			lost = h.follow(ctx, d, request)
		}
		h.endDispatch(d, lost, ctx.Err() != nil)
	})
}

// track has a run's progress saved, and the scheduler look after it from now on.
func (h *home) track(r *run) {
	if r.untracked {
		r.untracked, r.queue.active = false, append(r.queue.active, r)
	}
	r.dirty = true
	backoff.Wake(h.completerDue)
}

// follow sends a request to its cell and takes in the reports. It returns a fault if the segments use up an attempt.
func (h *home) follow(ctx context.Context, d *dispatch, request *leaseRequest) (lost *grid.Fault) {
	if r := d.leases[0].run; r.Kind == KindMap {
		payloads, err := h.store.Payloads(ctx, r.ID, request.First, request.Last)
		if unreadable, ok := errors.AsType[unreadableError](err); ok && ctx.Err() == nil {
			return unreadable.fault()
		}
		if err != nil {
			return nil // the segments go back in the queue
		}
		request.Payloads = payloads
	}
	ended := leaseOp.Follow(ctx, h.node, []grid.Coord{d.cell.at}, request, receivingOutputs(func(_ int, report *leaseReport) error {
		if h.takeReport(d, report); report.Stopping {
			return errNotNow
		}
		return nil
	}))[0]
	if ended.Undone(); ended.Outcome == grid.Unknown || ended.Outcome == grid.Failed {
		return ended.Fault
	}
	return nil
}

func (h *home) takeReport(d *dispatch, report *leaseReport) {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer backoff.Wake(h.schedulerDue)
	now := time.Now()
	for _, outcome := range report.Outcomes {
		d.answered, d.cell.refused = true, false
		h.unsaved += resultOverhead + outcome.size()
		if cell := d.queue.placement.cell(d.cell); outcome.Fault == nil {
			d.queue.timing.add(outcome.Took)
			cell.succeeded()
		} else if d.shared() {
			d.queue.failures++
			cell.failed(d.queue.failures, now)
		}
	}
	if !d.shared() {
		h.reportOn(d.leases[0], report, now)
		return
	}
	for _, outcome := range report.Outcomes {
		l := d.leases[outcome.Segment-1]
		outcome.Segment = 1
		h.unsaved += runOverhead // the job stays in memory until its result is saved
		h.reportOn(l, &leaseReport{Outcomes: []*segmentOutcome{outcome}}, now)
		h.endLease(l, nil, now)
	}
	kept := d.leases[:min(report.ReturnedFrom-1, int64(len(d.leases)))]
	for _, l := range slices.Backward(d.leases[len(kept):]) {
		h.endLease(l, nil, now)
	}
	for _, l := range kept { // at most one is left, which is slow enough to show as running
		if l.dispatch != nil {
			h.reportOn(l, &leaseReport{Pure: report.Pure}, now)
		}
	}
}

func (h *home) reportOn(l *lease, report *leaseReport, now time.Time) {
	if r := l.run; r.State == Running {
		r.schedule.report(l, report, now)
		h.track(r)
	}
}

func (h *home) endLease(l *lease, lost *grid.Fault, now time.Time) {
	if l.dispatch == nil {
		return
	}
	r := l.run
	l.dispatch = nil
	l.cell.inFlight--
	r.inFlight--
	switch {
	case r.State != Running:
	case r.untracked && lost == nil:
		h.requeue(r)
	default:
		r.schedule.end(l, lost, now)
		if r.Kind != KindEach && r.Done == r.Total {
			r.finish(Done, nil) // without the round's look at every cell
		}
		h.track(r)
	}
}

func (h *home) endDispatch(d *dispatch, lost *grid.Fault, cancelled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	d.cell.leases--
	d.queue.inFlight--
	d.queue.used += now.Sub(d.started)
	if !d.answered && !cancelled {
		d.cell.refused, d.cell.restUntil = true, d.started.Add(slotTimeout)
	}
	for _, l := range slices.Backward(d.leases) {
		h.endLease(l, lost, now)
	}
	h.shared = slices.DeleteFunc(h.shared, func(other *dispatch) bool { return other == d })
	backoff.Wake(h.schedulerDue)
}
