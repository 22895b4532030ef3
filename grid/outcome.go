package grid

import (
	"errors"
	"time"
)

// Outcome is what became of a call on one cell. The numbers travel between cells.
type Outcome uint32

// The outcomes.
const (
	Pending     Outcome = iota // no answer yet
	OK                         // it ran, and its rows are complete
	Failed                     // it raised an error
	Unreachable                // it did not run
	Unknown                    // it may have run
	RolledBack                 // it ran, and was undone
	Skipped                    // it was not started, because the call had failed elsewhere
	Behind                     // it did not run, because the cell has other Logic
	Removed                    // it did not run, because it left the grid during the call, which goes on without it
)

var outcomeNames = [...]string{"pending", "ok", "error", "unreachable", "unknown", "rolled_back", "skipped", "behind", "removed"}

// String returns the outcome's name in SQL.
func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		return Unknown.String()
	}
	return outcomeNames[o]
}

// Fine reports whether the outcome leaves a call's answer complete.
func (o Outcome) Fine() bool { return o == OK || o == Removed }

// Absent reports whether the cell was out of the call's reach, as opposed to having refused the work.
func (o Outcome) Absent() bool { return o == Unreachable || o == Unknown || o == Behind }

// Report is one cell's outcome.
type Report struct {
	At      Coord
	Outcome Outcome
	Rows    uint64
	Took    time.Duration
	Fault   *Fault // why, unless the outcome is OK or follows from a failure elsewhere
}

// Undone is for a call that commits nothing: a cell that it stopped has rolled back, whether or not it has said so yet.
func (r *Report) Undone() {
	if r.Outcome == Unknown && r.Fault.GetCode() == CodeCancelled {
		r.Outcome, r.Fault = RolledBack, nil
	}
}

type endedError struct {
	outcome Outcome
	cause   error
}

func (e *endedError) Error() string { return e.cause.Error() }
func (e *endedError) Unwrap() error { return e.cause }

// Ended is a handler's error with an outcome other than [Failed].
func Ended(outcome Outcome, cause error) error { return &endedError{outcome, cause} }

// OutcomeOf returns the outcome that a handler's error stands for.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return OK
	}
	if ended, ok := errors.AsType[*endedError](err); ok {
		return ended.outcome
	}
	return Failed
}
