package planner

import (
	"cmp"
	"math"
	"slices"
)

// reduce has each cell apply DISTINCT and LIMIT to its own rows first, which leaves all that the same clauses can choose on the login cell.
func (b *block) reduce(out *query) {
	q, u := b.q, b.whole
	if !b.exact || q.grouped && !b.groups || q.windows != nil && !b.windows || q.feed != nil && !b.groups || b.traitsOf(q.upper()).set && !b.sets {
		return
	}
	// inCell returns the cells' expression for a gathered column, or nil for a constant.
	ok := true
	inCell := func(n *node, ordered bool) *node {
		c := b.column(cmp.Or(b.bare[n], n))
		if c == nil || c.source != u.rows {
			ok = ok && !b.hasLinks(n) && b.traits(n).inert()
			return nil
		}
		if ordered {
			u.ordered = append(u.ordered, c.index)
		}
		return u.query.targets[c.index].value
	}
	var order, distinctOn []*node
	if q.limit != nil || q.distinctOn != nil {
		for _, item := range out.order {
			if key := inCell(item.GetSortBy().Node, true); key != nil {
				order = append(order, resorted(item, key))
			}
		}
	}
	for _, n := range out.distinctOn {
		distinctOn = append(distinctOn, inCell(n, false))
	}
	for _, t := range out.targets {
		if q.distinct {
			inCell(t.value, false)
		}
	}
	if !ok || slices.Contains(distinctOn, nil) {
		return
	}
	if u.query.distinct, u.query.distinctOn = q.distinct, distinctOn; distinctOn != nil {
		u.query.order = order
	}
	if bounds := b.traitsOf(q.bounds()); q.limit != nil && bounds.inert() && !bounds.sublink && (order != nil || !q.ties) {
		u.query.order, u.query.limit, u.query.ties = order, rowsWanted(q), q.ties
	}
}

// hasLinks reports whether an expression has a subquery, without asking for its traits, which one that has been split lacks.
func (p *planner) hasLinks(n *node) bool {
	found := n.GetSubLink() != nil
	eachChild(n, func(child *node) { found = found || p.hasLinks(child) })
	return found
}

// rowsWanted adds a query's OFFSET to its LIMIT.
func rowsWanted(q *query) *node {
	if q.offset == nil {
		return q.limit
	}
	limit, offset := q.limit.GetAConst().GetIval(), q.offset.GetAConst().GetIval()
	if limit != nil && offset != nil && min(limit.Ival, offset.Ival) >= 0 && limit.Ival <= math.MaxInt32-offset.Ival {
		return integer(int(limit.Ival + offset.Ival))
	}
	// A NULL limit is none, which LEAST passes over.
	return sql("LEAST($1::pg_catalog.int8::pg_catalog.numeric + GREATEST($2::pg_catalog.int8, 0), 9223372036854775807)::pg_catalog.int8", q.limit, q.offset)
}
