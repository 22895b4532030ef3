package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// What the leader answers to the cells that callers are on.

type startRequest struct {
	Rollout, Folder []byte // as JSON
}

func errNotLeader() error { return postgres.NotRun("another cell has taken over the rollouts") }

// start stores a new rollout, and begins it. If no cell that has the earlier ones is up, it takes their place.
func (l *leader) start(ctx context.Context, request startRequest) (none rpc.None, err error) {
	r := &rollout{}
	if err := json.Unmarshal(request.Rollout, r); err != nil {
		return none, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	m, before := l.Node.Map(), l.rollouts
	switch {
	case l.find(r.ID) != nil:
		return none, nil
	case leaderOf(m) == nil:
		l.rollouts = nil
	case !l.leads(m):
		return none, errNotLeader()
	}
	// It is at least the time, so that it stays above those of rollouts that have been lost.
	if r.Number = uint64(time.Now().UnixMilli()); len(l.rollouts) > 0 {
		r.Number = max(r.Number, l.rollouts[len(l.rollouts)-1].Number+1)
	}
	r.Folder, r.State, r.watched, r.active = hashOf(request.Folder), StateRunning, time.Now(), true
	// The earlier ones yield in the revision that has the new one, or not at all.
	undo := remember(l.rollouts)
	for _, earlier := range l.rollouts {
		earlier.yieldTo(r)
	}
	l.rollouts = append(slices.Clone(l.rollouts), r)
	if err := l.save(ctx, m, request.Folder); err != nil {
		l.rollouts = before
		undo()
		return none, err
	}
	l.Logger.Info("starting a rollout", "rollout", r.ID, "role", r.Role, "kind", r.Kind, "version", r.Goal, "cells", len(r.Cells))
	return none, nil
}

// remember returns what puts some rollouts back as they are now.
func remember(rollouts []*rollout) (undo func()) {
	was, shares := map[*rollout]rollout{}, map[*share]share{}
	for _, r := range rollouts {
		was[r] = *r
		for _, s := range r.Cells {
			shares[s] = *s
		}
	}
	return func() {
		for r, value := range was {
			*r = value
		}
		for s, value := range shares {
			*s = value
		}
	}
}

func (l *leader) find(id commit.ID) *rollout {
	if i := slices.IndexFunc(l.rollouts, func(r *rollout) bool { return r.ID == id }); i >= 0 {
		return l.rollouts[i]
	}
	return nil
}

// followFor is how long an answer waits for a rollout to end. It is short, since a caller's snapshot holds up an index build on its own cell.
const followFor = 200 * time.Millisecond

// follow tells a caller how far its rollout has come.
func (l *leader) follow(ctx context.Context, id commit.ID) (Progress, error) {
	p, moved, err := l.watch(id)
	if err != nil || !p.Active {
		return p, err
	}
	select {
	case <-moved:
	case <-time.After(followFor):
	case <-ctx.Done():
	}
	p, _, err = l.watch(id)
	return p, err
}

func (l *leader) watch(id commit.ID) (Progress, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, r := l.Node.Map(), l.find(id)
	for r != nil && l.find(r.Next) != nil {
		r = l.find(r.Next)
	}
	if r == nil || !l.leads(m) {
		return Progress{}, nil, errNotLeader()
	}
	r.watched = time.Now()
	l.advance()
	p := l.progress(m, r)
	for i := 0; i < len(r.Cells) && !p.Active; i++ {
		p.Cells = append(p.Cells, r.Cells[i].describe(m, r.Ledger))
	}
	return p, l.moved, nil
}

// describe fills in from the map what the cell has not said itself.
func (s *share) describe(m *grid.Map, ledger ledgerName) Cell {
	cell, member := s.Cell, s.member(m)
	if member == nil {
		return cell
	}
	version, _ := ledger.versionIn(member.SchemaVersion)
	if cell.Version = cmp.Or(cell.Version, version); s.owed() && !isUp(m, member) {
		_, why := m.State(member)
		cell.Outcome, cell.Problem = Unreachable, &Problem{Message: why}
	}
	return cell
}

func (l *leader) progress(m *grid.Map, r *rollout) Progress {
	p := Progress{ID: r.ID, Kind: r.Kind, Goal: r.Goal.String(), State: r.State, At: r.At, Active: r.active, Total: len(r.Cells), AtWork: []grid.Coord{}}
	for _, s := range r.Cells {
		switch s.Outcome {
		case OK, Removed:
			p.Done++
		case Failed:
			p.Done, p.Failed = p.Done+1, p.Failed+1
		case Waiting:
			p.Blocked++
			p.WaitingFor = cmp.Or(p.WaitingFor, strings.TrimPrefix(s.Problem.Message, waitsFor)+" on cell "+m.Name(s.At))
		}
		if s.owed() {
			p.Owed++
		}
		if l.atWork[s.ID] == s {
			p.AtWork = append(p.AtWork, s.At)
		}
	}
	return p
}

// Overview returns the rollouts that are under way, and the last, if this cell is their leader. It reads no database.
func (s *Service) Overview() (list []Progress) {
	l := s.leader
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.rollouts) == 0 {
		return nil
	}
	m := l.Node.Map()
	if !l.leads(m) {
		return nil
	}
	for i, r := range slices.Backward(l.rollouts) {
		if r.State == StateRunning || i == len(l.rollouts)-1 {
			list = append(list, l.progress(m, r))
		}
	}
	return list
}

type stopAnswer struct {
	Stopped []Progress // as they were
	// Halt are the rollouts whose work is to be cancelled. One that has failed can still have cells at work.
	Halt []commit.ID
}

// stop ends one rollout or, given no id, all.
func (l *leader) stop(ctx context.Context, id commit.ID) (answer stopAnswer, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.Node.Map()
	if !l.leads(m) {
		return answer, errNotLeader()
	}
	for _, r := range l.rollouts {
		if id != "" && r.ID != id || r.Cells == nil {
			continue
		}
		if answer.Halt = append(answer.Halt, r.ID); r.State == StateRunning {
			answer.Stopped = append(answer.Stopped, l.progress(m, r))
			l.end(r, StateStopped, errStopped.Error())
		}
	}
	if !l.unsaved {
		return answer, nil
	}
	return answer, l.save(ctx, m, nil)
}
