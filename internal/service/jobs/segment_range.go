package jobs

import (
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// segmentRange is a run of unfinished segments that share one history.
type segmentRange struct {
	first, last int64
	history
	// leases holds one lease while the range runs, two while it is raced, and none while it is queued.
	leases []*lease
	raced  bool
}

func (p *segmentRange) size() int64 { return p.last - p.first + 1 }

// cut removes up to n segments from the front and returns them.
func (p *segmentRange) cut(n int64) *segmentRange {
	front := &segmentRange{first: p.first, last: p.first + min(n, p.size()) - 1, history: p.history}
	p.first = front.last + 1
	return front
}

// history is a segment's attempts so far. It is a value: ranges that are cut from one another share nothing.
type history struct {
	// earlier counts the attempts made before the home last started.
	earlier   int
	failures  []failure
	lastError string
	due       time.Time
}

// failure is an attempt that ended badly.
type failure struct {
	on    *jobCell
	fault *grid.Fault
	// lost tells a cell that vanished from one that answered with an error.
	lost bool
	at   time.Time
}

func (h *history) attempts() int { return h.earlier + len(h.failures) }

func (h *history) add(f failure) {
	h.failures = append(slices.Clip(h.failures), f)
	h.lastError = f.fault.GetMessage()
	if !f.lost {
		h.due = f.at.Add(retries.After(h.attempts()))
	}
}

func (h *history) failedOn(cell *jobCell) bool {
	return slices.ContainsFunc(h.failures, func(f failure) bool { return f.on.at == cell.at })
}

// fitness ranks the cells for another attempt: healthy ones first, then those that have ever succeeded,
// and among equals those that have not yet failed this segment.
func (h *history) fitness(cell *jobCell) int {
	rank := 0
	if !cell.suspect() {
		rank = 4
	} else if cell.proven {
		rank = 2
	}
	if !h.failedOn(cell) {
		rank++
	}
	return rank
}

// open describes segments with this history that wait, or that run under the lease.
func (h *history) open(first, last int64, l *lease) OpenSegments {
	open := OpenSegments{First: first, Last: last, State: Waiting, Attempts: h.attempts(), Error: h.lastError}
	if l != nil {
		open.State = Running
		return open.on(l.cell.at)
	}
	if len(h.failures) > 0 {
		return open.on(h.failures[len(h.failures)-1].on.at)
	}
	return open
}

func resumedHistory(open OpenSegments) history {
	return history{earlier: open.Attempts, lastError: open.Error}
}
