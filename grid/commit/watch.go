package commit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
)

// The times of a watch. They leave room for a busy machine within the promises: that
// a waiting statement holds nobody up for more than 1 s, and that a deadlock is broken within 2 s.
const (
	LookEvery = 100 * time.Millisecond
	// lookPerCell keeps the looks at very many cells from taking their processes' time.
	lookPerCell = 200 * time.Microsecond
	// lookSoon is the first look while changes have lately been meeting on the same rows.
	lookSoon    = 10 * time.Millisecond
	lookSoonFor = 10 * time.Second
	// lookLate is the first look of a step that queues on one cell. Looks by all who queue would slow the queue, and so bring more looks.
	lookLate    = 300 * time.Millisecond
	HoldUpLimit = 400 * time.Millisecond
	// holdUpRest is how long a step stays back, so that those who waited get their turn.
	holdUpRest = 50 * time.Millisecond
	// deadlockAfter lets stepping back undo the cycles that it can.
	deadlockAfter = time.Second
	// queueLimit is how long a step waits for a connection while its change holds others.
	queueLimit = 5 * time.Second
)

// stepBack ends one try of a step.
type stepBack struct {
	waitsAt grid.Coord
	rest    time.Duration
	// meetsChange says that it waits for nothing but other changes.
	meetsChange bool
}

func (*stepBack) Error() string { return "the step has stepped back" }

// watch looks at what a change waits for, when its work has not ended soon.
type watch struct {
	change      *Change
	patience    time.Duration
	mayStepBack bool

	turn      turn          // held during a look
	waited    time.Duration // in the tries that have stepped back
	waitSeen  time.Time     // since when the looks have found it waiting for a lock
	queued    time.Time     // since when it has waited for a connection
	holdingUp time.Time
	inCycle   map[node]time.Time // when each change was first seen in one with this
	blockers  map[grid.Coord]string
}

func (c *Change) newWatch(patience time.Duration) *watch {
	return &watch{change: c, turn: newTurn(), patience: patience}
}

