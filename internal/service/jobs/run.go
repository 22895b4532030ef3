package jobs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
)

// schedule decides who does what for one running job. It has no clock, network or database of its own.
type schedule interface {
	// review ends the job if it is over.
	review(now *clock)
	// offer returns one more lease for a free cell, or nil.
	offer(now *clock) *lease
	report(l *lease, report *leaseReport, now time.Time)
	// end closes a lease. If lost is set, its unreported segments may have run.
	end(l *lease, lost *grid.Fault, now time.Time)
	// describe fills in Open and DoneThrough.
	describe(progress *Progress)
}

// lease is the segments from first to last, lent to one cell.
type lease struct {
	run         *run
	cell        *jobCell
	first, last int64
	segments    *segmentRange // for a segmentSchedule, until the lease gives it up

	dispatch *dispatch // nil once the lease has ended
	boot     uint64
	started  time.Time
	outrun   bool // a rival has finished its segment
}

func (l *lease) abandon() {
	if l.outrun = true; !l.dispatch.wanted() {
		l.dispatch.cancel()
	}
}

// run is a job in its home's memory, from when it leaves its queue until its end is saved.
type run struct {
	Job
	fetched   *Job // as it was in the queue
	queue     *queue
	schedule  schedule
	placement placement
	seen      *grid.Map
	resumed   bool // some of its work was done before it was loaded
	// untracked says that the job travels with others, and that the store and the scheduler take it for waiting.
	// So a quick one is saved only once, at its end.
	untracked bool

	// ctx is the parent of the job's leases, once it has had one to itself.
	ctx      context.Context
	cancel   context.CancelFunc
	inFlight int
	lease    *lease // the latest
	lentAt   time.Time

	dirty   bool
	results []Result
	bytes   int     // of results
	saving  *Change // kept until the store has taken it

	savedVersion uint64 // the LogicVersion that the store has
}

func newRun(job *Job, q *queue) *run {
	r := &run{Job: *job, fetched: job, queue: q}
	r.resumed, r.savedVersion = job.Done > 0 || job.Kind == KindEach && len(job.Open) > 0, job.LogicVersion
	if r.State == Waiting { // a retried job's segments start their attempts afresh
		for i := range r.Open {
			r.Open[i].Attempts = 0
		}
	}
	if r.Kind == KindEach {
		r.schedule, r.inherited = newEachSchedule(r), false
	} else {
		r.placement.limit = r.MaxCells
		r.schedule = newSegmentSchedule(r)
	}
	// What the last save showed as running no longer is.
	r.dirty = r.State == Running
	return r
}

// within returns the parent of the job's leases.
func (r *run) within(home context.Context) context.Context {
	if r.ctx == nil {
		r.ctx, r.cancel = context.WithCancel(home)
	}
	return r.ctx
}

// stop ends the leases that the job has to itself.
func (r *run) stop() {
	if r.cancel != nil {
		r.cancel()
		r.ctx, r.cancel = nil, nil
	}
}

// startOn starts a job that travels with others, and returns the lease of its one segment.
func (r *run) startOn(cell *member, logic grid.LogicVersion) *lease {
	r.State, r.WaitingFor, r.HandedOut, r.untracked = Running, "", 1, true
	if r.IsLogic {
		r.LogicVersion, r.LogicHash = logic.Number, logic.Hash
	}
	return r.schedule.(*segmentSchedule).lend(&segmentRange{first: 1, last: 1}, r.placement.cell(cell))
}

// see finds the cells that can work on the job, and starts the job, holds it or fails it accordingly.
func (r *run) see(m *grid.Map, memberOf func(*grid.Member) *member) {
	r.seen = m
	if r.LogicVersion > 0 && m.Logic.Number >= r.LogicVersion && m.Logic != r.logic(m) {
		r.finish(Failed, grid.Faultf(grid.CodeNotReady, "Logic version %d was loaded while the job ran on version %d", m.Logic.Number, r.LogicVersion).
			WithHint("job_retry resumes it on the new version, and keeps the segments that have finished."))
		return
	}
	if r.Kind == KindEach && (r.HomeID != m.Self.GetId() || markOf(r.ID) != markAt(m.Self.At)) {
		r.failAsRemoved()
		return
	}
	cells, err := targetCells(m, r.Target)
	if err != nil {
		r.finish(Failed, grid.AsFault(err))
		return
	}
	if e, ok := r.schedule.(*eachSchedule); ok {
		e.follow(cells, func(at grid.Coord) bool { return m.At(at) != nil })
		cells, r.dirty = e.cells(), true
	}
	able := ableMembers(m, cells, memberOf, func(cell *grid.Member) bool { return canRun(m, cell, r.Task, r.IsLogic, r.logic(m)) })
	r.placement.setAble(able)
	r.startOrHold(len(cells), len(able))
	// A job that has not begun is free to take a later version. One that was retried has results already.
	if r.IsLogic && r.LogicVersion == 0 && (r.State == Running || r.resumed) {
		r.LogicVersion, r.LogicHash, r.dirty = m.Logic.Number, m.Logic.Hash, true
	}
}

