package planner

import (
	"slices"
	"strings"
)

// seesDomains reports whether the statement can tell a domain from its base type.
// Only then does a gathered value get its domain back, since the login cell must check its constraints again.
func (p *planner) seesDomains() bool {
	names := &p.statement.Names
	return names.arrays || names.Operators != nil ||
		slices.ContainsFunc(p.plan.Columns, func(c Column) bool { return c.Nested }) ||
		slices.ContainsFunc(names.Functions, func(name Name) bool {
			f := p.catalog.callee(name, -1)
			return f.users || f.extended || name.Name == "pg_typeof" || strings.HasPrefix(name.Name, "array_")
		})
}

// withoutDomains leaves only the domains that have operators of their own, which any statement can use.
func withoutDomains(types []Type) []Type {
	for i, t := range types {
		if !t.Overloaded {
			types[i].Domain = ""
		}
	}
	return types
}

// InDomain returns SQL that gives a value of the base type its domain, if it has one.
// An outer join makes NULLs that the domain may forbid, and a missing element of an array is a NULL that is not checked.
func (t Type) InDomain(value string) string {
	if t.Domain == "" {
		return value
	}
	return "CASE WHEN pg_catalog.num_nulls(" + value + ") = 1 THEN (NULL::" + t.Domain + "[])[1] ELSE " + value + "::" + t.Domain + " END"
}
