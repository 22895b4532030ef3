package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/membership"
)

// AdoptedChannel is where a process that serves a whole server hears of new cells. The payload is the numbers of their databases.
const AdoptedChannel = "narugn_adopted"

const (
	// adoptionLock puts a server's adoptions in a row. It spells "narugnAD".
	adoptionLock int64 = 0x6e617275676e4144
	// servingPatience is how long a running process has to take up each new cell.
	servingPatience = 20 * time.Second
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
}

// Adopted is a database that matched.
type Adopted struct {
	At       grid.Coord
	Database string
	Server   string
	New      bool // it was not a cell before
}

// Adopt makes cells of the matching databases that are not cells yet. A refusal changes
// nothing. If a process serves the whole server, Adopt waits until calls reach the new cells;
// the notes say if they do not.
func Adopt(ctx context.Context, a Adoption) (cells []Adopted, notes []string, err error) {
	config, err := dsn.Parse(a.URL)
	if err != nil {
		return nil, nil, err
	}
	conn, err := install.Connect(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `SELECT pg_catalog.pg_advisory_lock($1)`, adoptionLock); err != nil {
		return nil, nil, err
	}
	databases, err := survey(ctx, conn)
	if err != nil {
		return nil, nil, err
	}
	p, err := a.plan(databases, dsn.Server(config))
	if err != nil {
		return nil, nil, err
	}
	if err := p.carryOut(ctx); err != nil {
		return nil, nil, err
	}
	followed, err := wakeFollowers(ctx, conn, p.newcomers)
	if err == nil && followed {
		if late := awaitServing(ctx, p.newcomers); late != nil {
			notes = append(notes, fmt.Sprintf("The running process has not taken up every new cell; see its log. %v", late))
		}
	}
	if err == nil && len(p.newcomers) > 0 {
		var note []string
		note, err = backupNote(ctx, conn)
		notes = append(notes, note...)
	}
	return p.outcome(), notes, err
}

// backupNote warns if the server has what looks like a backup role, whose pg_dump adoption has just broken.
func backupNote(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	rows, _ := conn.Query(ctx, `SELECT rolname FROM pg_catalog.pg_roles
		WHERE rolcanlogin AND NOT (rolsuper OR rolbypassrls) AND pg_catalog.pg_has_role(oid, 'pg_read_all_data', 'MEMBER') ORDER BY 1`)
	roles, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if len(roles) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("From now on, pg_dump of these databases fails without --exclude-table-data narugn.door for the members of pg_read_all_data: %s.",
		strings.Join(roles, ", "))}, nil
}

func (p *plan) carryOut(ctx context.Context) error {
	if len(p.newcomers) == 0 {
		return nil
	}
	for _, step := range []func(*database) error{
		func(db *database) error { return checkFit(ctx, db) },
		func(db *database) error { return install.Core(ctx, db.config) },
		func(db *database) error {
			return db.use(ctx, func(conn *pgx.Conn) error { return p.placeCell(ctx, db, conn) })
		},
	} {
		if err := forEach(p.newcomers, step); err != nil {
			return err
		}
	}
	return tell(ctx, p.siblings, p.news...)
}

func checkFit(ctx context.Context, db *database) error {
	if db.served {
		return grid.Faultf(grid.CodeInUse, "a Narugn process already serves database %q", db.name()).
			WithHint("Stop that process first, or give the database its place with \"narugn configure\".")
	}
	return install.Check(ctx, db.config)
}

func (p *plan) placeCell(ctx context.Context, db *database, conn *pgx.Conn) error {
	if err := own(ctx, conn); err != nil {
		return err
	}
	if db.copied && db.self.GetDatabase() != db.name() {
		if err := install.Detach(ctx, conn); err != nil {
			return err
		}
	}
	return membership.Place(ctx, conn, p.records[db], p.members)
}

func (p *plan) outcome() []Adopted {
	cells := make([]Adopted, len(p.matched))
	for i, db := range p.matched {
		record, isNew := p.records[db]
		if !isNew {
			record = db.self
		}
		cells[i] = Adopted{At: grid.At(record), Database: db.name(), Server: record.GetServer().GetName(), New: isNew}
	}
	return cells
}

// wakeFollowers has each process that serves the whole server look for new cells,
// and reports whether there is one.
func wakeFollowers(ctx context.Context, conn *pgx.Conn, cells []*database) (followed bool, err error) {
	processes, err := membership.Processes(ctx, conn)
	for _, process := range processes {
		if !process.Follows || process.Role != conn.Config().User || err != nil {
			continue
		}
		home := &database{config: conn.Config()}
		home.config.Database, followed = process.Home, true
		err = home.use(ctx, func(conn *pgx.Conn) error {
			for some := range slices.Chunk(cells, 500) { // a payload has under 8,000 bytes
				var names []string
				for _, db := range some {
					names = append(names, db.name())
				}
				_, err := conn.Exec(ctx, `SELECT pg_notify($1, string_agg(oid::text, ' ')) FROM pg_database WHERE datname = ANY ($2)`, AdoptedChannel, names)
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return followed, err
}

// awaitServing returns once the cells are up, and every cell that they reach knows of them.
func awaitServing(ctx context.Context, cells []*database) error {
	for i, db := range cells {
		err := db.use(ctx, func(conn *pgx.Conn) error {
			if err := awaitUp(ctx, conn); err != nil || i < len(cells)-1 {
				return err
			}
			_, err := conn.Exec(ctx, `SELECT FROM narugn.execute_sync('new_server')`)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func awaitUp(ctx context.Context, conn *pgx.Conn) error {
	for deadline := time.Now().Add(servingPatience); ; time.Sleep(50 * time.Millisecond) {
		var state grid.State
		var problem string
		err := conn.QueryRow(ctx, `SELECT state, coalesce(problem, '') FROM narugn.cells WHERE c = narugn.here()`).Scan(&state, &problem)
		if err == nil && state != grid.StateUp {
			err = fmt.Errorf("it is %s: %s", state, problem)
		}
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
