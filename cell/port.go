package cell

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/gridport"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

// noteDatabase records that the process has been asked to serve a database. A name that has stood for
// databases of two servers stays ambiguous when one of them goes, lest its clients get the other.
func (p *Process) noteDatabase(config *pgx.ConnConfig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, server := cmp.Or(config.Database, config.User), dsn.Server(config)
	if !slices.Contains(p.serversByName[name], server) {
		p.serversByName[name] = append(p.serversByName[name], server)
	}
}

func (p *Process) isAmbiguous(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.serversByName[name]) > 1
}

// portLogin finds the cell that a person has named, by its database or else by its coordinates.
func (p *Process) portLogin(database, user string) (listener.Login, error) {
	p.starting.Wait() // Until then, a second database of the name may be yet to come.
	cells := slices.DeleteFunc(p.served(), func(c *runningCell) bool { return c.db.Database() != database || !c.ready.Load() })
	if p.isAmbiguous(database) {
		return listener.Login{}, ambiguousName(database, cells)
	}
	if at, err := grid.ParseCoord(database); err == nil && len(cells) == 0 {
		cells = slices.DeleteFunc(p.served(), func(c *runningCell) bool {
			self := c.node.Map().Self
			return self == nil || self.At != at
		})
	}
	switch len(cells) {
	case 0:
		return listener.Login{}, grid.Faultf(pgerrcode.InvalidCatalogName, "database %q is not a cell of this process", database).
			WithHint("Name a cell's database. The view narugn.cells gives each cell's dbname and sql_address.")
	case 1:
		return cells[0].portLogin(user), nil
	default:
		return listener.Login{}, grid.Faultf(pgerrcode.InvalidCatalogName, "this process serves cells of several grids at %s", database).
			WithHint("Name the cell's database, or give each grid a process of its own.")
	}
}

func (c *runningCell) portLogin(user string) listener.Login {
	return gridport.Login(c.db, c.services.Calls, c.services.OneDB, user)
}

func ambiguousName(database string, cells []*runningCell) error {
	var places []string
	for _, c := range cells {
		if self := c.node.Map().Self; self != nil {
			places = append(places, fmt.Sprintf("%d,%d", self.At.X, self.At.Y))
		}
	}
	slices.Sort(places)
	return grid.Faultf(pgerrcode.InvalidCatalogName, "this process has been given more than one database named %q", database).
		WithHint("In place of the name, give the cell's coordinates: %s.", cmp.Or(strings.Join(places, " or "), "X,Y"))
}
