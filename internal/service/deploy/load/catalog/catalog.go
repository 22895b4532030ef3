// Package catalog reads from PostgreSQL's catalogs what depends on what, and how to make each object again.
//
// Its queries expect search_path to be pg_catalog alone, so that every name comes with its schema.
package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ID is an object's catalog and its OID there.
type ID struct{ Class, OID uint32 }

// The catalogs that are told apart here. Their OIDs are the same in every release.
const (
	classType      = 1247
	classRelation  = 1259
	classNamespace = 2615
	classTrigger   = 2620
)

// Relation identifies a table, view, index or sequence.
func Relation(oid uint32) ID { return ID{classRelation, oid} }

// Namespace identifies a schema.
func Namespace(oid uint32) ID { return ID{classNamespace, oid} }

// TriggerID identifies a trigger.
func TriggerID(oid uint32) ID { return ID{classTrigger, oid} }

// Kind is an object's type, as pg_identify_object words it.
type Kind string

// The kinds that are treated specially.
const (
	Aggregate           Kind = "aggregate"
	Cast                Kind = "cast"
	Collation           Kind = "collation"
	Constraint          Kind = "table constraint"
	Default             Kind = "default value"
	Extension           Kind = "extension"
	Function            Kind = "function"
	Index               Kind = "index"
	MaterializedView    Kind = "materialized view"
	Operator            Kind = "operator"
	Policy              Kind = "policy"
	Procedure           Kind = "procedure"
	PublishedTable      Kind = "publication relation"
	Rule                Kind = "rule"
	Schema              Kind = "schema"
	SearchConfiguration Kind = "text search configuration"
	SearchDictionary    Kind = "text search dictionary"
	Sequence            Kind = "sequence"
	Statistics          Kind = "statistics object"
	Table               Kind = "table"
	Trigger             Kind = "trigger"
	Type                Kind = "type"
	View                Kind = "view"
	// Identity is the sequence of an identity column, which cannot exist apart from it.
	Identity Kind = "identity sequence"
)

// Object is something that can be dropped by itself. What comes and goes with it, such as a
// table's row type or a constraint's index, is part of it.
type Object struct {
	ID       ID
	Kind     Kind
	Identity string // its full name in SQL, when it was read
	Schema   string // quoted where needed; empty for triggers and the like
	Name     string // likewise; empty unless the name alone is unique in the schema

	// Needs holds the objects of the graph that it depends on, and Types those whose types it uses.
	Needs, Types []*Object
	// TypedColumns names, for each of a table's Types, a column that has it.
	TypedColumns map[*Object]string
	// Host is the relation that it is dropped with: that of an index, of a serial sequence, of a partition.
	// It is nil if that relation is outside the graph; HostName is set all the same.
	Host     *Object
	HostName string
	Column   string // of the host, for a default or a sequence

	// Companions holds the parts of a range type that do not change schema with it: its multirange and its constructors.
	Companions []*Object

	Definition // filled in by Describe
}

// Definition says what an object is.
type Definition struct {
	// Shape is equal for two objects if one can stand in for the other. Empty means never.
	Shape string
	// Define makes the object; for a function, a view or a sequence, it remakes one that exists.
	// Empty means that it cannot be made again.
	Define  string
	Variant string // a constraint's contype, a relation's relkind, or that an index is invalid
	// Properties give the rest: owner, grants, comments and options.
	Properties []Property
}

// Property is something about an object that its definition leaves out.
type Property struct {
	// Set is the statement that sets it. Unset resets it, so it is the same for all of the property's values; it is empty for the owner.
	Set, Unset string
	// Implicit is true if a new object can have it without a statement: its creator as the owner, or a right of PUBLIC's.
	Implicit bool
}

// Key tells an object from all others of a database, by name.
func (o *Object) Key() string { return string(o.Kind) + " " + o.Identity }

