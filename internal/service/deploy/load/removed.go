package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// span is the OIDs that the server gave out while the script ran. The counter can wrap within it.
type span struct{ first, last uint32 }

func (s span) has(oid uint32) bool { return oid-s.first <= s.last-s.first }

// address is an object, or one of its columns.
type address struct {
	catalog.ID
	Column int32
}

// removal is something that the script drops, as it was before.
type removal struct {
	kind, identity string
	lookup         string // a query that fails unless something has its name
	holdsData      bool
	order          int
}

// goneSQL finds what this transaction has dropped. PostgreSQL keeps a lock on each such thing, or on a
// column's table, so the work does not grow with the database and other sessions' drops do not show.
const goneSQL = `WITH held AS MATERIALIZED (
    SELECT coalesce(classid, 'pg_class'::regclass) AS class, coalesce(objid, relation) AS id
      FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock' AND locktype IN ('relation', 'object'))
SELECT class, id, 0 FROM held WHERE (pg_identify_object(class, id, 0)).identity IS NULL
UNION ALL
SELECT class, id, attnum FROM held, LATERAL (
    SELECT attnum FROM pg_attribute WHERE attrelid = id AND attisdropped AND age(xmin) <= 0 OFFSET 0) AS dropped
 WHERE class = 'pg_class'::regclass`

// removalsSQL names those that matter: not what is part of something else, temporary, or a privilege.
const removalsSQL = `SELECT class, id, sub, o.type, o.identity,
       format('SELECT pg_get_object_address(%L, %L, %L)', a.type, a.object_names, a.object_args),
       sub > 0 OR o.type IN ('table', 'sequence')
  FROM unnest($1::oid[], $2::oid[], $3::int[]) AS gone(class, id, sub),
       pg_identify_object(class, id, sub) AS o, pg_identify_object_as_address(class, id, sub) AS a
 WHERE o.identity !~ '\mpg_(temp|toast)(_\w+)?\.' AND o.type <> 'default acl'
   AND CASE WHEN sub > 0 THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attnum = sub AND NOT attisdropped)
            ELSE NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND objsubid = 0
                                AND (deptype IN ('e', 'P') OR deptype = 'i' AND o.type <> 'sequence')) END
 ORDER BY o.type = 'sequence', id, sub`

// checkRemoved refuses a script that has dropped State or anything of the user's, by whatever means.
func (a *attempt) checkRemoved(ctx context.Context, before *catalog.Graph) error {
	var batch pgx.Batch
	var at address
	var unnamed []address
	removed := map[*removal]address{}
	define := func(statement string) {
		for _, step := range withEventPath(a.initial.eventPath, statement) {
			batch.Queue(step)
		}
	}
	define("CREATE SCHEMA " + scratchSchema) // for its OID
	batch.Queue("SELECT to_regnamespace($1)::oid", scratchSchema).QueryRow(func(row pgx.Row) error { return row.Scan(&a.made.last) })
	define("DROP SCHEMA " + scratchSchema)
	batch.Queue(goneSQL).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&at.Class, &at.OID, &at.Column}, func() error {
			switch r, named := a.removals[at]; {
			case a.made.has(at.OID) || a.mayGo(before.Whole[at.ID], at):
			case !named:
				unnamed = append(unnamed, at)
			case r != nil:
				removed[r] = at
			}
			return nil
		})
		return err
	})
	if err := a.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	if err := a.refuseRemoved(ctx, before, removed); err != nil || unnamed == nil {
		return err
	}
	return a.nameRemoved(ctx, before, unnamed)
}

// mayGo reports whether something is old Logic that holds no State. A composite type's fields can.
func (a *attempt) mayGo(o *catalog.Object, at address) bool {
	return o != nil && (a.ledger.inventory[o.Key()] || strings.HasPrefix(o.Home(), retiredPrefix)) && !a.holdsState(o, at)
}

func (a *attempt) holdsState(o *catalog.Object, at address) bool {
	if o.Kind == catalog.Table || isSequence(o) {
		root := o.Root()
		h := a.ledger.find(kindOf(root), root.Name)
		return h != nil && h.Schema == root.Schema
	}
	return o.Kind == catalog.Type && at.Column > 0
}

// nameRemoved undoes the attempt, since what is gone has no name, and notes the names for the next.
func (a *attempt) nameRemoved(ctx context.Context, before *catalog.Graph, gone []address) error {
	if err := a.exec(ctx, "ROLLBACK TO load", catalogSettings, "SET LOCAL jit = off"); err != nil {
		return err
	}
	var classes, oids []uint32
	var columns []int32
	for _, at := range gone {
		classes, oids, columns = append(classes, at.Class), append(oids, at.OID), append(columns, at.Column)
		a.removals[at] = nil
	}
	var at address
	var r removal
	rows, _ := a.conn.Query(ctx, removalsSQL, classes, oids, columns) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&at.Class, &at.OID, &at.Column, &r.kind, &r.identity, &r.lookup, &r.holdsData}, func() error {
		unswept := before.Whole[at.ID] == nil && strings.Contains(r.identity, retiredPrefix) && r.kind != "composite type column"
		if r.order++; !unswept {
			a.removals[at] = new(r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errRunAgain
}

// refuseRemoved lets pass only what holds no data and has been made again, as by DROP VIEW and CREATE VIEW.
func (a *attempt) refuseRemoved(ctx context.Context, before *catalog.Graph, removed map[*removal]address) error {
	all := slices.SortedFunc(maps.Keys(removed), func(x, y *removal) int { return x.order - y.order })
	lost := slices.DeleteFunc(slices.Clone(all), func(r *removal) bool { return !r.holdsData })
	if len(lost) == 0 {
		for _, r := range all {
			err := a.exec(ctx, "SAVEPOINT lookup", r.lookup, "RELEASE lookup")
			if _, missing := errors.AsType[*pgconn.PgError](err); missing {
				lost, err = append(lost, r), a.exec(ctx, "ROLLBACK TO lookup", "RELEASE lookup")
			}
			if err != nil {
				return err
			}
		}
	}
	var problems []string
	for _, r := range lost {
		if o := before.Whole[removed[r].ID]; o != nil && a.holdsState(o, removed[r]) {
			return grid.Faultf(CodeWouldLoseData, "the script drops %s %s, and State's stored values with it", r.kind, r.identity).
				WithHint("Remove the DROP from the script. One with CASCADE can reach State through a type.")
		}
		problems = append(problems, fmt.Sprintf("the script drops %s %s", r.kind, r.identity))
	}
	return refuseUsers(problems, `Remove the DROP from the script. What is outside narugn_logic is yours: drop it with "narugn exec".`)
}
