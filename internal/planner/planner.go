// Package planner splits a statement into SQL for the cells and SQL that combines their rows. It computes
// nothing and connects to nothing: what it must know of a database, it asks of a [Database].
//
// [Parse] reads a statement within fixed limits, and lists the names to look up. [Statement.Plan] then goes through these phases:
//
//   - bind resolves each name, and turns the statement into queries, sources and columns (bind*.go, scope.go, hidden.go).
//   - classify works out, as each query is bound, whose rows belong to a cell and what a cell can compute alone (traits.go, place.go).
//   - PostgreSQL checks the user's own text, so that errors are its own (splice.go).
//   - refuse rejects what could mean one cell or all (refuse.go).
//   - split cuts the largest parts that cells can compute out of each query, and leaves the rest to combine them (split.go, unit.go, lift.go, once.go).
//     Gathering rows is always right. Each push-down only gathers fewer (filter.go, early.go, group.go, aggregates.go, reduce.go, value.go).
//   - emit writes the SQL, and reads it back to see that it is the tree that was meant (emit.go).
package planner

import (
	"errors"
	"fmt"

	"github.com/narugn/narugn/grid"
)

// Options are what a plan depends on, besides the statement and the database.
type Options struct {
	// Params are the types that the caller has declared. Zero is left to PostgreSQL.
	Params []uint32
	// GridJoins has every table meet the rows of every cell.
	GridJoins bool
	// OneCell says that the target is one cell.
	OneCell bool
	// Namesakes says that two of the target's databases have the same name.
	Namesakes bool
}

// Kind is how a plan runs.
type Kind uint8

// The kinds of plan.
const (
	// Login is the user's own text, on the login cell.
	Login Kind = iota
	// Scan is SQL that each cell runs, whose rows are the answer.
	Scan
	// Combine gathers rows from the cells, and runs SQL over them on the login cell.
	Combine
)

// The parameters that follow the user's own, in the SQL of any plan that is not verbatim. Those of [Plan.Values] come next.
const (
	CellParam = iota
	DatabaseParam
	ServerParam
	TagsParam
	NowParam
)

// OwnParams are their types.
var OwnParams = []uint32{textOID, textOID, textOID, jsonbOID, timestamptzOID}

// Plan is how to answer a statement. It is never changed once made.
type Plan struct {
	Kind Kind
	Program
	// Verbatim says that the cells run the user's own text, with only the user's parameters.
	Verbatim bool
	// Hidden says that the cells' SQL needs their hidden columns.
	Hidden bool
	// Values are computed first, in order, and each is a text parameter of all that follows it.
	Values []*Program
	// Description is of the user's statement.
	Description
	// Recoded, if set, is the program to run when the answer is wanted in binary, which holds the numbers of types.
	Recoded *Program
	// Plain is the statement as any one database can check it.
	Plain Spliced
	// Written is what the cells run for a write.
	Written Spliced
	// Combines says that a SELECT which writes or locks also sorts or sums up its rows, which is right only on one cell.
	Combines bool
	// Fleeting says that it depends on more than the [Catalog], and so is good for one run.
	Fleeting bool
}

// Program is steps on the cells, and the SQL that combines their rows. A scan has one step, and no such SQL.
type Program struct {
	Steps []*Step
	// With are the queries, each as NAME AS (…), that SQL reads more than once.
	With []string
	SQL  string
}

// Step is SQL that runs on the cells.
type Step struct {
	// Name is what the combining SQL calls its rows, whose columns are c1, c2 and so on.
	Name    string
	SQL     string
	Columns []Type
	// Filter, if set, holds for each cell that can return rows. It reads the hidden columns of the relation narugn_cells.
	Filter string
	// Ordered are the columns by which the cells have already chosen rows, so all must sort them alike.
	Ordered []int
	// Layouts are what all cells must agree on about its tables.
	Layouts []Layout
	// Repeated says that the rows are read again for each row of an outer query, which finds them by Keys.
	Repeated bool
	Keys     []int
}

// Database answers for one of the cells.
type Database interface {
	// Describe has PostgreSQL check a statement.
	Describe(sql string, params []uint32) (Description, error)
	// Types returns the types of a query's columns, of which there are so many.
	Types(sql string, params []uint32, columns int) ([]Type, error)
}

// Description is what a statement takes and returns.
type Description struct {
	Params  []Type
	Columns []Column // nil if it returns no rows
}

// Column is a column of a result.
type Column struct {
	Name string
	Type
	Modifier int32
	Size     int16
}

// Type is the type of a value. A domain counts as its base type.
type Type struct {
	OID uint32
	// SQL is its name, ready for a cast. [Database.Describe] gives it, and the rest, only for types that are not built in.
	SQL string
	// Collation is ready for COLLATE, if the type has one.
	Collation string
	// Nested says that its binary form holds the numbers of other types, and Pseudo that no table can have it.
	Nested, Pseudo bool
	// Domain is the name of the value's domain, if it has one and must keep it. Overloaded says that this has operators of its own.
	Domain     string
	Overloaded bool
}

// BuiltIn reports whether the type has the same number in every database.
func (t Type) BuiltIn() bool { return t.OID < firstUnfixedOID }

const (
	int8OID, int2OID, int4OID, textOID = 20, 21, 23, 25
	oidOID                             = 26
	float4OID, float8OID, moneyOID     = 700, 701, 790
	timestamptzOID, intervalOID        = 1184, 1186
	numericOID, jsonbOID               = 1700, 3802
	recordOID, recordsOID              = 2249, 2287

	firstUnfixedOID = 10000
)

