package cell

import (
	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/gridport"
	"github.com/narugn/narugn/internal/frontend/listener"
)

// portLogin finds the cell whose database a person has named.
func (p *Process) portLogin(database, user string) (listener.Login, error) {
	for _, c := range p.served() {
		if c.db.Database() == database {
			return gridport.Login(c.db, c.services.Calls, user), nil
		}
	}
	return listener.Login{}, grid.Faultf(pgerrcode.InvalidCatalogName, "database %q is not a cell of this process", database).
		WithHint("Name a cell's database. The view narugn.cells gives each cell's dbname and sql_address.")
}
