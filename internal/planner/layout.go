package planner

import "slices"

// Layout is what a statement takes for granted of a table, beyond the columns that it names. No result shows if a cell differs in this.
type Layout struct {
	Table Name
	// Names says that the names of all its columns matter, and Order that their order does too.
	Names, Order bool
	// Plain says that it is a view whose rows meet every cell's, so it must do no more than filter and project.
	Plain bool
	// Hidden are names that have been taken for hidden columns, so a real column would change the meaning.
	Hidden []string
	// Values are the columns of the user's types that are used whole, so the fields of a composite matter.
	Values []TableColumn
}

// reliesOnNames notes that the meaning depends on which columns some tables have.
func reliesOnNames(tables []*source) {
	for _, s := range tables {
		s.relies.Names = true
	}
}

// reliesOnOrder notes that their columns are taken by position.
func reliesOnOrder(tables []*source) {
	for _, s := range tables {
		s.relies.Names, s.relies.Order = true, true
	}
}

// usedWhole notes that a value may be printed or compared, and returns it.
func (p *planner) usedWhole(n *node) *node {
	c := p.column(n)
	for c != nil && c.source.kind == querySource && !c.wholeRow && !c.direct {
		c = p.column(c.source.query.targets[c.index].value)
	}
	if c != nil && c.source.kind == tableSource && c.typ >= firstUnfixedOID {
		c.source.relies.Values = append(c.source.relies.Values, TableColumn{c.name, c.typ})
	}
	return n
}

// usedAsRow notes that a source's fields make one value.
func (p *planner) usedAsRow(fields []field, from *source) {
	reliesOnOrder(starredIn(from))
	for _, f := range fields {
		p.usedWhole(f.value)
	}
}

// layouts returns those of some sources that the cells must be asked about. If the SQL is rewritten, each * of the result has been written out.
func (p *planner) layouts(sources []*source, rewritten bool) (layouts []Layout) {
	used := make([]bool, len(HiddenColumns))
	for _, e := range p.edits {
		if e.hidden != 0 {
			used[e.hidden-1] = true
		}
	}
	for _, s := range sources {
		table := p.catalog.Tables[s.name]
		if table == nil || table.System {
			continue
		}
		i := slices.IndexFunc(layouts, func(l Layout) bool { return l.Table == s.name })
		if i < 0 {
			i, layouts = len(layouts), append(layouts, Layout{Table: s.name})
			for kind, name := range HiddenColumns {
				if used[kind] {
					layouts[i].Hidden = append(layouts[i].Hidden, name)
				}
			}
		}
		l := &layouts[i]
		l.Names, l.Order = l.Names || s.relies.Names || s.starred && rewritten, l.Order || s.relies.Order
		l.Plain = l.Plain || table.View && s.everywhere
		for _, c := range s.relies.Values {
			if !slices.Contains(l.Values, c) {
				l.Values = append(l.Values, c)
			}
		}
	}
	return layouts
}
