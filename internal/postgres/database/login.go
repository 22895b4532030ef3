package database

import (
	"context"
	"sync"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// restrictedLogin is the role that narugn_user's work logs in as. SET ROLE would not do,
// since the work could undo it.
type restrictedLogin struct {
	mu       sync.Mutex
	password string
}

func (l *restrictedLogin) dial(ctx context.Context, db *DB, config *pgx.ConnConfig) (*postgres.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// What the URL sets for the owner may need the owner's rights.
	delete(config.RuntimeParams, "options")
	delete(config.RuntimeParams, "role")
	conn, err := l.try(ctx, db, config.Copy())
	if err != nil && grid.AsFault(err).GetCode() == pgerrcode.InvalidPassword {
		l.password = "" // the work can change its own login's password
		return l.try(ctx, db, config)
	}
	return conn, err
}

func (l *restrictedLogin) try(ctx context.Context, db *DB, config *pgx.ConnConfig) (*postgres.Conn, error) {
	var password *string
	err := db.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT login, password FROM narugn._prepare_login($1)`, l.password == "").Scan(&config.User, &password)
	})
	if err != nil {
		return nil, dialFault(err)
	}
	if password != nil {
		l.password = *password
	}
	config.Password, config.Database = l.password, db.Database()
	return db.dial(ctx, postgres.ConnectForWork, config)
}
