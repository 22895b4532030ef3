package commit

import (
	"context"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// decisionLog stores the decisions of the changes that a cell coordinates. One goroutine writes them,
// so that those that come together share a commit. It is guarded by the manager's lock.
type decisionLog struct {
	wake     chan struct{}
	queue    []*logWrite
	finished []ID      // decisions to drop, which can wait for a later write
	dropped  time.Time // when a write last dropped some
	read     bool      // the stored decisions have been taken up, so a change that is unknown has rolled back
}

// logWrite is a decision on its way to the database.
type logWrite struct {
	change *Change
	done   chan struct{}
	err    error // if set, the decision is not stored and never will be
	// orphaned says that the caller has stopped waiting, so the writer sees the change through.
	orphaned bool
}

// dropAfter is how long a finished decision waits for another's write, and how often such a write drops any, since its caller waits for that too.
const dropAfter = 200 * time.Millisecond

// queueDecision is called with the lock held.
func (m *Manager) queueDecision(c *Change) *logWrite {
	w := &logWrite{change: c, done: make(chan struct{})}
	m.log.queue = append(m.log.queue, w)
	backoff.Wake(m.log.wake)
	return w
}

// queueDrop is called with the lock held.
func (m *Manager) queueDrop(id ID) {
	if m.log.finished = append(m.log.finished, id); len(m.log.finished) == 1 {
		backoff.Wake(m.log.wake)
	}
}

// awaitWrite reports whether the write has ended, one way or the other, in the time that a caller waits.
func (m *Manager) awaitWrite(w *logWrite) bool {
	pause(m.ctx, 2*m.patience(), w.done)
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-w.done:
		return true
	default:
		w.orphaned, w.change.reported = true, true
		return false
	}
}

func (m *Manager) endWrite(w *logWrite, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		fault := grid.AsFault(err)
		w.err = grid.Faultf(fault.GetCode(), "the change rolled back, since this cell's database could not store the decision: %s", fault.GetMessage())
	}
	close(w.done)
	switch c := w.change; {
	case !w.orphaned:
	case err == nil:
		m.spawn(c.follow)
	default:
		c.status = statusRollback
		m.spawn(c.Rollback)
	}
}

func (m *Manager) writeDecisions() {
	for {
		select {
		case <-m.log.wake:
		case <-m.ctx.Done():
			return
		}
		var urgent bool
		m.locked(func() { urgent = len(m.log.queue) > 0 || m.draining })
		if !urgent && !pause(m.ctx, dropAfter, m.log.wake) {
			return
		}
		m.writeBatch()
	}
}

func (m *Manager) writeBatch() {
	var batch []*logWrite
	var drop []ID
	m.locked(func() {
		if batch, m.log.queue = m.log.queue, nil; len(batch) == 0 || time.Since(m.log.dropped) >= dropAfter {
			drop, m.log.dropped = slices.Clone(m.log.finished), time.Now()
		}
	})
	if len(batch)+len(drop) == 0 {
		return
	}
	add := make([]*Decision, len(batch))
	for i, w := range batch {
		add[i] = w.change.decision
	}
	ctx, cancel := context.WithTimeout(m.ctx, 4*m.patience())
	err := m.db.Store(ctx, add, drop)
	cancel()
	if err == nil {
		m.locked(func() {
			if m.log.finished = m.log.finished[len(drop):]; len(m.log.finished) > 0 {
				backoff.Wake(m.log.wake)
			}
			m.notify()
		})
	} else {
		time.AfterFunc(m.tick(), func() { backoff.Wake(m.log.wake) }) // for what is still to be dropped
	}
	// Only the database knows whether a write that was cut off has taken effect.
	for grid.OutcomeOf(err) == grid.Unknown && len(batch) > 0 {
		stored, readErr := m.db.Decisions(m.ctx)
		if readErr == nil {
			if slices.ContainsFunc(stored, func(d *Decision) bool { return d.ID == add[0].ID }) {
				err = nil
			}
			break
		}
		if !pause(m.ctx, m.tick()/4, nil) {
			return
		}
	}
	for _, w := range batch {
		m.endWrite(w, err)
	}
}

// readDecisions takes up the changes that an earlier process has left.
func (m *Manager) readDecisions(ctx context.Context) error {
	stored, err := m.db.Decisions(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range stored {
		if m.changes[d.ID] == nil && !slices.Contains(m.log.finished, d.ID) {
			c := &Change{m: m, turn: newTurn(), info: d.Info, status: statusDeciding, reported: true}
			c.ctx, c.cancel = context.WithCancelCause(m.ctx)
			c.adopt(d)
			m.changes[d.ID] = c
			m.spawn(c.follow)
		}
	}
	m.log.read = true
	return nil
}

var errStarting = grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "its process is starting"))

// serveAsk tells a cell what has become of a change.
func (m *Manager) serveAsk(_ context.Context, q inquiry) (ruling, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.changes[q.ID]
	switch {
	case c == nil && !m.log.read:
		return ruling{}, errStarting
	case c == nil || c.decision != nil && c.waiting[q.Cell] == nil:
		return ruling{Status: statusRollback}, nil
	case !q.Lost:
		return ruling{Status: c.status, Awaited: c.awaited}, nil
	}
	m.abortForLoss(c)
	r := ruling{Status: c.status}
	if d := c.decision; c.status == statusCommit {
		voter := d.Voters[slices.IndexFunc(d.Voters, func(v Voter) bool { return v.Cell == q.Cell })]
		r.Repeat, r.Age = &Repeat{Info: d.Info, Vote: voter.Vote}, time.Since(d.Decided)
		for _, number := range voter.Steps {
			r.Repeat.Steps = append(r.Repeat.Steps, d.Steps[number])
		}
		if d.StepCount == 1 && !slices.ContainsFunc(d.Voters, func(v Voter) bool { return v.Vote.ReturnedRows }) {
			r.Unchecked = max(0, time.Until(c.unchecked))
		}
	}
	return r, nil
}

// abortForLoss rolls back a change that a cell has lost, if there is still time. It is called with the lock held.
func (m *Manager) abortForLoss(c *Change) {
	why := grid.Faultf(CodeRetry, "the change was rolled back, since one of its cells lost its transaction").WithHint("Run the transaction again.")
	if c.status == statusOpen && c.doomLocked(why) {
		m.spawn(c.Rollback)
	}
}

type owedInquiry struct {
	Cell string
	// Restarted is the cell's place, if it has lost its transactions.
	Restarted *grid.Coord
}

// serveAskOwed lists the changes that a cell may have to commit. If it has restarted, no other that it had voted on will commit.
func (m *Manager) serveAskOwed(_ context.Context, q owedInquiry) (owed []ID, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.log.read {
		return nil, errStarting
	}
	for id, c := range m.changes {
		if c.waiting[q.Cell] != nil || q.Restarted == nil {
			owed = append(owed, id)
		} else if slices.Contains(c.joined(), *q.Restarted) {
			m.abortForLoss(c)
		}
	}
	if q.Restarted == nil {
		owed = append(owed, m.log.finished...) // a crash would bring their orders back
	}
	return owed, nil
}
