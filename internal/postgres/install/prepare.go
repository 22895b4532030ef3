package install

import (
	"context"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
)

// roleSteps set up the server's two roles. The admin option lets each member of
// narugn_admin grant narugn_user, for which CREATEROLE is not enough from
// PostgreSQL 16 on.
var roleSteps = []struct{ done, statement string }{
	{`to_regrole('narugn_user') IS NOT NULL`, `CREATE ROLE narugn_user NOLOGIN`},
	{`to_regrole('narugn_admin') IS NOT NULL`, `CREATE ROLE narugn_admin NOLOGIN`},
	{
		`pg_has_role('narugn_admin', 'narugn_user', 'MEMBER WITH ADMIN OPTION')`,
		`GRANT narugn_user TO narugn_admin WITH ADMIN OPTION`,
	},
	{`pg_has_role('narugn_admin', 'USAGE')`, `GRANT narugn_admin TO CURRENT_USER`},
}

func ensureRoles(ctx context.Context, tx pgx.Tx, db database) error {
	if db.rolesReady {
		return nil
	}
	for _, step := range roleSteps {
		// Another cell of this server may be taking the same step. Whoever comes
		// second waits for the other's commit, and then meets a duplicate.
		_, err := tx.Exec(ctx, `DO $$ BEGIN
			IF NOT (`+step.done+`) THEN `+step.statement+`; END IF;
		EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL;
		END $$`)
		if isDenied(err) {
			return grid.Faultf(pgerrcode.InsufficientPrivilege, "role %q may not run %s", db.role, step.statement).
				WithHint("As a superuser, run ALTER ROLE %[1]s CREATEROLE. If another owner has installed Narugn "+
					"on this server, also run GRANT narugn_admin TO %[1]s.", quote(db.role))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ensureSchemas(ctx context.Context, tx pgx.Tx, db database) error {
	if db.installed {
		return nil
	}
	_, err := tx.Exec(ctx, `
		CREATE SCHEMA narugn;
		CREATE SCHEMA narugn_logic;
		CREATE TABLE narugn.schema_migrations (
			version integer PRIMARY KEY,
			api     text NOT NULL,   -- identifies the API's script that ran last
			objects text[] NOT NULL  -- the core's own, as opposed to any that a user put in its schema
		);
		INSERT INTO narugn.schema_migrations VALUES (-1, '', '{}')`)
	if isDenied(err) {
		return grid.Faultf(pgerrcode.InsufficientPrivilege, "role %q may not create schemas in database %q", db.role, db.name).
			WithHint("Connect as the database's owner.")
	}
	return err
}

// ensureDblink returns the schema that holds dblink. One that Narugn creates
// lives in schema narugn, and goes with it.
func ensureDblink(ctx context.Context, tx pgx.Tx, db database) (string, error) {
	if db.dblinkSchema != "" {
		return db.dblinkSchema, checkDblinkUsable(ctx, tx, db)
	}
	if !db.dblinkAvailable {
		return "", grid.Faultf(pgerrcode.FeatureNotSupported, "the server of database %q lacks the extension dblink", db.name).
			WithHint("Install PostgreSQL's contrib package on the server.")
	}
	_, err := tx.Exec(ctx, `CREATE EXTENSION dblink SCHEMA narugn`)
	if isDenied(err) {
		return "", grid.Faultf(pgerrcode.InsufficientPrivilege,
			"database %q lacks the extension dblink, and role %q may not create it", db.name, db.role).
			WithHint("As a superuser, run CREATE EXTENSION dblink in that database.")
	}
	return "narugn", err
}

func checkDblinkUsable(ctx context.Context, tx pgx.Tx, db database) error {
	var usable bool
	err := tx.QueryRow(ctx, `SELECT has_schema_privilege($1, 'USAGE')`, db.dblinkSchema).Scan(&usable)
	if err != nil || usable {
		return err
	}
	return grid.Faultf(pgerrcode.InsufficientPrivilege,
		"in database %q, role %q may not use schema %q, which holds dblink", db.name, db.role, db.dblinkSchema).
		WithHint("As that schema's owner, run GRANT USAGE ON SCHEMA %s TO %s.", quote(db.dblinkSchema), quote(db.role))
}

func isDenied(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == pgerrcode.InsufficientPrivilege
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }
