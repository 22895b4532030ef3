package load

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// attachedSQL gives a problem and its remedy for what holds on to the objects in $1 and $2, or to schema $3,
// in a way that does not make it their dependent. Schema $4 is the new one.
const attachedSQL = `WITH replaced(class, id) AS (SELECT * FROM unnest($1::oid[], $2::oid[]) UNION ALL SELECT 'pg_namespace'::regclass, $3::oid)
SELECT format('publication %I has the tables in schema narugn_logic, which each load replaces', pubname),
       format('Publish State tables by name instead: ALTER PUBLICATION %1$I DROP TABLES IN SCHEMA narugn_logic; ALTER PUBLICATION %1$I ADD TABLE ...', pubname)
  FROM pg_publication AS p JOIN pg_publication_namespace ON pnpubid = p.oid AND pnnspid = $3
 WHERE NOT EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = $4)
UNION ALL
SELECT format('subscription %I writes to table %s, which the load would replace', subname, srrelid::regclass),
       format('Keep the table as State with the same columns. Or take it out of the publication, run ALTER SUBSCRIPTION %I REFRESH PUBLICATION, '
              'load, and then put it back.', subname)
  FROM replaced JOIN pg_subscription_rel ON class = 'pg_class'::regclass AND srrelid = id JOIN pg_subscription AS s ON s.oid = srsubid
UNION ALL
SELECT format('%s %s belongs to extension %I, and the load would replace it', o.type, o.identity, extname),
       format('Take it out first: ALTER EXTENSION %I DROP %s %s', extname, upper(o.type), o.identity)
  FROM replaced JOIN pg_depend ON classid = class AND objid = id AND deptype = 'e' JOIN pg_extension AS e ON e.oid = refobjid,
       pg_identify_object(class, id, 0) AS o
 LIMIT 1`

// checkAttached refuses a load that would silently cut off replication or an extension.
func (a *attempt) checkAttached(ctx context.Context, p *plan) error {
	var classes, oids []uint32
	for _, o := range a.graph.Objects {
		if (a.isOld[o] || a.ledger.inherited(o)) && !p.keep[o.Root()] {
			classes, oids = append(classes, o.ID.Class), append(oids, o.ID.OID)
		}
	}
	var problem, remedy string
	err := a.conn.QueryRow(ctx, attachedSQL, classes, oids, a.initial.schema, a.schema).Scan(&problem, &remedy)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	}
	return grid.Faultf(CodeWouldStrand, "%s", a.asUsersKnowIt(problem)).WithHint("%s", a.asUsersKnowIt(remedy))
}

// remedyFor says what to do about an object of the user's that the load would strand.
func remedyFor(o *catalog.Object) string {
	if o.Kind == catalog.PublishedTable {
		return "Only a State table that is kept stays published. Take it out with ALTER PUBLICATION ... DROP TABLE, load, add it again, and have its subscribers copy it afresh."
	}
	return "Drop it or move it out of the way, make it part of the Logic, or leave what it uses unchanged."
}
