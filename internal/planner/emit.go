package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
)

// emitter turns queries back into syntax trees.
type emitter struct {
	*planner
	// sketch, if set, has it write SQL that is only to be described, and collects the parameters which that uses.
	sketch map[int32]bool
	// inline leaves the subqueries that are values of the whole grid where they stand.
	inline bool
	tables []*source // those that it has written
	// with, if set, takes the volatile WITH queries, which are hoisted.
	with    *ast.WithClause
	hoisted []*query
}

func (p *planner) emitter() *emitter { return &emitter{planner: p} }

func selectNode(s *ast.SelectStmt) *node { return &node{Node: &ast.Node_SelectStmt{SelectStmt: s}} }

func newSelect() *ast.SelectStmt {
	return &ast.SelectStmt{Op: ast.SetOperation_SETOP_NONE, LimitOption: ast.LimitOption_LIMIT_OPTION_DEFAULT}
}

// deparse writes a statement, and reads it back: the library is young, and SQL that means something else must never run.
func deparse(s *ast.SelectStmt) string {
	tree := selectNode(s)
	text, err := oliphant.Deparse(&ast.ParseResult{Stmts: []*ast.RawStmt{{Stmt: tree}}})
	if err == nil {
		var ids identities
		if again, err := oliphant.Parse(text); err == nil && len(again.Stmts) == 1 && ids.of(again.Stmts[0].Stmt) == ids.of(tree) {
			return text
		}
	}
	panic(failure{grid.Faultf(grid.CodeUnsupported, "the grid cannot rewrite the statement exactly").
		WithDetail("It would run: %.2000s", text).WithHint("Put its unusual parts in a view, or use query.")})
}

// query writes a query, whose columns are named as given or else by position.
func (e *emitter) query(q *query, columns []Column) *ast.SelectStmt {
	e.spend()
	s := newSelect()
	if q.left != nil {
		s.Op, s.All, s.Larg, s.Rarg = q.op, q.all, e.query(q.left, columns), e.query(q.right, nil)
		return s
	}
	for i, t := range q.targets {
		name := position(i)
		if i < len(columns) {
			name = columns[i].Name
		} else if q.named {
			name = t.name
		} else if isStar(t.value.GetColumnRef().GetFields()) || isStar(t.value.GetAIndirection().GetIndirection()) {
			name = ""
		}
		s.TargetList = append(s.TargetList, oliphant.MakeResTargetNodeWithNameAndVal(name, e.expression(t.value), -1))
	}
	values := q.values()
	key := func(n *node) *node {
		if i := e.find(values, n); i >= 0 {
			return integer(i + 1)
		}
		if n.GetAConst() != nil {
			return coalesce(n) // Bare, it would be a position.
		}
		return e.expression(n)
	}
	s.FromClause = e.from(q.from)
	s.WhereClause, s.HavingClause = e.expression(and(q.where)), e.expression(and(q.having))
	s.GroupClause, s.GroupDistinct = mapKeys(q.group, key), q.groupDistinct
	s.SortClause, s.DistinctClause = mapOrder(q.order, key), mapAll(q.distinctOn, key)
	if q.distinct {
		s.DistinctClause = []*node{{}}
	}
	s.LimitCount, s.LimitOffset = e.expression(q.limit), e.expression(q.offset)
	if q.fenced && !q.isLimited() {
		s.LimitOffset = integer(0)
	}
	if q.ties {
		s.LimitOption = ast.LimitOption_LIMIT_OPTION_WITH_TIES
	} else if q.fenced || q.isLimited() {
		s.LimitOption = ast.LimitOption_LIMIT_OPTION_COUNT
	}
	return s
}

// from writes the outermost cross joins as a list, which PostgreSQL is free to reorder however long it is.
func (e *emitter) from(s *source) []*node {
	switch {
	case s == nil:
		return nil
	case s.kind == joinSource && s.join == ast.JoinType_JOIN_INNER && s.on == nil:
		return append(e.from(s.left), e.source(s.right))
	}
	return []*node{e.source(s)}
}

func subselect(s *ast.SelectStmt, alias string, lateral bool) *node {
	return &node{Node: &ast.Node_RangeSubselect{RangeSubselect: &ast.RangeSubselect{Lateral: lateral, Subquery: selectNode(s), Alias: &ast.Alias{Aliasname: alias}}}}
}

func (e *emitter) source(s *source) *node {
	item := e.bareSource(s)
	if !s.nullable || s.hiddenAlias == "" {
		return item
	}
	// Joined to the table, its hidden columns are NULL wherever its own are.
	row := newSelect()
	for i, name := range HiddenColumns {
		if c := e.column(s.hidden[hidden(i+1)]); c != nil && c.direct {
			row.TargetList = append(row.TargetList, oliphant.MakeResTargetNodeWithNameAndVal(name, e.param(c.hidden), -1))
		}
	}
	return oliphant.MakeJoinExprNode(ast.JoinType_JOIN_INNER, item, subselect(row, s.hiddenAlias, false), nil)
}

