package database

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/postgres/pool"
)

const (
	// DefaultPool is the default limit on one cell's connections.
	DefaultPool = 16
	// MinConnections is the least that a process needs on a server: one to own its databases,
	// one for its bookkeeping, and two for work, so that a slow call does not hold up a quick one.
	MinConnections = 4
	// AtOnce is how many of a server's databases are opened together.
	AtOnce = 6

	// idleFor is how long a connection is kept with nothing to do. A process with one database keeps two for longer.
	idleFor = 20 * time.Second
)

// ServerConfig describes a Server.
type ServerConfig struct {
	owner.Config
	// MaxConnections is the most that the process holds to the server. With zero,
	// the Narugn processes on the server share a quarter of its max_connections.
	MaxConnections int
	// Pool is the most that it holds to one database.
	Pool int
	// Alone says that the process has only the one database, which its own connection is to.
	Alone bool
	// Confirmed are the harms that do not stop an install or an upgrade.
	Confirmed []install.Harm
}

// Server is a PostgreSQL server, with the process's one connection budget and one health check for all its databases.
type Server struct {
	*owner.Owner
	config  ServerConfig
	pool    *pool.Pool[*postgres.Conn]
	dials   atomic.Int32 // those that have been found room for, and may not show on the server yet
	commits commitWatch
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	logins       logins
	rolesVersion atomic.Uint64

	// For the health check alone.
	databasesSeen, settingsSeen, rolesSeen string                   // digests
	callers                                map[string]caller.Rights // by role
	sweptAt                                time.Time

	mu        sync.Mutex
	databases map[*DB]struct{}
	defaults  map[string]map[string]string // by their JSON, since most databases have the same
}

// Connect opens the process's own connection to a server. Register what is needed, then call Start.
func Connect(ctx context.Context, config ServerConfig) (s *Server, err error) {
	s = &Server{
		config: config, pool: pool.New[*postgres.Conn](MinConnections-1, 2*config.DeadAfter),
		databases: map[*DB]struct{}{}, defaults: map[string]map[string]string{},
		logins: logins{byUser: map[string]login{}, unborn: map[string]bool{}},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	config.OnProbe, config.OnProblem = s.probe, s.noteProblem
	config.OnLost = func() {
		s.commits.forget()
		for _, db := range s.all() {
			db.share.Expire(true)
		}
	}
	config.OnDropped = func() {
		for _, db := range s.all() {
			db.dropped()
		}
	}
	if s.Owner, err = owner.Connect(ctx, config.Config); err != nil {
		s.stop()
		return nil, err
	}
	s.OnConnect(s.probe)
	return s, nil
}

// Close breaks every connection, and gives up every database.
func (s *Server) Close() {
	s.stop()
	s.dropLogins()
	s.Owner.Close()
	s.running.Wait()
}

// dropLogins leaves none behind a process that stops. If it fails, the next process drops them.
func (s *Server) dropLogins() {
	s.logins.mu.Lock()
	made := s.logins.serial > 0
	s.logins.mu.Unlock()
	if !made {
		return
	}
	for _, db := range s.all() {
		db.share.Expire(true)
	}
	_ = s.AsOwner(context.Background(), func(ctx context.Context, conn *pgx.Conn) error {
		// The second time finds the stand-ins that the first has left without a login.
		return cmp.Or(s.logins.sweep(ctx, conn, s.Key(), true), s.logins.sweep(ctx, conn, s.Key(), true))
	})
}

// Use counts the process's connections to the server.
func (s *Server) Use() pool.Use {
	use := s.pool.Use()
	use.Open, use.Busy, use.Limit = use.Open+1, use.Busy+1, use.Limit+1
	return use
}

func (s *Server) all() []*DB {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.databases))
}

// noteProblem passes on that the server is lost. When it is back, each database is claimed and prepared again.
func (s *Server) noteProblem(problem string) {
	databases := slices.DeleteFunc(s.all(), func(db *DB) bool { return !db.started.Load() })
	if problem != "" {
		for _, db := range databases {
			db.setProblem(problem)
		}
		return
	}
	held := s.Held()
	s.running.Go(func() {
		var group errgroup.Group
		group.SetLimit(AtOnce)
		for _, db := range databases {
			group.Go(func() error {
				if db.resume(held) != nil {
					s.running.Go(func() { db.keepResuming(held) })
				}
				return nil
			})
		}
		_ = group.Wait() // Each database has its own problem.
	})
}

