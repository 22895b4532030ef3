package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/service/membership"
)

// plan is an adoption that has been worked out and checked, and not yet made.
type plan struct {
	matched   []*database
	newcomers []*database // the matched that are not cells yet
	records   map[*database]*wire.Record
	siblings  []*database    // the cells that the server has already
	news      []*wire.Record // what they must learn
	members   []*wire.Record // the whole grid afterwards
}

func (a Adoption) plan(databases []*database, connstr string) (*plan, error) {
	matched, err := a.match(databases)
	if err != nil {
		return nil, err
	}
	p := &plan{matched: matched, records: map[*database]*wire.Record{}}
	p.newcomers = slices.DeleteFunc(slices.Clone(matched), (*database).isCell)
	if len(p.newcomers) == 0 {
		return p, nil
	}
	server, err := a.server(databases, matched, connstr)
	if err != nil {
		return nil, err
	}
	var known []*wire.Record
	p.siblings, known = cellsOf(databases, server.GetId())
	places, err := p.place(a.Area, grid.MapOf(known), server, databases)
	if err != nil {
		return nil, err
	}
	if server, err = stretch(server, a.Area, places); err != nil {
		return nil, err
	}
	for i, db := range p.newcomers {
		p.records[db] = membership.NewCell(server, places[i], db.name())
		p.news = append(p.news, p.records[db])
	}
	p.members = grid.Union(known, p.news)
	return p, grid.MapOf(p.members).Check()
}

func (a Adoption) match(databases []*database) ([]*database, error) {
	pattern, err := matcher(a.Match)
	if err != nil {
		return nil, grid.Faultf(grid.CodeBadParameter, "the pattern %q is not UTF-8 text", a.Match)
	}
	var matched []*database
	for _, db := range databases {
		if !pattern.MatchString(db.name()) || db.name() == "postgres" && a.Match != "postgres" {
			continue
		}
		if db.err != nil {
			return nil, db.err
		}
		matched = append(matched, db)
	}
	if len(matched) == 0 {
		return nil, grid.Faultf(grid.CodeUndefined, "no database of the server matches %q", a.Match).
			WithHint("In a pattern, * or %% stands for any text and ? for one character, as in 'tenant_*'. Templates never match.")
	}
	return matched, nil
}

// server returns the server that the newcomers join: the one named, or else the one
// beside the area, or else a new one.
func (a Adoption) server(databases, matched []*database, connstr string) (*wire.Server, error) {
	existing := serversOf(databases)
	candidates := slices.DeleteFunc(slices.Clone(existing), func(server *wire.Server) bool {
		if a.Server != "" {
			return server.GetName() != a.Server
		}
		polygon, err := grid.ParsePolygon(server.GetPolygon())
		holdsMatch := slices.ContainsFunc(matched, func(db *database) bool {
			return db.isCell() && db.self.GetServer().GetId() == server.GetId()
		})
		return !holdsMatch && (err != nil || !touches(polygon, a.Area))
	})
	switch len(candidates) {
	case 0:
		name := cmp.Or(a.Server, fmt.Sprintf("server_%d_%d", a.Area.Min.X, a.Area.Min.Y))
		return membership.NewServer(name, name, a.Area.Polygon(), cmp.Or(a.Connstr, connstr), "")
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

// serversOf returns the newest description of each server that the databases are cells of.
func serversOf(databases []*database) []*wire.Server {
	var servers []*wire.Server
	for _, db := range databases {
		id := db.self.GetServer().GetId()
		if db.isCell() && !slices.ContainsFunc(servers, func(server *wire.Server) bool { return server.GetId() == id }) {
			_, known := cellsOf(databases, id)
			servers = append(servers, membership.ServerAs(grid.MapOf(known), db.self))
		}
	}
	return servers
}

// place returns a place for each newcomer. One that has the name of a cell whose database
// is gone succeeds it, which also finishes an adoption that was interrupted.
func (p *plan) place(area grid.Area, m *grid.Map, server *wire.Server, databases []*database) ([]grid.Coord, error) {
	inherited := map[string]grid.Coord{}
	for _, member := range m.Members {
		succeeded := member.GetServer().GetId() == server.GetId() &&
			slices.ContainsFunc(p.newcomers, func(db *database) bool { return db.name() == member.Database }) &&
			!slices.ContainsFunc(databases, func(db *database) bool { return db.isCell() && db.self.GetId() == member.Id })
		if succeeded {
			inherited[member.Database] = member.At
			p.news = append(p.news, grid.Tombstone(member.Record))
		}
	}
	wanted := len(p.newcomers) - len(inherited)
	free := choosePlaces(area, m.Places(), wanted)
	if len(free) < wanted {
		return nil, grid.Faultf(grid.CodeLimit, "the area %v..%v has room for %d of the %d new databases", area.Min, area.Max, len(free), wanted).
			WithHint("Give a larger --area. It must touch the cells that server %q has already, if any.", server.GetName())
	}
	places := make([]grid.Coord, len(p.newcomers))
	for i, db := range p.newcomers {
		var ok bool
		if places[i], ok = inherited[db.name()]; !ok {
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
