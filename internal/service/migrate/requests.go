package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// Request is what a caller asks of a rollout, a plan or a status.
type Request struct {
	Kind   Kind           `json:"kind,omitempty"`
	Folder *folder.Folder `json:"folder,omitempty"`
	Goal   folder.Version `json:"goal"`
	// Target is nil for the caller's own.
	Target    *string `json:"target,omitempty"`
	Canary    *string `json:"canary,omitempty"`
	Parallel  int     `json:"parallel,omitempty"`
	KeepGoing bool    `json:"keep_going,omitempty"`
}

// choose returns a request's cells. With no target they include those that have yet to join, since a schema may be what they lack.
func (s *Service) choose(c caller.Caller, request Request) (grid.Target, []grid.Coord, error) {
	target, err := c.TargetOr(request.Target)
	if err != nil {
		return target, nil, err
	}
	cells, err := rpc.Select(s.Node, target)
	if err == nil && target.String() == "" {
		cells = s.Node.Map().Places()
	}
	return target, slices.Compact(slices.Clone(cells)), err
}

// Start stores a rollout, and returns without waiting for it.
func (s *Service) Start(ctx context.Context, c caller.Caller, request Request) (commit.ID, error) {
	if !slices.Contains([]Kind{Up, Down, Baseline}, request.Kind) || request.Parallel < 0 {
		return "", grid.Faultf(grid.CodeBadParameter, "there is no such rollout").WithHint("Use \"narugn migrate\".")
	}
	target, cells, err := s.choose(c, request)
	if err = cmp.Or(checkFolder(request.Folder), err); err != nil {
		return "", err
	}
	m := s.Node.Map()
	canaries, err := chooseCanaries(m, request.Canary, cells)
	if err != nil {
		return "", err
	}
	r := rollout{
		ID: commit.NewID(), At: time.Now(), Role: c.Role, Kind: request.Kind, Target: target.String(), Goal: request.Goal, Ledger: ledgerOf(request.Folder),
		Settings: c.Settings, Parallel: request.Parallel, KeepGoing: request.KeepGoing,
	}
	for _, at := range cells {
		if member := m.At(at); member != nil {
			cell := Cell{At: at, Database: member.Database, Result: Result{Outcome: Queued}}
			r.Cells = append(r.Cells, &share{ID: member.Id, Cell: cell, Goal: r.Goal, Canary: canaries[at]})
		}
	}
	var start startRequest
	if start.Rollout, err = json.Marshal(r); err == nil {
		start.Folder, err = json.Marshal(request.Folder)
	}
	if err == nil {
		_, err = askLeader(ctx, s, true, startOp, start)
	}
	return r.ID, err
}

func chooseCanaries(m *grid.Map, text *string, among []grid.Coord) (map[grid.Coord]bool, error) {
	if text == nil {
		return nil, nil
	}
	target, err := grid.ParseTarget(*text)
	if err != nil {
		return nil, err
	}
	cells, err := m.Select(target)
	if err != nil {
		return nil, err
	}
	canaries := map[grid.Coord]bool{}
	for _, at := range cells {
		if _, chosen := slices.BinarySearchFunc(among, at, grid.Coord.Compare); !chosen {
			continue
		}
		if canaries[at] = true; !isUp(m, m.At(at)) {
			_, why := m.State(m.At(at))
			return nil, grid.Faultf(grid.CodeNotReady, "the canary %s is down: %s", m.Name(at), why).WithHint("Bring it back, or choose another with --canary.")
		}
	}
	if len(canaries) == 0 {
		return nil, grid.Faultf(grid.CodeBadParameter, "no canary is among the cells to migrate").WithHint("Give --canary some of the cells that --on matches.")
	}
	return canaries, nil
}

var leaderRetries = backoff.Policy{First: 10 * time.Millisecond, Longest: 250 * time.Millisecond}

// askLeader asks the leader, and waits a little for the map to show one that answers.
// With orAny, a grid that has no leader is asked at its first cell that is up, which every caller agrees on.
func askLeader[Request, Value any](ctx context.Context, s *Service, orAny bool, op rpc.Method[Request, Value], request Request) (value Value, err error) {
	limited, cancel := context.WithTimeout(ctx, s.Node.DeadAfter()/2)
	defer cancel()
	for range leaderRetries.Tries(limited) {
		m := s.Node.Map()
		leader := leaderOf(m)
		if i := slices.IndexFunc(m.Members, func(member *grid.Member) bool { return isUp(m, member) }); leader == nil && orAny && i >= 0 {
			leader = m.Members[i]
		}
		if leader == nil {
			err = postgres.NotRun("no cell that stores the rollouts is up")
		} else if value, err = ask(ctx, s.Node, leader.At, op, request); grid.OutcomeOf(err) != grid.Unreachable {
			break
		}
	}
	return value, err
}

// Follow says how far a rollout has come, after a short wait for its end. One that goes down lasts only while this is called.
func (s *Service) Follow(ctx context.Context, id commit.ID) (Progress, error) {
	return askLeader(ctx, s, false, progressOp, id)
}

// Stop ends a rollout or, given no id, all. It cancels the migrations that are running, and returns the rollouts that had cells left.
func (s *Service) Stop(ctx context.Context, id commit.ID) ([]Progress, error) {
	if newestRevision(s.Node.Map()) == 0 {
		return nil, nil
	}
	answer, err := askLeader(ctx, s, false, stopOp, id)
	if err != nil {
		return nil, err
	}
	haltOp.Ask(ctx, s.Node, s.Node.Map().Places(), answer.Halt) // a cell that is out of reach ends its try by itself
	return answer.Stopped, ctx.Err()
}
