// Package database is the PostgreSQL servers that a process works on, and its cells' databases there.
//
// A [Server] has one connection of its own, and one pool for all its databases and logins.
// A [DB] holds no connection unless it has work.
package database

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/postgres/pool"
)

var resumes = backoff.Policy{First: 50 * time.Millisecond, Longest: 2 * time.Second}

// Events are what a database tells its cell. Each may be nil, and none may block.
type Events struct {
	// OnProblem is told why the database cannot be used, and "" when it can again.
	OnProblem func(problem string)
	OnRenamed func(name string)
	OnDropped func()
	// OnCapacity is told how many of the server's databases one piece of work can hold open at once.
	OnCapacity func(capacity int)
	// OnRevoked is told of the callers that the server's roles no longer allow.
	OnRevoked func([]caller.Identity)
	// OnUninstalled is told that the database, when it came back, no longer had the core.
	OnUninstalled func()
}

// DB is a database of a server. Until Claim it can only be read with Use. Register what is needed, then call Start.
type DB struct {
	Logic LogicLock
	Events
	postgres.Health

	server    *Server
	share     *pool.Database[*postgres.Conn]
	logger    *slog.Logger
	login     atomic.Pointer[pgx.ConnConfig] // the owner's
	id        atomic.Uint32
	defaults  atomic.Pointer[map[string]string] // the owner's own values of the callers' settings
	owner     atomic.Pointer[string]            // the role that admins' work runs as
	listeners map[string][]func()
	onConnect []func(context.Context) error

	claimed, started, closed, refused atomic.Bool
}

