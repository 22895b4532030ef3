package planner

import (
	"slices"

	"github.com/sqlc-dev/oliphant/ast"
)

// splitter is the planner's state while it splits queries.
type splitter struct {
	program *Program
	shared  map[*query]string // the WITH queries that the program has
	// evaluated has the WITH queries that some part of the answer computes.
	evaluated map[*query]bool
	// unitOf has the unit that gathers each source, and used the columns of other sources that are needed.
	unitOf map[*source]*unit
	used   map[*column]bool
	// combined has the queries that run on the login cell, and values the parameters that stand for subqueries.
	combined map[*query]bool
	values   map[*query]*node
	repeats  int // how many of the queries that are being split run again for each outer row
}

func newSplitter() splitter {
	return splitter{evaluated: map[*query]bool{}, unitOf: map[*source]*unit{}, used: map[*column]bool{}, combined: map[*query]bool{}, values: map[*query]*node{}}
}

// combine returns the program that computes a query on the login cell.
func (p *planner) combine(q *query, columns []Column) *Program {
	outer, shared, repeats := p.program, p.shared, p.repeats
	defer func() { p.program, p.shared, p.repeats = outer, shared, repeats }()
	p.program, p.shared, p.repeats = &Program{}, map[*query]string{}, 0
	combined := p.split(q, nil, nil)
	p.program.SQL = deparse(p.emitter().query(combined, columns))
	return p.program
}

// cell is the cell of the rows that are being combined. Asking for its value has the cells send it.
type cell struct {
	value func() *node
	sure  bool // it is never NULL
}

// either returns the first of two cells that a row has. Each may be nil.
func either(a, b *cell) *cell {
	switch {
	case a == nil:
		return b
	case b == nil || a.sure:
		return a
	}
	return &cell{func() *node { return coalesce(a.value(), b.value()) }, b.sure}
}

// sameCell holds for two rows that may meet: they are of one cell, or one is of none.
func sameCell(a, b *cell) *node {
	if a.sure && b.sure {
		return sql("$1 = $2", a.value(), b.value())
	}
	return sql("COALESCE($1 = $2, true)", a.value(), b.value())
}

// block is one query that is being split.
type block struct {
	*planner
	q *query
	// outer is the cell of the row that the query is computed for, if that has one. Its tables then have only that cell's rows.
	outer *cell
	units []*unit
	// whole is the unit that has all of FROM, and exact says that it also has every filter.
	whole *unit
	exact bool
	// These say what else the whole unit computes.
	groups, windows, sets bool

	later  []func() // what splits each subquery of FROM, once it is known what is needed of it
	lifted map[*node]*node
	bare   map[*node]*node // the gathered column of each value that has been pushed
}

// split returns a query that computes another from gathered rows. It may leave out the columns that are not needed.
func (p *planner) split(q *query, outer *cell, needed func(int) bool) *query {
	p.spend()
	out := &query{
		targets: slices.Clone(q.targets), visible: q.visible, named: q.named, op: q.op, all: q.all,
		groupDistinct: q.groupDistinct, distinct: q.distinct, ties: q.ties, fenced: q.fenced,
	}
	if p.combined[out] = true; q.left != nil {
		out.left, out.right = p.split(q.left, outer, nil), p.split(q.right, outer, nil)
		return out
	}
	q = p.filterBeforeGroups(q)
	b := &block{planner: p, q: q, outer: outer, lifted: map[*node]*node{}, bare: map[*node]*node{}}
	where := q.where
	if q.from != nil {
		b.cut(q.from, false)
		where = b.pushFilters(where, q.from)
		b.filterPadded(where)
		b.exact = b.whole != nil && where == nil && !p.gatherOnly
		out.from = b.source(q.from)
	}
	out.where = mapAll(where, func(n *node) *node { return b.lift(n, b.rows(), false) })
	b.noteKeys(where)
	upper := b.group(out, where)
	for i, t := range q.targets {
		if needed != nil && !needed(i) && !q.distinct && !q.grouped && !p.traits(t.value).set {
			out.targets[i].value = sql("NULL")
		} else {
			out.targets[i].value = upper(t.value)
		}
	}
	out.order, out.distinctOn = mapOrder(q.order, upper), mapAll(q.distinctOn, upper)
	out.limit, out.offset = b.stay(q.limit, outer), b.stay(q.offset, outer)
	b.reduce(out)
	// A lateral subquery needs columns of those before it.
	for _, split := range slices.Backward(b.later) {
		split()
	}
	for _, u := range b.units {
		b.finish(u)
	}
	return out
}

// cut makes a unit of each of the largest parts of FROM that the cells can compute.
func (b *block) cut(s *source, nullable bool) {
	opens := b.gatherOnly && slices.ContainsFunc(s.leaves(), func(leaf *source) bool { return leaf.query != nil })
	switch {
	case s.pushable() && len(s.traits.free) == 0 && !opens:
		u := b.newUnit(s, nullable)
		for _, leaf := range s.leaves() {
			b.unitOf[leaf] = u
		}
		if b.unitOf[s] = u; s == b.q.from {
			b.whole = u
		}
	case s.kind == joinSource:
		b.cut(s.left, nullable || s.padsLeft())
		b.cut(s.right, nullable || s.padsRight())
	case s.perCell:
		b.unitOf[s] = b.newUnit(nil, nullable)
	case s.kind == tableSource || s.users:
		panic(failure{b.refusal(-1, "%s runs in each cell, and cannot take a value from a row that belongs to none", s.alias).
			WithHint("Give it constants, or the columns of a table that it is joined to.")})
	}
}

