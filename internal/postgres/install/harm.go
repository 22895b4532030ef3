package install

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

// Harm is something that a database does, and that the core's tables disturb unless the operator sees to it.
type Harm string

// Replication is the one harm of an install, by the name that confirms it.
const Replication Harm = "replication"

// Harms lists them.
var Harms = []Harm{Replication}

// checkHarmless refuses to add or change tables where that would do a harm that has not been confirmed.
func checkHarmless(ctx context.Context, tx pgx.Tx, db database, confirmed []Harm) error {
	publications, err := texts(ctx, tx, `SELECT quote_ident(pubname) FROM pg_publication AS p WHERE puballtables
		OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = to_regnamespace('narugn')) ORDER BY 1`)
	if err != nil || len(publications) == 0 || slices.Contains(confirmed, Replication) {
		return err
	}
	return grid.Faultf(pgerrcode.ObjectNotInPrerequisiteState, "in database %q, a subscriber to publication %s would stop, since it would get rows for tables or columns of Narugn's that it lacks",
		db.name, strings.Join(publications, ", ")).
		WithHint("Publish only your own tables or schemas, as with FOR TABLES IN SCHEMA public. "+
			"Or be ready to create Narugn's tables on each subscriber, from pg_dump --schema-only --schema narugn, and give --confirm %s.", Replication)
}
