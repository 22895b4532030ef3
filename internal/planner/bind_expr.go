package planner

import (
	"strings"

	"github.com/sqlc-dev/oliphant/ast"
)

// expression resolves the names in an expression, which may be nil.
func (p *planner) expression(n *node, in *scope) *node {
	children := func(n *node) *node {
		return mapChildren(n, func(child *node) *node { return p.expression(child, in) })
	}
	switch v := n.GetNode().(type) {
	case nil:
		return n
	case *ast.Node_ColumnRef:
		return p.usedWhole(p.resolve(in, v.ColumnRef))
	case *ast.Node_AIndirection:
		if ref := p.rowReference(v.AIndirection, in); ref != nil {
			return p.usedWhole(p.resolve(in, ref))
		}
		if ref := v.AIndirection.Arg.GetColumnRef(); ref != nil && v.AIndirection.Indirection[0].GetString_() != nil {
			// A field is found by its name, wherever the type has it.
			return mapChildren(n, func(child *node) *node {
				if child == v.AIndirection.Arg {
					return p.resolve(in, ref)
				}
				return p.expression(child, in)
			})
		}
	case *ast.Node_SubLink:
		return p.bindLink(n, in)
	case *ast.Node_SelectStmt:
		return p.lost(-1, "a query inside JSON_ARRAY")
	case *ast.Node_RowExpr:
		row := shallow(v.RowExpr)
		row.Args = nil
		for _, arg := range v.RowExpr.Args {
			fields, from, isStar := p.expandStar(arg, in)
			if p.usedAsRow(fields, from); !isStar {
				fields = []field{{value: p.expression(arg, in)}}
			}
			for _, f := range fields {
				row.Args = append(row.Args, f.value)
			}
		}
		return &node{Node: &ast.Node_RowExpr{RowExpr: row}}
	case *ast.Node_FuncCall, *ast.Node_JsonArrayAgg, *ast.Node_JsonObjectAgg:
		if clock := p.clock(n); clock != nil {
			return clock
		}
		return p.noteCall(children(p.withWindow(n, in)), in)
	case *ast.Node_SqlvalueFunction, *ast.Node_TypeCast:
		if clock := p.clock(n); clock != nil {
			return clock
		}
	}
	return children(n)
}

func (p *planner) bindLink(n *node, in *scope) *node {
	id, link := p.ids.of(n), shallow(n.GetSubLink())
	link.Testexpr = p.expression(link.Testexpr, in)
	q := p.bind(link.Subselect.GetSelectStmt(), in) // Each copy has its own edits to note.
	if link.Testexpr != nil {
		reliesOnOrder(q.starred)
	}
	if in.links[id] == nil || p.isComputedOnce(&q.traits) {
		if in.links == nil {
			in.links = map[int]*node{}
		}
		in.links[id] = p.link(link, q)
	}
	return in.links[id]
}

// noteCall tells a query of its aggregates and windows.
func (p *planner) noteCall(n *node, in *scope) *node {
	if window := windowOf(n); window != nil {
		in.query.windows = append(in.query.windows, window)
		return n
	}
	if call := n.GetFuncCall(); call != nil {
		if f := p.catalog.calleeOf(call); f.aggregate && f.plain {
			// Only the types tell which is meant, and PostgreSQL allows no aggregate in WHERE.
			test := sql("$1 IS NULL", n)
			_, err := p.describeIn(&query{where: []*node{test}}, p.traitsOf(call.Args).free)
			p.plainCalls[call.Location] = err == nil
		}
	}
	if !p.isAggregate(n) {
		return n
	}
	// An aggregate belongs to the innermost query whose columns it uses.
	for level, t := in, p.traits(n); level != nil && len(t.free) > 0; level = level.parent {
		if level.query != nil && p.touches(level.query.from, t) {
			if level.query == in.query {
				break
			}
			level.query.grouped, level.query.tangled = true, true
			return n
		}
	}
	in.query.grouped, in.query.aggregates = true, append(in.query.aggregates, n)
	return n
}

