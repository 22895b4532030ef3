package install

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

// database is what a database holds of Narugn, as the connected role sees it.
// A name is empty when the thing is absent.
type database struct {
	name, role     string
	coreOwner      string // of schema narugn
	installed      bool   // schema narugn is Narugn's
	hasLogicSchema bool
	dblinkSchema   string
	superuser      bool
	rolesReady     bool
	createsRoles   bool
	objects        []uint32 // in schema narugn
}

// dblinkSchemaSQL gives the schema of the core's own dblink functions, or else that of the extension, or else an empty text.
const dblinkSchemaSQL = `SELECT coalesce(
	(SELECT nspname::text FROM pg_proc JOIN pg_namespace AS n ON n.oid = pronamespace WHERE proname = 'dblink_send_query' AND nspname = 'narugn' LIMIT 1),
	(SELECT nspname FROM pg_extension JOIN pg_namespace AS n ON n.oid = extnamespace WHERE extname = 'dblink'), '')`

// inspect reads catalogs only: a schema's contents are not touched before its owner is known.
func inspect(ctx context.Context, tx pgx.Tx) (database, error) {
	var db database
	err := tx.QueryRow(ctx, `
		SELECT current_database(), current_user,
		       coalesce((SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'narugn'), ''),
		       EXISTS (SELECT FROM pg_class c
		               JOIN pg_namespace n ON n.oid = c.relnamespace
		               WHERE n.nspname = 'narugn' AND c.relname = 'schema_migrations'
		                 AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'api')),
		       EXISTS (SELECT FROM pg_namespace WHERE nspname = 'narugn_logic'),
		       (`+dblinkSchemaSQL+`), current_setting('is_superuser') = 'on',
		       coalesce(pg_has_role(to_regrole('narugn_admin'), 'USAGE')
		                AND pg_has_role(to_regrole('narugn_admin'), to_regrole('narugn_user'), 'MEMBER WITH ADMIN OPTION'), false),
		       (SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user),
		       ARRAY(SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('narugn'))`,
	).Scan(&db.name, &db.role, &db.coreOwner, &db.installed, &db.hasLogicSchema,
		&db.dblinkSchema, &db.superuser, &db.rolesReady, &db.createsRoles, &db.objects)
	return db, err
}

// checkSchemas refuses to build in a schema that is somebody else's.
func (db database) checkSchemas() error {
	switch {
	case db.installed && db.coreOwner != db.role:
		// The core's functions run as their owner, who could not read tables made by another.
		return db.notOwner()
	case db.installed:
		return nil
	case db.coreOwner != "":
		return db.foreignSchema("narugn")
	case db.hasLogicSchema:
		return db.foreignSchema("narugn_logic")
	default:
		return nil
	}
}

func (db database) notOwner() error {
	return grid.Faultf(pgerrcode.InsufficientPrivilege,
		"Narugn in database %q belongs to role %q, not to %q", db.name, db.coreOwner, db.role).
		WithHint("Connect as %q.", db.coreOwner)
}

func (db database) foreignSchema(schema string) error {
	return grid.Faultf(pgerrcode.DuplicateSchema,
		"database %q has a schema %s that Narugn did not create", db.name, schema).
		WithHint("Rename it (ALTER SCHEMA %s RENAME TO ...) or drop it.", schema)
}
