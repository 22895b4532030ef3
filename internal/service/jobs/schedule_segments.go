package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

const (
	// leaseTarget is how long a lease should last: enough to hide its cost, too short to hold up another job.
	leaseTarget = 100 * time.Millisecond
	// maxLeaseSegments and maxLeaseBytes bound a lease's segments and their payloads.
	maxLeaseSegments = 1000
	maxLeaseBytes    = 1 << 20
	// maxQueued stops new segments from starting while this many ranges wait for another attempt.
	maxQueued = 256
	// A segment is raced once it has run for raceAfter and for raceFactor times the usual.
	raceAfter  = time.Second
	raceFactor = 3
	// benefitOfDoubt is how long a segment that is out of attempts waits to see whether its cell fails others too.
	benefitOfDoubt = 2 * time.Second
)

// segmentSchedule schedules a job whose segments can run on any cell.
type segmentSchedule struct {
	*run
	// pending holds the ranges that were handed back or failed, in order, and leased those that run.
	pending, leased []*segmentRange
	timing          timing
	// pure says that the task has no side effects, so a segment may run twice at once.
	pure bool
}

func newSegmentSchedule(r *run) *segmentSchedule {
	s := &segmentSchedule{run: r}
	for _, open := range r.Open {
		p := &segmentRange{first: open.First, last: open.Last, history: resumedHistory(open)}
		if r.inherited && r.State == Running && open.State == Running { // a clean stop saves none as running
			on := &jobCell{member: &member{at: open.cell()}}
			s.charge(p, failure{on: on, fault: grid.Faultf(grid.CodeUnknown, "the job's home stopped abruptly while the segment ran"), lost: true})
		} else {
			s.enqueue(p)
		}
	}
	return s
}

func (s *segmentSchedule) enqueue(p *segmentRange) {
	if p.size() > 0 {
		i, _ := slices.BinarySearchFunc(s.pending, p, func(a, b *segmentRange) int { return cmp.Compare(a.first, b.first) })
		s.pending = slices.Insert(s.pending, i, p)
	}
}

func (s *segmentSchedule) hasFresh() bool { return s.HandedOut < s.Total && len(s.pending) < maxQueued }

func (s *segmentSchedule) offer(now *clock) *lease {
	cells := s.placement.candidates()
	untried := s.placement.freestHealthy(cells, now)
	for i, p := range s.pending {
		cell, n := untried, s.leaseSize()
		if p.attempts() > 0 {
			cell, n = s.cellForRetry(p, cells, now), 1
		}
		if cell != nil {
			front := p.cut(n)
			if p.size() == 0 {
				s.pending = slices.Delete(s.pending, i, i+1)
			}
			return s.lend(front, cell)
		}
	}
	if untried != nil && s.hasFresh() {
		fresh := &segmentRange{first: s.HandedOut + 1, last: s.HandedOut + min(s.leaseSize(), s.Total-s.HandedOut)}
		s.HandedOut = fresh.last
		return s.lend(fresh, untried)
	}
	return s.race(cells, now)
}

func (s *segmentSchedule) lend(p *segmentRange, cell *jobCell) *lease {
	l := &lease{run: s.run, cell: cell, segments: p, first: p.first, last: p.last}
	if p.leases = append(p.leases, l); len(p.leases) == 1 {
		s.leased = append(s.leased, p)
	}
	return l
}

func (s *segmentSchedule) leaseSize() int64 {
	size := s.timing.leaseSize(s.Total-s.Done, s.placement.able)
	if s.Kind == KindMap {
		size = min(size, int64(maxLeaseBytes/(1+s.LargestItem+len(s.Payload))))
	}
	return max(size, 1)
}

// cellForRetry returns a free cell among the fittest. The segment waits for one of those rather than take a worse.
func (s *segmentSchedule) cellForRetry(p *segmentRange, cells []*jobCell, now *clock) *jobCell {
	if s.exhausted(p) || !now.reached(p.due) {
		return nil
	}
	best := 0
	for _, c := range cells {
		best = max(best, p.fitness(c))
	}
	return freest(cells, now, func(c *jobCell) bool { return p.fitness(c) == best })
}

// race gives a straggler to an idle cell as well. The first result wins.
func (s *segmentSchedule) race(cells []*jobCell, now *clock) *lease {
	if !s.pure || s.timing.count == 0 || s.hasFresh() {
		return nil
	}
	idle := freest(cells, now, func(c *jobCell) bool { return c.leases == 0 && !c.refused && !c.suspect() })
	if idle == nil {
		return nil
	}
	for _, p := range s.leased {
		if !p.raced && p.size() == 1 && now.reached(p.leases[0].started.Add(max(raceAfter, raceFactor*s.timing.usual))) {
			p.raced = true
			return s.lend(p, idle)
		}
	}
	return nil
}

