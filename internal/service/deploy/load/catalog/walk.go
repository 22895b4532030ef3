package catalog

import (
	"context"
	_ "embed" // for the query
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

//go:embed walk.sql
var walkSQL string

// Graph is a part of a database's objects.
type Graph struct {
	Objects []*Object // in the order in which they were created
	ByID    map[ID]*Object
	Whole   map[ID]*Object // like ByID, but also finds an object by any of its parts
}

// dependency is a row of pg_depend.
type dependency struct {
	from            *Object
	on              ID
	how             string
	relation, field string
}

// Walk reads the roots and everything that depends on them, however indirectly.
func Walk(ctx context.Context, conn *pgx.Conn, roots []ID) (*Graph, error) {
	classes, oids := make([]uint32, len(roots)), make([]uint32, len(roots))
	for i, root := range roots {
		classes[i], oids[i] = root.Class, root.OID
	}
	parts := map[ID]*Object{}
	var dependencies []dependency
	var o Object
	var d dependency
	rows, _ := conn.Query(ctx, walkSQL, classes, oids) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{
		&o.ID.Class, &o.ID.OID, (*string)(&o.Kind), &o.Identity, &o.Schema, &o.Name, &d.on.Class, &d.on.OID, &d.how, &d.relation, &d.field,
	}, func() error {
		if parts[o.ID] == nil {
			parts[o.ID] = new(o)
		}
		if d.from = parts[o.ID]; d.how != "" {
			dependencies = append(dependencies, d)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return assemble(parts, dependencies), nil
}

// looseParts are the kinds that belong to their owner although PostgreSQL lets them be dropped alone.
var looseParts = []Kind{"domain constraint", "operator of access method", "function of access method"}

// assemble folds each part into the object that owns it, and links the objects.
func assemble(parts map[ID]*Object, dependencies []dependency) *Graph {
	owners := map[*Object]*Object{}
	for _, d := range dependencies {
		owner := parts[d.on]
		switch {
		case owner == nil || owner == d.from:
		case d.how == "i" && d.from.Kind == Sequence:
			d.from.Kind = Identity
		case d.how == "i" || d.how == "P" || d.how == "a" && slices.Contains(looseParts, d.from.Kind):
			owners[d.from] = owner
		}
	}
	whole := func(o *Object) *Object {
		for owners[o] != nil {
			o = owners[o]
		}
		return o
	}
	for _, d := range dependencies {
		from, on := whole(d.from), whole(parts[d.on])
		if from == on {
			continue
		}
		if d.relation != "" && from == d.from && from.HostName == "" {
			from.Host, from.HostName, from.Column = on, d.relation, d.field
		}
		if on == nil || from.Kind == Sequence { // a serial sequence can exist without its table
			continue
		}
		from.Needs = appendNew(from.Needs, on)
		if d.on.Class == classType {
			from.usesType(on, d.field)
		}
	}
	graph, objects := &Graph{ByID: map[ID]*Object{}, Whole: map[ID]*Object{}}, Set{}
	for id, part := range parts {
		if graph.Whole[id] = whole(part); owners[part] == nil {
			graph.ByID[id], objects[part] = part, true
		} else if owner := whole(part); owner.Kind == Type && (part.Routine() || part.Kind == Type && !strings.HasSuffix(part.Identity, "[]")) {
			owner.Companions = append(owner.Companions, part)
		}
	}
	graph.Objects = objects.Sorted()
	return graph
}

func (o *Object) usesType(used *Object, column string) {
	if o.Types = appendNew(o.Types, used); column == "" {
		return
	}
	if o.TypedColumns == nil {
		o.TypedColumns = map[*Object]string{}
	}
	o.TypedColumns[used] = column
}

func appendNew(objects []*Object, o *Object) []*Object {
	if slices.Contains(objects, o) {
		return objects
	}
	return append(objects, o)
}
