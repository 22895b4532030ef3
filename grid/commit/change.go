package commit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// ErrStopped says that some cell's outcome, which is in the reports, has stopped a step or a commit.
var ErrStopped = grid.Faultf(grid.CodeRolledBack, "the change failed on some cell, so every cell rolled back")

var errEnded = grid.Faultf(grid.CodeRolledBack, "the change was rolled back")

// Change is a change as its coordinator has it. End it with Commit, Offer or Rollback.
// Rollback and Abort may be called at any time, and the other methods one at a time.
type Change struct {
	m      *Manager
	caller Session
	// ctx ends, with the reason, once the change can only roll back.
	ctx    context.Context
	cancel context.CancelCauseFunc

	turn    turn // held by the call in progress, and guards the next five
	serial  uint32
	touched map[grid.Coord]bool         // the cells that may have a part
	leftOut map[grid.Coord]*grid.Report // by a partial step
	rivals  map[grid.Coord]*grid.Report // likewise, for the second of two cells that claim one place
	isWide  bool

	// These are set before the first step. Trial says that the change never commits, Light that its steps keep
	// no connection, and Immediate that its caller can do nothing else before it ends.
	Trial, Light, Immediate bool

	// Guarded by the manager's lock; info and steps change only in turn as well.
	info           Info
	steps          []doneStep
	status         status
	decision       *Decision
	waiting        map[string]*grid.Report // by id: the voters that have not confirmed the commit
	unchecked      time.Time               // until when the caller waits for them
	atEnd          []func()
	reported       bool // the caller no longer waits
	committedAlone bool
	awaited        bool // it is wide, and its cells have all the time that they need
}

type doneStep struct {
	Step
	serial  uint32
	reports []grid.Report // of the cells that ran it
}

// Begin opens a change. The caller's session in this cell's database, if it has one, counts as the change's own in a deadlock.
func (m *Manager) Begin(info Info, caller Session) (*Change, error) {
	info.Coordinator, info.At = m.self(), time.Now()
	c := &Change{m: m, turn: newTurn(), caller: caller, info: info, status: statusOpen, touched: map[grid.Coord]bool{}, leftOut: map[grid.Coord]*grid.Report{}, rivals: map[grid.Coord]*grid.Report{}}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.draining || m.ctx.Err() != nil:
		return nil, grid.Faultf(grid.CodeUnreachable, "this cell's process is stopping, so nothing was changed").WithHint("Try again, or call from another cell.")
	case m.changes[info.ID] != nil:
		return nil, grid.Faultf(grid.CodeDuplicate, "change %s has begun already", info.ID)
	}
	c.ctx, c.cancel = context.WithCancelCause(m.ctx)
	m.changes[info.ID] = c
	return c, nil
}

// ID returns the change's id.
func (c *Change) ID() ID { return c.info.ID }

// Steps counts the steps that stand.
func (c *Change) Steps() int {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return len(c.steps)
}

// Err says why the change can no longer commit, if it cannot.
func (c *Change) Err() error {
	if c.m.ctx.Err() != nil {
		return grid.Faultf(grid.CodeUnreachable, "this cell's process is stopping, so the change was rolled back")
	}
	return context.Cause(c.ctx)
}

// AtEnd has end called once the caller is done with the change. It must not call the change.
func (c *Change) AtEnd(end func()) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.atEnd = append(c.atEnd, end); c.ctx.Err() != nil {
		c.runAtEnd()
	}
}

// runAtEnd is called with the lock held.
func (c *Change) runAtEnd() {
	for _, end := range c.atEnd {
		end()
	}
	c.atEnd = nil
}

// joined returns the cells that have run a step that stands, in order.
func (c *Change) joined() []grid.Coord {
	var cells []grid.Coord
	for _, step := range c.steps {
		for _, r := range step.reports {
			cells = append(cells, r.At)
		}
	}
	slices.SortFunc(cells, grid.Coord.Compare)
	return slices.Compact(cells)
}

// header begins the next message.
func (c *Change) header() header {
	c.serial++
	h := header{ID: c.info.ID, Coordinator: c.info.Coordinator, Serial: c.serial, Joined: placesOf(c.joined())}
	for _, step := range c.steps {
		h.Kept = append(h.Kept, step.serial)
	}
	return h
}

func (c *Change) name() name { return name{ID: c.info.ID, Coordinator: c.info.Coordinator} }

