package gridport

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/transactions"
)

const (
	writesSetting = "narugn.writes"
	idleSetting   = "narugn.idle_timeout"
)

// isOn reads a setting that [settings.checkWriting] or PostgreSQL has checked.
func (s settings) isOn(name string) bool {
	on, _ := caller.ParseSwitch(name, s[name].value)
	return on
}

func (s settings) checkWriting() error {
	if _, err := caller.ParseSwitch(writesSetting, s[writesSetting].value); err != nil {
		return err
	}
	_, err := transactions.IdleTimeout(s[idleSetting].value)
	return err
}

// commit holds the transaction's WITH HOLD cursors, and commits what it has written, if anything.
func (s *session) commit(ctx context.Context) error {
	s.closePortals(func(p *portal) bool { return !p.hold && p.running != nil })
	if err := s.holdCursors(ctx); err != nil || s.tx.change == nil {
		return err
	}
	_, err := s.calls.Changes.Commit(ctx, s.tx.change, &keptResult{session: s})
	return err
}

// commitImplicitly commits the statements that were outside a transaction block, and reports whether it could.
func (s *session) commitImplicitly() bool {
	needed := s.tx.change != nil
	for _, p := range s.portals.all() {
		needed = needed || p.awaitsHolding()
	}
	if !needed {
		return true
	}
	err := s.stoppable(s.commit)
	if err != nil {
		s.report(err)
	}
	return err == nil
}

// isInDoubt reports whether an error says that a change may have committed, which no other error may then hide.
func isInDoubt(err error) bool { return grid.AsFault(err).GetCode() == grid.CodeInDoubt }

// limitIdling ends a change whose client stays silent for too long, unless stop is called first.
func (s *session) limitIdling() (stop func() bool) {
	limit, _ := transactions.IdleTimeout(s.tx.scope.now[idleSetting].value) // SET has checked it.
	change := s.tx.change
	if change == nil || limit == 0 {
		return func() bool { return true }
	}
	return time.AfterFunc(limit, func() { change.Abort(transactions.ErrIdle(limit)) }).Stop
}
