package migrate

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

const (
	// perServer is how many cells of each server are migrated at once, unless a rollout has a limit of its own.
	perServer = 8
	// saveEvery bounds the work that a new leader repeats.
	saveEvery = 5 * time.Second
)

// orderRetries spaces out the tries of a cell that is blocked, each of which may hold its application up.
var orderRetries = backoff.Policy{First: 200 * time.Millisecond, Longest: 3 * time.Second}

// leader is a cell's copy of the rollouts, which it carries out while the map makes it the leader.
type leader struct {
	Config
	ctx context.Context
	due chan struct{}

	mu       sync.Mutex
	rollouts []*rollout // the oldest first
	stored   snapshot   // as they last were in the database
	savedAt  time.Time
	// unsaved says that the rollouts have changed since, and urgent that this must not wait.
	unsaved, urgent bool
	atWork          map[string]*share // those whose orders have yet to be answered, by their cells' ids
	copying         bool
	moved           chan struct{} // closed when a rollout stops being active
}

// leaderOf returns the cell that carries out the rollouts. Only one with their newest revision can, and the one that wrote that goes first.
func leaderOf(m *grid.Map) (leader *grid.Member) {
	newest := newestRevision(m)
	for _, member := range m.Members {
		if newest != 0 && member.Rollouts == newest && isUp(m, member) && (leader == nil || member.WroteRollouts && !leader.WroteRollouts) {
			leader = member
		}
	}
	return leader
}

func newestRevision(m *grid.Map) (newest uint64) {
	for _, member := range m.Members {
		newest = max(newest, member.Rollouts)
	}
	return newest
}

func (l *leader) leads(m *grid.Map) bool {
	leader := leaderOf(m)
	return leader != nil && m.Self != nil && leader.Id == m.Self.Id
}

// Lead carries out the rollouts whenever this cell is their leader, until ctx ends. A cell that stores none sleeps.
func (s *Service) Lead(ctx context.Context) {
	for l := s.leader; ; {
		var changed <-chan struct{}
		var tick <-chan time.Time
		l.mu.Lock()
		if l.stored.Revision != 0 {
			if changed = l.Node.Changed(); !l.Ready() || l.advance() {
				tick = time.After(lookEvery)
			}
		}
		l.mu.Unlock()
		select {
		case <-changed:
		case <-tick:
		case <-l.due:
		case <-ctx.Done():
			return
		}
	}
}

// advance starts whatever can start, and stores what has changed. It reports whether time alone may bring more to do.
// It is called with the lock held, as are the methods below.
func (l *leader) advance() (busy bool) {
	m := l.Node.Map()
	if !l.leads(m) {
		return false
	}
	var calmed bool
	for _, r := range l.rollouts {
		was, running := r.active, r.State == StateRunning
		if r.active = false; running {
			busy = l.drive(m, r) || busy
		}
		if r.State != StateRunning {
			r.active = r.has(func(s *share) bool { return l.atWork[s.ID] == s })
		}
		if (was || running && r.State != StateRunning) && !r.active {
			calmed, l.unsaved, l.urgent = true, true, true
			l.setStandard(m, r)
		}
		if r.State != StateRunning && !r.active && !r.Recorded {
			l.record(r)
		}
	}
	if l.unsaved && (l.urgent || time.Since(l.savedAt) > saveEvery) {
		if err := l.save(l.ctx, m, nil); err != nil && l.ctx.Err() == nil {
			l.Logger.Debug("cannot store the rollouts yet", "error", err)
		}
	}
	if calmed {
		close(l.moved)
		l.moved = make(chan struct{})
	}
	return l.spread(m) || busy || l.unsaved
}

