package postgres

import "sync/atomic"

// Health says whether a server or a database can be used. It cannot until it has been told so.
type Health struct{ problem atomic.Pointer[string] }

// Problem says why it cannot be used now, or is empty.
func (h *Health) Problem() string {
	if problem := h.problem.Load(); problem != nil {
		return *problem
	}
	return "its process is starting"
}

// Available returns the error of work that cannot start, if there is a problem.
func (h *Health) Available() error {
	if problem := h.Problem(); problem != "" {
		return NotRun(problem)
	}
	return nil
}

// SetProblem takes what [Health.Problem] is to say, and tells a listener, which may be nil.
func (h *Health) SetProblem(problem string, listener func(string)) {
	if h.problem.Store(&problem); listener != nil {
		listener(problem)
	}
}
