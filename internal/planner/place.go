package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// place says where rows can be computed.
type place uint8

const (
	// constant rows come from no table, so any database can compute them.
	constant place = iota
	// anchored rows are the union of what each cell computes, and belong to that cell.
	anchored
	// spread rows are such a union too, but meet the rows of every cell.
	spread
	// global rows need those of several cells.
	global
)

func (c *class) pushable() bool { return c.place == anchored || c.place == spread }

// suits reports whether a cell that computes rows in this place can also compute something for them.
func (at place) suits(t *traits) bool { return !t.all && (at == anchored || !t.own) }

// classify works out a query's class, once its parts have theirs.
func (p *planner) classify(q *query) {
	q.class = class{}
	if q.left != nil {
		p.classifySet(q)
		return
	}
	own := p.traitsOf(q.upper(), q.where, q.group, q.bounds())
	q.traits.add(&own)
	if q.from != nil {
		q.traits.add(&q.from.traits)
	}
	p.enclose(&q.traits, q.from)
	p.findLoose(q)
	if p.computeOnce(&q.traits); q.traits.reads() {
		q.place = global
	}
	if q.from == nil {
		return
	}
	windows, distinct := p.windowsByCell(q), p.distinctByCell(q)
	simple := !q.grouped && !q.isLimited() && q.windows == nil && !q.distinct && q.distinctOn == nil
	if q.grouped {
		q.belongs = q.from.belongs && p.groupedByCell(q) && (distinct || !q.distinct)
	} else {
		q.belongs = q.from.belongs && windows && distinct && !q.isLimited()
	}
	q.always, q.isTable = q.belongs && q.from.always, simple && q.from.isTable
	if q.from.pushable() && q.from.place.suits(&own) && windows && distinct && !q.isLimited() && (!q.grouped || p.groupedByCell(q)) {
		q.place = q.from.place
	}
}

func (p *planner) classifySet(q *query) {
	l, r := q.left, q.right
	q.traits.add(&l.traits)
	if q.traits.add(&r.traits); q.traits.reads() {
		q.place = global
	}
	if q.op != ast.SetOperation_SETOP_UNION || !q.all {
		return
	}
	q.belongs, q.always, q.isTable = l.belongs || r.belongs, l.always && r.always, l.isTable && r.isTable
	if l.pushable() && l.place == r.place {
		q.place = l.place
	}
}

func (p *planner) anyIsCell(q *query, list []*node) bool {
	return slices.ContainsFunc(list, func(n *node) bool {
		kind := p.rowsHidden(q, n)
		return kind == hiddenCell || kind == hiddenDatabase && !p.Namesakes
	})
}

func (p *planner) groupedByCell(q *query) bool { return p.anyIsCell(q, q.group) }

func (p *planner) windowsByCell(q *query) bool {
	return !slices.ContainsFunc(q.windows, func(w *ast.WindowDef) bool { return !p.anyIsCell(q, w.PartitionClause) })
}

func (p *planner) distinctByCell(q *query) bool {
	if q.distinct {
		return p.anyIsCell(q, q.values()[:q.visible])
	}
	return q.distinctOn == nil || p.anyIsCell(q, q.distinctOn)
}

// classifyLeaf gives a source the class that it has by itself.
func (p *planner) classifyLeaf(s *source) {
	s.class = class{}
	switch s.kind {
	case querySource:
		s.class = s.query.class
		return
	case recursionSource:
		p.classifyRecursion(s)
		return
	}
	s.traits = p.traitsOf([]*node{s.raw})
	p.enclose(&s.traits, nil)
	if table := p.catalog.Tables[s.name]; table != nil && table.Volatile {
		s.traits.volatile = true
	}
	switch {
	case s.kind != tableSource && !s.users:
		if p.computeOnce(&s.traits); s.traits.reads() {
			s.place = global
		}
	case s.everywhere:
		if s.place = spread; s.traits.reads() {
			s.place = global
		}
		s.traits.all = true
	default:
		s.traits.own, s.belongs, s.always, s.isTable = true, true, true, true
		s.place = inOwnCell(&s.traits)
	}
}

// inOwnCell is the place of what means what it means in each cell's database.
func inOwnCell(t *traits) place {
	if t.all {
		return global
	}
	return anchored
}

