// Package commit makes a change on many cells of a grid, exactly once on each or on none, through any fault.
// It knows no PostgreSQL: a cell's database is a [Database].
//
// Each cell has a [Manager]. The cell that a change is called on is its coordinator, and the cells that it
// runs on each have a part in it. A change is some steps, and then a two-phase commit with presumed abort:
//
//  1. Each cell votes. It prepares its transaction if it can. Otherwise it keeps the transaction open,
//     having stored a note that the coordinator may owe it a decision. One note serves many changes.
//  2. The coordinator stores the decision, with the steps if some cell could not prepare.
//  3. The cells commit, each with a record of the change in the same transaction. The coordinator
//     repeats the order until all have, and then drops the decision.
//
// A change on one cell commits there at once, with no vote and no decision. For one on very many, see wide.go.
//
// A cell that hears nothing asks the coordinator, and failing that the other cells. One that has lost its open
// transaction runs the steps again, unless that could destroy newer data; then it waits for an admin.
//
// No call reads a cell that lacks a change which its caller knows to be committed. A cell that has voted serves calls
// only for a lease, which starts anew whenever the coordinator says that the change is still open, and
// the coordinator waits for longer than a lease before it reports a commit that some cell has not confirmed.
// That compares the rates of two clocks, and never their times.
package commit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// The limits of one change.
const (
	MaxSteps = 1000
	// MaxBytes bounds the bodies of all its steps, which must fit one message if a cell has to run them again.
	MaxBytes = 64 << 20
	// RepeatWithin is how long after the decision a cell may run a change again by itself.
	RepeatWithin = 10 * time.Minute
)

// The SQLSTATEs of this package's errors, besides those of package grid.
const (
	CodeRetry         = "40001"
	CodeDeadlock      = "40P01"
	CodeNoConnections = "53300"
)

// Manager is one cell's side of changes: those that it coordinates, and its parts in any.
type Manager struct {
	// OnEnd, if set before the first change, is told how each change that this cell coordinates has ended. It must not block.
	OnEnd func(Info, Ending)

	node   *grid.Node
	db     Database
	shared *Shared
	logger *slog.Logger

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	log     decisionLog
	rescan  chan struct{}
	// undone has the parts that were lately rolled back, for the cells in doubt that ask.
	undone *lru.Cache[ID, struct{}]

	mu        sync.Mutex
	changes   map[ID]*Change
	parts     map[ID]*part
	notes     map[string]*note // by coordinator: the one that new votes use
	noted     map[ID]*note     // all that may be in the database
	lent      map[Session]ID   // the sessions that work for a change's caller, outside the change
	changed   chan struct{}    // closed when a part ends or stops holding calls back
	recovered bool
	draining  bool
	leavesBy  time.Time // until then it may be about to be removed
	conflict  time.Time // when a step last gave way to an older change
}

// New makes a cell's manager, which serves nothing until [Manager.Recover] has succeeded. Close stops it.
func New(node *grid.Node, db Database, shared *Shared, logger *slog.Logger) *Manager {
	m := &Manager{
		node: node, db: db, shared: shared, logger: logger, rescan: make(chan struct{}, 1),
		changes: map[ID]*Change{}, parts: map[ID]*part{}, notes: map[string]*note{}, noted: map[ID]*note{}, lent: map[Session]ID{},
	}
	m.log.wake = make(chan struct{}, 1)
	m.undone, _ = lru.New[ID, struct{}](256) // fails only for a size below one
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.handleMessages()
	m.workers.Go(m.writeDecisions)
	m.workers.Go(m.watchPrepared)
	return m
}

// Drain refuses new changes, and gives those under way a moment to end, so that a clean stop leaves none in doubt.
func (m *Manager) Drain() {
	ctx, cancel := context.WithTimeout(m.ctx, 4*m.tick())
	defer cancel()
	m.mu.Lock()
	m.draining = true
	for _, n := range m.noted {
		backoff.Wake(n.wake)
	}
	m.mu.Unlock()
	backoff.Wake(m.log.wake)
	m.waitUntil(ctx, func() bool {
		for _, c := range m.changes {
			if !c.reported {
				return false
			}
		}
		return len(m.parts)+len(m.noted)+len(m.log.finished) == 0
	})
}

// Close gives up the open transactions, and leaves the rest to the cell's next process.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.workers.Wait()
}

// spawn runs work until Close. It is called with the lock held.
func (m *Manager) spawn(work func()) {
	if m.ctx.Err() == nil {
		m.workers.Go(work)
	}
}

// tick is how often a cell asks about a change that has gone quiet.
func (m *Manager) tick() time.Duration { return m.node.DeadAfter() / 6 }

// lease is how long a cell that has voted serves calls without news.
func (m *Manager) lease() time.Duration { return m.node.DeadAfter() / 2 }

// patience is how long a commit waits for its cells. It is longer than a lease.
func (m *Manager) patience() time.Duration { return m.node.DeadAfter() }

// self returns the cell's id, or "" while it has no place.
func (m *Manager) self() string {
	if self := m.node.Map().Self; self != nil {
		return self.Id
	}
	return ""
}

// locate returns the place of the cell with an id.
func (m *Manager) locate(id string) (at grid.Coord, found bool) {
	r := m.node.Record(id)
	if r == nil || r.GetRemoved() {
		return at, false
	}
	holder := m.node.Map().At(grid.At(r))
	return grid.At(r), holder != nil && holder.Id == id
}

// removed reports whether a cell has left the grid for good.
func (m *Manager) removed(id string) bool { return m.node.Record(id).GetRemoved() }

// notify wakes those in [Manager.waitUntil]. It is called with the lock held.
func (m *Manager) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// nextChange is called with the lock held.
func (m *Manager) nextChange() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// waitUntil reports whether done, which is called with the lock held, came true before ctx ended.
func (m *Manager) waitUntil(ctx context.Context, done func() bool) bool {
	for {
		m.mu.Lock()
		if done() {
			m.mu.Unlock()
			return true
		}
		changed := m.nextChange()
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (m *Manager) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// turn is a lock that is held through long waits, and that a select can wait for.
type turn chan struct{}

func newTurn() turn   { return make(turn, 1) }
func (t turn) take()  { t <- struct{}{} }
func (t turn) leave() { <-t }

// pause waits for the time to pass or the signal, which may be nil, to be raised. It reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, wake chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}
