package load

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// writesSQL gives for each table something that changes when this session updates, deletes, truncates or rewrites its rows.
const writesSQL = `SELECT concat_ws(' ', pg_relation_filenode(id), pg_stat_get_xact_tuples_updated(id), pg_stat_get_xact_tuples_deleted(id))
  FROM unnest($1::oid[]) WITH ORDINALITY AS tables(id, place) ORDER BY place`

// watchRows returns a check that the stored State has not been altered since.
// The script's names do not lead there, but a foreign key's CASCADE does, or a user's view.
func (a *attempt) watchRows(ctx context.Context, before *catalog.Graph) (check func() error, err error) {
	var tables []*catalog.Object
	var oids []uint32
	for _, o := range before.Objects {
		if o.Kind == catalog.Table && a.holdsState(o, address{}) {
			tables, oids = append(tables, o), append(oids, o.ID.OID)
		}
	}
	if tables == nil {
		return func() error { return nil }, nil
	}
	read := func() ([]string, error) {
		rows, _ := a.conn.Query(ctx, writesSQL, oids) // CollectRows returns the error
		return pgx.CollectRows(rows, pgx.RowTo[string])
	}
	was, err := read()
	return func() error {
		now, err := read()
		for i := range now {
			if now[i] != was[i] {
				return grid.Faultf(CodeWouldLoseData, "the script alters or deletes stored rows of State table %s", tables[i].Root().Name).
					WithHint(`A change to your own table can reach State, as by ON DELETE CASCADE. Make that change with "narugn exec".`)
			}
		}
		return err
	}, err
}