// settle classifies a FROM, in which a table puts all that is joined to it in its cell.
func (p *planner) settle(from *source) {
	leaves, tables, afterCell := from.leaves(), 0, false
	for _, s := range leaves {
		if s.isTable && !s.perCell {
			tables++
		}
	}
	for _, s := range leaves {
		isTable := s.isTable && !s.perCell
		if s.traits.own && s.kind != tableSource && s.kind != workSource {
			s.joined = s.kind == querySource && (tables > 1 || tables == 1 && !isTable)
			s.follows = afterCell && slices.ContainsFunc(s.traits.free, func(n *node) bool { return from.holds(p.column(n).source) })
			s.perCell = s.perCell || s.joined && !s.follows && s.place != anchored && !meansTheSameInCells(s.query)
		}
		if s.perCell {
			s.belongs, s.always = true, true
		}
		if s.perCell || s.follows {
			s.place = inOwnCell(&s.traits)
		}
		afterCell = afterCell || s.belongs
	}
	p.classifyJoins(from)
}

// meansTheSameInCells reports whether a query's rows, taken in any one cell, are those that it has on the grid for that cell or for none.
func meansTheSameInCells(q *query) bool {
	if q.left != nil {
		return q.belongs && meansTheSameInCells(q.left) && meansTheSameInCells(q.right)
	}
	return q.isTable && q.always && !keepsStrays(q.from) || q.place == anchored || !q.traits.own
}

// keepsStrays reports whether an outer join keeps rows that have no cell. One cell may lack a match for such a row that another has.
func keepsStrays(s *source) bool {
	if s.kind != joinSource {
		return s.kind == querySource && !s.perCell && !s.follows && !meansTheSameInCells(s.query)
	}
	l, r := s.left, s.right
	return s.padsRight() && r.traits.own && !l.always || s.padsLeft() && l.traits.own && !r.always || keepsStrays(l) || keepsStrays(r)
}

func (p *planner) classifyJoins(s *source) {
	if s == nil || s.kind != joinSource {
		return
	}
	l, r := s.left, s.right
	p.classifyJoins(l)
	p.classifyJoins(r)
	on := p.traitsOf(s.on)
	s.class = class{belongs: l.belongs || r.belongs, isTable: l.isTable || r.isTable, place: global}
	s.always = l.always && !s.padsLeft() || r.always && !s.padsRight() || l.always && r.always
	for _, t := range []*traits{&l.traits, &r.traits, &on} {
		s.traits.add(t)
	}
	p.enclose(&s.traits, s)
	// A row from no table is unmatched only if no cell matches it, which no one cell can tell.
	at := global
	switch {
	case l.place == r.place && l.place != spread:
		at = l.place
	case r.place == constant && !s.padsLeft():
		at = l.place
	case l.place == constant && !s.padsRight():
		at = r.place
	}
	if at.suits(&on) {
		s.place = at
	}
}

// ofTables reports whether each row that a source has in a cell is made from rows of that cell's tables.
func (s *source) ofTables() bool {
	switch {
	case s == nil:
		return false
	case s.kind == joinSource:
		l, r := s.left.ofTables(), s.right.ofTables()
		return l && !s.padsLeft() || r && !s.padsRight() || l && r
	case s.kind == recursionSource:
		return s.query.left.ofTables()
	case s.query != nil:
		return s.query.ofTables()
	}
	return s.always
}

func (q *query) ofTables() bool {
	switch {
	case q.left == nil:
		return q.from.ofTables()
	case q.op == ast.SetOperation_SETOP_UNION:
		return q.left.ofTables() && q.right.ofTables()
	}
	return q.left.ofTables() || q.op == ast.SetOperation_SETOP_INTERSECT && q.right.ofTables()
}

// keptUnmatched reports whether a source's row can be in its FROM's rows without a table's row beside it.
func (s *source) keptUnmatched() bool {
	for ; s.parent != nil; s = s.parent {
		other, padded := s.parent.left, s.parent.padsLeft()
		if s == other {
			other, padded = s.parent.right, s.parent.padsRight()
		}
		if !padded && other.ofTables() {
			return false
		}
	}
	return true
}
