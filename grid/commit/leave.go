package commit

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
)

// Leave settles the changes of a cell that is about to be removed: it waits for those under way, and holds new ones back for a while.
// A cell that cannot be reached has nothing to settle, since no change waits for a cell that has been removed.
func (m *Manager) Leave(ctx context.Context, at grid.Coord) error {
	if r := ask[none](ctx, m, kindLeave, none{}, at)[0]; r.Outcome == grid.Failed {
		return r.Fault
	}
	return ctx.Err()
}

func (m *Manager) serveLeave(ctx context.Context, _ none) (none, error) {
	var fault *grid.Fault
	for settled := false; !settled && ctx.Err() == nil; {
		limited, cancel := context.WithTimeout(ctx, m.tick())
		settled = m.waitUntil(limited, func() bool {
			m.leavesBy = time.Now().Add(m.patience())
			fault = m.overdue()
			return fault != nil || len(m.parts)+len(m.changes) == 0
		})
		cancel()
	}
	if fault == nil && ctx.Err() == nil {
		return none{}, nil
	}
	m.locked(func() { m.leavesBy = time.Time{} })
	if fault == nil {
		return none{}, grid.Ended(grid.Skipped, ctx.Err())
	}
	return none{}, fault.WithHint("Settle it first: \"narugn change list --unfinished\" shows what it waits for.")
}

// overdue names a change that will not end soon. It is called with the lock held.
func (m *Manager) overdue() *grid.Fault {
	for _, p := range m.parts {
		if p.published {
			return grid.Faultf(grid.CodeNotReady, "the cell has not finished change %s: %s", p.id, p.why())
		}
	}
	for id, c := range m.changes {
		if c.reported && len(c.waiting) > 0 && time.Since(c.unchecked) > m.patience() {
			return grid.Faultf(grid.CodeNotReady, "the cell has decided change %s, which other cells have not finished", id)
		}
	}
	return nil
}

// awaitStaying keeps a new part back while the cell may be leaving. If it does leave, the change goes on without it.
func (m *Manager) awaitStaying(ctx context.Context, id ID) {
	for leaving := true; leaving && ctx.Err() == nil && m.self() != ""; {
		if m.locked(func() { leaving = m.parts[id] == nil && m.changes[id] == nil && time.Now().Before(m.leavesBy) }); leaving {
			pause(ctx, m.tick()/32, nil)
		}
	}
}
