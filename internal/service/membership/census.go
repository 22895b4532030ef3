package membership

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Standing is what a database is to a process that serves its whole server.
type Standing int

// The standings.
const (
	// NoCell has no place in a grid.
	NoCell Standing = iota
	// Foreign is a cell of another role, which alone can serve it.
	Foreign
	// Copied holds a cell that was last in another database, as after a restore or CREATE DATABASE … TEMPLATE.
	// It may still be filling, or its original may come back, so it is served only once it has been named.
	Copied
	// Cell is a cell in its own database.
	Cell
)

// StandingOf looks into the database that conn is to, which may have no core or an older one.
func StandingOf(ctx context.Context, conn *pgx.Conn) (Standing, error) {
	var own bool
	err := conn.QueryRow(ctx, `SELECT pg_get_userbyid(nspowner) = current_user FROM pg_namespace AS n
		WHERE nspname = 'narugn' AND EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'door')`).Scan(&own)
	if err == nil && !own {
		return Foreign, nil
	}
	// A record from before databases were known by number goes by where its last process left its tokens, or else by name.
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT coalesce(coalesce((record ->> 'databaseId')::oid, (SELECT database_id FROM narugn.door))
			= (SELECT oid FROM pg_database WHERE datname = current_database()), record ->> 'database' = current_database())
			FROM narugn.cell JOIN narugn.member USING (id)`).Scan(&own)
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return NoCell, nil
	case err != nil:
		return NoCell, err
	case own:
		return Cell, nil
	}
	return Copied, nil
}
