package database

import (
	"context"

	"github.com/narugn/narugn/internal/postgres"
)

// AcquireNew returns a session as the owner that no other work has had, or will have.
// It has the database's own search path, without Narugn's schemas, no caller's settings, and no lock_timeout.
func (db *DB) AcquireNew(ctx context.Context, name string) (Conn, error) {
	conn, err := db.acquire(ctx, request{Login: "\x00new", Work: name, Dial: func() (*postgres.Conn, error) {
		config := db.ConnConfig()
		setParams(config, postgres.Standard, map[string]string{"application_name": name, "narugn.inside": "on", "lock_timeout": "0"})
		return db.dialAsOwner(ctx, postgres.Connect, config)
	}})
	if err == nil {
		conn.Retire()
	}
	return conn, err
}
