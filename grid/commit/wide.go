package commit

import (
	"context"
	"fmt"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// A change is wide if it has more cells than their connections can hold open at once. It has only one step.
// Each cell in turn runs that, votes at once, and gives its connection back: it has prepared, or else it has only
// tried the step, and runs it again after the decision. The caller waits for all that, however long it takes.
//
// The caller's own cell goes last and keeps its transaction, or the caller's own SQL could get in the way of its second run.
//
// A cell that has only tried a change holds no lock for it. So that all cells see changes in one order,
// it lets no other change of several cells pass, and wide changes take turns.

// codeBusy tells a coordinator that an older wide change has a cell. No user sees it.
const codeBusy = "55N01"

// tooWide returns the error of some cells that cannot be held open together, or nil.
func (m *Manager) tooWide(cells []grid.Coord) *grid.Fault {
	known, counts := m.node.Map(), map[uint64]uint32{}
	for _, at := range cells {
		cell := known.At(at)
		if cell == nil || cell.Capacity == 0 {
			continue
		}
		if counts[cell.Pool]++; counts[cell.Pool] > cell.Capacity {
			return grid.Faultf(CodeNoConnections, "the change has more cells of server %s than the %d that its connections can hold open, so it can have only one step",
				cell.GetServer().GetName(), cell.Capacity).
				WithHint("Put the statements in one exec and commit after it, target fewer cells, or raise --max-connections.")
		}
	}
	return nil
}

// IsWide reports whether a change on some cells would be wide.
func (m *Manager) IsWide(cells []grid.Coord) bool { return m.tooWide(cells) != nil }

// parked stands for the transaction of a wide change's part, which has given its connection back.
type parked struct {
	m      *Manager
	repeat Repeat
	trial  bool // it has not voted, since its change never commits
}

func (t *parked) prepared() Prepared { return Prepared{t.repeat.Info.ID, t.repeat.Info.Coordinator} }

var errOneStep = grid.Faultf(grid.CodeInternal, "a wide change has one step, and commits by a vote")

func (*parked) Run(context.Context, *grid.Task, Step, bool) error { return errOneStep }
func (*parked) Commit(context.Context) error                      { return errOneStep }
func (*parked) CommitAlone(context.Context, Info) error           { return errOneStep }
func (*parked) Close()                                            {}
func (*parked) Alive() bool                                       { return true }
func (*parked) Session() (Session, bool)                          { return 0, false }

func (t *parked) Undo(ctx context.Context, _ int) error {
	err := t.Rollback(ctx)
	if err != nil {
		backoff.Wake(t.m.rescan)
	}
	return err
}

func (t *parked) Vote(context.Context, Info) (Vote, error) {
	if t.trial {
		return Vote{}, errOneStep
	}
	return t.repeat.Vote, nil
}

func (t *parked) Rollback(ctx context.Context) error {
	if !t.repeat.Vote.Prepared {
		return nil
	}
	return t.m.db.FinishPrepared(ctx, t.prepared(), false)
}

// isTried is called with the lock held.
func (p *part) isTried() bool { return p.wide && p.stage == stageVoted && !p.prepared }

// awaitWide waits until the wide changes that a step must not pass have ended here. Of two that have not been decided,
// the younger starts again, so that they cannot wait for each other.
func (m *Manager) awaitWide(ctx context.Context, p *part, wide bool) (err error) {
	cleared := m.waitUntil(ctx, func() bool {
		for _, other := range m.parts {
			if other == p || !other.isTried() && (!other.wide || !wide) {
				continue
			}
			if wide && other.stage == stageOpen && other.id < p.id {
				err = grid.Faultf(codeBusy, "change %s came first", other.id)
			}
			return err != nil
		}
		p.wide = wide
		return true
	})
	if !cleared {
		return grid.Ended(grid.Skipped, ctx.Err())
	}
	return err
}

// runWide runs a wide change's step and parks it. It is called in turn.
func (m *Manager) runWide(ctx context.Context, task *grid.Task, p *part, step Step, wide wideStep) error {
	leave, err := m.takeWideTurn(ctx)
	if err != nil {
		return grid.Ended(grid.Skipped, err)
	}
	defer leave()
	if err := p.tx.Run(ctx, task, step, true); err != nil {
		return err
	}
	t := &parked{m: m, repeat: Repeat{Info: wide.Info, Steps: []Step{step}, First: true}, trial: wide.Trial}
	if !t.trial {
		t.repeat.Vote, err = p.tx.Vote(ctx, wide.Info)
	}
	if vote := t.repeat.Vote; err == nil && vote.ReturnedRows && !vote.Prepared {
		err = grid.Faultf(CodeNoConnections, "a change on more cells than the connections can hold open returns rows only where it can be prepared").
			WithHint("Leave RETURNING out, target fewer cells, or raise --max-connections or max_prepared_transactions.")
	}
	if err != nil {
		m.rollBackOpen(p)
		return err
	}
	p.tx.Close()
	m.locked(func() { p.tx, p.prepared = t, t.repeat.Vote.Prepared })
	return nil
}

// renewWide asks whether the caller of a decided change still waits, in which case the cell can go on serving calls.
func (m *Manager) renewWide(p *part) (awaited bool) {
	r, asked, _ := m.inquire(p, ruling.isAwaited)
	m.locked(func() {
		switch {
		case r.Awaited && p.conditional: // its caller knows already, so calls only wait for longer
			p.working = asked
		case r.Awaited:
			m.renewLease(p, asked)
		}
	})
	return r.Awaited && time.Since(asked) < m.lease()
}

// keepLease renews the lease of a part that waits for its turn to commit, until stop is called.
func (m *Manager) keepLease(p *part) (stop func()) {
	ctx, stop := context.WithCancel(m.ctx)
	m.locked(func() {
		m.spawn(func() {
			for m.renewWide(p); pause(ctx, m.tick(), nil); {
				m.renewWide(p)
			}
		})
	})
	return stop
}

// commitTried runs a change for good that the cell has only tried. It is called in turn.
// What it cannot do while the caller waits is left to [Manager.resolveLost], which checks that no newer data is destroyed.
func (m *Manager) commitTried(p *part, repeat Repeat) {
	var failing time.Time
	for {
		again, err := m.runTried(p, repeat)
		switch {
		case err == nil:
			m.end(p, Committed)
			return
		case failing.IsZero():
			failing = time.Now()
		}
		if !again || time.Since(failing) > 6*m.patience() || !pause(m.ctx, m.tick()/8, nil) {
			m.takeTx(p)
			m.lose(p, fmt.Sprint("it could not run the change after the decision: ", grid.AsFault(err).GetMessage()))
			return
		}
	}
}

func (m *Manager) runTried(p *part, repeat Repeat) (again bool, err error) {
	leave, err := m.takeWideTurn(m.ctx)
	if err != nil {
		return false, err
	}
	defer leave()
	ran, err := m.db.Repeat(m.ctx, repeat)
	switch {
	case err != nil:
		return m.renewWide(p), err
	case ran.Refusal != nil:
		return false, ran.Refusal
	case ran.Tx == nil:
		return false, grid.Faultf(grid.CodeDuplicate, "it has ended there already")
	case !repeat.Vote.Guarded && !m.renewWide(p):
		ran.Tx.Close()
		return false, grid.Faultf(CodeRetry, "its caller no longer waits")
	}
	return false, ran.Tx.Commit(m.ctx)
}

// offered returns the reports of a change whose caller's commit is the decision. That caller cannot wait
// for the cells that have only tried it, and their second run may fail, so it is told that they are not done.
func (c *Change) offered() []grid.Report {
	reports, cells := c.reports(grid.OK), c.joined()
	for i, voter := range c.decision.Voters {
		if c.isWide && !voter.Vote.Prepared && (voter.Cell != c.info.Coordinator || c.heldCell() == nil) {
			r := reportOn(reports, cells[i])
			r.Outcome, r.Fault = grid.Behind, grid.Faultf(CodeFinishing, "it has tried the change, and runs it once your own transaction has committed")
		}
	}
	return reports
}

// heldCell returns the place of the cell that keeps its transaction open in a wide change, if one does.
func (c *Change) heldCell() *grid.Coord {
	if self := c.m.node.Map().Self; c.isWide && !c.Immediate && self != nil && self.Capacity != 1 {
		return &self.At
	}
	return nil
}

// commitWide orders the commit of a wide change, and waits for as long as its cells work on that.
func (c *Change) commitWide() {
	if !c.isWide {
		return
	}
	replies := askEagerly[string](c.m.ctx, c.m, kindCommit, c.name(), c.joined()...)
	c.m.locked(func() {
		c.awaited = false
		for _, r := range replies {
			delete(c.waiting, r.answer)
		}
	})
}

// Tried reports whether the cell has yet to run a change that it has tried and voted for.
func (m *Manager) Tried() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.parts {
		if p.isTried() {
			return true
		}
	}
	return false
}
