package jobs

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

const (
	// smallJob is the most segments of a job that waits for the older ones in its queue. Larger jobs share the slots.
	smallJob = 16
	// minActive jobs of a queue start whether or not a slot is free. More start only to fill one, up to maxActive.
	minActive, maxActive = 16, 1024
	// maxDispatchJobs bounds the jobs that travel together, and so how far out of order they can finish.
	maxDispatchJobs = 256
)

// size is a job's class by its number of segments.
type size int

const (
	single size = iota
	small
	large
)

// queueKey is what the jobs of a queue have in common. If one of them can start, all can.
type queueKey struct {
	task, target, submitter string
	isLogic, each           bool
	minCells                int
	size                    size
}

func keyOf(job *Job) queueKey {
	key := queueKey{job.Task, job.Target, job.SubmittedBy, job.IsLogic, job.Kind == KindEach, job.MinCells, single}
	if key.each || job.Total > smallJob {
		key.size = large
	} else if job.Total > 1 {
		key.size = small
	}
	return key
}

// queue holds jobs that are alike, oldest first. The scheduler looks only at its active jobs and at the first
// that waits, so a backlog of any length costs it nothing.
type queue struct {
	queueKey
	waiting list.List // of *Job
	active  []*run

	seen      *grid.Map
	placement placement
	timing    timing
	failures  int64 // of the jobs that travelled together

	inFlight int
	used     time.Duration // of slots, in all
}

func (q *queue) empty() bool { return q.waiting.Len()+len(q.active)+q.inFlight == 0 }

func (q *queue) first() *Job { return q.waiting.Front().Value.(*Job) }

// canStart says that enough cells can run the queue's jobs.
func (q *queue) canStart() bool { return len(q.placement.able) >= q.minCells }

// enqueue takes a job from the store.
func (h *home) enqueue(job *Job) {
	key := keyOf(job)
	q := h.queueByKey[key]
	if q == nil {
		q = &queue{queueKey: key}
		h.queueByKey[key], h.queues = q, append(h.queues, q)
	}
	h.waiting[job.ID] = q.waiting.PushBack(job)
}

// dequeue makes a run of a job that waits.
func (h *home) dequeue(job *Job) *run {
	q := h.queueByKey[keyOf(job)]
	q.waiting.Remove(h.waiting[job.ID])
	delete(h.waiting, job.ID)
	r := newRun(job, q)
	h.runs[job.ID] = r
	return r
}

// requeue undoes dequeue, for a run of which nothing has been saved.
func (h *home) requeue(r *run) {
	r.stop()
	delete(h.runs, r.ID)
	h.waiting[r.ID] = r.queue.waiting.PushFront(r.fetched)
}

// reviewQueue brings a queue and its active jobs up to date.
func (h *home) reviewQueue(q *queue, m *grid.Map, now *clock) {
	if q.seen != m {
		q.seen = m
		cells, _ := targetCells(m, q.target) // each job fails with the error as it starts
		q.placement.setAble(ableMembers(m, cells, h.memberOf, func(cell *grid.Member) bool { return canRun(m, cell, q.task, q.isLogic, m.Logic) }))
	}
	q.active = slices.DeleteFunc(q.active, func(r *run) bool { return !h.review(r, m, now) })
	// A backlog of single segments is left to travel together, unless its status has to say why it waits.
	for q.waiting.Len() > 0 && len(q.active) < minActive && (q.size != single || q.waiting.Len() <= minActive || !q.canStart()) {
		h.startFirst(q, now)
	}
}

func (h *home) startFirst(q *queue, now *clock) *run {
	r := h.dequeue(q.first())
	if h.review(r, q.seen, now) {
		q.active = append(q.active, r)
	}
	return r
}

// offer returns the leases for one more slot, if the queue can use one.
func (h *home) offer(q *queue, now *clock) []*lease {
	runs := q.active
	if q.size == large {
		runs = slices.SortedStableFunc(slices.Values(runs), func(a, b *run) int {
			return cmp.Or(cmp.Compare(a.inFlight, b.inFlight), a.lentAt.Compare(b.lentAt))
		})
	}
	for _, r := range runs {
		if l := r.offer(now); l != nil {
			return []*lease{l}
		}
	}
	for q.waiting.Len() > 0 && len(q.active) < maxActive && q.canStart() && h.unsaved < maxUnsavedInAll {
		cell := q.placement.freestHealthy(q.placement.able, now)
		if cell == nil {
			break
		}
		if jobs := q.nextTogether(); len(jobs) > 1 {
			leases := make([]*lease, len(jobs))
			for i, job := range jobs {
				leases[i] = h.dequeue(job).startOn(cell.member, q.seen.Logic)
			}
			return leases
		}
		r := h.startFirst(q, now)
		if l := r.offer(now); l != nil {
			return []*lease{l}
		}
		if r.State == Running {
			break // it waits for a save, after which it will want the slot
		}
	}
	return nil
}

// nextTogether returns the first jobs, as many as can share a slot's time and a connection.
func (q *queue) nextTogether() (jobs []*Job) {
	// A queue is often short only because its jobs are still being submitted, so its leases stay worth their cost.
	most := min(maxDispatchJobs, max(q.timing.leaseSize(int64(q.waiting.Len()), q.placement.able), q.timing.within(leaseTarget/4)))
	first, bytes := q.first(), 0
	for e := q.waiting.Front(); e != nil && int64(len(jobs)) < most; e = e.Next() {
		job := e.Value.(*Job)
		if bytes += len(job.Payload); bytes > maxLeaseBytes || !job.travelsWith(first) {
			break
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// timing is a moving average of a segment's time.
type timing struct {
	usual time.Duration
	count int64
}

func (t *timing) add(took time.Duration) {
	t.count++
	t.usual += (took - t.usual) / time.Duration(min(t.count, 16))
}

// leaseSize starts at one segment and grows with what is known of their time.
// It shrinks again when few are left, so that all cells finish together.
func (t *timing) leaseSize(left int64, cells []*jobCell) int64 {
	slots := 1
	for _, c := range cells {
		slots += c.slots
	}
	return min(maxLeaseSegments, t.within(leaseTarget), left/int64(2*slots))
}

// within returns how many segments can be trusted to fit in a time.
func (t *timing) within(d time.Duration) int64 { return min(2*t.count, int64(d/max(t.usual, 1))) }
