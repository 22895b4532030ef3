package jobs

import (
	"context"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
)

// batchWriter is the executor of a KindEach lease. A removed home can be the last to hear of its removal, so its leases
// may outlast the job's rows. They would then add rows that nobody deletes, or find none and start again from batch 1.
type batchWriter struct {
	executor
	batches *batches
	job     uuid.UUID
	stopped atomic.Bool
	closed  chan struct{}
}

// noting returns an opener that first notes the jobs which are about to add rows.
func (b *batches) noting(open opener) opener {
	return func(ctx context.Context, lease *leaseRequest) (executor, error) {
		id, err := uuid.Parse(lease.Job)
		if !lease.Each || err != nil {
			return open(ctx, lease)
		}
		w := &batchWriter{batches: b, job: id, closed: make(chan struct{})}
		if !b.admit(w) {
			return nil, errNotNow
		}
		if err = b.refuseForgotten(ctx, id); err == nil {
			w.executor, err = open(ctx, lease)
		}
		if err != nil {
			w.leave()
			return nil, err
		}
		return w, nil
	}
}

// refuseForgotten keeps a home that has gone back in time from starting a deleted job again at batch 1.
func (b *batches) refuseForgotten(ctx context.Context, job uuid.UUID) error {
	switch found, err := selectIDs(ctx, b.db, `SELECT job FROM narugn.job_forgotten WHERE job = $1`, job); {
	case err != nil:
		return errNotNow
	case len(found) > 0:
		return grid.Faultf(grid.CodeNotReady, "the job has been deleted since its home's backup was taken, so this cell no longer knows which of its batches ran").
			WithHint("Submit a new job for what is left.")
	}
	return nil
}

// admit notes a writer, unless its job's home is not on the map.
func (b *batches) admit(w *batchWriter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	m, home := b.node.Map(), markOf(w.job) // under the lock, so that the sweep after a removal sees the job
	if at, known := b.homes[home]; !known || m.At(at) == nil {
		if at, known = homesOf(m)[home]; !known {
			return false
		}
		b.homes[home] = at
	}
	if _, known := b.jobs[w.job]; !known {
		b.jobs[w.job] = contact{}
	}
	b.writers[w] = struct{}{}
	return true
}

// stopWriters returns once the job's leases can add no more rows.
func (b *batches) stopWriters(ctx context.Context, job uuid.UUID) error {
	var stopping []*batchWriter
	b.mu.Lock()
	for w := range b.writers {
		if w.job == job {
			w.stopped.Store(true)
			stopping = append(stopping, w)
		}
	}
	b.mu.Unlock()
	for _, w := range stopping {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.closed:
		}
	}
	return nil
}

func (w *batchWriter) run(ctx context.Context, segment, lo, hi int64, payload string) (spill.Text, error) {
	if w.stopped.Load() {
		return spill.Text{}, errNotNow
	}
	return w.executor.run(ctx, segment, lo, hi, payload)
}

func (w *batchWriter) close() {
	w.executor.close()
	w.leave()
}

func (w *batchWriter) leave() {
	w.batches.mu.Lock()
	defer w.batches.mu.Unlock()
	delete(w.batches.writers, w)
	close(w.closed)
}
