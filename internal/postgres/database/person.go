package database

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
)

// Person is a role that logs in with its password.
type Person struct{ Role, Password string }

// ErrPasswordUnchecked says that the database would let a role in by something other than its password.
var ErrPasswordUnchecked = errors.New("the database did not check the password")

// LogIn has the database check a person's password, on a new connection of the pool.
func (db *DB) LogIn(ctx context.Context, person Person) error {
	conn, err := db.acquireAs(ctx, person, func(*postgres.Conn) bool { return false })
	if err == nil {
		conn.Release()
	}
	return err
}

// AcquireAs is [DB.Acquire] for a person whom [DB.LogIn] has accepted. The sessions of one role share their connections.
func (db *DB) AcquireAs(ctx context.Context, person Person, settings caller.Settings) (Conn, error) {
	return db.acquireAs(ctx, person, func(c *postgres.Conn) bool { return c.Suits(settings) })
}

func (db *DB) acquireAs(ctx context.Context, person Person, suits func(*postgres.Conn) bool) (Conn, error) {
	return db.acquire(ctx, request{Login: person.Role, Work: person.Role, Suits: suits, Keep: (*postgres.Conn).Watch, Dial: func() (*postgres.Conn, error) {
		config := db.ConnConfig()
		config.User, config.Password, config.Database = person.Role, person.Password, db.Database()
		config.RequireAuth = "scram-sha-256,md5,password"
		// The role's own settings apply, and nothing that the URL sets for the owner.
		config.RuntimeParams = map[string]string{"application_name": "narugn"}
		setParams(config, db.server.HangUpCheck())
		return db.server.dial(ctx, func() (*postgres.Conn, error) { return connectPerson(ctx, config, db.timeout()) })
	}})
}

func connectPerson(ctx context.Context, config *pgx.ConnConfig, timeout time.Duration) (*postgres.Conn, error) {
	conn, err := postgres.ConnectForWork(ctx, config, timeout)
	if err != nil {
		return nil, personFault(err)
	}
	return conn, nil
}

// personFault is shown to someone who has not logged in, so it leaves out where the database is.
func personFault(err error) error {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return postgres.Fault(pgErr)
	}
	if strings.Contains(err.Error(), "require_auth") { // The driver has no type for this error.
		return ErrPasswordUnchecked
	}
	return grid.Faultf(grid.CodeUnreachable, "the cell's database cannot be reached").WithHint("Try again, or use another cell's port.")
}
