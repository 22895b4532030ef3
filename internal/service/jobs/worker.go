package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/semaphore"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/service/jobs/task"
)

// slotTimeout is how long a lease waits for a slot that another home's job holds, before it goes to try elsewhere.
const slotTimeout = 500 * time.Millisecond

// errNotNow hands a lease's segments back to the home, at no cost in attempts.
var errNotNow = errors.New("the cell cannot run the segment now")

// executor runs the segments of one lease, one after another.
// A failed segment is an error of outcome [grid.Failed]. Any other outcome means that the segment was lost.
type executor interface {
	// pure says that the task has no side effects.
	pure() bool
	// first is the segment to start with. For KindEach it can be before the one that the home asked for.
	first() int64
	run(ctx context.Context, segment, lo, hi int64, payload string) (output spill.Text, err error)
	close()
}

// series is an executor that can be given several segments at once.
type series interface {
	// width is how many it can take now.
	width() int64
	// runEach gives done the outcome of each segment in turn. It may stop early, and does at an error, which is the next segment's.
	runEach(ctx context.Context, first, last int64, done func(spill.Text, error)) error
	// final returns the segment that is running, if it is certain that none will start after it. Any goroutine may ask.
	final(ctx context.Context) (segment int64, known bool)
}

// opener starts an executor for a lease of a Logic task.
type opener func(ctx context.Context, lease *leaseRequest) (executor, error)

// worker runs the segments that any home lends to this cell.
type worker struct {
	node      *grid.Node
	openLogic opener
	tasks     map[string]task.Func
	observe   func(time.Duration, error)
	slots     *semaphore.Weighted
	// logicSlots are those of the slots that may hold a connection.
	logicSlots *semaphore.Weighted
	capacity   int
	busy       atomic.Int64

	mu         sync.Mutex
	executions map[*execution]context.CancelFunc
	stopping   bool
	serving    sync.WaitGroup
}

func newWorker(node *grid.Node, openLogic opener, config Config) *worker {
	w := &worker{
		node: node, openLogic: openLogic, tasks: config.Tasks, observe: config.Observe,
		slots: semaphore.NewWeighted(int64(config.Slots)), logicSlots: semaphore.NewWeighted(int64(config.Connections)),
		capacity: config.Slots, executions: map[*execution]context.CancelFunc{},
	}
	leaseOp.ServeMany(node, w.serve)
	windDownOp.Serve(node, w.serveWindDown)
	node.Publish(func(r *wire.Record) { r.Slots, r.Tasks = uint32(config.Slots), slices.Sorted(maps.Keys(w.tasks)) })
	return w
}

func (w *worker) serve(leased context.Context, _ *grid.Task, lease *leaseRequest, tell func(*leaseReport) error) error {
	e := newExecution(lease, tell)
	ctx, interrupt := context.WithCancel(leased)
	defer interrupt()
	if !w.admit(e, interrupt) {
		return nil
	}
	defer w.serving.Done()

	err := w.work(ctx, e)
	w.mu.Lock()
	delete(w.executions, e)
	stopping := w.stopping
	w.mu.Unlock()
	if err := e.finish(stopping && err == nil); err != nil {
		return err
	}
	if stopping && err == nil {
		// The home ends the lease when it reads the report. Closing the links sooner would lose it.
		backoff.Sleep(leased, stopTimeout)
	}
	return err
}

func (w *worker) admit(e *execution, interrupt context.CancelFunc) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopping {
		w.executions[e] = interrupt
		w.serving.Add(1)
	}
	return !w.stopping
}

// work runs the execution's segments in one slot. It returns an error if one of them was lost.
func (w *worker) work(ctx context.Context, e *execution) error {
	waiting, cancel := context.WithTimeout(ctx, slotTimeout)
	defer cancel()
	if e.lease.LogicVersion > 0 {
		if w.logicSlots.Acquire(waiting, 1) != nil {
			return nil
		}
		defer w.logicSlots.Release(1)
	}
	if w.slots.Acquire(waiting, 1) != nil {
		return nil
	}
	defer w.slots.Release(1)
	w.busy.Add(1)
	defer w.busy.Add(-1)
	defer e.begin(ctx)()

	executor, err := w.open(ctx, e.lease)
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, errNotNow) {
			e.record(&segmentOutcome{Segment: e.lease.First, Fault: grid.AsFault(err)})
		}
		return nil
	}
	defer executor.close()
	e.opened(executor)

	for ctx.Err() == nil {
		segment, last := e.next()
		if segment > last {
			break
		}
		began := time.Now()
		done := func(output spill.Text, err error) {
			now := time.Now()
			outcome := &segmentOutcome{Segment: segment, Output: output.Short, Long: output.Long, Took: now.Sub(began)}
			if w.observe(outcome.Took, err); err != nil {
				outcome.Fault = shorten(grid.AsFault(err))
			}
			e.record(outcome)
			segment, began = segment+1, now
		}
		var output spill.Text
		if segment < last {
			err = e.series.runEach(ctx, segment, last, done)
		} else if output, err = runSegment(ctx, executor, e.lease, segment); err == nil {
			done(output, nil)
		}
		switch {
		case err == nil:
		case ctx.Err() != nil || errors.Is(err, errNotNow):
			return nil
		case grid.OutcomeOf(err) == grid.Failed:
			done(spill.Text{}, err)
		case e.lease.Each:
			// A lost lease costs such a job nothing, so a batch that brings its connection down would repeat for ever.
			done(spill.Text{}, grid.Faultf(grid.CodeUnknown, "the connection to its database broke: %s", grid.AsFault(err).GetMessage()))
		default:
			w.observe(time.Since(began), err)
			return err
		}
	}
	return nil
}

func (w *worker) open(ctx context.Context, lease *leaseRequest) (executor, error) {
	if lease.LogicVersion > 0 {
		return w.openLogic(ctx, lease)
	}
	run, ok := w.tasks[lease.Task]
	if !ok {
		return nil, errNotNow // the home's map is older than this process
	}
	return &funcExecutor{task: run, start: lease.First, types: pgtype.NewMap()}, nil
}

func runSegment(ctx context.Context, executor executor, lease *leaseRequest, segment int64) (spill.Text, error) {
	lo, hi := lease.bounds(segment)
	payload, timeout := lease.payload(segment), lease.Timeout
	if timeout == 0 {
		return executor.run(ctx, segment, lo, hi, payload)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := executor.run(ctx, segment, lo, hi, payload)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return spill.Text{}, grid.Faultf(grid.CodeCancelled, "the segment passed the job's timeout of %v", timeout).
			WithHint("Use smaller segments or a longer timeout.")
	}
	return output, err
}

// yieldLogic hands back the segments of Logic tasks, so that a load need not wait for them.
func (w *worker) yieldLogic() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for e, interrupt := range w.executions {
		if e.lease.LogicVersion > 0 {
			interrupt()
		}
	}
}
