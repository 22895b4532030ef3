package load

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// retiredSchema is a row of narugn.logic_retired.
type retiredSchema struct {
	Name       string
	OID        uint32
	Disposable []string
	Swept      bool
}

// garbage returns the statements that drop all that is no longer needed in some schemas, dependents first.
func garbage(ctx context.Context, conn *pgx.Conn, names []string) ([]string, error) {
	if _, err := conn.Exec(ctx, catalogSettings+"; SET LOCAL jit = off"); err != nil {
		return nil, err
	}
	rows, _ := conn.Query(ctx, `SELECT schema, coalesce(to_regnamespace(schema)::oid, 0), disposable, swept
		FROM narugn.logic_retired WHERE schema = ANY ($1)`, names) // CollectRows returns the error
	schemas, err := pgx.CollectRows(rows, pgx.RowToStructByPos[retiredSchema])
	if err != nil {
		return nil, err
	}
	var roots []catalog.ID
	disposable := map[string][]string{}
	for _, s := range schemas {
		if disposable[s.Name] = s.Disposable; s.OID != 0 {
			roots = append(roots, catalog.Namespace(s.OID))
		}
	}
	graph, err := catalog.Walk(ctx, conn, roots)
	if err != nil {
		return nil, err
	}
	needed := stillNeeded(graph, disposable)
	unneeded, inUse := catalog.Set{}, map[string]bool{}
	for _, o := range graph.Objects {
		if needed[o] {
			inUse[o.Home()] = true
		} else {
			unneeded[o] = true
		}
	}
	var statements []string
	ordered, cyclic := unneeded.Ordered()
	for _, o := range slices.Backward(ordered) {
		statements = append(statements, o.Drop(cyclic[o]))
	}
	for _, s := range schemas {
		if !inUse[s.Name] {
			statements = append(statements, "DROP SCHEMA IF EXISTS "+s.Name+"; DELETE FROM narugn.logic_retired WHERE schema = "+literal(s.Name))
		} else if !s.Swept {
			statements = append(statements, "UPDATE narugn.logic_retired SET swept = true WHERE schema = "+literal(s.Name))
		}
	}
	return statements, nil
}

func stillNeeded(graph *catalog.Graph, disposable map[string][]string) catalog.Set {
	attached := map[*catalog.Object][]*catalog.Object{}
	for _, o := range graph.Objects {
		if o.Accessory() {
			attached[o.Host] = append(attached[o.Host], o)
		}
	}
	needed := catalog.Set{}
	for _, o := range graph.Objects {
		names, retired := disposable[o.Home()]
		holdsData := o.Kind == catalog.Table || o.Kind == catalog.Sequence
		if !retired || holdsData && !slices.Contains(names, o.Name) {
			needed.AddWithNeeds(o, func(o *catalog.Object) []*catalog.Object { return slices.Concat(o.Needs, attached[o]) })
		}
	}
	return needed
}
