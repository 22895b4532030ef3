package planner

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
)

// node is a part of a syntax tree. None is ever changed, so trees share them.
// In a bound expression, a Var stands for a column and a SubLink for a query, each by its number.
type node = ast.Node

var (
	nodeType     = reflect.TypeFor[*node]()
	typeNameType = reflect.TypeFor[*ast.TypeName]()
	meaningful   sync.Map // by a struct's type, its fields that are not positions in the text
)

func fieldsOf(t reflect.Type) []int {
	if fields, ok := meaningful.Load(t); ok {
		return fields.([]int)
	}
	var fields []int
	for i := range t.NumField() {
		f := t.Field(i)
		if f.IsExported() && !strings.HasSuffix(f.Name, "Location") && !strings.HasSuffix(f.Name, "ListStart") && !strings.HasSuffix(f.Name, "ListEnd") {
			fields = append(fields, i)
		}
	}
	meaningful.Store(t, fields)
	return fields
}

// unwrap returns the struct that a node holds, or nil.
func unwrap(n *node) any {
	if n.GetNode() == nil {
		return nil
	}
	return reflect.ValueOf(n.Node).Elem().Field(0).Interface()
}

// eachPart visits the nodes and the other structs that a struct points to.
func eachPart(part any, visit func(any)) {
	v := reflect.ValueOf(part).Elem()
	for _, i := range fieldsOf(v.Type()) {
		switch field := v.Field(i); {
		case field.Kind() == reflect.Pointer && !field.IsNil():
			visit(field.Interface())
		case field.Kind() == reflect.Slice && field.Type().Elem() == nodeType:
			for _, child := range field.Interface().([]*node) {
				visit(child)
			}
		}
	}
}

// mapChildren returns a node with change applied to each of its children. Names of types are left as they are.
func mapChildren(n *node, change func(*node) *node) *node {
	if n.GetNode() == nil || n.GetAConst() != nil {
		return n
	}
	wrapper := reflect.ValueOf(n.Node).Elem()
	mapped, changed := mapStruct(wrapper.Field(0), change)
	if !changed {
		return n
	}
	holder, result := reflect.New(wrapper.Type()), &node{}
	holder.Elem().Field(0).Set(mapped)
	reflect.ValueOf(&result.Node).Elem().Set(holder)
	return result
}

func mapStruct(pointer reflect.Value, change func(*node) *node) (result reflect.Value, changed bool) {
	v := pointer.Elem()
	set := func(i int, value reflect.Value) {
		if !changed {
			result, changed = reflect.New(v.Type()), true
			result.Elem().Set(v)
		}
		result.Elem().Field(i).Set(value)
	}
	for _, i := range fieldsOf(v.Type()) {
		switch field := v.Field(i); {
		case field.Kind() == reflect.Slice && field.Type().Elem() == nodeType:
			old := field.Interface().([]*node)
			if mapped := mapAll(old, change); !slices.Equal(old, mapped) {
				set(i, reflect.ValueOf(mapped))
			}
		case field.Kind() != reflect.Pointer || field.IsNil() || field.Type() == typeNameType:
		case field.Type() == nodeType:
			old := field.Interface().(*node)
			if mapped := change(old); mapped != old {
				set(i, reflect.ValueOf(mapped))
			}
		default:
			if mapped, differs := mapStruct(field, change); differs {
				set(i, mapped)
			}
		}
	}
	return result, changed
}

func mapAll(nodes []*node, change func(*node) *node) (mapped []*node) {
	for _, n := range nodes {
		mapped = append(mapped, change(n))
	}
	return mapped
}

func eachChild(n *node, visit func(*node)) {
	mapChildren(n, func(child *node) *node {
		visit(child)
		return child
	})
}

// shallow copies a struct of the tree, for the caller to change.
func shallow[T any](original *T) *T {
	copied := new(T)
	reflect.ValueOf(copied).Elem().Set(reflect.ValueOf(original).Elem())
	return copied
}

// identities numbers trees, so that two have the same number if they differ only in their positions.
type identities struct {
	byNode map[*node]int
	byKey  map[string]int
}

