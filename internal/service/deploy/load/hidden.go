package load

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

const hiddenSQL = `SELECT id FROM pg_catalog.unnest($1::pg_catalog.oid[]) AS id WHERE NOT pg_catalog.pg_table_is_visible(id)
UNION ALL SELECT id FROM pg_catalog.unnest($2::pg_catalog.oid[]) AS id WHERE NOT pg_catalog.pg_function_is_visible(id)`

// reportHidden names the tables, views and functions that the load adds and that calls will not find
// by their bare names, since the database's own schemas come before narugn_logic.
func (a *attempt) reportHidden(ctx context.Context, r *Report) error {
	var relations, routines []uint32
	added := map[uint32]*catalog.Object{}
	for _, o := range a.isNew.Sorted() {
		switch {
		case a.twin[o] != nil:
		case o.Routine():
			added[o.ID.OID], routines = o, append(routines, o.ID.OID)
		case o.Kind == catalog.Table || o.Kind == catalog.View || o.Kind == catalog.MaterializedView:
			added[o.ID.OID], relations = o, append(relations, o.ID.OID)
		}
	}
	if len(added) == 0 {
		return nil
	}
	if err := a.exec(ctx, setLocal("search_path", a.initial.searchPath+", "+logicSchema)); err != nil {
		return err
	}
	var oid uint32
	rows, _ := a.conn.Query(ctx, hiddenSQL, relations, routines) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&oid}, func() error {
		r.add(Hidden, added[oid], added[oid].Key())
		return nil
	})
	if err != nil {
		return err
	}
	return a.exec(ctx, catalogSettings)
}
