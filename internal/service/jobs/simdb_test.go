package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/base/spill"
)

// simDatabase is what a cell's database holds for jobs. It outlives the cell's processes.
type simDatabase struct {
	// failing refuses everything, and loseAnswer makes the next save commit and then report an error.
	failing, loseAnswer atomic.Bool
	// lacksItems has lost the items of every KindMap job.
	lacksItems atomic.Bool
	updates    atomic.Int64 // of a job's row

	mu        sync.Mutex
	jobs      map[uuid.UUID]Job
	submitted []uuid.UUID
	endedAt   map[uuid.UUID]time.Time
	results   map[uuid.UUID][]Result
	// batches holds the outputs of each job's committed batches, from the first on.
	batches map[string][]string
}

func newSimDatabase() *simDatabase {
	return &simDatabase{jobs: map[uuid.UUID]Job{}, endedAt: map[uuid.UUID]time.Time{}, results: map[uuid.UUID][]Result{}, batches: map[string][]string{}}
}

func (d *simDatabase) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *simDatabase) resultsOf(id uuid.UUID) []Result {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(slices.Values(d.results[id]), func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Segment, b.Segment), a.Cell.Compare(b.Cell))
	})
}

// simLogin is one process's way into its database.
type simLogin struct {
	*simDatabase
	grid *simGrid
	at   grid.Coord
	dead atomic.Bool
}

var errSimDown = errors.New("the database is down")

// transaction takes a millisecond to reach the database, and runs work there.
func (l *simLogin) transaction(work func()) error {
	time.Sleep(time.Millisecond)
	if l.dead.Load() || l.failing.Load() {
		return errSimDown
	}
	l.update(work)
	return nil
}

// Active takes the number of jobs submitted for a watermark.
func (l *simLogin) Active(_ context.Context, after Watermark) (active []*Job, next Watermark, err error) {
	from, _ := strconv.Atoi(string(after))
	err = l.transaction(func() {
		for _, id := range l.submitted[from:] {
			if job := l.jobs[id]; !job.State.ended() {
				job.Open = slices.Clone(job.Open)
				active = append(active, &job)
			}
		}
		next = Watermark(strconv.Itoa(len(l.submitted)))
	})
	return active, next, err
}

func (l *simLogin) Save(ctx context.Context, changes []*Change) (stale map[uuid.UUID]bool, err error) {
	stale = map[uuid.UUID]bool{}
	err = l.transaction(func() {
		for _, change := range changes {
			job := l.jobs[change.ID]
			if job.Revision != change.Revision {
				stale[job.ID] = true
				continue
			}
			job.Progress = change.Progress
			job.Revision++
			l.updates.Add(1)
			l.jobs[job.ID] = job
			if job.State.ended() {
				l.endedAt[job.ID] = time.Now()
			}
			for _, fresh := range change.Results {
				if job.Kind == KindEach {
					l.results[job.ID] = slices.DeleteFunc(l.results[job.ID], func(old Result) bool {
						return old.Cell == fresh.Cell && old.Segment >= fresh.Segment
					})
				}
				l.results[job.ID] = append(l.results[job.ID], fresh)
			}
		}
	})
	if !backoff.Sleep(ctx, time.Millisecond) || l.loseAnswer.Swap(false) { // the answer takes as long again
		return nil, errSimDown
	}
	return stale, err
}

func (l *simLogin) Payloads(_ context.Context, _ uuid.UUID, first, last int64) (payloads []string, err error) {
	if l.lacksItems.Load() {
		return nil, unreadableError{errDivision}
	}
	err = l.transaction(func() {
		for segment := first; segment <= last; segment++ {
			payloads = append(payloads, fmt.Sprintf("{item%d}", segment))
		}
	})
	return payloads, err
}

func (l *simLogin) open(_ context.Context, lease *leaseRequest) (executor, error) {
	s := &simExecutor{simLogin: l, lease: lease, start: lease.First}
	err := l.transaction(func() {
		if lease.Each {
			s.start = min(s.start, int64(len(l.batches[lease.Job]))+1)
		}
	})
	if err != nil {
		return nil, errNotNow
	}
	return s, nil
}

type simExecutor struct {
	*simLogin
	lease *leaseRequest
	start int64
}

func (s *simExecutor) pure() bool { return s.grid.pure }

func (s *simExecutor) first() int64 { return s.start }

func (*simExecutor) close() {}

func (s *simExecutor) run(ctx context.Context, segment, lo, hi int64, payload string) (spill.Text, error) {
	output, err := s.output(ctx, segment, lo, hi, payload)
	return spill.Text{Short: output}, err
}

func (s *simExecutor) output(ctx context.Context, segment, lo, hi int64, payload string) (output string, err error) {
	id := s.lease.Job
	s.update(func() {
		if stored := s.batches[id]; segment <= int64(len(stored)) {
			output = stored[segment-1]
		}
	})
	if output != "" {
		return output, nil
	}
	if output, err = s.grid.task(ctx, s.at, lo, hi, payload); err != nil {
		return "", err
	}
	if s.dead.Load() || s.failing.Load() {
		return "", grid.Ended(grid.Unknown, errSimDown)
	}
	if s.lease.Each {
		s.update(func() {
			if int64(len(s.batches[id])) == segment-1 {
				s.batches[id] = append(s.batches[id], output)
			} else {
				output, err = "", errNotNow
			}
		})
	}
	return output, err
}