// failAsRemoved ends a KindEach job for good, since the cells drop their records of its batches.
func (r *run) failAsRemoved() {
	r.finish(Failed, grid.Faultf(grid.CodeNotReady, "its home was removed from the grid, so the cells no longer know which of its batches ran").
		WithHint("Submit a new job for what is left."))
}

// logic returns the version that the job's segments must run on.
func (r *run) logic(m *grid.Map) grid.LogicVersion {
	if r.LogicVersion == 0 {
		return m.Logic
	}
	return grid.LogicVersion{Number: r.LogicVersion, Hash: r.LogicHash}
}

// offer returns one more lease, if the job runs and its results have room.
func (r *run) offer(now *clock) *lease {
	// A batch commits without the home, which must not forget in a crash what Logic it was on.
	if r.State != Running || r.bytes >= maxUnsaved || r.Kind == KindEach && r.savedVersion != r.LogicVersion {
		return nil
	}
	return r.schedule.offer(now)
}

func (r *run) startOrHold(targeted, able int) {
	switch {
	case targeted == 0:
		r.waitFor("a cell that matches its target")
	case r.State == Waiting && able < r.MinCells && r.Kind != KindEach:
		r.waitFor(fmt.Sprintf("min_cells = %d: task %s can run on %d of the %d cells in its target", r.MinCells, r.Task, able, targeted))
	case able == 0 && r.Kind != KindEach:
		r.waitFor("a cell that can run task " + r.Task)
	default:
		r.dirty = r.dirty || r.State == Waiting
		r.State = Running
		r.waitFor("")
	}
}

func (r *run) waitFor(what string) {
	r.dirty = r.dirty || what != r.WaitingFor
	r.WaitingFor = what
}

// finish ends the job and its leases, unless it has ended already.
func (r *run) finish(state State, why *grid.Fault) {
	if r.State.ended() {
		return
	}
	r.State, r.WaitingFor, r.dirty = state, "", true
	if why != nil {
		r.LastError = why
	}
	r.stop()
}

// These are about the memory that a result takes, apart from its output, and that a run takes.
const resultOverhead, runOverhead = 100, 1000

func (r *run) keep(result Result) {
	r.results = append(r.results, result)
	r.bytes += resultOverhead + result.size()
}

// change returns what the store has yet to take, or nil.
func (r *run) change() *Change {
	if r.saving == nil && r.dirty {
		r.saving = &Change{ID: r.ID, Kind: r.Kind, Progress: r.Progress, Results: r.results}
		r.saving.Open, r.saving.CellsAtWork = []OpenSegments{}, 0
		r.schedule.describe(&r.saving.Progress)
		if r.State == Running {
			r.saving.CellsAtWork = r.placement.atWork()
		}
		r.results, r.bytes, r.dirty = nil, 0, false
	}
	return r.saving
}

// describeFailure says where a failure happened, and keeps its SQLSTATE, detail and hint.
func describeFailure(unit string, number int64, f failure) *grid.Fault {
	fault := proto.CloneOf(f.fault)
	fault.Message = fmt.Sprintf("%s %d on cell %s: %s", unit, number, cmp.Or(f.on.name, f.on.at.String()), fault.GetMessage())
	return fault
}

func outOfAttempts(unit string, number int64, h *history) *grid.Fault {
	fault := describeFailure(unit, number, h.failures[len(h.failures)-1])
	fault.Message += fmt.Sprintf(" (attempt %d)", h.attempts())
	return fault
}
