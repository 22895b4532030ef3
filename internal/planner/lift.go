package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// rows returns the cell of the query's rows.
func (b *block) rows() *cell { return either(b.cellOf(b.q.from), b.outer) }

// liftWhole is lift for an expression that is computed for every row, such as a key or a column of the result.
func (b *block) liftWhole(n *node) *node {
	if b.lifted[n] == nil {
		if b.exact && b.canPush(b.whole, n) {
			b.lifted[n] = b.pushValue(b.whole, n)
		} else {
			b.lifted[n] = b.lift(n, b.rows(), b.exact)
		}
	}
	return b.lifted[n]
}

// lift rewrites an expression for the login cell, and has the cells send what it needs. rows is the cell of the row that it is computed for.
// If eager, it is computed for every row that the cells send, so they can compute its parts with no error that PostgreSQL would not raise.
func (b *block) lift(n *node, rows *cell, eager bool) *node {
	if b.spend(); n.GetNode() == nil || n.GetAConst() != nil {
		return n
	}
	if b.column(n) != nil {
		return b.gathered(n)
	}
	if u := b.computer(n, eager); u != nil {
		return b.pushValue(u, n)
	}
	// PostgreSQL computes the parts of these only for some rows.
	lazy := n.GetCaseExpr() != nil || n.GetCoalesceExpr() != nil || n.GetBoolExpr() != nil || n.GetFuncCall().GetAggFilter() != nil
	return b.rewrite(n, rows, func(child *node) *node { return b.lift(child, rows, eager && !lazy) })
}

// stay rewrites an expression of which the cells compute nothing.
func (b *block) stay(n *node, rows *cell) *node {
	if b.column(n) != nil {
		return b.gathered(n)
	}
	return b.rewrite(n, rows, func(child *node) *node { return b.stay(child, rows) })
}

// rewrite has the login cell compute a node itself, from its rewritten children.
func (b *block) rewrite(n *node, rows *cell, child func(*node) *node) *node {
	if n.GetNode() == nil {
		return n
	}
	q := b.linked(n)
	if q == nil {
		switch own := b.ownTraits(n); {
		case b.gatherWith && rows != nil && (own.bound || own.local && n.GetSqlvalueFunction() == nil):
			panic(failure{errRepeated}) // The row's cell should compute this, and no longer has the row.
		case own.bound:
			b.refuseUnbound(n)
		case own.local:
			b.refuseObjectNumbers(n)
		}
		return mapChildren(n, child)
	}
	link := mapChildren(n, child).GetSubLink()
	if !q.traits.own {
		rows = nil
	}
	var needed func(int) bool
	correlated, exists := rows != nil || len(q.traits.free) > 0, link.SubLinkType == ast.SubLinkType_EXISTS_SUBLINK
	if exists {
		needed = func(int) bool { return false }
	}
	if correlated && (rows != nil || !b.isSemiJoin(n)) {
		b.repeats++
		defer func() { b.repeats-- }()
	} else if exists && !correlated && q.left == nil && !q.isLimited() {
		first := *q
		first.limit, q = integer(1), &first
	}
	return b.link(link, b.split(q, rows, needed))
}

// isSemiJoin reports whether PostgreSQL makes a join of a subquery, and so reads its rows once.
func (b *block) isSemiJoin(link *node) bool {
	q := b.linked(link)
	return link.GetSubLink().SubLinkType == ast.SubLinkType_EXISTS_SUBLINK && q.left == nil && !q.grouped && !q.isLimited() &&
		slices.ContainsFunc(b.q.where, func(n *node) bool {
			return n == link || n.GetBoolExpr().GetBoolop() == ast.BoolExprType_NOT_EXPR && n.GetBoolExpr().Args[0] == link
		})
}

// computer returns the unit that is to compute an expression, or nil.
func (b *block) computer(n *node, eager bool) *unit {
	own := b.ownTraits(n)
	needsCell := own.bound || own.local || own.sublink && own.own && (own.bound || b.whole != nil) && !b.gatherOnly
	if u := b.whole; u != nil {
		if (needsCell || eager || b.groups && b.isGroupValue(n) || b.windows && own.window) && b.canPush(u, n) {
			return u
		}
		return nil
	}
	for _, u := range b.units {
		if needsCell && !u.nullable && u.query.from != nil && b.canPush(u, n) {
			return u
		}
	}
	return nil
}

func (b *block) isGroupValue(n *node) bool {
	return b.ownTraits(n).aggregate || b.find(b.q.keys(), n) >= 0
}

// canPush reports whether a unit can compute an expression as one of its columns. A constant stays, where it may yet lack a type.
func (b *block) canPush(u *unit, n *node) bool {
	switch n.GetNode().(type) {
	case *ast.Node_Var, *ast.Node_AExpr, *ast.Node_BoolExpr, *ast.Node_FuncCall, *ast.Node_TypeCast, *ast.Node_CaseExpr, *ast.Node_CoalesceExpr,
		*ast.Node_MinMaxExpr, *ast.Node_NullTest, *ast.Node_BooleanTest, *ast.Node_AIndirection, *ast.Node_AArrayExpr, *ast.Node_CollateClause,
		*ast.Node_SqlvalueFunction, *ast.Node_GroupingFunc, *ast.Node_JsonArrayAgg, *ast.Node_JsonObjectAgg, *ast.Node_JsonFuncExpr, *ast.Node_XmlExpr:
	case *ast.Node_SubLink:
		if t := b.traits(n); !t.own && !t.bound { // It may be a subquery's whole row.
			return false
		}
	default:
		return false
	}
	t := b.traits(n)
	return !t.inert() && b.within(u.query.from, t) && u.place.suits(t) && (!t.sublink || !b.q.tangled) &&
		(!t.aggregate || b.groups) && (!t.window || b.windows) && (!t.set || b.sets)
}

// chooseStages decides whether the cells compute the windows, and the functions that return sets, which come after them.
func (b *block) chooseStages() {
	q := b.q
	complete := b.exact && (!q.grouped || b.groups)
	b.windows = complete && q.windows != nil && b.windowsByCell(q)
	if b.windows && slices.ContainsFunc(q.upper(), func(n *node) bool { t := b.traits(n); return t.window && !b.whole.place.suits(t) }) {
		b.windows = false
	}
	// Such functions advance together, so all run in one place.
	b.sets = complete && (q.windows == nil || b.windows && !slices.ContainsFunc(q.upper(), func(n *node) bool { return b.traits(n).window && !b.canPush(b.whole, n) }))
	if q.distinctOn != nil || slices.ContainsFunc(q.upper(), func(n *node) bool { return b.sets && b.traits(n).set && !b.canPush(b.whole, n) }) {
		b.sets = false
	}
}
