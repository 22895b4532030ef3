package commit

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// Work describes a step.
type Work struct {
	Step
	Cells []grid.Coord // in order
	// Partial goes ahead without the cells that are [grid.Outcome.Absent], unless they have run an earlier step.
	// They then stay out of the change.
	Partial bool
	// Reads makes it a query that sees the change's writes and leaves nothing. It is never started again,
	// and a partial one goes ahead without any cell that fails.
	Reads bool
	// Eager is as for a [grid.Spec].
	Eager bool
	// Repair lets an admin reach a cell that is behind.
	Repair bool
	// Patience, if set, bounds the time that it waits for locks, however often it steps back.
	Patience time.Duration
	// Take gets the cells' answers. Restart, if set, is told to forget them when the step has stepped back.
	Take    func(grid.Event) error
	Restart func()
}

// After a step has given way to an older change, more of the same is likely. For a while,
// steps take their locks on one cell before they start on the others, which queues them in one order.
const queueFor = 2 * time.Second

// Step runs work on its cells, within the change. After an error the step has left no trace, and the change can go on
// unless [Change.Err] says otherwise. The error is [ErrStopped] if the reports say why.
func (c *Change) Step(ctx context.Context, work Work) ([]grid.Report, error) {
	c.turn.take()
	defer c.turn.leave()
	if err := c.admit(work); err != nil {
		return nil, err
	}
	ctx, cancel := c.within(ctx)
	defer cancel(nil)
	if len(work.Cells) == 0 {
		return nil, nil
	}
	s := &stepRun{Change: c, work: work, earlier: c.joined(), watch: c.newWatch(work.Patience)}
	s.watch.mayStepBack = !work.Reads
	if err := s.checkWidth(); err != nil {
		return nil, err
	}
	c.m.locked(func() {
		if time.Since(c.m.conflict) < queueFor && !work.Reads && len(work.Cells) > 1 {
			s.first = &work.Cells[0]
		}
	})
	for {
		err := s.try(ctx)
		if err == nil {
			s.keep()
			return s.reports, nil
		}
		if !work.Reads {
			undone(s.reports)
		}
		c.release(kindUndo, c.header(), s.asked)
		if i := slices.IndexFunc(s.reports, func(r grid.Report) bool { return r.Fault.GetCode() == codeBusy }); i >= 0 {
			err = &stepBack{waitsAt: s.reports[i].At, rest: c.m.tick() / 8}
		}
		back, again := errors.AsType[*stepBack](err)
		if !again {
			s.watch.nameBlockers(s.reports)
			return s.reports, err
		}
		// Changes that meet on the same rows must agree on the cell at which they queue. If each chose where it had last waited, they would only meet again.
		var contended bool
		c.m.locked(func() { contended = time.Since(c.m.conflict) < queueFor })
		if s.first == nil && back.rest == 0 || back.meetsChange && contended {
			back.waitsAt = work.Cells[0]
		}
		if s.first = &back.waitsAt; work.Restart != nil {
			work.Restart()
		}
		if !pause(ctx, back.rest+rand.N(back.rest+1), nil) {
			return s.reports, context.Cause(ctx)
		}
	}
}

func (c *Change) admit(work Work) error {
	size := len(work.Body)
	for _, step := range c.steps {
		size += len(step.Body)
	}
	switch {
	case c.Err() != nil:
		return c.Err()
	case work.Reads:
	case len(c.steps) >= MaxSteps:
		return grid.Faultf(grid.CodeLimit, "a transaction has at most %d steps on the grid", MaxSteps).
			WithHint("Commit more often, or pass arrays as parameters so that one statement does the work of many.")
	case size > MaxBytes:
		return grid.Faultf(grid.CodeLimit, "a transaction's statements and parameters are larger than %d MiB", MaxBytes>>20).WithHint("Commit more often.")
	}
	return nil
}

// stepRun is a step in progress.
type stepRun struct {
	*Change
	work    Work
	earlier []grid.Coord // the cells that have run an earlier step
	first   *grid.Coord  // if set, the others start once this cell has finished
	watch   *watch

	// Of the current try.
	number  uint32
	reports []grid.Report
	asked   []grid.Coord
}