// within returns a context that also ends once the change can only roll back.
func (c *Change) within(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.ctx, func() { cancel(c.Err()) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// Undo takes back all but the first steps, as a rollback to a savepoint does.
func (c *Change) Undo(kept int) {
	c.turn.take()
	defer c.turn.leave()
	if kept >= len(c.steps) || c.Err() != nil {
		return
	}
	cells := (&Change{steps: c.steps[kept:]}).joined()
	c.m.locked(func() { c.steps = c.steps[:kept] })
	if kept == 0 {
		clear(c.leftOut)
	}
	c.release(kindUndo, c.header(), cells)
}

// releaseGrace is how long a caller waits for living cells to drop their locks.
const releaseGrace = 400 * time.Millisecond

// release tells cells to let go of work. Those that do not hear it learn it from the next message, or by asking.
func (c *Change) release(kind string, request any, cells []grid.Coord) {
	if len(cells) == 0 {
		return
	}
	done := make(chan struct{}, 1)
	c.m.locked(func() {
		c.m.spawn(func() {
			ask[none](c.m.ctx, c.m, kind, request, cells...)
			backoff.Wake(done)
		})
	})
	pause(c.m.ctx, releaseGrace, done)
}

// Rollback undoes the change on every cell, unless its commit has begun.
func (c *Change) Rollback() { c.Abort(errEnded) }

// Abort is [Change.Rollback], with the error that the change's calls then return.
func (c *Change) Abort(why error) {
	if c.doom(why) {
		c.turn.take()
		defer c.turn.leave()
		c.rollBack()
	}
}

// doom makes sure that the change will not commit, if there is still time.
func (c *Change) doom(why error) bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.doomLocked(why)
}

func (c *Change) doomLocked(why error) bool {
	if c.status == statusOpen {
		c.status = statusRollback
		c.cancel(why)
	}
	return c.status == statusRollback
}

// rollBack ends a change that has no decision. It is called in turn.
func (c *Change) rollBack() {
	c.m.locked(func() { c.status = statusRollback })
	c.release(kindRollback, c.name(), slices.Collect(maps.Keys(c.touched)))
	clear(c.touched)
	c.forget()
}

// forget leaves a change that no cell is waiting for. Whoever asks about it from now on is told to roll back.
func (c *Change) forget() {
	c.cancel(errEnded)
	ending := NotEnded
	c.m.locked(func() {
		if c.runAtEnd(); c.m.changes[c.info.ID] == c {
			delete(c.m.changes, c.info.ID)
			c.m.notify()
			ending = c.ending()
		}
	})
	if ending != NotEnded && c.m.OnEnd != nil {
		c.m.OnEnd(c.info, ending)
	}
}

// ending says how a change has ended, if it was ever meant to write. It is called with the lock held.
func (c *Change) ending() Ending {
	switch {
	case c.status == statusCommit || c.committedAlone:
		return Committed
	case c.status == statusRollback && !c.Trial && !c.Light:
		return RolledBack
	}
	return NotEnded
}

// reports gives every cell of the change one outcome, apart from those that were left out, with the rows and time of all its steps.
func (c *Change) reports(outcome grid.Outcome) []grid.Report {
	byCell := map[grid.Coord]grid.Report{}
	for at, r := range c.leftOut {
		byCell[at] = *r
	}
	for _, step := range c.steps {
		for _, r := range step.reports {
			sum := byCell[r.At]
			byCell[r.At] = grid.Report{At: r.At, Outcome: outcome, Rows: sum.Rows + r.Rows, Took: sum.Took + r.Took}
		}
	}
	reports := slices.Collect(maps.Values(byCell))
	for _, r := range c.rivals {
		reports = append(reports, *r)
	}
	slices.SortStableFunc(reports, func(a, b grid.Report) int { return a.At.Compare(b.At) })
	return reports
}

// reportOn returns the report of a cell that has one, from reports that are in order.
func reportOn(reports []grid.Report, at grid.Coord) *grid.Report {
	i, _ := slices.BinarySearchFunc(reports, at, func(r grid.Report, at grid.Coord) int { return r.At.Compare(at) })
	return &reports[i]
}

// undone gives the outcomes of work that has been taken back. A cell that is at fault keeps its own.
func undone(reports []grid.Report) {
	for i, r := range reports {
		if reports[i].Undone(); r.Outcome == grid.OK {
			reports[i].Outcome = grid.RolledBack
		}
	}
}

// reason prefers the cause that ended ctx to the bare news that it has ended.
func reason(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}
