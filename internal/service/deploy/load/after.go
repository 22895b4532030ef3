package load

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// newTriggersSQL finds the triggers that this transaction made, and not those that others made meanwhile:
// a row that can be seen although its transaction is in progress is this transaction's.
const newTriggersSQL = `SELECT to_regnamespace('narugn_logic')::oid, ARRAY(
       SELECT oid FROM pg_trigger
        WHERE CASE WHEN NOT tgisinternal AND tgparentid = 0 AND oid <> ALL (coalesce($1::oid[], '{}')) AND age(xmin) <= 0
                   THEN pg_xact_status((pg_current_xact_id()::text::bigint - age(xmin))::text::xid8) = 'in progress' END)`

// mark is one call of state_table or state_sequence.
type mark struct {
	Relation  uint32
	Carry     string
	Statement string
}

// readNew reads what the script made, and pairs it with what was there.
func (a *attempt) readNew(ctx context.Context, before *catalog.Graph) error {
	var triggers []uint32
	var marks []mark
	var batch pgx.Batch
	batch.Queue(newTriggersSQL, a.initial.triggers).QueryRow(func(row pgx.Row) error { return row.Scan(&a.schema, &triggers) })
	batch.Queue("DELETE FROM narugn.logic_mark RETURNING relation::oid, coalesce(carry, ''), statement").Query(func(rows pgx.Rows) (err error) {
		marks, err = pgx.CollectRows(rows, pgx.RowToStructByPos[mark])
		return err
	})
	if err := a.conn.SendBatch(ctx, &batch).Close(); err != nil {
		return prefixed("after the script, which must leave schema narugn_logic in place", err)
	}
	roots := append(slices.Clone(a.initial.roots), catalog.Namespace(a.schema), catalog.Namespace(a.initial.schema))
	for _, oid := range triggers {
		roots = append(roots, catalog.TriggerID(oid))
	}
	var err error
	if a.graph, err = catalog.Walk(ctx, a.conn, roots); err != nil {
		return err
	}
	a.findNew(triggers)
	if err := catalog.Describe(ctx, a.conn, a.withDependents(a.isNew).Sorted()); err != nil {
		return err
	}
	if err := a.readMarks(marks); err != nil {
		return err
	}
	a.findOld(before)
	a.matchState()
	return nil
}

func (a *attempt) findNew(triggers []uint32) {
	a.fresh, a.isNew = map[string]*catalog.Object{}, catalog.Set{}
	inSchema := func(o *catalog.Object) bool { return o.Home() == logicSchema }
	for _, o := range a.graph.Objects {
		if inSchema(o) || o.Kind == catalog.Trigger && slices.Contains(triggers, o.ID.OID) ||
			o.Kind == catalog.Cast && slices.ContainsFunc(o.Needs, inSchema) {
			a.fresh[o.Key()], a.isNew[o] = o, true
		}
	}
}

// findOld picks out the old Logic, whose definitions were read while it still had its name.
func (a *attempt) findOld(before *catalog.Graph) {
	a.old, a.isOld, a.twin = map[string]*catalog.Object{}, catalog.Set{}, map[*catalog.Object]*catalog.Object{}
	a.edits = map[*catalog.Object]edits{}
	for _, was := range before.Objects {
		key, o := was.Key(), a.graph.ByID[was.ID]
		twin := a.fresh[key]
		if o == nil { // a trigger or a cast that has been dropped
			o = was
		} else if o.Define == "" {
			o.Definition = was.Definition
		}
		if !a.ledger.inventory[key] && (was.Home() != logicSchema || !a.takesOver(twin)) {
			continue
		}
		a.old[key], a.isOld[o] = o, true
		if twin == nil {
			continue
		}
		a.twin[o], a.twin[twin] = twin, o
		a.edits[o] = a.ledger.findEdits(was.Properties, twin.Properties)
		if len(a.ledger.respelt) > 0 && a.ledger.respelt[digest(o.Define)] == digest(twin.Define) {
			o.Define, o.Shape = twin.Define, twin.Shape
		}
	}
}

// takesOver reports whether a new object may replace one of its name that was made by hand.
// One that holds data may do so only by keeping the data.
func (a *attempt) takesOver(o *catalog.Object) bool {
	return o != nil && (o.Kind != catalog.Table && o.Kind != catalog.Sequence || a.stateOf(o.Root()) != nil)
}

// dependents maps each object to those that need it.
func (a *attempt) dependents() map[*catalog.Object][]*catalog.Object {
	dependents := map[*catalog.Object][]*catalog.Object{}
	for _, o := range a.graph.Objects {
		for _, need := range o.Needs {
			dependents[need] = append(dependents[need], o)
		}
	}
	return dependents
}

func (a *attempt) withDependents(objects catalog.Set) catalog.Set {
	all, dependents := catalog.Set{}, a.dependents()
	for o := range objects {
		all.AddWithNeeds(o, func(o *catalog.Object) []*catalog.Object { return dependents[o] })
	}
	return all
}
