package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// Removal says which databases of a PostgreSQL server Narugn is taken out of.
type Removal struct {
	// URL is that of a database on the server. Without Match, it is the only one.
	URL string
	// Match chooses databases by name, as in an [Adoption]. Those without Narugn are passed over.
	Match string
	// DropData lets State and jobs go although they hold rows.
	DropData bool
	Watcher  Watcher
}

// removal is one that is under way.
type removal struct {
	*survey
	options install.Options
	leaving []*database
	notes   []string
}

// Uninstall takes cells out of their grids and drops what Narugn created in their databases, whether or not
// their processes are running. It refuses, changing nothing, if users' objects depend on Narugn, if a grid would be cut in
// two or, without DropData, if State or jobs hold rows. It returns the databases' names, and notes of what is left to do.
func Uninstall(ctx context.Context, request Removal) (databases, notes []string, err error) {
	s, err := open(ctx, request.URL, request.Watcher)
	if err != nil {
		return nil, nil, err
	}
	defer s.close()
	r := &removal{options: install.Options{DropData: request.DropData}}
	if r.survey, err = s.list(ctx); err != nil {
		return nil, nil, err
	}
	if err := r.choose(ctx, request.Match); err != nil {
		return nil, nil, err
	}
	if err := r.order(); err != nil {
		return nil, nil, err
	}
	if err := r.leaveStopped(ctx); err != nil {
		return nil, nil, err
	}
	for i, db := range r.leaving {
		if err := r.use(ctx, db.name, func(conn *pgx.Conn) error { return r.remove(ctx, db, conn) }); err != nil {
			return databases, r.notes, err
		}
		databases = append(databases, db.name)
		r.progress("uninstalled", i+1, len(r.leaving))
	}
	return databases, r.notes, nil
}

// choose finds the databases, and checks that Narugn can be dropped in each.
func (r *removal) choose(ctx context.Context, pattern string) (err error) {
	if pattern != "" {
		if r.leaving, _, err = r.match(pattern); err != nil {
			return err
		}
	} else if r.leaving = r.where(func(db *database) bool { return db.name == r.config.Database }); len(r.leaving) == 0 {
		r.leaving = []*database{{name: r.config.Database}} // a template
	}
	if err := r.look(ctx, "found", r.leaving, nil); err != nil {
		return err
	}
	for _, db := range r.leaving {
		if db.err != nil && (db.hasCore || pattern == "") {
			return db.err
		}
	}
	if pattern != "" {
		if r.leaving = slices.DeleteFunc(r.leaving, func(db *database) bool { return !db.hasCore }); len(r.leaving) == 0 {
			return grid.Faultf(grid.CodeUndefined, "Narugn is not installed in any database that matches %q", pattern)
		}
	}
	if pattern != "" || !r.leaving[0].served {
		if err := r.findCells(ctx); err != nil {
			return err
		}
	}
	if r.options.Logic, err = r.logicObjects(ctx, r.leaving); err != nil {
		return err
	}
	return r.each("checked", r.leaving, func(db *database) error {
		return r.use(ctx, db.name, func(conn *pgx.Conn) error {
			if db.isCell() && !db.served {
				if err := checkSettled(ctx, conn); err != nil {
					return err
				}
			}
			return install.CheckRemoval(ctx, conn, r.options)
		})
	})
}

