package planner

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
)

// binder is the planner's state while it resolves names.
type binder struct {
	columns []*column
	links   []*query
	sources []*source
	writes  []*query
	aliases map[string]int
	// rowHidden has the expressions that give a hidden column of a row whose every table can be NULL.
	rowHidden map[*node]hidden
	// plainCalls has, by position, the calls that are no aggregates though they share a name with one.
	plainCalls map[int32]bool
	edits      map[int32]edit
	// ambiguous is an error that PostgreSQL cannot find, and unknown one that it should find first.
	ambiguous, unknown *grid.Fault
	// readsCells says that the statement has a user's table.
	readsCells, usesNow bool
	depth               int
}

func newBinder() binder {
	return binder{aliases: map[string]int{}, rowHidden: map[*node]hidden{}, plainCalls: map[int32]bool{}, edits: map[int32]edit{}}
}

// field is a column under the name that the statement knows it by.
type field struct {
	name  string
	value *node
}

// relation is what a name before a dot can stand for.
type relation struct {
	name, schema string
	fields       []field
	source       *source
}

// namespace is what some items of FROM make known.
type namespace struct {
	relations []*relation
	fields    []field
	roots     []*source
}

func (n namespace) and(other namespace) namespace {
	return namespace{slices.Concat(n.relations, other.relations), slices.Concat(n.fields, other.fields), slices.Concat(n.roots, other.roots)}
}

// scope is the names that are in sight at one level of the statement.
type scope struct {
	namespace
	parent  *scope
	query   *query
	ctes    map[string]*cte
	windows map[string]*ast.WindowDef
	links   map[int]*node // by their text, so that GROUP BY can repeat a subquery
}

func (in *scope) seeing(n namespace) *scope {
	return &scope{namespace: n, parent: in.parent, query: in.query}
}

// newSource gives a source an alias that no other has.
func (p *planner) newSource(kind sourceKind, name string) *source {
	s := &source{kind: kind, alias: p.alias(name)}
	p.sources = append(p.sources, s)
	return s
}

func (p *planner) alias(name string) string {
	name = strings.ToValidUTF8(name[:min(len(name), 40)], "") // PostgreSQL cuts a name at 63 bytes.
	if strings.HasPrefix(name, "narugn_") {
		name = "t"
	}
	alias := name
	for p.aliases[alias] > 0 {
		p.aliases[name]++
		alias = name + "_" + itoa(p.aliases[name])
	}
	p.aliases[alias] = 1
	return alias
}

// lost stands in for what cannot be resolved. PostgreSQL is then all but sure to refuse the statement, in better words.
func (p *planner) lost(location int32, what string) *node {
	if p.unknown == nil {
		p.unknown = p.refusal(location, "the grid cannot plan %s", what).WithHint("Put that part in a view, or use query.")
	}
	return sql("NULL")
}

func fieldNamed(fields []field, name string) *node {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return fields[i].value
	}
	return nil
}

var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"}

// lookUp finds a column among some fields, or else among the hidden and system columns of their sources.
func (p *planner) lookUp(fields []field, roots []*source, name string, ref *ast.ColumnRef) *node {
	if value := fieldNamed(fields, name); value != nil {
		return value
	}
	if kind := hiddenNamed(name); kind != 0 {
		value := p.hiddenOf(roots, kind, ref.Location)
		if value != nil {
			p.edits[ref.Location] = edit{kind: hiddenEdit, tokens: 2*len(ref.Fields) - 1, hidden: kind, qualified: len(ref.Fields) > 1, value: value}
		}
		return value
	}
	for _, s := range roots {
		if s.kind == tableSource && slices.Contains(systemColumns, name) {
			return p.namedColumn(s, column{name: name})
		}
	}
	return nil
}

// namedColumn returns a column that no * has, the same one each time.
func (p *planner) namedColumn(s *source, wanted column) *node {
	wanted.source = s
	i := slices.IndexFunc(s.columns, func(n *node) bool { return *p.column(n) == wanted })
	if i < 0 {
		i, s.columns = len(s.columns), append(s.columns, p.newColumn(wanted))
	}
	return s.columns[i]
}

// relation finds what the parts before a column's name stand for.
func (p *planner) relation(in *scope, ref *ast.ColumnRef, parts []*node) *relation {
	name := nameOf(parts)
	if len(parts) > 1 && parts[0].GetString_().GetSval() == allCells {
		if p.edits[ref.Location] = (edit{kind: dropEdit, tokens: 2}); len(parts) == 2 {
			name.Schema = ""
		}
	}
	for ; in != nil; in = in.parent {
		for _, r := range in.relations {
			if r.name == name.Name && (name.Schema == "" || r.schema == "" || r.schema == name.Schema) {
				return r
			}
		}
	}
	return nil
}

