// Package fleet turns a PostgreSQL server's existing databases into cells, and back.
// It works on the databases themselves, so their process need not be running.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/service/membership"
)

// atOnce bounds the connections that work on a server's databases takes.
const atOnce = 4

// database is one database of a server, as it was when surveyed.
type database struct {
	config  *pgx.ConnConfig
	self    *wire.Record // nil unless it has a place
	members []*wire.Record
	served  bool // a process owns it
	foreign bool // its core is another role's
	copied  bool // self is another database's identity
	err     error
}

func (db *database) name() string { return db.config.Database }

// isCell reports whether the database has a place that is its own.
func (db *database) isCell() bool { return db.self != nil && !db.copied }

// connect also learns the database's name, which the connection string may have left out.
func (db *database) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := install.Connect(ctx, db.config)
	if err != nil {
		return nil, err
	}
	if err := conn.QueryRow(ctx, `SELECT current_database()`).Scan(&db.config.Database); err != nil {
		conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

// use runs work in a session of its own.
func (db *database) use(ctx context.Context, work func(*pgx.Conn) error) error {
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := work(conn); err != nil {
		return fmt.Errorf("database %q: %w", db.name(), err)
	}
	return nil
}

func (db *database) read(ctx context.Context, conn *pgx.Conn) (err error) {
	var installed bool
	err = conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'narugn' AND tablename = 'member'),
		       EXISTS (SELECT FROM pg_namespace WHERE nspname = 'narugn' AND pg_get_userbyid(nspowner) <> current_user)`).Scan(&installed, &db.foreign)
	if err == nil {
		db.served, err = owner.Claimed(ctx, conn)
	}
	if err == nil && installed {
		db.self, db.members, err = membership.Read(ctx, conn)
	}
	return err
}

// survey reads every database of the server that conn is on, in order of name.
// One that cannot be read, such as another owner's, has its err set.
func survey(ctx context.Context, conn *pgx.Conn) ([]*database, error) {
	rows, _ := conn.Query(ctx, `SELECT datname FROM pg_catalog.pg_database WHERE datallowconn AND NOT datistemplate ORDER BY datname`)
	databases, err := collectDatabases(conn, rows)
	if err != nil {
		return nil, err
	}
	err = forEach(databases, func(db *database) error {
		db.err = db.use(ctx, func(conn *pgx.Conn) error { return db.read(ctx, conn) })
		return ctx.Err()
	})
	markCopies(databases)
	return databases, err
}

// collectDatabases reads the names of databases on the server that conn is on.
func collectDatabases(conn *pgx.Conn, names pgx.Rows) ([]*database, error) {
	return pgx.CollectRows(names, func(row pgx.CollectableRow) (*database, error) {
		db := &database{config: conn.Config()}
		return db, row.Scan(&db.config.Database)
	})
}

// markCopies finds the databases whose identity is spent: another database is
// the cell that they were copied from, or the grid has removed that cell.
func markCopies(databases []*database) {
	removed, holders := map[string]bool{}, map[string]*database{}
	for _, db := range databases {
		for _, member := range db.members {
			if member.GetRemoved() {
				removed[member.GetId()] = true
			}
		}
		if id := db.self.GetId(); db.self != nil && (holders[id] == nil || db.claim() > holders[id].claim()) {
			holders[id] = db
		}
	}
	for _, db := range databases {
		db.copied = db.self != nil && (holders[db.self.GetId()] != db || removed[db.self.GetId()] && !db.served)
	}
}

// claim ranks the databases that share an identity.
func (db *database) claim() int {
	switch {
	case db.served:
		return 2
	case db.self.GetDatabase() == db.name():
		return 1
	default:
		return 0
	}
}

// cellsOf returns the databases that are cells of a server, and all that they know of its grid.
func cellsOf(databases []*database, serverID string) (cells []*database, known []*wire.Record) {
	cells = slices.DeleteFunc(slices.Clone(databases), func(db *database) bool {
		return !db.isCell() || db.self.GetServer().GetId() != serverID
	})
	var stored [][]*wire.Record
	for _, db := range cells {
		stored = append(stored, db.members)
	}
	return cells, grid.Union(stored...)
}

// tell stores news in the databases that keep a server's map, so that it reaches a process that is stopped.
func tell(ctx context.Context, cells []*database, news ...*wire.Record) error {
	cells = slices.SortedFunc(slices.Values(cells), func(a, b *database) int { return grid.At(a.self).Compare(grid.At(b.self)) })
	return forEach(membership.Keepers(cells), func(db *database) error {
		return db.use(ctx, func(conn *pgx.Conn) error { return membership.Tell(ctx, conn, news...) })
	})
}

// own keeps every process out of a database for the rest of the session, once the one that has it has let it go.
func own(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SELECT set_config('lock_timeout', '15s', true), pg_advisory_lock($1)`, owner.Lock)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || pgErr.Code != pgerrcode.LockNotAvailable) {
		return err
	}
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		for range (backoff.Policy{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}).Tries(waiting) {
			if claimed, err := owner.Claimed(ctx, conn); err != nil || !claimed {
				return err
			}
		}
	}
	return grid.Faultf(grid.CodeInUse, "a Narugn process does not let the database go").WithHint("Stop that process, and try again.")
}

func forEach[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}