// gathers returns the unit that has all of a source, or nil.
func (p *planner) gathers(s *source) *unit {
	if u := p.unitOf[s]; u != nil && u.query.from != nil {
		return u
	}
	return nil
}

// source returns what stands for a source on the login cell.
func (b *block) source(s *source) *source {
	if u := b.gathers(s); u != nil {
		return u.reader
	}
	out := &source{kind: s.kind, alias: s.alias, lateral: s.lateral, join: s.join, recursion: s.recursion, cte: s.cte}
	outer := b.outer
	if s.follows {
		outer = either(b.cellBefore(s), outer)
	}
	switch s.kind {
	case joinSource:
		on := s.on
		if !s.padsRight() { // A row that the join keeps in any case must not be filtered.
			on = b.pushFilters(on, s.left)
		}
		if !s.padsLeft() {
			on = b.pushFilters(on, s.right)
		}
		out.left, out.right = b.source(s.left), b.source(s.right)
		rows := either(b.cellOf(s), b.outer)
		out.on = mapAll(on, func(n *node) *node { return b.lift(n, rows, false) })
		if l, r := b.cellOf(s.left), b.cellOf(s.right); l != nil && r != nil {
			out.on = append(out.on, sameCell(l, r))
		}
	case querySource:
		return b.open(s, out, outer)
	case recursionSource:
		if s.belongs {
			b.sourceHidden(s, owningCell)
		}
		b.later = append(b.later, func() { out.query = b.split(s.query, outer, nil) })
	case functionSource, valuesSource:
		out.raw = b.lift(s.raw, outer, false)
	}
	return out
}

// open has the login cell compute a subquery of FROM.
func (b *block) open(s, out *source, outer *cell) *source {
	q, whole := s.query, out
	if cells := b.unitOf[s]; cells != nil {
		// It means what it means in each cell, and so is computed once for each.
		out.lateral, outer = true, b.cellOf(s)
		whole = newJoin(ast.JoinType_JOIN_INNER, cells.reader, out)
	}
	b.later = append(b.later, func() {
		switch correlated := len(q.traits.free) > 0; {
		case q.once && correlated && q.uses > 1:
			panic(failure{errRepeated})
		case correlated:
		case q.once && outer != nil && q.traits.own:
			out.query = b.sharedInCell(q, outer)
			return
		case q.once || q.uses > 1 && outer == nil:
			out.kind, out.raw = tableSource, rangeVar(Name{Name: b.share(q)}, s.alias, true)
			return
		}
		if len(q.traits.free) > 0 || outer != nil {
			b.repeats++
			defer func() { b.repeats-- }()
		}
		out.query = b.split(b.narrowed(s), outer, func(i int) bool { return q.named || i < len(s.columns) && b.used[b.column(s.columns[i])] })
		out.query.once = q.once
	})
	return whole
}

// share computes a WITH query once for all its uses, and returns its name.
func (p *planner) share(q *query) string {
	if p.shared[q] == "" {
		if p.evaluate(q); q.belongs {
			p.queryHidden(q, ownerOf(q))
		}
		text := deparse(p.emitter().query(p.split(q, nil, nil), nil))
		p.shared[q] = "narugn_with_" + itoa(len(p.program.With)+1)
		p.program.With = append(p.program.With, p.shared[q]+" AS ("+text+")")
	}
	return p.shared[q]
}

// cellOf returns the cell of a source's rows, or nil if they have none.
func (b *block) cellOf(s *source) *cell {
	switch u := b.unitOf[s]; {
	case s == nil:
		return nil
	case u != nil && u.place == anchored:
		return &cell{func() *node { return b.push(u, b.param(hiddenCell)) }, true}
	case u != nil:
		return nil
	case s.kind == joinSource:
		l, r := b.cellOf(s.left), b.cellOf(s.right)
		rows := either(padded(l, s.padsLeft()), padded(r, s.padsRight()))
		if l != nil && r != nil && l.sure && r.sure {
			rows = &cell{rows.value, true}
		}
		return rows
	case s.belongs:
		return &cell{func() *node { return b.gathered(b.sourceHidden(s, owningCell)) }, s.always}
	}
	return nil
}

func padded(c *cell, pads bool) *cell {
	if c == nil || !pads {
		return c
	}
	return &cell{value: c.value}
}

// cellBefore returns the cell of the row that a lateral source is computed for.
func (b *block) cellBefore(s *source) (rows *cell) {
	for ; s.parent != nil; s = s.parent {
		if s == s.parent.right {
			rows = either(rows, b.cellOf(s.parent.left))
		}
	}
	return rows
}
