package commit

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// Commit ends the change on all its cells or on none. Once the cells have voted, ctx no longer stops it.
//
// After a nil error the change is committed: a cell that is OK has it, and one that is [grid.Behind] will finish it later
// and serves no call until then. After an error it has rolled back, unless the error's code is [grid.CodeInDoubt].
func (c *Change) Commit(ctx context.Context) ([]grid.Report, error) {
	c.turn.take()
	defer c.turn.leave()
	defer c.m.locked(c.runAtEnd)
	if cells := c.joined(); len(cells) == 0 || len(cells) == 1 && !c.isWide {
		return c.commitAlone(ctx, cells)
	}
	if reports, err := c.decide(ctx, false); err != nil {
		return reports, err
	}
	c.commitWide()
	began := time.Now()
	patient, cancel := context.WithTimeout(c.m.ctx, c.m.patience())
	defer cancel()
	c.m.locked(func() { c.unchecked = began.Add(c.m.patience()) })
	finished := c.finish(patient)
	reports := c.reports(grid.OK)
	c.m.locked(func() {
		for _, r := range c.waiting {
			report := reportOn(reports, r.At)
			report.Outcome, report.Fault = grid.Behind, grid.Faultf(CodeFinishing, "%s", r.Fault.GetMessage())
		}
		c.reported = true
		c.m.notify()
		if !finished {
			c.m.spawn(func() { c.finish(c.m.ctx) })
		}
	})
	if !finished && time.Since(began) < c.m.patience() {
		return c.inDoubt("this cell's process is stopping") // and a cell's lease may not have run out
	}
	return reports, nil
}

// CodeFinishing is the SQLSTATE of a cell that has yet to finish a committed change, and of the warning about it.
const CodeFinishing = "01N01"

// Finishing reports whether a cell will finish its committed change later.
func Finishing(r grid.Report) bool { return r.Fault.GetCode() == CodeFinishing }

// Offer is [Change.Commit] for a caller whose own commit is the decision, which [Database.Verdict] then tells.
// After a nil error the cells have voted, and their calls wait for the verdict.
func (c *Change) Offer(ctx context.Context) ([]grid.Report, error) {
	c.turn.take()
	defer c.turn.leave()
	defer c.m.locked(c.runAtEnd)
	if len(c.steps) == 0 {
		return c.commitAlone(ctx, nil)
	}
	if reports, err := c.decide(ctx, true); err != nil {
		return reports, err
	}
	reports := c.offered()
	c.m.locked(func() { c.m.spawn(c.follow) })
	return reports, nil
}

// follow sees a stored decision through, with no caller waiting.
func (c *Change) follow() {
	m := c.m
	for verdict := NotEnded; c.decision.Conditional && verdict != Committed; {
		var err error
		switch verdict, err = m.db.Verdict(m.ctx, c.info.ID); {
		case err != nil && !pause(m.ctx, m.tick()/4, nil) || m.ctx.Err() != nil:
			return
		case verdict == RolledBack:
			m.locked(func() { c.status = statusRollback })
			c.release(kindRollback, c.name(), c.locateWaiting())
			c.drop()
			return
		}
	}
	m.locked(func() { c.status = statusCommit })
	c.commitWide()
	patient, cancel := context.WithTimeout(m.ctx, m.patience())
	defer cancel()
	if !c.finish(patient) {
		m.locked(func() { c.reported = true; m.notify() })
		c.finish(m.ctx)
	}
}

// fail rolls back a change that has no decision, given what the cells said last.
func (c *Change) fail(last []grid.Report, err error) ([]grid.Report, error) {
	c.doom(err)
	c.rollBack()
	reports := c.reports(grid.RolledBack)
	undone(last)
	for _, r := range last {
		if r.Fault != nil {
			report := reportOn(reports, r.At)
			report.Outcome, report.Fault = r.Outcome, r.Fault
		}
	}
	return reports, err
}

func (c *Change) inDoubt(why string) ([]grid.Report, error) {
	return c.reports(grid.Unknown), InDoubt(c.info.ID, why)
}

