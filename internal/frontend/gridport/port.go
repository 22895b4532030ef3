// Package gridport lets PostgreSQL's clients read the whole grid as one database.
//
// A statement takes one of three ways. A query that uses a table or a function
// of the user's goes to package onedb, which has one answer for all cells. Any other query is answered
// by this cell, as the role that logged in. A write is a step of the session's change. Transaction control, cursors and
// prepared statements are the session's own state, and reach no database.
//
// A session owns no connection. It borrows one from the cell's pool for each
// statement and brings its settings along, so idle sessions cost the database nothing.
package gridport

import (
	"context"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/onedb"
)

// Login returns how one connection logs in, as a role, to the cell that has this database and makes these calls.
func Login(db *database.DB, service *calls.Service, asOne *onedb.Service, role string) listener.Login {
	s := &session{db: db, calls: service, onedb: asOne, person: database.Person{Role: role}}
	return listener.Login{Check: s.check, Serve: s.serve}
}

func (s *session) check(ctx context.Context, password string) error {
	if password == "" {
		return listener.WrongPassword(s.person.Role)
	}
	s.person.Password = password
	switch err := s.db.LogIn(ctx, s.person); {
	case errors.Is(err, database.ErrPasswordUnchecked):
		return grid.Faultf(pgerrcode.InvalidAuthorizationSpecification, "the cell's database does not check the password of user %q", s.person.Role).
			WithHint("In pg_hba.conf, require scram-sha-256 of this role when it connects from the cell's process.")
	case err != nil:
		return err
	}
	_, err := s.rights(ctx)
	return err
}

// rights returns the role with the rights that it has. It asks each
// time, so that a GRANT or a REVOKE reaches sessions that are open.
func (s *session) rights(ctx context.Context) (caller.Identity, error) {
	rights, err := s.db.Server().Rights(ctx, s.person.Role)
	if errors.Is(err, database.ErrNoRights) {
		err = grid.Faultf(grid.CodeForbidden, "permission denied for the grid port").
			WithHint("An administrator can allow it with GRANT narugn_user TO %s.", pgx.Identifier{s.person.Role}.Sanitize())
	}
	return caller.Identity{Rights: rights, Role: s.person.Role}, err
}
