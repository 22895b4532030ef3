package database

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// Ping reads an answer from the database, and the time by its clock. It does so even while work has all the connections that it may.
func (db *DB) Ping(ctx context.Context) (output string, at time.Time, err error) {
	if err := db.Available(); err != nil {
		return "", at, err
	}
	err = db.Use(ctx, func(conn *pgx.Conn) error {
		if err := conn.QueryRow(ctx, `SELECT 'OK', clock_timestamp()`).Scan(&output, &at); err != nil {
			return grid.Ended(grid.Unreachable, postgres.ConnectFault(err))
		}
		return nil
	})
	return output, at, err
}
