package install

import (
	"context"
	_ "embed" // for dependents.sql
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/owner"
)

//go:embed dependents.sql
var dependentsSQL string

// removalSettings keep row security from hiding State, and keep a wait for one lock from stalling the application.
const removalSettings = `SET LOCAL row_security = off; SET LOCAL lock_timeout = '10s'`

// CheckRemoval says why [Remove] would refuse, and changes nothing.
func CheckRemoval(ctx context.Context, conn *pgx.Conn, options Options) error {
	return rehearse(ctx, conn, func(tx pgx.Tx, db database) error {
		_, err := checkRemoval(ctx, tx, db, options, "ACCESS SHARE")
		return err
	})
}

// Remove drops the core and Logic. It refuses if a user's
// object depends on them or, without DropData, if State or jobs hold rows.
// The notes say what had to stay.
func Remove(ctx context.Context, conn *pgx.Conn, options Options) (notes []string, err error) {
	err = transact(ctx, conn, func(tx pgx.Tx, db database) error {
		schemas, err := checkRemoval(ctx, tx, db, options, "ACCESS EXCLUSIVE")
		if err != nil {
			return err
		}
		if err := define(ctx, tx, dropSchemas(schemas)); err != nil {
			return err
		}
		notes, err = dropRoles(ctx, tx)
		return err
	})
	return notes, err
}

// checkRemoval returns the schemas to drop. It leaves the tables that hold data locked in the given mode.
func checkRemoval(ctx context.Context, tx pgx.Tx, db database, options Options, lockMode string) ([]string, error) {
	if !db.installed {
		return nil, grid.Faultf(pgerrcode.UndefinedObject, "Narugn is not installed in database %q", db.name).
			WithHint("Name a cell's database with --db.")
	}
	var mayDrop bool
	if err := tx.QueryRow(ctx, `SELECT pg_has_role($1, 'USAGE')`, db.coreOwner).Scan(&mayDrop); err != nil {
		return nil, err
	}
	if !mayDrop {
		return nil, db.notOwner()
	}
	if _, err := tx.Exec(ctx, removalSettings); err != nil {
		return nil, err
	}
	if err := mend(ctx, tx, options); err != nil {
		return nil, err
	}
	if !options.DropData {
		if err := checkNoData(ctx, tx, lockMode); err != nil {
			return nil, err
		}
	}
	schemas, err := texts(ctx, tx, `
		SELECT nspname FROM pg_namespace
		WHERE nspname IN ('narugn', 'narugn_logic') OR nspname IN (SELECT schema FROM narugn.logic_retired)`)
	if err != nil {
		return nil, err
	}
	return schemas, checkNoDependents(ctx, tx, schemas)
}

func dropSchemas(schemas []string) string {
	return `SET LOCAL client_min_messages = warning; DROP SCHEMA ` + strings.Join(schemas, ", ") + ` CASCADE`
}

func checkNoDependents(ctx context.Context, tx pgx.Tx, schemas []string) error {
	dependents, err := texts(ctx, tx, dependentsSQL, schemas)
	if err == nil && len(dependents) > 0 {
		err = grid.Faultf(pgerrcode.DependentObjectsStillExist, "objects that Narugn did not create depend on it").
			WithDetail("%s", strings.Join(dependents, "\n")).
			WithHint("Drop or change them, or move them out of Narugn's schemas.")
	}
	return err
}

func checkNoData(ctx context.Context, tx pgx.Tx, lockMode string) error {
	tables, err := texts(ctx, tx, `
		SELECT relation::text FROM narugn.logic_state WHERE kind = 'table' UNION SELECT 'narugn.job' ORDER BY 1`)
	if err != nil {
		return err
	}
	if err := checkEmpty(ctx, tx, tables, lockMode); err != nil {
		return err
	}
	return checkNotHalfway(ctx, tx)
}

