package planner

import "github.com/sqlc-dev/oliphant/ast"

// isValue reports whether a subquery is one value of the whole grid, such as an average over all_cells or (SELECT random()).
// It is computed first and sent to the cells, so that what uses it need not be gathered.
func (p *planner) isValue(n *node) bool {
	q := p.linked(n)
	t := &q.traits
	if p.gatherOnly || p.combined[q] || !t.all || t.own || len(t.free) > 0 || t.volatile && (q.from != nil || q.left != nil || t.sublink) {
		return false
	}
	kind, oneRow := n.GetSubLink().SubLinkType, q.grouped && q.group == nil || t.volatile
	return kind == ast.SubLinkType_EXISTS_SUBLINK || kind == ast.SubLinkType_EXPR_SUBLINK && oneRow && !p.traitsOf(q.values()).set
}

// value returns the parameter that stands for such a subquery.
func (p *planner) value(n *node) *node {
	if q := p.linked(n); p.values[q] == nil {
		whole := &query{targets: []target{{value: n}}}
		e := p.emitter()
		e.inline = true
		t := p.typesOf(deparse(e.query(whole, nil)), 1)[0]
		program := p.combine(whole, nil)
		p.plan.Values = append(p.plan.Values, program)
		template := t.InDomain("$1::" + t.SQL)
		if t.Collation != "" {
			template = "(SELECT " + template + " COLLATE " + t.Collation + ")"
		}
		p.values[q] = fill(parseExpression(template), paramRef(len(p.paramOIDs())))
	}
	return p.values[p.linked(n)]
}
