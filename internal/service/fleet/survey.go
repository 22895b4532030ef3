// Package fleet turns a PostgreSQL server's existing databases into cells, and back.
// It works on the databases themselves, so their process need not be running.
package fleet

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// survey is what is known of a server's databases. It looks into few of them: the server's catalog
// says which have the core, and the maps that some cells keep say what the others are.
type survey struct {
	*server
	databases []*database // in order of name
	processes []membership.Process
	// known has all that the cells here know of their grids, by the id of their server.
	known map[string][]*wire.Record
}

// list begins a survey. The core grants rights to narugn_admin, and pg_shdepend shows the grants of every database.
func (s *server) list(ctx context.Context) (v *survey, err error) {
	v = &survey{server: s, known: map[string][]*wire.Record{}}
	rows, _ := s.conn.Query(ctx, `SELECT oid, datname::text,
		oid IN (SELECT dbid FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = to_regrole('narugn_admin'))
		FROM pg_database WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2 ORDER BY datname`) // the error comes with the rows
	v.databases, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*database, error) {
		db := &database{}
		return db, row.Scan(&db.id, &db.name, &db.hasCore)
	})
	if err == nil {
		v.processes, err = membership.Processes(ctx, s.conn)
	}
	return v, err
}

// findCells looks into databases until each that has the core is accounted for.
// One that cannot be read, such as another owner's, has its err set.
func (v *survey) findCells(ctx context.Context) error {
	next := v.where(func(db *database) bool {
		return slices.ContainsFunc(v.processes, func(p membership.Process) bool { return p.Keeper == db.name })
	})
	for first := true; first || len(next) > 0; first = false {
		if err := v.look(ctx, "", next, nil); err != nil {
			return err
		}
		next = nil
		for id := range v.known {
			next = append(next, slices.DeleteFunc(v.keepers(id), func(db *database) bool { return db.looked })...)
		}
		if len(next) == 0 {
			next = v.where(func(db *database) bool { return db.hasCore && !db.looked && db.self == nil })
		}
		next = next[:min(len(next), 2)] // what these know may make the rest needless
	}
	return nil
}

// look reads the databases that have not been read yet, and then runs more, if that is set, in the same session.
func (v *survey) look(ctx context.Context, step string, databases []*database, more func(*database, *pgx.Conn)) error {
	databases = slices.DeleteFunc(slices.Clone(databases), func(db *database) bool { return db.looked })
	err := v.each(step, databases, func(db *database) error {
		db.looked, db.err = true, v.use(ctx, db.name, func(conn *pgx.Conn) error {
			err := db.read(ctx, conn)
			if err == nil && more != nil {
				more(db, conn)
			}
			return err
		})
		return ctx.Err()
	})
	v.learn(databases)
	return err
}

// learn takes in the maps of some databases, and works out anew what each database is.
func (v *survey) learn(databases []*database) {
	for _, db := range databases {
		if id := db.self.GetServer().GetId(); db.self != nil && !db.copied {
			v.known[id] = grid.Union(v.known[id], db.members)
		}
	}
	type identity struct {
		id   uint32
		name string
	}
	newest, holders := map[string]*wire.Record{}, map[identity]*wire.Record{}
	for _, r := range v.everything() {
		if newest[r.GetId()] = r; v.known[r.GetServer().GetId()] != nil {
			holders[identity{r.GetDatabaseId(), r.GetDatabase()}] = r
		}
	}
	for _, db := range v.databases {
		if now := newest[db.self.GetId()]; db.looked {
			db.spent = !db.served && (now.GetRemoved() || !db.copied && now.GetMoves() > db.self.GetMoves())
		} else if db.hasCore {
			db.self = holders[identity{db.id, db.name}]
		}
	}
}

func (v *survey) everything() []*wire.Record {
	var lists [][]*wire.Record
	for _, records := range v.known {
		lists = append(lists, records)
	}
	return grid.Union(lists...)
}

func (v *survey) where(chosen func(*database) bool) []*database {
	return slices.DeleteFunc(slices.Clone(v.databases), func(db *database) bool { return !chosen(db) })
}

// cells returns the databases that are cells of a server, in order of place.
func (v *survey) cells(serverID string) []*database {
	cells := v.where(func(db *database) bool { return db.isCell() && db.self.GetServer().GetId() == serverID })
	slices.SortFunc(cells, byPlace)
	return cells
}

func byPlace(a, b *database) int { return grid.At(a.self).Compare(grid.At(b.self)) }

func (v *survey) keepers(serverID string) []*database { return membership.Keepers(v.cells(serverID)) }

// tell stores what is known of a server's grid in the databases that keep its map, for a process that is stopped.
func (v *survey) tell(ctx context.Context, serverID string, keepers []*database) error {
	return v.each("", keepers, func(db *database) error {
		return v.use(ctx, db.name, func(conn *pgx.Conn) error {
			_, stored, err := membership.Read(ctx, conn)
			if err != nil {
				return err
			}
			has := map[*wire.Record]bool{}
			for _, r := range stored {
				has[r] = true
			}
			news := slices.DeleteFunc(grid.Union(stored, v.known[serverID]), func(r *wire.Record) bool { return has[r] })
			return membership.Tell(ctx, conn, news...)
		})
	})
}

// logicObjects asks a cell what Logic consists of, if any of some databases may have copied it without the rows that say so.
func (v *survey) logicObjects(ctx context.Context, databases []*database) (objects []string, err error) {
	if !slices.ContainsFunc(databases, func(db *database) bool { return db.hasCore && db.self == nil }) {
		return nil, nil
	}
	for id := range v.known {
		if models := slices.DeleteFunc(v.keepers(id), func(db *database) bool { return db.logic.Number == 0 }); len(models) > 0 && err == nil {
			err = v.use(ctx, models[0].name, func(conn *pgx.Conn) error {
				theirs, err := install.LogicObjects(ctx, conn)
				objects = append(objects, theirs...)
				return err
			})
		}
	}
	return objects, err
}

// match returns the databases whose names fit a pattern, and whether the pattern is just one name.
func (v *survey) match(pattern string) (matched []*database, exact bool, err error) {
	fits, exact, err := matcher(pattern)
	if err != nil {
		return nil, false, grid.Faultf(grid.CodeBadParameter, "the pattern %q is not UTF-8 text", pattern)
	}
	matched = v.where(func(db *database) bool { return fits.MatchString(db.name) && (db.name != "postgres" || exact) })
	if len(matched) == 0 {
		return nil, false, grid.Faultf(grid.CodeUndefined, "no database of the server matches %q", pattern).
			WithHint("In a pattern, * or %% stands for any text and ? for one character, as in 'tenant_*'. Templates never match.")
	}
	return matched, exact, nil
}
