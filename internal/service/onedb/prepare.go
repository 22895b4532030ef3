package onedb

import (
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// prepared is a plan, with all that it was made from. It is never changed once made.
type prepared struct {
	statement *planner.Statement
	// facts are what the catalogs said. They are read again for each run, so no plan outlives a change of schema.
	facts   string
	options planner.Options
	// model is the cell whose catalogs those are.
	model grid.Coord

	plan *planner.Plan
	// shape has the types that the caller is told.
	shape  *rpc.Shape
	checks map[*planner.Step]stepChecks
}

// planKey is who asks what, and where.
type planKey struct {
	cell         *calls.Service
	session, sql string
}

// The cells of a process share one cache, of short statements.
const (
	maxPlans       = 512
	maxCachedBytes = 8 << 10
)

var plans, _ = lru.New[planKey, *prepared](maxPlans) // It fails only for a size below one.

func (r *run) key() planKey {
	return planKey{r.calls, fmt.Sprintf("%#v %v %v", r.Caller.Session, r.ParamOIDs, r.GridJoins), r.SQL}
}

func forget(key planKey) { plans.Remove(key) }

const fromCache, afresh = true, false

// prepare finds the statement's plan, which is made on the given cell or else on one of the target's.
func (r *run) prepare(mayReuse bool, model *grid.Coord) (err error) {
	key, caches := r.key(), r.Caller.Change == nil && len(r.SQL) <= maxCachedBytes
	known, _ := plans.Get(key)
	p := &prepared{model: r.m.Self.At, plan: &planner.Plan{Kind: planner.Login}}
	if known != nil {
		p.statement = known.statement
	} else if p.statement, err = planner.Parse(r.SQL); err != nil {
		return err
	}
	if r.prepared, r.cached = p, false; p.statement.Node.GetVariableShowStmt() != nil {
		return nil
	}
	db := &database{run: r}
	facts, err := db.lookUp()
	// A schema that this cell denies the caller may be open on the cells that the statement asks.
	if err != nil && !isMisfit(err) || err == nil && isQuery(p.statement) && p.statement.OnLogin(facts.catalog) {
		return err
	}
	if err := r.chooseCells(); err != nil {
		return err
	}
	if model == nil && !slices.Contains(r.cells, p.model) {
		model = &r.cells[max(0, slices.IndexFunc(r.cells, r.isUp))]
	}
	if model != nil && *model != p.model {
		p.model = *model
		facts, err = db.lookUp()
	}
	if p.facts = facts.text; err == nil && mayReuse && caches && known != nil && known.facts == p.facts && known.model == p.model &&
		known.options.OneCell == p.options.OneCell && known.options.Namesakes == p.options.Namesakes {
		r.prepared, r.cached = known, true
		return nil
	}
	if err == nil {
		err = r.makePlan(db, facts.catalog)
	}
	if err != nil {
		if other := r.otherModel(db, err); other != nil && (model == nil || mayReuse) {
			return r.prepare(afresh, other)
		}
		return err
	}
	if caches && !p.plan.Fleeting {
		plans.Add(key, p)
	}
	return nil
}

func isQuery(s *planner.Statement) bool { return s.Node.GetSelectStmt() != nil && !s.Writes }

func (r *run) isUp(at grid.Coord) bool {
	state, _ := r.m.State(r.m.At(at))
	return state == grid.StateUp
}

func (r *run) chooseCells() (err error) {
	if r.cells, err = r.m.Select(r.Caller.Target); err != nil {
		return err
	}
	r.options = planner.Options{Params: r.ParamOIDs, GridJoins: r.GridJoins, OneCell: len(r.cells) == 1}
	if r.statement.Names.Special {
		names := map[string]bool{}
		for _, at := range r.cells {
			names[r.m.At(at).GetDatabase()] = true
		}
		r.options.Namesakes = len(names) < len(r.cells)
	}
	return nil
}

// otherModel finds a cell that accepts what the model has refused, for a statement that may not need the model's rows.
func (r *run) otherModel(db *database, refusal error) *grid.Coord {
	if !isMisfit(refusal) || db.refused == nil || !r.statement.Names.Special && !r.Caller.Partial {
		return nil
	}
	c, query := r.Caller, *db.refused
	query.Only = slices.DeleteFunc(slices.Clone(r.cells), func(at grid.Coord) bool { return at == r.model || !r.isUp(at) })
	if c.Partial, query.ParamOIDs = true, builtInOnly(query.ParamOIDs); len(query.Only) == 0 {
		return nil
	}
	reports, _ := r.calls.Query(r.ctx, c, c.Target, query, &answer{}) // The reports tell.
	if i := slices.IndexFunc(reports, func(report grid.Report) bool { return report.Outcome == grid.OK }); i >= 0 {
		return &reports[i].At
	}
	return nil
}

func (r *run) makePlan(db *database, catalog *planner.Catalog) (err error) {
	if r.model != r.m.Self.At {
		r.options.Params = builtInOnly(r.options.Params)
	}
	if s := r.statement; isQuery(s) || needsPlan(s) {
		r.plan, err = s.Plan(catalog, db, r.options)
	} else {
		r.plan = &planner.Plan{Kind: planner.Scan, Verbatim: true, Fleeting: true}
		r.plan.Steps = []*planner.Step{{SQL: s.Text}}
		r.plan.Description, err = db.Describe(s.Text, r.options.Params)
	}
	if err != nil || r.plan.Kind == planner.Login {
		return err
	}
	if err := r.makeChecks(db); err != nil {
		return err
	}
	return r.makeShape()
}

// makeShape gives the plan's types the numbers that they have here. One that this cell lacks is text.
func (r *run) makeShape() error {
	types := slices.Clone(r.plan.Params)
	for _, column := range r.plan.Columns {
		types = append(types, column.Type)
	}
	var foreign []string
	for _, t := range types {
		if !t.BuiltIn() && r.model != r.m.Self.At {
			foreign = append(foreign, t.SQL)
		}
	}
	var own answer
	if foreign != nil {
		r.plan.Fleeting = true
		statement := postgres.Text(`SELECT pg_catalog.to_regtype(name)::pg_catalog.oid FROM pg_catalog.unnest($1::pg_catalog.text[]) AS name`, textArray(foreign))
		if err := r.calls.Local(r.ctx, r.Caller, calls.Query{Statement: statement}, &own); err != nil {
			return err
		}
	}
	number := func(t planner.Type, otherwise uint32) uint32 {
		if t.BuiltIn() || foreign == nil {
			return t.OID
		}
		if oid := atoi(own.rows[slices.Index(foreign, t.SQL)][0]); oid != 0 {
			return oid
		}
		return otherwise
	}
	r.shape = &rpc.Shape{ReturnsRows: r.plan.Columns != nil, Cell: r.m.Name(r.model)}
	for _, t := range r.plan.Params {
		r.shape.Params = append(r.shape.Params, number(t, pgtype.UnknownOID))
	}
	for _, c := range r.plan.Columns {
		r.shape.Columns = append(r.shape.Columns, rpc.Column{Name: c.Name, OID: number(c.Type, pgtype.TextOID), Modifier: c.Modifier, Size: c.Size})
	}
	return nil
}
