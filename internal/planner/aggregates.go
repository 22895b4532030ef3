package planner

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"
)

// recipe computes an aggregate in two steps. Each cell computes the shares, from the arguments $1 and $2. The total is computed from the shares.
type recipe struct {
	shares []string
	total  string
}

const (
	countTotal = "COALESCE(pg_catalog.sum($1), 0)::pg_catalog.int8"
	asFloat    = "$1::pg_catalog.float8"
)

var (
	integers = []uint32{int2OID, int4OID}
	exact    = []uint32{int2OID, int4OID, int8OID, numericOID}
	floats   = []uint32{float4OID, float8OID}

	// idempotent aggregates combine their own results.
	idempotent  = strings.Fields("min max bool_and bool_or every bit_and bit_or bit_xor range_agg range_intersect_agg any_value")
	regressions = strings.Fields("corr covar_pop covar_samp regr_avgx regr_avgy regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy")
	// spreads gives each variance and deviation the name that ends in _pop or _samp.
	spreads = map[string]string{
		"variance": "var_samp", "var_samp": "var_samp", "var_pop": "var_pop", "stddev": "stddev_samp", "stddev_samp": "stddev_samp", "stddev_pop": "stddev_pop",
	}
)

// recipeFor returns how to split a built-in aggregate, whose first argument's type is found on demand. It has no shares if there is no way.
func recipeFor(name string, args int, argument func() Type) recipe {
	switch {
	case name == "count" && args == 0:
		return recipe{[]string{"pg_catalog.count(*)"}, countTotal}
	case args == 0, args != 2 && (name == "regr_count" || slices.Contains(regressions, name)):
		return recipe{}
	case name == "count":
		return recipe{[]string{"pg_catalog.count($1)"}, countTotal}
	case name == "regr_count":
		return recipe{[]string{"pg_catalog.regr_count($1, $2)"}, countTotal}
	case slices.Contains(idempotent, name):
		return recipe{[]string{"pg_catalog." + name + "($1)"}, "pg_catalog." + name + "($1)"}
	case slices.Contains(regressions, name):
		return recipe{[]string{"narugn._pair_state($1, $2)"}, "pg_catalog.float8_" + name + "(narugn._pair_states($1))"}
	case name != "sum" && name != "avg" && spreads[name] == "":
		return recipe{}
	}
	switch t := argument().OID; {
	case name == "sum" && slices.Contains(integers, t):
		return recipe{[]string{"pg_catalog.sum($1)"}, "pg_catalog.sum($1)::pg_catalog.int8"}
	case name == "sum" && slices.Contains(slices.Concat(exact, floats, []uint32{moneyOID, intervalOID}), t):
		return recipe{[]string{"pg_catalog.sum($1)"}, "pg_catalog.sum($1)"}
	case name == "avg" && slices.Contains(exact, t):
		return recipe{[]string{"pg_catalog.sum($1)", "pg_catalog.count($1)"}, "pg_catalog.sum($1) / pg_catalog.sum($2)"}
	case name == "avg" && slices.Contains(floats, t):
		return recipe{[]string{"pg_catalog.sum(" + asFloat + ")", "pg_catalog.count($1)"}, "pg_catalog.sum($1) / pg_catalog.sum($2)::pg_catalog.float8"}
	case name == "avg" && t == intervalOID:
		return recipe{[]string{"pg_catalog.sum($1)", "pg_catalog.count($1)"}, "pg_catalog.sum($1) / pg_catalog.sum($2)::pg_catalog.float8"}
	case spreads[name] != "" && slices.Contains(floats, t):
		// Sums of squares would lose every digit of floats that are large and close together.
		return recipe{[]string{"narugn._float_state(" + asFloat + ")"}, "pg_catalog.float8_" + spreads[name] + "(narugn._float_states($1))"}
	case spreads[name] != "" && slices.Contains(exact, t):
		return exactSpread(spreads[name])
	}
	return recipe{}
}

