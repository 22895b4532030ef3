package migrate

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

var welcomeRetries = backoff.Policy{First: 100 * time.Millisecond, Longest: 30 * time.Second}

func (s *Service) awaitsSchema() bool {
	self := s.Node.Map().Self
	return self != nil && self.AwaitsSchema
}

// Welcome brings a cell that "adopt --migrate" has made to the version that the whole grid was last brought to, until ctx ends.
func (s *Service) Welcome(ctx context.Context) {
	for changed := s.Node.Changed(); s.Node.Map().Self == nil; changed = s.Node.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
	for failures := 0; ; failures++ {
		var retry <-chan time.Time
		if s.awaitsSchema() {
			s.fetchSchema(ctx)
			retry = time.After(welcomeRetries.After(failures + 1))
		}
		select {
		case <-retry:
		case <-s.welcomed:
			failures = 0
		case <-ctx.Done():
			return
		}
	}
}

var errNoStandard = grid.Faultf(grid.CodeNotReady, "no rollout has brought the whole grid to a version yet, and \"narugn migrate up\" will give it one")

func (s *Service) askStandard(ctx context.Context) (orders []order, err error) {
	if newestRevision(s.Node.Map()) != 0 {
		orders, err = askLeader(ctx, s, false, standardOp, rpc.None{})
	}
	if err == nil && len(orders) == 0 {
		return nil, errNoStandard
	}
	return orders, err
}

// fetchSchema tries once. The map tells of a failure.
func (s *Service) fetchSchema(ctx context.Context) {
	m := s.Node.Map()
	if !s.Ready() || m.Self == nil {
		return
	}
	orders, err := s.askStandard(ctx)
	s.editState(func(st state) {
		// If the grid has no version, the one that a rollout has given this cell will do.
		if errors.Is(err, errNoStandard) && slices.ContainsFunc(st.names(), func(name ledgerName) bool { return st[name].Fits != "" }) {
			err = nil
		}
		if s.noSchema = ""; err != nil {
			s.noSchema = grid.AsFault(err).GetMessage()
		}
	})
	for _, o := range orders {
		// A later rollout may have taken it further.
		last := s.getState()[o.Ledger]
		if version, err := strconv.ParseInt(last.Version, 10, 64); err == nil && last.Fits != "" && folder.Version(version) >= o.Goal {
			continue
		}
		o.Cell = m.Self.Id
		if result, err := s.serveOrder(ctx, o); err != nil || result.Outcome != OK {
			return // a failure is in the state, and anything else is worth another try
		}
	}
	if err == nil && s.AwaitSchema(ctx, false) == nil {
		s.OnMigrated()
	}
}

// GiveSchema has those of some cells that have yet to join, or are still empty, wait for the grid's schema. It returns those that do.
func (s *Service) GiveSchema(ctx context.Context, cells []grid.Coord) (waiting []grid.Coord, err error) {
	m := s.Node.Map()
	for _, a := range welcomeOp.Ask(ctx, s.Node, cells, rpc.None{}) {
		if a.Value {
			waiting = append(waiting, a.At)
		} else if member := m.At(a.At); a.Outcome != grid.OK && err == nil && (member == nil || !hasVersion(member.SchemaVersion)) {
			err = grid.Faultf(grid.CodeNotReady, "cell %s cannot get the grid's schema: %s", m.Name(a.At), a.Fault.GetMessage())
		}
	}
	return waiting, err
}

func (s *Service) serveWelcome(ctx context.Context, _ rpc.None) (waits bool, err error) {
	self := s.Node.Map().Self
	if self == nil {
		return false, nil
	}
	if !isNew(self) {
		if empty, err := s.isEmpty(ctx); err != nil || !empty {
			return false, err
		}
		// It is in use, so it must not be made to wait for what may never come.
		if _, err := s.askStandard(ctx); err != nil {
			return false, err
		}
	}
	s.editState(func(st state) { // it is tried again
		s.noSchema = ""
		for name, l := range st {
			l.Problem = nil
			st[name] = l
		}
	})
	err = s.AwaitSchema(ctx, true)
	backoff.Wake(s.welcomed)
	return err == nil, err
}

func hasVersion(version string) bool { return version != "" && version != folder.None.String() }

// isEmpty reports whether the database has no version, and no table but its ledger.
func (s *Service) isEmpty(ctx context.Context) (empty bool, err error) {
	var tables []string
	for name, l := range s.getState() {
		if hasVersion(l.Version) {
			return false, nil
		}
		tables = append(tables, string(name))
	}
	err = s.visit(ctx, "narugn migrate status", &lockWatch{}, func(ctx context.Context, v *visit) error {
		err := v.read(ctx, "", false, append(tables, usualLedgers...)...)
		if err == nil {
			err = v.requireEmpty(ctx)
		}
		empty = err == nil && v.version == folder.None
		return err
	})
	if errors.As(err, new(*Problem)) {
		return false, nil
	}
	return empty, err
}
