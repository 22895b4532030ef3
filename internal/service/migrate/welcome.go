package migrate

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/rpc"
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

// fetchSchema tries once. The map tells of a failure.
func (s *Service) fetchSchema(ctx context.Context) {
	m := s.Node.Map()
	if !s.Ready() || m.Self == nil {
		return
	}
	o, err := order{}, error(errNoStandard)
	if newestRevision(m) != 0 {
		o, err = askLeader(ctx, s, false, standardOp, rpc.None{})
	}
	// A problem with no code is that there was no order to be had.
	if last := s.getState(); s.awaitsSchema() && (last.Problem == nil || last.Problem.Code == "") {
		if last.Problem = nil; err != nil {
			last.Problem = &Problem{Message: grid.AsFault(err).GetMessage(), Refused: true}
		}
		s.setState(last)
	}
	if o.Cell = m.Self.Id; err == nil && s.awaitsSchema() {
		_, _ = s.serveOrder(ctx, o) // a failure is in the state, and anything else is worth another try
	}
}

// GiveSchema has the cells that have yet to join, of some, wait for the grid's schema first.
func (s *Service) GiveSchema(ctx context.Context, cells []grid.Coord) {
	welcomeOp.Ask(ctx, s.Node, cells, rpc.None{}) // whoever waits for them sees on the map which have not
}

func (s *Service) serveWelcome(ctx context.Context, _ rpc.None) (none rpc.None, err error) {
	if self := s.Node.Map().Self; self != nil && self.Joining {
		last := s.getState()
		last.Problem = nil // it is tried again
		s.setState(last)
		err = s.AwaitSchema(ctx, true)
		raise(s.welcomed)
	}
	return none, err
}
