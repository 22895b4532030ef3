package gridport

import (
	"context"
	"errors"
	"slices"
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

// commitChange commits what the session's transaction has written, if anything.
func (s *session) commitChange(ctx context.Context) error {
	if s.tx.change == nil {
		return nil
	}
	s.closePortals(func(p *portal) bool { return !p.hold && p.inChange })
	s.readAhead()
	_, err := s.calls.Changes.Commit(ctx, s.tx.change, &writeResult{session: s})
	return err
}

// commitImplicitly ends the change of statements that were outside a transaction block.
func (s *session) commitImplicitly() {
	if s.tx.change == nil {
		return
	}
	if err := s.stoppable(s.commitChange); err != nil {
		s.report(err)
	}
}

// isInDoubt reports whether an error says that a change may have committed, which no other error may then hide.
func isInDoubt(err error) bool { return grid.AsFault(err).GetCode() == grid.CodeInDoubt }

// readAhead takes the rest of the rows that the change's connections are sending, so that they are free for another statement.
func (s *session) readAhead() {
	for _, p := range s.portals.all() {
		if !p.inChange || p.running == nil {
			continue
		}
		rest := slices.Clone(p.pending)
		err := p.refill()
		for ; err == nil; err = p.refill() {
			if rest = append(rest, p.pending...); len(rest) > maxKeptBytes {
				err = p.end(errTooManyRows("Read the cursor to its end before the next statement, or open it before the first write."))
				break
			}
		}
		if errors.Is(err, errFinished) {
			p.pending = rest
		}
	}
}

// limitIdling ends a change whose client stays silent for too long, unless stop is called first.
func (s *session) limitIdling() (stop func() bool) {
	limit, _ := transactions.IdleTimeout(s.tx.scope.now[idleSetting].value) // SET has checked it.
	change := s.tx.change
	if change == nil || limit == 0 {
		return func() bool { return true }
	}
	return time.AfterFunc(limit, func() { change.Abort(transactions.ErrIdle(limit)) }).Stop
}