// exactSpread follows PostgreSQL's own arithmetic, so that the scale is its too.
func exactSpread(name string) recipe {
	const n, sum, squares = "pg_catalog.sum($1)", "pg_catalog.sum($2)", "pg_catalog.sum($3)"
	least, divisor := "0", n+" * "+n
	if strings.HasSuffix(name, "_samp") {
		least, divisor = "1", n+" * ("+n+" - 1)"
	}
	numerator := "(" + n + " * " + squares + " - " + sum + " * " + sum + ")"
	value := numerator + " / (" + divisor + ")"
	if strings.HasPrefix(name, "stddev") {
		scale := "COALESCE(pg_catalog.scale(" + value + "), 0)"
		value = "pg_catalog.round(pg_catalog.sqrt(pg_catalog.round(" + value + ", " + scale + " + 30)), " + scale + ")"
	}
	return recipe{
		[]string{"pg_catalog.count($1)", "pg_catalog.sum($1)", "pg_catalog.sum($1::pg_catalog.numeric * $1)"},
		"CASE WHEN " + n + " <= " + least + " THEN NULL WHEN " + numerator + " <= 0 THEN 0 ELSE " + value + " END",
	}
}

// shareAggregates has each cell aggregate its share of each group, if every aggregate allows that.
// It returns their totals by identity. One with DISTINCT has none, since its arguments join the keys.
func (b *block) shareAggregates(where []*node) map[int]*node {
	if !b.canShare(where) {
		return nil
	}
	u, recipes := b.whole, map[*node]recipe{}
	argument := b.argumentTypes()
	for _, n := range b.q.aggregates {
		call := n.GetFuncCall()
		if call.AggDistinct {
			continue
		}
		f, typeOf := b.catalog.calleeOf(call), func() Type { return argument(call.Args[0]) }
		if f.users || call.AggOrder != nil || f.extended && !typeOf().BuiltIn() {
			return nil
		}
		if recipes[n] = recipeFor(nameOf(call.Funcname).Name, len(call.Args), typeOf); recipes[n].shares == nil {
			return nil
		}
	}
	b.exact, u.partial = true, map[int]bool{}
	totals := map[int]*node{}
	for _, n := range b.q.aggregates {
		call := n.GetFuncCall()
		var shares []*node
		for _, template := range recipes[n].shares {
			share := shallow(sql(template, call.Args...).GetFuncCall())
			share.AggFilter = call.AggFilter
			gathered := b.push(u, &node{Node: &ast.Node_FuncCall{FuncCall: share}})
			u.partial[b.column(gathered).index], shares = true, append(shares, gathered)
			u.ordered = append(u.ordered, b.column(gathered).index)
		}
		if shares != nil {
			totals[b.ids.of(n)] = b.recollate(sql(recipes[n].total, shares...), n, &query{from: b.q.from})
		}
	}
	return totals
}

// canShare reports whether the cells can compute all that goes into the groups. Conditions that are left must be able to pick whole shares.
func (b *block) canShare(where []*node) bool {
	if b.whole == nil || b.q.tangled || b.gatherOnly || slices.ContainsFunc(where, func(n *node) bool { return b.correlation(n) == nil }) {
		return false
	}
	var isKey func(*node) bool
	isKey = func(n *node) bool {
		if row := n.GetRowExpr(); row != nil {
			return !slices.ContainsFunc(row.Args, func(arg *node) bool { return !isKey(arg) })
		}
		// The cells must raise no error for a row that the conditions would have left out.
		return b.traits(n).inert() || b.canPush(b.whole, n) && (where == nil || b.column(n) != nil)
	}
	values := slices.Concat(b.q.keys(), b.q.loose)
	for _, n := range b.q.aggregates {
		call := n.GetFuncCall()
		if call == nil || call.AggDistinct && call.AggFilter != nil && slices.ContainsFunc(call.Args, func(arg *node) bool { return !b.canPush(b.whole, arg) || !b.canPush(b.whole, call.AggFilter) }) {
			return false
		}
		if values = append(values, call.Args...); call.AggFilter != nil {
			values = append(values, call.AggFilter)
		}
	}
	return !slices.ContainsFunc(values, func(n *node) bool { return !isKey(n) })
}

// argumentTypes returns what finds the type of an aggregate's first argument. It asks the database at most once.
func (b *block) argumentTypes() func(*node) Type {
	probe := &query{from: b.q.from}
	var types []Type
	return func(arg *node) Type {
		if c := b.column(arg); c != nil && c.typ != 0 && c.typ < firstUnfixedOID {
			return Type{OID: c.typ}
		}
		if types == nil {
			for _, n := range b.q.aggregates {
				if args := n.GetFuncCall().Args; args != nil {
					b.extra(probe, args[0])
				}
			}
			text := deparse(b.emitter().query(probe, nil))
			types = must(b.db.Types(text, b.paramOIDs(), len(probe.targets)))
		}
		return types[b.extra(probe, arg)]
	}
}
