package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// query is a SELECT, or a set operation, whose names have been resolved.
type query struct {
	// targets are its columns. Those past the visible ones have been added for an outer query.
	targets []target
	visible int
	named   bool // the columns keep their names, and are not c1, c2 and so on

	from           *source
	where, having  []*node // conjuncts
	group          []*node
	groupDistinct  bool
	distinct, ties bool
	distinctOn     []*node
	order          []*node
	limit, offset  *node
	op             ast.SetOperation // if it has a left and a right
	all            bool
	left, right    *query

	// feed is the order that its FROM has been given, which aggregates and windows can see.
	feed       []*node
	aggregates []*node
	windows    []*ast.WindowDef
	// grouped says that it makes groups, and tangled that some of its aggregates stand in its subqueries.
	grouped, tangled bool
	starred          []*source
	extras           map[hidden]int // the targets that are hidden columns
	uses             int            // of a WITH query
	once             bool           // it is a volatile WITH query
	fenced           bool           // no outer condition may be tried before its own
	location         int32

	class
	// loose are the columns that a grouped query uses outside its keys and aggregates.
	loose []*node
}

type target struct {
	name  string
	value *node // nil in a set operation
}

type sourceKind uint8

const (
	tableSource sourceKind = iota
	functionSource
	valuesSource
	querySource
	joinSource
	// recursionSource is a recursive WITH query, and workSource its reference to itself.
	recursionSource
	workSource
)

// source is an item of FROM, or a join of two.
type source struct {
	kind    sourceKind
	alias   string // no other source of the statement has it
	columns []*node
	parent  *source
	lateral bool

	name Name
	// raw is a table's RangeVar or RangeTableSample, a function's item of FROM, or the list of VALUES.
	raw *node
	// everywhere says that it meets the rows of every cell, and users that it is a user's function.
	everywhere, users bool
	// starred says that its * is in the result, and relies what else the statement takes for granted of it.
	starred bool
	relies  Layout

	query     *query
	recursion *source // of a work table
	work      *source // of a recursion
	cte       *ast.CommonTableExpr
	asked     []hidden // of a recursion, and yet to be added

	join        ast.JoinType
	left, right *source
	on          []*node

	class
	// joined says that its FROM has another table, perCell that this gives its rows a cell, and follows that it is computed for a row that has one.
	joined, perCell, follows bool
	nullable                 bool
	hidden                   map[hidden]*node
	// hiddenAlias names the one row of hidden columns that goes with a source which an outer join can make NULL.
	hiddenAlias string
}

// class is what a query or a source means on the grid.
type class struct {
	traits traits
	place  place
	// belongs says that its rows belong to cells, and always that none lacks one.
	belongs, always bool
	// isTable says that it counts as a table, which puts all that is joined to it in its cell.
	isTable bool
}

// column is a column of a source.
type column struct {
	source *source
	name   string
	typ    uint32 // if it is known
	index  int    // among a subquery's targets
	// hidden says that it has the value of a hidden column, and direct that this comes from the cell and not from the source.
	hidden   hidden
	direct   bool
	wholeRow bool
}

// newColumn returns the node that stands for a column.
func (p *planner) newColumn(c column) *node {
	p.spend()
	p.columns = append(p.columns, &c)
	return &node{Node: &ast.Node_Var{Var: &ast.Var{Varno: int32(len(p.columns))}}}
}

// column returns the column that a node stands for, or nil.
func (p *planner) column(n *node) *column {
	if v := n.GetVar(); v != nil {
		return p.columns[v.Varno-1]
	}
	return nil
}

// link returns a subquery's node, like another but for its query.
func (p *planner) link(like *ast.SubLink, q *query) *node {
	p.links = append(p.links, q)
	link := shallow(like)
	link.Subselect, link.SubLinkId = nil, int32(len(p.links))
	return &node{Node: &ast.Node_SubLink{SubLink: link}}
}

// linked returns a subquery's query, or nil for any other node.
func (p *planner) linked(n *node) *query {
	if link := n.GetSubLink(); link != nil && link.SubLinkId > 0 {
		return p.links[link.SubLinkId-1]
	}
	return nil
}

func position(i int) string { return "c" + itoa(i+1) }

