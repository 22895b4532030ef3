// Package database is a cell's own database: its owner, and the pool of connections that its logins share.
//
// Of the connections that a cell may have, one holds the ownership lock and listens, one answers
// pings, and one is kept free for the cell's own bookkeeping. The rest do users' work.
package database

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// The bounds of a cell's connections.
const (
	DefaultPool = 16
	MinPool     = 5
)

// The pool's names for the cell's own logins. No role has one of them, since they hold a zero byte.
const (
	adminLogin       = "\x00admin"
	userLogin        = "\x00user"
	bookkeepingLogin = "\x00bookkeeping"
)

type request = pool.Request[*postgres.Conn]

// DB is a database that this process owns.
type DB struct {
	*owner.Owner
	Logic LogicLock

	timeout time.Duration
	pool    *pool.Pool[*postgres.Conn]
	pinger  postgres.Pinger
	login   restrictedLogin
}

// Open takes ownership of a database, to which it will have at most so many connections.
func Open(ctx context.Context, config owner.Config, connections int) (db *DB, err error) {
	db = &DB{timeout: config.DeadAfter, pool: pool.New[*postgres.Conn](connections - 2)}
	db.pinger.Dial = func() (*postgres.Conn, error) {
		return db.dialBookkeeping(db.Held(), map[string]string{"application_name": "narugn ping"})
	}
	config.OnLost = func() {
		db.pool.Expire(true)
		db.pinger.Close()
	}
	config.OnProbe = func(settingsChanged bool) {
		if db.pool.CloseIdle(); settingsChanged {
			db.pool.Expire(false)
		}
	}
	db.Owner, err = owner.Claim(ctx, config)
	return db, err
}

// Ping reads an answer from the database.
func (db *DB) Ping() (postgres.Pong, error) {
	if err := db.Available(); err != nil {
		return postgres.Pong{}, err
	}
	return db.pinger.Ping()
}

// PoolUse counts the connections, those outside the pool included.
func (db *DB) PoolUse() pool.Use {
	use := db.pool.Use()
	if use.Open, use.Limit = use.Open+1, use.Limit+2; db.pinger.Connected() {
		use.Open++
	}
	return use
}

// Conn is a connection of the pool. Release it.
type Conn struct {
	*postgres.Conn
	db    *DB
	lease *pool.Lease[*postgres.Conn]
	// retiresAll ends the pool's sessions at the release.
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
		c.db.pool.Expire(false)
	}
	c.lease.Release()
}

// Acquire returns a connection for a session's work, waiting in turn if the pool is full, and the settings to run it with.
// An admin's work runs as the database's owner, and a user's through a login that has only the rights of narugn_user.
//
// pg_stat_activity shows the work under name. If it comes again and again, work tells it from other work: see [pool.Request].
func (db *DB) Acquire(ctx context.Context, session caller.Session, name, work string) (Conn, caller.Settings, error) {
	if err := session.Settings.Check(); err != nil {
		return Conn{}, nil, err
	}
	settings := session.Settings.With("application_name", name)
	r := request{Login: adminLogin, Work: work, Suits: func(c *postgres.Conn) bool { return c.Suits(settings) }}
	if session.Rights != caller.Admin {
		r.Login = userLogin
	}
	r.Dial = func() (*postgres.Conn, error) {
		// A connection that starts with known values need not be given those that a caller shares.
		config := db.ConnConfig()
		setParams(config, db.Defaults(), postgres.Standard, map[string]string{"application_name": name, "narugn.inside": "on"})
		if session.Rights != caller.Admin {
			conn, err := db.login.dial(ctx, db, config)
			return conn, dialFault(err)
		}
		return db.dialAsOwner(postgres.ConnectForWork(ctx, config, db.timeout))
	}
	conn, err := db.acquire(ctx, r)
	return conn, settings, err
}

// Use runs a short piece of the cell's own bookkeeping, as the owner. A connection is always kept free for that.
func (db *DB) Use(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.use(ctx, true, work)
}

// UseLong is [DB.Use] for what can take long, and so waits its turn with users' work.
func (db *DB) UseLong(ctx context.Context, work func(*pgx.Conn) error) error {
	return db.use(ctx, false, work)
}

func (db *DB) use(ctx context.Context, reserved bool, work func(*pgx.Conn) error) error {
	conn, err := db.acquire(ctx, request{Login: bookkeepingLogin, Reserved: reserved, Dial: func() (*postgres.Conn, error) {
		return db.dialBookkeeping(ctx, map[string]string{"application_name": "narugn"})
	}})
	if err != nil {
		return err
	}
	defer conn.Release()
	return work(conn.Driver())
}

func (db *DB) acquire(ctx context.Context, r request) (Conn, error) {
	if err := db.Available(); err != nil && !r.Reserved {
		return Conn{}, err
	}
	lease, err := db.pool.Acquire(ctx, r)
	switch {
	case err == nil:
		return Conn{Conn: lease.Conn, db: db, lease: lease}, nil
	case ctx.Err() != nil:
		return Conn{}, grid.Ended(grid.Skipped, ctx.Err())
	}
	return Conn{}, err
}

func (db *DB) dialBookkeeping(ctx context.Context, more map[string]string) (*postgres.Conn, error) {
	config := db.ConnConfig()
	setParams(config, postgres.Bookkeeping(), more)
	return db.dialAsOwner(postgres.Connect(ctx, config, db.timeout))
}

func (db *DB) dialAsOwner(conn *postgres.Conn, err error) (*postgres.Conn, error) {
	if err != nil {
		db.NoteLogin(err)
	}
	return conn, dialFault(err)
}

// setParams adds settings, which outrank those of the connection string however it spells their names.
func setParams(config *pgx.ConnConfig, layers ...map[string]string) {
	for _, layer := range layers {
		maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return layer[strings.ToLower(name)] != "" })
		maps.Copy(config.RuntimeParams, layer)
	}
}

func dialFault(err error) error {
	if err == nil {
		return nil
	}
	fault := postgres.ConnectFault(err)
	if fault.GetCode() == grid.CodeForbidden {
		const usual = "For narugn_user's work, the cell needs GRANT CONNECT ON DATABASE … TO narugn_user, and an owner with CREATEROLE."
		return fault.WithHint("%s", cmp.Or(fault.GetHint(), usual))
	}
	return grid.Ended(grid.Unreachable, fault)
}

// Sibling connects to another database of the same server, as the owner.
func (db *DB) Sibling(ctx context.Context, database string) (*pgx.Conn, error) {
	config := db.ConnConfig()
	config.Database = database
	config.RuntimeParams["application_name"] = "narugn: looking for a neighbour"
	dsn.Pin(config, postgres.Bookkeeping())
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, postgres.ConnectFault(err)
	}
	return conn, nil
}
