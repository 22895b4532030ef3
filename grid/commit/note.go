package commit

import (
	"context"
	"time"
)

// noteLinger is how long a note that no part needs is kept for the next. A longer time saves commits,
// and widens the moment in which a crash makes the cell depend on the coordinator for nothing.
const noteLinger = 250 * time.Millisecond

// note is a [Note] that may be in the database. It is guarded by the manager's lock.
type note struct {
	Note
	stored chan struct{} // closed once err is set
	err    error
	users  int
	idle   time.Time // since when it has had no user
	wake   chan struct{}
}

// newNote is called with the lock held, for a part that uses the note.
func (m *Manager) newNote(stored Note, p *part) *note {
	n := &note{Note: stored, stored: make(chan struct{}), users: 1, wake: make(chan struct{}, 1)}
	m.noted[n.ID], p.note = n, n
	return n
}

func (n *note) release() {
	if n == nil {
		return
	}
	if n.users--; n.users == 0 {
		n.idle = time.Now()
	}
}

// useNote makes sure that the cell's next process will ask the part's coordinator what it has missed.
func (m *Manager) useNote(ctx context.Context, p *part) error {
	m.mu.Lock()
	n := m.notes[p.coordinator]
	if n != nil {
		n.users, p.note = n.users+1, n
	} else {
		n = m.newNote(Note{ID: NewID(), Coordinator: p.coordinator}, p)
		m.notes[p.coordinator] = n
		m.spawn(func() {
			n.err = m.db.AddNote(m.ctx, n.Note)
			if n.err != nil {
				m.locked(func() { m.retire(n) })
			}
			close(n.stored)
			m.keepNote(n)
		})
	}
	m.mu.Unlock()
	select {
	case <-n.stored:
		return n.err
	case <-ctx.Done():
		return errSuperseded
	}
}

// retire keeps new votes from using a note. It is called with the lock held.
func (m *Manager) retire(n *note) {
	if m.notes[n.Coordinator] == n {
		delete(m.notes, n.Coordinator)
	}
}

// keepNote drops a note once it is no longer used.
func (m *Manager) keepNote(n *note) {
	for used, rest := true, noteLinger; used; {
		if !pause(m.ctx, rest, n.wake) {
			return
		}
		m.locked(func() {
			if rest = noteLinger; m.draining {
				rest /= 16
			}
			if used = n.users > 0 || time.Since(n.idle) < rest; !used {
				m.retire(n)
			}
		})
	}
	for m.db.DropNote(m.ctx, n.ID) != nil {
		if !pause(m.ctx, m.tick(), nil) {
			return
		}
	}
	m.locked(func() {
		delete(m.noted, n.ID)
		m.notify()
	})
}
