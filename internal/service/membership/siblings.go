package membership

import (
	"context"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres"
)

// A running cell shows its place in the application_name of the connection that owns its database.
// Every role on the server can see that, so cells of one server find each other with no set-up,
// whatever their databases are called.
const cellNameFormat = "narugn cell (%d,%d) %s %s"

// sibling is a running cell on this cell's PostgreSQL server.
type sibling struct {
	database     string
	at           grid.Coord
	server, cell string // the beginnings of their ids
}

func short(id string) string { return id[:min(len(id), 8)] }

func advertise(ctx context.Context, conn *pgx.Conn, self *wire.Record) error {
	name := "narugn"
	if self != nil {
		name = fmt.Sprintf(cellNameFormat, self.GetX(), self.GetY(), short(self.GetServer().GetId()), short(self.GetId()))
	}
	_, err := conn.Exec(ctx, `SELECT set_config('application_name', $1, false)`, name)
	return err
}

// listSiblings lists the cells in the server's other databases. Only an admin's session is believed.
func listSiblings(ctx context.Context, conn *pgx.Conn) ([]sibling, error) {
	var siblings []sibling
	var database, name string
	rows, _ := conn.Query(ctx, `SELECT datname::text, application_name FROM pg_stat_activity
		WHERE application_name LIKE 'narugn cell %' AND datname <> current_database() AND pg_has_role(usesysid, 'narugn_admin', 'MEMBER')`)
	_, err := pgx.ForEachRow(rows, []any{&database, &name}, func() error {
		sib := sibling{database: database}
		if _, err := fmt.Sscanf(name, cellNameFormat, &sib.at.X, &sib.at.Y, &sib.server, &sib.cell); err == nil {
			siblings = append(siblings, sib)
		}
		return nil
	})
	return siblings, err
}

func (s *Service) siblings(ctx context.Context) (siblings []sibling, err error) {
	found := make(chan []sibling, 1)
	err = s.DB.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		siblings, err := listSiblings(ctx, conn)
		found <- siblings
		return err
	})
	if err != nil {
		return nil, postgres.Fault(err)
	}
	return <-found, nil
}

// checkNoOriginal refuses a copy of a cell that runs in another database of the same server.
func checkNoOriginal(ctx context.Context, conn *pgx.Conn, self *wire.Record) error {
	siblings, err := listSiblings(ctx, conn)
	for _, sib := range siblings {
		if sib.cell == short(self.GetId()) {
			return grid.Faultf(grid.ErrCopy.GetCode(), "%v, in database %q", grid.ErrCopy, sib.database).WithHint("%s", grid.ErrCopy.GetHint())
		}
	}
	return err
}

func (s *Service) readSibling(ctx context.Context, database string) (self *wire.Record, members []*wire.Record, err error) {
	conn, err := s.DB.Sibling(ctx, database)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close(ctx)
	return Read(ctx, conn)
}

// Find returns the address of the running cell of this cell's own server at a place, or "".
func (s *Service) Find(ctx context.Context, place grid.Coord) (string, error) {
	self := s.Node.Map().Self
	if self == nil || s.DB.Problem() != "" {
		return "", nil
	}
	siblings, err := s.siblings(ctx)
	for _, sib := range siblings {
		if sib.at == place && sib.server == short(self.GetServer().GetId()) {
			neighbour, _, err := s.readSibling(ctx, sib.database)
			return neighbour.GetAddress(), err
		}
	}
	return "", err
}

// MayHold reports whether a cell of this cell's own server could be at a place.
func (s *Service) MayHold(place grid.Coord) bool {
	self := s.Node.Map().Self
	return self != nil && s.polygon.contains(self.GetServer().GetPolygon(), place)
}

// polygonCache remembers the answers for the cell's few neighbouring places, since exact geometry is slow.
type polygonCache struct {
	mu     sync.Mutex
	text   string
	inside map[grid.Coord]bool
}

func (c *polygonCache) contains(text string, place grid.Coord) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.text != text || c.inside == nil {
		c.text, c.inside = text, map[grid.Coord]bool{}
	}
	inside, known := c.inside[place]
	if !known {
		polygon, err := grid.ParsePolygon(text)
		inside = err == nil && polygon.Contains(place)
		c.inside[place] = inside
	}
	return inside
}
