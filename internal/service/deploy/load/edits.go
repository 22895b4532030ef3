package load

import (
	"context"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// edits is how a user has changed the properties that the last script gave an object, as far as that outlives the load.
type edits struct {
	added   []catalog.Property
	revoked []catalog.Property // implicit rights of PUBLIC's
}

// findEdits compares an old object's properties with what the last script gave it. Where the new script sets a property, it has its way.
func (l *ledger) findEdits(have, want []catalog.Property) (e edits) {
	if l.properties == nil {
		return e
	}
	for _, t := range have {
		scripted := slices.ContainsFunc(want, func(w catalog.Property) bool { return w.Unset == t.Unset && !w.Implicit })
		if !t.Implicit && !scripted && !l.properties[digest(t.Set)] {
			e.added = append(e.added, t)
		}
	}
	for _, t := range want {
		if t.Implicit && t.Unset != "" && l.properties[digest(t.Set)] && !slices.Contains(have, t) {
			e.revoked = append(e.revoked, t)
		}
	}
	return e
}

// explain reports whether the edits are all that an old object's properties differ by from the script's.
func (e edits) explain(have, want []catalog.Property) bool {
	edited := func(t catalog.Property) bool {
		return slices.Contains(e.revoked, t) || slices.ContainsFunc(e.added, func(added catalog.Property) bool { return added.Unset == t.Unset })
	}
	return slices.Equal(slices.DeleteFunc(slices.Clone(have), edited), slices.DeleteFunc(slices.Clone(want), edited))
}

// keepEdits makes the user's edits again, on the objects that now have the old ones' names.
func (a *attempt) keepEdits(ctx context.Context) error {
	var tables, others []catalog.Property // tables go first, since an owned sequence must have its table's owner
	for _, o := range a.isOld.Sorted() {
		properties := a.edits[o].added
		for _, t := range a.edits[o].revoked {
			properties = append(properties, catalog.Property{Set: t.Unset, Unset: t.Set})
		}
		if o.Kind == catalog.Table {
			tables = append(tables, properties...)
		} else {
			others = append(others, properties...)
		}
	}
	return a.setAgain(ctx, append(tables, others...))
}

func (a *attempt) setAgain(ctx context.Context, properties []catalog.Property) error {
	for _, t := range properties {
		if err := a.exec(ctx, t.Set); err != nil {
			fault := prefixed("the load cannot keep what was set by hand ("+t.Set+")", err)
			if t.Unset == "" {
				return fault.WithHint("Give it back to the cell's owner, and load again.")
			}
			return fault.WithHint("Undo it with %s; and load again.", t.Unset)
		}
	}
	return nil
}

// schemaProperties reads the properties of the schema that is now narugn_logic.
func (a *attempt) schemaProperties(ctx context.Context, oid uint32) ([]catalog.Property, error) {
	schema := &catalog.Object{ID: catalog.Namespace(oid), Kind: catalog.Schema, Identity: logicSchema}
	err := catalog.Describe(ctx, a.conn, []*catalog.Object{schema})
	return schema.Properties, err
}

// schemaEdits returns what users have set on the old schema. The new one gets most of it before the script, whose objects
// then take the default privileges. Those that the last script may itself have set come late, so as to open nothing new.
func (a *attempt) schemaEdits(ctx context.Context) (early, late []catalog.Property, err error) {
	properties, err := a.schemaProperties(ctx, a.initial.schema)
	for _, t := range properties {
		switch {
		case t.Implicit || a.ledger.properties[digest(t.Set)]:
		case a.ledger.properties == nil && strings.HasPrefix(t.Set, "ALTER DEFAULT PRIVILEGES"):
			late = append(late, t)
		default:
			early = append(early, t)
		}
	}
	return early, late, err
}

// finishSchema sets the late edits, and returns digests of all the properties that are the script's own.
func (a *attempt) finishSchema(ctx context.Context) ([]string, error) {
	properties, err := a.schemaProperties(ctx, a.schema)
	if err != nil {
		return nil, err
	}
	properties = slices.DeleteFunc(properties, func(t catalog.Property) bool { return slices.Contains(a.initial.earlyEdits, t) })
	for o := range a.isNew {
		properties = append(properties, o.Properties...)
	}
	digests := make([]string, len(properties))
	for i, t := range properties {
		digests[i] = digest(t.Set)
	}
	slices.Sort(digests)
	return digests, a.setAgain(ctx, a.initial.lateEdits)
}
