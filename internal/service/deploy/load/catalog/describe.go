package catalog

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Each of these selects, for the OIDs in $1: id, shape (NULL if it is the definition), define, variant,
// owner, acl, and properties as a JSON array of pairs.
//
//go:embed describe/*.sql
var describers embed.FS

var describerOf = map[Kind]string{
	Table: "relation", View: "relation", MaterializedView: "relation", Sequence: "sequence", Identity: "sequence",
	Function: "routine", Procedure: "routine", Aggregate: "aggregate", Operator: "operator",
	Type: "type", Collation: "collation", SearchConfiguration: "search_configuration", SearchDictionary: "search_dictionary", Cast: "cast",
	Index: "index", Constraint: "constraint", Default: "default", Trigger: "trigger", Rule: "rule", Policy: "policy", Statistics: "statistics",
	Schema: "schema",
}

// describeSQL adds what every kind has. The owner's own privileges are left out, since they go with ownership.
const describeSQL = `SELECT d.id, coalesce(d.shape, d.define), d.define, d.variant::text,
       coalesce(d.owner::regrole::text, ''), coalesce(pg_get_userbyid(d.owner) = current_user, false),
       ARRAY(SELECT ARRAY[privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                          CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END]
               FROM aclexplode(d.acl) WHERE grantee <> d.owner ORDER BY 1),
       d.properties,
       ARRAY(SELECT ARRAY['COMMENT', quote_literal(description)] FROM pg_description WHERE objoid = d.id AND classoid = $2 AND objsubid = 0
             UNION ALL
             SELECT ARRAY['SECURITY LABEL FOR ' || quote_ident(provider), quote_literal(label)]
               FROM pg_seclabel WHERE objoid = d.id AND classoid = $2 AND objsubid = 0 ORDER BY 1),
       ARRAY(SELECT quote_ident(extname) FROM pg_depend JOIN pg_extension AS e ON e.oid = refobjid
              WHERE classid = $2 AND objid = d.id AND deptype = 'x' ORDER BY 1)
  FROM (%s) AS d(id, shape, define, variant, owner, acl, properties)`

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
			oid            uint32
			d              Definition
			owner          string
			own            bool
			grants, labels [][]string
			properties     [][2]string
			extensions     []string
		)
		if err := rows.Scan(&oid, &d.Shape, &d.Define, &d.Variant, &owner, &own, &grants, &properties, &labels, &extensions); err != nil {
			return err
		}
		o := objects[oid]
		subject := o.Keyword() + " " + o.Identity
		if owner != "" && o.Kind != Identity { // which follows its table
			d.Properties = append(d.Properties, Property{Set: "ALTER " + subject + " OWNER TO " + owner, Implicit: own})
		}
		for _, g := range grants {
			what := g[0] + " ON " + o.grantKeyword() + " " + o.Identity
			d.Properties = append(d.Properties, Property{
				Set: "GRANT " + what + " TO " + g[1] + g[2], Unset: "REVOKE " + what + " FROM " + g[1] + " CASCADE",
				Implicit: g[1] == "PUBLIC" && (o.Routine() || o.Kind == Type),
			})
		}
		for _, t := range properties {
			d.Properties = append(d.Properties, Property{Set: t[0], Unset: t[1]})
		}
		for _, l := range labels {
			d.Properties = append(d.Properties, Property{Set: l[0] + " ON " + subject + " IS " + l[1], Unset: l[0] + " ON " + subject + " IS NULL"})
		}
		for _, name := range extensions {
			d.Properties = append(d.Properties, Property{Set: "ALTER " + subject + " DEPENDS ON EXTENSION " + name, Unset: "ALTER " + subject + " NO DEPENDS ON EXTENSION " + name})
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
