package commit

import (
	"context"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// stage is how far a cell's part in a change has come.
type stage uint8

const (
	stageOpen  stage = iota // it has not voted, and may roll back at any time
	stageVoted              // only the decision ends it
	stageLost               // it may have voted, and its transaction is gone
	stageNote               // no change, but a note from an earlier process that the coordinator has yet to explain
)

// part is a cell's share of one change.
type part struct {
	id          ID
	coordinator string
	turn        turn // full while someone works on the part
	ended       chan struct{}
	wake        chan struct{}
	shared      *sharedChange

	// Changed only in turn; tx also under the manager's lock.
	tx     Tx
	steps  []uint32 // their serials
	repair bool

	// Guarded by the manager's lock.
	stage       stage
	serial      uint32 // of the newest message
	interrupt   func() // stops the work of an older one
	firm        bool   // the change has locks that stepping back would not free
	heard       time.Time
	leaseEnd    time.Time // calls that come later wait for the part to end
	working     time.Time // when a wide change was last known to be on its way to the cell
	leased      bool      // otherwise all calls do
	prepared    bool
	wide        bool
	conditional bool
	voters      places // if known
	note        *note
	decision    status
	ending      Ending
	problem     string // why it has not ended
	needsAdmin  bool
	published   bool // the map says that the cell is behind for it
}

// newPart is called with the lock held.
func (m *Manager) newPart(id ID, coordinator string, stage stage) *part {
	now := time.Now()
	p := &part{
		id: id, coordinator: coordinator, stage: stage, heard: now, leaseEnd: now,
		turn: newTurn(), ended: make(chan struct{}), wake: make(chan struct{}, 1), shared: m.shared.join(id),
	}
	if m.parts[id] = p; stage != stageOpen {
		backoff.Wake(p.wake)
	}
	m.undone.Remove(id)
	m.spawn(func() { m.tend(p) })
	return p
}

// take waits for the part's turn, and reports whether it got it before the part or ctx ended. If so, call leave.
func (p *part) take(ctx context.Context) bool {
	select {
	case p.turn <- struct{}{}:
	case <-p.ended:
		return false
	case <-ctx.Done():
		return false
	}
	if p.isEnded() {
		p.leave()
		return false
	}
	return true
}

func (p *part) leave() { p.turn.leave() }

func (p *part) isEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (m *Manager) stageOf(p *part) stage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return p.stage
}

// takeTx ends the part's use of its transaction, and returns it. It is called in turn.
func (m *Manager) takeTx(p *part) (tx Tx) {
	m.locked(func() { tx, p.tx = p.tx, nil })
	return tx
}

// end removes a part that has no transaction left. It is called in turn.
func (m *Manager) end(p *part, ending Ending) {
	m.mu.Lock()
	delete(m.parts, p.id)
	m.shared.leave(p.id)
	if p.ending = ending; ending == RolledBack {
		m.undone.Add(p.id, struct{}{})
	}
	p.note.release()
	close(p.ended)
	m.notify()
	published := p.published
	m.mu.Unlock()
	if published {
		m.publish()
	}
}

func errLost() *grid.Fault {
	return grid.Faultf(CodeRetry, "it lost the transaction's work there, so the change cannot commit").WithHint("Run the transaction again.")
}

var errSuperseded = grid.Ended(grid.Skipped, context.Canceled)

// enter takes the turn of the part that a message is for, stopping the work of any older message, and brings
// its transaction to what the header says. After a nil error, call [Manager.exit].
func (m *Manager) enter(ctx context.Context, h header, interrupt func()) (*part, error) {
	self := m.node.Map().Self
	if self == nil {
		return nil, errStarting
	}
	joined := h.Joined.has(self.At)
	for ctx.Err() == nil {
		p, err := m.claim(h, joined, interrupt)
		if err != nil {
			return nil, err
		}
		if !p.take(ctx) {
			continue
		}
		if err := m.trim(ctx, p, h, joined); err != nil {
			m.exit(p)
			return nil, err
		}
		return p, nil
	}
	return nil, errSuperseded
}

