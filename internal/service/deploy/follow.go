package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/logic"
)

var followRetries = backoff.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// A try holds up the cell's writers, so the pause after one is also at least restFactor times as long as it took.
const restFactor = 2

// Follow keeps the cell on the grid's Logic until ctx ends.
func (s *Service) Follow(ctx context.Context) {
	var failed grid.LogicVersion // the goal of the last try, if that failed
	var retry <-chan time.Time
	failures := 0
	for ctx.Err() == nil {
		changed, m := s.Node.Changed(), s.Node.Map()
		if m.Logic != failed {
			retry, failures = nil, 0
		}
		if m.Self != nil && m.Self.Behind != "" && grid.LogicOf(m.Self.Record) == m.Logic {
			s.Node.Publish(func(r *wire.Record) { r.Behind = "" }) // the newer version has left the grid
		}
		if retry == nil && s.lags(m) {
			began := time.Now()
			if s.tryToFollow(ctx, m) {
				continue
			}
			failures++
			failed, retry = m.Logic, time.After(max(followRetries.After(failures), restFactor*time.Since(began)))
		}
		select {
		case <-changed:
		case <-retry:
			retry = nil
		case <-s.followDue:
			retry = nil
		case <-ctx.Done():
		}
	}
}

// FollowNow ends the pause of a cell that could not load the grid's Logic, and may now have what that needs.
func (s *Service) FollowNow() { backoff.Wake(s.followDue) }

func (s *Service) lags(m *grid.Map) bool {
	return m.Self != nil && !m.Self.AwaitsSchema && s.DB.Problem() == "" && s.DB.Logic.Version() != m.Logic
}

// tryToFollow takes one step, as a change on this cell alone, and reports whether the cell moved.
func (s *Service) tryToFollow(ctx context.Context, m *grid.Map) bool {
	if s.Changes.Tried() {
		return false // the load that others have finished is about to run here too
	}
	before := s.DB.Logic.Version()
	change, err := s.Changes.Start(caller.Caller{}, transactions.KindLogic, grid.Target{})
	if err != nil {
		return false
	}
	defer change.Rollback()
	held, reports, err := followOp.Step(ctx, change, []grid.Coord{m.Self.At}, false, rpc.None{})
	if err == nil && held[m.Self.At] {
		reports, err = change.Commit(ctx)
	}
	if errors.Is(err, commit.ErrStopped) {
		if reports[0].Outcome == grid.Behind { // a change has come between, and says so itself if it is stuck
			return s.DB.Logic.Version() != before
		}
		err = cmp.Or(reports[0].Fault, commit.ErrStopped)
	}
	if err != nil && ctx.Err() == nil {
		s.explainLag(grid.AsFault(err))
	}
	return s.DB.Logic.Version() != before
}

func (s *Service) explainLag(fault *grid.Fault) {
	if reason := fault.GetMessage(); reason != s.lagReason() {
		s.Logger.Warn("cannot catch up with the grid's Logic", "reason", reason, "detail", fault.GetDetail(), "hint", fault.GetHint())
		s.Node.Publish(func(r *wire.Record) { r.Behind = reason })
	}
}

// nearestUpToDate returns the nearest working cell that has the grid's Logic.
func nearestUpToDate(m *grid.Map) (at grid.Coord, found bool) {
	distance := func(c grid.Coord) int64 {
		dx, dy := int64(c.X)-int64(m.Self.At.X), int64(c.Y)-int64(m.Self.At.Y)
		return max(dx, -dx) + max(dy, -dy)
	}
	for _, member := range m.Members {
		if state, _ := m.State(member); state == grid.StateUp && (!found || distance(member.At) < distance(at)) {
			at, found = member.At, true
		}
	}
	return at, found
}

func (s *Service) serveFollow(ctx context.Context, tx *transactions.Tx, task *grid.Task, _ rpc.None) (held bool, err error) {
	head, err := s.head(ctx)
	m := s.Node.Map()
	if err != nil || m.Self == nil || head == m.Logic {
		return false, err
	}
	from, found := nearestUpToDate(m)
	if !found {
		return false, grid.Faultf(grid.CodeNotReady, "it has Logic version %d, and no cell that has version %d is up; a partial load would replace that", head.Number, m.Logic.Number)
	}
	own, err := s.history(ctx)
	if err != nil {
		return false, err
	}
	goal, err := fetch(ctx, s.Node, from, historyOp, rpc.None{})
	if err != nil {
		return false, err
	}
	next, ok := own.Towards(goal, m.Self.Id)
	if !ok || goal.Head().Number < head.Number {
		return false, nil // the map was out of date
	}
	v := next.Record.Head()
	err = s.change(ctx, tx, change{
		base: head, version: v, origin: task.Origin(), patience: holdUpLimit,
		work: func(ctx context.Context, conn database.Conn, patience time.Duration) error {
			return s.takeStep(ctx, conn, from, next, patience)
		},
	})
	if fault, ok := errors.AsType[*grid.Fault](err); ok {
		fault.Message = fmt.Sprintf("it cannot load Logic version %d: %s", v.Number, fault.GetMessage())
	}
	return err == nil, err
}

func (s *Service) takeStep(ctx context.Context, conn database.Conn, from grid.Coord, next logic.Step, patience time.Duration) error {
	_, err := conn.Driver().Exec(ctx, "DELETE FROM narugn.logic_version WHERE number > $1", next.Keep)
	if err != nil {
		return err
	}
	var script string
	for _, version := range next.Record {
		if script, err = fetch(ctx, s.Node, from, scriptOp, idOf(version)); err != nil {
			return err
		}
		if err := record(ctx, conn.Driver(), version, script); err != nil {
			return err
		}
	}
	if next.Load {
		_, err = loadScript(ctx, conn, next.Record.Head(), script, patience, false)
	}
	return err
}
