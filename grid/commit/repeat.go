package commit

import (
	"fmt"
	"time"

	"github.com/narugn/narugn/grid"
)

// resolveLost finds out whether a part whose transaction is gone has to be run again, and runs it if that is safe or forced.
func (m *Manager) resolveLost(p *part, forced bool) {
	// A commit that seemed to fail may have gone through.
	if ending, err := m.db.Ending(m.ctx, p.id); err != nil {
		m.explain(p, "its database cannot be used: "+grid.AsFault(err).GetMessage())
		return
	} else if ending != NotEnded {
		m.endInTurn(p, ending)
		return
	}
	var waits bool
	if m.locked(func() { waits = p.needsAdmin && !forced }); waits {
		return
	}
	asked := time.Now()
	r, heard := askCoordinator[ruling](m, p, kindAsk, inquiry{ID: p.id, Cell: m.self(), Lost: true})
	switch {
	case r.Status == statusRollback || !heard && m.askPeers(p) == statusRollback:
		m.endInTurn(p, RolledBack)
	case r.Repeat != nil && p.take(m.ctx):
		defer p.leave()
		m.locked(func() { p.decision = statusCommit })
		m.repeat(p, r, asked, forced)
	}
}

func (m *Manager) endInTurn(p *part, ending Ending) {
	if p.take(m.ctx) {
		defer p.leave()
		m.end(p, ending)
	}
}

// repeat is called in turn. The ruling's times count from when it was asked for.
func (m *Manager) repeat(p *part, r ruling, asked time.Time, forced bool) {
	trusted := forced || r.Repeat.Vote.Guarded
	late := func() bool { return !trusted && r.Age+time.Since(asked) > RepeatWithin }
	tooLate := fmt.Sprintf("it lost its transaction, and the change is more than %d minutes old", RepeatWithin/time.Minute)
	switch {
	case len(r.Repeat.Steps) == 0:
		m.needAdmin(p, "its prepared transaction is gone, and the statements were not kept")
		return
	case late():
		m.needAdmin(p, tooLate)
		return
	}
	m.explain(p, "it lost its transaction, and is running the change again")
	again, err := m.db.Repeat(m.ctx, *r.Repeat)
	switch {
	case err != nil:
	case again.Ending != NotEnded:
		m.end(p, again.Ending)
	case again.Refusal != nil:
		m.needAdmin(p, "it lost its transaction, and running the change again fails: "+again.Refusal.GetMessage())
	case late():
		again.Tx.Close()
		m.needAdmin(p, tooLate)
	case again.Risk != "" && !trusted && time.Since(asked) >= r.Unchecked:
		again.Tx.Close()
		m.needAdmin(p, "it lost its transaction, and running the change again could destroy newer data: "+again.Risk)
	default:
		if err = again.Tx.Commit(m.ctx); err == nil {
			m.logger.Info("ran a change again, having lost its transaction", "change", p.id)
			m.end(p, Committed)
		}
	}
	if err != nil {
		m.explain(p, "it lost its transaction, and keeps trying to run the change again: "+grid.AsFault(err).GetMessage())
	}
}

func (m *Manager) needAdmin(p *part, why string) {
	m.logger.Warn("a change waits for an admin", "change", p.id, "reason", why)
	m.locked(func() {
		p.problem, p.needsAdmin = why, true
		m.notify()
	})
}