// checkSettled refuses a stopped cell that other cells may be waiting for, or that holds a change's locks. Only its process can settle those.
func checkSettled(ctx context.Context, conn *pgx.Conn) error {
	var hasChanges, unsettled bool
	err := conn.QueryRow(ctx, `SELECT to_regclass('narugn.change_decision') IS NOT NULL`).Scan(&hasChanges)
	if err == nil && hasChanges {
		err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM narugn.change_decision)
			OR EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database() AND gid LIKE 'narugn:%')`).Scan(&unsettled)
	}
	if unsettled {
		return grid.Faultf(grid.CodeNotReady, "its cell stopped with a change unfinished").WithHint("Start its process, which settles that, and uninstall then.")
	}
	return err
}

// order puts the databases in an order in which no cell's going cuts its grid, from the last place to the first where it can.
func (r *removal) order() error {
	if len(r.leaving) == 1 && r.leaving[0].served {
		return nil // its process decides, by a map that has the relays
	}
	left := slices.DeleteFunc(slices.Clone(r.leaving), func(db *database) bool { return !db.isCell() })
	r.leaving = slices.DeleteFunc(r.leaving, (*database).isCell)
	slices.SortFunc(left, func(a, b *database) int { return byPlace(b, a) })
	known := maps.Clone(r.known)
	for len(left) > 0 {
		i := slices.IndexFunc(left, func(db *database) bool {
			m := grid.MapOf(known[db.self.GetServer().GetId()])
			cell := m.At(grid.At(db.self))
			// The last cell of a server that nobody runs has nobody to tell.
			alone := !db.served && !slices.ContainsFunc(m.Members, func(other *grid.Member) bool {
				return other != cell && other.GetServer().GetId() == db.self.GetServer().GetId()
			})
			return cell == nil || alone || !m.WouldCut(cell)
		})
		if i < 0 {
			return grid.Faultf(grid.CodeNotReady, "without cell %v %s the grid would be cut in two", grid.At(left[0].self), left[0].name).
				WithHint("Uninstall the cells beyond it first. Or start \"narugn serve --pg\", which keeps a vacant place as a relay.")
		}
		id := left[i].self.GetServer().GetId()
		known[id] = grid.Union(known[id], []*wire.Record{grid.Tombstone(left[i].self)})
		r.leaving = append(r.leaving, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return nil
}

// leaveStopped takes the cells that have no process out of their grids, through their servers' other cells.
// It must not use their own SQL API.
func (r *removal) leaveStopped(ctx context.Context) error {
	byServer := map[string][]*database{}
	for _, db := range r.leaving {
		switch id := db.self.GetServer().GetId(); {
		case db.isCell() && !db.served:
			byServer[id] = append(byServer[id], db)
		case (db.spent || db.copied) && slices.ContainsFunc(r.known[id], func(now *wire.Record) bool { return now.GetId() == db.self.GetId() && !now.GetRemoved() }):
			r.noteMoved(db)
		}
	}
	for id, stopped := range byServer {
		running := slices.DeleteFunc(r.cells(id), func(db *database) bool { return !db.served })
		for _, db := range stopped {
			var elsewhere bool
			if len(running) > 0 {
				err := r.use(ctx, running[0].name, func(conn *pgx.Conn) (err error) {
					elsewhere, err = removeIfDown(ctx, conn, grid.At(db.self))
					return err
				})
				if err != nil {
					return err
				}
			}
			if elsewhere {
				r.noteMoved(db)
			} else {
				r.known[id] = grid.Union(r.known[id], []*wire.Record{grid.Tombstone(db.self)})
			}
		}
		staying := slices.DeleteFunc(r.cells(id), func(db *database) bool { return slices.Contains(stopped, db) })
		if len(staying) == 0 && len(grid.MapOf(r.known[id]).Members) > 0 {
			for _, db := range stopped {
				r.notes = append(r.notes, fmt.Sprintf("No other cell could be told. Unless cell %v lives on in another database, run \"narugn remove %d,%d\" on a running cell.",
					grid.At(db.self), db.self.GetX(), db.self.GetY()))
			}
		}
		if err := r.tell(ctx, id, membership.Keepers(staying)); err != nil {
			return err
		}
	}
	return nil
}

func (r *removal) noteMoved(db *database) {
	r.notes = append(r.notes, fmt.Sprintf("Cell %v lives on in another database, so it stays in the grid.", grid.At(db.self)))
}

func (r *removal) remove(ctx context.Context, db *database, conn *pgx.Conn) error {
	if db.served {
		if err := leaveRunning(ctx, conn, db); err != nil {
			return err
		}
	}
	if err := own(ctx, conn); err != nil {
		return err
	}
	notes, err := install.Remove(ctx, conn, r.options)
	for _, note := range notes {
		if !slices.Contains(r.notes, note) {
			r.notes = append(r.notes, note)
		}
	}
	return err
}

// leaveRunning has the cell's own process take it out of the grid and let the database go.
func leaveRunning(ctx context.Context, conn *pgx.Conn, db *database) error {
	if db.self != nil {
		if err := removeCell(ctx, conn, grid.At(db.self)); err != nil {
			return err
		}
	}
	_, err := conn.Exec(ctx, `SELECT narugn._ask('release', NULL)`)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgerrcode.IsConnectionException(pgErr.Code) {
		return nil // it has let go already
	}
	return err
}

// removeIfDown has a running cell remove one whose database has no process.
// If that one answers all the same, it does so from another database, and stays.
func removeIfDown(ctx context.Context, conn *pgx.Conn, at grid.Coord) (answers bool, err error) {
	var listed bool
	err = conn.QueryRow(ctx, `SELECT count(*) > 0, count(*) FILTER (WHERE state <> 'down') > 0 FROM narugn.cells WHERE c = $1::narugn.cds`,
		at.String()).Scan(&listed, &answers)
	if err != nil || answers || !listed {
		return answers, err
	}
	return false, removeCell(ctx, conn, at)
}

func removeCell(ctx context.Context, conn *pgx.Conn, at grid.Coord) error {
	_, err := conn.Exec(ctx, `SELECT narugn.remove_cell($1::narugn.cds)`, at.String())
	return err
}