func (e *emitter) bareSource(s *source) *node {
	switch lateral := s.lateral || e.sketch != nil; s.kind {
	case joinSource:
		on := e.expression(and(s.on))
		if on == nil && s.join != ast.JoinType_JOIN_INNER {
			on = sql("true")
		}
		return oliphant.MakeJoinExprNode(s.join, e.source(s.left), e.source(s.right), on)
	case querySource:
		if s.query.once && e.sketch == nil {
			return e.once(s)
		}
		return subselect(e.query(s.query, nil), s.alias, lateral)
	case valuesSource:
		rows := newSelect()
		rows.ValuesLists = e.expression(s.raw).GetList().Items
		return subselect(rows, s.alias, lateral)
	case recursionSource:
		return subselect(e.recursion(s), s.alias, lateral)
	case workSource:
		if e.sketch != nil && s.recursion.query.right == nil {
			return subselect(e.query(s.recursion.query.left, nil), s.alias, true)
		}
		return rangeVar(workName(s.recursion), s.alias, true)
	}
	e.tables = append(e.tables, s)
	return e.expression(s.raw)
}

func workName(recursion *source) Name { return Name{Name: "narugn_" + recursion.alias} }

func (e *emitter) recursion(r *source) *ast.SelectStmt {
	// SEARCH and CYCLE name the columns as the user did.
	given := texts(r.cte.Aliascolnames)
	for _, t := range r.query.left.targets[min(len(given), r.query.visible):r.query.visible] {
		given = append(given, t.name)
	}
	byPosition := func(n *node) *node { return names(position(slices.Index(given, n.GetString_().GetSval())))[0] }
	cte := &ast.CommonTableExpr{Ctename: workName(r).Name, Ctematerialized: ast.CTEMaterialize_CTEMaterializeDefault, Ctequery: selectNode(e.query(r.query, nil))}
	if search := r.cte.SearchClause; search != nil {
		cte.SearchClause = shallow(search)
		cte.SearchClause.SearchColList = mapAll(search.SearchColList, byPosition)
	}
	if cycle := r.cte.CycleClause; cycle != nil {
		cte.CycleClause = shallow(cycle)
		cte.CycleClause.CycleColList = mapAll(cycle.CycleColList, byPosition)
	}
	return readAll(&ast.WithClause{Recursive: true, Ctes: []*node{{Node: &ast.Node_CommonTableExpr{CommonTableExpr: cte}}}}, workName(r))
}

// readAll returns WITH … SELECT * FROM name.
func readAll(with *ast.WithClause, name Name) *ast.SelectStmt {
	s := newSelect()
	s.WithClause = with
	s.TargetList = []*node{oliphant.MakeResTargetNodeWithVal(oliphant.MakeColumnRefNode([]*node{oliphant.MakeAStarNode()}, -1), -1)}
	s.FromClause = []*node{rangeVar(name, name.Name, true)}
	return s
}

func (e *emitter) expression(n *node) *node {
	e.spend()
	switch v := n.GetNode().(type) {
	case *ast.Node_Var:
		return e.reference(e.column(n))
	case *ast.Node_ParamRef:
		if at := int(v.ParamRef.Number) - 1; e.sketch != nil {
			e.sketch[v.ParamRef.Number] = true
		} else if at < len(e.plan.Params) && !e.plan.Params[at].BuiltIn() {
			return fill(parseExpression("$1::"+e.plan.Params[at].SQL), n)
		}
	case *ast.Node_SubLink:
		if e.sketch == nil && !e.inline && e.isValue(n) {
			return e.value(n)
		}
		link := shallow(v.SubLink)
		link.SubLinkId, link.Testexpr, link.Subselect = 0, e.expression(link.Testexpr), selectNode(e.query(e.linked(n), nil))
		return &node{Node: &ast.Node_SubLink{SubLink: link}}
	}
	return mapChildren(n, e.expression)
}

func (e *emitter) reference(c *column) *node {
	switch {
	case c.wholeRow:
		// A column of the alias's name would win over the bare alias, and a bare t.* would be written out.
		return coalesce(oliphant.MakeColumnRefNode(append(names(c.source.alias), oliphant.MakeAStarNode()), -1))
	case c.direct && c.source.nullable:
		return oliphant.MakeColumnRefNode(names(c.source.hiddenAlias, c.name), -1)
	case c.direct:
		return e.param(c.hidden)
	}
	return oliphant.MakeColumnRefNode(names(c.source.alias, c.name), -1)
}