// Accessory reports whether the object is attached to a relation, and moves with it.
func (o *Object) Accessory() bool { return o.HostName != "" && o.Kind != Table && o.Kind != Sequence }

// Routine reports whether the object can be called.
func (o *Object) Routine() bool {
	return o.Kind == Function || o.Kind == Procedure || o.Kind == Aggregate
}

// Home returns the schema that the object, or the relation that it is attached to, is in.
func (o *Object) Home() string {
	switch {
	case !o.Accessory():
		return o.Schema
	case o.Host != nil:
		return o.Host.Schema
	}
	return ""
}

// Root returns the table at the top of a partition's tree, or else the object itself.
func (o *Object) Root() *Object {
	for o.Kind == Table && o.Host != nil {
		o = o.Host
	}
	return o
}

// Keyword is the object's kind in ALTER, COMMENT and DROP.
func (o *Object) Keyword() string {
	switch o.Kind {
	case Aggregate: // which also takes one with no arguments, or with ORDER BY among them
		return "ROUTINE"
	case Constraint:
		return "CONSTRAINT"
	case Identity:
		return "SEQUENCE"
	case Statistics:
		return "STATISTICS"
	}
	return strings.ToUpper(string(o.Kind))
}

// Drop returns the statement that drops the object if it is still there. Without cascade,
// that fails if anything depends on it.
func (o *Object) Drop(cascade bool) string {
	behaviour := " RESTRICT"
	if cascade {
		behaviour = " CASCADE"
	}
	switch o.Kind {
	case Constraint:
		name := strings.TrimSuffix(o.Identity, " on "+o.HostName)
		return fmt.Sprintf("ALTER TABLE IF EXISTS %s DROP CONSTRAINT IF EXISTS %s%s", o.HostName, name, behaviour)
	case Default:
		return fmt.Sprintf("ALTER TABLE IF EXISTS ONLY %s ALTER %s DROP DEFAULT", o.HostName, o.Column)
	case PublishedTable:
		publication := pgx.Identifier{strings.TrimPrefix(o.Identity, o.HostName+" in publication ")}.Sanitize()
		return fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s", publication, o.HostName)
	case Identity:
		return fmt.Sprintf("ALTER TABLE IF EXISTS %s ALTER %s DROP IDENTITY IF EXISTS", o.HostName, o.Column)
	}
	return fmt.Sprintf("DROP %s IF EXISTS %s%s", o.Keyword(), o.Identity, behaviour)
}

// Set is a set of objects.
type Set map[*Object]bool

// Sorted lists the set in the order in which its objects were created.
func (s Set) Sorted() []*Object {
	objects := make([]*Object, 0, len(s))
	for o := range s {
		objects = append(objects, o)
	}
	slices.SortFunc(objects, func(a, b *Object) int { return cmp.Compare(a.ID.OID, b.ID.OID) })
	return objects
}

// AddWithNeeds adds an object and, one after another, what needs returns for it.
func (s Set) AddWithNeeds(o *Object, needs func(*Object) []*Object) {
	if s[o] {
		return
	}
	s[o] = true
	for _, need := range needs(o) {
		s.AddWithNeeds(need, needs)
	}
}

// Ordered lists the set with each object after those that it needs, and accessories as late as that allows.
// Where objects need each other, the one that had to come after its dependents is in cyclic.
func (s Set) Ordered() (ordered []*Object, cyclic Set) {
	open, done := Set{}, Set{}
	cyclic = Set{}
	var visit func(*Object)
	visit = func(o *Object) {
		if open[o] && !done[o] {
			cyclic[o] = true
		}
		if !s[o] || open[o] {
			return
		}
		open[o] = true
		for _, need := range o.Needs {
			visit(need)
		}
		done[o], ordered = true, append(ordered, o)
	}
	sorted := s.Sorted()
	for _, o := range sorted {
		if !o.Accessory() {
			visit(o)
		}
	}
	for _, o := range sorted {
		visit(o)
	}
	return ordered, cyclic
}
