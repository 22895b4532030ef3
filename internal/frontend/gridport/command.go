package gridport

import (
	"cmp"
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

// command is a parsed statement.
type command interface {
	// run sends at most limit rows, and returns the command's tag or suspended.
	run(ctx context.Context, s *session, p *portal, limit int64) (tag string, err error)
}

// suspended stands for the tag of a command that may have more rows.
const suspended = ""

// describer is a command that may take parameters or return rows.
type describer interface {
	describe(ctx context.Context, s *session, declared []uint32) (*description, error)
}

// rowSource is a command that may return rows.
type rowSource interface {
	command
	// columns starts the command, so that describing a portal and running it take one call.
	columns(ctx context.Context, s *session, p *portal) ([]pgproto3.FieldDescription, error)
}

// noEffect is a command with nothing to act on here, such as DISCARD TEMP. It is its own tag.
type noEffect string

func (c noEffect) run(context.Context, *session, *portal, int64) (string, error) {
	return string(c), nil
}

// transactionModes is BEGIN, START TRANSACTION or SET TRANSACTION.
type transactionModes struct {
	tag           string
	begins        bool
	wantsSnapshot bool
	readOnly      *bool
}

func (c transactionModes) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	if c.begins {
		if s.tx.status == inBlock {
			s.notify(warning, grid.Faultf(pgerrcode.ActiveSQLTransaction, "there is already a transaction in progress"))
		}
		s.tx.status = inBlock
	}
	if s.tx.readOnly = cmp.Or(c.readOnly, s.tx.readOnly); c.wantsSnapshot {
		s.warnOfNoSnapshot()
	}
	return c.tag, nil
}

func (s *session) warnOfNoSnapshot() {
	s.notify(warning, grid.Faultf(pgerrcode.Warning, "statements sent through the grid port share no snapshot").
		WithDetail("Each statement sees what the cell had committed when it began there."))
}

const warning = "WARNING"

// endTransaction is COMMIT or ROLLBACK.
type endTransaction struct{ commit, chain bool }

func (c endTransaction) run(ctx context.Context, s *session, _ *portal, _ int64) (string, error) {
	if s.tx.status == idle {
		if c.chain {
			return "", outsideBlock("AND CHAIN")
		}
		s.notify(warning, grid.Faultf(pgerrcode.NoActiveSQLTransaction, "there is no transaction in progress"))
	}
	commits := c.commit && s.tx.status != failed
	if commits {
		if err := s.commit(ctx); err != nil {
			s.endTransaction(false)
			return "", err
		}
	}
	s.endTransaction(commits)
	if c.chain {
		s.tx.status = inBlock
	}
	if commits {
		return "COMMIT", nil
	}
	return "ROLLBACK", nil
}

// The savepoint commands are each the savepoint's name.
type (
	setSavepoint     string
	releaseSavepoint string
	rollBackTo       string
)

func (c setSavepoint) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	return "SAVEPOINT", s.tx.save(string(c))
}

func (c releaseSavepoint) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	return "RELEASE", s.tx.release(string(c))
}

func (c rollBackTo) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	number, err := s.tx.rollBackTo(string(c))
	if err == nil {
		s.closePortals(func(p *portal) bool { return !p.held && p.saved >= number })
		s.readAhead()
		s.tx.undoSteps()
	}
	return "ROLLBACK", err
}

// deallocate names a prepared statement, or is empty for all.
type deallocate string

func (c deallocate) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	if c == "" {
		s.deallocateAll()
		return "DEALLOCATE ALL", nil
	}
	_, err := s.statement(string(c))
	s.statements.remove(string(c))
	return "DEALLOCATE", err
}

func (s *session) deallocateAll() {
	for name := range s.statements.all() {
		if name != "" {
			s.statements.remove(name)
		}
	}
}

type discardAll struct{}

func (discardAll) run(_ context.Context, s *session, _ *portal, _ int64) (string, error) {
	if s.tx.status != idle || s.tx.change != nil {
		return "", grid.Faultf(pgerrcode.ActiveSQLTransaction, "DISCARD ALL cannot run inside a transaction block")
	}
	s.closePortals(everyPortal)
	s.deallocateAll()
	s.tx = newTransaction(s.initial)
	return "DISCARD ALL", nil
}