// planner is the state of one attempt at a plan.
type planner struct {
	Options
	statement *Statement
	catalog   *Catalog
	db        Database
	caution

	binder
	splitter
	ids    identities
	known  map[*node]*traits
	plan   *Plan
	budget int
}

// caution is what an attempt does without, since an earlier one has failed.
type caution struct {
	// gatherOnly leaves out every push-down but filters and plain columns.
	gatherOnly bool
	// gatherWith gathers the rows of each volatile WITH query.
	gatherWith bool
}

// failure ends an attempt, from however deep in the tree.
type failure struct{ err error }

func must[T any](value T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return value
}

// rescue turns a failure into an error, and so any panic: the parser is young, and no statement may end the process.
func rescue(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.err
	default:
		*err = grid.Faultf(grid.CodeInternal, "the planner failed: %s", fmt.Sprint(cause))
	}
}

// Plan plans the statement, for a database whose catalog is as given.
func (s *Statement) Plan(catalog *Catalog, db Database, options Options) (*Plan, error) {
	if !s.Writes && s.OnLogin(catalog) {
		return &Plan{Kind: Login}, nil
	}
	for tried := (caution{}); ; {
		switch plan, err := s.attempt(catalog, db, options, tried); {
		case errors.Is(err, errRecord) && !tried.gatherOnly:
			tried.gatherOnly = true // The fields of a record can be gathered where the record cannot.
		case errors.Is(err, errRepeated) && !tried.gatherWith:
			tried.gatherWith = true
		default:
			return plan, err
		}
	}
}

func (s *Statement) attempt(catalog *Catalog, db Database, options Options, caution caution) (plan *Plan, err error) {
	defer rescue(&err)
	p := &planner{
		Options: options, statement: s, catalog: catalog, db: db, caution: caution,
		binder: newBinder(), splitter: newSplitter(), known: map[*node]*traits{}, plan: &Plan{Kind: Scan}, budget: maxWork,
	}
	if s.Writes {
		p.planWrite()
	} else {
		p.planQuery()
	}
	return p.plan, nil
}

func (p *planner) planQuery() {
	var q *query
	if !p.OneCell || p.statement.Names.Special {
		q = p.bind(p.statement.Node.GetSelectStmt(), nil)
	}
	p.validate()
	if q != nil && !p.readsCells && len(p.edits) == 0 && !q.traits.bound {
		p.plan.Kind = Login
		return
	}
	if !p.OneCell {
		p.refuse(q, false)
	}
	if q != nil {
		for _, table := range q.starred {
			table.starred = true
		}
	}
	if p.OneCell || q.pushable() && q.order == nil {
		p.planScan(q)
		return
	}
	p.plan.Kind, p.plan.Program = Combine, *p.combine(q, p.plan.Columns)
}

// planScan plans a query that each cell runs whole.
func (p *planner) planScan(q *query) {
	step := &Step{Name: stepName(0), SQL: p.statement.Text}
	for _, column := range p.plan.Columns {
		step.Columns = append(step.Columns, column.Type)
	}
	// Under grid joins, a subquery that is still here is a value of the whole grid.
	p.plan.Verbatim = q == nil || len(p.edits) == 0 && !p.usesNow && !p.hasUserParams() && (!p.GridJoins || !q.traits.sublink)
	if !p.plan.Verbatim {
		step.SQL = p.emitter().forCells(q, p.plan.Columns)
	}
	step.Layouts = p.layouts(p.sources, !p.plan.Verbatim)
	if q != nil {
		step.Filter = p.filterSQL(p.cellFilter(q))
	}
	p.plan.Steps = []*Step{step}
	p.recode(q, step)
}

// recode has the login cell write a scan's binary values again, if they hold the numbers that a cell has for its types.
func (p *planner) recode(q *query, scan *Step) {
	var nested, records bool
	for _, t := range scan.Columns {
		nested, records = nested || t.Nested, records || t.OID == recordOID || t.OID == recordsOID
	}
	switch {
	case records && !p.OneCell:
		// A record whose fields cannot be gathered comes as the cells write it.
		var ignored error
		defer rescue(&ignored)
		clear(p.evaluated) // It runs in place of the scan.
		p.plan.Recoded = p.combine(q, p.plan.Columns)
	case nested && !records:
		step := *scan
		step.Columns = withoutDomains(must(p.db.Types(step.SQL, p.paramOIDs(), len(step.Columns))))
		p.plan.Recoded = &Program{Steps: []*Step{&step}, SQL: "TABLE " + step.Name}
	}
}

func (p *planner) hasUserParams() bool {
	for _, t := range p.plan.Params {
		if !t.BuiltIn() {
			return true
		}
	}
	return false
}

// userParams counts the statement's own parameters.
func (p *planner) userParams() int { return max(len(p.Params), p.statement.Params) }

func (p *planner) paramOIDs() []uint32 { return p.plan.ParamOIDs(len(p.plan.Values)) }

// ParamOIDs returns the types of the parameters of the plan's SQL, once so many of its values are known.
// A value of a type that is not built in goes as text.
func (p *Plan) ParamOIDs(values int) []uint32 {
	oids := make([]uint32, len(p.Params), len(p.Params)+len(OwnParams)+values)
	for i, t := range p.Params {
		if t.BuiltIn() {
			oids[i] = t.OID
		} else if !p.Verbatim && p.Written.SQL == "" {
			oids[i] = textOID
		}
	}
	if p.Verbatim {
		return oids
	}
	oids = append(oids, OwnParams...)
	for range values {
		oids = append(oids, textOID)
	}
	return oids
}
