// Package install puts Narugn's core into a database, upgrades it, and takes it
// out again. Each is one transaction, so a crash or a refusal changes nothing.
package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/migrations"
	sqlapi "github.com/narugn/narugn/sql"
)

// begin opens the transaction of an install or a removal, on a session from
// [Connect], and waits for any other. The lock's key spells "narugnIN".
const begin = `BEGIN; SET LOCAL jit = off; SELECT pg_advisory_xact_lock(x'6e617275676e494e'::bigint)`

// release is the core that one build of Narugn installs.
type release struct {
	migrations fs.FS
	api        func(dblinkSchema string) (string, error)
}

// thisRelease writes its API's script once for each schema that dblink is found in.
var thisRelease = release{migrations.FS, func(dblinkSchema string) (string, error) {
	script, _ := scripts.LoadOrStore(dblinkSchema, sync.OnceValues(func() (string, error) { return sqlapi.Script(dblinkSchema) }))
	return script.(func() (string, error))()
}}

var scripts sync.Map

// Options are what the operator has allowed, and what the caller knows of the grid.
type Options struct {
	// Confirmed are the harms that do not stop an install.
	Confirmed []Harm
	// DropData lets State and jobs be dropped although they hold rows.
	DropData bool
	// Logic names the objects of the grid's Logic, for a database that has copied them from a cell's schema.
	// Without it, those in schema narugn_logic are taken for Logic's, and all others for the user's.
	Logic []string
}

// Core installs or upgrades the core in a database. When the core is current,
// it only reads.
func Core(ctx context.Context, config *pgx.ConnConfig, confirmed ...Harm) error {
	return thisRelease.install(ctx, config, confirmed...)
}

// CoreAnd is [Core] on a session from [Connect], with more work in the same transaction.
// It is for many databases, so it does not spend a compilation on each function, which would find nothing new.
func CoreAnd(ctx context.Context, conn *pgx.Conn, options Options, more func(pgx.Tx) error) error {
	if _, err := conn.Exec(ctx, `SET check_function_bodies = off`); err != nil {
		return err
	}
	return thisRelease.installAnd(ctx, conn, options, more)
}

// IsCurrent reports whether [Core] would find nothing to do in the database that conn is to. It costs far less.
func IsCurrent(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var dblinkSchema string
	err := conn.QueryRow(ctx, `SELECT schema FROM (`+dblinkSchemaSQL+`) AS dblink(schema) WHERE schema <> ''
		AND EXISTS (SELECT FROM pg_namespace AS n JOIN pg_class AS c ON relnamespace = n.oid JOIN pg_attribute ON attrelid = c.oid
		             WHERE nspname = 'narugn' AND pg_get_userbyid(nspowner) = current_user AND relname = 'schema_migrations' AND attname = 'api')
		AND pg_has_role(to_regrole('narugn_admin'), 'USAGE') AND to_regrole('narugn_user') IS NOT NULL`).Scan(&dblinkSchema)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	script, err := thisRelease.api(dblinkSchema)
	if err != nil {
		return false, err
	}
	var current bool
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM narugn.schema_migrations WHERE api = `+stamp+` AND version = $2)`,
		hashOf(script), thisRelease.version()).Scan(&current)
	return current, err
}

// version is the number of the last migration.
func (r release) version() (number int) {
	steps, _ := fs.Glob(r.migrations, "*.up.sql") // the pattern is sound
	_, _ = fmt.Sscanf(strings.TrimLeft(steps[len(steps)-1], "0"), "%d", &number)
	return number
}

func hashOf(script string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(script))) }

// stamp tells whether the script with a hash ($1) is the one that ran last.
const stamp = `concat_ws(' ', $1::text, 'narugn'::regnamespace::oid, 'narugn_user'::regrole::oid, version)`

// Check says why [CoreAnd] would refuse a database, and changes nothing. It returns the schema
// of the extension dblink that the core would use, or "" if it would have dblink functions of its own.
func Check(ctx context.Context, conn *pgx.Conn, options Options) (dblinkSchema string, err error) {
	err = rehearse(ctx, conn, func(tx pgx.Tx, db database) error {
		dblinkSchema = db.dblinkSchema
		_, err := thisRelease.prepare(ctx, tx, db, options)
		return err
	})
	return dblinkSchema, err
}

func (r release) install(ctx context.Context, config *pgx.ConnConfig, confirmed ...Harm) error {
	conn, err := Connect(ctx, config)
	if err != nil {
		return err
	}
	defer postgres.HangUp(conn)
	return r.installAnd(ctx, conn, Options{Confirmed: confirmed}, func(pgx.Tx) error { return nil })
}

func (r release) installAnd(ctx context.Context, conn *pgx.Conn, options Options, more func(pgx.Tx) error) error {
	return transact(ctx, conn, func(tx pgx.Tx, db database) (err error) {
		if db.dblinkSchema, err = r.prepare(ctx, tx, db, options); err != nil {
			return err
		}
		if err := migrateUp(ctx, tx, r.migrations); err != nil {
			return err
		}
		if err := r.replaceAPI(ctx, tx, db); err != nil {
			return err
		}
		return more(tx)
	})
}

// prepare makes the roles, the schemas and dblink, and returns dblink's schema.
func (r release) prepare(ctx context.Context, tx pgx.Tx, db database, options Options) (string, error) {
	if err := db.checkSchemas(); err != nil {
		return "", err
	}
	changesTables := true
	if db.installed {
		err := tx.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM narugn.schema_migrations WHERE version >= $1)`, r.version()).Scan(&changesTables)
		if err != nil {
			return "", err
		}
	}
	if changesTables {
		if err := checkHarmless(ctx, tx, db, options.Confirmed); err != nil {
			return "", err
		}
	}
	if changesTables && db.installed {
		if err := lockViews(ctx, tx); err != nil {
			return "", err
		}
	}
	if err := ensureRoles(ctx, tx, db); err != nil {
		return "", err
	}
	if err := ensureSchemas(ctx, tx, db, options); err != nil {
		return "", err
	}
	return ensureDblink(ctx, tx, db)
}

