package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// cte is a WITH query. It is bound once, and each use reads it as if it were written there.
type cte struct {
	raw   *ast.CommonTableExpr
	scope *scope
	query *query
	// recursion is set while the recursive term is being bound.
	recursion *source
	binding   bool
}

func (p *planner) with(with *ast.WithClause, outer *scope) *scope {
	all := &scope{parent: outer, ctes: map[string]*cte{}}
	for _, item := range with.GetCtes() {
		c := &cte{raw: item.GetCommonTableExpr(), scope: outer}
		if with.Recursive {
			c.scope, outer = all, all
		} else {
			outer = &scope{parent: outer, ctes: map[string]*cte{}}
		}
		outer.ctes[c.raw.Ctename] = c
	}
	return outer
}

// bindUnused binds the WITH queries that nothing has used, which may write or name hidden columns all the same.
func (p *planner) bindUnused(with *ast.WithClause, in *scope) {
	for left := len(with.GetCtes()); left > 0 && in != nil; in = in.parent {
		for _, item := range with.Ctes {
			if c := in.ctes[item.GetCommonTableExpr().Ctename]; c != nil && c.raw == item.GetCommonTableExpr() {
				p.bindCTE(c)
			}
		}
		if left--; with.Recursive {
			return
		}
	}
}

func (p *planner) useCTE(c *cte, alias string) *relation {
	if c.recursion != nil {
		return p.workTable(c, alias)
	}
	q := p.bindCTE(c)
	q.uses, q.once = q.uses+1, q.traits.volatile
	s := p.subquery(q, alias)
	p.keepOnLogin(s)
	return p.queryRelation(s, alias, c.raw.Aliascolnames)
}

func (p *planner) bindCTE(c *cte) *query {
	s := c.raw.Ctequery.GetSelectStmt()
	switch {
	case c.query != nil:
		return c.query
	case c.binding:
		p.lost(c.raw.Location, "this recursion")
		return &query{}
	}
	switch c.binding = true; {
	case s == nil:
		c.query = p.bindWrite(c.raw.Ctequery, c.scope)
	case c.scope != nil && c.scope.ctes[c.raw.Ctename] == c && s.Op == ast.SetOperation_SETOP_UNION && refersTo(s.Rarg, c.raw.Ctename):
		c.query = p.bindRecursion(c, s)
	default:
		c.query = p.bind(s, c.scope)
		c.query.fenced = c.query.fenced || c.raw.Ctematerialized == ast.CTEMaterialize_CTEMaterializeAlways
	}
	return c.query
}

func refersTo(s *ast.SelectStmt, name string) bool {
	var found Statement
	found.survey(s, nil, 0)
	return slices.Contains(found.Names.Tables, Name{Name: name})
}

// bindRecursion returns a query that reads a recursion. In one that reads tables, each row carries its cell from one round to the next.
func (p *planner) bindRecursion(c *cte, s *ast.SelectStmt) *query {
	outer := p.with(s.WithClause, c.scope)
	defer p.bindUnused(s.WithClause, outer)
	r := p.newSource(recursionSource, c.raw.Ctename)
	r.cte, r.query = c.raw, &query{left: p.bind(s.Larg, outer)}
	r.raw = p.newColumn(column{source: r}) // What needs this column cannot leave the recursion.
	c.recursion = r
	step := p.bind(s.Rarg, outer)
	c.recursion = nil
	if r.work == nil || step.visible != r.query.left.visible {
		p.lost(c.raw.Location, "this recursion")
		return r.query.left
	}
	r.query = &query{op: s.Op, all: s.All, left: r.query.left, right: step, visible: step.visible, targets: make([]target, step.visible)}
	if step.left == nil && step.from != nil && step.from.holds(r.work) && step.from.isTable && !r.work.belongs {
		r.work.belongs = true
		p.settle(step.from)
		p.classify(step)
	}
	p.classifyLeaf(r)

	q := &query{location: c.raw.Location}
	all := p.recursionRelation(r, r, "")
	for _, name := range []string{r.cte.SearchClause.GetSearchSeqColumn(), r.cte.CycleClause.GetCycleMarkColumn(), r.cte.CycleClause.GetCyclePathColumn()} {
		if name != "" {
			all.fields = append(all.fields, field{name, p.newColumn(column{source: r, name: name})})
		}
	}
	p.answerHidden(r)
	p.selectAll(&scope{query: q}, all)
	q.visible, q.distinct = len(q.targets), !s.All && r.belongs
	p.classify(q)
	return q
}

func (p *planner) recursionRelation(r, s *source, alias string) *relation {
	relation, seed := &relation{name: alias, source: s}, r.query.left
	for i, t := range seed.targets[:seed.visible] {
		relation.fields = append(relation.fields, field{t.name, p.newColumn(column{source: s, name: position(i)})})
	}
	return relation.renamed(r.cte.Aliascolnames)
}

func (p *planner) workTable(c *cte, alias string) *relation {
	r, s := c.recursion, p.newSource(workSource, alias)
	seed := r.query.left
	r.work, s.recursion = s, r
	s.class = class{place: global, belongs: seed.belongs, always: seed.always, isTable: seed.isTable, traits: traits{free: []*node{r.raw}}}
	if seed.place == anchored {
		s.place, s.traits.own = anchored, true
	}
	return p.recursionRelation(r, s, alias)
}

func (p *planner) classifyRecursion(r *source) {
	seed, step := r.query.left, r.query.right
	r.traits.add(&seed.traits)
	r.traits.add(&step.traits)
	p.enclose(&r.traits, r)
	r.belongs = r.work.belongs && step.belongs
	r.always, r.isTable = r.belongs && seed.always, r.belongs && seed.isTable
	switch {
	case seed.place == anchored && step.place == anchored:
		r.place = anchored
	case r.traits.reads():
		r.place = global
	}
}

// recursionHidden gives a recursion, and its work table, a hidden column.
func (p *planner) recursionHidden(s *source, kind hidden) {
	r := s
	if s.kind == workSource {
		r = s.recursion
	}
	body := r.query
	if r.hidden[kind] == nil {
		c := column{source: r, name: position(p.queryHidden(body.left, kind)), typ: kind.typ()}
		if body.left.always {
			c.hidden = kind
		}
		r.setHidden(kind, p.newColumn(c))
		c.source = r.work
		r.work.setHidden(kind, p.newColumn(c))
		r.asked = append(r.asked, kind)
	}
	p.answerHidden(r)
}

// answerHidden adds the hidden columns that have been asked of a recursion. Its recursive term can ask before it has been bound.
func (p *planner) answerHidden(r *source) {
	for r.query.right != nil && len(r.asked) > 0 {
		kind := r.asked[0]
		r.asked = r.asked[1:]
		p.queryHidden(r.query, kind)
	}
}
