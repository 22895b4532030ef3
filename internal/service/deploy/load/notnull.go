package load

import (
	"context"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// renameNotNullsSQL gives the statements by which the valid NOT NULLs of the tables in $1 take the names that they have in $2.
// Each goes by way of a spare name, since the script may have swapped two. An inherited one follows its parent's.
const renameNotNullsSQL = `WITH names AS (
    SELECT conrelid, attname, conname, n.oid FROM pg_constraint AS n JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
     WHERE conrelid = ANY ($1::oid[] || $2::oid[]) AND contype = 'n' AND convalidated AND coninhcount = 0)
SELECT ARRAY(SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', kept::regclass, before, after)
  FROM unnest($1::oid[], $2::oid[]) AS pairs(kept, twin)
  JOIN names AS have ON have.conrelid = kept
  JOIN names AS want ON want.conrelid = twin AND want.attname = have.attname AND want.conname <> have.conname,
       LATERAL (VALUES (1, have.conname::text, 'narugn_' || have.oid), (2, 'narugn_' || have.oid, want.conname::text)) AS steps(step, before, after)
 ORDER BY step)`

// renameNotNulls gives the NOT NULLs of the kept tables the script's names. They have names from PostgreSQL 18.
func (a *attempt) renameNotNulls(ctx context.Context, p *plan) error {
	var kept, twins []uint32
	for o := range p.keep {
		if twin := a.twin[o]; o.Kind == catalog.Table && o.Define != twin.Define {
			kept, twins = append(kept, o.ID.OID), append(twins, twin.ID.OID)
		}
	}
	if kept == nil {
		return nil
	}
	var statements []string
	if err := a.conn.QueryRow(ctx, renameNotNullsSQL, kept, twins).Scan(&statements); err != nil {
		return err
	}
	return a.execFor(ctx, "renaming a NOT NULL of the stored State", statements...)
}