// InDoubt is the error of a caller that has lost contact while its change was committing.
func InDoubt(id ID, why string) *grid.Fault {
	return grid.Faultf(grid.CodeInDoubt, "contact was lost while change %s was committing: %s", id, why).
		WithDetail("It ends on all its cells or on none.").
		WithHint("\"narugn change list %s\" says which.", id)
}

// leaveOpen moves the change past the point at which anyone else can roll it back.
func (c *Change) leaveOpen(ctx context.Context, then func()) error {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if err := c.Err(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.status = statusDeciding
	then()
	return nil
}

// releaseOthers frees the cells that have had a message, and have no part in the commit.
func (c *Change) releaseOthers(voters []grid.Coord) {
	others := maps.Clone(c.touched)
	for _, at := range voters {
		delete(others, at)
	}
	if len(others) > 0 {
		c.m.locked(func() {
			c.m.spawn(func() { ask[none](c.m.ctx, c.m, kindRollback, c.name(), slices.Collect(maps.Keys(others))...) })
		})
	}
}

// decide takes the votes and stores the decision.
func (c *Change) decide(ctx context.Context, conditional bool) ([]grid.Report, error) {
	if err := c.Err(); err != nil {
		return c.fail(nil, err)
	}
	cells := c.joined()
	c.releaseOthers(cells)
	decision, reports, err := c.vote(ctx, cells, conditional)
	var write *logWrite
	if err == nil {
		err = c.leaveOpen(ctx, func() {
			c.adopt(decision)
			c.awaited = c.isWide
			for i, voter := range decision.Voters {
				c.waiting[voter.Cell].At = cells[i]
			}
			write = c.m.queueDecision(c)
		})
	}
	if err != nil {
		return c.fail(reports, err)
	}
	if !c.m.awaitWrite(write) {
		return c.inDoubt("this cell's database has not said whether it stored the decision")
	}
	if write.err != nil {
		return c.fail(nil, write.err)
	}
	if !conditional {
		c.m.locked(func() { c.status = statusCommit })
	}
	return nil, nil
}

// adopt is called with the lock held.
func (c *Change) adopt(d *Decision) {
	c.decision, c.waiting = d, make(map[string]*grid.Report, len(d.Voters))
	for _, voter := range d.Voters {
		c.waiting[voter.Cell] = &grid.Report{Fault: errUnconfirmed}
	}
}

var errUnconfirmed = grid.Faultf(grid.CodeUnknown, "it has not confirmed the commit")

func (c *Change) vote(ctx context.Context, cells []grid.Coord, conditional bool) (*Decision, []grid.Report, error) {
	ctx, cancel := c.within(ctx)
	defer cancel(nil)
	ctx, stop := c.newWatch(0).start(ctx, cells, false)
	defer stop()
	answers := make([][]byte, len(cells))
	request := voteRequest{Header: c.header(), Info: c.info, Conditional: conditional}
	reports, err := c.m.node.Start(grid.Spec{Kind: kindVote, Body: encode(request), Cells: cells, AllOrNone: true}).
		Gather(ctx, func(grid.Outcome) bool { return true }, func(e grid.Event) error {
			answers[e.Index] = append(answers[e.Index], e.Data...)
			return nil
		})
	if err != nil {
		return nil, reports, reason(ctx, err)
	}
	if slices.ContainsFunc(reports, func(r grid.Report) bool { return r.Outcome != grid.OK }) {
		return nil, reports, ErrStopped
	}
	d := &Decision{Info: c.info, Decided: time.Now(), Conditional: conditional, Voters: make([]Voter, len(cells)), StepCount: len(c.steps)}
	for i := range cells {
		if d.Voters[i], err = decode[Voter](answers[i]); err != nil {
			return nil, reports, err
		}
	}
	if slices.ContainsFunc(d.Voters, func(v Voter) bool { return !v.Vote.Prepared }) {
		for number, step := range c.steps {
			d.Steps = append(d.Steps, step.Step)
			for _, r := range step.reports {
				i, _ := slices.BinarySearchFunc(cells, r.At, grid.Coord.Compare)
				d.Voters[i].Steps = append(d.Voters[i].Steps, number)
			}
		}
	}
	return d, reports, nil
}

// finish orders the commit until every cell has confirmed it or ctx ends, and reports which.
func (c *Change) finish(ctx context.Context) bool {
	m := c.m
	m.mu.Lock()
	var cells []grid.Coord
	if len(c.steps) > 0 && !c.reported && !c.isWide {
		cells = c.joined() // the cells have just voted from there
	}
	m.mu.Unlock()
	for rest := m.tick() / 32; ; rest = min(2*rest, m.tick()) {
		again := cells == nil
		if again {
			cells = c.locateWaiting()
		}
		// One slow cell must not make others look unfinished, so the first order has only part of the time.
		limit := m.lease()
		if again {
			limit = 6 * m.patience()
		}
		limited, cancel := context.WithTimeout(ctx, limit)
		replies := crawl[string](limited, m, grid.Spec{Kind: kindCommit, Body: encode(c.name()), Cells: cells, Eager: again})
		cancel()
		m.mu.Lock()
		for _, r := range replies {
			delete(c.waiting, r.answer) // a cell confirms with its id, since another may have taken its place
		}
		for _, waiting := range c.waiting {
			i := slices.IndexFunc(replies, func(r reply[string]) bool { return r.At == waiting.At })
			if i >= 0 && replies[i].Fault != nil && replies[i].Fault.GetCode() != grid.CodeCancelled {
				waiting.Fault = replies[i].Fault
			}
		}
		done, overdue := len(c.waiting) == 0, c.reported
		m.mu.Unlock()
		if overdue {
			m.publish()
		}
		if done {
			c.drop()
			return true
		}
		if cells = nil; !pause(ctx, rest, nil) {
			return false
		}
	}
}

// locateWaiting returns the places of the voters that have not confirmed. Those that have left the grid never will.
func (c *Change) locateWaiting() (cells []grid.Coord) {
	var ids []string
	c.m.locked(func() { ids = slices.Collect(maps.Keys(c.waiting)) })
	for _, id := range ids {
		if at, found := c.m.locate(id); found {
			cells = append(cells, at)
			c.m.locked(func() { c.waiting[id].At = at })
		} else if c.m.removed(id) {
			c.m.locked(func() { delete(c.waiting, id) })
		}
	}
	return cells
}

// drop forgets a change, and soon its stored decision.
func (c *Change) drop() {
	c.m.locked(func() { c.m.queueDrop(c.info.ID) })
	c.forget()
}

// commitAlone commits a change that has one cell, or none.
func (c *Change) commitAlone(ctx context.Context, cells []grid.Coord) ([]grid.Report, error) {
	m := c.m
	if err := c.leaveOpen(ctx, func() {}); err != nil {
		return c.fail(nil, err)
	}
	c.releaseOthers(cells)
	defer c.forget()
	if len(cells) == 0 {
		return c.reports(grid.OK), nil
	}
	ctx, stop := c.newWatch(0).start(ctx, cells, false)
	r := ask[none](ctx, m, kindCommitAlone, voteRequest{Header: c.header(), Info: c.info}, cells...)[0].Report
	cause := context.Cause(ctx)
	stop()
	patient, cancel := context.WithTimeout(m.ctx, 2*m.patience())
	defer cancel()
	for r.Outcome == grid.Unknown {
		switch sealed := ask[Ending](patient, m, kindSeal, c.info, cells...)[0]; {
		case sealed.answer == Committed:
			r.Outcome = grid.OK
		case sealed.Outcome == grid.OK:
			r.Outcome = grid.RolledBack
		case !pause(patient, m.tick()/8, nil):
			return c.inDoubt("its cell does not answer")
		}
	}
	switch {
	case r.Outcome == grid.OK:
		m.locked(func() { c.committedAlone = true })
		return c.reports(grid.OK), nil
	case cause != nil:
		return c.fail(nil, cause)
	case r.Fault.GetCode() == grid.CodeUnknown:
		r.Fault = errLost()
	}
	return c.fail([]grid.Report{r}, ErrStopped)
}
