package commit

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Shared is what the managers of the cells that share their connections to a server have in common.
type Shared struct {
	// wide lets a few cells at a time work for wide changes.
	wide  *semaphore.Weighted
	waits waitsCache

	mu      sync.Mutex
	changes map[ID]*sharedChange
}

// sharedChange is a change that some of those cells have a part in.
type sharedChange struct {
	parts int // guarded by the lock of Shared

	turn   turn // held while the coordinator is asked, and guards the rest
	asked  time.Time
	ruling ruling
}

// wideShares is divided between the cells that work at one time.
const wideShares = 1 << 30

// NewShared returns what [New] needs.
func NewShared() *Shared {
	return &Shared{wide: semaphore.NewWeighted(wideShares), waits: waitsCache{turn: newTurn()}, changes: map[ID]*sharedChange{}}
}

func (s *Shared) join(id ID) *sharedChange {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes[id] == nil {
		s.changes[id] = &sharedChange{turn: newTurn()}
	}
	s.changes[id].parts++
	return s.changes[id]
}

func (s *Shared) leave(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes[id].parts--; s.changes[id].parts == 0 {
		delete(s.changes, id)
	}
}

// holders returns the changes that may hold some of the connections.
func (s *Shared) holders() []ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.changes))
}

// takeWideTurn waits until the cell may work for a wide change. Those take half of the connections that one change could.
func (m *Manager) takeWideTurn(ctx context.Context) (leave func(), err error) {
	shares := int64(wideShares)
	if self := m.node.Map().Self; self != nil {
		shares /= int64(max(1, self.Capacity/2))
	}
	return func() { m.shared.wide.Release(shares) }, m.shared.wide.Acquire(ctx, shares)
}

// inquire asks a part's coordinator what has become of it. The answer held at the time that it returns.
// One that is the same for every cell serves the others for half a tick, or a change on a thousand cells would be asked about by each.
func (m *Manager) inquire(p *part, sameForAll func(ruling) bool) (r ruling, asked time.Time, heard bool) {
	s := p.shared
	s.turn.take()
	defer s.turn.leave()
	if time.Since(s.asked) < m.tick()/2 && sameForAll(s.ruling) {
		return s.ruling, s.asked, true
	}
	s.asked = time.Now()
	s.ruling, heard = askCoordinator[ruling](m, p, kindAsk, inquiry{ID: p.id, Cell: m.self()})
	return s.ruling, s.asked, heard
}

func (r ruling) isOpen() bool    { return r.Status == statusOpen }
func (r ruling) isAwaited() bool { return r.Awaited }
