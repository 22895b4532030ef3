package planner

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"
)

// allCells is the schema by which a table meets the rows of every cell.
const allCells = "all_cells"

// Name is an object's name as a statement writes it.
type Name struct{ Schema, Name string }

// String writes it for SQL.
func (n Name) String() string {
	if n.Schema == "" {
		return Quote(n.Name)
	}
	return Quote(n.Schema) + "." + Quote(n.Name)
}

func nameOf(parts []*node) Name {
	name := Name{Name: parts[len(parts)-1].GetString_().GetSval()}
	if len(parts) > 1 {
		name.Schema = parts[len(parts)-2].GetString_().GetSval()
	}
	return name
}

// tableName returns a table's name without all_cells, and whether it had that.
func tableName(table *ast.RangeVar) (_ Name, everywhere bool) {
	if table.Catalogname == "" && table.Schemaname == allCells {
		return Name{Name: table.Relname}, true
	}
	return Name{table.Schemaname, table.Relname}, table.Catalogname == allCells
}

// Names are what a statement mentions, each once.
type Names struct {
	Tables, Functions []Name
	// Operators and Casts, which are by the name of a type, leave out the usual ones.
	Operators []string
	Casts     []Name
	// Special says that it may use a hidden column or all_cells.
	Special bool
	// LooksUp says that it has a call or a cast, which may read the catalogs, and ReadsSession that it asks for a setting, a role or a schema in force.
	LooksUp, ReadsSession bool

	nested, now      bool // it has a SELECT; it asks the time
	arrays           bool // it makes an array
	with, everywhere bool // it has a WITH; it has all_cells
	inFrom           []Name
	seen             map[any]bool
}

var (
	usualOperators = strings.Fields("= <> < > <= >= + - * / % ^ || ~~ !~~ ~~* !~~* ~ !~ ~* !~* -> ->> #> #>> @> <@ && ? & |")
	usualTypes     = strings.Fields("text date name oid uuid json jsonb bool int2 int4 int8 float4 float8 bytea timestamptz char regclass regtype regproc")

	sessionFunctions = strings.Fields("current_setting current_schema current_schemas pg_show_all_settings")
)

func add[T comparable](n *Names, list *[]T, item T) {
	type key struct {
		list *[]T
		item T
	}
	if n.seen == nil {
		n.seen = map[any]bool{}
	}
	if !n.seen[key{list, item}] {
		n.seen[key{list, item}], *list = true, append(*list, item)
	}
}

func (n *Names) note(part any) {
	switch part := part.(type) {
	case *ast.RangeVar:
		name, everywhere := tableName(part)
		add(n, &n.Tables, name)
		n.Special, n.everywhere = n.Special || everywhere, n.everywhere || everywhere
	case *ast.CommonTableExpr:
		n.with = true
	case *ast.RangeFunction:
		for _, call := range callsOf(part) {
			add(n, &n.inFrom, nameOf(call.Funcname))
		}
	case *ast.FuncCall:
		add(n, &n.Functions, nameOf(part.Funcname))
		n.now, n.LooksUp = n.now || isNow(part), true
		n.ReadsSession = n.ReadsSession || slices.Contains(sessionFunctions, nameOf(part.Funcname).Name)
	case *ast.A_ArrayExpr:
		n.arrays = true
	case *ast.SubLink:
		n.arrays = n.arrays || part.SubLinkType == ast.SubLinkType_ARRAY_SUBLINK
	case *ast.SQLValueFunction:
		isClock := clocks[part.Op].typeName != ""
		n.now, n.ReadsSession = n.now || isClock, n.ReadsSession || !isClock
	case *ast.A_Expr:
		if name := nameOf(part.Name).Name; part.Kind <= ast.A_Expr_Kind_AEXPR_OP_ALL && !slices.Contains(usualOperators, name) {
			add(n, &n.Operators, name)
		}
	case *ast.TypeCast:
		n.LooksUp = true
		if name := nameOf(part.TypeName.Names); name.Schema != "pg_catalog" && !slices.Contains(usualTypes, name.Name) {
			add(n, &n.Casts, name)
		}
	case *ast.ColumnRef:
		n.Special = n.Special || slices.ContainsFunc(part.Fields, isHiddenName)
	case *ast.A_Indirection:
		n.Special = n.Special || slices.ContainsFunc(part.Indirection, isHiddenName)
	case *ast.JoinExpr:
		n.Special = n.Special || slices.ContainsFunc(part.UsingClause, isHiddenName)
	}
}

