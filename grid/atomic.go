package grid

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// AtomicSpec describes a change that every cell makes, or none.
type AtomicSpec struct {
	Cells []Coord
	// Partial leaves out the cells that are [Outcome.Absent], where they would otherwise stop all.
	Partial bool
	// Patience, if set, ends the wait for a cell's write slot, as an error of that cell.
	Patience time.Duration
	// Steps runs the work through [Txn.Step], with every cell's write slot reserved. In one step,
	// each cell's handler calls [Task.Hold]. If Steps returns an error, everything rolls back.
	Steps func(ctx context.Context, txn *Txn) error
}

// Txn is the calling cell's side of a two-step transaction.
type Txn struct {
	node    *Node
	id      uint64
	partial bool
	reports []Report // OK for the cells that are still in
	index   map[Coord]int
	stepped bool
	kept    atomic.Pointer[[]Coord] // the cells whose slots keepAlive renews
}

// ErrStopped is what [Txn.Step] returns when some cell's outcome stops the transaction.
var ErrStopped = Faultf(CodeRolledBack, "the change failed on some cell, so every cell rolled back")

// ErrPartlyCommitted is what [Node.Atomic] returns after a fault while committing.
var ErrPartlyCommitted = Faultf(CodePartlyCommitted, "a fault while committing may have left the change on only some cells")

// Atomic reserves the cells, runs the steps and commits. In the reports, OK means committed.
// After any error but [ErrPartlyCommitted], no cell has committed or will.
func (n *Node) Atomic(ctx context.Context, spec AtomicSpec) ([]Report, error) {
	t := &Txn{node: n, id: rand.Uint64(), partial: spec.Partial, index: make(map[Coord]int, len(spec.Cells))}
	t.reports = Unasked(slices.SortedFunc(slices.Values(spec.Cells), Coord.Compare), OK)
	for i, r := range slices.Backward(t.reports) {
		t.index[r.At] = i
	}
	if len(t.index) < len(t.reports) && !t.partial {
		t.abandon(t.Cells())
		return t.reports, ErrStopped
	}
	done, err := n.lead()
	if err != nil {
		t.abandon(t.Cells())
		return t.reports, err
	}
	defer done()
	t.kept.Store(new(t.Cells()))
	defer t.keepAlive()()

	if err = t.reserve(ctx, spec.Patience); err == nil {
		if err = spec.Steps(ctx, t); err == nil && len(t.index) > 1 {
			// A cell that has died since it did its work must stop the others while they can still roll back.
			err = t.run(ctx, Spec{Kind: kindKeep}, func(Event) error { return nil })
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = t.commit()
	}
	t.finish(err)
	return t.reports, err
}

// Cells returns the cells that are still in the transaction, in order.
func (t *Txn) Cells() []Coord {
	var cells []Coord
	for _, r := range t.reports {
		if r.Outcome == OK {
			cells = append(cells, r.At)
		}
	}
	return cells
}

// Step runs one crawl on the cells that are still in, and hands their chunks to take.
// The rows and time in the final reports are those of all steps.
func (t *Txn) Step(ctx context.Context, kind string, body []byte, take func(Event) error) error {
	err := t.run(ctx, Spec{Kind: kind, Body: body}, take)
	t.stepped = true
	return err
}

func (t *Txn) run(ctx context.Context, spec Spec, take func(Event) error) error {
	spec.Cells, spec.txn, spec.AllOrNone = t.Cells(), t.id, !t.partial
	reports, err := t.node.Start(spec).Gather(ctx, t.dooms, take)
	if stopped := t.record(reports); err == nil {
		err = stopped
	}
	return err
}

func (t *Txn) dooms(o Outcome) bool { return !o.Fine() && (!t.partial || !o.Absent()) }

// record notes a crawl's outcomes, and says whether the transaction can go on.
func (t *Txn) record(reports []Report) error {
	var stopped error
	for _, r := range reports {
		mine := &t.reports[t.index[r.At]]
		// A cell that a later crawl misses has still run the earlier step.
		switch {
		case t.stepped && r.Outcome == Unreachable:
			r.Outcome = Unknown
		case t.stepped && r.Outcome == Skipped:
			r.Outcome = RolledBack
		}
		mine.Outcome, mine.Fault = r.Outcome, r.Fault
		mine.Rows, mine.Took = mine.Rows+r.Rows, mine.Took+r.Took
		if t.dooms(r.Outcome) {
			stopped = ErrStopped
		}
	}
	if stopped == nil && !slices.ContainsFunc(t.reports, func(r Report) bool { return r.Outcome == OK }) {
		return ErrStopped
	}
	return stopped
}

func (t *Txn) ask(ctx context.Context, kind string, cells []Coord) []Answer {
	return t.node.Ask(ctx, Spec{Kind: kind, Cells: cells, txn: t.id})
}

// reserve takes every cell's write slot. It tries all at once, and waits only for a slot that
// comes after all those it has, so no two transactions can wait for each other.
func (t *Txn) reserve(ctx context.Context, patience time.Duration) error {
	for wanted := t.Cells(); len(wanted) > 0; {
		var settled []Report
		var rest, yield []Coord // from the first busy cell on
		for _, a := range t.ask(ctx, kindTry, wanted) {
			busy := a.Fault.GetCode() == codeBusy
			switch {
			case !busy && (a.Outcome != OK || rest == nil):
				settled = append(settled, Report{At: a.At, Outcome: a.Outcome, Fault: a.Fault})
			case !busy:
				rest, yield = append(rest, a.At), append(yield, a.At)
			default:
				rest = append(rest, a.At)
			}
		}
		if err := t.settle(ctx, settled); err != nil || rest == nil {
			return err
		}
		// A fault can leave a later slot taken. It must lapse, or waiting here could deadlock.
		t.kept.Store(new(slices.DeleteFunc(t.Cells(), func(c Coord) bool { return c.Compare(rest[0]) > 0 })))
		t.ask(ctx, kindYield, yield)
		turn := t.awaitTurn(ctx, rest[0], patience)
		t.kept.Store(new(t.Cells()))
		if err := t.settle(ctx, []Report{turn}); err != nil {
			return err
		}
		wanted = rest[1:]
	}
	return nil
}

func (t *Txn) awaitTurn(ctx context.Context, at Coord, patience time.Duration) Report {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	a := t.ask(ctx, kindWait, []Coord{at})[0]
	if a.Outcome != OK && ctx.Err() != nil {
		return Report{At: at, Outcome: Failed, Fault: Faultf(CodeLockTimeout, "another two-step change had the cell for longer than lock_timeout").
			WithHint("Such changes take turns on a cell. Try again, or raise lock_timeout.")}
	}
	return Report{At: at, Outcome: a.Outcome, Fault: a.Fault}
}

func (t *Txn) settle(ctx context.Context, reports []Report) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for i, r := range reports {
		if r.Outcome == Unknown {
			reports[i].Outcome = Unreachable // whatever became of the slot, the work has not run
		}
	}
	return t.record(reports)
}

