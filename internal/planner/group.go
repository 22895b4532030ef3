package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// eachGroupValue visits the nodes that a grouped query computes for each group: those outside its keys and aggregates.
func (p *planner) eachGroupValue(q *query, visit func(*node)) {
	keys := map[int]bool{}
	for _, key := range q.keys() {
		keys[p.ids.of(key)] = true
	}
	var walk func(*node)
	walk = func(n *node) {
		if !keys[p.ids.of(n)] && !p.isAggregate(n) {
			visit(n)
			eachChild(n, walk)
		}
	}
	for _, n := range q.upper() {
		walk(n)
	}
}

// findLoose finds the columns that have one value in a group without being its keys. In a cell's group, each hidden column is one.
func (p *planner) findLoose(q *query) {
	if q.loose = nil; !q.grouped || q.tangled {
		return
	}
	byCell := p.groupedByCell(q)
	var found []*node
	p.eachGroupValue(q, func(n *node) {
		if p.column(n) != nil || p.linked(n) != nil {
			found = append(found, p.ownTraits(n).free...)
		}
	})
	for _, n := range found {
		c := p.column(n)
		switch {
		case q.from == nil || !q.from.holds(c.source) || p.find(q.keys(), n) >= 0 || slices.Contains(q.loose, n):
		case c.hidden != 0 && byCell && (c.source.belongs && !c.source.nullable || p.touches(c.source, new(p.traitsOf(q.group)))):
			q.group = append(q.group, n)
		default:
			q.loose = append(q.loose, n)
		}
	}
}

// group plans GROUP BY and HAVING. It returns what rewrites the expressions that come after them.
func (b *block) group(out *query, where []*node) func(*node) *node {
	q := b.q
	if q.grouped && b.exact && !q.tangled && b.groupedByCell(q) && b.whole.place.suits(new(b.traitsOf(q.group, q.aggregates))) &&
		b.within(q.from, new(b.traitsOf(q.group, q.aggregates))) && !b.traitsOf(q.group).set {
		// Each group is one cell's, so the cells make the groups whole.
		b.groups = true
		b.whole.query.group, b.whole.query.groupDistinct, out.groupDistinct = q.group, q.groupDistinct, false
		for _, n := range q.having {
			if b.canFilter(b.whole, n) {
				b.whole.query.having = append(b.whole.query.having, n)
			} else {
				out.where, b.exact = append(out.where, b.lift(n, b.rows(), false)), false
			}
		}
	}
	if b.chooseStages(); !q.grouped || b.groups {
		return b.liftWhole
	}
	aggregates := b.shareAggregates(where)
	keys := map[int]*node{}
	key := func(n *node) *node {
		if keys[b.ids.of(n)] == nil {
			keys[b.ids.of(n)] = b.liftWhole(n)
		}
		return keys[b.ids.of(n)]
	}
	out.group = append(mapKeys(q.group, key), mapAll(q.loose, key)...)
	groups := b.outer
	if rows := b.cellOf(q.from); rows != nil && b.groupedByCell(q) {
		groups = &cell{func() *node {
			value := rows.value()
			if b.find(out.group, value) < 0 {
				out.group = append(out.group, value)
			}
			return value
		}, true}
	}
	done := map[*node]*node{}
	var upper func(*node) *node
	upper = func(n *node) *node {
		switch id := b.ids.of(n); {
		case done[n] != nil:
		case keys[id] != nil:
			done[n] = keys[id]
		case aggregates[id] != nil:
			done[n] = aggregates[id]
		case b.isAggregate(n):
			done[n] = b.gatherAggregate(n, upper)
		case b.column(n) != nil:
			done[n] = b.gathered(n)
		default:
			done[n] = b.rewrite(n, groups, upper)
		}
		return done[n]
	}
	out.having = mapAll(q.having, upper)
	return upper
}

// gatherAggregate has the login cell compute an aggregate from its arguments.
func (b *block) gatherAggregate(n *node, upper func(*node) *node) *node {
	if n.GetFuncCall() == nil {
		return mapChildren(n, func(child *node) *node { return b.lift(child, b.rows(), false) })
	}
	call := shallow(n.GetFuncCall())
	filter := call.AggFilter
	argument := func(arg *node) *node {
		switch {
		case filter == nil || b.column(arg) != nil:
			return b.liftWhole(arg)
		case b.exact && b.canPush(b.whole, arg) && b.canPush(b.whole, filter):
			return b.liftWhole(sql("CASE WHEN $1 THEN $2 END", filter, arg))
		}
		return b.lift(arg, b.rows(), false)
	}
	if call.AggOrder = mapOrder(call.AggOrder, argument); call.AggWithinGroup {
		argument = upper
	}
	if call.Args = mapAll(call.Args, argument); filter != nil {
		call.AggFilter = b.liftWhole(filter)
	}
	return &node{Node: &ast.Node_FuncCall{FuncCall: call}}
}

// groupShares has each cell group its rows by all that it sends besides aggregates.
func (b *block) groupShares(u *unit) {
	for i, t := range u.query.targets {
		if !u.partial[i] {
			u.query.group = append(u.query.group, t.value)
		}
	}
	hasDistinct := slices.ContainsFunc(b.q.aggregates, func(n *node) bool { return n.GetFuncCall().AggDistinct })
	if u.query.group == nil && (b.q.group != nil || len(u.partial) == 0 || hasDistinct) {
		u.query.having = []*node{sql("pg_catalog.count(*) > 0")} // A cell with no rows has no share of any group.
	}
}
