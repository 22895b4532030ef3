package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/internal/base/backoff"
)

const (
	// saveInterval is the least time between two saves, so that each commit carries many results.
	saveInterval = 20 * time.Millisecond
	// fewJobs is up to how many jobs a new one, or the end of one, is worth a save to itself.
	fewJobs = 32
	// storeRetry is the wait after the store has failed.
	storeRetry = time.Second
)

// runCompleter keeps memory and the store in step. It does nothing while no job runs.
func (h *home) runCompleter() {
	for {
		select {
		case <-h.ctx.Done():
			return
		case <-h.completerDue:
		}
		rest, hurry := saveInterval, h.hurry
		if err := h.withStore(h.ctx, h.sync); err != nil {
			rest, hurry = storeRetry, nil
			backoff.Wake(h.completerDue)
		}
		select {
		case <-h.ctx.Done():
			return
		case <-hurry:
		case <-time.After(rest):
		}
	}
}

func (h *home) hurryIfFew() {
	if len(h.runs)+len(h.waiting) <= fewJobs {
		backoff.Wake(h.hurry)
	}
}

func (h *home) withStore(ctx context.Context, work func(context.Context) error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case h.storeLock <- struct{}{}:
	}
	defer func() { <-h.storeLock }()
	return work(ctx)
}

// sync saves what has changed and fetches what is new. While it fails, no more segments are lent.
func (h *home) sync(ctx context.Context) error {
	err := h.save()
	if err == nil {
		err = h.fetch(ctx)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil && !h.stalled && ctx.Err() == nil && len(h.runs)+len(h.waiting) > 0 {
		h.log.Warn("jobs are paused until their progress can be saved", "error", err)
	}
	if h.stalled = err != nil; h.stalled {
		backoff.Wake(h.completerDue)
	}
	backoff.Wake(h.schedulerDue)
	return err
}

func (h *home) save() error {
	var changes []*Change
	h.mu.Lock()
	for _, r := range h.runs {
		if change := r.change(); change != nil {
			changes = append(changes, change)
		}
	}
	bytes := h.unsaved
	if len(changes) == 0 {
		h.unsaved = 0
		h.mu.Unlock()
		return nil
	}
	h.mu.Unlock()
	stale, err := h.store.Save(h.saves, changes)
	if err != nil {
		return err
	}

	freeOutputs(changes)
	ended := false
	h.mu.Lock()
	h.unsaved -= bytes
	for _, change := range changes {
		r := h.runs[change.ID]
		r.saving, r.savedVersion = nil, change.LogicVersion
		r.Revision++
		switch {
		case stale[r.ID]:
			// A save whose answer was lost had committed after all, or the database went back in time.
			// Either way the store is right, so the job starts again from there.
			h.forget(r)
			h.mayLack, h.doubted = true, true
		case change.State.ended():
			h.forget(r)
			ended = true
		}
	}
	h.mu.Unlock()
	if ended {
		h.onEnded()
	}
	return nil
}

func (h *home) forget(r *run) {
	r.finish(Cancelled, nil) // stops its leases, and is not saved
	delete(h.runs, r.ID)
	if gone := h.gone[r.ID]; gone != nil {
		close(gone)
		delete(h.gone, r.ID)
	}
}

func (h *home) has(id uuid.UUID) bool { return h.runs[id] != nil || h.waiting[id] != nil }

// catchUp makes sure that the home has those of the jobs that are active. The caller holds the store's lock.
func (h *home) catchUp(ctx context.Context, ids ...uuid.UUID) error {
	h.mu.Lock()
	lacks := slices.ContainsFunc(ids, func(id uuid.UUID) bool { return !h.has(id) })
	h.mayLack = h.mayLack || lacks // the notice of a new job may still be on its way
	h.mu.Unlock()
	if !lacks {
		return nil
	}
	return h.sync(ctx)
}

// cancel stops jobs, and returns once that is saved. A job that has ended stays as it is.
func (h *home) cancel(ctx context.Context, ids ...uuid.UUID) error {
	shared := map[*dispatch]bool{}
	err := h.withStore(ctx, func(ctx context.Context) (err error) {
		for err = h.catchUp(ctx, ids...); err == nil && h.cancelInMemory(ids, shared); {
			err = h.sync(ctx)
		}
		return err
	})
	// A job that travels with others could still start, until its cell hands back what it has not begun.
	ctx, stop := context.WithTimeout(ctx, slotTimeout+maxLeaseTime)
	defer stop()
	for d := range shared {
		select {
		case <-ctx.Done():
		case <-d.ended:
		}
	}
	return err
}

// cancelInMemory reports whether the home had any of the jobs, and notes the dispatches that they share with others.
func (h *home) cancelInMemory(ids []uuid.UUID, shared map[*dispatch]bool) (found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		if waiting := h.waiting[id]; waiting != nil {
			h.dequeue(waiting.Value.(*Job))
		}
		if r := h.runs[id]; r != nil {
			found = true
			if r.finish(Cancelled, nil); r.lease != nil && r.lease.dispatch != nil && r.lease.dispatch.shared() {
				shared[r.lease.dispatch] = true
			}
		}
	}
	backoff.Wake(h.schedulerDue)
	return found
}

// wait returns once the store has no such job waiting or running.
func (h *home) wait(ctx context.Context, id uuid.UUID) error {
	for {
		var gone chan struct{}
		err := h.withStore(ctx, func(ctx context.Context) error {
			err := h.catchUp(ctx, id)
			h.mu.Lock()
			defer h.mu.Unlock()
			if h.has(id) && h.gone[id] == nil {
				h.gone[id] = make(chan struct{})
			}
			gone = h.gone[id]
			return err
		})
		if gone == nil || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-gone:
		}
	}
}
