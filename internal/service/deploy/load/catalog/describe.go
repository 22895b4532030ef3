package catalog

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Each of these selects, for the OIDs in $1: id, shape (NULL if it is the definition), define, variant,
// owner, acl, and trims as a JSON array of pairs.
//
//go:embed describe/*.sql
var describers embed.FS

var describerOf = map[Kind]string{
	Table: "relation", View: "relation", MaterializedView: "relation", Sequence: "sequence", Identity: "sequence",
	Function: "routine", Procedure: "routine", Aggregate: "aggregate", Operator: "operator",
	Type: "type", Collation: "collation", SearchConfiguration: "search_configuration", SearchDictionary: "search_dictionary", Cast: "cast",
	Index: "index", Constraint: "constraint", Default: "default", Trigger: "trigger", Rule: "rule", Policy: "policy", Statistics: "statistics",
}

// describeSQL adds what every kind has. The owner's own privileges are left out, since they go with ownership.
const describeSQL = `SELECT d.id, coalesce(d.shape, d.define), d.define, d.variant::text, coalesce(d.owner::regrole::text, ''),
       ARRAY(SELECT ARRAY[privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END]
               FROM aclexplode(d.acl) WHERE grantee <> d.owner ORDER BY 1),
       d.trims,
       (SELECT quote_literal(description) FROM pg_description WHERE objoid = d.id AND classoid = $2 AND objsubid = 0)
  FROM (%s) AS d(id, shape, define, variant, owner, acl, trims)`

// Describe fills in the objects' definitions. Those of kinds that it does not know stay empty.
func Describe(ctx context.Context, conn *pgx.Conn, objects []*Object) error {
	groups := map[string]map[uint32]*Object{}
	for _, o := range objects {
		if name := describerOf[o.Kind]; name != "" {
			if groups[name] == nil {
				groups[name] = map[uint32]*Object{}
			}
			groups[name][o.ID.OID] = o
		}
	}
	var batch pgx.Batch
	for name, group := range groups {
		query, err := describers.ReadFile("describe/" + name + ".sql")
		if err != nil {
			return err
		}
		var oids []uint32
		var class uint32
		for oid, o := range group {
			oids, class = append(oids, oid), o.ID.Class
		}
		batch.Queue(fmt.Sprintf(describeSQL, query), oids, class).Query(func(rows pgx.Rows) error { return readDefinitions(rows, group) })
	}
	if batch.Len() == 0 {
		return nil
	}
	return conn.SendBatch(ctx, &batch).Close()
}

func readDefinitions(rows pgx.Rows, objects map[uint32]*Object) error {
	for rows.Next() {
		var (
			oid     uint32
			d       Definition
			owner   string
			grants  [][]string
			trims   [][2]string
			comment *string
		)
		if err := rows.Scan(&oid, &d.Shape, &d.Define, &d.Variant, &owner, &grants, &trims, &comment); err != nil {
			return err
		}
		o := objects[oid]
		subject := o.Keyword() + " " + o.Identity
		if owner != "" && o.Kind != Identity { // which follows its table
			d.Trims = append(d.Trims, Trim{Set: "ALTER " + subject + " OWNER TO " + owner})
		}
		for _, g := range grants {
			what := g[0] + " ON " + o.grantKeyword() + " " + o.Identity
			d.Trims = append(d.Trims, Trim{"GRANT " + what + " TO " + g[1] + g[2], "REVOKE " + what + " FROM " + g[1] + " CASCADE"})
		}
		for _, t := range trims {
			d.Trims = append(d.Trims, Trim{t[0], t[1]})
		}
		if comment != nil {
			d.Trims = append(d.Trims, Trim{"COMMENT ON " + subject + " IS " + *comment, "COMMENT ON " + subject + " IS NULL"})
		}
		o.Definition = d
	}
	return rows.Err()
}

func (o *Object) grantKeyword() string {
	switch {
	case o.Routine():
		return "ROUTINE"
	case o.Kind == View || o.Kind == MaterializedView:
		return "TABLE"
	}
	return o.Keyword()
}
