package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
)

// Uninstall takes a database's cell out of its grid and drops what Narugn created in it,
// whether or not its process is running. It refuses, changing nothing, if users' objects
// depend on Narugn, if the grid would be cut in two or, without dropData, if State or jobs
// hold rows. The notes say what is left to do.
func Uninstall(ctx context.Context, url string, dropData bool) (notes []string, err error) {
	config, err := dsn.Parse(url)
	if err != nil {
		return nil, err
	}
	db := &database{config: config}
	conn, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	if err := install.CheckRemoval(ctx, conn, dropData); err != nil {
		return nil, err
	}
	if err := db.read(ctx, conn); err != nil {
		return nil, err
	}
	if db.served {
		err = leaveRunning(ctx, conn, db)
	} else {
		notes, err = leaveStopped(ctx, conn, db)
	}
	if err != nil {
		return nil, err
	}
	if err := own(ctx, conn); err != nil {
		return nil, err
	}
	left, err := install.Remove(ctx, conn, dropData)
	return append(notes, left...), err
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

// leaveStopped tells the grid through the server's other cells. It must not use the database's
// own SQL API, which in a copy still leads to the original's process.
func leaveStopped(ctx context.Context, conn *pgx.Conn, db *database) (notes []string, err error) {
	if db.self == nil {
		return nil, nil
	}
	databases, err := survey(ctx, conn)
	if err != nil {
		return nil, err
	}
	isOwn := func(other *database) bool { return other.name() == db.name() }
	if slices.ContainsFunc(databases, func(other *database) bool { return isOwn(other) && other.copied }) {
		return nil, nil
	}
	siblings, known := cellsOf(slices.DeleteFunc(databases, isOwn), db.self.GetServer().GetId())
	at, m := grid.At(db.self), grid.MapOf(grid.Union(known, db.members))
	elsewhere := hasMoved(db.self, m)
	switch running := slices.IndexFunc(siblings, func(other *database) bool { return other.served }); {
	case elsewhere:
	case running >= 0:
		err = siblings[running].use(ctx, func(conn *pgx.Conn) (err error) {
			elsewhere, err = removeIfDown(ctx, conn, at)
			return err
		})
	case len(siblings) > 0 && m.At(at) != nil && m.WouldCut(m.At(at)):
		err = grid.Faultf(grid.CodeNotReady, "without cell %v the grid would be cut in two", at).
			WithHint("Uninstall the cells beyond it first.")
	case len(siblings) == 0 && len(m.Members) > 1:
		notes = append(notes, fmt.Sprintf(
			"No other cell could be told. Unless cell %v lives on in another database, run \"narugn remove %d,%d\" on a running cell.", at, at.X, at.Y))
	}
	if err != nil {
		return nil, err
	}
	if elsewhere {
		return []string{fmt.Sprintf("Cell %v lives on in another database, so it stays in the grid.", at)}, nil
	}
	return notes, tell(ctx, siblings, grid.Tombstone(db.self))
}

// hasMoved reports whether the map's newer record of a cell names another database, as after a restore.
func hasMoved(cell *wire.Record, m *grid.Map) bool {
	return slices.ContainsFunc(m.Members, func(member *grid.Member) bool {
		return member.Id == cell.GetId() &&
			(member.Database != cell.GetDatabase() || member.GetServer().GetConnstr() != cell.GetServer().GetConnstr())
	})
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
