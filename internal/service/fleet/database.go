package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/service/membership"
)

// database is one database of a server, as it was when surveyed.
type database struct {
	id      uint32
	name    string
	hasCore bool
	self    *wire.Record // nil unless it holds a cell
	// copied says that self was last in another database, and spent that the grid has since removed that cell or moved it elsewhere.
	copied, spent bool

	// The rest is known only once it has been looked into.
	looked  bool
	members []*wire.Record
	served  bool   // a process owns it
	foreign bool   // its core is another role's
	foundAt string // the host and port of the server that its cell was last served on
	logic   grid.LogicVersion
	err     error
}

// isCell reports whether the database has a place that is its own.
func (db *database) isCell() bool { return db.self != nil && !db.copied && !db.spent }

func (db *database) read(ctx context.Context, conn *pgx.Conn) (err error) {
	err = conn.QueryRow(ctx, `SELECT (SELECT oid FROM pg_database WHERE datname = current_database()), count(*) = 2, coalesce(bool_or(pg_get_userbyid(relowner) <> current_user), false)
		FROM pg_class WHERE relname IN ('member', 'door') AND relnamespace = to_regnamespace('narugn')`).Scan(&db.id, &db.hasCore, &db.foreign)
	if db.self = nil; err != nil {
		return err
	}
	if db.served, err = owner.Claimed(ctx, conn); err != nil || !db.hasCore {
		return err
	}
	if db.self, db.members, err = membership.Read(ctx, conn); err != nil {
		return err
	}
	if db.foreign { // Its other tables may be closed to this role.
		id := db.self.GetDatabaseId()
		db.copied = db.self != nil && !db.served && (id != 0 && id != db.id || id == 0 && db.self.GetDatabase() != db.name)
		return nil
	}
	standing, err := membership.StandingOf(ctx, conn)
	if db.copied = standing == membership.Copied && !db.served; err != nil {
		return err
	}
	return conn.QueryRow(ctx, `SELECT coalesce((SELECT found_at FROM narugn.cell), ''), coalesce(max(number), 0), coalesce(max(hash), '')
		FROM (SELECT number, hash FROM narugn.logic_version ORDER BY number DESC LIMIT 1) AS head`).Scan(&db.foundAt, &db.logic.Number, &db.logic.Hash)
}

// ownPatience is how long a process has to let a database go.
const ownPatience = 15 * time.Second

// own keeps every process out of a database for the rest of the session, once the one that has it has let it go.
func own(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SELECT set_config('lock_timeout', $2, true), pg_advisory_lock($1)`, owner.Lock, ownPatience.String())
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || pgErr.Code != pgerrcode.LockNotAvailable) {
		return err
	}
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, ownPatience)
		defer cancel()
		for range retries.Tries(waiting) {
			if claimed, err := owner.Claimed(ctx, conn); err != nil || !claimed {
				return err
			}
		}
	}
	return grid.Faultf(grid.CodeInUse, "a Narugn process does not let the database go").WithHint("Stop that process, and try again.")
}

func about(database string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("database %q: %w", database, err)
}
