package planner

import (
	"cmp"
	"slices"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
)

// bindFrom joins a list of items to whatever the query's FROM already has.
func (p *planner) bindFrom(items []*node, in *scope) {
	q := in.query
	for _, item := range items {
		s, known := p.bindItem(item, in, in.namespace)
		if in.namespace = in.and(known); q.from != nil {
			s = newJoin(ast.JoinType_JOIN_INNER, q.from, s)
		}
		q.from = s
	}
	p.settle(q.from)
}

func newJoin(kind ast.JoinType, left, right *source) *source {
	s := &source{kind: joinSource, join: kind, left: left, right: right}
	left.parent, right.parent = s, s
	return s
}

// bindItem resolves an item of FROM. What is lateral in it sees the items before it.
func (p *planner) bindItem(item *node, in *scope, before namespace) (*source, namespace) {
	var r *relation
	switch v := item.Node.(type) {
	case *ast.Node_JoinExpr:
		return p.bindJoin(v.JoinExpr, in, before)
	case *ast.Node_RangeVar:
		r = p.bindTable(v.RangeVar, in)
	case *ast.Node_RangeTableSample:
		r = p.bindTable(v.RangeTableSample.Relation.GetRangeVar(), in)
		if s := r.source; s.kind == tableSource {
			sample := shallow(v.RangeTableSample)
			sample.Relation = s.raw
			s.raw = p.expression(&node{Node: &ast.Node_RangeTableSample{RangeTableSample: sample}}, in.seeing(before))
			p.classifyLeaf(s)
		}
	case *ast.Node_RangeSubselect:
		sub := v.RangeSubselect
		if !sub.Lateral {
			before = namespace{}
		}
		s := p.subquery(p.bind(sub.Subquery.GetSelectStmt(), in.seeing(before)), cmp.Or(sub.Alias.GetAliasname(), "t"))
		s.lateral = sub.Lateral
		r = p.queryRelation(s, sub.Alias.GetAliasname(), sub.Alias.GetColnames())
	default:
		r = p.bindFunction(item, in.seeing(before))
	}
	return r.source, r.namespace()
}

func (p *planner) subquery(q *query, name string) *source {
	s := p.newSource(querySource, name)
	s.query = q
	p.classifyLeaf(s)
	return s
}

func (p *planner) queryRelation(s *source, name string, renames []*node) *relation {
	r := &relation{name: name, source: s}
	for i, t := range s.query.targets[:s.query.visible] {
		r.fields = append(r.fields, field{t.name, p.output(s, i)})
	}
	return r.renamed(renames)
}

func (r *relation) renamed(renames []*node) *relation {
	if r.fields = slices.Clone(r.fields); len(renames) > 0 {
		reliesOnOrder(starredIn(r.source))
	}
	for i, name := range texts(renames[:min(len(renames), len(r.fields))]) {
		r.fields[i].name = name
	}
	return r
}

func (p *planner) bindTable(table *ast.RangeVar, in *scope) *relation {
	alias := cmp.Or(table.Alias.GetAliasname(), table.Relname)
	for level := in; level != nil && table.Schemaname == ""; level = level.parent {
		if c := level.ctes[table.Relname]; c != nil {
			return p.useCTE(c, alias).renamed(table.Alias.GetColnames())
		}
	}
	s := p.newSource(tableSource, alias)
	if s.name, s.everywhere = tableName(table); s.everywhere {
		p.edits[table.Location] = edit{kind: dropEdit, tokens: 2}
	}
	s.everywhere = (s.everywhere || p.GridJoins) && !p.OneCell
	s.raw = rangeVar(s.name, s.alias, table.Inh)
	p.classifyLeaf(s)
	r, found := &relation{name: alias, schema: s.name.Schema, source: s}, p.catalog.Tables[s.name]
	if found == nil {
		p.lost(table.Location, "the table "+s.name.String())
		found = &Table{}
	}
	p.readsCells = p.readsCells || !found.System
	for _, c := range found.Columns {
		s.columns = append(s.columns, p.newColumn(column{source: s, name: c.Name, typ: c.Type}))
		r.fields = append(r.fields, field{c.Name, s.columns[len(s.columns)-1]})
	}
	return r.renamed(table.Alias.GetColnames())
}

