package load

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// The script's names do not lead to the stored State, but a foreign key's CASCADE does, or a user's view. Any statement
// that could write to a table leaves a lock on it. If the script leaves one, it runs again with a trigger on
// that table, which tells whether a row is really altered. No setting turns off the lock or the trigger.
const (
	// reachedSQL gives for each table its file, which a TRUNCATE or a rewrite replaces, and whether it has that lock.
	reachedSQL = `SELECT id::regclass::text, pg_relation_filenode(id),
	       id IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock')
	  FROM unnest($1::oid[]) WITH ORDINALITY AS tables(id, place) ORDER BY place`

	guardSQL = `CREATE TRIGGER narugn_guard AFTER UPDATE OR DELETE ON %[1]s FOR EACH ROW EXECUTE FUNCTION narugn._guard_state(%[2]s);
		ALTER TABLE %[1]s ENABLE ALWAYS TRIGGER narugn_guard`
)

// reach is a row of reachedSQL.
type reach struct {
	Table   string
	File    *uint32 // nil for a partitioned table, which has no rows of its own
	Written bool
}

// watchRows keeps the script from altering the stored State. Its check is for after the script.
func (a *attempt) watchRows(ctx context.Context, before *catalog.Graph) (check func() error, err error) {
	var tables []*catalog.Object
	var oids []uint32
	var guards []string
	for _, o := range before.Objects {
		if o.Kind == catalog.Table && a.holdsState(o, address{}) {
			if tables, oids = append(tables, o), append(oids, o.ID.OID); a.guarded[o.ID] {
				guards = append(guards, fmt.Sprintf(guardSQL, o.Identity, literal(o.Root().Name)))
			}
		}
	}
	if tables == nil {
		return func() error { return nil }, nil
	}
	if err := a.exec(ctx, guards...); err != nil {
		return nil, err
	}
	read := func() ([]reach, error) {
		rows, _ := a.conn.Query(ctx, reachedSQL, oids) // CollectRows returns the error
		return pgx.CollectRows(rows, pgx.RowToStructByPos[reach])
	}
	was, err := read()
	return func() error {
		now, err := read()
		var statements []string
		for i, o := range tables[:len(now)] {
			switch {
			case now[i].File == nil:
			case *now[i].File != *was[i].File:
				return a.exec(ctx, "SELECT narugn._refuse_altering_state("+literal(o.Root().Name)+")")
			case a.guarded[o.ID]:
				statements = append(statements, "DROP TRIGGER narugn_guard ON "+now[i].Table)
			case now[i].Written:
				a.guarded[o.ID], err = true, errRunAgain
			}
		}
		if err != nil {
			return err
		}
		return a.exec(ctx, statements...)
	}, err
}