// bareColumn finds a column by its name alone, or returns nil.
func (p *planner) bareColumn(in *scope, ref *ast.ColumnRef) *node {
	for ; in != nil; in = in.parent {
		if value := p.lookUp(in.fields, in.roots, nameOf(ref.Fields).Name, ref); value != nil {
			return value
		}
	}
	return nil
}

func (p *planner) resolve(in *scope, ref *ast.ColumnRef) *node {
	last := len(ref.Fields) - 1
	name, qualifier := nameOf(ref.Fields).Name, ref.Fields[:last]
	if last == 0 && name != "" {
		if value := p.bareColumn(in, ref); value != nil {
			return value
		}
	}
	if last == 0 {
		qualifier = ref.Fields
	}
	if r := p.relation(in, ref, qualifier); r != nil {
		if last == 0 || isStar(ref.Fields) {
			return p.wholeRow(r)
		}
		if value := p.lookUp(r.fields, []*source{r.source}, name, ref); value != nil {
			return value
		}
		if p.unknown == nil { // If PostgreSQL accepts it, it is a function of the row.
			p.unknown = p.refusal(ref.Location, "the grid cannot plan a function that is written as a column").
				WithHint("Write it as a call: %s(%s).", Quote(name), Quote(r.name))
		}
	}
	return p.lost(ref.Location, "the name "+Quote(name))
}

func isStar(parts []*node) bool { return len(parts) > 0 && parts[len(parts)-1].GetAStar() != nil }

// wholeRow returns a relation's row as one value.
func (p *planner) wholeRow(r *relation) *node {
	s := r.source
	if p.usedAsRow(r.fields, s); s.kind == tableSource || s.kind == functionSource {
		return p.namedColumn(s, column{wholeRow: true})
	}
	fields := &query{named: true, visible: len(r.fields)}
	for _, f := range r.fields {
		fields.targets = append(fields.targets, target(f))
	}
	p.classify(fields)
	row := &query{from: p.subquery(fields, "r"), visible: 1}
	row.targets = []target{{value: p.newColumn(column{source: row.from, wholeRow: true})}}
	if s.nullable && s.kind == querySource {
		row.where = []*node{p.output(s, p.constantTarget(s.query, sql("true")))}
	} else if s.nullable {
		return p.lost(-1, "the whole row of "+Quote(r.name)+", which an outer join can make NULL")
	}
	p.classify(row)
	return p.link(&ast.SubLink{SubLinkType: ast.SubLinkType_EXPR_SUBLINK}, row)
}

// constantTarget adds a column that has the same value in every row.
func (p *planner) constantTarget(q *query, value *node) int {
	if q.left != nil {
		p.constantTarget(q.left, value)
		p.constantTarget(q.right, value)
		value = nil
	}
	q.targets = append(q.targets, target{value: value})
	return len(q.targets) - 1
}

// describeIn has PostgreSQL describe a query that may use columns from anywhere around it.
func (p *planner) describeIn(q *query, free []*node) ([]Column, error) {
	needed := map[*source]bool{}
	for free = slices.Clone(free); len(free) > 0; free = free[1:] {
		if s := p.column(free[0]).source; !needed[s] {
			needed[s] = true
			if s.kind == workSource {
				free = append(free, s.recursion.query.left.traits.free...)
			} else {
				free = append(free, s.traits.free...)
			}
		}
	}
	e := p.emitter()
	e.sketch = map[int32]bool{}
	statement := e.query(q, nil)
	var around []*node
	for _, s := range p.sources {
		if needed[s] && s.kind != recursionSource {
			around = append(around, e.source(s))
		}
	}
	statement.FromClause = append(around, statement.FromClause...)
	params := make([]uint32, p.userParams()+len(OwnParams))
	copy(params, p.Params)
	copy(params[p.userParams():], OwnParams)
	for i := range p.userParams() {
		if !e.sketch[int32(i+1)] {
			params[i] = textOID
		}
	}
	d, err := p.db.Describe(deparse(statement), params)
	// What is wrong with the statement itself shows again when the user's own text is checked.
	if err != nil && !slices.Contains([]string{"42", "22", "0A", "3F"}, grid.AsFault(err).GetCode()[:2]) {
		panic(failure{err})
	}
	return d.Columns, err
}

// describeValues is describeIn for a list of expressions.
func (p *planner) describeValues(values ...*node) ([]Column, error) {
	q := &query{}
	for _, value := range values {
		q.targets = append(q.targets, target{value: value})
	}
	return p.describeIn(q, p.traitsOf(values).free)
}
