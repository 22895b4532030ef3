package planner

import (
	"cmp"
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// bind resolves a SELECT. It takes the statement to be valid, and goes on past what is not, which PostgreSQL then reports.
func (p *planner) bind(s *ast.SelectStmt, outer *scope) *query {
	// A chain of WITH queries is deep only once each is put where it is used.
	if p.depth++; p.depth > MaxDepth {
		panic(failure{errTooDeep()})
	}
	defer func() { p.depth-- }()
	outer = p.with(s.WithClause, outer)
	defer p.bindUnused(s.WithClause, outer)

	q := &query{location: -1}
	in := &scope{parent: outer, query: q}
	switch {
	case s.Larg != nil:
		set := p.setOperation(s, p.bind(s.Larg, outer), p.bind(s.Rarg, outer))
		if s.SortClause == nil && s.LimitCount == nil && s.LimitOffset == nil {
			return set
		}
		p.selectAll(in, p.queryRelation(p.subquery(set, "u"), "", nil))
	case s.ValuesLists != nil:
		p.selectAll(in, p.bindValues(s.ValuesLists, in))
	default:
		p.bindFrom(s.FromClause, in)
		p.bindWindows(s.WindowClause, in)
		q.where = conjuncts(p.expression(s.WhereClause, in))
		p.bindTargets(s.TargetList, in)
		q.group, q.groupDistinct = mapKeys(flatten(s.GroupClause), func(n *node) *node { return p.groupKey(n, in) }), s.GroupDistinct
		q.having = conjuncts(p.expression(s.HavingClause, in))
	}
	q.visible = len(q.targets)
	q.order = mapOrder(s.SortClause, func(n *node) *node { return p.sortKey(n, in) })
	if q.distinct = len(s.DistinctClause) == 1 && s.DistinctClause[0].GetNode() == nil; !q.distinct {
		q.distinctOn = mapAll(s.DistinctClause, func(n *node) *node { return p.sortKey(n, in) })
	}
	if q.distinct {
		reliesOnNames(q.starred)
	}
	if q.ties = s.LimitOption == ast.LimitOption_LIMIT_OPTION_WITH_TIES; !s.LimitCount.GetAConst().GetIsnull() {
		q.limit = p.expression(s.LimitCount, in)
	}
	if zero := s.LimitOffset.GetAConst().GetIval(); zero == nil || zero.Ival != 0 {
		q.offset = p.expression(s.LimitOffset, in)
	} else {
		q.fenced = true
	}
	q.grouped = q.grouped || q.group != nil || q.having != nil
	p.inheritOrder(q)
	p.classify(q)
	return q
}

func (p *planner) setOperation(s *ast.SelectStmt, left, right *query) *query {
	q := &query{op: s.Op, all: s.All, left: left, right: right, visible: left.visible, location: left.location}
	if left.visible != right.visible {
		p.lost(-1, "a set operation")
		return left
	}
	reliesOnOrder(slices.Concat(left.starred, right.starred))
	for _, t := range left.targets {
		q.targets = append(q.targets, target{name: t.name})
	}
	p.classify(q)
	return q
}

// selectAll makes a query return a relation's columns.
func (p *planner) selectAll(in *scope, r *relation) {
	q := in.query
	q.from, in.namespace = r.source, r.namespace()
	for _, f := range r.fields {
		q.targets = append(q.targets, target(f))
	}
	q.starred = starredIn(r.source)
}

func (r *relation) namespace() namespace {
	return namespace{[]*relation{r}, r.fields, []*source{r.source}}
}

// starredIn returns the tables whose columns a * of a source writes out.
func starredIn(from *source) (tables []*source) {
	var inQuery func(*query)
	inQuery = func(q *query) {
		if q.left != nil {
			inQuery(q.left)
			inQuery(q.right)
		}
		for _, table := range q.starred {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	for _, s := range from.leaves() {
		switch s.kind {
		case tableSource:
			tables = append(tables, s)
		case querySource:
			inQuery(s.query)
		}
	}
	return tables
}

func (p *planner) bindTargets(list []*node, in *scope) {
	q := in.query
	for _, item := range list {
		t := item.GetResTarget()
		if q.location < 0 {
			q.location = t.Location
		}
		fields, from, isStar := p.expandStar(t.Val, in)
		if !isStar {
			fields = []field{{cmp.Or(t.Name, columnName(t.Val)), p.expression(t.Val, in)}}
		}
		for _, f := range fields {
			p.spend()
			q.targets = append(q.targets, target(f))
		}
		q.starred = append(q.starred, starredIn(from)...)
	}
}

// expandStar returns the columns of *, t.* or (value).*, and their source.
func (p *planner) expandStar(n *node, in *scope) (fields []field, from *source, ok bool) {
	ref := n.GetColumnRef()
	if of := n.GetAIndirection(); isStar(of.GetIndirection()) {
		if ref = p.rowReference(of, in); ref == nil {
			return p.expandValue(n, in), nil, true
		}
	}
	switch {
	case !isStar(ref.GetFields()):
		return nil, nil, false
	case len(ref.Fields) == 1:
		return in.fields, in.query.from, true
	}
	r := p.relation(in, ref, ref.Fields[:len(ref.Fields)-1])
	if r == nil {
		return []field{{value: p.lost(ref.Location, "a *")}}, nil, true
	}
	return r.fields, r.source, true
}

// rowReference returns t.name for (t).name, if t is a relation.
func (p *planner) rowReference(of *ast.A_Indirection, in *scope) *ast.ColumnRef {
	ref := of.Arg.GetColumnRef()
	if len(ref.GetFields()) != 1 || len(of.Indirection) != 1 || of.Indirection[0].GetAIndices() != nil || isHiddenName(of.Indirection[0]) || p.bareColumn(in, ref) != nil {
		return nil
	}
	return &ast.ColumnRef{Fields: []*node{ref.Fields[0], of.Indirection[0]}, Location: ref.Location}
}

func (p *planner) expandValue(n *node, in *scope) (fields []field) {
	p.plan.Fleeting = true
	all := mapChildren(n, func(child *node) *node { return p.expression(child, in) })
	columns, err := p.describeValues(all)
	if err != nil {
		return []field{{value: p.lost(-1, "a .*")}}
	}
	for _, c := range columns {
		one := shallow(all.GetAIndirection())
		one.Indirection = slices.Concat(one.Indirection[:len(one.Indirection)-1], names(c.Name))
		fields = append(fields, field{c.Name, &node{Node: &ast.Node_AIndirection{AIndirection: one}}})
	}
	return fields
}

// flatten reads GROUP BY (a, b) as GROUP BY a, b.
func flatten(group []*node) (keys []*node) {
	for _, n := range group {
		if row := n.GetRowExpr(); row.GetRowFormat() == ast.CoercionForm_COERCE_IMPLICIT_CAST {
			keys = append(keys, flatten(row.Args)...)
		} else {
			keys = append(keys, n)
		}
	}
	return keys
}

// groupKey resolves an item of GROUP BY, where a column of FROM comes before one of the result.
func (p *planner) groupKey(n *node, in *scope) *node {
	if ref := n.GetColumnRef(); len(ref.GetFields()) == 1 {
		if value := p.lookUp(in.fields, in.roots, nameOf(ref.Fields).Name, ref); value != nil {
			return value
		}
	}
	return p.sortKey(n, in)
}

// sortKey resolves an item of ORDER BY or DISTINCT ON: a column of the result by its name or position, or else an expression.
func (p *planner) sortKey(n *node, in *scope) *node {
	targets := in.query.targets
	if ref := n.GetColumnRef(); len(ref.GetFields()) == 1 {
		if i := slices.IndexFunc(targets, func(t target) bool { return t.name == nameOf(ref.Fields).Name }); i >= 0 {
			return targets[i].value
		}
	}
	if at := n.GetAConst().GetIval(); at != nil && at.Ival >= 1 && int(at.Ival) <= len(targets) {
		return targets[at.Ival-1].value
	}
	value := p.expression(n, in)
	if i := p.find(in.query.values(), value); i >= 0 {
		return targets[i].value
	}
	return value
}

// inheritOrder keeps the order of a sorted subquery that is all of a query's FROM, as PostgreSQL does and as wrappers expect.
func (p *planner) inheritOrder(q *query) {
	if q.from == nil || q.from.kind != querySource {
		return
	}
	inner := q.from.query
	reorders := q.grouped || q.windows != nil || q.distinct || q.distinctOn != nil
	if inner.order == nil || !inner.pushable() || q.order != nil && !reorders {
		return
	}
	order := mapOrder(inner.order, func(n *node) *node { return p.output(q.from, p.extra(inner, n)) })
	if reorders {
		q.feed = order
	} else {
		q.order = order
	}
}
