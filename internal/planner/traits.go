package planner

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"
)

// traits are what decides where an expression, a source or a query can be computed.
type traits struct {
	// free are the columns that it needs from outside itself.
	free []*node
	// own says that it reads a table that keeps to its cell, and all one that meets the rows of every cell.
	own, all bool
	// bound says that only a cell can compute it, and local that it looks at the database where it runs.
	bound, local bool
	volatile     bool
	users        bool // it calls a user's function
	sublink      bool

	// These leave out what is inside a subquery.
	aggregate, window, set, collate bool
}

func (t *traits) reads() bool { return t.own || t.all }

// inert reports whether a value is the same wherever and however often it is computed.
func (t *traits) inert() bool {
	return len(t.free) == 0 && !t.reads() && !t.bound && !t.local && !t.volatile && !t.aggregate && !t.window && !t.set
}

func (t *traits) add(other *traits) {
	for _, n := range other.free {
		if !slices.Contains(t.free, n) {
			t.free = append(t.free, n)
		}
	}
	t.own, t.all, t.bound, t.local = t.own || other.own, t.all || other.all, t.bound || other.bound, t.local || other.local
	t.volatile, t.users, t.sublink = t.volatile || other.volatile, t.users || other.users, t.sublink || other.sublink
	t.aggregate, t.window, t.set, t.collate = t.aggregate || other.aggregate, t.window || other.window, t.set || other.set, t.collate || other.collate
}

// enclose makes them the traits of something that has a source's columns inside it.
func (p *planner) enclose(t *traits, s *source) {
	t.free = slices.DeleteFunc(t.free, func(n *node) bool { return s != nil && s.holds(p.column(n).source) })
	t.aggregate, t.window, t.set, t.collate = false, false, false, false
}

var noTraits = &traits{}

// traits returns those of a bound expression, which the caller must not change.
func (p *planner) traits(n *node) *traits {
	if n.GetNode() == nil || n.GetAConst() != nil || n.GetString_() != nil {
		return noTraits
	}
	if t := p.known[n]; t != nil {
		return t
	}
	t := p.ownTraits(n)
	eachChild(n, func(child *node) { t.add(p.traits(child)) })
	p.known[n] = t
	return t
}

func (p *planner) traitsOf(lists ...[]*node) (sum traits) {
	for _, list := range lists {
		for _, n := range list {
			sum.add(p.traits(n))
		}
	}
	return sum
}

// localPrefixes begin the names of the built-in functions that look at their own database, server or session.
var localPrefixes = []string{
	"pg_", "has_", "current_", "to_reg", "inet_server", "lo_", "txid_", "version", "format_type", "obj_description", "col_description",
	"shobj_description", "query_to_xml", "table_to_xml", "schema_to_xml", "database_to_xml", "currval", "row_security_active",
	"set_config", "setseed",
}

// ownTraits are those of a node, without its children's.
func (p *planner) ownTraits(n *node) *traits {
	t := &traits{}
	switch v := n.Node.(type) {
	case *ast.Node_Var:
		t.free = []*node{n}
	case *ast.Node_SubLink:
		if t.sublink = true; !p.isValue(n) {
			t.add(&p.linked(n).traits)
		}
	case *ast.Node_FuncCall:
		f, name := p.catalog.calleeOf(v.FuncCall), nameOf(v.FuncCall.Funcname).Name
		t.window, t.aggregate, t.set, t.volatile, t.users = v.FuncCall.Over != nil, p.isAggregate(n), f.set, f.volatile, f.users
		t.bound = f.bound && !t.aggregate && !t.window || name == "current_database"
		t.local = f.builtIn && slices.ContainsFunc(localPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	case *ast.Node_JsonArrayAgg, *ast.Node_JsonObjectAgg:
		t.aggregate = p.isAggregate(n)
		t.window = !t.aggregate
	case *ast.Node_GroupingFunc:
		t.aggregate = true
	case *ast.Node_SqlvalueFunction:
		t.bound, t.local = v.SqlvalueFunction.Op == ast.SQLValueFunctionOp_SVFOP_CURRENT_CATALOG, true
	case *ast.Node_AExpr:
		t.bound = p.catalog.Operators[nameOf(v.AExpr.Name).Name]
	case *ast.Node_TypeCast:
		name := nameOf(v.TypeCast.TypeName.Names)
		t.bound, t.local = p.catalog.Casts[name], strings.HasPrefix(name.Name, "reg") && v.TypeCast.Arg.GetAConst() == nil
	case *ast.Node_RangeTableSample:
		t.volatile = v.RangeTableSample.Repeatable == nil
	case *ast.Node_CollateClause:
		t.collate = true
	}
	return t
}

// windowOf returns the window of a call that has one.
func windowOf(n *node) *ast.WindowDef {
	switch v := n.GetNode().(type) {
	case *ast.Node_FuncCall:
		return v.FuncCall.Over
	case *ast.Node_JsonArrayAgg:
		return v.JsonArrayAgg.Constructor.Over
	case *ast.Node_JsonObjectAgg:
		return v.JsonObjectAgg.Constructor.Over
	}
	return nil
}

func (p *planner) isAggregate(n *node) bool {
	call := n.GetFuncCall()
	switch {
	case windowOf(n) != nil:
		return false
	case call == nil:
		return n.GetJsonArrayAgg() != nil || n.GetJsonObjectAgg() != nil
	}
	return p.catalog.calleeOf(call).aggregate && !p.plainCalls[call.Location]
}