// start watches a crawl until stop is called. The context ends, with the reason, if the crawl has to.
// Spread says that the step may hold locks on other cells than the one that it waits on.
func (w *watch) start(ctx context.Context, cells []grid.Coord, spread bool) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	m, rest := w.change.m, LookEvery
	m.locked(func() {
		if since := time.Since(m.conflict); since < lookSoonFor && spread {
			rest = lookSoon
		} else if since < queueFor {
			rest = lookLate
		}
	})
	if w.patience > 0 {
		rest = min(rest, w.patience/2)
	}
	timer := time.AfterFunc(rest, func() {
		w.turn.take()
		defer w.turn.leave()
		for w.holdingUp, w.waitSeen = (time.Time{}), (time.Time{}); ctx.Err() == nil; pause(ctx, rest, nil) {
			if err := w.look(ctx, cells, spread); err != nil {
				if cancel(err); !w.waitSeen.IsZero() {
					w.waited += time.Since(w.waitSeen) + rest
				}
			}
			rest = min(2*rest, LookEvery+time.Duration(len(cells))*lookPerCell)
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// look returns why the crawl must stop, if it must.
func (w *watch) look(ctx context.Context, cells []grid.Coord, spread bool) error {
	m, me := w.change.m, node(w.change.info.ID)
	mine := func(l link) bool { return l.Waiter == me }
	g := m.readGraph(ctx, cells)
	if all := m.everywhere(); len(cells) < len(all) && slices.ContainsFunc(g.links, mine) {
		g = m.readGraph(ctx, all)
	}
	if ctx.Err() != nil {
		return nil
	}
	now, waits := time.Now(), g.where(mine)
	if err := w.checkTime(now, waits); err != nil || len(waits) == 0 {
		w.holdingUp = time.Time{}
		return err
	}
	if i := slices.IndexFunc(waits, func(l link) bool { return l.Blocker == me && l.known }); i >= 0 {
		return ownLock(waits[i], w.name(waits[i]))
	}
	if err := w.checkCycle(now, g, waits); err != nil || !w.mayStepBack {
		return err
	}
	back := &stepBack{waitsAt: slices.MinFunc(waits, func(a, b link) int { return a.at.Compare(b.at) }).at}
	back.meetsChange = !slices.ContainsFunc(waits, func(l link) bool { return l.Queued || !l.Blocker.isChange() })
	behind := g.where(func(l link) bool { return l.Blocker == me && l.Waiter != me && !l.toCaller })
	if spread && slices.ContainsFunc(behind, func(l link) bool { return l.Waiter.isChange() && l.Waiter < me }) {
		m.locked(func() { m.conflict = now })
		return back
	}
	// Among changes that only queue for connections, the oldest must keep its place.
	switch {
	case !slices.ContainsFunc(behind, func(l link) bool { return !l.Queued || spread && !w.waitSeen.IsZero() }):
		w.holdingUp = time.Time{}
	case w.holdingUp.IsZero():
		w.holdingUp = now
	case now.Sub(w.holdingUp) >= HoldUpLimit:
		back.rest = holdUpRest
		return back
	}
	return nil
}

func (n node) isChange() bool { return n != "" && !strings.Contains(string(n), "/") }

func (w *watch) name(l link) string { return w.change.m.node.Map().Name(l.at) }

// checkTime ends a wait that has lasted too long.
func (w *watch) checkTime(now time.Time, waits []link) error {
	lock := slices.IndexFunc(waits, func(l link) bool { return !l.Queued })
	if lock < 0 {
		w.waitSeen = time.Time{}
	} else {
		w.waitSeen, w.blockers = cmp.Or(w.waitSeen, now), map[grid.Coord]string{}
		for _, l := range slices.Backward(waits) {
			w.blockers[l.at] = l.Who
		}
		if w.patience > 0 && w.waited+now.Sub(w.waitSeen) >= w.patience {
			return blockedBy(grid.Faultf(grid.CodeLockTimeout, "cell %s: canceling statement due to lock timeout", w.name(waits[lock])), waits[lock].Who)
		}
	}
	queue := slices.IndexFunc(waits, func(l link) bool { return l.Queued })
	switch {
	case queue < 0 || w.change.Steps() == 0:
		w.queued = time.Time{}
	case w.queued.IsZero():
		w.queued = now
	case now.Sub(w.queued) > queueLimit:
		return grid.Faultf(CodeNoConnections, "cell %s: no connection to its database came free, and the transaction holds others", w.name(waits[queue])).
			WithHint("Run fewer transactions at once, keep them shorter, or raise --pool and --max-connections.")
	}
	return nil
}

// checkCycle makes the youngest change of a lasting deadlock its victim.
func (w *watch) checkCycle(now time.Time, g graph, waits []link) error {
	me := node(w.change.info.ID)
	cycle, lasting := g.cycle(me), false
	for _, n := range cycle {
		if w.inCycle == nil {
			w.inCycle = map[node]time.Time{}
		}
		if w.inCycle[n].IsZero() {
			w.inCycle[n] = now
		}
		lasting = lasting || (n != me || len(cycle) == 1) && now.Sub(w.inCycle[n]) >= deadlockAfter
	}
	if !lasting || slices.Max(cycle) != me {
		return nil
	}
	return grid.Faultf(CodeDeadlock, "deadlock detected across cells").
		WithDetail("On cell %s this transaction waits for %s, which in turn waits for it.", w.name(waits[0]), waits[0].Who).
		WithHint("Run the transaction again. Transactions that take their locks in one order cannot deadlock.")
}

// ownLock is the error of a change that waits for itself.
func ownLock(l link, cell string) error {
	switch {
	case l.fromCaller:
		return grid.Faultf(CodeDeadlock, "this session waited for a lock that its own transaction holds on cell %s, through an earlier exec", cell).
			WithHint("A change runs in a separate session on each cell. Use exec or query for the rows that it has locked, or commit first.")
	case l.toCaller:
		return grid.Faultf(grid.CodeLockTimeout, "cell %s: the statement waits for a lock that the caller's own transaction holds", cell).
			WithHint("A change runs in a separate session on each cell, apart from the caller's own transaction. Use exec for both statements, or commit first.")
	}
	return grid.Faultf(grid.CodeLockTimeout, "cell %s: the statement waits for a lock that it holds on another cell of the same server", cell).
		WithHint("Roles and databases belong to the server, so its cells wait for each other. Target one cell of each server.")
}

func blockedBy(fault *grid.Fault, who string) *grid.Fault {
	fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIt waited for %s.", fault.GetDetail(), who))
	return fault.WithHint("%s", cmp.Or(fault.GetHint(), "End the transaction that holds the lock, or raise lock_timeout."))
}

// nameBlockers adds what the watch saw to the lock timeouts that the cells themselves have raised.
func (w *watch) nameBlockers(reports []grid.Report) {
	w.turn.take()
	defer w.turn.leave()
	for i, r := range reports {
		if who := w.blockers[r.At]; who != "" && r.Fault.GetCode() == grid.CodeLockTimeout {
			reports[i].Fault = blockedBy(proto.CloneOf(r.Fault), who)
		}
	}
}

// WatchCaller returns an error if the change's caller is in a deadlock with it on some cells.
// Call it while the caller may be waiting for a lock outside the change, and end ctx when it no longer does.
func (c *Change) WatchCaller(ctx context.Context, cells []grid.Coord) error {
	ctx, cancel := c.within(ctx)
	defer cancel(nil)
	for w := c.newWatch(0); pause(ctx, LookEvery, nil); {
		if err := w.look(ctx, cells, false); err != nil {
			return err
		}
	}
	return nil
}

// Lend says that a session of this cell's database works for the caller of a change, until done is called.
func (m *Manager) Lend(id ID, session Session) (done func()) {
	m.locked(func() { m.lent[session] = id })
	return func() { m.locked(func() { delete(m.lent, session) }) }
}
