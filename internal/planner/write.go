package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
)

// PlainWrite reports whether a write needs no plan: it means the same in each cell, whatever the catalogs say.
func (s *Statement) PlainWrite() bool {
	return !s.Names.Special && !s.Names.nested && !s.Names.now
}

// planWrite plans a statement that runs whole in each cell. Its text stays, but for hidden columns and the time.
func (p *planner) planWrite() {
	root := p.statement.Node
	if create := root.GetCreateTableAsStmt(); create != nil {
		root = create.Query
	}
	var q *query
	if s := root.GetSelectStmt(); s != nil {
		q = p.bind(s, nil)
	} else {
		q = p.bindWrite(root, nil)
	}
	p.validate()
	parts := p.writes
	if !slices.Contains(parts, q) {
		parts = append(parts, q)
	}
	if !p.OneCell && slices.ContainsFunc(p.sources, func(s *source) bool { return s.everywhere }) {
		panic(failure{ErrWriteAcrossCells()})
	}
	for location, e := range p.edits {
		if c := p.column(e.value); e.kind == usingEdit || e.qualified && c != nil && (!c.direct || c.source.nullable) {
			panic(failure{p.refusal(max(location, -1), "a write can use a hidden column only for the row's own cell").WithHint("Write it with no table's name, and not in USING.")})
		}
	}
	var filters []*node
	for _, part := range parts {
		if !p.OneCell {
			p.refuse(part, true)
		}
		filters = append(filters, p.cellFilter(part))
	}
	p.plan.Combines = root.GetSelectStmt() != nil && p.statement.Yields && (q.place == global || q.order != nil)
	p.plan.Verbatim = len(p.edits) == 0
	text := p.splice(func(param int) string {
		p.plan.Hidden = p.plan.Hidden || param != NowParam
		return "$" + itoa(p.userParams()+1+param)
	})
	p.plan.Written = text
	p.plan.Steps = []*Step{{SQL: text.SQL, Filter: p.filterSQL(combineFilters(ast.BoolExprType_OR_EXPR, filters...))}}
}

// bindWrite returns the query that a write computes. Its visible columns are those of RETURNING.
func (p *planner) bindWrite(n *node, outer *scope) *query {
	write, ok := unwrap(n).(interface {
		GetRelation() *ast.RangeVar
		GetWithClause() *ast.WithClause
		GetReturningClause() *ast.ReturningClause
	})
	if !ok {
		return &query{}
	}
	outer = p.with(write.GetWithClause(), outer)
	defer p.bindUnused(write.GetWithClause(), outer)
	q := &query{location: write.GetRelation().Location}
	in := &scope{parent: outer, query: q}
	table := p.bindTable(write.GetRelation(), nil)
	q.from, in.namespace = table.source, table.namespace()
	alias := func(name string) {
		in.relations = append(in.relations, &relation{name: name, fields: table.fields, source: table.source})
	}
	var others []*node
	switch s := write.(type) {
	case *ast.UpdateStmt:
		p.bindFrom(s.FromClause, in)
		q.where, others = conjuncts(p.expression(s.WhereClause, in)), s.TargetList
	case *ast.DeleteStmt:
		p.bindFrom(s.UsingClause, in)
		q.where = conjuncts(p.expression(s.WhereClause, in))
	case *ast.MergeStmt:
		p.bindFrom([]*node{s.SourceRelation}, in)
		others = append([]*node{s.JoinCondition}, s.MergeWhenClauses...)
		if slices.ContainsFunc(s.MergeWhenClauses, func(n *node) bool {
			return n.GetMergeWhenClause().MatchKind == ast.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE
		}) {
			q.from.join = ast.JoinType_JOIN_LEFT // It also changes the cells where its source has no rows.
		}
	case *ast.InsertStmt:
		if rows := s.SelectStmt.GetSelectStmt(); rows != nil {
			q.from = newJoin(ast.JoinType_JOIN_INNER, q.from, p.subquery(p.bind(rows, outer), "t"))
			p.settle(q.from)
		}
		if conflict := s.OnConflictClause; conflict != nil {
			alias("excluded")
			others = append(slices.Clone(conflict.TargetList), conflict.WhereClause)
		}
	}
	alias("old")
	alias("new")
	p.bindTargets(write.GetReturningClause().GetExprs(), in)
	q.visible = len(q.targets)
	q.targets = append(q.targets, target{value: p.expression(oliphant.MakeListNode(others), in)})
	p.classify(q)
	p.writes = append(p.writes, q)
	return q
}

// ErrWriteAcrossCells refuses a write whose tables would meet the rows of every cell.
func ErrWriteAcrossCells() error {
	return grid.Faultf(grid.CodeUnsupported, "a write runs whole in each cell, so it cannot use all_cells or narugn.joins = 'grid'").
		WithHint("Query the other cells' rows first and pass them as parameters, or SET narugn.joins = 'cell'.")
}
