package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
)

// pushFilters gives a source's units the conditions that they can apply, and returns the rest.
func (b *block) pushFilters(conditions []*node, s *source) (rest []*node) {
	units := b.solidUnits(s)
	for _, n := range conditions {
		if i := slices.IndexFunc(units, func(u *unit) bool { return b.canFilter(u, n) }); i >= 0 {
			units[i].query.where = append(units[i].query.where, n)
			continue
		}
		rest = append(rest, n)
		for _, u := range units {
			if weaker := implied(n, func(part *node) *node {
				if t := b.traits(part); b.canFilter(u, part) && !t.volatile && !t.sublink {
					return part
				}
				return nil
			}); weaker != nil {
				u.query.where = append(u.query.where, weaker)
			}
		}
	}
	return rest
}

// solidUnits returns the units that no join within a source can make NULL.
func (b *block) solidUnits(s *source) (units []*unit) {
	if u := b.gathers(s); u != nil {
		return []*unit{u}
	}
	if s.kind == joinSource && !s.padsLeft() {
		units = b.solidUnits(s.left)
	}
	if s.kind == joinSource && !s.padsRight() {
		units = append(units, b.solidUnits(s.right)...)
	}
	return units
}

func (b *block) canFilter(u *unit, n *node) bool {
	t := b.traits(n)
	return b.within(u.query.from, t) && u.place.suits(t) && (u == b.whole || len(t.free) > 0 && (!t.volatile || t.bound))
}

// implied returns a condition that holds wherever another does, made of what take returns for its parts. Nil says nothing.
func implied(n *node, take func(*node) *node) *node {
	if taken := take(n); taken != nil {
		return taken
	}
	op := n.GetBoolExpr().GetBoolop()
	if op != ast.BoolExprType_AND_EXPR && op != ast.BoolExprType_OR_EXPR {
		return nil
	}
	return combineFilters(op, mapAll(n.GetBoolExpr().Args, func(arg *node) *node { return implied(arg, take) })...)
}

// combineFilters joins conditions, of which nil holds everywhere.
func combineFilters(op ast.BoolExprType, parts ...*node) *node {
	if op == ast.BoolExprType_OR_EXPR && slices.Contains(parts, nil) {
		return nil
	}
	return chain(op, slices.DeleteFunc(parts, func(n *node) bool { return n == nil }))
}

// CellsRelation is what a step's filter calls the list of cells.
const CellsRelation = "narugn_cells"

// cellFilter returns a condition on the hidden columns, which holds for every cell where a query returns rows.
func (p *planner) cellFilter(q *query) *node {
	switch {
	case q.left != nil:
		return combineFilters(ast.BoolExprType_OR_EXPR, p.cellFilter(q.left), p.cellFilter(q.right))
	case q.hasTotal():
		return nil
	}
	return p.rowFilter(q)
}

// rowFilter is cellFilter for the rows that a query has before it makes groups.
func (p *planner) rowFilter(q *query) *node {
	if p.spend(); q.from == nil {
		return nil
	}
	conditions, solid := slices.Clone(q.where), q.from.solid()
	if !q.hasGroupingSets() {
		conditions = append(conditions, q.having...)
	}
	var parts []*node
	var visit func(*source)
	visit = func(s *source) {
		switch s.kind {
		case querySource:
			parts = append(parts, p.cellFilter(s.query))
		case joinSource:
			if s.join == ast.JoinType_JOIN_INNER {
				conditions = append(conditions, s.on...)
			}
			if !s.padsLeft() {
				visit(s.left)
			}
			if !s.padsRight() {
				visit(s.right)
			}
		}
	}
	visit(q.from)
	for _, n := range conditions {
		parts = append(parts, implied(n, func(part *node) *node { return p.ofCells(part, q.from, solid) }))
	}
	return combineFilters(ast.BoolExprType_AND_EXPR, parts...)
}

// ofCells rewrites a condition for the list of cells, if it depends on nothing but the hidden columns of some sources.
func (p *planner) ofCells(condition *node, from *source, solid []*source) *node {
	t := p.traits(condition)
	ok := len(t.free) > 0 && p.within(from, t) && !t.sublink && !t.volatile && !t.bound && !t.local && !t.users && !t.aggregate
	var replace func(*node) *node
	replace = func(n *node) *node {
		kind := p.rowHidden[n]
		if c := p.column(n); c != nil {
			kind = c.hidden
			ok = ok && kind != 0 && slices.Contains(solid, c.source)
		}
		if !ok {
			return n
		}
		if kind != 0 {
			return oliphant.MakeColumnRefNode(names(CellsRelation, kind.name()), -1)
		}
		return mapChildren(n, replace)
	}
	if condition = replace(condition); !ok {
		return nil
	}
	return condition
}

func (p *planner) filterSQL(filter *node) string {
	if filter == nil {
		return ""
	}
	s := newSelect()
	s.WhereClause = p.emitter().expression(filter)
	return deparse(s)[len("SELECT WHERE "):]
}
