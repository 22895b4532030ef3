package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
)

// Each use of a WITH query is planned as if the query were written there, but a volatile one must run only once.
// So it stays a WITH query in the SQL that has it. If two parts of a plan have it, the next attempt gathers its rows for both.

var errRepeated = grid.Faultf(grid.CodeUnsupported, "a volatile WITH query would run more than once, and give other rows each time").
	WithHint("Use it only once, or have it only filter and join tables. If a function of yours makes it volatile, declare that STABLE if it is.")

// computeOnce keeps volatile rows that come from no table on the login cell, since each cell would make others.
func (p *planner) computeOnce(t *traits) {
	if p.isComputedOnce(t) && !t.own && !t.bound && !t.local {
		t.all = true
	}
}

func (p *planner) isComputedOnce(t *traits) bool {
	return t.volatile && len(t.free) == 0 && !p.OneCell && !p.statement.Writes
}

// keepOnLogin has a use of a volatile WITH query read its rows on the login cell, if the cells cannot be left to compute them.
func (p *planner) keepOnLogin(s *source) {
	if t := &s.query.traits; p.gatherWith && p.isComputedOnce(t) && t.reads() {
		s.place, s.traits.all = global, true
	}
}

// evaluate notes that a part of the plan computes a WITH query.
func (p *planner) evaluate(q *query) {
	if q.once && p.evaluated[q] {
		panic(failure{errRepeated})
	}
	p.evaluated[q] = true
}

// forCells writes the SQL of a step.
func (e *emitter) forCells(q *query, columns []Column) string {
	e.with = &ast.WithClause{}
	s := e.query(q, columns)
	if e.with.Ctes != nil {
		s.WithClause = e.with
	}
	return deparse(s)
}

// once writes a use of a volatile WITH query. One that needs an outer query's row stays where it is used.
func (e *emitter) once(s *source) *node {
	q := s.query
	if e.with != nil && len(q.traits.free) == 0 {
		if !slices.Contains(e.hoisted, q) {
			e.evaluate(q)
			body := e.query(q, nil) // Those that it uses come before it.
			e.hoisted = append(e.hoisted, q)
			e.with.Ctes = append(e.with.Ctes, materialized(onceName(len(e.hoisted)), body))
		}
		return rangeVar(onceName(slices.Index(e.hoisted, q)+1), s.alias, true)
	}
	if len(q.traits.free) > 0 && q.uses > 1 {
		panic(failure{errRepeated})
	}
	return subselect(readAll(&ast.WithClause{Ctes: []*node{materialized(onceName(0), e.query(q, nil))}}, onceName(0)), s.alias, s.lateral)
}

func onceName(number int) Name { return Name{Name: "narugn_once_" + itoa(number)} }

func materialized(name Name, body *ast.SelectStmt) *node {
	cte := &ast.CommonTableExpr{Ctename: name.Name, Ctematerialized: ast.CTEMaterialize_CTEMaterializeAlways, Ctequery: selectNode(body)}
	return &node{Node: &ast.Node_CommonTableExpr{CommonTableExpr: cte}}
}

// sharedInCell returns a query for one cell's rows of a volatile WITH query.
func (p *planner) sharedInCell(q *query, in *cell) *query {
	if q.place != anchored && (!q.always || !meansTheSameInCells(q)) {
		panic(failure{errRepeated}) // What it means in a cell is no part of what it means on the grid.
	}
	rows := p.newSource(tableSource, "w")
	rows.raw = rangeVar(Name{Name: p.share(q)}, rows.alias, true)
	read := &query{from: rows}
	for i := range q.targets {
		read.targets = append(read.targets, target{value: p.newColumn(column{source: rows, name: position(i)})})
	}
	tag := read.targets[p.queryHidden(q, ownerOf(q))].value
	read.where = []*node{sameCell(&cell{func() *node { return tag }, true}, in)}
	return read
}