func callsOf(from *ast.RangeFunction) (calls []*ast.FuncCall) {
	for _, item := range from.Functions {
		if call := item.GetList().GetItems()[0].GetFuncCall(); call != nil {
			calls = append(calls, call)
		}
	}
	return calls
}

// Calls reports whether the statement calls a function of some name.
func (n *Names) Calls(name string) bool {
	return slices.ContainsFunc(n.Functions, func(f Name) bool { return f.Name == name })
}

// LooksIntoViews reports whether the statement's plan depends on what its views do.
func (n *Names) LooksIntoViews(gridJoins bool) bool { return gridJoins || n.everywhere || n.with }

// Catalog is what a database has under a statement's [Names], for one caller.
type Catalog struct {
	// Tables lacks those that do not exist.
	Tables map[Name]*Table
	// Functions are all of each name, in any schema.
	Functions map[string][]Function
	// Operators and Casts are those that call a user's function which is not IMMUTABLE.
	Operators map[string]bool
	Casts     map[Name]bool
}

// Table is a table, a view or any other relation.
type Table struct {
	// System says that it is one of PostgreSQL's catalogs.
	System  bool
	Columns []TableColumn
	// These are needed only if [Names.LooksIntoViews].
	// Combines says that a view does more than filter and project one table.
	View, Combines, Volatile bool
}

// TableColumn is a column of a [Table].
type TableColumn struct {
	Name string
	Type uint32
}

// Function is a function or an aggregate.
type Function struct {
	Schema string
	// Visible says that its bare name finds it.
	Visible, BuiltIn    bool
	Aggregate, Set      bool
	Immutable, Volatile bool
	MinArgs, MaxArgs    int
	// ForUserTypes says that it takes a type which is not built in, and reads no table: it is how an extension adds to replace or max.
	ForUserTypes bool
}

// callee is what is true of any function that a call may mean.
type callee struct {
	found, builtIn                  bool
	aggregate, plain, set, volatile bool
	// users says that it may be a user's function, and bound that this may give each cell another answer.
	users, bound bool
	// extended says that it may be an extension's function for its own type.
	extended bool
}

// callee looks a call up. With args below zero, any number will do.
func (c *Catalog) callee(name Name, args int) (found callee) {
	var candidates []Function
	for _, f := range c.Functions[name.Name] {
		if (name.Schema == f.Schema || name.Schema == "" && f.Visible) && (args < 0 || f.MinArgs <= args && args <= f.MaxArgs) {
			candidates, found.builtIn = append(candidates, f), found.builtIn || f.BuiltIn
		}
	}
	for _, f := range candidates {
		found.found, found.aggregate, found.plain = true, found.aggregate || f.Aggregate, found.plain || !f.Aggregate
		found.set, found.volatile = found.set || f.Set, found.volatile || f.Volatile
		switch {
		case f.BuiltIn:
		case f.ForUserTypes && found.builtIn:
			found.extended = true
		default:
			found.users, found.bound = true, found.bound || !f.Immutable || f.Schema == "narugn" && name.Name == "here"
		}
	}
	return found
}

func (c *Catalog) calleeOf(call *ast.FuncCall) callee {
	if call.AggWithinGroup {
		return c.callee(nameOf(call.Funcname), -1)
	}
	return c.callee(nameOf(call.Funcname), len(call.Args))
}

// OnLogin reports whether a query is sure to need no cell but the login cell: it reads nothing but PostgreSQL's catalogs.
func (s *Statement) OnLogin(c *Catalog) bool {
	n := &s.Names
	return !n.Special && len(c.Operators) == 0 && len(c.Casts) == 0 &&
		!slices.ContainsFunc(n.Tables, func(name Name) bool { return c.Tables[name] == nil || !c.Tables[name].System }) &&
		!slices.ContainsFunc(n.inFrom, func(name Name) bool { return c.callee(name, -1).users }) &&
		!slices.ContainsFunc(n.Functions, func(name Name) bool {
			f := c.callee(name, -1)
			return f.bound || !f.found && name.Schema != "pg_catalog"
		})
}
