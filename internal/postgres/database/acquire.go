package database

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// The pool's names for the cell's own logins. No role has one of them, since they hold a zero byte.
const (
	adminLogin       = "\x00admin"
	userLogin        = "\x00user " // and then which
	bookkeepingLogin = "\x00bookkeeping"
)

// Purpose is what a connection is wanted for.
type Purpose struct {
	// Name is what pg_stat_activity shows, with the caller's role.
	Name string
	// Work and Class decide its turn: see [pool.Request].
	Work  string
	Class pool.Class
}

type request = pool.Request[*postgres.Conn]

// PoolUse counts the connections to the database.
func (db *DB) PoolUse() pool.Use {
	use := db.share.Use()
	if use.Limit = min(db.server.config.Pool, db.server.Use().Limit); db.server.config.Alone {
		use.Open++
	}
	return use
}

// Conn is a connection of the pool. Release it.
type Conn struct {
	*postgres.Conn
	db    *DB
	lease *pool.Lease[*postgres.Conn]
	// retiresAll ends the database's sessions at the release.
	retiresAll bool
}

// RetiringAll returns the connection for work that outdates the database's sessions: none that is open at its release is used again.
func (c Conn) RetiringAll() Conn {
	c.retiresAll = true
	return c
}

// Release gives the connection back. What is left of a transaction is rolled back.
func (c Conn) Release() {
	if c.retiresAll {
		c.db.share.Expire(false)
	}
	c.lease.Release()
}

func (db *DB) timeout() time.Duration { return db.server.config.DeadAfter }

// Acquire returns a connection for a session's work, waiting in turn if there is none to be had, and the settings to run it with.
// An admin's work runs as the database's owner, and a user's as the role of the user's name.
func (db *DB) Acquire(ctx context.Context, session caller.Session, purpose Purpose) (Conn, caller.Settings, error) {
	if err := session.Settings.Check(); err != nil {
		return Conn{}, nil, err
	}
	name := session.Activity(purpose.Name)
	settings := session.Settings.With("application_name", name)
	r := request{Login: adminLogin, Work: purpose.Work, Class: purpose.Class, Keep: (*postgres.Conn).Watch}
	r.Suits = func(c *postgres.Conn) bool { return c.Suits(settings) }
	if session.Rights != caller.Admin {
		// A connection from before a GRANT or a REVOKE may be one that the role can no longer have.
		r.Login = userLogin + strconv.FormatUint(db.server.RolesVersion(), 10) + " " + session.Role
	}
	r.Dial = func() (*postgres.Conn, error) {
		// A connection that starts with known values need not be given those that a caller shares.
		params := []map[string]string{*db.defaults.Load(), postgres.Standard, {"application_name": name, "narugn.inside": "on"}}
		if session.Rights != caller.Admin {
			return db.dialAsUser(ctx, session.Role, params)
		}
		config := db.ConnConfig()
		setParams(config, params...)
		return db.dialAsOwner(ctx, postgres.ConnectForWork, config)
	}
	conn, err := db.acquire(ctx, r)
	return conn, settings, err
}

// Use runs a short piece of the cell's own bookkeeping, as the owner. A place in the pool is always kept free for that.
func (db *DB) Use(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.use(ctx, pool.Bookkeeping, work)
}

// UseLong is [DB.Use] for what can take long, and so waits its turn with users' work.
func (db *DB) UseLong(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.use(ctx, pool.Foreground, work)
}

func (db *DB) use(ctx context.Context, class pool.Class, work func(*pgx.Conn) error) error {
	conn, err := db.acquire(ctx, request{Login: bookkeepingLogin, Class: class, Dial: func() (*postgres.Conn, error) {
		config := db.ConnConfig()
		setParams(config, postgres.Bookkeeping(), map[string]string{"application_name": "narugn"})
		return db.dialAsOwner(ctx, postgres.Connect, config)
	}})
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn.Driver())
}

// outsidePool keeps a place in the budget for work that opens one connection by itself.
func (db *DB) outsidePool(ctx context.Context, work func() error) error {
	errDone := errors.New("done")
	_, err := db.acquire(ctx, request{Class: pool.Bookkeeping, Dial: func() (*postgres.Conn, error) {
		err := work()
		if isFull(postgres.Fault(err)) {
			err = errors.Join(postgres.Fault(err), pool.ErrNoSlot)
		}
		return nil, cmp.Or(err, errDone)
	}})
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func (db *DB) acquire(ctx context.Context, r request) (Conn, error) {
	if err := db.Available(); err != nil && r.Class != pool.Bookkeeping {
		return Conn{}, err
	}
	lease, err := db.share.Acquire(ctx, r)
	switch {
	case err == nil:
		return Conn{Conn: lease.Conn, db: db, lease: lease}, nil
	case errors.Is(err, pool.ErrClosed):
		return Conn{}, postgres.NotRun(db.Problem())
	case ctx.Err() != nil:
		return Conn{}, grid.Ended(grid.Skipped, ctx.Err())
	}
	return Conn{}, err
}

type connector func(context.Context, *pgx.ConnConfig, time.Duration) (*postgres.Conn, error)

func (db *DB) dial(ctx context.Context, connect connector, config *pgx.ConnConfig) (*postgres.Conn, error) {
	conn, err := db.server.dial(ctx, func() (*postgres.Conn, error) { return connect(ctx, config, db.timeout()) })
	return conn, dialFault(err)
}

func (db *DB) dialAsOwner(ctx context.Context, connect connector, config *pgx.ConnConfig) (*postgres.Conn, error) {
	conn, err := db.dial(ctx, connect, config)
	if err != nil {
		db.noteRefusal(err)
	}
	return conn, err
}

// setParams adds settings, which outrank those of the connection string however it spells their names.
func setParams(config *pgx.ConnConfig, layers ...map[string]string) {
	for _, layer := range layers {
		maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return layer[strings.ToLower(name)] != "" })
		maps.Copy(config.RuntimeParams, layer)
	}
}

func isFull(err error) bool {
	return err != nil && grid.AsFault(err).GetCode() == pgerrcode.TooManyConnections
}

func dialFault(err error) error {
	if err == nil || errors.Is(err, pool.ErrNoSlot) {
		return err
	}
	fault := postgres.ConnectFault(err)
	if fault.GetCode() == grid.CodeForbidden {
		return fault
	}
	return grid.Ended(grid.Unreachable, fault)
}

// Sibling runs bookkeeping in another database of the same server, as this one's owner.
func (db *DB) Sibling(ctx context.Context, database string, work func(*pgx.Conn) error) error {
	login := db.login.Load().Copy()
	login.Database = database
	sibling := db.server.Database(login, 0, db.logger)
	defer sibling.Close(ctx)
	return sibling.Use(ctx, work)
}
