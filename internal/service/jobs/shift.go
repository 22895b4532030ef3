package jobs

import (
	"strings"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
)

const (
	// shiftLength is when a lease starts no more segments and hands the rest back. It keeps quick segments
	// from waiting behind a slow one, and gives other jobs their turn at the slot.
	shiftLength = 250 * time.Millisecond
	// shiftBytes of output end a lease early, which bounds what the home holds unsaved.
	shiftBytes = 128 << 10
	// maxFaultText bounds each part of a segment's error, since the home rewrites it with every save.
	maxFaultText = 8 << 10
)

// shift is a worker's side of a lease: which segments are still to start, and what is still to report.
type shift struct {
	tell  func(*leaseReport) error
	lease *leaseRequest

	mu sync.Mutex
	// current is the segment that runs or is about to, and last the final one that may start.
	current, last int64
	deadline      time.Time
	report        *leaseReport
	bytes         int
	finished      bool
}

func newShift(lease *leaseRequest, tell func(*leaseReport) error) *shift {
	return &shift{tell: tell, lease: lease, current: lease.First, last: lease.Last, report: &leaseReport{}}
}

// begin starts the shift's clock, and returns the function that stops it.
func (s *shift) begin() func() bool {
	s.deadline = time.Now().Add(shiftLength)
	return time.AfterFunc(shiftLength, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.finished {
			s.last = min(s.last, s.current)
			_ = s.send() // if the home is gone, the lease has ended
		}
	}).Stop
}

func (s *shift) opened(session session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Pure = session.pure()
	s.last -= s.current - session.first()
	s.current = session.first()
	if time.Now().After(s.deadline) {
		_ = s.send() // the clock has already rung, and the home still lacks Pure
	}
}

func (s *shift) next() (segment int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.current <= s.last
}

// record notes the current segment's outcome. After a failure the rest go back, in case the cell is at fault.
func (s *shift) record(outcome *segmentOutcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Outcomes = append(s.report.Outcomes, outcome)
	s.bytes += len(outcome.Output)
	// The clock is read here too, because a process that was frozen may get here before its timer rings.
	if outcome.Fault != nil || s.lease.Each && outcome.Output == noRows || s.bytes >= shiftBytes || time.Now().After(s.deadline) {
		s.last = s.current
	}
	s.current++
}

// finish sends the last report. Only the current segment can be lost after it.
func (s *shift) finish(stopping bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished, s.last, s.report.Stopping = true, min(s.last, s.current), stopping
	return s.send()
}

func (s *shift) send() error {
	s.report.ReturnedFrom = s.last + 1
	err := s.tell(s.report)
	s.report.Outcomes = nil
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
