package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// plan is an adoption that has been worked out and checked, and not yet made.
type plan struct {
	Adoption
	*survey
	options   install.Options
	matched   []*database
	newcomers []*database // that become new cells
	restored  []*database // that take over the cells that they hold
	records   map[*database]*wire.Record
	// succeeds has the tombstone of the cell whose place a newcomer takes.
	succeeds map[*database]*wire.Record
	notes    []string

	mu     sync.Mutex
	dblink map[*database]string // the schema of the extension, for each database that has been found fit
}

func (a Adoption) plan(ctx context.Context, v *survey) (*plan, error) {
	p := &plan{
		Adoption: a, survey: v, options: install.Options{Confirmed: a.Confirmed},
		records: map[*database]*wire.Record{}, succeeds: map[*database]*wire.Record{}, dblink: map[*database]string{},
	}
	matched, exact, err := v.match(a.Match)
	if err != nil {
		return nil, err
	}
	if err := v.findCells(ctx); err != nil {
		return nil, err
	}
	// Those that prove unfit here are checked again below, for the reason.
	unknown := slices.DeleteFunc(slices.Clone(matched), func(db *database) bool { return db.isCell() && !exact })
	err = v.look(ctx, "checked", unknown, func(db *database, conn *pgx.Conn) {
		if !db.hasCore {
			_ = p.checkFit(ctx, db, conn)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, db := range matched {
		switch {
		case db.err != nil:
			return nil, db.err
		case db.self == nil:
			p.newcomers = append(p.newcomers, db)
		case !db.isCell():
			if err := p.sortOut(db, exact); err != nil {
				return nil, err
			}
		}
	}
	p.matched = matched
	if p.options.Logic, err = v.logicObjects(ctx, p.newcomers); err != nil {
		return nil, err
	}
	unchecked := slices.DeleteFunc(p.changed(), func(db *database) bool { _, fit := p.dblink[db]; return fit })
	err = v.each("", unchecked, func(db *database) error {
		return v.use(ctx, db.name, func(conn *pgx.Conn) error { return p.checkFit(ctx, db, conn) })
	})
	if err != nil || len(p.newcomers) == 0 {
		return p, err
	}
	return p, p.placeNewcomers()
}

func (p *plan) changed() []*database { return slices.Concat(p.restored, p.newcomers) }

func (p *plan) checkFit(ctx context.Context, db *database, conn *pgx.Conn) error {
	if db.served {
		return grid.Faultf(grid.CodeInUse, "a Narugn process already serves it").
			WithHint("Stop that process first, or give the database its place with \"narugn configure\".")
	}
	schema, err := install.Check(ctx, conn, p.options)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dblink[db] = schema
	}
	return err
}

func (p *plan) placeNewcomers() error {
	server, err := p.chooseServer()
	if err != nil {
		return err
	}
	known := p.known[server.GetId()]
	m := grid.MapOf(known)
	places, err := p.place(m, server)
	if err != nil {
		return err
	}
	if server, err = stretch(server, p.Area, places); err != nil {
		return err
	}
	var news []*wire.Record
	for i, db := range p.newcomers {
		if err := membership.CheckLogic(db.logic, m.Logic); err != nil {
			return about(db.name, err)
		}
		record := membership.NewCell(server, places[i], db.name)
		// A cell that the grid has heard of fails calls until it runs and has the grid's Logic, unless it is marked.
		record.DatabaseId, record.Tags = db.id, p.Tags
		record.AwaitsSchema = p.Migrate
		record.Joining = p.Migrate || m.Logic.Number != 0 || slices.ContainsFunc(p.cells(server.GetId()), func(db *database) bool { return db.served })
		p.records[db], news = record, append(news, record)
	}
	return grid.MapOf(grid.Union(known, news, slices.Collect(maps.Values(p.succeeds)))).Check()
}

// chooseServer returns the server that the newcomers join: the one named, or else the one
// beside the area, or else a new one.
func (p *plan) chooseServer() (*wire.Server, error) {
	a := p.Adoption
	candidates := slices.DeleteFunc(p.servers(), func(server *wire.Server) bool {
		if a.Server != "" {
			return server.GetName() != a.Server
		}
		polygon, err := grid.ParsePolygon(server.GetPolygon())
		holdsMatch := slices.ContainsFunc(p.matched, func(db *database) bool {
			return db.isCell() && db.self.GetServer().GetId() == server.GetId()
		})
		return !holdsMatch && (err != nil || !touches(polygon, a.Area))
	})
	switch len(candidates) {
	case 0:
		name := cmp.Or(a.Server, fmt.Sprintf("server_%d_%d", a.Area.Min.X, a.Area.Min.Y))
		return membership.NewServer(name, name, a.Area.Polygon(), cmp.Or(a.Connstr, dsn.Server(p.config)), "")
	case 1:
		return candidates[0], nil
	}
	var names []string
	for _, server := range candidates {
		names = append(names, server.GetName())
	}
	return nil, grid.Faultf(grid.CodeBadParameter, "the databases could join any of the servers %s", strings.Join(names, ", ")).
		WithHint("Choose one with --server, or give a new name to start a grid of their own.")
}

// servers returns the newest description of each server that has cells here, in order of name.
func (v *survey) servers() (servers []*wire.Server) {
	for id, known := range v.known {
		if cells := v.cells(id); len(cells) > 0 {
			servers = append(servers, membership.ServerAs(grid.MapOf(known), cells[0].self))
		}
	}
	slices.SortFunc(servers, func(a, b *wire.Server) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return servers
}

// place returns a place for each newcomer. One that has the name of a cell whose database is gone succeeds it.
func (p *plan) place(m *grid.Map, server *wire.Server) ([]grid.Coord, error) {
	held, gone := map[string]bool{}, map[string]*grid.Member{}
	for _, db := range p.cells(server.GetId()) {
		held[db.self.GetId()] = true
	}
	for _, member := range m.Members {
		if member.GetServer().GetId() == server.GetId() && !held[member.Id] {
			gone[member.Database] = member
		}
	}
	for _, db := range p.newcomers {
		if member := gone[db.name]; member != nil {
			p.succeeds[db] = grid.Tombstone(member.Record)
		}
	}
	area, wanted := p.Area, len(p.newcomers)-len(p.succeeds)
	free := choosePlaces(area, m.Places(), wanted)
	if len(free) < wanted {
		return nil, grid.Faultf(grid.CodeLimit, "the area %v..%v has room for %d of the %d new databases", area.Min, area.Max, len(free), wanted).
			WithHint("Give a larger --area. It must touch the cells that server %q has already, if any.", server.GetName())
	}
	places := make([]grid.Coord, len(p.newcomers))
	for i, db := range p.newcomers {
		if gone := p.succeeds[db]; gone != nil {
			places[i] = grid.At(gone)
		} else {
			places[i], free = free[0], free[1:]
		}
	}
	return places, nil
}

// stretch grows a server's polygon over the area, if the places need it.
func stretch(server *wire.Server, area grid.Area, places []grid.Coord) (*wire.Server, error) {
	polygon, err := grid.ParsePolygon(server.GetPolygon())
	if err != nil || !slices.ContainsFunc(places, func(at grid.Coord) bool { return !polygon.Contains(at) }) {
		return server, err
	}
	server = proto.CloneOf(server)
	server.Polygon, server.Version = bounds(area, polygon).Polygon(), server.GetVersion()+1
	return server, nil
}
