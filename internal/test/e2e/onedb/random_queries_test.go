package onedb_test

import (
	"fmt"
	"slices"
	"strings"
)

// The generator spells out for the oracle what the manual's rules say: which rows have a cell, and that those meet only their own cell's.

type statement struct {
	both
	sorted, ambiguous bool
}

// rows are those that an expression is computed for.
type rows struct {
	// own are the columns of its own FROM, and values has those of outer queries too.
	own, values []value
	// cell is the oracle's expression for their cell, if they can have one. hidden is a hidden column.
	cell, hidden string
	// inCell says that a subquery with no tie to them could mean one cell or all.
	inCell bool
	depth  int
}

// shape is what a query must be like.
type shape struct {
	kinds []kind
	// top is the statement itself, inFrom a subquery of FROM, single a query of at most one row, and summary one that must make groups.
	top, inFrom, single, summary bool
	besideTable                  bool
}

// made is a query. In FROM, the oracle's has one more column, cell.
type made struct {
	sql             string
	belongs, sorted bool
	// hidden says that its first column is a hidden one.
	hidden bool
	// plain says that it only filters and joins a table's rows, and mixed that it adds rows with no cell to such a query's.
	plain, mixed bool
}

func (g *generator) alias() string {
	g.aliases++
	return fmt.Sprint("t", g.aliases)
}

func (g *generator) someKinds() (list []kind) {
	for range 1 + g.IntN(3) {
		list = append(list, g.kind())
	}
	return list
}

func (g *generator) statement() statement {
	g.aliases, g.ambiguous = 0, false
	q := g.query(&rows{depth: pick(g, 0, 1, 1, 2)}, shape{kinds: g.someKinds(), top: true})
	if g.chance(15) {
		q.sql = "SELECT * FROM (" + q.sql + ") AS wrapped" + pick(g, "", " LIMIT 100000")
	}
	return statement{both(q.sql), q.sorted, g.ambiguous}
}

func (g *generator) subquery(at *rows, s shape) string {
	inner := *at
	inner.depth--
	return g.query(&inner, s).sql
}

func (g *generator) scalar(at *rows, k kind) string {
	return "(" + g.subquery(at, shape{kinds: []kind{k}, single: true}) + ")"
}

func (g *generator) query(outer *rows, s shape) made {
	if s.single || s.summary || !g.chance(10) {
		return g.block(outer, s)
	}
	op := pick(g, " UNION ", " UNION ALL ", " UNION ALL ", " INTERSECT ", " EXCEPT ", " EXCEPT ALL ")
	arm := shape{kinds: s.kinds}
	if s.inFrom && op == " UNION ALL " {
		arm.inFrom = true
		l, r := g.blockWith(outer, arm, false), g.blockWith(outer, arm, false)
		mixed := strings.Contains(l.sql, inOwnCell) != strings.Contains(r.sql, inOwnCell)
		if mixed && s.besideTable && !l.plain && !r.plain {
			r, mixed = l, false // The generator cannot tell which of the rules holds for it.
		}
		return made{sql: "(" + l.sql + ")" + op + "(" + r.sql + ")", belongs: l.belongs || r.belongs, mixed: mixed}
	}
	q := made{sql: "(" + g.blockWith(outer, arm, false).sql + ")" + op + "(" + g.blockWith(outer, arm, false).sql + ")"}
	if s.top && g.chance(50) {
		q.sql, q.sorted = q.sql+" ORDER BY "+g.everyColumn(len(s.kinds))+pick(g, "", " LIMIT 4"), true
	}
	return q
}

func (g *generator) everyColumn(count int) string {
	var list []string
	for i := range count {
		list = append(list, fmt.Sprint(i+1, pick(g, "", "", " DESC", " NULLS FIRST", " DESC NULLS LAST")))
	}
	return strings.Join(list, ", ")
}

// item is an item of FROM, or a join.
type item struct {
	sql, cell, hidden string
	values            []value
	sure              bool
	// copies says that it may have a row from no table in every cell.
	copies bool
	padded bool // by an outer join
}

func within(cell, outer string) string {
	if outer == "" {
		return "true"
	}
	return "COALESCE(" + cell + " = " + outer + ", true)"
}

