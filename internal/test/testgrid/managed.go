package testgrid

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

// NewManagedServer starts a server, and sets it up with [Server.Manage].
func NewManagedServer(t testing.TB) *Server {
	t.Helper()
	server := NewServer(t, nil)
	server.Manage(t)
	return server
}

// Manage leaves a server as a managed service would hand it over: with dblink in each new
// database, and the role app, whose password is "app", and which may create roles but is no superuser.
func (s *Server) Manage(t testing.TB) {
	t.Helper()
	s.Database("template1").Exec(t, `CREATE ROLE app LOGIN CREATEROLE PASSWORD 'app'; CREATE EXTENSION dblink`)
}

// CreateOwned makes a database that belongs to the role app of [Server.Manage], and returns it as that role reaches it.
func (s *Server) CreateOwned(t testing.TB, name string) *Database {
	t.Helper()
	return s.CreateDatabase(t, name, "OWNER app").As(t, "app", "app")
}

// LetOwnerGrant has a superuser give an owner its say over roles that another has created, which it lacks from PostgreSQL 16 on.
func LetOwnerGrant(t testing.TB, superuser *Database, owner string, roles ...string) {
	t.Helper()
	if superuser.Rows(t, `SELECT current_setting('server_version_num')::int >= 160000`)[0] == "f" {
		return
	}
	for _, role := range roles {
		superuser.Exec(t, "GRANT "+pgx.Identifier{role}.Sanitize()+" TO "+pgx.Identifier{owner}.Sanitize()+" WITH ADMIN TRUE, INHERIT FALSE, SET FALSE")
	}
}
