package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
)

// savepoint names the one that follows so many steps.
func savepoint(steps int) string { return "narugn_" + strconv.Itoa(steps) }

func (p *pipeline) undoTo(steps int) {
	p.own(newCommand("ROLLBACK TO "+savepoint(steps)), newCommand("RELEASE "+savepoint(steps)))
}

// limitIdling has the database itself end the transaction and free its locks if this process freezes. See [Conn.KeepAlive].
func (p *pipeline) limitIdling() {
	c := p.conn
	if c.idleLimit == nil {
		c.idleLimit = newCommand(fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d", (2 * c.timeout).Milliseconds()))
	}
	p.own(c.idleLimit)
}

// briefly runs statements that wait for nothing. If they fail, the connection is of no more use.
func (c *Conn) briefly(add func(*pipeline)) error {
	if c.broken.Load() || c.pgx.IsClosed() {
		return errConnectionLost()
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	p := c.newPipeline()
	add(p)
	err := p.run(ctx, nil).err
	if err != nil {
		c.Abort()
	}
	return err
}

func errConnectionLost() error {
	return NotRun("the connection to its database broke, and its work was undone")
}

// Adopt makes a transaction that was run through the driver the connection's first [Step].
func (c *Conn) Adopt() error {
	c.steps = 1
	return c.briefly((*pipeline).limitIdling)
}

// Undo takes back all but so many steps, which are at least one.
func (c *Conn) Undo(kept int) error {
	c.steps = kept
	return c.briefly(func(p *pipeline) { p.undoTo(kept) })
}

// KeepAlive tells the database that the open transaction is still wanted. Call it more often than the connection's timeout.
func (c *Conn) KeepAlive() error { return c.briefly(func(*pipeline) {}) }

// Alive reports whether the connection still works, as far as is known without asking.
func (c *Conn) Alive() bool { return !c.broken.Load() && !c.pgx.IsClosed() && !c.HungUp() }

// PID returns the connection's backend.
func (c *Conn) PID() uint32 { return c.pgx.PgConn().PID() }

// ErrCannotPrepare is within the error of a transaction that PostgreSQL would commit but not prepare. It has rolled back.
var ErrCannotPrepare = errors.New("the transaction cannot be prepared")

// lastChecks adds all that a commit could still fail on, and a statement that runs as the connection's own role.
func (c *Conn) lastChecks(record Statement) *pipeline {
	p := c.newPipeline()
	p.outlastsCancel = true
	p.own(checkConstraints, closeCursors, resetRole)
	p.record(record)
	return p
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Vote readies the open transaction to commit, runs a last statement in it, and returns that one's value.
// Given a name, which holds no backslash, it prepares the transaction.
func (c *Conn) Vote(ctx context.Context, record Statement, name string) (string, error) {
	if !c.Alive() {
		return "", errConnectionLost()
	}
	p := c.lastChecks(record)
	checks := len(p.steps)
	if name != "" {
		p.own(newCommand("PREPARE TRANSACTION " + quote(name)))
	}
	at := p.run(ctx, nil)
	unpreparable := []string{pgerrcode.FeatureNotSupported, pgerrcode.OutOfMemory, pgerrcode.ObjectNotInPrerequisiteState}
	switch {
	case at.err == nil:
		return at.value, nil
	case at.ended && at.done == checks && slices.Contains(unpreparable, grid.AsFault(at.err).GetCode()):
		return "", fmt.Errorf("%w: %w", ErrCannotPrepare, at.err)
	}
	return "", failure(ctx, at.err, at.ended || name == "")
}

// CommitWith is [Conn.Vote] and [Conn.Finish] in one round trip.
func (c *Conn) CommitWith(ctx context.Context, record Statement) error {
	if !c.Alive() {
		return errConnectionLost()
	}
	return c.end(ctx, c.lastChecks(record), commit)
}

// Finish ends the open transaction, or the prepared one with a name, and resets the session.
func (c *Conn) Finish(ctx context.Context, commits bool, name string) error {
	if c.broken.Load() || c.pgx.IsClosed() {
		return errConnectionLost()
	}
	ending := rollback
	switch {
	case name != "" && commits:
		ending = newCommand("COMMIT PREPARED " + quote(name))
	case name != "":
		ending = newCommand("ROLLBACK PREPARED " + quote(name))
	case commits:
		ending = commit
	}
	return c.end(ctx, c.newPipeline(), ending)
}

func (c *Conn) end(ctx context.Context, p *pipeline, ending *command) error {
	p.own(ending)
	decisive := len(p.steps)
	p.own(discardAll)
	at := p.run(ctx, nil)
	// If the driver has seen the transaction, it has to see that it is over.
	if c.steps = 0; !c.broken.Load() && c.pgx.PgConn().TxStatus() != 'I' && c.pgx.Ping(ctx) != nil {
		c.broken.Store(true)
	}
	switch {
	case at.done < decisive:
		return failure(ctx, at.err, at.ended)
	case ending == commit && !at.committed:
		return grid.Ended(grid.RolledBack, grid.Faultf(grid.CodeRolledBack, "its transaction had failed before the commit"))
	}
	return nil
}

// Steps counts the steps that stand in the open transaction.
func (c *Conn) Steps() int { return c.steps }