// The roles' digest leaves out Narugn's own logins and stand-ins, which come and go.
const probeSQL = `SELECT current_setting('max_connections')::int,
	(SELECT concat(count(*), ' ', sum(hashtextextended(datname, oid::int8))) FROM pg_database),
	(SELECT concat(count(*), ' ', sum(hashtextextended(setconfig::text, setdatabase::int8 * 7 + setrole::int8))) FROM pg_db_role_setting),
	concat_ws(' ', (SELECT sum(hashtextextended(concat(rolname, rolsuper, rolinherit, rolcreaterole), oid::int8)) FROM pg_roles WHERE NOT ` + madeSQL + `),
		(SELECT sum(hashtextextended(m::text, 0)) FROM pg_auth_members AS m
		  WHERE NOT ARRAY[roleid, member] && ARRAY(SELECT oid FROM pg_roles WHERE ` + madeSQL + `)),
		(SELECT sum(hashtextextended(concat(datacl, datdba), oid::int8)) FROM pg_database WHERE datacl IS NOT NULL)),
	EXISTS (SELECT FROM pg_roles WHERE ` + madeSQL + `),
	count(DISTINCT objid) FILTER (WHERE locktype = 'advisory' AND classid = x'6e617275'::int AND objsubid = 2),
	coalesce(array_agg(objid) FILTER (WHERE locktype = 'object' AND classid = 'pg_database'::regclass AND mode IN ('AccessExclusiveLock', 'ShareLock')), '{}')
	FROM pg_lock_status()`

const madeSQL = `(starts_with(rolname, 'narugn_login_') OR starts_with(rolname, 'narugn_guest_'))`

// probe is the health check. It also follows the server's databases, settings and other processes, and so wakes no database.
func (s *Server) probe(ctx context.Context, conn *pgx.Conn) error {
	var maxConnections, processes int
	var databases, settings, roles string
	var hasLogins bool
	var wanted []uint32 // by DROP DATABASE, a rename, or a CREATE DATABASE that copies them; each waits 5 s for their sessions to end
	err := conn.QueryRow(ctx, probeSQL, pgx.QueryExecModeCacheStatement).Scan(&maxConnections, &databases, &settings, &roles, &hasLogins, &processes, &wanted)
	if err != nil {
		return err
	}
	if roles != s.rolesSeen {
		s.rolesVersion.Add(1)
		if err := s.followRoles(ctx, conn); err != nil {
			return err
		}
		s.rolesSeen = roles
	}
	if hasLogins && time.Since(s.sweptAt) > sweepEvery {
		s.sweptAt = time.Now()
		if err := s.logins.sweep(ctx, conn, s.Key(), false); err != nil {
			return err
		}
	}
	least := MinConnections
	if !s.config.Alone {
		least++ // so that a wide change can keep its caller's cell open
	}
	if limit := cmp.Or(s.config.MaxConnections, max(least, (maxConnections/4-owner.CommandShare(maxConnections))/max(processes, 1))); limit != s.Use().Limit {
		s.pool.SetLimit(limit - 1)
		for _, db := range s.all() {
			db.tellCapacity()
		}
	}
	if s.config.Alone {
		s.pool.CloseIdle(idleFor/2, 2)
	} else {
		s.pool.CloseIdle(idleFor, 0)
	}
	if settings != s.settingsSeen || len(wanted) > 0 {
		for _, db := range s.all() {
			if settings != s.settingsSeen || slices.Contains(wanted, db.ID()) {
				db.share.Expire(false)
			}
		}
	}
	if s.settingsSeen = settings; databases == s.databasesSeen {
		return nil
	}
	known := s.all() // first, so that none is newer than the list
	listed, err := list(ctx, conn, "true")
	if err != nil {
		return err
	}
	s.databasesSeen = databases
	names := make(map[uint32]string, len(listed))
	for _, l := range listed {
		names[l.ID] = l.Name
	}
	for _, db := range known {
		db.follow(names)
	}
	return nil
}

// Listed is a database of the server.
type Listed struct {
	ID   uint32
	Name string
}

// List returns the databases that could be cells, in order of name.
func (s *Server) List(ctx context.Context) ([]Listed, error) {
	return owner.Ask(ctx, s.Owner, func(ctx context.Context, conn *pgx.Conn) ([]Listed, error) {
		return list(ctx, conn, "NOT datistemplate")
	})
}

func list(ctx context.Context, conn *pgx.Conn, condition string) ([]Listed, error) {
	rows, _ := conn.Query(ctx, `SELECT oid, datname::text FROM pg_database WHERE `+condition+` ORDER BY datname`) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Listed])
}

// dial opens a connection unless that would take a reserved slot. Its error tells the pool if the server is full.
func (s *Server) dial(ctx context.Context, connect func() (*postgres.Conn, error)) (*postgres.Conn, error) {
	dials := int(s.dials.Add(1))
	defer s.dials.Add(-1)
	free, asked, err := s.FreeSlots(ctx)
	if err == nil && asked && free < dials {
		err = owner.ErrReserved()
	}
	var conn *postgres.Conn
	if err == nil {
		conn, err = connect()
	}
	if isFull(postgres.Fault(err)) {
		return nil, fmt.Errorf("%w: %w", dialFault(err), pool.ErrNoSlot)
	}
	return conn, err
}
