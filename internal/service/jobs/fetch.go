package jobs

import (
	"context"

	"github.com/google/uuid"

	"github.com/narugn/narugn/internal/base/backoff"
)

// look has the home fetch the jobs that have been submitted or retried since it last did.
func (h *home) look() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mayLack = true
	h.looks.Add(1)
	backoff.Wake(h.completerDue)
	h.hurryIfFew()
}

// lookAgain has the home fetch every active job, since its database may have been restored or have failed over.
func (h *home) lookAgain() {
	h.mu.Lock()
	h.doubted = true
	h.mu.Unlock()
	h.look()
}

// fetch queues the jobs that the home lacks. The caller holds the store's lock, so no job ends in the store meanwhile.
func (h *home) fetch(ctx context.Context) error {
	h.mu.Lock()
	if h.doubted {
		h.fetched = ""
	}
	mayLack, after := h.mayLack, h.fetched
	h.mayLack, h.doubted = false, false
	h.mu.Unlock()
	if !mayLack {
		return nil
	}
	jobs, next, err := h.store.Active(ctx, after)

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.mayLack = true
		return err
	}
	if after == "" {
		h.dropWaitingBut(jobs)
	}
	var added []*Job
	for _, job := range jobs {
		if !h.has(job.ID) {
			job.inherited = !h.loaded
			h.enqueue(job)
			added = append(added, job)
		}
	}
	h.logTaken(added)
	h.fetched, h.loaded = next, true
	return nil
}

// logTaken writes one line for each run of jobs that are alike.
func (h *home) logTaken(jobs []*Job) {
	for first, i := 0, 1; i <= len(jobs); i++ {
		if j := jobs[first]; i == len(jobs) || jobs[i].SubmittedBy != j.SubmittedBy || jobs[i].Task != j.Task || jobs[i].Target != j.Target {
			h.log.Info("change", "job", j.ID, "jobs", i-first, "role", j.SubmittedBy, "kind", "job", "target", j.Target, "task", j.Task)
			first = i
		}
	}
}

// dropWaitingBut forgets the waiting jobs that the store no longer has.
func (h *home) dropWaitingBut(stored []*Job) {
	kept := make(map[uuid.UUID]bool, len(stored))
	for _, job := range stored {
		kept[job.ID] = true
	}
	for id, waiting := range h.waiting {
		if !kept[id] {
			h.forget(h.dequeue(waiting.Value.(*Job)))
		}
	}
}
