package commit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// A node of the graph of waits is a change's id, or else a session of some server.
type node string

// edge says that one node waits for another, on some cell.
type edge struct {
	Waiter, Blocker node
	Who             string
	// Queued says that the wait is for a connection, which any of the blockers can give.
	Queued bool
}

// owner says whose a session is.
type owner struct {
	Session node
	Change  ID
	Caller  bool // it is the caller's own, and not one that runs the change's steps
	Firm    bool // stepping back would not free all that the change holds
}

// waitsAnswer is what one cell sees.
type waitsAnswer struct {
	Edges  []edge
	Owners []owner
}

// waitsCache lets the changes and cells that ask at one time share a look at their server's locks. It is guarded by its turn.
type waitsCache struct {
	turn  turn
	at    time.Time
	waits []Wait
}

const waitsFresh = 20 * time.Millisecond

// Waits returns who waits for whom on the cell's server.
func (m *Manager) Waits(ctx context.Context) ([]Wait, error) {
	return m.readWaits(ctx, time.Now().Add(-waitsFresh))
}

// readWaits returns a reading that is newer than a time.
func (m *Manager) readWaits(ctx context.Context, after time.Time) ([]Wait, error) {
	cache := &m.shared.waits
	select {
	case cache.turn <- struct{}{}:
		defer cache.turn.leave()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if now := time.Now(); cache.at.Before(after) {
		waits, err := m.db.Waits(ctx)
		if err != nil {
			return nil, err
		}
		cache.at, cache.waits = now, waits
	}
	return cache.waits, nil
}

func (m *Manager) serveWaits(ctx context.Context, _ none) (answer waitsAnswer, err error) {
	self := m.node.Map().Self
	if self == nil {
		return answer, errStarting
	}
	nodeOf := func(s Session) node { return node(fmt.Sprintf("%s/%d", self.GetServer().GetId(), s)) }
	var queued, prepared []node
	own, after := map[Session]bool{}, time.Now().Add(-waitsFresh)
	m.locked(func() {
		for _, p := range m.parts {
			if p.prepared {
				prepared = append(prepared, node(p.id))
			}
			if p.tx == nil {
				continue
			}
			session, waits := p.tx.Session()
			if waits {
				queued = append(queued, node(p.id))
			} else if session != 0 {
				own[session] = true
				answer.Owners = append(answer.Owners, owner{nodeOf(session), p.id, false, p.firm})
			}
			// A reading from before the part's message could be about its connection's last user.
			if p.stage == stageOpen && p.heard.After(after) {
				after = p.heard
			}
		}
		for session, id := range m.lent {
			own[session] = true
			answer.Owners = append(answer.Owners, owner{nodeOf(session), id, true, true})
		}
		for id, c := range m.changes {
			if c.caller != 0 && !c.reported {
				own[c.caller] = true
				answer.Owners = append(answer.Owners, owner{nodeOf(c.caller), id, true, true})
			}
		}
	})
	for _, waiter := range queued {
		answer.Edges = append(answer.Edges, edge{Waiter: waiter, Queued: true})
		for _, blocker := range m.shared.holders() {
			if node(blocker) != waiter {
				answer.Edges = append(answer.Edges, edge{Waiter: waiter, Blocker: node(blocker), Queued: true})
			}
		}
	}
	if len(own) == 0 {
		return answer, nil
	}
	waits, err := m.readWaits(ctx, after)
	for _, w := range near(waits, own) {
		answer.Edges = append(answer.Edges, edge{Waiter: nodeOf(w.Waiter), Blocker: nodeOf(w.Blocker), Who: w.Who})
		// The database does not say which prepared transaction it is.
		for i := 0; w.Blocker == 0 && i < len(prepared); i++ {
			answer.Edges = append(answer.Edges, edge{Waiter: nodeOf(w.Waiter), Blocker: prepared[i], Who: w.Who})
		}
	}
	return answer, err
}

// near returns the waits behind some sessions, and all that those sessions wait for in the end.
func near(waits []Wait, own map[Session]bool) (found []Wait) {
	ahead := maps.Clone(own)
	for grown := true; grown; {
		grown = false
		for _, w := range waits {
			if ahead[w.Waiter] && !ahead[w.Blocker] {
				ahead[w.Blocker], grown = true, true
			}
		}
	}
	for _, w := range waits {
		if ahead[w.Waiter] || own[w.Blocker] {
			found = append(found, w)
		}
	}
	return found
}

// graph is who waits for whom on some cells, with each change's sessions as one node.
type graph struct {
	links   []link
	changes map[node]bool // whether each is firm
}

type link struct {
	edge
	at                   grid.Coord
	fromCaller, toCaller bool
	known                bool // the blocker is a session of its change, and no guess
}

func (m *Manager) readGraph(ctx context.Context, cells []grid.Coord) graph {
	// A cell that does not answer must not keep the others' news back.
	ctx, cancel := context.WithTimeout(ctx, LookEvery*5/2)
	defer cancel()
	replies := askEagerly[waitsAnswer](ctx, m, kindWaits, none{}, cells...)
	g, owners := graph{changes: map[node]bool{}}, map[node]owner{}
	for _, r := range replies {
		for _, o := range r.answer.Owners {
			owners[o.Session] = o
			g.changes[node(o.Change)] = g.changes[node(o.Change)] || o.Firm && !o.Caller
		}
	}
	for _, r := range replies {
		for _, e := range r.answer.Edges {
			l := link{edge: e, at: r.At}
			if o, known := owners[e.Waiter]; known {
				l.Waiter, l.fromCaller = node(o.Change), o.Caller
			}
			if o, known := owners[e.Blocker]; known {
				l.Blocker, l.toCaller, l.known = node(o.Change), o.Caller, true
				g.changes[l.Blocker] = g.changes[l.Blocker] || o.Caller
			}
			g.links = append(g.links, l)
		}
	}
	return g
}

func (g graph) where(holds func(link) bool) []link {
	return slices.DeleteFunc(slices.Clone(g.links), func(l link) bool { return !holds(l) })
}

// cycle returns the changes that are in a deadlock with a change, itself included. It leaves out the waits that will end
// without a victim: those for connections, and those of changes that can step back.
func (g graph) cycle(of node) (changes []node) {
	reach := func(forwards bool) map[node]bool {
		seen := map[node]bool{}
		for queue := []node{of}; len(queue) > 0; queue = queue[1:] {
			for _, l := range g.links {
				from, to := l.Waiter, l.Blocker
				if !forwards {
					from, to = to, from
				}
				if firm, isChange := g.changes[to]; from == queue[0] && !seen[to] && !l.Queued && (firm || !isChange) {
					seen[to], queue = true, append(queue, to)
				}
			}
		}
		return seen
	}
	behind := reach(false)
	for n := range reach(true) {
		if behind[n] && g.changes[n] {
			changes = append(changes, n)
		}
	}
	return changes
}
