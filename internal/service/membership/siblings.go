package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// A process shows what it serves in the application_name of its own connection to a server. Every role on the
// server can see that, so the cells of one server find each other with no set-up, whatever their databases are called.
const (
	// oneCellFormat has the place of the cell that the connection is to, and the beginnings of its server's id and its own.
	oneCellFormat = "narugn cell (%d,%d) %s %s"
	// These are followed by the number of a database that keeps the map, or 0. A follower takes up the databases that are adopted.
	manyCellsName = "narugn cells"
	followerName  = "narugn server"
)

type advertisement struct {
	follows bool
	shown   string // guarded by the registry's lock
}

// AddServer has the registry show the process's cells to others on a server. Use it before the server starts.
func (r *Registry) AddServer(server *database.Server, follows bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[server] = &advertisement{follows: follows}
	server.OnConnect(func(ctx context.Context, conn *pgx.Conn) error { return r.show(ctx, conn, server, r.nameOn(server)) })
}

func (r *Registry) advertise(ctx context.Context) (err error) {
	r.mu.Lock()
	shown := map[*database.Server]string{}
	for server, a := range r.servers {
		shown[server] = a.shown
	}
	r.mu.Unlock()
	for server, old := range shown {
		if name := r.nameOn(server); name != old {
			err = cmp.Or(server.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error { return r.show(ctx, conn, server, name) }), err)
		}
	}
	return err
}

func (r *Registry) show(ctx context.Context, conn *pgx.Conn, server *database.Server, name string) error {
	if _, err := conn.Exec(ctx, `SELECT set_config('application_name', $1, false)`, name); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[server].shown = name
	return nil
}

// cellsOn returns the process's cells on a PostgreSQL server, in order of place.
func (r *Registry) cellsOn(server *database.Server) (cells []placed) {
	for _, list := range r.byServer() {
		cells = append(cells, slices.DeleteFunc(list, func(c placed) bool { return c.DB.Server() != server })...)
	}
	slices.SortStableFunc(cells, func(a, b placed) int { return cmp.Or(a.self.At.Compare(b.self.At), cmp.Compare(a.self.Id, b.self.Id)) })
	return cells
}

func (r *Registry) nameOn(server *database.Server) string {
	cells := r.cellsOn(server)
	r.mu.Lock()
	defer r.mu.Unlock()
	var keeper uint32
	if keeping := keepersOf(cells); len(cells) > 0 {
		keeper = append(keeping, cells[0])[0].DB.ID()
	}
	switch {
	case r.servers[server].follows:
		return fmt.Sprint(followerName, " ", keeper)
	case len(cells) == 0:
		return "narugn"
	case len(cells) == 1 && keeper == server.Home():
		self := cells[0].self
		return fmt.Sprintf(oneCellFormat, self.X, self.Y, short(self.GetServer().GetId()), short(self.Id))
	default:
		return fmt.Sprint(manyCellsName, " ", keeper)
	}
}

func short(id string) string { return id[:min(len(id), 8)] }

// Process is a Narugn process that is running on a PostgreSQL server.
type Process struct {
	PID  uint32
	Role string
	// Home is the database that its own connection is to, and Keeper one in which it keeps its map, if it has cells.
	Home, Keeper string
	Follows      bool

	at     *grid.Coord // of its cell, if it has only the one
	server string      // the beginning of that cell's server's id
}

// Processes lists those on the server that conn is to, apart from conn's own. Only an admin's session is believed.
func Processes(ctx context.Context, conn *pgx.Conn) ([]Process, error) {
	rows, _ := conn.Query(ctx, `SELECT pid, usename::text, a.datname::text, application_name, coalesce(keeper.datname::text, '')
		FROM pg_catalog.pg_stat_activity AS a LEFT JOIN pg_catalog.pg_database AS keeper ON keeper.oid = pg_catalog.substring(application_name, '^narugn [a-z]+ ([0-9]{1,10})$')::int8
		WHERE application_name ~ '^narugn (cell|cells|server) ' AND pid <> pg_catalog.pg_backend_pid()
		  AND coalesce(pg_catalog.pg_has_role(usesysid, pg_catalog.to_regrole('narugn_admin'), 'MEMBER'), usename = session_user)`) // the error comes with the rows
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (p Process, err error) {
		var name, cell string
		var at grid.Coord
		err = row.Scan(&p.PID, &p.Role, &p.Home, &name, &p.Keeper)
		if _, notOne := fmt.Sscanf(name, oneCellFormat, &at.X, &at.Y, &p.server, &cell); notOne == nil {
			p.at, p.Keeper = &at, p.Home
		}
		p.Follows = strings.HasPrefix(name, followerName)
		return p, err
	})
}

