package planner

import (
	"math"
	"slices"
)

// hidden is one of the columns that every table has. Zero is none.
type hidden uint8

const (
	hiddenCell hidden = iota + 1
	hiddenDatabase
	// owningCell is no column of the user's. It is _cell, but NULL in the rows of all_cells that a union has beside a table's.
	owningCell hidden = math.MaxUint8
)

// HiddenColumns are their names, in the order of their parameters.
var HiddenColumns = []string{"_cell", "_db", "_server", "_tags"}

func hiddenNamed(name string) hidden { return hidden(slices.Index(HiddenColumns, name) + 1) }

func isHiddenName(n *node) bool { return hiddenNamed(n.GetString_().GetSval()) != 0 }

func (h hidden) name() string { return HiddenColumns[h-1] }

func (h hidden) typ() uint32 {
	if h == owningCell {
		h = hiddenCell
	}
	return OwnParams[h-1]
}

func (h hidden) typeName() string {
	if h.typ() == jsonbOID {
		return "pg_catalog.jsonb"
	}
	return "pg_catalog.text"
}

// param is where a cell finds its own value of a hidden column.
func (p *planner) param(h hidden) *node {
	p.plan.Hidden = true
	return paramRef(p.userParams() + int(h))
}

// hasHidden reports whether a source has hidden columns, though its rows may meet those of every cell.
func hasHidden(s *source) bool {
	if s.belongs || s.everywhere {
		return true
	}
	return s.kind == querySource && passesHidden(s.query)
}

// passesHidden reports whether each of a query's rows is one row of a table.
func passesHidden(q *query) bool {
	if q.left != nil {
		return q.place == spread && passesHidden(q.left) && passesHidden(q.right)
	}
	return q.belongs || q.place == spread && !q.grouped && slices.ContainsFunc(q.from.leaves(), hasHidden)
}

// ownerOf returns the hidden column that says to which cell a query's rows belong.
func ownerOf(q *query) hidden {
	if q.left != nil {
		return max(ownerOfArm(q.left), ownerOfArm(q.right))
	}
	if !q.grouped && !q.distinct && slices.ContainsFunc(q.from.leaves(), func(s *source) bool { return s.owner() == owningCell }) {
		return owningCell
	}
	return hiddenCell
}

func ownerOfArm(q *query) hidden {
	if !q.belongs && passesHidden(q) {
		return owningCell
	}
	return ownerOf(q)
}

func (s *source) owner() hidden {
	switch {
	case !s.belongs || s.perCell:
	case s.kind == querySource:
		return ownerOf(s.query)
	case s.kind == recursionSource:
		return ownerOfArm(s.query.left)
	case s.kind == workSource:
		return ownerOfArm(s.recursion.query.left)
	}
	return hiddenCell
}

// hiddenOf returns a hidden column of the row that some sources make together, or nil if they have none.
func (p *planner) hiddenOf(roots []*source, kind hidden, location int32) *node {
	var owners, others []*source
	always := false
	for _, root := range roots {
		always = always || root.always
		for _, s := range root.leaves() {
			if s.belongs {
				owners = append(owners, s)
			} else if hasHidden(s) {
				others = append(others, s)
			}
		}
	}
	if len(owners) == 0 {
		if len(others) > 1 && p.ambiguous == nil {
			p.ambiguous = p.fault("42702", location, "column reference %q is ambiguous", kind.name()).
				WithHint("These tables meet the rows of every cell, so name the table.")
		}
		owners = others[:min(1, len(others))]
	}
	if i := slices.IndexFunc(owners, func(s *source) bool { return s.always && !s.nullable }); i >= 0 {
		owners = owners[i : i+1]
	}
	var values []*node
	for _, s := range owners {
		values = append(values, p.sourceHidden(s, kind))
	}
	switch len(values) {
	case 0:
		return nil
	case 1:
		return values[0]
	}
	value := coalesce(values...)
	if always {
		p.rowHidden[value] = kind
	}
	return value
}

