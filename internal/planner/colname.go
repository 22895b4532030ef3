package planner

import (
	"cmp"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"
)

// columnName returns the name that PostgreSQL gives an expression with no AS.
func columnName(n *node) string {
	name, _ := figureName(n)
	return cmp.Or(name, "?column?")
}

// figureName also says whether the name is firm, or would give way to that of a cast around it.
func figureName(n *node) (name string, firm bool) {
	lastName := func(parts []*node) (name string) {
		for _, part := range texts(parts) {
			name = cmp.Or(part, name)
		}
		return name
	}
	orElse := func(inner *node, weak string) (string, bool) {
		if name, firm := figureName(inner); firm {
			return name, true
		}
		return weak, false
	}
	keyword := func(constant, prefix string) (string, bool) {
		return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(constant, prefix), "_N")), true
	}
	switch v := unwrap(n).(type) {
	case *ast.ColumnRef:
		return lastName(v.Fields), true
	case *ast.A_Indirection:
		if name := lastName(v.Indirection); name != "" {
			return name, true
		}
		return figureName(v.Arg)
	case *ast.FuncCall:
		return lastName(v.Funcname), true
	case *ast.TypeCast:
		return orElse(v.Arg, lastName(v.TypeName.Names))
	case *ast.CaseExpr:
		return orElse(v.Defresult, "case")
	case *ast.CollateClause:
		return figureName(v.Arg)
	case *ast.SubLink:
		return linkName(v)
	case *ast.A_Expr:
		if v.Kind == ast.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif", true
		}
	case *ast.GroupingFunc:
		return "grouping", true
	case *ast.A_ArrayExpr:
		return "array", true
	case *ast.RowExpr:
		return "row", true
	case *ast.CoalesceExpr:
		return "coalesce", true
	case *ast.XmlSerialize:
		return "xmlserialize", true
	case *ast.MinMaxExpr:
		return keyword(v.Op.String(), "IS_")
	case *ast.XmlExpr:
		return keyword(v.Op.String(), "IS_")
	case *ast.SQLValueFunction:
		return keyword(v.Op.String(), "SVFOP_")
	}
	return "", false
}

func linkName(link *ast.SubLink) (string, bool) {
	switch link.SubLinkType {
	case ast.SubLinkType_EXISTS_SUBLINK:
		return "exists", true
	case ast.SubLinkType_ARRAY_SUBLINK:
		return "array", true
	case ast.SubLinkType_EXPR_SUBLINK:
		s := link.Subselect.GetSelectStmt()
		for s.GetLarg() != nil {
			s = s.Larg
		}
		if len(s.GetTargetList()) > 0 {
			first := s.TargetList[0].GetResTarget()
			return cmp.Or(first.Name, columnName(first.Val)), true
		}
	}
	return "", false
}