// others lists the other processes on the cell's server that have cells. Those who ask at one moment share the answer.
func (s *Service) others(ctx context.Context) ([]Process, error) {
	server := s.DB.Server()
	found, err, _ := s.registry.looks.Do(fmt.Sprintf("%p", server), func() (any, error) { return owner.Ask(ctx, server.Owner, Processes) })
	return slices.DeleteFunc(slices.Clone(found.([]Process)), func(p Process) bool { return p.Keeper == "" }), err
}

func (s *Service) readSibling(ctx context.Context, database string) (self *wire.Record, members []*wire.Record, err error) {
	err = s.DB.Sibling(ctx, database, func(conn *pgx.Conn) (err error) {
		self, members, err = Read(ctx, conn)
		return err
	})
	return self, members, err
}

// checkNoOriginal refuses a copy of a cell that runs in another database of the same server.
func (s *Service) checkNoOriginal(ctx context.Context, self *wire.Record) error {
	if s.stored.original == "" {
		return nil
	}
	var runs bool
	// A database that cannot be read is not one that runs the cell.
	_ = s.DB.Sibling(ctx, s.stored.original, func(conn *pgx.Conn) error {
		if claimed, err := owner.Claimed(ctx, conn); err != nil || !claimed {
			return err
		}
		return conn.QueryRow(ctx, `SELECT id::text = $1 FROM narugn.cell`, self.GetId()).Scan(&runs)
	})
	if runs {
		return grid.Faultf(grid.ErrCopy.GetCode(), "%v, in database %q", grid.ErrCopy, s.stored.original).WithHint("%s", grid.ErrCopy.GetHint())
	}
	return nil
}

// Find returns the addresses of the other processes on a node's PostgreSQL server that may run a cell of its server at a place.
func (r *Registry) Find(ctx context.Context, node *grid.Node, place grid.Coord) (addresses []string, err error) {
	m, s := node.Map(), r.serviceOf(node)
	if m.Self == nil {
		return nil, nil
	}
	server := m.Self.GetServer().GetId()
	if s == nil { // a relay
		for _, cell := range r.nodes.Servers() {
			if cell.Map().Self.GetServer().GetId() == server {
				s = r.serviceOf(cell)
			}
		}
	}
	if s == nil || s.DB.Server().Problem() != "" {
		return nil, nil
	}
	others, err := s.others(ctx)
	for _, p := range others {
		// A process that has several cells, and is linked to this one already, has told where they all are.
		linked := func(member *grid.Member) bool { return member.Reachable && member.Database == p.Keeper }
		if p.at != nil && (*p.at != place || p.server != short(server)) || p.at == nil && slices.ContainsFunc(m.Members, linked) {
			continue
		}
		found, _, _ := r.looks.Do(fmt.Sprintf("%p %s", s.DB.Server(), p.Keeper), func() (any, error) {
			keeper, _, err := s.readSibling(ctx, p.Keeper)
			return keeper, err // it is looked for again
		})
		if keeper := found.(*wire.Record); keeper.GetServer().GetId() == server {
			addresses = append(addresses, keeper.GetAddress())
		}
	}
	return addresses, err
}

// sibling is a running cell on this cell's PostgreSQL server.
type sibling struct {
	database string
	at       grid.Coord
	server   string // the beginning of its id
	// known returns what the cell knows of its grid.
	known func() ([]*wire.Record, error)
}

func (s *Service) siblings(ctx context.Context) (siblings []sibling, err error) {
	add := func(r *wire.Record, known func() ([]*wire.Record, error)) {
		siblings = append(siblings, sibling{r.GetDatabase(), grid.At(r), short(r.GetServer().GetId()), known})
	}
	for _, c := range s.registry.cellsOn(s.DB.Server()) {
		add(c.self.Record, func() ([]*wire.Record, error) { return c.Node.Records(), nil })
	}
	others, err := owner.Ask(ctx, s.DB.Server().Owner, Processes)
	for _, p := range others {
		read := func() ([]*wire.Record, error) {
			_, members, err := s.readSibling(ctx, p.Keeper)
			return members, err
		}
		if p.at != nil {
			siblings = append(siblings, sibling{p.Home, *p.at, p.server, read})
		} else if p.Keeper != "" {
			keeper, members, _ := s.readSibling(ctx, p.Keeper) // another role's cells are of no use
			for _, member := range members {
				if member.GetAddress() == keeper.GetAddress() && !member.GetRemoved() {
					add(member, func() ([]*wire.Record, error) { return members, nil })
				}
			}
		}
	}
	return siblings, err
}