// inOwnCell begins a table that keeps to its cell.
const inOwnCell = "⟦(SELECT * FROM ⟧"

func (g *generator) table(outer *rows, everywhere bool) item {
	name, alias := pick(g, tables...), g.alias()
	it := item{hidden: alias + pick(g, "._cell", "._db"), sure: true}
	for _, c := range g.columns[name] {
		it.values = append(it.values, value{alias + "." + c.sql, c.kind})
	}
	switch {
	case g.gridJoins:
		it.sql = name + " " + alias
	case everywhere:
		it.sql = "⟪all_cells.⟫" + name + " " + alias
	default:
		it.sql, it.cell = inOwnCell+name+"⟦ WHERE "+within("_cell", outer.cell)+")⟧ "+alias, alias+"._cell"
	}
	return it
}

// derived makes a subquery of FROM. Beside a table, it means what it means in each cell.
func (g *generator) derived(outer *rows, besideTable, alone bool) item {
	alias, inner, list := g.alias(), *outer, append([]kind{integer}, g.someKinds()...)
	inner.depth, inner.values = outer.depth-1, nil
	if besideTable {
		inner.cell, inner.inCell = alias+"k._cell", true
	}
	q := g.query(&inner, shape{kinds: list, inFrom: true, summary: !alone && !besideTable, besideTable: besideTable})
	if g.chance(20) {
		q.sql = "WITH " + alias + "w AS (" + q.sql + ") TABLE " + alias + "w"
	}
	it := item{sql: "(" + q.sql + ") " + alias}
	if q.hidden {
		list = append([]kind{kinds}, list...)
	}
	for i, k := range list {
		it.values = append(it.values, value{fmt.Sprint(alias, ".o", i), k})
	}
	it.values = slices.DeleteFunc(it.values, func(v value) bool { return v.kind == kinds })
	cells := within("_cell", outer.cell)
	switch {
	case besideTable && q.mixed:
		it.sql = fmt.Sprintf("⟦(SELECT %[1]s.* FROM (SELECT * FROM cells WHERE %[2]s) %[1]sk, LATERAL ⟧%[3]s"+
			"⟦ WHERE %[1]s.cell IS NOT NULL OR %[1]sk._cell = (SELECT min(_cell) FROM cells WHERE %[2]s)) %[1]s⟧", alias, cells, it.sql)
		it.cell = alias + ".cell"
	case besideTable && strings.Contains(q.sql, inOwnCell):
		it.sql = fmt.Sprintf("⟦(SELECT %[1]sk._cell, %[1]s.* FROM (SELECT * FROM cells WHERE %[2]s) %[1]sk, LATERAL ⟧%[3]s⟦) %[1]s⟧", alias, cells, it.sql)
		it.cell, it.copies = alias+"._cell", !q.plain
	case q.belongs:
		it.cell = alias + ".cell"
	}
	return it
}

// recursive follows ref from some rows of a table, or from a constant.
func (g *generator) recursive(outer *rows) item {
	alias, seed, step := g.alias(), g.table(outer, false), g.table(outer, false)
	first, cell, same := "SELECT "+seed.values[0].sql+", 0⟦, "+either(seed.cell, "NULL::text")+"⟧ FROM "+seed.sql, either(step.cell, "NULL::text"), "true"
	if g.chance(30) {
		first = "SELECT 1, 0⟦, NULL::text⟧"
	}
	if step.cell != "" {
		same = within(step.cell, "r.cell")
	}
	it := item{values: []value{{alias + ".id", integer}, {alias + ".n", integer}}}
	it.sql = fmt.Sprintf("(WITH RECURSIVE r(id, n⟦, cell⟧) AS (%s UNION ALL SELECT %s, r.n + 1⟦, %s⟧ FROM r JOIN %s ON %s = r.id⟦ AND %s⟧ WHERE r.n < 2) TABLE r) %s",
		first, step.values[0].sql, cell, step.sql, step.values[1].sql, same, alias)
	if step.cell != "" {
		it.cell = alias + ".cell"
	}
	return it
}