// drive orders as many of a rollout's cells as may be at work. It reports whether one that is up has to wait.
func (l *leader) drive(m *grid.Map, r *rollout) (waits bool) {
	if r.Kind != Up && !r.isWatched() {
		l.end(r, StateStopped, "its caller has gone")
		return false
	}
	now, canaries := time.Now(), r.has(func(s *share) bool { return s.Canary && s.owed() })
	running := map[string]int{}
	lane := func(member *grid.Member) string {
		if r.Parallel > 0 || member == nil {
			return ""
		}
		return member.GetServer().GetId()
	}
	var ready []*share
	for _, s := range r.Cells {
		member := s.member(m)
		// A cell that has only just been lost gets a moment to come back before its rollout's caller is told.
		lately := !s.lostAt.IsZero() && now.Sub(s.lostAt) < l.Node.DeadAfter()
		switch {
		case l.atWork[s.ID] != nil:
			running[lane(member)]++
			r.active = r.active || s.owed() && (s.lostAt.IsZero() || lately)
		case !s.owed():
		case member == nil && l.Node.Record(s.ID).GetRemoved():
			s.Outcome, s.Problem, l.unsaved = Removed, nil, true
			// If it was the last canary, the others start on the next pass.
			r.active, waits = true, true
		case (member == nil || !isUp(m, member) || !s.lostAt.IsZero() && !lately) && r.Kind != Up:
			s.skip("it was down, and " + string(r.Kind) + " never runs by itself")
			if s.Canary {
				l.end(r, StateFailed, "a canary was down")
				return false
			}
		case member == nil || !isUp(m, member):
			if r.active, waits = r.active || lately, waits || lately; !lately {
				s.lostAt = time.Time{}
			}
		case canaries && !s.Canary:
		default:
			r.active, waits = r.active || s.lostAt.IsZero() || lately, true
			if !now.Before(s.notBefore) {
				ready = append(ready, s)
			}
		}
	}
	// A cell that is blocked must not keep others from their first try.
	slices.SortStableFunc(ready, func(a, b *share) int { return cmp.Compare(a.tries, b.tries) })
	for _, s := range ready {
		if lane := lane(s.member(m)); running[lane] < cmp.Or(r.Parallel, perServer) {
			running[lane]++
			s.tries++
			l.atWork[s.ID] = s
			go l.order(r, s, r.orderFor(s, m.Self.At))
		}
	}
	if !r.has((*share).owed) {
		state := StateDone
		if r.has(func(s *share) bool { return s.Outcome == Failed }) {
			state = StateFailed
		}
		l.end(r, state, "")
	}
	return waits
}

func (l *leader) end(r *rollout, state State, why string) {
	r.end(state, why)
	l.unsaved, l.urgent = true, true
}

// order has one cell try, and takes its answer. It is called without the lock.
func (l *leader) order(r *rollout, s *share, o order) {
	result, err := ask(l.ctx, l.Node, s.At, orderOp, o)
	member := s.member(l.Node.Map())
	l.mu.Lock()
	defer l.mu.Unlock()
	defer backoff.Wake(l.due)
	delete(l.atWork, s.ID)
	if s.notBefore = time.Now().Add(orderRetries.After(s.tries)); err != nil {
		result = Result{Outcome: Unreachable, Problem: &Problem{Message: grid.AsFault(err).GetMessage()}}
		s.lostAt = cmp.Or(s.lostAt, time.Now())
	} else {
		s.lostAt = time.Time{}
	}
	s.Version, s.Applied, s.Wrote = cmp.Or(result.Version, s.Version), s.Applied+result.Applied, s.Wrote || result.Wrote
	if settled := result.Outcome == OK || result.Outcome == Failed; settled || s.owed() {
		l.unsaved = l.unsaved || s.Outcome != result.Outcome
		s.Outcome, s.Problem = result.Outcome, result.Problem
	}
	// A cell that has yet to join is nobody's tenant so far, and must not hold up those that are.
	stops := s.Canary || !r.KeepGoing && (member == nil || !isNew(member))
	if r.State == StateRunning && (result.Outcome == Failed && stops || result.Outcome == Skipped && s.Canary) {
		l.end(r, StateFailed, "the rollout has failed on another cell")
	}
}
