package membership

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// Placement says where a database becomes a cell: on a new server that it describes, or on that of the cell Like.
type Placement struct {
	Name         string  `json:"name"`
	FullName     string  `json:"full_name"`
	Polygon      string  `json:"polygon"`
	Connstr      string  `json:"connstr"`
	LocalConnstr string  `json:"local_connstr"`
	At           *string `json:"at"`
	Like         *string `json:"like"`
}

// change makes one change of configuration at a time, to a cell that has its place.
func (s *Service) change(do func(*grid.Map) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	m := s.Node.Map()
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	return do(m)
}

var conventionalName = regexp.MustCompile(`^narugn_cell_(-?\d+)_(-?\d+)$`)

func (s *Service) place(at *string) (grid.Coord, error) {
	if at != nil {
		return grid.ParseCoord(*at)
	}
	if match := conventionalName.FindStringSubmatch(s.DB.Database()); match != nil {
		return grid.ParseCoord(match[1] + "," + match[2])
	}
	return grid.Coord{}, grid.Faultf(grid.CodeBadParameter, "the name of database %q does not give the cell's coordinates", s.DB.Database()).
		WithHint("Pass them, as in at => '(2,3)', or name the database narugn_cell_2_3.")
}

// Configure makes the database a cell.
func (s *Service) Configure(ctx context.Context, a Placement) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	m := s.Node.Map()
	at, err := s.place(a.At)
	if err != nil {
		return err
	}
	var server *wire.Server
	var members []*wire.Record
	if a.Like == nil {
		server, err = NewServer(a.Name, a.FullName, a.Polygon, a.Connstr, a.LocalConnstr)
	} else if err = checkConnstr("local_connstr", a.LocalConnstr); err == nil && m.Self == nil {
		server, members, err = s.serverOf(ctx, *a.Like, databaseOf(a.LocalConnstr), at)
	}
	if err != nil {
		return err
	}
	if m.Self != nil {
		return s.reconfigure(ctx, m, at, server)
	}
	if err := CheckLogic(s.DB.Logic.Version(), grid.MapOf(members).Logic); err != nil {
		return err
	}
	self := NewCell(server, at, s.DB.Database())
	if err := grid.MapOf(append(members, self)).Check(); err != nil {
		return err
	}
	// From here on the change is made, and a caller that hangs up must not leave it half made.
	made := context.WithoutCancel(ctx)
	err = s.DB.Use(made, func(conn *pgx.Conn) error {
		if err := Place(made, conn, self, members); err != nil {
			return err
		}
		return noteFoundAt(made, conn)
	})
	if err != nil {
		return postgres.Fault(err)
	}
	if err := s.join(self, members); err != nil {
		return err
	}
	if err := cmp.Or(s.storeSelf(made, func(*wire.Record) {}), s.registry.save(made), s.registry.advertise(made)); err != nil {
		return err
	}
	s.Logger.Info("configured", "at", at.String(), "server", server.GetName())
	s.announce(ctx)
	return nil
}

// CheckLogic refuses a new cell whose database brings Logic along that would spread through the grid. An older version catches up.
func CheckLogic(own, theirs grid.LogicVersion) error {
	if theirs.Number == 0 || own.Number < theirs.Number || own.Hash == theirs.Hash {
		return nil
	}
	return grid.Faultf(grid.CodeNotReady, "this database has different Logic: its version %d would replace the grid's version %d", own.Number, theirs.Number).
		WithHint("Make it a server of its own, deploy the grid's Logic on it, and remove_cell it again. Or start afresh with \"narugn uninstall\".")
}

// reconfigure lets a set-up script run twice and a cell take a new connstr, and refuses anything else.
func (s *Service) reconfigure(ctx context.Context, m *grid.Map, at grid.Coord, server *wire.Server) error {
	self, own := m.Self, m.Self.GetServer()
	switch {
	case self.At != at:
	case server == nil:
		return nil
	case server.GetName() == own.GetName() && samePolygon(server.GetPolygon(), own.GetPolygon()):
		return s.changeSelf(ctx, func(r *wire.Record) {
			r.Server.Connstr, r.Server.LocalConnstr = server.GetConnstr(), server.GetLocalConnstr()
		})
	}
	return grid.Faultf(grid.CodeDuplicate, "this database is already cell %v of server %q", self.At, self.GetServer().GetName()).
		WithHint("set_polygon reshapes its server. To move the cell, remove_cell it first.")
}

// samePolygon compares corners, since PostgreSQL and Narugn may print one polygon differently.
func samePolygon(a, b string) bool {
	first, errA := grid.ParsePolygon(a)
	second, errB := grid.ParsePolygon(b)
	return errA == nil && errB == nil && slices.Equal(first.Corners(), second.Corners())
}

// serverOf reads the server and the members of a cell on the same PostgreSQL server.
func (s *Service) serverOf(ctx context.Context, like, database string, at grid.Coord) (*wire.Server, []*wire.Record, error) {
	model, err := grid.ParseCoord(like)
	if err != nil {
		return nil, nil, err
	}
	siblings, err := s.siblings(ctx)
	if err != nil {
		return nil, nil, err
	}
	candidates := slices.DeleteFunc(slices.Clone(siblings), func(sib sibling) bool { return sib.at != model })
	if named := slices.IndexFunc(candidates, func(sib sibling) bool { return sib.database == database }); named >= 0 {
		candidates = candidates[named : named+1]
	}
	var members []*wire.Record
	switch len(candidates) {
	case 0:
		if database == "" || database == s.DB.Database() {
			database = fmt.Sprintf("narugn_cell_%d_%d", model.X, model.Y)
		}
		var stopped *wire.Record
		if stopped, members, err = s.readSibling(ctx, database); stopped == nil || grid.At(stopped) != model {
			members = nil
		}
	case 1:
		database = candidates[0].database
		members, err = candidates[0].known()
	default:
		return nil, nil, grid.Faultf(grid.CodeBadParameter, "databases %s and %s are each a cell %v, of different grids", candidates[0].database, candidates[1].database, model).
			WithHint("Say which with dbname=NAME in local_connstr.")
	}
	m := grid.MapOf(members)
	if m.At(model) == nil {
		fault := grid.Faultf(grid.CodeUndefined, "this PostgreSQL server has no running cell %v", model).
			WithHint("Start that cell's process. The first cell of a server is configured with the server's name and polygon.")
		if err != nil {
			fault.Detail = fmt.Sprintf("Looking in database %q: %v", database, err)
		}
		return nil, nil, fault
	}
	server := ServerAs(m, m.At(model).Record)
	for _, sib := range siblings {
		// The model may not have heard of a cell that has no neighbour yet.
		if sib.at == at && sib.server == short(server.GetId()) {
			return nil, nil, grid.Faultf(grid.CodeDuplicate, "the coordinates %v are already in use", at).
				WithDetail("Database %q is there.", sib.database).WithHint("Choose other coordinates, or free these with remove_cell.")
		}
	}
	return server, members, nil
}