func (s *identities) of(n *node) int {
	if n.GetNode() == nil {
		return 0
	}
	if id, ok := s.byNode[n]; ok {
		return id
	}
	if s.byNode == nil {
		s.byNode, s.byKey = map[*node]int{}, map[string]int{}
	}
	inner := reflect.ValueOf(unwrap(n))
	if b := n.GetBoolExpr(); b != nil && b.Boolop != ast.BoolExprType_NOT_EXPR {
		inner = reflect.ValueOf(&ast.BoolExpr{Boolop: b.Boolop, Args: operands(n, b.Boolop)})
	}
	key := string(s.append([]byte(inner.Type().Elem().Name()), inner))
	if s.byKey[key] == 0 {
		s.byKey[key] = len(s.byKey) + 1
	}
	s.byNode[n] = s.byKey[key]
	return s.byKey[key]
}

func (s *identities) append(key []byte, v reflect.Value) []byte {
	switch key = append(key, ' '); v.Kind() {
	case reflect.Interface, reflect.Pointer:
		if v.Type() == nodeType {
			return strconv.AppendInt(key, int64(s.of(v.Interface().(*node))), 10)
		} else if v.IsNil() {
			return key
		} else if v.Kind() == reflect.Interface {
			key = append(key, v.Elem().Type().String()...)
		}
		return s.append(key, v.Elem())
	case reflect.Struct:
		for _, i := range fieldsOf(v.Type()) {
			key = s.append(key, v.Field(i))
		}
	case reflect.Slice:
		for i := range v.Len() {
			key = s.append(key, v.Index(i))
		}
	case reflect.String:
		key = append(append(strconv.AppendInt(key, int64(v.Len()), 10), ':'), v.String()...)
	case reflect.Bool:
		key = strconv.AppendBool(key, v.Bool())
	case reflect.Int32, reflect.Int64:
		key = strconv.AppendInt(key, v.Int(), 10)
	}
	return append(key, ';')
}

// operands takes a chain of ANDs, or of ORs, apart.
func operands(n *node, op ast.BoolExprType) (parts []*node) {
	if n == nil {
		return nil
	}
	if n.GetBoolExpr().GetBoolop() != op {
		return []*node{n}
	}
	for _, arg := range n.GetBoolExpr().Args {
		parts = append(parts, operands(arg, op)...)
	}
	return parts
}

func conjuncts(n *node) []*node { return operands(n, ast.BoolExprType_AND_EXPR) }

func chain(op ast.BoolExprType, parts []*node) *node {
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return oliphant.MakeBoolExprNode(op, parts, -1)
}

func and(parts []*node) *node { return chain(ast.BoolExprType_AND_EXPR, parts) }

func coalesce(args ...*node) *node {
	return &node{Node: &ast.Node_CoalesceExpr{CoalesceExpr: &ast.CoalesceExpr{Args: args}}}
}

var templates sync.Map

// sql returns an expression of the planner's own, with $1 and so on replaced.
func sql(template string, args ...*node) *node {
	tree, ok := templates.Load(template)
	if !ok {
		tree, _ = templates.LoadOrStore(template, parseExpression(template))
	}
	return fill(tree.(*node), args...)
}

func parseExpression(text string) *node {
	return must(oliphant.Parse("SELECT " + text)).Stmts[0].Stmt.GetSelectStmt().TargetList[0].GetResTarget().Val
}

func fill(template *node, args ...*node) *node {
	if param := template.GetParamRef(); param != nil {
		return args[param.Number-1]
	}
	return mapChildren(template, func(child *node) *node { return fill(child, args...) })
}

func names(list ...string) (nodes []*node) {
	for _, name := range list {
		nodes = append(nodes, oliphant.MakeStrNode(name))
	}
	return nodes
}

func texts(nodes []*node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.GetString_().GetSval())
	}
	return list
}

func itoa(n int) string { return strconv.Itoa(n) }

func integer(n int) *node { return oliphant.MakeAConstIntNode(int64(n), -1) }

func paramRef(number int) *node { return oliphant.MakeParamRefNode(int32(number), -1) }

// resorted returns an item of ORDER BY with another expression.
func resorted(item, by *node) *node {
	sort := shallow(item.GetSortBy())
	sort.Node = by
	return &node{Node: &ast.Node_SortBy{SortBy: sort}}
}

func mapOrder(order []*node, change func(*node) *node) []*node {
	return mapAll(order, func(item *node) *node { return resorted(item, change(item.GetSortBy().Node)) })
}

func sortKeys(order []*node) []*node {
	return mapAll(order, func(item *node) *node { return item.GetSortBy().Node })
}
