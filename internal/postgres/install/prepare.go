package install

import (
	"context"
	_ "embed" // for dblink.sql
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// roleStep is a statement that sets up the server's two roles, and the condition that it brings about.
type roleStep struct{ done, statement string }

// roleSteps never say CURRENT_USER, which crashes the server on some of Supabase's images.
// The admin option lets each member of narugn_admin grant narugn_user, for which
// CREATEROLE is not enough from PostgreSQL 16 on.
func roleSteps(owner string) []roleStep {
	return []roleStep{
		{`to_regrole('narugn_user') IS NOT NULL`, `CREATE ROLE narugn_user NOLOGIN`},
		{`to_regrole('narugn_admin') IS NOT NULL`, `CREATE ROLE narugn_admin NOLOGIN`},
		{
			`pg_has_role(to_regrole('narugn_admin'), to_regrole('narugn_user'), 'MEMBER WITH ADMIN OPTION')`,
			`GRANT narugn_user TO narugn_admin WITH ADMIN OPTION`,
		},
		{`pg_has_role(to_regrole('narugn_admin'), 'USAGE')`, `GRANT narugn_admin TO ` + quote(owner)},
	}
}

func ensureRoles(ctx context.Context, tx pgx.Tx, db database) error {
	if db.rolesReady {
		return nil
	}
	var missing []string
	for _, step := range roleSteps(db.role) {
		var done bool
		if err := tx.QueryRow(ctx, `SELECT coalesce(`+step.done+`, false)`).Scan(&done); err != nil {
			return err
		}
		if !done {
			missing = append(missing, step.statement)
		}
	}
	for _, statement := range missing {
		// Another cell of this server may be taking the same step. Whoever comes
		// second waits for the other's commit, and then meets a duplicate.
		switch err := attempt(ctx, tx, statement); {
		case postgres.HasCode(err, pgerrcode.InsufficientPrivilege):
			return db.mayNotSetUpRoles(statement, missing)
		case err != nil && !postgres.HasCode(err, pgerrcode.DuplicateObject, pgerrcode.UniqueViolation):
			return err
		}
	}
	return nil
}

// mayNotSetUpRoles gives all that is missing as the remedy, since the steps before the refused one are rolled back.
func (db database) mayNotSetUpRoles(refused string, missing []string) error {
	if !db.createsRoles {
		missing = append([]string{"ALTER ROLE " + quote(db.role) + " CREATEROLE"}, missing...)
	}
	return grid.Faultf(pgerrcode.InsufficientPrivilege, "role %q may not run %s", db.role, refused).
		WithHint("As a superuser, run: %s;", strings.Join(missing, "; "))
}

func ensureSchemas(ctx context.Context, tx pgx.Tx, db database, options Options) error {
	if db.installed {
		return mend(ctx, tx, options)
	}
	err := define(ctx, tx, `
		CREATE SCHEMA narugn;
		CREATE SCHEMA narugn_logic;
		CREATE TABLE narugn.schema_migrations (
			version integer PRIMARY KEY,
			api     text NOT NULL,   -- identifies the API's script that ran last
			objects text[] NOT NULL  -- the core's own, as opposed to any that a user put in its schema
		);
		INSERT INTO narugn.schema_migrations VALUES (-1, '', '{}')`)
	if postgres.HasCode(err, pgerrcode.InsufficientPrivilege) {
		return grid.Faultf(pgerrcode.InsufficientPrivilege, "role %q may not create schemas in database %q", db.role, db.name).
			WithHint("Connect as the database's owner.")
	}
	return err
}

//go:embed dblink.sql
var ownDblink string

// ensureDblink returns the schema that holds dblink's functions. An extension that is there is used as it is.
func ensureDblink(ctx context.Context, tx pgx.Tx, db database) (string, error) {
	if db.dblinkSchema != "" {
		return db.dblinkSchema, checkDblinkUsable(ctx, tx, db)
	}
	if !db.superuser {
		return "", grid.Faultf(pgerrcode.InsufficientPrivilege, "database %q lacks the extension dblink, and role %q is no superuser", db.name, db.role).
			WithHint("As a superuser, or as the administrator of a managed server, run CREATE EXTENSION dblink in that database.")
	}
	return "narugn", db.explainDblink(define(ctx, tx, ownDblink))
}

func (db database) explainDblink(err error) error {
	if postgres.HasCode(err, pgerrcode.UndefinedFile) {
		return grid.Faultf(pgerrcode.FeatureNotSupported, "the server of database %q lacks the extension dblink", db.name).
			WithHint("Install PostgreSQL's contrib package on the server.")
	}
	return err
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

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }
