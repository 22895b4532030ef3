package database

import (
	"context"
	"crypto/sha256"
	_ "embed" // for role.sql
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/owner"
)

//go:embed role.sql
var roleSQL string

// role is what a server says of a user, for work in one of its databases.
type role struct {
	Exists, Privileged, IsUser, MayConnect bool
	OwnerCreatesRoles, OwnerGrants         bool
	LoginWorks                             bool
	Settings                               map[string]string
}

// standIn names the role that a user's work runs as on a server that lacks the user's own. It has only the rights of narugn_user.
func standIn(user string) string {
	sum := sha256.Sum256([]byte(user))
	return fmt.Sprintf("narugn_guest_%x", sum[:12])
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// readRole asks on the process's own connection, so that a cold database needs only the one backend.
func (db *DB) readRole(ctx context.Context, user, login string) (role, error) {
	return owner.Ask(ctx, db.server.Owner, func(ctx context.Context, conn *pgx.Conn) (role, error) {
		rows, _ := conn.Query(ctx, roleSQL, pgx.QueryExecModeCacheStatement, user, db.ID(), *db.owner.Load(), login, standIn(user)) // the error comes with the rows
		return pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[role])
	})
}

// refusal says why a user may not work in the database, and what would allow it.
func (db *DB) refusal(user string, r role) error {
	owner, granted := *db.owner.Load(), "narugn_user"
	if r.Exists {
		granted = quote(user)
	}
	refuse := func(why string, args ...any) *grid.Fault { return grid.Faultf(grid.CodeForbidden, why, args...) }
	switch {
	case r.Privileged:
		return refuse("role %q is only a user where it calls from, but a superuser, an admin or an owner there", user).
			WithHint("A user's work never runs with those rights. Make the role an admin on the calling server too, or call as another role.")
	case !r.IsUser:
		return refuse("role %q is not in narugn_user there, or does not inherit its rights", user).WithHint("On that server, run: GRANT narugn_user TO %s;", granted)
	case !r.MayConnect:
		return refuse("role %q may not connect to its database", user).
			WithHint("Leave the cell out of the target, or run there: GRANT CONNECT ON DATABASE %s TO %s;", quote(db.Database()), granted)
	case !r.OwnerCreatesRoles:
		return refuse("its owner %q may not make a login for role %q", owner, user).WithHint("As a superuser, run: ALTER ROLE %s CREATEROLE;", quote(owner))
	case !r.OwnerGrants:
		return refuse("its owner %q may not grant role %q", owner, user).
			WithHint("As a superuser, run: GRANT %s TO %s WITH ADMIN TRUE, INHERIT FALSE, SET FALSE;", granted, quote(owner))
	}
	return nil
}

// dialAsUser opens a connection that acts as a user's role. It logs in as a member of that role alone,
// since work could undo a SET ROLE of the owner's.
func (db *DB) dialAsUser(ctx context.Context, user string, params []map[string]string) (*postgres.Conn, error) {
	logins := &db.server.logins
	for range 2 {
		held := logins.of(user)
		found, err := db.readRole(ctx, user, held.name)
		if err != nil {
			return nil, dialFault(err)
		}
		if err := db.refusal(user, found); err != nil {
			return nil, err
		}
		acting := user
		if !found.Exists {
			acting = standIn(user)
		}
		if !found.LoginWorks {
			held, err = logins.replace(ctx, db, user, acting, held)
			if postgres.HasCode(err, pgerrcode.UndefinedObject) {
				continue // the role has just been dropped
			} else if err != nil {
				return nil, dialFault(err)
			}
		}
		config := db.ConnConfig()
		config.User, config.Password, config.Database = held.name, held.password, db.Database()
		// Nothing that the URL sets for the owner applies, and all that would for the role's own login.
		config.RuntimeParams = map[string]string{}
		maps.DeleteFunc(found.Settings, func(name, value string) bool {
			return slices.Contains(caller.Meaning, name) || caller.Settings{name, value}.Check() != nil
		})
		setParams(config, slices.Concat([]map[string]string{found.Settings}, params, []map[string]string{db.server.HangUpCheck(), {"role": acting}})...)
		conn, err := db.dial(ctx, postgres.ConnectForWork, config)
		if err == nil {
			return conn, nil
		}
		switch fault := grid.AsFault(err); {
		case fault.GetCode() == pgerrcode.InvalidAuthorizationSpecification:
			fault.Hint = "In pg_hba.conf, admit +narugn_user by password from where the cell's process connects."
			return nil, err
		case fault.GetCode() != pgerrcode.InvalidPassword:
			return nil, err
		}
		logins.forget(user, held) // work can change its own login's password
	}
	return nil, grid.Ended(grid.Unreachable, grid.Faultf(pgerrcode.InvalidPassword, "its database refuses the password of the login for role %q", user).
		WithHint("In pg_hba.conf, admit +narugn_user by scram-sha-256 from where the cell's process connects."))
}

// ErrNoRights says that a role is in neither narugn_user nor narugn_admin.
var ErrNoRights = errors.New("the role may not use Narugn")

// Rights returns what a role of the server may do now.
func (s *Server) Rights(ctx context.Context, role string) (caller.Rights, error) {
	return owner.Ask(ctx, s.Owner, func(ctx context.Context, conn *pgx.Conn) (caller.Rights, error) {
		var admin, user bool
		err := conn.QueryRow(ctx, `SELECT pg_has_role(oid, 'narugn_admin', 'USAGE'), pg_has_role(oid, 'narugn_user', 'USAGE')
			FROM pg_roles WHERE rolname = $1::text::name`, pgx.QueryExecModeCacheStatement, role).Scan(&admin, &user)
		switch {
		case err != nil && !errors.Is(err, pgx.ErrNoRows):
			return caller.User, err
		case admin:
			return caller.Admin, nil
		case user:
			return caller.User, nil
		}
		return caller.User, ErrNoRights
	})
}

// RolesVersion grows at the first health check after any change to the server's roles, their members or their CONNECT rights.
func (s *Server) RolesVersion() uint64 { return s.rolesVersion.Load() }

// followRoles tells the databases of the roles that have lost their rights since it last ran.
func (s *Server) followRoles(ctx context.Context, conn *pgx.Conn) error {
	var name string
	var admin bool
	now := map[string]caller.Rights{}
	rows, _ := conn.Query(ctx, `SELECT rolname::text, pg_has_role(oid, to_regrole('narugn_admin'), 'USAGE') IS TRUE FROM pg_roles
		WHERE pg_has_role(oid, to_regrole('narugn_user'), 'USAGE') AND NOT `+madeSQL) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&name, &admin}, func() error {
		if now[name] = caller.User; admin {
			now[name] = caller.Admin
		}
		return nil
	})
	if err != nil {
		return err
	}
	var lost []caller.Identity
	for role, had := range s.callers {
		if has, still := now[role]; !still {
			lost = append(lost, caller.Identity{Role: role}, caller.Identity{Rights: caller.Admin, Role: role})
		} else if has < had {
			lost = append(lost, caller.Identity{Rights: had, Role: role})
		}
	}
	s.callers = now
	for _, db := range s.all() {
		if len(lost) > 0 && db.started.Load() && db.OnRevoked != nil {
			db.OnRevoked(lost)
		}
	}
	return nil
}