func (p *planner) sourceHidden(s *source, kind hidden) *node {
	if kind == owningCell {
		kind = s.owner()
	}
	if s.kind == recursionSource || s.kind == workSource {
		p.recursionHidden(s, kind)
	}
	if s.hidden[kind] != nil {
		return s.hidden[kind]
	}
	var value *node
	if s.kind == querySource && !s.perCell {
		value = p.output(s, p.queryHidden(s.query, kind))
	} else {
		value = p.newColumn(column{source: s, name: kind.name(), typ: kind.typ(), hidden: kind, direct: true})
		if s.hiddenAlias == "" {
			s.hiddenAlias = p.alias(s.alias + "_cell")
		}
	}
	s.setHidden(kind, value)
	return value
}

func (s *source) setHidden(kind hidden, value *node) {
	if s.hidden == nil {
		s.hidden = map[hidden]*node{}
	}
	s.hidden[kind] = value
}

// queryHidden adds a hidden column to a query's targets, once, and returns its position. It is NULL if the rows have none.
func (p *planner) queryHidden(q *query, kind hidden) int {
	if i, ok := q.extras[kind]; ok {
		return i
	}
	if q.extras == nil {
		q.extras = map[hidden]int{}
	}
	at := len(q.targets)
	q.extras[kind], q.targets = at, append(q.targets, target{})
	switch {
	case q.left != nil:
		p.queryHidden(q.left, kind)
		p.queryHidden(q.right, kind)
	case q.belongs || kind != owningCell && passesHidden(q):
		if kind == owningCell {
			kind = ownerOf(q)
		}
		value := p.hiddenOf([]*source{q.from}, kind, -1)
		if q.targets[at].value = value; q.grouped && p.find(q.group, value) < 0 {
			q.group = append(q.group, value)
		}
	default:
		q.targets[at].value = sql("NULL::" + kind.typeName())
	}
	return at
}

// rowsHidden says which hidden column of a query's rows an expression is, if it is one and is never NULL.
func (p *planner) rowsHidden(q *query, n *node) hidden {
	bare := withoutTextCasts(n)
	kind := p.rowHidden[bare]
	if c := p.column(bare); c != nil && !c.source.nullable && (c.source.belongs || q.from == nil || !q.from.belongs) {
		kind = c.hidden
	}
	if kind == 0 || bare != n && kind > hiddenDatabase || !p.within(q.from, p.traits(n)) {
		return 0
	}
	// Under ROLLUP and its kin, a key is NULL in the rows of totals.
	if q.grouped && p.find(q.group, n) < 0 && p.find(q.keys(), n) >= 0 {
		return 0
	}
	return kind
}

// withoutTextCasts drops the casts that leave any text as it is.
func withoutTextCasts(n *node) *node {
	for cast := n.GetTypeCast(); cast != nil; cast = n.GetTypeCast() {
		to := cast.TypeName
		if name := nameOf(to.Names).Name; name != "text" && name != "varchar" || to.Typmods != nil || to.ArrayBounds != nil {
			break
		}
		n = cast.Arg
	}
	return n
}

func (p *planner) hiddenTarget(q *query, i int) hidden {
	if q.left == nil {
		return p.rowsHidden(q, q.targets[i].value)
	}
	if kind := p.hiddenTarget(q.left, i); kind == p.hiddenTarget(q.right, i) {
		return kind
	}
	return 0
}

// within reports whether all the columns that something needs are a source's.
func (p *planner) within(s *source, t *traits) bool {
	return !slices.ContainsFunc(t.free, func(n *node) bool { return s == nil || !s.holds(p.column(n).source) })
}

// touches reports whether any of them is.
func (p *planner) touches(s *source, t *traits) bool {
	return s != nil && slices.ContainsFunc(t.free, func(n *node) bool { return s.holds(p.column(n).source) })
}
