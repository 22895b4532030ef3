package commit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// Recover takes up what the database holds of unfinished changes. Call it whenever the process has become the database's owner.
func (m *Manager) Recover(ctx context.Context) error {
	if err := m.readDecisions(ctx); err != nil {
		return fmt.Errorf("read the decisions of changes: %w", err)
	}
	if err := m.adoptPrepared(ctx); err != nil {
		return fmt.Errorf("list the prepared transactions: %w", err)
	}
	notes, err := m.db.Notes(ctx)
	if err != nil {
		return fmt.Errorf("read which cells may owe this one a decision: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, stored := range notes {
		if m.noted[stored.ID] == nil {
			n := m.newNote(stored, m.newPart(stored.ID, stored.Coordinator, stageNote))
			m.spawn(func() { m.keepNote(n) })
		}
	}
	m.recovered = true
	m.notify()
	backoff.Wake(m.rescan)
	return nil
}

func (m *Manager) adoptPrepared(ctx context.Context) error {
	found, err := m.db.Prepared(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, prepared := range found {
		if m.parts[prepared.ID] == nil {
			p := m.newPart(prepared.ID, prepared.Coordinator, stageVoted)
			p.prepared, p.conditional = true, true // which it may be
		}
	}
	return err
}

// watchPrepared looks, ever less often, for a transaction that a connection prepared after it was given up for lost.
func (m *Manager) watchPrepared() {
	const longest = time.Hour
	for rest := longest; ; {
		var due <-chan time.Time
		if rest < longest {
			due = time.After(rest)
		}
		select {
		case <-m.rescan:
			rest = m.tick()
		case <-due:
			if m.adoptPrepared(m.ctx) == nil {
				rest *= 2
			}
		case <-m.ctx.Done():
			return
		}
	}
}

// adoptLost returns the part of a change that the cell may have to commit. It is called with the lock held.
func (m *Manager) adoptLost(id ID, coordinator string) *part {
	if m.parts[id] == nil {
		m.newPart(id, coordinator, stageLost)
	}
	return m.parts[id]
}

// tend looks after a part until it ends. One that ends within a tick, as most do, needs nothing.
func (m *Manager) tend(p *part) {
	timer := time.NewTimer(m.tick())
	defer timer.Stop()
	for rest := m.tick() / 32; ; rest = min(2*rest, m.tick()) {
		select {
		case <-p.ended:
			return
		case <-m.ctx.Done():
			m.giveUp(p)
			return
		case <-p.wake:
			rest = m.tick() / 32
		case <-timer.C:
		}
		if p.isEnded() {
			return
		}
		m.advance(p)
		if m.showIfBehind(p) {
			timer.Reset(rest)
		} else {
			timer.Reset(m.tick())
		}
	}
}

func (m *Manager) giveUp(p *part) {
	m.locked(func() {
		if p.interrupt != nil {
			p.interrupt()
		}
	})
	if p.take(context.Background()) {
		defer p.leave()
		if tx := m.takeTx(p); tx != nil {
			tx.Close()
		}
		m.shared.leave(p.id)
		// The part stays on the books, so that it still holds calls back.
		close(p.ended)
	}
}

// advance does what can be done for a part that has gone quiet.
func (m *Manager) advance(p *part) {
	switch m.stageOf(p) {
	case stageOpen:
		m.checkOpen(p)
	case stageVoted:
		m.resolveVoted(p)
	case stageLost:
		m.resolveLost(p, false)
	case stageNote:
		m.resolveNote(p)
	}
}

// askCoordinator returns the zero answer if it cannot be had.
func askCoordinator[A any](m *Manager, p *part, kind string, request any) (answer A, heard bool) {
	at, found := m.locate(p.coordinator)
	if !found {
		m.explain(p, "the cell that decides it is not on the map")
		return answer, false
	}
	r := ask[A](m.ctx, m, kind, request, at)[0]
	if r.Outcome != grid.OK {
		m.explain(p, fmt.Sprintf("cell %s decides it, and does not answer", m.node.Map().Name(at)))
	}
	return r.answer, r.Outcome == grid.OK
}

// checkOpen rolls back a part that its coordinator has forgotten, or has not been heard from for DeadAfter.
func (m *Manager) checkOpen(p *part) {
	r, _, heard := m.inquire(p, ruling.isOpen)
	m.mu.Lock()
	if heard {
		p.heard, p.problem = time.Now(), ""
	}
	silent := time.Since(p.heard) > m.node.DeadAfter()
	m.mu.Unlock()
	if silent || r.Status == statusRollback {
		m.dropOpen(m.ctx, p)
	}
}

func (m *Manager) resolveVoted(p *part) {
	if !p.take(m.ctx) {
		return
	}
	m.checkAlive(p)
	m.mu.Lock()
	decision, voted := p.decision, p.stage == stageVoted
	m.mu.Unlock()
	if p.prepared && p.tx != nil {
		m.takeTx(p).Close() // the wait may be long, and needs no connection
	}
	if voted && decision != statusUnknown {
		m.finishVoted(p, decision == statusCommit)
	}
	if p.leave(); !voted || decision != statusUnknown {
		return
	}
	r, asked, heard := m.inquire(p, ruling.isOpen)
	if !heard {
		r.Status = m.askPeers(p)
	}
	switch r.Status {
	case statusOpen:
		m.locked(func() { m.renewLease(p, asked) })
	case statusDeciding:
		m.explain(p, "the decision is still being stored")
	case statusCommit, statusRollback:
		m.apply(m.ctx, p, r.Status)
	case statusUnknown:
	}
}

// askPeers learns the decision from the other cells, if one of them has committed, or is a voter that has not voted.
func (m *Manager) askPeers(p *part) status {
	var voters []grid.Coord
	m.locked(func() { voters = p.voters.cells() })
	cells := voters
	if voters == nil {
		cells = slices.Compact(slices.Clone(m.node.Map().Places()))
	}
	found := statusUnknown
	for _, r := range ask[status](m.ctx, m, kindAskPeer, name{ID: p.id}, cells...) {
		if r.answer == statusCommit {
			return statusCommit
		}
		if r.answer == statusRollback && voters != nil {
			found = statusRollback
		}
	}
	return found
}

func (m *Manager) serveAskPeer(ctx context.Context, q name) (status, error) {
	var p *part
	var decision status
	m.locked(func() {
		if p = m.parts[q.ID]; p != nil {
			decision = p.decision
		}
	})
	if decision != statusUnknown || p != nil && (m.stageOf(p) != stageOpen || !m.dropOpen(ctx, p)) {
		return decision, nil
	}
	// The record counts for more, since a step that came late can make a part anew.
	undone := m.undone.Contains(q.ID)
	switch ending, err := m.db.Ending(ctx, q.ID); {
	case err != nil:
		return statusUnknown, err
	case ending == Committed:
		return statusCommit, nil
	case ending == NotEnded && undone:
		return statusRollback, nil
	}
	return statusUnknown, nil
}

// resolveNote learns which changes the cell may have voted on before it restarted.
func (m *Manager) resolveNote(p *part) {
	self := m.node.Map().Self
	if self == nil {
		return
	}
	owed, heard := askCoordinator[[]ID](m, p, kindAskOwed, owedInquiry{Cell: self.Id, Restarted: &self.At})
	if !heard && !m.removed(p.coordinator) || !p.take(m.ctx) {
		return
	}
	defer p.leave()
	m.locked(func() {
		for _, id := range owed {
			if lost := m.adoptLost(id, p.coordinator); lost.note == nil {
				lost.note = p.note
				p.note.users++
			}
		}
	})
	m.end(p, NotEnded)
}
