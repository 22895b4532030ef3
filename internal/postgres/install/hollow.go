package install

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A dump of the schema alone copies the core's tables and Logic's objects, but not the rows that say what they are.
// So the ledger's row is also kept as its columns' defaults.
const keepLedgerSQL = `SELECT format('ALTER TABLE narugn.schema_migrations ALTER version SET DEFAULT %s, ALTER objects SET DEFAULT %L', version, objects)
	FROM narugn.schema_migrations`

// refillLedger goes by what is there in a copy from release 0.1.0, which has no such defaults.
const refillLedger = `ALTER TABLE narugn.schema_migrations ALTER api SET DEFAULT '';
	DO $$ BEGIN
		IF (SELECT atthasdef FROM pg_attribute WHERE attrelid = 'narugn.schema_migrations'::regclass AND attname = 'version') THEN
			INSERT INTO narugn.schema_migrations DEFAULT VALUES;
		ELSE
			INSERT INTO narugn.schema_migrations SELECT 4, '', array_agg(o.type || ' ' || o.identity)
			  FROM pg_depend AS d, pg_identify_object(d.classid, d.objid, 0) AS o
			 WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = 'narugn'::regnamespace;
		END IF;
	END $$`

// mend makes a core that was copied without its rows into one that has had no Logic.
func mend(ctx context.Context, tx pgx.Tx, options Options) error {
	var hollow bool
	if err := tx.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM narugn.schema_migrations)`).Scan(&hollow); err != nil || !hollow {
		return err
	}
	if err := define(ctx, tx, refillLedger); err != nil {
		return err
	}
	schemas, err := texts(ctx, tx, `SELECT nspname FROM pg_namespace WHERE nspname ~ '^narugn_(logic|retired_[0-9]+)$'`)
	if err != nil {
		return err
	}
	if !options.DropData {
		tables, err := texts(ctx, tx, `SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text = ANY ($1) ORDER BY 1`, schemas)
		if err != nil {
			return err
		}
		if err := checkEmpty(ctx, tx, tables, "ACCESS EXCLUSIVE"); err != nil {
			return err
		}
	}
	_, err = tx.Exec(ctx, `INSERT INTO narugn.logic_inventory (objects, respelt) SELECT coalesce($1, ARRAY(
		SELECT o.type || ' ' || o.identity FROM pg_depend AS d, pg_identify_object(d.classid, d.objid, 0) AS o
		 WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = to_regnamespace('narugn_logic'))), '{}'`, options.Logic)
	if err != nil {
		return err
	}
	if err := checkNoDependents(ctx, tx, schemas); err != nil {
		return err
	}
	return define(ctx, tx, dropSchemas(schemas)+`; CREATE SCHEMA narugn_logic; DELETE FROM narugn.logic_inventory`)
}

// LogicObjects returns the names of what the loaded Logic created in a cell, for [Options.Logic].
func LogicObjects(ctx context.Context, conn *pgx.Conn) (objects []string, err error) {
	err = conn.QueryRow(ctx, `SELECT (SELECT objects FROM narugn.logic_inventory)`).Scan(&objects)
	return objects, err
}
