package planner

import "github.com/sqlc-dev/oliphant/ast"

// pushValue is push for a value that the login cell uses in place of the expression.
func (b *block) pushValue(u *unit, n *node) *node {
	gathered := b.push(u, n)
	value := b.recollate(gathered, n, &query{from: u.query.from, group: u.query.group})
	b.bare[value] = gathered
	return value
}

// recollate gives a gathered value the COLLATE of the expression that it stands for. A column's collation would not outrank another's.
// The probe is a query that can compute the expression.
func (p *planner) recollate(gathered, n *node, probe *query) *node {
	if !p.traits(n).collate {
		return gathered
	}
	clause := n.GetCollateClause()
	if clause == nil {
		// Only the types tell whether the COLLATE reaches the result. If so, it wins over any collation that is not explicit.
		probe.targets = []target{
			{value: sql(`$1::pg_catalog.text || $2`, n, p.collated("C"))},
			{value: sql(`$1::pg_catalog.text || $2`, n, p.collated("POSIX"))},
		}
		types := must(p.db.Types(deparse(p.emitter().query(probe, nil)), p.paramOIDs(), len(probe.targets)))
		if types[0].Collation == "" || types[0].Collation != types[1].Collation {
			return gathered
		}
		clause = parseExpression("1 COLLATE " + types[0].Collation).GetCollateClause()
	}
	return &node{Node: &ast.Node_CollateClause{CollateClause: &ast.CollateClause{Arg: gathered, Collname: clause.Collname}}}
}

// collated returns text that has a built-in collation as a column would.
func (p *planner) collated(name string) *node {
	return p.link(&ast.SubLink{SubLinkType: ast.SubLinkType_EXPR_SUBLINK}, &query{targets: []target{{value: sql(`'' COLLATE pg_catalog."` + name + `"`)}}})
}
