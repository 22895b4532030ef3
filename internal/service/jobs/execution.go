package jobs

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

const (
	// maxLeaseTime is when a lease starts no more segments and hands the rest back. It keeps quick segments
	// from waiting behind a slow one, and gives other jobs the slot.
	maxLeaseTime = 250 * time.Millisecond
	// maxLeaseOutput of output end a lease early, which bounds what the home holds unsaved.
	maxLeaseOutput = 128 << 10
	// maxFaultText bounds each part of a segment's error, since the home rewrites it with every save.
	maxFaultText = 8 << 10
)

// execution is a worker's side of a lease: which segments are still to start, and what is still to report.
type execution struct {
	tell  func(*leaseReport) error
	lease *leaseRequest

	mu sync.Mutex
	// current is the segment that runs or is about to, and last the final one that may start.
	current, last int64
	// sent is the final one that the executor has been given and may yet start.
	sent     int64
	ending   bool   // it gives the executor no more
	series   series // the executor, if it is one
	deadline time.Time
	report   *leaseReport
	bytes    int
	finished bool
}

func newExecution(lease *leaseRequest, tell func(*leaseReport) error) *execution {
	return &execution{tell: sendingOutputs(tell), lease: lease, current: lease.First, last: lease.Last, report: &leaseReport{}}
}

// begin starts the execution's clock, and returns the function that stops it.
func (e *execution) begin(ctx context.Context) func() bool {
	e.deadline = time.Now().Add(maxLeaseTime)
	return time.AfterFunc(maxLeaseTime, func() {
		for more := true; more; more = e.handBack() && backoff.Sleep(ctx, maxLeaseTime) {
			e.recall(ctx)
		}
	}).Stop
}

// recall finds out which of the segments that were sent behind a slow one will never start.
func (e *execution) recall(ctx context.Context) {
	e.mu.Lock()
	series, several := e.series, !e.finished && e.sent > e.current
	e.ending = e.ending || several
	e.mu.Unlock()
	if !several {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxLeaseTime)
	defer cancel()
	if final, known := series.final(ctx); known {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.sent = min(e.sent, final)
	}
}

// handBack reports what has finished, and gives up what cannot have started. It says whether several segments are still in doubt.
func (e *execution) handBack() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.finished {
		return false
	}
	e.last = min(e.last, max(e.current, e.sent))
	_ = e.send() // if the home is gone, the lease has ended
	return e.sent > e.current
}

func (e *execution) opened(executor executor) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.report.Pure = executor.pure()
	e.series, _ = executor.(series)
	e.last -= e.current - executor.first()
	e.current = executor.first()
	if time.Now().After(e.deadline) {
		_ = e.send() // the clock has already rung, and the home still lacks Pure
	}
}

// next returns the segments to run now, of which there are none if last is below first.
func (e *execution) next() (first, last int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ending {
		e.last = min(e.last, e.current-1)
	}
	most := int64(1)
	if e.series != nil {
		most = e.series.width()
	}
	e.sent = min(e.last, e.current+most-1)
	return e.current, e.sent
}

// record notes the current segment's outcome. After a failure the rest go back, in case the cell is at fault.
func (e *execution) record(outcome *segmentOutcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.report.Outcomes = append(e.report.Outcomes, outcome)
	e.bytes += outcome.size()
	// The clock is read here too, because a process that was frozen may get here before its timer rings.
	if outcome.Fault != nil || e.lease.Each && outcome.Output == noRows || e.bytes >= maxLeaseOutput || time.Now().After(e.deadline) {
		e.ending, e.last = true, min(e.last, max(e.current, e.sent))
	}
	e.current++
}

// finish sends the last report. Only the current segment can be lost after it.
func (e *execution) finish(stopping bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.finished, e.last, e.report.Stopping = true, min(e.last, e.current), stopping
	return e.send()
}

func (e *execution) send() error {
	e.report.ReturnedFrom = e.last + 1
	err := e.tell(e.report)
	e.report.Outcomes = nil
	return err
}

// shorten returns a fault whose texts are of a size, and in a form, that the home can store.
func shorten(fault *grid.Fault) *grid.Fault {
	clean := func(text string) string {
		return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxFaultText)], "\x00", "\uFFFD"), "\uFFFD")
	}
	return &grid.Fault{
		Code: fault.GetCode(), Message: clean(fault.GetMessage()), Detail: clean(fault.GetDetail()),
		Hint: clean(fault.GetHint()), Context: clean(fault.GetContext()),
		Schema: fault.GetSchema(), Table: fault.GetTable(), Column: fault.GetColumn(), Constraint: fault.GetConstraint(), DataType: fault.GetDataType(),
	}
}
