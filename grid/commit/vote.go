package commit

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

func (m *Manager) serveVote(ctx context.Context, q voteRequest) (Voter, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := m.enter(ctx, q.Header, cancel)
	if err != nil {
		return Voter{}, err
	}
	defer m.exit(p)
	vote, err := p.tx.Vote(ctx, q.Info)
	if err == nil {
		err = m.checkOrder(ctx, p, false)
	}
	if err == nil && m.Tried() {
		err = grid.Faultf(CodeRetry, "it has to finish a change on more cells first").WithHint("Run the transaction again.")
	}
	if err == nil && !vote.Prepared {
		err = m.useNote(ctx, p)
	}
	if err != nil {
		m.rollBackOpen(p)
		return Voter{}, err
	}
	m.locked(func() {
		p.stage, p.prepared, p.conditional, p.voters, p.heard = stageVoted, vote.Prepared, q.Conditional, q.Header.Joined, time.Now()
		m.renewLease(p, p.heard)
	})
	return Voter{Cell: m.self(), Vote: vote}, nil
}

// checkOrder refuses to let a part commit while the cell may have to run an earlier change again. The loss of that
// change's transaction has freed its locks, so this part may have overtaken it here, and follows it on other cells.
func (m *Manager) checkOrder(ctx context.Context, p *part, repair bool) error {
	var unprepared []*part
	m.locked(func() {
		for _, other := range m.parts {
			if other.stage == stageVoted && !other.prepared && !other.wide {
				unprepared = append(unprepared, other)
			}
		}
	})
	if len(unprepared) > 0 {
		ctx, cancel := context.WithTimeout(ctx, m.patience())
		defer cancel()
		for _, other := range unprepared {
			if other.take(ctx) {
				m.checkAlive(other)
				other.leave()
			} else if ctx.Err() != nil {
				return errOvertakes(other)
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.parts {
		if other != p && other.stage >= stageLost && !repair {
			return errOvertakes(other)
		}
	}
	return nil
}

func errOvertakes(earlier *part) error {
	return grid.Faultf(CodeRetry, "it has to finish change %s first", earlier.id).WithHint("Run the transaction again.")
}

// checkAlive notices the loss of an open transaction that has voted. It is called in turn.
func (m *Manager) checkAlive(p *part) {
	var open bool
	if m.locked(func() { open = p.stage == stageVoted && !p.prepared }); open && !p.tx.Alive() {
		m.takeTx(p).Close()
		m.lose(p, "it lost its transaction")
	}
}

// lose notes that a part's transaction is gone. The parts that have not voted may have its locks by now, and must give them back.
func (m *Manager) lose(p *part, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.stage, p.prepared, p.wide, p.problem = stageLost, false, false, why
	if now := time.Now(); p.leaseEnd.After(now) {
		p.leaseEnd = now
	}
	backoff.Wake(p.wake)
	for _, other := range m.parts {
		if other.stage == stageOpen {
			m.spawn(func() { m.dropOpen(m.ctx, other) })
		}
	}
}

// serveCommit answers with the cell's id once the change has ended here for good.
func (m *Manager) serveCommit(ctx context.Context, q name) (string, error) {
	for ctx.Err() == nil && m.ctx.Err() == nil {
		m.mu.Lock()
		p, recovered := m.parts[q.ID], m.recovered
		m.mu.Unlock()
		if !recovered {
			return "", errStarting
		}
		if p == nil {
			// The order has come again, or the database is one that was restored from a backup.
			if ending, err := m.db.Ending(ctx, q.ID); err != nil || ending != NotEnded {
				return m.self(), err
			}
			m.locked(func() { p = m.adoptLost(q.ID, q.Coordinator) })
		}
		m.apply(ctx, p, statusCommit)
		if !p.isEnded() {
			pause(ctx, m.tick()/2, p.ended)
		}
		m.mu.Lock()
		ending, why := p.ending, p.why()
		m.mu.Unlock()
		switch {
		case !p.isEnded():
			return "", grid.Ended(grid.Behind, grid.Faultf(grid.CodeNotReady, "%s", why))
		case ending == Committed || ending == Abandoned:
			return m.self(), nil
		}
	}
	return "", errSuperseded
}

// apply carries a decision out as far as can be done at once. What is left is for [Manager.tend].
func (m *Manager) apply(ctx context.Context, p *part, decision status) {
	// A part that has not voted is not one that the decision counts on.
	if m.dropOpen(ctx, p) || !p.take(ctx) {
		return
	}
	defer p.leave()
	var news bool
	m.locked(func() {
		if news = p.decision == statusUnknown && p.stage != stageNote && p.stage != stageOpen; news {
			p.decision = decision
		}
	})
	if !news {
		return
	}
	if m.stageOf(p) == stageVoted {
		m.finishVoted(p, decision == statusCommit)
	} else if decision == statusRollback {
		m.end(p, RolledBack)
	}
	backoff.Wake(p.wake)
}

// finishVoted ends the transaction of a part that has voted. It is called in turn.
func (m *Manager) finishVoted(p *part, commit bool) {
	if p.wide && commit {
		defer m.keepLease(p)()
	}
	if t, isParked := p.tx.(*parked); isParked && p.prepared {
		m.takeTx(p)
	} else if isParked && commit {
		m.commitTried(p, t.repeat)
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, 6*m.patience())
	defer cancel()
	var err error
	ending := RolledBack
	switch tx := m.takeTx(p); {
	case tx != nil && commit:
		ending, err = Committed, tx.Commit(ctx)
	case tx != nil:
		err = tx.Rollback(ctx)
	default:
		if err = m.db.FinishPrepared(ctx, Prepared{p.id, p.coordinator}, commit); err == nil && commit {
			ending, err = m.db.Ending(ctx, p.id)
		}
	}
	switch {
	case err == nil && ending == NotEnded:
		m.lose(p, "its prepared transaction is gone")
	case err == nil || !commit && !p.prepared:
		m.end(p, ending)
	case !p.prepared:
		m.lose(p, "its commit failed: "+grid.AsFault(err).GetMessage())
	default:
		m.explain(p, "it cannot end its prepared transaction: "+grid.AsFault(err).GetMessage())
	}
}

func (m *Manager) serveCommitAlone(ctx context.Context, q voteRequest) (none, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := m.enter(ctx, q.Header, cancel)
	if err != nil {
		return none{}, err
	}
	defer p.leave()
	if err := m.checkOrder(ctx, p, p.repair); err != nil {
		m.rollBackOpen(p)
		return none{}, err
	}
	// The part keeps its session until the end, since the commit's checks can wait for locks.
	err = p.tx.CommitAlone(ctx, q.Info)
	m.takeTx(p)
	m.end(p, NotEnded)
	return none{}, err
}

// serveSeal says for good whether a change on this cell alone has committed.
func (m *Manager) serveSeal(ctx context.Context, info Info) (Ending, error) {
	if _, err := m.serveRollback(ctx, name{ID: info.ID, Coordinator: info.Coordinator}); err != nil {
		return NotEnded, err
	}
	return m.db.Seal(ctx, info, RolledBack)
}
