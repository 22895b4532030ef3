package testgrid

import (
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/owner"
)

var quiet = slog.New(slog.DiscardHandler)

// Own connects to the database's server as a process would, for a test of one service. The server has yet to start.
func (d *Database) Own(t testing.TB) *database.Server {
	t.Helper()
	server, err := database.Connect(t.Context(), database.ServerConfig{
		Config:         owner.Config{Logins: []*pgx.ConnConfig{d.Config(t)}, DeadAfter: Patience, Logger: quiet},
		MaxConnections: database.DefaultPool, Pool: database.DefaultPool,
	})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

// Claim takes the database over on a server that has started. The database has yet to start.
func (d *Database) Claim(t testing.TB, server *database.Server) *database.DB {
	t.Helper()
	db := server.Database(d.Config(t), 0, quiet)
	require.NoError(t, db.Claim(t.Context(), true))
	return db
}
