package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// Adoption says which databases of a PostgreSQL server become cells, and where.
type Adoption struct {
	// URL is that of any database on the server, as the role that will serve the cells.
	URL string
	// Match chooses databases by name: * or % stands for any text, and ? for one character.
	Match string
	// Area is the rectangle that the cells are placed in.
	Area grid.Area
	// Server names the server to join or to start. Without it, the cells join the server that
	// has cells on this PostgreSQL server in or beside Area, if there is one.
	Server string
	// Connstr is how other machines reach the PostgreSQL server. The default is URL's host and port.
	Connstr string
	// Tags are given to the new cells.
	Tags map[string]string
	// Migrate has each new cell, and each matched one that is still empty, wait for the version of the schema that the whole grid was last brought to.
	Migrate bool
	// Confirmed are the harms that do not stop the adoption.
	Confirmed []install.Harm
	Watcher   Watcher
}

// Adopted is a database that matched.
type Adopted struct {
	At       grid.Coord
	Database string
	Server   string
	New      bool // it was not a cell before
}

// Adopt makes cells of the matching databases that are not cells yet. A refusal changes nothing.
// If a process serves the whole server, Adopt waits until calls reach the cells, and fails if one cannot join.
func Adopt(ctx context.Context, a Adoption) (cells []Adopted, notes []string, err error) {
	if err := membership.CheckTags(a.Tags); err != nil {
		return nil, nil, err
	}
	s, err := open(ctx, a.URL, a.Watcher)
	if err != nil {
		return nil, nil, err
	}
	defer s.close()
	v, err := s.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	p, err := a.plan(ctx, v)
	if err != nil {
		return nil, nil, err
	}
	p.announce()
	err = p.carryOut(ctx)
	// What has been done is passed on, even after an error or Ctrl-C.
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), servingPatience)
	defer cancel()
	awaited, passErr := p.passOn(finishing)
	if err = cmp.Or(err, passErr); err != nil {
		return nil, nil, err
	}
	for _, cells := range awaited {
		if err := v.awaitServing(ctx, cells, p.unmigrated(cells)); err != nil {
			return nil, nil, err
		}
	}
	if err := p.migrateEmpty(ctx); err != nil {
		return nil, nil, err
	}
	return p.outcome(), p.notes, nil
}

// unmigrated returns the places of those cells that an earlier adoption has left unjoined, if this one is to give them the schema.
func (p *plan) unmigrated(cells []*database) (places []grid.Coord) {
	for _, db := range cells {
		if p.Migrate && p.records[db] == nil && db.self.GetJoining() {
			places = append(places, grid.At(db.self))
		}
	}
	return places
}

// migrateEmpty gives the schema to the matched cells that had joined before, and are still empty.
func (p *plan) migrateEmpty(ctx context.Context) error {
	joined := map[string][]*database{}
	for _, db := range p.matched {
		if id := db.self.GetServer().GetId(); p.Migrate && db.isCell() && !db.foreign && p.records[db] == nil && !db.self.GetJoining() {
			joined[id] = append(joined[id], db)
		}
	}
	for _, cells := range joined {
		var places []grid.Coord
		for _, db := range cells {
			places = append(places, grid.At(db.self))
		}
		err := p.use(ctx, cells[0].name, func(conn *pgx.Conn) (err error) {
			places, err = giveSchema(ctx, conn, places)
			return err
		})
		if err != nil && len(p.followers()) == 0 {
			p.notes = append(p.notes, fmt.Sprintf("The cells that were adopted earlier have not been migrated: %v", err))
			continue
		}
		cells = slices.DeleteFunc(cells, func(db *database) bool { return !slices.Contains(places, grid.At(db.self)) })
		if err == nil && len(cells) > 0 {
			err = p.awaitServing(ctx, cells, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// announce says what is about to be done.
func (p *plan) announce() {
	if len(p.records) == 0 {
		return
	}
	p.say(fmt.Sprintf("Adopting %s, on at most %d connections.", count(len(p.records)), min(p.workers, len(p.records)+1)+1))
	for _, db := range p.restored {
		p.say(fmt.Sprintf("Database %q takes over cell %v, which it is a copy of.", db.name, grid.At(db.self)))
	}
	p.say("Each gets the schemas narugn and narugn_logic, and the server the roles narugn_admin and narugn_user.")
	users := map[string]int{}
	for db := range p.records {
		users[p.dblink[db]]++
	}
	for _, schema := range slices.Sorted(maps.Keys(users)) {
		if schema == "" {
			p.say(fmt.Sprintf("In %s, the functions of dblink that Narugn needs go in schema narugn, closed to other roles. The extension is not created.", count(users[schema])))
		} else {
			p.say(fmt.Sprintf("In %s, dblink is in schema %q and stays as it is.", count(users[schema]), schema))
		}
	}
}

func count(databases int) string {
	if databases == 1 {
		return "1 database"
	}
	return fmt.Sprint(databases, " databases")
}

// carryOut gives each database the core and its place in one transaction. None hears of a
// cell that has not been made yet, so an adoption that is cut short leaves a whole grid.
func (p *plan) carryOut(ctx context.Context) error {
	order := p.changed()
	slices.SortStableFunc(order, func(a, b *database) int { return grid.At(p.records[a]).Compare(grid.At(p.records[b])) })
	return p.each("adopted", order, func(db *database) error {
		record := p.records[db]
		serverID, news := record.GetServer().GetId(), []*wire.Record{record}
		if gone := p.succeeds[db]; gone != nil {
			news = append(news, gone)
		}
		p.mu.Lock()
		members := grid.Union(p.known[serverID], news)
		p.mu.Unlock()
		err := p.use(ctx, db.name, func(conn *pgx.Conn) error {
			if err := own(ctx, conn); err != nil {
				return err
			}
			return install.CoreAnd(ctx, conn, p.options, func(tx pgx.Tx) error {
				if db.copied {
					if err := install.Detach(ctx, tx); err != nil {
						return err
					}
				}
				if err := membership.Place(ctx, tx, record, members); err != nil || len(news) == 1 {
					return err
				}
				return membership.Tell(ctx, tx, p.succeeds[db])
			})
		})
		if err == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.known[serverID] = grid.Union(p.known[serverID], news)
			db.self, db.copied, db.spent = record, false, false
		}
		return err
	})
}

// passOn tells the keepers of the maps and the running processes. It returns the cells that such a process has yet to bring up,
// for each server. They include those that an earlier adoption left so.
func (p *plan) passOn(ctx context.Context) (awaited map[string][]*database, err error) {
	awaited = map[string][]*database{}
	for _, db := range p.matched {
		if id := db.self.GetServer().GetId(); db.isCell() && (db.looked && !db.served && !db.foreign || db.self.GetJoining()) {
			awaited[id] = append(awaited[id], db)
		}
	}
	for id, cells := range awaited {
		if slices.ContainsFunc(cells, func(db *database) bool { return p.records[db] != nil }) {
			err = cmp.Or(err, p.tell(ctx, id, p.keepers(id)))
		}
		err = cmp.Or(err, p.wakeFollowers(ctx, cells))
	}
	if len(p.followers()) == 0 {
		return nil, err
	}
	return awaited, err
}

func (p *plan) outcome() (cells []Adopted) {
	for _, db := range p.matched {
		if db.isCell() {
			cells = append(cells, Adopted{At: grid.At(db.self), Database: db.name, Server: db.self.GetServer().GetName(), New: p.records[db] != nil})
		}
	}
	return cells
}
