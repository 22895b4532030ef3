package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
)

// refuse rejects what could mean one cell or all. inCell says that the query is joined to, or used by, rows that have a cell.
func (p *planner) refuse(q *query, inCell bool) {
	if p.spend(); inCell && q.traits.own && len(q.traits.free) == 0 {
		switch {
		case q.hasTotal():
			p.refuseSubquery(q, "an aggregate and no GROUP BY")
		case q.isLimited():
			p.refuseSubquery(q, "a LIMIT or an OFFSET")
		case !p.windowsByCell(q):
			p.refuseSubquery(q, "a window")
		}
	}
	if q.left != nil {
		p.refuse(q.left, inCell)
		p.refuse(q.right, inCell)
		return
	}
	p.refuseSource(q.from, inCell)
	rows := inCell || q.from != nil && q.from.belongs
	p.refuseLinks(slices.Concat(q.where, q.group), rows)
	p.refuseLinks(q.bounds(), inCell)
	if !q.grouped {
		p.refuseLinks(q.upper(), rows)
		return
	}
	groups := inCell || rows && p.groupedByCell(q)
	p.refuseLinks(q.aggregates, rows)
	p.eachGroupValue(q, func(n *node) {
		if sub := p.linked(n); sub != nil {
			if rows && !groups && sub.traits.own && !sub.grouped && p.touches(q.from, &sub.traits) {
				panic(failure{p.refusal(sub.location, "a subquery looks a row up from a group, which may have rows of several cells").
					WithHint("For each cell's own row, add _db to GROUP BY. For any cell's, write %s.", p.everywhereSpelling(sub))})
			}
			p.refuse(sub, groups)
		}
	})
	for _, n := range q.loose {
		switch c := p.column(n); {
		case c.hidden != 0:
			panic(failure{p.fault("42803", p.locationOf(n), "column %q must appear in the GROUP BY clause or be used in an aggregate function", c.source.alias+"."+c.hidden.name())})
		case c.source.belongs && !groups:
			panic(failure{p.refusal(q.location, "GROUP BY relies on the primary key of %s, which rows of several cells can share", c.source.alias).
				WithHint("For a group in each cell, add _db to GROUP BY. For groups across cells, add %s.%s.", c.source.alias, c.name)})
		}
	}
}

func (p *planner) locationOf(hiddenColumn *node) int32 {
	first := int32(-1)
	for location, e := range p.edits {
		if e.value == hiddenColumn && (first < 0 || location < first) {
			first = location
		}
	}
	return first
}

func (p *planner) refuseSource(s *source, inCell bool) {
	switch {
	case s == nil || s.kind == workSource:
	case s.kind == joinSource:
		p.refuseSource(s.left, inCell)
		p.refuseSource(s.right, inCell)
		p.refuseLinks(s.on, inCell || s.belongs)
	case s.query != nil:
		if p.refuse(s.query, inCell || s.joined || s.follows); s.perCell && !inCell && !s.ofTables() && s.keptUnmatched() {
			panic(failure{p.refusal(s.query.location, "an outer join keeps a subquery's rows that come from no table, which could mean one cell's rows or every cell's").
				WithHint("For each such row once, write %s. For a copy in each cell, add here() to the subquery's FROM.", p.everywhereSpelling(s.query))})
		}
	case s.kind == tableSource && s.everywhere && p.catalog.Tables[s.name].Combines:
		panic(failure{p.refusal(-1, "view %s runs in each cell, and does more than filter one table, so it cannot see the rows of every cell", s.name).
			WithHint("Write the view's query out in the statement. For each cell's own rows of the view, use it with no all_cells and with narugn.joins = 'cell'.")})
	default:
		p.refuseLinks([]*node{s.raw}, inCell || s.belongs || s.follows)
	}
}