func either(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return "COALESCE(" + a + ", " + b + ")"
}

func (g *generator) from(outer *rows) item {
	count := pick(g, 1, 1, 1, 2, 2, 3)
	if outer.values != nil {
		count = min(count, 2)
	}
	if count == 1 && outer.depth > 0 && g.chance(5) {
		return g.recursive(outer)
	}
	choices := make([]string, count)
	for i := range choices {
		choices[i] = pick(g, "table", "table", "table", "table", "table", "all", "series", "derived", "derived")
		if choices[i] == "derived" && outer.depth == 0 || choices[i] == "series" && count == 1 {
			choices[i] = "table"
		}
	}
	var whole item
	for i, choice := range choices {
		var next item
		switch choice {
		case "derived":
			next = g.derived(outer, slices.Contains(choices, "table") && !g.gridJoins, count == 1)
		case "series":
			alias := g.alias()
			next = item{sql: pick(g, "generate_series(0, 3) ", "(VALUES (1), (2), (7)) ") + alias + "(n)", values: []value{{alias + ".n", integer}}}
		default:
			next = g.table(outer, choice == "all")
		}
		if i == 0 {
			whole = next
		} else {
			whole = g.join(outer, whole, next)
		}
	}
	return whole
}

func (g *generator) join(outer *rows, l, r item) item {
	how := pick(g, " JOIN ", " JOIN ", " JOIN ", " LEFT JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN ")
	it := item{values: slices.Concat(l.values, r.values), cell: either(l.cell, r.cell), copies: l.copies || r.copies}
	it.padded = l.padded || how != " JOIN "
	g.ambiguous = g.ambiguous || it.copies && it.padded
	on := g.column(l.values, integer) + " = " + g.column(r.values, integer)
	if g.chance(25) {
		on += " AND " + g.condition(&rows{own: it.values, values: it.values})
	}
	if l.cell != "" && r.cell != "" {
		on += "⟦ AND " + within(l.cell, r.cell) + "⟧"
	}
	l.sure, r.sure = l.sure && (how == " JOIN " || how == " LEFT JOIN "), r.sure && (how == " JOIN " || how == " RIGHT JOIN ")
	// Beside a table that keeps to its cell, the hidden column of one that does not is an ordinary value.
	side := pick(g, l, r)
	it.sql, it.hidden = l.sql+how+r.sql+" ON "+on, side.hidden
	it.sure = side.sure && (it.cell == "" || strings.Contains(it.cell, strings.Split(side.hidden, ".")[0]+"._cell"))
	return it
}

func (g *generator) block(outer *rows, s shape) made { return g.blockWith(outer, s, true) }

