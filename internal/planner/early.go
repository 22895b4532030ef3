package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// PostgreSQL applies a condition as early as it can, and statements rely on that, as when HAVING qty <> 0 guards a division.
// These make the same moves, which also leave the cells fewer rows to send.

// isMovable reports whether a condition gives the same answer wherever and however often it is tried.
func (p *planner) isMovable(n *node) bool {
	t := p.traits(n)
	return !t.sublink && !t.volatile && !t.bound && !t.local && !t.aggregate && !t.window && !t.set
}

// filterBeforeGroups returns a query whose conditions on keys alone have gone from HAVING to WHERE.
func (p *planner) filterBeforeGroups(q *query) *query {
	if q.group == nil || q.having == nil || q.hasGroupingSets() {
		return q
	}
	moved := *q
	moved.where, moved.having = slices.Clone(q.where), nil
	for _, n := range q.having {
		if p.isMovable(n) {
			moved.where = append(moved.where, n)
		} else {
			moved.having = append(moved.having, n)
		}
	}
	return &moved
}

// narrowed returns a subquery of FROM that also has the conditions which WHERE puts on its columns alone.
func (b *block) narrowed(s *source) *query {
	q := *s.query
	if q.from == nil || q.fenced || q.uses > 1 || q.once || q.isLimited() || q.windows != nil || q.distinctOn != nil || q.tangled || s.nullable {
		return s.query
	}
	isPlain := func(n *node) bool {
		c := b.column(n)
		if c.source != s || c.direct || c.wholeRow {
			return false
		}
		value := q.targets[c.index].value
		return b.isMovable(value) && !b.traits(value).inert() && !b.traits(value).collate
	}
	var inside func(*node) *node
	inside = func(n *node) *node {
		if c := b.column(n); c != nil {
			return q.targets[c.index].value
		}
		return mapChildren(n, inside)
	}
	conditions := &q.where
	if q.grouped {
		conditions = &q.having
	}
	for _, n := range b.q.where {
		if free := b.traits(n).free; free != nil && b.isMovable(n) && !slices.ContainsFunc(free, func(c *node) bool { return !isPlain(c) }) {
			*conditions = append(slices.Clip(*conditions), inside(n))
		}
	}
	return &q
}

// filterPadded gives a unit that an outer join can make NULL each condition of WHERE that no such row passes.
func (b *block) filterPadded(where []*node) {
	for _, n := range where {
		for _, u := range b.units {
			if u.nullable && u.query.from != nil && b.rejectsNull(n) && b.canFilter(u, n) {
				u.query.where = append(u.query.where, n)
			}
		}
	}
}

var (
	comparisons     = []string{"=", "<>", "<", ">", "<=", ">=", "~~", "~~*", "BETWEEN"}
	comparisonKinds = []ast.A_Expr_Kind{
		ast.A_Expr_Kind_AEXPR_OP, ast.A_Expr_Kind_AEXPR_OP_ANY, ast.A_Expr_Kind_AEXPR_IN,
		ast.A_Expr_Kind_AEXPR_LIKE, ast.A_Expr_Kind_AEXPR_ILIKE, ast.A_Expr_Kind_AEXPR_BETWEEN,
	}
)

// rejectsNull reports whether a condition compares a column of a built-in type, or a tag, with a constant.
func (p *planner) rejectsNull(n *node) bool {
	e := n.GetAExpr()
	if e == nil || !slices.Contains(comparisonKinds, e.Kind) || !slices.Contains(comparisons, nameOf(e.Name).Name) || !p.isMovable(n) {
		return false
	}
	left := e.Lexpr
	if tag := left.GetAExpr(); tag != nil && nameOf(tag.Name).Name == "->>" {
		left = tag.Lexpr
	}
	c := p.column(left)
	return c != nil && c.typ != 0 && c.typ < firstUnfixedOID && len(p.traits(n).free) == 1
}
