package jobs

import (
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
)

// revoke fails the jobs of callers who have lost their rights on the home's server, since a job can outlast its submitter by days.
func (h *home) revoke(lost []caller.Identity) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, waiting := range h.waiting {
		if job := waiting.Value.(*Job); slices.Contains(lost, job.submitter()) {
			h.dequeue(job)
		}
	}
	for _, r := range h.runs {
		if slices.Contains(lost, r.submitter()) && !r.State.ended() {
			r.finish(Failed, grid.Faultf(grid.CodeForbidden, "role %q has lost the rights that it submitted the job with", r.SubmittedBy).
				WithHint("An admin can resume the job with job_retry."))
			backoff.Wake(h.schedulerDue)
			backoff.Wake(h.completerDue)
		}
	}
}
