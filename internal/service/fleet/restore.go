package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// Takeover confirms that copies from another PostgreSQL server, whose originals cannot be seen from here, take their cells' places.
const Takeover install.Harm = "takeover"

// sortOut decides what becomes of a matched database that holds another's cell, or a cell that has gone elsewhere:
// it takes that cell's place, becomes a new cell, or is left alone. The exact name of a database asks for more than a pattern does.
func (p *plan) sortOut(db *database, exact bool) error {
	id, serverID := db.self.GetId(), db.self.GetServer().GetId()
	newest := db.self
	if i := slices.IndexFunc(p.known[serverID], func(r *wire.Record) bool { return r.GetId() == id }); i >= 0 {
		newest = p.known[serverID][i]
	}
	holders := p.where(func(other *database) bool { return other.isCell() && other.self.GetId() == id })
	here := dsn.Server(p.config)
	wasHere := cmp.Or(db.foundAt, db.self.GetServer().GetConnstr()) == here && newest.GetServer().GetConnstr() == db.self.GetServer().GetConnstr()
	staysInItsServer := (p.Area.Contains(grid.At(db.self)) || p.known[serverID] != nil && wasHere) &&
		(p.Server == "" || p.Server == db.self.GetServer().GetName())
	switch superseded := !db.copied; {
	case newest.GetRemoved() || db.copied && db.spent:
	case superseded && !exact:
		p.notes = append(p.notes, fmt.Sprintf("Database %q is left alone, since its cell %v has moved to database %q. To move it back, adopt it by its exact name.",
			db.name, grid.At(db.self), newest.GetDatabase()))
		return nil
	case superseded && len(holders) > 0 && holders[0].served:
		return grid.Faultf(grid.CodeInUse, "the cell %v of database %q has moved to database %q, which is being served", grid.At(db.self), db.name, holders[0].name).
			WithHint("To move it back, stop that process or drop that database first.")
	case superseded:
		p.restore(db, newest, holders)
		return nil
	case len(holders) > 0, wasHere && !exact && db.name != newest.GetDatabase():
	case !staysInItsServer:
		p.notes = append(p.notes, fmt.Sprintf("Database %q is a copy of cell %v of server %q, and becomes a cell of its own. If it replaces that cell, uninstall or remove that one.",
			db.name, grid.At(db.self), db.self.GetServer().GetName()))
	case wasHere || exact || slices.Contains(p.Confirmed, Takeover):
		p.restore(db, newest, nil)
		return nil
	default:
		return grid.Faultf(grid.CodeNotReady, "database %q is a copy of cell %v of server %q, whose original may still exist on another PostgreSQL server",
			db.name, grid.At(db.self), db.self.GetServer().GetName()).
			WithHint("For it to take that cell's place, match it by its exact name, or give --confirm %s. To make it a new cell, give another --area or --server.", Takeover)
	}
	p.newcomers = append(p.newcomers, db)
	return nil
}

// restore plans for a database to take over its cell, from those that hold it now.
func (p *plan) restore(db *database, newest *wire.Record, holders []*database) {
	for _, holder := range holders {
		holder.looked, holder.spent = true, true
	}
	record := proto.CloneOf(db.self)
	record.Database, record.DatabaseId, record.Moves = db.name, db.id, membership.NextMove(max(record.GetMoves(), newest.GetMoves()))
	if db.foundAt == record.GetServer().GetConnstr() || db.foundAt == "" || p.Connstr != "" {
		record.Server.Connstr = cmp.Or(p.Connstr, dsn.Server(p.config))
	}
	id := record.GetServer().GetId()
	p.known[id] = grid.Union(p.known[id], db.members, []*wire.Record{record})
	db.self, db.copied, db.spent = record, false, false
	p.restored, p.records[db] = append(p.restored, db), record
}
