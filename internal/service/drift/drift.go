// Package drift groups a grid's cells by their schemas, and says how the groups differ.
//
// Every cell answers with a digest of its schema, and only one cell for each digest with the schema itself.
package drift

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

const surveyOp rpc.Method[request, schema] = "drift.survey"

type request struct {
	// Whole asks for the facts too.
	Whole bool
	// Ledgers are left out, as the tools' usual ones are. Each is SCHEMA.TABLE.
	Ledgers []string
}

// isLedger reports whether a name is that of a ledger, or of its column or sequence.
func (r request) isLedger(name string) bool {
	name = strings.ReplaceAll(name, `"`, "")
	return ledger.MatchString(name) || slices.ContainsFunc(r.Ledgers, func(table string) bool {
		rest, found := strings.CutPrefix(name, table)
		return found && (rest == "" || rest == "_id_seq" || rest[0] == '.')
	})
}

// schema is one cell's.
type schema struct {
	Major  string // of PostgreSQL
	Digest string
	Facts  []catalog.Fact
}

// Service is one cell's side of drift.
type Service struct {
	node *grid.Node
	db   *database.DB
}

// New makes the service, and has the node serve it.
func New(node *grid.Node, db *database.DB) *Service {
	s := &Service{node: node, db: db}
	surveyOp.Serve(node, s.survey)
	return s
}

// ledger matches the migration tools' own tables, which each of their releases has made differently.
var ledger = regexp.MustCompile(`\.(` + folder.GolangMigrate.Ledger() + `|` + folder.Goose.Ledger() + `(_id_seq)?|` + folder.Plain.Ledger() + `)(\.|$)`)

func (s *Service) survey(ctx context.Context, _ *grid.Task, r request) (found schema, err error) {
	err = s.db.UseLong(ctx, func(conn *pgx.Conn) (err error) {
		found.Major = leadingNumber.FindString(conn.PgConn().ParameterStatus("server_version"))
		found.Facts, err = catalog.Survey(ctx, conn)
		return err
	})
	found.Facts = slices.DeleteFunc(found.Facts, func(f catalog.Fact) bool { return r.isLedger(f.Name) || r.isLedger(f.Of) })
	if found.Digest = digestOf(found.Facts); !r.Whole {
		found.Facts = nil
	}
	return found, postgres.Fault(err)
}

var leadingNumber = regexp.MustCompile(`^[0-9]+`)

func digestOf(facts []catalog.Fact) string {
	digest := sha256.New()
	for _, f := range facts {
		fmt.Fprintf(digest, "%s\x00%s\x00%s\x00", f.Kind, f.Name, f.Definition)
	}
	return string(digest.Sum(nil))
}

// Group is the cells that have one schema.
type Group struct {
	Cells []grid.Coord `json:"cells"`
	// Differences are from the first group.
	Differences []Difference `json:"differences"`

	schema schema
}

// Compare groups a target's cells. The first group is the largest or, if a model is given, that cell's.
// It leaves out some ledgers, given as SCHEMA.TABLE.
func (s *Service) Compare(ctx context.Context, target grid.Target, model *grid.Target, ledgers []string) (groups []*Group, reports []grid.Report, err error) {
	cells, err := rpc.Select(s.node, target)
	if err != nil {
		return nil, nil, err
	}
	like, err := s.chooseModel(model)
	if err != nil {
		return nil, nil, err
	}
	cells = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(cells, like)), grid.Coord.Compare))
	for _, a := range surveyOp.Ask(ctx, s.node, cells, request{Ledgers: ledgers}) {
		if reports = append(reports, a.Report); a.Outcome == grid.OK {
			groups = join(groups, &Group{Cells: []grid.Coord{a.At}, schema: a.Value})
		} else if slices.Contains(like, a.At) {
			return nil, reports, grid.Faultf(grid.CodeUnreachable, "cell %s did not give its schema: %s", s.node.Map().Name(a.At), a.Fault.GetMessage()).
				WithHint("Choose another cell to compare with.")
		}
	}
	if len(groups) > 1 {
		if groups, err = s.describe(ctx, groups, ledgers); err != nil {
			return nil, reports, err
		}
	}
	rank := func(g *Group) int {
		if len(like) > 0 && slices.Contains(g.Cells, like[0]) {
			return len(cells) + 1
		}
		return len(g.Cells)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(rank(b), rank(a)) })
	for _, g := range groups {
		slices.SortFunc(g.Cells, grid.Coord.Compare)
		g.Differences = differences(groups[0].schema.Facts, g.schema.Facts)
	}
	return groups, reports, ctx.Err()
}

func (s *Service) chooseModel(model *grid.Target) ([]grid.Coord, error) {
	if model == nil {
		return nil, nil
	}
	cells, err := rpc.Select(s.node, *model)
	if err == nil && len(cells) != 1 {
		err = grid.Faultf(grid.CodeBadParameter, "%.200q matches %d cells", model.String(), len(cells)).WithHint("Name one cell to compare with, by its place or its database.")
	}
	return cells, err
}

func join(groups []*Group, g *Group) []*Group {
	for _, other := range groups {
		if other.schema.Digest == g.schema.Digest {
			other.Cells = append(other.Cells, g.Cells...)
			return groups
		}
	}
	return append(groups, g)
}

// describe fetches each group's schema, and joins the groups that only their PostgreSQL sets apart.
func (s *Service) describe(ctx context.Context, groups []*Group, ledgers []string) (joined []*Group, err error) {
	firsts := make([]grid.Coord, len(groups))
	for i, g := range groups {
		firsts[i] = g.Cells[0]
	}
	mixed := slices.ContainsFunc(groups, func(g *Group) bool { return g.schema.Major != groups[0].schema.Major })
	for i, a := range surveyOp.Ask(ctx, s.node, firsts, request{Whole: true, Ledgers: ledgers}) {
		g := groups[i]
		switch {
		case a.Outcome != grid.OK:
			return nil, rpc.Failure(s.node.Map(), []grid.Report{a.Report}, false)
		case a.Value.Digest != g.schema.Digest && len(g.Cells) > 1:
			return nil, grid.Faultf(grid.CodeInUse, "the schema of cell %s changed while it was being compared", s.node.Map().Name(a.At)).
				WithHint("Try again once no migration is running.")
		}
		if g.schema = a.Value; mixed {
			g.schema.Facts = acrossReleases(g.schema.Facts)
			g.schema.Digest = digestOf(g.schema.Facts)
		}
		joined = join(joined, g)
	}
	return joined, nil
}

var (
	qualifier = regexp.MustCompile(`([\pL_][\pL\pN_$]*|"[^"]*")\.`)
	spaces    = regexp.MustCompile(`\s+`)
)

// acrossReleases leaves out what one schema has differently under two major releases: the versions of extensions,
// and the names of tables before a view's columns, which from 16 on are printed only where they are needed.
func acrossReleases(facts []catalog.Fact) []catalog.Fact {
	facts = slices.Clone(facts)
	for i, f := range facts {
		switch f.Kind {
		case catalog.Extension:
			facts[i].Definition, _, _ = strings.Cut(f.Definition, catalog.ExtensionVersion)
		case catalog.View, catalog.MaterializedView, catalog.Rule:
			facts[i].Definition = spaces.ReplaceAllString(qualifier.ReplaceAllString(f.Definition, ""), " ")
		}
	}
	return facts
}