func rangeVar(name Name, alias string, inherit bool) *node {
	table := oliphant.MakeSimpleRangeVar(name.Name, -1)
	if table.Schemaname, table.Inh = name.Schema, inherit; alias != name.Name {
		table.Alias = &ast.Alias{Aliasname: alias}
	}
	return &node{Node: &ast.Node_RangeVar{RangeVar: table}}
}

func (p *planner) bindValues(rows []*node, in *scope) *relation {
	s := p.newSource(valuesSource, "v")
	s.raw = p.expression(oliphant.MakeListNode(rows), in)
	p.classifyLeaf(s)
	r := &relation{source: s}
	for i := range rows[0].GetList().Items {
		name := "column" + itoa(i+1)
		r.fields = append(r.fields, field{name, p.newColumn(column{source: s, name: name})})
	}
	return r
}

// bindFunction resolves a function in FROM, or XMLTABLE or JSON_TABLE. PostgreSQL says what columns it has.
func (p *planner) bindFunction(item *node, in *scope) *relation {
	item = p.expression(item, in)
	given := unwrap(item).(interface{ GetAlias() *ast.Alias }).GetAlias()
	name, users := given.GetAliasname(), false
	if from := item.GetRangeFunction(); from != nil {
		name = cmp.Or(name, columnName(from.Functions[0].GetList().Items[0]))
		users = slices.ContainsFunc(callsOf(from), func(call *ast.FuncCall) bool { return p.catalog.calleeOf(call).users })
	}
	s := p.newSource(functionSource, cmp.Or(name, "f"))
	s.raw = withAlias(item, &ast.Alias{Aliasname: s.alias, Colnames: given.GetColnames()})
	// A function of a row that meets every cell is computed once for that row.
	free := p.traits(item).free
	ofEveryCell := len(free) > 0 && !slices.ContainsFunc(free, func(n *node) bool { return !p.column(n).source.traits.all })
	s.users = users && !ofEveryCell
	s.everywhere = s.users && p.GridJoins && !p.OneCell
	p.readsCells, p.plan.Fleeting = p.readsCells || users, p.plan.Fleeting || users
	p.classifyLeaf(s)

	r := &relation{name: name, source: s}
	probe := *s
	probe.raw = p.aggregatesApart(s.raw)
	columns, err := p.describeIn(&query{from: &probe, targets: []target{{value: oliphant.MakeColumnRefNode(append(names(s.alias), oliphant.MakeAStarNode()), -1)}}}, free)
	if err != nil {
		p.lost(-1, "the function "+Quote(name))
	}
	var own []string
	for i, c := range columns {
		if own = append(own, c.Name); slices.Contains(own[:i], c.Name) {
			own[i] = "narugn_" + position(i)
			s.raw = withAlias(item, nil)
		}
		if c.Name == s.alias && len(columns) == 1 && given.GetColnames() == nil {
			c.Name = name
		}
		s.columns = append(s.columns, p.newColumn(column{source: s, name: own[i], typ: c.OID}))
		r.fields = append(r.fields, field{c.Name, s.columns[i]})
	}
	if unwrap(s.raw).(interface{ GetAlias() *ast.Alias }).GetAlias() == nil {
		s.raw = withAlias(item, &ast.Alias{Aliasname: s.alias, Colnames: names(own...)})
	}
	return r
}

// aggregatesApart puts each aggregate of an outer query in a subquery of its own, where it can be described without that query.
func (p *planner) aggregatesApart(n *node) *node {
	if !p.isAggregate(n) {
		return mapChildren(n, p.aggregatesApart)
	}
	apart := &query{targets: []target{{value: n}}}
	for _, free := range p.traits(n).free {
		if s := p.column(free).source; apart.from == nil {
			apart.from = s
		} else if !slices.Contains(apart.from.leaves(), s) {
			apart.from = &source{kind: joinSource, join: ast.JoinType_JOIN_INNER, left: apart.from, right: s}
		}
	}
	return p.link(&ast.SubLink{SubLinkType: ast.SubLinkType_EXPR_SUBLINK}, apart)
}