func (p *planner) bindWindows(list []*node, in *scope) {
	in.windows = map[string]*ast.WindowDef{}
	for _, item := range list {
		window := item.GetWindowDef()
		in.windows[window.Name] = in.spellOut(window)
		// Its hidden columns need their edits, even if nothing uses it.
		eachChild(item, func(child *node) { p.expression(child, in) })
	}
}

// spellOut returns a window that refers to no other.
func (in *scope) spellOut(window *ast.WindowDef) *ast.WindowDef {
	whole := shallow(window)
	if base := in.windows[window.Refname]; base != nil {
		if whole.PartitionClause = base.PartitionClause; whole.OrderClause == nil {
			whole.OrderClause = base.OrderClause
		}
	}
	whole.Name, whole.Refname = "", ""
	return whole
}

func (p *planner) withWindow(n *node, in *scope) *node {
	window := windowOf(n)
	if window == nil || window.Name == "" && window.Refname == "" {
		return n
	}
	if n.GetFuncCall() == nil {
		return p.lost(window.Location, "a JSON aggregate over a named window")
	}
	call := shallow(n.GetFuncCall())
	if call.Over = in.windows[window.Name]; call.Over == nil {
		call.Over = in.spellOut(window)
	}
	return &node{Node: &ast.Node_FuncCall{FuncCall: call}}
}

// clocks are the keywords that give the time.
var clocks = map[ast.SQLValueFunctionOp]struct{ name, typeName string }{
	ast.SQLValueFunctionOp_SVFOP_CURRENT_DATE:        {"current_date", "pg_catalog.date"},
	ast.SQLValueFunctionOp_SVFOP_CURRENT_TIME:        {"current_time", "pg_catalog.timetz"},
	ast.SQLValueFunctionOp_SVFOP_CURRENT_TIME_N:      {"current_time", "pg_catalog.timetz"},
	ast.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP:   {"current_timestamp", "pg_catalog.timestamptz"},
	ast.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP_N: {"current_timestamp", "pg_catalog.timestamptz"},
	ast.SQLValueFunctionOp_SVFOP_LOCALTIME:           {"localtime", "pg_catalog.time"},
	ast.SQLValueFunctionOp_SVFOP_LOCALTIME_N:         {"localtime", "pg_catalog.time"},
	ast.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP:      {"localtimestamp", "pg_catalog.timestamp"},
	ast.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP_N:    {"localtimestamp", "pg_catalog.timestamp"},
}

func isNow(call *ast.FuncCall) bool {
	name := nameOf(call.Funcname)
	return call.Args == nil && !call.AggStar && call.Over == nil && (name.Schema == "" || name.Schema == "pg_catalog") &&
		(name.Name == "now" || name.Name == "transaction_timestamp" || name.Name == "statement_timestamp")
}

// clock returns the statement's one time in place of an expression that asks for the time, or nil for any other.
func (p *planner) clock(n *node) *node {
	now := paramRef(p.userParams() + 1 + NowParam)
	change := edit{kind: clockEdit, name: columnName(n)}
	var location int32
	switch call, keyword, cast := n.GetFuncCall(), n.GetSqlvalueFunction(), n.GetTypeCast(); {
	case p.OneCell:
		return nil
	case call != nil && isNow(call):
		location, change.tokens = call.Location, 2*len(call.Funcname)+1
	case clocks[keyword.GetOp()].typeName != "":
		location, change.tokens, change.cast = keyword.Location, 1, "::"+clocks[keyword.Op].typeName
		if keyword.Typmod >= 0 {
			change.tokens, change.cast = 4, change.cast+"("+itoa(min(int(keyword.Typmod), 6))+")"
		}
		now = sql("$1"+change.cast, now)
	case strings.EqualFold(cast.GetArg().GetAConst().GetSval().GetSval(), "now") && strings.HasPrefix(nameOf(cast.TypeName.Names).Name, "time"):
		p.usesNow = true
		return mapChildren(n, func(*node) *node { return now })
	default:
		return nil
	}
	if p.usesNow = true; p.statement.Writes {
		p.edits[location] = change
	}
	return now
}