func (m *Manager) claim(h header, joined bool, interrupt func()) (*part, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.parts[h.ID]
	switch {
	case p == nil && joined:
		return nil, errLost()
	case p == nil && (m.draining || m.ctx.Err() != nil):
		return nil, grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "its process is stopping"))
	case p == nil:
		p = m.newPart(h.ID, h.Coordinator, stageOpen)
		p.tx = m.db.Begin()
	case p.stage != stageOpen || p.serial >= h.Serial || p.coordinator != h.Coordinator:
		return nil, errSuperseded
	case p.interrupt != nil:
		p.interrupt()
	}
	p.serial, p.interrupt, p.firm, p.heard = h.Serial, interrupt, len(h.Kept) > 0, time.Now()
	return p, nil
}

func (m *Manager) trim(ctx context.Context, p *part, h header, joined bool) error {
	var stale bool
	if m.locked(func() { stale = p.stage != stageOpen || p.serial != h.Serial }); stale {
		return errSuperseded
	}
	kept := 0
	for joined && kept < len(p.steps) && slices.Contains(h.Kept, p.steps[kept]) {
		kept++
	}
	if kept < len(p.steps) {
		// A cancel must not break off the undoing, which would lose the steps that stand.
		if p.steps = p.steps[:kept]; p.tx.Undo(context.WithoutCancel(ctx), kept) != nil {
			p.steps = nil
			return errLost()
		}
		if _, isParked := p.tx.(*parked); isParked {
			m.locked(func() { p.tx, p.wide, p.prepared = m.db.Begin(), false, false })
		}
	}
	if joined && kept == 0 {
		return errLost()
	}
	return nil
}

// exit gives up the turn, and the part too if it holds nothing.
func (m *Manager) exit(p *part) {
	defer p.leave()
	if !p.isEnded() && m.stageOf(p) == stageOpen && (len(p.steps) == 0 || !p.tx.Alive()) {
		m.takeTx(p).Close()
		m.end(p, NotEnded)
	}
}

func (m *Manager) serveStep(ctx context.Context, task *grid.Task, q stepRequest, body []byte) error {
	if err := m.Admit(ctx, task, q.Repair); err != nil {
		return err
	}
	m.awaitStaying(ctx, q.Header.ID)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := m.enter(ctx, q.Header, cancel)
	if err != nil {
		return err
	}
	defer m.exit(p)
	if q.Begins {
		err = m.awaitWide(ctx, p, q.Wide != nil)
	}
	switch step := (Step{Kind: q.Kind, Body: body}); {
	case err != nil:
	case q.Wide != nil && (!q.Wide.Holds || q.Header.Coordinator != m.self()):
		err = m.runWide(ctx, task, p, step, *q.Wide)
	default:
		err = p.tx.Run(ctx, task, step, q.Keep)
	}
	if err != nil {
		return err
	}
	if q.Keep {
		p.steps, p.repair = append(p.steps, q.Header.Serial), q.Repair
	}
	return nil
}

func (m *Manager) serveUndo(ctx context.Context, h header) (none, error) {
	p, err := m.enter(ctx, h, nil)
	if err == nil {
		m.exit(p)
	}
	return none{}, err
}

func (m *Manager) serveRollback(ctx context.Context, q name) (none, error) {
	var p *part
	if m.locked(func() { p = m.parts[q.ID] }); p != nil && p.coordinator == q.Coordinator {
		m.apply(ctx, p, statusRollback)
	}
	return none{}, nil
}

// dropOpen rolls back a part that has not voted, and reports whether there is none left that has.
func (m *Manager) dropOpen(ctx context.Context, p *part) bool {
	m.locked(func() {
		if p.stage == stageOpen && p.interrupt != nil {
			p.interrupt()
		}
	})
	if !p.take(ctx) {
		return p.isEnded()
	}
	defer p.leave()
	if m.stageOf(p) != stageOpen {
		return false
	}
	m.rollBackOpen(p)
	return true
}

// rollBackOpen is called in turn.
func (m *Manager) rollBackOpen(p *part) {
	if m.takeTx(p).Rollback(m.ctx) != nil {
		backoff.Wake(m.rescan)
	}
	m.end(p, RolledBack)
}