func withAlias(item *node, alias *ast.Alias) *node {
	switch v := item.Node.(type) {
	case *ast.Node_RangeTableFunc:
		from := shallow(v.RangeTableFunc)
		from.Alias = alias
		return &node{Node: &ast.Node_RangeTableFunc{RangeTableFunc: from}}
	case *ast.Node_JsonTable:
		from := shallow(v.JsonTable)
		from.Alias = alias
		return &node{Node: &ast.Node_JsonTable{JsonTable: from}}
	}
	from := shallow(item.GetRangeFunction())
	from.Alias = alias
	return &node{Node: &ast.Node_RangeFunction{RangeFunction: from}}
}

func (p *planner) bindJoin(join *ast.JoinExpr, in *scope, before namespace) (*source, namespace) {
	left, l := p.bindItem(join.Larg, in, before)
	right, r := p.bindItem(join.Rarg, in, before.and(l))
	s, known := newJoin(join.Jointype, left, right), l.and(r)
	using := texts(join.UsingClause)
	if join.IsNatural {
		reliesOnNames(starredIn(s))
	}
	for _, f := range l.fields {
		if join.IsNatural && fieldNamed(r.fields, f.name) != nil {
			using = append(using, f.name)
		}
	}
	s.on = conjuncts(p.expression(join.Quals, in.seeing(known)))
	var merged []field
	for _, name := range using {
		a, b := fieldNamed(l.fields, name), fieldNamed(r.fields, name)
		isReal := a != nil && b != nil
		if a == nil {
			a = p.usingHidden(left, name)
		}
		if b == nil {
			b = p.usingHidden(right, name)
		}
		s.on = append(s.on, sql("$1 = $2", a, b))
		value := p.merge(s, a, b)
		if isReal {
			merged = append(merged, field{name, value})
			known.fields = slices.DeleteFunc(known.fields, func(f field) bool { return f.name == name })
		} else if i := slices.IndexFunc(known.fields, func(f field) bool { return f.name == name }); i >= 0 {
			known.fields[i].value = value
		}
	}
	for side, padded := range map[*source]bool{left: s.padsLeft(), right: s.padsRight()} {
		for _, leaf := range side.leaves() {
			leaf.nullable = leaf.nullable || padded
		}
	}
	known.fields, known.roots = append(merged, known.fields...), []*source{s}
	if alias := join.JoinUsingAlias; alias != nil {
		known.relations = append(known.relations, &relation{name: alias.Aliasname, fields: merged, source: s})
	}
	if join.Alias != nil {
		known = (&relation{name: join.Alias.Aliasname, fields: known.fields, source: s}).renamed(join.Alias.Colnames).namespace()
	}
	return s, known
}

// usingHidden returns a side's hidden column for USING, which no plain database would accept.
func (p *planner) usingHidden(side *source, name string) *node {
	if kind := hiddenNamed(name); kind != 0 {
		if value := p.hiddenOf([]*source{side}, kind, -1); value != nil {
			p.edits[-1-int32(kind)] = edit{kind: usingEdit, hidden: kind}
			return value
		}
	}
	return p.lost(-1, "USING ("+Quote(name)+")")
}

// merge returns the one column that USING makes of two.
func (p *planner) merge(s *source, a, b *node) *node {
	if s.join == ast.JoinType_JOIN_FULL {
		return coalesce(a, b)
	}
	if s.join == ast.JoinType_JOIN_RIGHT {
		a, b = b, a
	}
	if x, y := p.column(a), p.column(b); x != nil && y != nil && x.typ != 0 && x.typ == y.typ {
		return a
	}
	// It has the type that the two have in common. Only an array's description tells a domain from its base type.
	common := sql("CASE WHEN true THEN $1 ELSE $2 END", a, b)
	if columns, err := p.describeValues(sql("ARRAY[$1]", a), sql("ARRAY[$1]", common)); err != nil || columns[0].OID == columns[1].OID {
		return a
	}
	return common
}
