package install

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

const oldestPostgres = 15

// server is what decides whether a database can be a cell at all.
type server struct {
	major    int
	database string
	encoding string
	standby  bool
}

func checkServer(ctx context.Context, conn *pgx.Conn) error {
	var s server
	err := conn.QueryRow(ctx, `
		SELECT pg_catalog.current_setting('server_version_num')::int / 10000, pg_catalog.current_database(),
		       pg_catalog.getdatabaseencoding(), pg_catalog.pg_is_in_recovery()`,
	).Scan(&s.major, &s.database, &s.encoding, &s.standby)
	if err != nil {
		return err
	}
	return s.check()
}

func (s server) check() error {
	switch {
	case s.major < oldestPostgres:
		return grid.Faultf(pgerrcode.FeatureNotSupported,
			"database %q is on PostgreSQL %d, and Narugn needs %d or later", s.database, s.major, oldestPostgres).
			WithHint("Upgrade the server, for instance with pg_upgrade.")
	case s.encoding != "UTF8":
		return grid.Faultf(pgerrcode.FeatureNotSupported,
			"database %q has encoding %s, and Narugn needs UTF8", s.database, s.encoding).
			WithHint("Dump it, and restore it into a database created with ENCODING 'UTF8' TEMPLATE template0.")
	case s.standby:
		return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "database %q is on a standby server", s.database).
			WithHint("Connect to the primary, or promote the standby.")
	default:
		return nil
	}
}

// database is what a database holds of Narugn, as the connected role sees it.
// A name is empty when the thing is absent.
type database struct {
	name, role      string
	coreOwner       string // of schema narugn
	installed       bool   // schema narugn is Narugn's
	hasLogicSchema  bool
	dblinkSchema    string
	dblinkAvailable bool
	rolesReady      bool
	objects         []uint32 // in schema narugn
}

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
		       coalesce((SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
		                 WHERE extname = 'dblink'), ''),
		       CASE WHEN EXISTS (SELECT FROM pg_extension WHERE extname = 'dblink') THEN true
		            ELSE EXISTS (SELECT FROM pg_available_extensions WHERE name = 'dblink') END,
		       coalesce(pg_has_role(to_regrole('narugn_admin'), 'USAGE')
		                AND pg_has_role(to_regrole('narugn_admin'), to_regrole('narugn_user'), 'MEMBER WITH ADMIN OPTION'), false),
		       ARRAY(SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('narugn'))`,
	).Scan(&db.name, &db.role, &db.coreOwner, &db.installed, &db.hasLogicSchema,
		&db.dblinkSchema, &db.dblinkAvailable, &db.rolesReady, &db.objects)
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
