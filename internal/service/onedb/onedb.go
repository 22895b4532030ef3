// Package onedb answers a statement as if the cells of its target were one database.
//
// The [planner] splits the statement. This package tells it what the catalogs say, runs the cells' parts as calls, keeps
// their rows, and has this cell's database combine them. It takes the connection for that only when the cells have
// finished, so it never holds one while it waits for another.
package onedb

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// Service is one cell's way to the grid as one database.
type Service struct{ calls *calls.Service }

// New returns the service of the cell that makes these calls.
func New(calls *calls.Service) *Service { return &Service{calls} }

// Request is a statement and its caller, whose target it is for. Types have the numbers that they have in this cell's database.
type Request struct {
	Caller caller.Caller
	postgres.Statement
	Options
	// JSON and Exact are as for a [calls.Query].
	JSON, Exact bool
	// OwnLogin has a statement that needs no cell but this one end with [ErrLogin], for the caller to run in its own way.
	OwnLogin bool
	// Told are the columns that [Service.Describe] has given the caller, if it has asked.
	Told []rpc.Column
}

// ErrLogin says that a statement is for the login cell alone, and has not been run.
var ErrLogin = errors.New("the statement is for the login cell")

// run is one request on its way.
type run struct {
	Request
	ctx   context.Context
	calls *calls.Service
	m     *grid.Map
	// skipped counts the characters of the caller's text before the statement that is planned.
	skipped int
	// explain is the EXPLAIN around that statement, if there is one.
	explain *planner.Statement

	*prepared
	cached bool
	cells  []grid.Coord // the target's, less those that a partial call has lost

	params   postgres.Statement // those of the plan's SQL
	reports  map[grid.Coord]grid.Report
	asked    []grid.Coord // by the last step
	gathered int64        // bytes
	trace    map[*planner.Step]stepTrace
}

