package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/rpc"
)

// A lease that its home ends loses the results that the worker has yet to report, and those segments run again.
// So in a clean stop it is the workers that end the leases, each with a last report.

const (
	// stopGrace is how long a segment that is running has to finish.
	stopGrace = 2 * time.Second
	// stopTimeout bounds each step after that.
	stopTimeout = 2 * time.Second
)

// stopCleanly ends both parts of a cell, so that every segment that has finished is saved by its home.
func stopCleanly(h *home, w *worker) {
	var closing sync.WaitGroup
	closing.Go(w.close)
	h.drain()
	closing.Wait()
	h.close()
}

// drain lends no more, and waits for the workers to end the leases that they hold.
func (h *home) drain() {
	h.mu.Lock()
	h.draining = true
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(h.ctx, stopGrace+stopTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var askedAt time.Time
	for range (backoff.Policy{First: time.Millisecond, Longest: 20 * time.Millisecond}).Tries(ctx) {
		cells := h.workers()
		if len(cells) == 0 {
			break
		}
		if time.Since(askedAt) >= maxLeaseTime { // again, since the request can overtake a lease
			askedAt = time.Now()
			asking.Go(func() { windDownOp.Ask(ctx, h.node, cells, h.key) })
		}
	}
	cancel()
	asking.Wait()
	h.round() // ends the jobs that the last reports have decided
}

// workers returns the cells that hold a lease.
func (h *home) workers() (cells []grid.Coord) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for at, m := range h.members {
		if m.leases > 0 {
			cells = append(cells, at)
		}
	}
	return cells
}

// close ends any lease that is left, at no cost in attempts, and saves the results that have come in.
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

// serveWindDown winds down the leases of a home that is stopping.
func (w *worker) serveWindDown(_ context.Context, _ *grid.Task, home uuid.UUID) (rpc.None, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for e, interrupt := range w.executions {
		if e.lease.Home == home {
			e.windDown(interrupt)
		}
	}
	return rpc.None{}, nil
}

// close winds down every lease, and returns when their homes have the last reports.
func (w *worker) close() {
	w.node.Publish(func(r *wire.Record) { r.Slots = 0 })
	w.mu.Lock()
	w.stopping = true
	for e, interrupt := range w.executions {
		e.windDown(interrupt)
	}
	w.mu.Unlock()
	w.serving.Wait()
}

// windDown starts no more segments, and interrupts the one that is running if it outlasts the grace.
func (e *execution) windDown(interrupt context.CancelFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ending = true
	time.AfterFunc(stopGrace, interrupt)
}
