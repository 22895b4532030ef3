// Package install puts Narugn's core into a database, upgrades it, and takes it
// out again. Each is one transaction, so a crash or a refusal changes nothing.
package install

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/migrations"
	sqlapi "github.com/narugn/narugn/sql"
)

// begin opens the transaction of an install or a removal, on a session from
// [Connect], and waits for any other. The lock's key spells "narugnIN".
const begin = `BEGIN; SET LOCAL search_path = narugn, pg_temp;
	SELECT pg_advisory_xact_lock(x'6e617275676e494e'::bigint)`

// release is the core that one build of Narugn installs.
type release struct {
	migrations fs.FS
	api        func(dblinkSchema string) (string, error)
}

// Core installs or upgrades the core in a database. When the core is current,
// it only reads.
func Core(ctx context.Context, config *pgx.ConnConfig) error {
	return release{migrations.FS, sqlapi.Script}.install(ctx, config)
}

// IsCurrent reports whether [Core] would find nothing to do in the database that conn is to. It costs far less.
func IsCurrent(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var dblinkSchema *string
	err := conn.QueryRow(ctx, `SELECT (SELECT nspname::text FROM pg_namespace WHERE oid = extnamespace) FROM pg_extension WHERE extname = 'dblink'
		AND EXISTS (SELECT FROM pg_namespace AS n JOIN pg_class AS c ON relnamespace = n.oid JOIN pg_attribute ON attrelid = c.oid
		             WHERE nspname = 'narugn' AND pg_get_userbyid(nspowner) = current_user AND relname = 'schema_migrations' AND attname = 'api')
		AND pg_has_role(to_regrole('narugn_admin'), 'USAGE') AND to_regrole('narugn_user') IS NOT NULL`).Scan(&dblinkSchema)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	hash, known := apiHashes.Load(*dblinkSchema)
	if !known {
		script, err := sqlapi.Script(*dblinkSchema)
		if err != nil {
			return false, err
		}
		hash, _ = apiHashes.LoadOrStore(*dblinkSchema, hashOf(script))
	}
	steps, err := fs.Glob(migrations.FS, "*.up.sql")
	if err != nil {
		return false, err
	}
	var current bool
	err = conn.QueryRow(ctx, `SELECT api = `+stamp+` AND version = split_part($2, '_', 1)::int FROM narugn.schema_migrations`, hash, steps[len(steps)-1]).Scan(&current)
	return current, err
}

// apiHashes has the hash of the API's script for each schema that dblink has been found in.
var apiHashes sync.Map

func hashOf(script string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(script))) }

// stamp tells whether the script with a hash ($1) is the one that ran last.
const stamp = `concat_ws(' ', $1::text, 'narugn'::regnamespace::oid, 'narugn_user'::regrole::oid, version)`

// Check says why [Core] would refuse a database, and changes nothing.
func Check(ctx context.Context, config *pgx.ConnConfig) error {
	errFit := errors.New("roll back")
	err := prepared(ctx, config, func(pgx.Tx, database) error { return errFit })
	if errors.Is(err, errFit) {
		return nil
	}
	return err
}

func (r release) install(ctx context.Context, config *pgx.ConnConfig) error {
	return prepared(ctx, config, func(tx pgx.Tx, db database) error {
		if err := migrateUp(ctx, tx, r.migrations); err != nil {
			return err
		}
		return r.replaceAPI(ctx, tx, db)
	})
}

// prepared runs build in a transaction that has made the roles, the schemas and dblink.
func prepared(ctx context.Context, config *pgx.ConnConfig, build func(pgx.Tx, database) error) error {
	conn, err := Connect(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return transact(ctx, conn, func(tx pgx.Tx, db database) error {
		if err := db.checkSchemas(); err != nil {
			return err
		}
		if err := ensureRoles(ctx, tx, db); err != nil {
			return err
		}
		if err := ensureSchemas(ctx, tx, db); err != nil {
			return err
		}
		if db.dblinkSchema, err = ensureDblink(ctx, tx, db); err != nil {
			return err
		}
		return build(tx, db)
	})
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
	if _, err := tx.Exec(ctx, script); err != nil {
		return fmt.Errorf("install the SQL API: %w", err)
	}
	_, err = tx.Exec(ctx, `UPDATE narugn.schema_migrations SET api = `+stamp+`, objects = `+coreObjects, hash, db.objects)
	return err
}
