package testgrid

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// Server is a PostgreSQL server for tests.
type Server struct{ *pgserver.Server }

// Database is one database of a Server.
type Database struct {
	Name   string
	URL    string // the superuser's, with the password
	Server *Server
}

var (
	sharedServer = Shared(func(t testing.TB) *Server { return NewServer(t, nil) })
	databases    atomic.Int64
)

// Postgres returns the server that the package's tests share. Roles belong to a
// server, so a test that makes some gives them names of its own.
func Postgres(t testing.TB) *Server {
	t.Helper()
	return sharedServer(t)
}

// NewServer starts a server for one test, which may stop and restart it.
// The settings are PostgreSQL's own.
func NewServer(t testing.TB, settings map[string]string) *Server {
	t.Helper()
	all := map[string]string{
		"fsync": "off", "full_page_writes": "off", "max_connections": "400",
		// Tests make thousands of sessions, and loading these is much of what each costs.
		"shared_preload_libraries": "plpgsql,dblink",
	}
	maps.Copy(all, settings)
	dir := Dir(t)
	copyTree(t, blankServer(t), dir)
	server, err := pgserver.Open(pgserver.Config{Dir: dir, Settings: all})
	require.NoError(t, err)
	require.NoError(t, server.Start(patient(t)))
	return &Server{server}
}

// NewDatabase makes an empty database on the shared server.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	return Postgres(t).CreateDatabase(t, fmt.Sprintf("test_%d", databases.Add(1)), "")
}

// CreateDatabase makes a database, with options of CREATE DATABASE such as
// "OWNER app". It lasts as long as the server.
func (s *Server) CreateDatabase(t testing.TB, name, options string) *Database {
	t.Helper()
	s.Database("postgres").Exec(t, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize()+" "+options)
	return s.Database(name)
}

// Database names a database that exists.
func (s *Server) Database(name string) *Database {
	return &Database{Name: name, URL: s.URL(name), Server: s}
}

// Config returns the superuser's connection settings, for the caller to keep or change.
func (d *Database) Config(t testing.TB) *pgx.ConnConfig {
	t.Helper()
	config, err := pgx.ParseConfig(d.URL)
	require.NoError(t, err)
	return config
}

// Connect opens a superuser's session that lasts until the test ends.
func (d *Database) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	return Connect(t, d.URL)
}

// Exec runs SQL in a session of its own. With no arguments it may be several statements.
func (d *Database) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	require.NoError(t, d.Try(t, sql, args...), sql)
}

// Try is Exec for SQL that may fail.
func (d *Database) Try(t testing.TB, sql string, args ...any) error {
	t.Helper()
	conn := d.Connect(t)
	defer conn.Close(context.Background())
	_, err := conn.Exec(patient(t), sql, args...)
	return err
}

// Rows runs a query in a session of its own, and returns what the function Rows does.
func (d *Database) Rows(t testing.TB, sql string, args ...any) []string {
	t.Helper()
	conn := d.Connect(t)
	defer conn.Close(context.Background())
	return Rows(t, conn, sql, args...)
}