// Database returns the database that an owner's login leads to, whose number is given if it is known. Close it.
func (s *Server) Database(login *pgx.ConnConfig, id uint32, logger *slog.Logger) *DB {
	db := &DB{server: s, logger: logger, listeners: map[string][]func(){}}
	if db.share = s.pool.Database(s.config.Pool); s.config.Alone {
		db.share = s.pool.Database(max(1, s.config.Pool-1))
	}
	login = login.Copy()
	login.Database = cmp.Or(login.Database, login.User)
	db.login.Store(login)
	db.id.Store(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databases[db] = struct{}{}
	return db
}

// Server returns the database's server.
func (db *DB) Server() *Server { return db.server }

// Logger returns the logger that names the database.
func (db *DB) Logger() *slog.Logger { return db.logger }

// Database returns the database's name.
func (db *DB) Database() string { return db.login.Load().Database }

// ID returns the database's number, once it has been claimed.
func (db *DB) ID() uint32 { return db.id.Load() }

// ConnConfig returns how the owner logs in now, to this database and no other.
func (db *DB) ConnConfig() *pgx.ConnConfig { return db.server.Confine(db.login.Load(), db.ID()) }

// Claim installs or upgrades the core, and makes the process the database's only owner.
// With wait, it gives another process that has just died a moment to be found so.
func (db *DB) Claim(ctx context.Context, wait bool) error {
	var current bool
	err := db.Use(ctx, func(conn *pgx.Conn) (err error) {
		if current, err = install.IsCurrent(ctx, conn); err != nil || current {
			return err
		}
		return owner.RequireUnclaimed(ctx, conn, wait)
	})
	if err == nil && !current {
		err = db.outsidePool(ctx, func() error { return install.Core(ctx, db.ConnConfig(), db.server.config.Confirmed...) })
	}
	if err == nil {
		err = db.Use(ctx, func(conn *pgx.Conn) error { return db.claim(ctx, conn, wait) })
	}
	return postgres.Fault(err)
}

func (db *DB) claim(ctx context.Context, conn *pgx.Conn, wait bool) error {
	if err := db.server.Claim(ctx, conn, wait); err != nil {
		return err
	}
	db.claimed.Store(true)
	var id uint32
	var role, values string
	err := conn.QueryRow(ctx, `SELECT database_id, current_user::text, (SELECT json_object_agg(name, current_setting(name))::text FROM unnest($1::text[]) AS name) FROM narugn.claim`,
		caller.Meaning).Scan(&id, &role, &values)
	if err != nil {
		return err
	}
	db.id.Store(id)
	db.owner.Store(&role)
	s := db.server
	s.mu.Lock()
	defer s.mu.Unlock()
	defaults := s.defaults[values]
	if defaults == nil {
		err = json.Unmarshal([]byte(values), &defaults)
		// A session cannot start with a configuration that has been dropped since, or that its role may not see.
		if name := "default_text_search_config"; !strings.HasPrefix(defaults[name], "pg_catalog.") {
			delete(defaults, name)
		}
		s.defaults[values] = defaults
	}
	db.defaults.Store(&defaults)
	return err
}

// OnResume has prepare called at Start and each time that the server is back, before the database takes work.
// After an error it is called again.
func (db *DB) OnResume(prepare func(context.Context) error) {
	db.onConnect = append(db.onConnect, prepare)
}

// OnConnect is [DB.OnResume] with a connection for bookkeeping. Prepare must not ask for another.
func (db *DB) OnConnect(prepare func(context.Context, *pgx.Conn) error) {
	db.OnResume(func(ctx context.Context) error {
		return db.Use(ctx, func(conn *pgx.Conn) error { return prepare(ctx, conn) })
	})
}

func (db *DB) tellCapacity() {
	if db.started.Load() && db.OnCapacity != nil {
		db.OnCapacity(db.server.pool.Capacity())
	}
}

// Start opens the database for work, and keeps it so until Close.
func (db *DB) Start(ctx context.Context) error {
	held := db.server.Held()
	if err := db.prepare(ctx); err != nil {
		return postgres.Fault(err)
	}
	db.started.Store(true)
	db.tellCapacity()
	if db.setProblem(""); held.Err() != nil {
		db.setProblem("its database stopped answering")
		db.server.running.Go(func() { db.keepResuming(db.server.ctx) })
	}
	return nil
}

func (db *DB) prepare(ctx context.Context) error {
	for _, prepare := range db.onConnect {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	return nil
}

// resume claims and prepares the database again.
func (db *DB) resume(ctx context.Context) error {
	held := db.server.Held()
	err := db.Use(ctx, func(conn *pgx.Conn) error { return db.claim(ctx, conn, false) })
	if err == nil {
		err = db.prepare(ctx)
	}
	if err = cmp.Or(err, held.Err()); err == nil {
		db.setProblem("")
	} else if grid.AsFault(postgres.Fault(err)).GetCode() == pgerrcode.UndefinedTable && db.OnUninstalled != nil {
		db.OnUninstalled()
	} else if reason := grid.AsFault(postgres.Fault(err)).GetMessage(); held.Err() == nil && !db.closed.Load() && reason != db.Problem() {
		db.logger.Warn("waiting for the database", "reason", reason)
		db.setProblem(reason)
	}
	return err
}

func (db *DB) keepResuming(ctx context.Context) {
	for range resumes.Tries(ctx) {
		if db.closed.Load() || db.Problem() == "" || db.resume(ctx) == nil {
			return
		}
	}
}

// noteRefusal makes a wrong password the database's problem, until the owner can log in again.
func (db *DB) noteRefusal(err error) {
	fault := grid.AsFault(err)
	if fault.GetCode() != pgerrcode.InvalidPassword || !db.started.Load() || db.refused.Swap(true) {
		return
	}
	db.setProblem(fault.GetMessage())
	db.share.Expire(false)
	go func() {
		defer db.refused.Store(false)
		db.keepResuming(db.server.Held())
	}()
}

// follow takes the names of the server's databases, by number.
func (db *DB) follow(names map[uint32]string) {
	switch name, exists := names[db.ID()]; {
	case db.ID() == 0:
	case !exists:
		db.dropped()
	case name != db.Database():
		login := db.login.Load().Copy()
		login.Database = name
		if db.login.Store(login); db.started.Load() && db.OnRenamed != nil {
			db.OnRenamed(name)
		}
	}
}

// Dropped is the problem of a database that no longer exists.
const Dropped = "its database has been dropped"

func (db *DB) dropped() {
	if db.claimed.Store(false); db.started.Load() && db.OnDropped != nil {
		db.setProblem(Dropped)
		db.OnDropped()
	}
}

func (db *DB) setProblem(problem string) { db.SetProblem(problem, db.OnProblem) }

// Close gives the database up. Work that has a connection may finish until ctx ends.
func (db *DB) Close(ctx context.Context) {
	if db.closed.Swap(true) {
		return
	}
	s := db.server
	s.mu.Lock()
	delete(s.databases, db)
	s.mu.Unlock()
	if db.Problem() == "" {
		db.setProblem("its process is letting it go")
	}
	db.share.Close(ctx)
	// A process that stops ends all its claims at once.
	if db.claimed.Load() && ctx.Err() == nil {
		last := s.Database(db.login.Load(), db.ID(), db.logger)
		defer last.Close(ctx)
		if err := last.Use(ctx, func(conn *pgx.Conn) error { return s.Release(ctx, conn) }); err != nil {
			db.logger.Debug("cannot end the claim", "error", err)
		}
	}
}