// keepAlive tells the cells at every tick that the caller is still there, until stop is called.
func (t *Txn) keepAlive() (stop func()) {
	ctx, stop := context.WithCancel(t.node.ctx)
	var keep func()
	keep = func() {
		if ctx.Err() == nil {
			time.AfterFunc(t.node.tick(), keep)
			t.ask(ctx, kindKeep, *t.kept.Load())
		}
	}
	time.AfterFunc(t.node.tick(), keep)
	return stop
}

// commit has one cell commit first, this one if it takes part. That is the decision: if it fails, all can still roll back.
func (t *Txn) commit() error {
	cells, first := t.Cells(), 0
	if self := t.node.Map().Self; self != nil {
		first = max(0, slices.Index(cells, self.At))
	}
	decider := &t.reports[t.index[cells[first]]]
	if !t.commitOn(cells[first : first+1]) {
		if decider.Outcome == Unknown {
			t.abandon(slices.Delete(cells, first, first+1))
			return ErrPartlyCommitted
		}
		return ErrStopped
	}
	if !t.commitOn(slices.Delete(cells, first, first+1)) {
		return ErrPartlyCommitted
	}
	return nil
}

// commitOn reports whether all the cells committed. Asking twice is harmless, so it asks again while a link may heal.
func (t *Txn) commitOn(cells []Coord) bool {
	all := true
	asked := map[Coord]bool{} // an earlier request may have arrived
	for deadline := time.Now().Add(orphanTicks * t.node.tick()); len(cells) > 0; {
		var again []Coord
		for _, a := range t.ask(t.node.ctx, kindCommit, cells) {
			r := &t.reports[t.index[a.At]]
			r.Outcome, r.Fault = a.Outcome, a.Fault
			asked[a.At] = asked[a.At] || a.Outcome == Unknown
			unheard := a.Outcome.Absent() || a.Outcome == Skipped
			switch {
			case unheard && time.Now().Before(deadline):
				again = append(again, a.At)
				continue
			case (unheard || a.Fault.GetCode() == codeForgotten) && asked[a.At]:
				r.Outcome = Unknown
			case unheard || a.Fault.GetCode() == codeForgotten:
				r.Outcome, r.Fault = RolledBack, Faultf(CodeUnreachable, "it was lost before it could commit")
			}
			all = all && r.Outcome == OK
		}
		if cells = again; len(cells) > 0 {
			time.Sleep(t.node.tick() / 8)
		}
	}
	return all
}

// abandon marks cells as never to commit.
func (t *Txn) abandon(cells []Coord) {
	for _, at := range cells {
		r := &t.reports[t.index[at]]
		if r.Outcome = RolledBack; !t.stepped {
			r.Outcome = Skipped
		}
	}
}

// finish frees the slots of the cells that did not commit. Those that do not hear of it time out.
func (t *Txn) finish(err error) {
	if err != nil && !errors.Is(err, ErrPartlyCommitted) {
		t.abandon(t.Cells())
		for i := range t.reports {
			t.reports[i].Undone()
		}
	}
	var rest []Coord
	for _, r := range t.reports {
		if r.Outcome != OK && t.reports[t.index[r.At]].Outcome != OK {
			rest = append(rest, r.At)
		}
	}
	if len(rest) == 0 {
		return
	}
	// The crawl goes on without the caller, which waits only long enough for living cells to drop their locks.
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.ask(t.node.ctx, kindAbandon, rest)
	}()
	select {
	case <-done:
	case <-time.After(stopGrace):
	}
}
