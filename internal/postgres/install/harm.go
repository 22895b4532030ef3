package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

// Harm is something that a database does, and that the core's tables disturb unless the operator sees to it.
type Harm string

// The harms, by the names that confirm them.
const (
	Replication Harm = "replication"
	Backups     Harm = "backups"
)

// Harms lists them.
var Harms = []Harm{Replication, Backups}

// checkHarmless refuses to add or change tables where that would do a harm that has not been confirmed.
func checkHarmless(ctx context.Context, tx pgx.Tx, db database, confirmed []Harm) error {
	var publications, backupRoles []string
	// A role's dump has something to lose only if the database has tables, and row security does not stop it already.
	err := tx.QueryRow(ctx, `SELECT
		ARRAY(SELECT quote_ident(pubname) FROM pg_publication AS p WHERE puballtables
		          OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = to_regnamespace('narugn')) ORDER BY 1),
		ARRAY(SELECT quote_ident(rolname) FROM pg_roles
		       WHERE CASE WHEN rolcanlogin AND NOT (rolsuper OR rolbypassrls) AND pg_has_role(oid, 'pg_read_all_data', 'USAGE')
		                       AND NOT pg_has_role(oid, current_user, 'USAGE') AND has_database_privilege(oid, current_database(), 'CONNECT')
		                  THEN (SELECT NOT bool_or(relrowsecurity) FROM pg_class WHERE relkind = 'r' AND oid >= 16384) END ORDER BY 1)`,
	).Scan(&publications, &backupRoles)
	switch {
	case err != nil:
		return err
	case len(publications) > 0 && !slices.Contains(confirmed, Replication):
		return db.harmed(Replication, "a subscriber to publication "+strings.Join(publications, ", ")+" would stop, since it would get rows for tables or columns of Narugn's that it lacks",
			"Publish only your own tables or schemas, as with FOR TABLES IN SCHEMA public. "+
				"Or be ready to create Narugn's tables on each subscriber, from pg_dump --schema-only --schema narugn")
	case len(backupRoles) > 0 && !db.installed && !slices.Contains(confirmed, Backups):
		return db.harmed(Backups, "pg_dump as role "+strings.Join(backupRoles, ", ")+" would fail, since row security hides Narugn's tokens from it",
			"Add --exclude-table-data narugn.door to any pg_dump that runs as such a role")
	}
	return nil
}

func (db database) harmed(harm Harm, cause, remedy string) error {
	return grid.Faultf(pgerrcode.ObjectNotInPrerequisiteState, "in database %q, %s", db.name, cause).
		WithHint("%s", fmt.Sprintf("%s, and give --confirm %s.", remedy, harm))
}