func (p *planner) refuseLinks(list []*node, inCell bool) {
	var visit func(*node)
	visit = func(n *node) {
		if !p.traits(n).sublink {
			return
		}
		if q := p.linked(n); q != nil {
			p.refuse(q, inCell)
		}
		eachChild(n, visit)
	}
	for _, n := range list {
		visit(n)
	}
}

func (p *planner) refuseSubquery(q *query, has string) {
	fault := p.refusal(q.location, "a subquery with %s could mean one cell's rows or every cell's", has)
	const own = "tie it to the outer row's cell, as in WHERE x._cell = o._cell, or group or partition it by _cell"
	if p.statement.Writes {
		panic(failure{fault.WithHint("For each cell's own rows, %s. A write cannot read every cell's (%s): query them first.", own, p.everywhereSpelling(q))})
	}
	panic(failure{fault.WithHint("For every cell's rows, write %s. For each cell's own, %s.", p.everywhereSpelling(q), own)})
}

// everywhereSpelling shows how a query's tables would meet the rows of every cell.
func (p *planner) everywhereSpelling(q *query) string {
	e := p.emitter()
	e.sketch = map[int32]bool{}
	e.query(q, nil)
	var spellings []string
	for _, s := range e.tables {
		spelling := strings.Join(slices.DeleteFunc([]string{allCells, s.name.Schema, s.name.Name}, func(part string) bool { return part == "" }), ".")
		if s.kind == tableSource && !s.everywhere && !slices.Contains(spellings, spelling) {
			spellings = append(spellings, spelling)
		}
	}
	return cmp.Or(strings.Join(spellings, " and "), allCells+".TABLE")
}

// refuseUnbound rejects a call that only a cell can compute, for a value that has no cell.
func (p *planner) refuseUnbound(n *node) {
	const hint = "For a value from each cell, add GROUP BY _db, or put the call in FROM."
	var fault *grid.Fault
	switch call := n.GetFuncCall(); {
	case n.GetSqlvalueFunction() != nil:
		fault = p.refusal(n.GetSqlvalueFunction().Location, "current_catalog has no one value where the rows come from several cells").WithHint(hint)
	case call == nil:
		fault = p.refusal(-1, "an operator or a cast calls a function that is not IMMUTABLE, for a value that belongs to no cell").WithHint(hint)
	case slices.Contains([]string{"here", "current_database"}, columnName(n)):
		fault = p.refusal(call.Location, "%s() has no one value where the rows come from several cells", columnName(n)).WithHint(hint)
	default:
		fault = p.refusal(call.Location, "function %s is not IMMUTABLE, and is called for a value that belongs to no cell", columnName(n)).WithHint(hint)
		if p.catalog.calleeOf(call).builtIn {
			fault.Hint += " For the built-in function of that name, write pg_catalog." + columnName(n) + "."
		}
	}
	panic(failure{fault})
}

// refuseObjectNumbers rejects a call or a cast that would look another cell's object number up in the login cell's catalogs.
func (p *planner) refuseObjectNumbers(n *node) {
	args, location := n.GetFuncCall().GetArgs(), n.GetFuncCall().GetLocation()
	if cast := n.GetTypeCast(); cast != nil {
		args, location = []*node{cast.Arg}, cast.Location
	}
	for _, arg := range args {
		t := p.traits(arg)
		if !t.reads() && !slices.ContainsFunc(t.free, func(c *node) bool { return p.column(c).source.traits.reads() }) {
			continue
		}
		if columns, err := p.describeValues(arg); err == nil && columns[0].OID == oidOID && columnName(n) != "pg_typeof" {
			panic(failure{p.refusal(location, "an object's number means something only in its own cell, and this one has left it").
				WithHint("Look it up before rows are combined, as in GROUP BY tableoid::regclass::text, or add _db to GROUP BY.")})
		}
	}
}

var errRecord = grid.Faultf(grid.CodeUnsupported, "a value of an anonymous record type cannot be gathered from the cells").
	WithHint("Select its fields, or cast it to a named type or with to_jsonb.")
