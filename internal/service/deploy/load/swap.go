package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// swap carries out a plan. It returns the definitions that now print differently from the script's.
func (a *attempt) swap(ctx context.Context, p *plan) (map[string]string, error) {
	positions, err := a.readPositions(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := a.execFor(ctx, "detaching the old Logic", a.detachOld(p, positions)...); err != nil {
		return nil, err
	}
	if len(p.redo) == 0 && len(p.fill) == 0 {
		return map[string]string{}, a.setPositions(ctx, positions)
	}
	if err := a.execFor(ctx, "moving State into the new Logic", slices.Concat(a.clearNew(p), a.moveOld(p))...); err != nil {
		return nil, err
	}
	if err := a.renameNotNulls(ctx, p); err != nil {
		return nil, err
	}
	// Constraints, defaults and indexes may run the script's functions from here on.
	if err := a.exec(ctx, a.scriptSettings(), "SET LOCAL check_function_bodies = off"); err != nil {
		return nil, err
	}
	early, late := a.remakes(p)
	for _, step := range []func() error{
		func() error { return a.remake(ctx, early) },
		func() error { return a.setPositions(ctx, positions) },
		func() error { return a.fillTables(ctx, p) },
		func() error { return a.remake(ctx, late) },
		func() error { return a.execFor(ctx, "closing the copied tables", a.refuseLateWrites(p)...) },
		func() error { return a.refreshViews(ctx) },
		func() error { return a.exec(ctx, catalogSettings, "DROP SCHEMA "+scratchSchema+" CASCADE") },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return a.finish(ctx, p)
}

// detachOld takes from the old tables whatever must not go on acting. CASCADE can reach only old Logic here,
// since the plan keeps all that the user's objects need.
func (a *attempt) detachOld(p *plan, positions []position) []string {
	var statements, left []string
	for _, o := range a.graph.Objects {
		switch {
		case o.Kind == catalog.Table && !a.isUsers(o) && !a.isNew[o]:
			if statements = append(statements, unforceRowSecurity(o)...); !p.keep[o] {
				left = append(left, fmt.Sprint(o.ID.OID))
			}
		case o.Kind == catalog.MaterializedView && a.isOld[o]:
			// Restoring a dump would refresh it, with functions that expect the old Logic.
			statements = append(statements, "REFRESH MATERIALIZED VIEW "+o.Identity+" WITH NO DATA")
		case o.Host == nil || a.isNew[o] || a.isUsers(o):
		case o.Kind == catalog.Sequence && !a.ledger.staysAside(o.Host), o.Kind == catalog.Sequence && p.keep[o]:
			statements = append(statements, disown(o))
		case !o.Accessory() || !a.isOld[o] || p.keep[o]:
		case p.keep[o.Host] || o.Variant == "f" || runsOnRestore(o) || a.ledger.staysAside(o.Host) && !staysWithRows(o):
			statements = append(statements, o.Drop(true))
		}
	}
	if left != nil {
		statements = append(statements, fmt.Sprintf(disinheritSQL, strings.Join(left, ",")))
	}
	for _, pos := range positions {
		if o := pos.orphan; o != nil { // a plain sequence keeps its position
			statements = append(statements, o.Drop(false), "CREATE SEQUENCE "+o.Identity+" MINVALUE -9223372036854775808")
		}
	}
	return statements
}

// disinheritSQL takes the tables that are left behind out of the parents that live on, which would still show their rows.
const disinheritSQL = `DO $$ DECLARE statement text; BEGIN
	FOR statement IN SELECT format('ALTER TABLE %%s NO INHERIT %%s', inhrelid::regclass, inhparent::regclass) FROM pg_inherits
		WHERE inhrelid = ANY ('{%[1]s}') AND inhparent <> ALL ('{%[1]s}') AND pg_partition_root(inhrelid) IS NULL
	LOOP EXECUTE statement; END LOOP; END $$`

// staysWithRows reports whether an accessory is set aside with its table. Those that would run code or hold others back are not.
func staysWithRows(o *catalog.Object) bool {
	return o.Kind == catalog.Identity || o.Kind == catalog.Index || o.Variant == "p" || o.Variant == "u"
}

// runsOnRestore reports whether restoring a table's rows would make its accessory call a function of Logic's,
// whose body may name what the new Logic lacks.
func runsOnRestore(o *catalog.Object) bool {
	return (o.Kind == catalog.Constraint || o.Kind == catalog.Index) && slices.ContainsFunc(o.Needs, (*catalog.Object).Routine)
}

func disown(sequence *catalog.Object) string {
	return "ALTER SEQUENCE " + sequence.Identity + " OWNED BY NONE"
}

// unforceRowSecurity lets the owner see all of a table's rows. [attempt.finish] puts back what the script asked for.
func unforceRowSecurity(table *catalog.Object) []string {
	if slices.ContainsFunc(table.Properties, func(t catalog.Property) bool { return strings.HasSuffix(t.Unset, " NO FORCE ROW LEVEL SECURITY") }) {
		return []string{"ALTER TABLE " + table.Identity + " NO FORCE ROW LEVEL SECURITY"}
	}
	return nil
}

// clearNew takes away all that is to be redone. Tables keep their rows, in the scratch schema.
func (a *attempt) clearNew(p *plan) []string {
	statements := []string{"CREATE SCHEMA " + scratchSchema}
	var moved []*catalog.Object
	var dropped []string
	for _, o := range a.graph.Objects {
		if a.isNew[o] && o.Kind == catalog.Table {
			statements = append(statements, unforceRowSecurity(o)...)
		}
		if a.isNew[o] && o.Kind == catalog.Sequence && o.Host != nil && (p.redo[o] || p.redo[o.Host]) {
			statements = append(statements, disown(o))
		}
		switch {
		case !p.redo[o]:
		case o.Kind == catalog.Cast || o.Kind == catalog.Statistics:
			statements = append(statements, o.Drop(false))
		case !o.Accessory():
			moved = append(moved, o)
		case !p.redo[o.Host]:
			dropped = append(dropped, o.Drop(true))
		}
	}
	return slices.Concat(statements, moves(moved, scratchSchema), dropped)
}

func (a *attempt) moveOld(p *plan) []string {
	var moved []*catalog.Object
	for _, o := range a.graph.Objects {
		// Partitions that were added after the load come along.
		if !o.Accessory() && p.keep[o.Root()] && o.Schema == a.initial.retired {
			moved = append(moved, o)
		}
	}
	return moves(moved, logicSchema)
}

// moves has routines and operators go first, since their names include those of types.
func moves(objects []*catalog.Object, schema string) []string {
	var routines, others []string
	for _, whole := range objects {
		for _, o := range append([]*catalog.Object{whole}, whole.Companions...) {
			if statement := "ALTER " + o.Keyword() + " " + o.Identity + " SET SCHEMA " + schema; o.Routine() || o.Kind == catalog.Operator {
				routines = append(routines, statement)
			} else {
				others = append(others, statement)
			}
		}
	}
	return append(routines, others...)
}

// remakes lists, in order, the definitions to run before and after the rows are copied.
func (a *attempt) remakes(p *plan) (early, late []*catalog.Object) {
	todo := catalog.Set{}
	for o := range p.redo {
		if old := a.twin[o]; !p.keep[old] || hasBody(o) || o.Kind == catalog.Sequence && old.Define != o.Define {
			todo[o] = true
		}
	}
	ordered, _ := todo.Ordered() // in a cycle, PostgreSQL's error says what is missing
	isLate := catalog.Set{}
	for _, o := range ordered {
		if afterRows(o) || slices.ContainsFunc(o.Needs, func(need *catalog.Object) bool { return isLate[need] }) {
			isLate[o], late = true, append(late, o)
		} else {
			early = append(early, o)
		}
	}
	return early, late
}

func (a *attempt) remake(ctx context.Context, objects []*catalog.Object) error {
	for _, o := range objects {
		if err := a.execFor(ctx, "applying "+o.Key()+" to the stored State", o.Define); err != nil {
			return err
		}
	}
	return nil
}

// refuseLateWrites makes the tables whose rows were copied refuse writes, which would be lost with them.
func (a *attempt) refuseLateWrites(p *plan) []string {
	var statements []string
	for _, o := range a.graph.Objects {
		if o.Kind == catalog.Table && !p.keep[o.Root()] && a.ledger.inherited(o) {
			statements = append(statements, "CREATE TRIGGER narugn_replaced BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON "+
				o.Identity+" EXECUTE FUNCTION narugn._refuse_late_write()")
		}
	}
	return statements
}

// refreshViews fills the materialized views again, since the script saw State empty.
func (a *attempt) refreshViews(ctx context.Context) error {
	ordered, _ := a.isNew.Ordered()
	for _, o := range ordered {
		if o.Kind == catalog.MaterializedView && o.Variant == "m" {
			if err := a.execFor(ctx, "refreshing "+o.Identity, "REFRESH MATERIALIZED VIEW "+o.Identity); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish checks that all the script made is there, and gives it the owner, grants and options that the script did.
func (a *attempt) finish(ctx context.Context, p *plan) (map[string]string, error) {
	result, err := catalog.Walk(ctx, a.conn, a.finishRoots())
	if err != nil {
		return nil, err
	}
	byKey := map[string]*catalog.Object{}
	for _, o := range result.Objects {
		byKey[o.Key()] = o
	}
	var wanted, found []*catalog.Object
	for _, o := range a.graph.Objects {
		now := byKey[o.Key()]
		switch {
		case !a.isNew[o] && !p.redo[o]:
		case now == nil:
			return nil, grid.Faultf(grid.CodeInternal, "%s went missing while State was moved in", o.Key())
		case o.Kind == catalog.Table: // first, since an owned sequence must have its table's owner
			wanted, found = slices.Insert(wanted, 0, o), slices.Insert(found, 0, now)
		case p.redo[o] || o.Kind == catalog.Sequence:
			wanted, found = append(wanted, o), append(found, now)
		}
	}
	if err := catalog.Describe(ctx, a.conn, found); err != nil {
		return nil, err
	}
	respelt := map[string]string{}
	var statements []string
	for i, now := range found {
		if now.Define != wanted[i].Define {
			respelt[digest(now.Define)] = digest(wanted[i].Define)
		}
		statements = append(statements, syncProperties(now.Properties, wanted[i].Properties)...)
	}
	return respelt, a.execFor(ctx, "applying the script's grants and options", statements...)
}

func (a *attempt) finishRoots() []catalog.ID {
	roots := []catalog.ID{catalog.Namespace(a.schema)}
	for o := range a.isNew {
		if o.Kind == catalog.Trigger {
			roots = append(roots, o.ID)
		}
	}
	return roots
}

// syncProperties resets all and sets all, since revoking on a table also revokes on its columns.
func syncProperties(have, want []catalog.Property) []string {
	if slices.Equal(have, want) {
		return nil
	}
	var statements []string
	for _, t := range have {
		if t.Unset != "" {
			statements = append(statements, t.Unset)
		}
	}
	for _, t := range want {
		statements = append(statements, t.Set)
	}
	return statements
}