// lockViews comes before an upgrade's locks on tables, since a caller takes them in that order and would otherwise meet it in a deadlock.
// LOCK would also lock what each view reads, and some read the catalogs.
func lockViews(ctx context.Context, tx pgx.Tx) error {
	statements, err := texts(ctx, tx, `SELECT format('ALTER VIEW %s OWNER TO %I', oid::regclass, current_user) FROM pg_class
		WHERE relnamespace = 'narugn'::regnamespace AND relkind = 'v' AND pg_get_userbyid(relowner) = current_user ORDER BY starts_with(relname, '_'), relname`)
	if err != nil {
		return err
	}
	return define(ctx, tx, strings.Join(statements, "; "))
}

// define runs DDL. Event triggers are written for the database's own search_path, so where there
// are any, which only a superuser can arrange, that path follows pg_catalog.
func define(ctx context.Context, tx pgx.Tx, script string) error {
	_, err := tx.Exec(ctx, `SET LOCAL search_path TO DEFAULT;
		SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', 'pg_catalog',
			(SELECT pg_catalog.current_setting('search_path') FROM pg_catalog.pg_event_trigger
			  WHERE pg_catalog.current_setting('search_path') OPERATOR(pg_catalog.<>) '' LIMIT 1), 'pg_temp'), true);
		`+script+`
		; SET LOCAL search_path = pg_catalog, pg_temp`)
	return err
}

// rehearse is transact for work that must change nothing.
func rehearse(ctx context.Context, conn *pgx.Conn, work func(pgx.Tx, database) error) error {
	errDone := errors.New("roll back")
	err := transact(ctx, conn, func(tx pgx.Tx, db database) error { return cmp.Or(work(tx, db), errDone) })
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func transact(ctx context.Context, conn *pgx.Conn, work func(pgx.Tx, database) error) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		db, err := inspect(ctx, tx)
		if err != nil {
			return err
		}
		return work(tx, db)
	})
}

// coreObjects lists what is the core's in its schema: what was before, and what is not among
// the OIDs ($2) that the transaction found there. Names survive a dump, which OIDs do not.
const coreObjects = `ARRAY(
	SELECT o.type || ' ' || o.identity FROM pg_depend AS d, pg_identify_object(d.classid, d.objid, 0) AS o
	WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = 'narugn'::regnamespace
	  AND (d.objid <> ALL ($2::oid[]) OR o.type || ' ' || o.identity = ANY (objects)))`

// replaceAPI runs the API's script unless it is the one that ran last. OIDs are
// part of the hash, since a restored dump may have come without its grants.
func (r release) replaceAPI(ctx context.Context, tx pgx.Tx, db database) error {
	script, err := r.api(db.dblinkSchema)
	if err != nil {
		return err
	}
	hash := hashOf(script)
	var current bool
	err = tx.QueryRow(ctx, `SELECT api = `+stamp+` FROM narugn.schema_migrations`, hash).Scan(&current)
	if err != nil || current {
		return err
	}
	if err := define(ctx, tx, script); err != nil {
		return fmt.Errorf("install the SQL API: %w", err)
	}
	if _, err = tx.Exec(ctx, `UPDATE narugn.schema_migrations SET api = `+stamp+`, objects = `+coreObjects, hash, db.objects); err != nil {
		return err
	}
	var keepLedger string
	if err := tx.QueryRow(ctx, keepLedgerSQL).Scan(&keepLedger); err != nil {
		return err
	}
	return define(ctx, tx, keepLedger)
}