// output returns a subquery's column by position.
func (p *planner) output(s *source, i int) *node {
	for at := len(s.columns); at <= i; at++ {
		c := column{source: s, name: position(at), index: at, hidden: p.hiddenTarget(s.query, at)}
		if inner := p.column(s.query.targets[at].value); inner != nil {
			c.typ = inner.typ
		}
		s.columns = append(s.columns, p.newColumn(c))
	}
	return s.columns[i]
}

// extra returns the position of a value among the targets, which it joins if it is new.
func (p *planner) extra(q *query, value *node) int {
	if i := p.find(q.values(), value); i >= 0 {
		return i
	}
	q.targets = append(q.targets, target{value: value})
	return len(q.targets) - 1
}

// find returns the position of an expression in a list, or -1. Two calls of random() differ, so it first looks for the node itself.
func (p *planner) find(list []*node, n *node) int {
	if i := slices.Index(list, n); i >= 0 {
		return i
	}
	return slices.IndexFunc(list, func(other *node) bool { return p.ids.of(other) == p.ids.of(n) })
}

func (q *query) values() (values []*node) {
	for _, t := range q.targets {
		values = append(values, t.value)
	}
	return values
}

// upper returns the expressions that are computed last: for each group, if there are groups.
func (q *query) upper() []*node {
	return slices.Concat(q.values(), q.having, sortKeys(q.order), q.distinctOn)
}

func (q *query) bounds() []*node {
	return slices.DeleteFunc([]*node{q.limit, q.offset}, func(n *node) bool { return n == nil })
}

func (q *query) isLimited() bool { return q.limit != nil || q.offset != nil }

// keys returns the expressions of GROUP BY, those of grouping sets included.
func (q *query) keys() (keys []*node) {
	mapKeys(q.group, func(key *node) *node {
		keys = append(keys, key)
		return key
	})
	return keys
}

// mapKeys changes each expression of a GROUP BY. There, a row in bare parentheses is a list.
func mapKeys(group []*node, change func(*node) *node) []*node {
	return mapAll(group, func(n *node) *node {
		if n.GetGroupingSet() == nil && n.GetRowExpr().GetRowFormat() != ast.CoercionForm_COERCE_IMPLICIT_CAST {
			return change(n)
		}
		return mapChildren(n, func(child *node) *node { return mapKeys([]*node{child}, change)[0] })
	})
}

func (q *query) hasGroupingSets() bool {
	return slices.ContainsFunc(q.group, func(n *node) bool { return n.GetGroupingSet() != nil })
}

// hasTotal reports whether the query can make a group of no rows.
func (q *query) hasTotal() bool {
	return q.grouped && !slices.ContainsFunc(q.group, func(n *node) bool { return !canBeEmpty(n) })
}

func canBeEmpty(n *node) bool {
	set := n.GetGroupingSet()
	return set != nil && (set.Kind != ast.GroupingSetKind_GROUPING_SET_SETS || slices.ContainsFunc(set.Content, canBeEmpty))
}

// holds reports whether a source is part of s, or is s.
func (s *source) holds(part *source) bool {
	for part != nil && part != s {
		part = part.parent
	}
	return part != nil
}

// leaves returns the sources that are no joins, from left to right.
func (s *source) leaves() []*source {
	switch {
	case s == nil:
		return nil
	case s.kind == joinSource:
		return append(s.left.leaves(), s.right.leaves()...)
	}
	return []*source{s}
}

// solid returns the leaves that no join within s can make NULL.
func (s *source) solid() (leaves []*source) {
	if s == nil || s.kind != joinSource {
		return s.leaves()
	}
	if !s.padsLeft() {
		leaves = s.left.solid()
	}
	if !s.padsRight() {
		leaves = append(leaves, s.right.solid()...)
	}
	return leaves
}

// padsLeft reports whether a join can make its left side NULL.
func (s *source) padsLeft() bool {
	return s.join == ast.JoinType_JOIN_RIGHT || s.join == ast.JoinType_JOIN_FULL
}

func (s *source) padsRight() bool {
	return s.join == ast.JoinType_JOIN_LEFT || s.join == ast.JoinType_JOIN_FULL
}