func (s *Service) begin(ctx context.Context, request Request) (*run, error) {
	r := &run{Request: request, ctx: ctx, calls: s.calls, m: s.calls.Node.Map()}
	if r.m.Self == nil {
		return nil, rpc.ErrNotConfigured
	}
	if r.Caller.Settings.Get("standard_conforming_strings") == "off" && strings.Contains(r.SQL, `\`) {
		return nil, grid.Faultf(grid.CodeUnsupported, "a statement on the grid as one database cannot have a backslash while standard_conforming_strings is off").
			WithHint("Turn it on, and write E'...' where a string has escapes.")
	}
	if statements, _ := sqltext.Split(r.SQL); len(statements) == 1 { // Otherwise the parser says what is wrong.
		r.narrow(statements[0].Text, statements[0].Offset)
	}
	if (sqltext.Statement{Text: r.SQL}).Keyword() == "EXPLAIN" {
		var err error
		if r.explain, err = planner.Parse(r.SQL); err != nil {
			return nil, r.placed(err)
		}
		r.narrow(r.explain.Inner())
	}
	return r, nil
}

func (r *run) narrow(text string, offset int) {
	r.SQL, r.skipped = text, r.skipped+utf8.RuneCountInString(r.SQL[:offset])
}

// placed makes an error's position count from the start of the caller's text.
func (r *run) placed(err error) error {
	if err == nil || grid.AsFault(err).GetPosition() == 0 {
		return err
	}
	fault := proto.CloneOf(grid.AsFault(err))
	fault.Position += int32(r.skipped)
	return fault
}

// Describe returns what a statement takes and returns, without running it.
func (s *Service) Describe(ctx context.Context, request Request) (*rpc.Shape, error) {
	r, err := s.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := r.prepareToDescribe(); err != nil {
		return nil, r.placed(err)
	}
	shape := r.shape
	if r.plan.Kind == planner.Login {
		if r.leavesLogin() {
			return nil, ErrLogin
		}
		var described answer
		if err := r.calls.Local(ctx, r.Caller, calls.Query{Statement: r.Statement, Describe: true}, &described); err != nil {
			return nil, r.placed(err)
		}
		shape = withOwnTypes(described.shape)
	}
	if r.explain != nil {
		return r.explainShape(shape.Params)
	}
	return shape, nil
}

// prepareToDescribe plans a statement whose parameters have no values yet. As NULLs, they let no filter choose a cell.
func (r *run) prepareToDescribe() error {
	if err := r.prepare(afresh, nil); err != nil {
		return err
	}
	r.Params = make([][]byte, len(r.plan.Params))
	return r.remodel()
}

// remodel plans again on a cell that the statement asks, if its filter is known to leave the model out. That cell's tables may differ.
func (r *run) remodel() error {
	if len(r.plan.Steps) != 1 || r.plan.Steps[0].Filter == "" || r.plan.Values != nil {
		return nil
	}
	if err := r.bindParams(); err != nil {
		return err
	}
	part, err := r.part(r.plan.Steps[0])
	if at := slices.IndexFunc(part.Only, r.isUp); err == nil && at >= 0 && !slices.Contains(part.Only, r.model) {
		return r.prepare(afresh, &part.Only[at])
	}
	return err
}

// leavesLogin reports whether the caller runs a statement of the login cell. Only a change's own connection sees what that
// has done to the catalogs, and waits for none of its locks. But only the caller's has all of its session's settings.
func (r *run) leavesLogin() bool {
	names := &r.statement.Names
	return r.OwnLogin && (r.Caller.Change == nil || names.Calls("set_config") || names.Tables == nil && (!names.LooksUp || names.ReadsSession))
}

// Query gives a sink the answer to a read-only statement. The reports are of the cells that were asked.
func (s *Service) Query(ctx context.Context, request Request, sink rpc.Sink) ([]grid.Report, error) {
	r, err := s.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	out := &result{Sink: sink}
	if err = r.prepare(fromCache, nil); err == nil && r.Told != nil && r.shape != nil && r.shape.Differs(&rpc.Shape{Columns: r.Told}) != nil {
		err = r.remodel() // as its description may have been
	}
	if err != nil {
		return nil, r.placed(err)
	}
	if err = r.answer(out); isMisfit(err) && !out.begun {
		// The plan may be out of date, or made on a cell that is unlike those which the statement asks.
		if forget(r.key()); r.asked != nil && !slices.Contains(r.asked, r.model) {
			err = r.again(&r.asked[0], out)
		} else if r.cached {
			err = r.again(nil, out)
		}
	}
	return r.sortedReports(), r.placed(err)
}

func (r *run) again(model *grid.Coord, out *result) error {
	if err := r.prepare(afresh, model); err != nil {
		return err
	}
	return r.answer(out)
}

// isMisfit reports whether an error says that some SQL does not fit a database's schema.
func isMisfit(err error) bool {
	return err != nil && pgerrcode.IsSyntaxErrororAccessRuleViolation(grid.AsFault(err).GetCode())
}

func (r *run) answer(out *result) error {
	switch {
	case r.plan.Kind == planner.Login && r.leavesLogin():
		return ErrLogin
	case r.explain != nil:
		return r.explainPlan(out)
	case r.statement.Writes:
		return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "a query is read-only, and cannot write or lock rows").WithHint("Use exec for writes and DDL.")
	case r.plan.Kind == planner.Login:
		return r.calls.Local(r.ctx, r.Caller, calls.Query{Statement: r.Statement, JSON: r.JSON, Exact: r.Exact && r.statement.Yields}, out)
	}
	return r.inUsersTerms(r.execute(out))
}

// inUsersTerms replaces an error that points into SQL of the planner's by the one that the cells find in the user's own text.
func (r *run) inUsersTerms(err error) error {
	if err == nil || grid.AsFault(err).GetPosition() == 0 {
		return err
	}
	plain := calls.Query{Describe: true, Bare: true, Part: calls.Part{Only: r.asked}}
	plain.SQL, plain.ParamOIDs = r.plan.Plain.SQL, builtInOnly(r.ParamOIDs)
	if r.asked != nil && plain.SQL != "" {
		if _, own := r.calls.Query(r.ctx, r.Caller, r.Caller.Target, plain, &answer{}); own != nil && grid.AsFault(own).GetPosition() > 0 {
			return r.plan.Plain.Place(own)
		}
	}
	return withoutPosition(err)
}

func (r *run) sortedReports() (reports []grid.Report) {
	for _, report := range r.reports {
		reports = append(reports, report)
	}
	slices.SortFunc(reports, func(a, b grid.Report) int { return a.At.Compare(b.At) })
	return reports
}

// result is the caller's sink.
type result struct {
	rpc.Sink
	// expect, if set, checks the shape that comes, and returns the one that the caller is to get.
	expect func(*rpc.Shape) (*rpc.Shape, error)
	begun  bool
}

func (r *result) Shape(shape *rpc.Shape) (err error) {
	if r.expect == nil {
		shape = withOwnTypes(shape)
	} else if shape, err = r.expect(shape); err != nil {
		return err
	}
	r.begun = true
	return r.Sink.Shape(shape)
}

func (r *result) WideRow(message *io.SectionReader) error { return rpc.GiveWideRow(r.Sink, message) }

// withOwnTypes returns a shape of this cell's with the real type of each column.
func withOwnTypes(shape *rpc.Shape) *rpc.Shape {
	own := *shape
	own.Columns = slices.Clone(shape.Columns)
	for i, oid := range shape.Types {
		own.Columns[i].OID = oid
	}
	return &own
}

// builtInOnly leaves it to each cell to infer the types that it has its own numbers for.
func builtInOnly(oids []uint32) []uint32 {
	known := make([]uint32, len(oids))
	for i, oid := range oids {
		if rpc.BuiltIn(oid) {
			known[i] = oid
		}
	}
	return known
}