// checkNotHalfway refuses to forget how far a migration has come, since the ledger that stays would have its first part run again.
func checkNotHalfway(ctx context.Context, tx pgx.Tx) error {
	var hasTable bool // 0.1.0 lacks it
	if err := tx.QueryRow(ctx, `SELECT to_regclass('narugn.migration_progress') IS NOT NULL`).Scan(&hasTable); err != nil || !hasTable {
		return err
	}
	files, err := texts(ctx, tx, `SELECT progress ->> 'file' FROM narugn.migration_progress ORDER BY 1`)
	if err != nil || len(files) == 0 {
		return err
	}
	return grid.Faultf(pgerrcode.ObjectNotInPrerequisiteState, "it is halfway through the migration %s, and only Narugn's tables say how far", strings.Join(files, ", ")).
		WithHint("Finish it with \"narugn migrate\". With --drop-data, a later run would repeat the part that has committed.")
}

func checkEmpty(ctx context.Context, tx pgx.Tx, tables []string, lockMode string) error {
	if len(tables) == 0 {
		return nil
	}
	if _, err := tx.Exec(ctx, fmt.Sprintf(`LOCK %s IN %s MODE`, strings.Join(tables, ", "), lockMode)); err != nil {
		return err
	}
	var filled []string
	for _, table := range tables {
		var hasRows bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+table+`)`).Scan(&hasRows); err != nil {
			return err
		}
		if hasRows {
			filled = append(filled, table)
		}
	}
	if len(filled) == 0 {
		return nil
	}
	return grid.Faultf(pgerrcode.ObjectNotInPrerequisiteState, "State or jobs hold rows, in %s", strings.Join(filled, ", ")).
		WithHint("Copy out what you need, then give --drop-data to \"narugn uninstall\".")
}

// dropRoles drops the logins and stand-ins that no process has a use for, and the server's two roles once no cell and no user has.
func dropRoles(ctx context.Context, tx pgx.Tx) (notes []string, err error) {
	logins, err := texts(ctx, tx, `
		SELECT rolname FROM pg_roles
		 WHERE CASE WHEN rolname ~ '^narugn_login_[0-9]{1,10}_[0-9]+$' THEN split_part(rolname, '_', 3)::int8 NOT IN (`+owner.ProcessesSQL+`)
		            WHEN rolname ~ '^narugn_login_[0-9]+$' THEN -- of release 0.1.0, which had one for each database
		                rolname NOT IN (SELECT 'narugn_login_' || oid FROM pg_database WHERE datname <> current_database())
		            ELSE starts_with(rolname, 'narugn_guest_') AND NOT EXISTS (`+owner.ProcessesSQL+`) END
		 ORDER BY rolname DESC`)
	if err != nil {
		return nil, err
	}
	for _, login := range logins {
		// Not DROP OWNED: what the role owns, users' work has made.
		if refusal := attempt(ctx, tx, `DROP ROLE `+quote(login)); refusal != nil {
			notes = append(notes, fmt.Sprintf("Role %s stays: %v. Drop it after REASSIGN OWNED BY %[1]s.", login, refusal))
		}
	}
	var hasMembers bool
	err = tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_auth_members
		               WHERE roleid IN (to_regrole('narugn_admin'), to_regrole('narugn_user'))
		                 AND pg_get_userbyid(member) NOT IN ('narugn_admin', current_user))`).Scan(&hasMembers)
	if err == nil && !hasMembers {
		_ = attempt(ctx, tx, `DROP ROLE narugn_admin, narugn_user`) // PostgreSQL refuses while any database uses them.
	}
	return notes, err
}

// attempt runs a statement whose failure leaves the transaction usable.
func attempt(ctx context.Context, tx pgx.Tx, statement string) error {
	return pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
		_, err := savepoint.Exec(ctx, statement)
		return err
	})
}

// Detach clears what a copy of a cell's database has that is the original's
// alone: the way to its process, and its jobs, rollouts and unfinished changes, which would otherwise run twice.
func Detach(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `TRUNCATE narugn.door, narugn.outbox, narugn.job, narugn.job_item, narugn.job_result, narugn.job_batch,
		narugn.change_decision, narugn.change_verdict, narugn.change_note,
		narugn.rollout, narugn.rollout_folder, narugn.migration, narugn.migration_state`)
	return err
}

func texts(ctx context.Context, tx pgx.Tx, query string, args ...any) ([]string, error) {
	rows, _ := tx.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
