package jobs

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	// saveInterval is the least time between two saves, so that each commit carries many results.
	saveInterval = 20 * time.Millisecond
	// fewJobs is up to how many jobs a new one, or the end of one, is worth a save to itself.
	fewJobs = 32
	// storeRetry is the wait after the store has failed.
	storeRetry = time.Second
	// stopTimeout bounds each step of a clean stop.
	stopTimeout = 2 * time.Second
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
			wake(h.completerDue)
		}
		select {
		case <-h.ctx.Done():
			return
		case <-hurry:
		case <-time.After(rest):
		}
	}
}

// look has the home search the store for jobs that it does not know yet.
func (h *home) look() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mayLack = true
	h.looks.Add(1)
	wake(h.completerDue)
	if len(h.order) <= fewJobs {
		wake(h.hurry)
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

// sync saves what has changed and loads what is new. While it fails, no more segments are lent.
func (h *home) sync(ctx context.Context) error {
	err := h.save()
	if err == nil {
		err = h.load(ctx)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil && !h.stalled && ctx.Err() == nil && len(h.runs) > 0 {
		h.log.Warn("jobs are paused until their progress can be saved", "error", err)
	}
	if h.stalled = err != nil; h.stalled {
		wake(h.completerDue)
	}
	wake(h.schedulerDue)
	return err
}

func (h *home) load(ctx context.Context) error {
	h.mu.Lock()
	mayLack := h.mayLack
	var known []uuid.UUID
	if mayLack {
		h.mayLack, known = false, slices.Collect(maps.Keys(h.runs))
	}
	h.mu.Unlock()
	if !mayLack {
		return nil
	}
	jobs, err := h.store.Active(ctx, known)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.mayLack = h.mayLack || err != nil
	for _, job := range jobs {
		r := newRun(h.ctx, job, !h.loaded)
		h.runs[job.ID], h.order = r, append(h.order, r)
	}
	h.loaded = h.loaded || err == nil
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
	h.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	stale, err := h.store.Save(h.saves, changes)
	if err != nil {
		return err
	}

	var ended []uuid.UUID
	h.mu.Lock()
	for _, change := range changes {
		r := h.runs[change.ID]
		r.saving, r.savedVersion = nil, change.LogicVersion
		r.Revision++
		switch {
		case slices.Contains(stale, r.ID):
			// A save whose answer was lost had committed after all, or the database went back in time.
			// Either way the store is right, so the job starts again from there.
			h.forget(r)
			h.mayLack = true
		case change.State.ended():
			h.forget(r)
			ended = append(ended, r.ID)
		}
	}
	h.mu.Unlock()
	if len(ended) > 0 {
		h.announce(ended)
	}
	return nil
}

func (h *home) forget(r *run) {
	r.finish(Cancelled, nil) // stops its leases, and is not saved
	r.forgotten = true
	delete(h.runs, r.ID)
	close(r.gone)
}

// find returns a job's run, or nil if the job is not active. The caller holds the store's lock.
func (h *home) find(ctx context.Context, id uuid.UUID) (*run, error) {
	h.mu.Lock()
	r := h.runs[id]
	h.mayLack = h.mayLack || r == nil // the notice of a new job may still be on its way
	h.mu.Unlock()
	if r != nil {
		return r, nil
	}
	err := h.sync(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runs[id], err
}

// cancel stops a job, and returns once that is saved. A job that has ended stays as it is.
func (h *home) cancel(ctx context.Context, id uuid.UUID) error {
	return h.withStore(ctx, func(ctx context.Context) error {
		for {
			r, err := h.find(ctx, id)
			if r == nil || err != nil {
				return err
			}
			h.mu.Lock()
			r.finish(Cancelled, nil)
			h.mu.Unlock()
			if err := h.sync(ctx); err != nil {
				return err
			}
		}
	})
}

// wait returns once the store has no such job waiting or running.
func (h *home) wait(ctx context.Context, id uuid.UUID) error {
	for {
		var r *run
		err := h.withStore(ctx, func(ctx context.Context) (err error) {
			r, err = h.find(ctx, id)
			return err
		})
		if r == nil || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.gone:
		}
	}
}

// close ends every lease, at no cost in attempts, and saves the results that have come in.
func (h *home) close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	defer h.stopSaves()
	defer time.AfterFunc(2*stopTimeout, h.stopSaves).Stop() // for the save under way, and the last
	h.goroutines.Wait()
	// The first save may only repeat one that failed.
	for range 2 {
		if err := h.withStore(h.saves, func(context.Context) error { return h.save() }); err != nil {
			h.log.Warn("the last results of jobs were not saved; those segments will run again", "error", err)
			return
		}
	}
}