func (g *generator) blockWith(outer *rows, s shape, mayShowCell bool) made {
	from := g.from(outer)
	at := &rows{
		own: from.values, values: slices.Concat(from.values, from.values, outer.values), cell: either(from.cell, outer.cell), hidden: from.hidden,
		inCell: outer.inCell || from.cell != "", depth: outer.depth,
	}
	var where []string
	tied := outer.values != nil && g.chance(70) && len(ofKind(outer.values, integer)) > 0
	if tied {
		where = append(where, g.column(from.values, integer)+pick(g, " = ", " = ", " >= ")+g.column(outer.values, integer))
	}
	if g.chance(45) {
		where = append(where, g.condition(at))
	}
	// mayCut allows an aggregate over all rows, a window or a LIMIT. Now and then it does so where the grid must refuse.
	mayCut := func() bool {
		if outer.inCell && !tied && (s.single || g.chance(3)) {
			g.ambiguous = true
			return true
		}
		return !outer.inCell || tied
	}
	byCell := from.hidden != "" && from.sure && mayShowCell && (s.top || s.inFrom) && g.chance(25)
	q := made{belongs: from.cell != "", hidden: byCell}
	var list []string
	var distinct, tail string
	if byCell {
		list = append(list, from.hidden)
	}
	grouped := s.summary || g.chance(40) || s.single && g.chance(60)
	if grouped {
		list, tail = g.groups(at, outer, s, list, byCell, mayCut)
		q.belongs = q.belongs && byCell
	} else {
		for _, k := range s.kinds {
			list = append(list, g.expression(at, k))
		}
		if k := s.kinds[0]; k == integer && !s.single && g.chance(25) && mayCut() {
			partition := pick(g, "", "PARTITION BY "+g.column(at.own, integer))
			if byCell {
				partition = "PARTITION BY " + from.hidden
			}
			list[len(list)-len(s.kinds)] = fmt.Sprintf("(%s OVER (%s ORDER BY %s))::int",
				pick(g, "rank()", "count(*)", "sum("+g.expression(at, k)+")"), partition, pick(g, at.own...).sql)
			q.belongs = q.belongs && byCell
		}
	}
	if g.chance(12) {
		distinct, q.belongs = "DISTINCT ", q.belongs && byCell
	}
	order := g.everyColumn(len(list))
	if !grouped && distinct == "" && g.chance(15) {
		key := g.expression(&rows{own: at.own, values: at.own}, pick(g, at.own...).kind)
		if order = key + pick(g, "", " DESC") + ", " + order; g.chance(40) && !byCell {
			distinct, q.belongs, q.sorted = "DISTINCT ON ("+key+") ", false, true
		}
	}
	var limit string
	if s.single && !grouped && mayCut() {
		limit = " LIMIT 1"
	} else if !s.single && g.chance(20) && mayCut() {
		limit = pick(g, " LIMIT 3", " LIMIT 5 OFFSET 2", " OFFSET 1", " FETCH FIRST 2 ROWS WITH TIES", " LIMIT 1 + 1 OFFSET (2)::bigint")
	}
	if q.belongs = q.belongs && (limit == "" || grouped); limit != "" || q.sorted || g.chance(30) {
		tail, q.sorted = tail+" ORDER BY "+order+limit, true
	}
	q.plain = q.belongs && from.sure && !byCell
	for i := range list {
		list[i] += fmt.Sprint(" AS o", i)
	}
	cell := ""
	if s.inFrom && q.belongs && grouped {
		cell = "⟦, min(" + from.cell + ") AS cell⟧"
	} else if s.inFrom && q.belongs {
		cell = "⟦, " + from.cell + " AS cell⟧"
	} else if s.inFrom {
		cell = "⟦, NULL::text AS cell⟧"
	}
	if q.sql = "SELECT " + distinct + strings.Join(list, ", ") + cell + " FROM " + from.sql; where != nil {
		q.sql += " WHERE " + strings.Join(where, " AND ")
	}
	q.sql += tail
	return q
}

// groups returns the columns of a grouped query, and its GROUP BY and HAVING.
func (g *generator) groups(at, outer *rows, s shape, list []string, byCell bool, mayCut func() bool) ([]string, string) {
	var keys []string
	plain := &rows{own: at.own, values: at.own}
	for i, k := range s.kinds {
		if !s.single && len(ofKind(at.own, k)) > 0 && (i == 0 && g.chance(65) || g.chance(25)) {
			keys = append(keys, pick(g, g.column(at.own, k), "COALESCE("+g.column(at.own, k)+", "+g.expression(plain, k)+")"))
			list = append(list, keys[len(keys)-1])
		} else {
			list = append(list, g.aggregate(at, k, s.top))
		}
	}
	if keys == nil && !byCell && !mayCut() {
		keys = []string{g.column(at.own, integer)}
	}
	if keys != nil && g.chance(15) && (byCell || mayCut()) {
		keys = []string{pick(g, "ROLLUP (", "CUBE (", "GROUPING SETS ((), ") + strings.Join(keys, ", ") + ")"}
	}
	if byCell {
		keys = append(keys, at.hidden)
	}
	tail := ""
	if keys != nil {
		tail = " GROUP BY " + strings.Join(keys, ", ")
	}
	if k := pick(g, integer, bigint); g.chance(25) {
		bound := pick(g, constants[integer]...)
		if at.depth > 0 && !byCell && g.chance(40) {
			groups := *outer
			groups.values = nil
			bound = g.scalar(&groups, k)
		}
		tail += " HAVING " + g.aggregate(at, k, false) + pick(g, " >= ", " <> ", " <= ") + bound
	}
	return list, tail
}