// checkWidth finds out whether a first step makes the change wide, and refuses a later one if the change is or would be.
func (s *stepRun) checkWidth() error {
	cells := s.earlier
	if !s.work.Reads {
		cells = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(cells, s.work.Cells)), grid.Coord.Compare))
	}
	fault := s.m.tooWide(cells)
	switch {
	case s.Light:
	case len(s.steps) == 0:
		s.isWide = fault != nil
	case fault != nil:
		return fault
	case s.isWide:
		return grid.Faultf(CodeNoConnections, "the change had more cells than their connections could hold open, so it can have only one step").WithHint("Commit first.")
	}
	return nil
}

// stops reports whether a cell's outcome stops the step.
func (s *stepRun) stops(r grid.Report) bool {
	if r.Outcome.Fine() || !s.work.Partial || s.work.Reads {
		return !r.Outcome.Fine() && !s.work.Partial
	}
	_, joined := slices.BinarySearchFunc(s.earlier, r.At, grid.Coord.Compare)
	return joined || !r.Outcome.Absent()
}

func (s *stepRun) try(ctx context.Context) error {
	s.reports, s.asked = grid.Unasked(s.work.Cells, grid.Skipped), nil
	var first, rest, last []grid.Coord
	held := s.heldCell()
	for i, at := range s.work.Cells {
		switch {
		case s.reports[i].Outcome != grid.Skipped:
		case s.leftOut[at] != nil:
			s.reports[i] = *s.leftOut[at]
		case s.first != nil && at == *s.first:
			first = append(first, at)
		case held != nil && at == *held:
			last = append(last, at)
		default:
			rest = append(rest, at)
		}
	}
	if slices.ContainsFunc(s.reports, func(r grid.Report) bool { return r.Fault != nil && s.stops(r) }) {
		return ErrStopped
	}
	request := stepRequest{Header: s.header(), Kind: s.work.Kind, Keep: !s.work.Reads, Repair: s.work.Repair}
	if request.Begins = s.isWide || !s.work.Reads && !s.Light && len(s.steps) == 0 && len(s.work.Cells) > 1; s.isWide {
		request.Wide = &wideStep{s.info, s.Trial, held != nil}
	}
	s.number = request.Header.Serial
	body := append(encode(request), s.work.Body...)
	var took [3]time.Duration
	for i, cells := range [][]grid.Coord{first, rest, last} {
		began := time.Now()
		if err := s.crawl(ctx, body, cells); err != nil {
			return err
		}
		took[i] = time.Since(began)
	}
	if len(rest) > 0 && took[0] > min(2*took[1], LookEvery) { // so there is still a queue
		s.m.locked(func() { s.m.conflict = time.Now() })
	}
	if !s.work.Reads && !slices.ContainsFunc(s.reports, func(r grid.Report) bool { return r.Outcome == grid.OK }) {
		return ErrStopped
	}
	return nil
}

func (s *stepRun) crawl(ctx context.Context, body []byte, cells []grid.Coord) error {
	if len(cells) == 0 {
		return nil
	}
	s.asked = append(s.asked, cells...)
	for _, at := range cells {
		s.touched[at] = true
	}
	ctx, stop := s.watch.start(ctx, cells, len(s.asked) > 1)
	defer stop()
	call := s.m.node.Start(grid.Spec{Kind: kindStep, Body: body, Cells: cells, Eager: s.work.Eager, AllOrNone: !s.work.Partial})
	dooms := func(o grid.Outcome) bool { return !s.work.Partial || !s.work.Reads && !o.Absent() }
	reports, err := call.Gather(ctx, dooms, func(e grid.Event) error {
		e.Index, _ = slices.BinarySearchFunc(s.work.Cells, e.At, grid.Coord.Compare)
		return s.work.Take(e)
	})
	for _, r := range reports {
		*reportOn(s.reports, r.At) = r
	}
	if err == nil && slices.ContainsFunc(reports, s.stops) {
		return ErrStopped
	}
	return reason(ctx, err)
}

// keep makes the step part of the change.
func (s *stepRun) keep() {
	if s.work.Reads {
		return
	}
	done := doneStep{Step: s.work.Step, serial: s.number}
	for i, r := range s.reports {
		switch {
		case r.Outcome == grid.OK:
			done.reports = append(done.reports, r)
		case i > 0 && s.reports[i-1].At == r.At:
			s.rivals[r.At] = &r
		default:
			s.leftOut[r.At] = &r
		}
	}
	s.m.locked(func() { s.steps = append(s.steps, done) })
}
