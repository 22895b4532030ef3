package planner

import (
	"reflect"
	"slices"
)

// unit is a part of a query that the cells compute. Its columns are added as the rest of the query asks for them.
type unit struct {
	// query has no FROM in a unit that only lists the cells.
	query *query
	place place
	// nullable says that an outer join on the login cell can make its rows NULL.
	nullable bool
	// rows are the gathered rows, and reader is what the login cell reads them through.
	rows, reader *source
	// partial has the columns that are aggregates of a cell's share of a group. If it is set, the others are the keys.
	partial       map[int]bool
	ordered, keys []int
	byValue       map[any]int
}

func stepName(i int) string { return "narugn_rows_" + itoa(i+1) }

func (b *block) newUnit(s *source, nullable bool) *unit {
	u := &unit{query: &query{from: s}, place: anchored, nullable: nullable, byValue: map[any]int{}, rows: b.newSource(tableSource, "g")}
	if s != nil {
		u.place = s.place
	}
	u.reader = &source{alias: u.rows.alias}
	b.units = append(b.units, u)
	return u
}

// push has the cells send a value, and returns its gathered column.
func (p *planner) push(u *unit, n *node) *node {
	var key any = p.ids.of(n)
	if p.traits(n).volatile {
		key = n
	}
	i, ok := u.byValue[key]
	if !ok {
		i = len(u.query.targets)
		u.byValue[key], u.query.targets = i, append(u.query.targets, target{value: n})
		u.rows.columns = append(u.rows.columns, p.newColumn(column{source: u.rows, name: position(i), index: i}))
	}
	return u.rows.columns[i]
}

// gathered returns what stands for a column on the login cell.
func (p *planner) gathered(n *node) *node {
	c := p.column(n)
	switch u := p.unitOf[c.source]; {
	case p.gathers(c.source) != nil:
		return p.push(u, n)
	case u != nil && c.direct:
		return p.push(u, p.param(c.hidden))
	}
	p.used[c] = true
	return n
}

// finish makes a unit's step, and its reader.
func (b *block) finish(u *unit) {
	read := &query{from: u.rows}
	if b.outer != nil && u.place == anchored {
		tag := b.push(u, b.param(hiddenCell))
		read.where = []*node{sameCell(&cell{func() *node { return tag }, true}, b.outer)}
	}
	if u == b.whole && u.partial == nil && !b.groups {
		read.order = mapOrder(b.q.feed, b.gathered)
	}
	if u.partial != nil {
		b.groupShares(u)
	}
	if u.query.targets == nil {
		b.push(u, sql("true"))
	}
	u.rows.raw = rangeVar(Name{Name: b.step(u).Name}, u.rows.alias, true)
	if u.reader.raw = u.rows.raw; read.where != nil || read.order != nil {
		for _, c := range u.rows.columns {
			read.targets = append(read.targets, target{value: c})
		}
		u.reader.kind, u.reader.query = querySource, read
	}
}

func (b *block) step(u *unit) *Step {
	e := b.emitter()
	step := &Step{SQL: e.forCells(u.query, nil), Ordered: u.ordered, Repeated: b.repeats > 0, Keys: u.keys}
	step.Layouts, step.Filter = b.layouts(e.tables, true), b.filterSQL(b.rowFilter(u.query))
	steps := b.program.Steps
	volatile := b.traitsOf(u.query.upper(), u.query.where).volatile || u.query.from != nil && u.query.from.traits.volatile
	if i := slices.IndexFunc(steps, func(s *Step) bool {
		return s.SQL == step.SQL && s.Repeated == step.Repeated && reflect.DeepEqual(s.Layouts, step.Layouts)
	}); i >= 0 && !volatile {
		return steps[i]
	}
	if len(steps) == MaxSteps {
		panic(failure{errTooComplex()})
	}
	step.Name, step.Columns = stepName(len(steps)), b.typesOf(step.SQL, len(u.query.targets))
	b.program.Steps = append(steps, step)
	return step
}

func (p *planner) typesOf(sql string, columns int) []Type {
	types := must(p.db.Types(sql, p.paramOIDs(), columns))
	if slices.ContainsFunc(types, func(t Type) bool { return t.Pseudo }) {
		panic(failure{errRecord})
	}
	if !p.seesDomains() {
		return withoutDomains(types)
	}
	return types
}

// noteKeys marks the gathered columns by which a correlated subquery finds its rows.
func (b *block) noteKeys(where []*node) {
	for _, n := range where {
		if inner := b.correlation(n); inner != nil {
			if u := b.gathers(b.column(inner).source); u != nil {
				u.keys = append(u.keys, b.column(b.push(u, inner)).index)
			}
		}
	}
}

// correlation returns the query's own column, if a condition has it equal something of an outer query.
func (b *block) correlation(n *node) *node {
	if e := n.GetAExpr(); e != nil && e.Kind == equalKind && nameOf(e.Name).Name == "=" {
		for _, sides := range [][2]*node{{e.Lexpr, e.Rexpr}, {e.Rexpr, e.Lexpr}} {
			own, other := b.traits(sides[0]), b.traits(sides[1])
			if b.column(sides[0]) != nil && b.touches(b.q.from, own) && len(other.free) > 0 && !b.touches(b.q.from, other) && !other.sublink && !other.volatile {
				return sides[0]
			}
		}
	}
	return nil
}

var equalKind = sql("1 = 1").GetAExpr().Kind