func (s *segmentSchedule) report(l *lease, report *leaseReport, now time.Time) {
	s.pure = s.pure || report.Pure
	for _, outcome := range report.Outcomes {
		p := l.segments
		if p == nil || p.size() == 0 || outcome.Segment != p.first {
			continue // the race is over
		}
		if fault := outcome.Fault; fault != nil {
			l.cell.failed(p.first, now)
			s.fail(l, 1, failure{on: l.cell, fault: fault, at: now})
			continue
		}
		l.cell.succeeded()
		s.timing.add(outcome.Took)
		s.Done++
		s.keep(Result{Segment: p.first, Cell: l.cell.at, Attempts: p.attempts() + 1, LastError: p.lastError, Output: outcome.Output, Long: outcome.Long})
		p.first++
		for _, rival := range p.leases {
			if rival != l {
				rival.abandon()
			}
		}
	}
	if p, from := l.segments, report.ReturnedFrom; p != nil && len(p.leases) == 1 && p.first <= from && from <= p.last {
		s.enqueue(&segmentRange{first: from, last: p.last, history: p.history})
		p.last = from - 1
	}
}

// fail charges an attempt to the lease's next n segments, unless a rival is still running them.
func (s *segmentSchedule) fail(l *lease, n int64, f failure) {
	if len(l.segments.leases) > 1 {
		s.release(l)
		return
	}
	s.charge(l.segments.cut(n), f)
}

// charge queues a range whose attempt has failed.
func (s *segmentSchedule) charge(p *segmentRange, f failure) {
	p.add(f)
	s.LastError = describeFailure("segment", p.first, f)
	s.enqueue(p)
}

func (s *segmentSchedule) end(l *lease, lost *grid.Fault, now time.Time) {
	if p := l.segments; p != nil && lost != nil && p.size() > 0 {
		s.fail(l, p.size(), failure{on: l.cell, fault: lost, lost: true, at: now})
	}
	if l.segments != nil {
		s.release(l)
	}
}

// release parts a lease from its range, and queues what is left of the range if nobody else runs it.
func (s *segmentSchedule) release(l *lease) {
	p := l.segments
	l.segments = nil
	if p.leases = slices.DeleteFunc(p.leases, func(other *lease) bool { return other == l }); len(p.leases) == 0 {
		s.leased = slices.DeleteFunc(s.leased, func(other *segmentRange) bool { return other == p })
		p.raced = false
		s.enqueue(p)
	}
}

func (s *segmentSchedule) review(now *clock) {
	if s.Done == s.Total {
		s.finish(Done, nil)
	}
	for _, p := range s.pending {
		if s.exhausted(p) && !s.inDoubt(p, now) {
			s.finish(Failed, outOfAttempts("segment", p.first, &p.history))
			return
		}
	}
}

// exhausted says that a range has no attempt left.
// Errors on a cell that fails everything do not count, as long as another cell shows that the task can succeed.
func (s *segmentSchedule) exhausted(p *segmentRange) bool {
	if len(p.failures) == 0 {
		return false
	}
	charged := p.attempts()
	if slices.ContainsFunc(s.placement.able, func(c *jobCell) bool { return c.proven }) {
		for _, f := range p.failures {
			if !f.lost && !f.on.proven && f.on.suspect() {
				charged--
			}
		}
	}
	return charged >= s.Attempts
}

// inDoubt says that work in progress may yet put one of the range's errors down to its cell.
func (s *segmentSchedule) inDoubt(p *segmentRange, now *clock) bool {
	willReport := func(c *jobCell) bool { return !c.suspect() && (c.inFlight > 0 || s.hasFresh()) }
	noneProven := !slices.ContainsFunc(s.placement.able, func(c *jobCell) bool { return c.proven })
	return len(s.placement.able) > 1 && slices.ContainsFunc(p.failures, func(f failure) bool {
		switch {
		case f.lost || f.on.proven:
			return false
		case f.on.suspect():
			return noneProven && slices.ContainsFunc(s.placement.able, willReport)
		default:
			return willReport(f.on) && !now.reached(f.at.Add(benefitOfDoubt))
		}
	})
}

func (s *segmentSchedule) describe(progress *Progress) {
	progress.DoneThrough = s.HandedOut
	for _, p := range slices.Concat(s.pending, s.leased) {
		if p.size() == 0 {
			continue
		}
		var l *lease
		if len(p.leases) > 0 {
			l = p.leases[0]
		}
		open := p.open(p.first, p.last, l)
		if s.State == Failed && l == nil && s.exhausted(p) {
			open.State = Failed
		}
		progress.Open = append(progress.Open, open)
		progress.DoneThrough = min(progress.DoneThrough, p.first-1)
	}
}
