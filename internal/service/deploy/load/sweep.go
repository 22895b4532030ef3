package load

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// sweepBatch is how many objects one transaction drops. Each holds a lock until the commit,
// and all the cells of a server share one lock table.
const sweepBatch = 50

// Sweep drops what committed loads have left in retired schemas. It leaves set-aside State, any table that
// no load gave up, and whatever they or the user's objects need. It borrows a connection for each short step,
// and after an error it can simply be run again. Only one may run at a time.
func Sweep(ctx context.Context, use func(context.Context, func(*pgx.Conn) error) error) error {
	var statements []string
	err := use(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(pgx.Tx) (err error) {
			statements, err = garbage(ctx, conn)
			return err
		})
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(statements, sweepBatch) {
		err := use(ctx, func(conn *pgx.Conn) error {
			// Several statements in one message are one transaction.
			return conn.PgConn().Exec(ctx, "SET LOCAL synchronous_commit = off; SET LOCAL client_min_messages = error; "+
				lockTimeout(shortestLockWait)+"; "+strings.Join(batch, "; ")).Close()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// retiredSchema is a row of narugn.logic_retired.
type retiredSchema struct {
	Name       string
	OID        uint32
	Disposable []string
}

// garbage returns the statements that drop all that is no longer needed, dependents first.
func garbage(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	if _, err := conn.Exec(ctx, catalogSettings+"; SET LOCAL jit = off"); err != nil {
		return nil, err
	}
	rows, _ := conn.Query(ctx, "SELECT schema, coalesce(to_regnamespace(schema)::oid, 0), disposable FROM narugn.logic_retired") // CollectRows returns the error
	schemas, err := pgx.CollectRows(rows, pgx.RowToStructByPos[retiredSchema])
	if err != nil || len(schemas) == 0 {
		return nil, err
	}
	var roots []catalog.ID
	disposable := map[string][]string{}
	for _, s := range schemas {
		if disposable[s.Name] = s.Disposable; s.OID != 0 {
			roots = append(roots, catalog.Namespace(s.OID))
		}
	}
	graph, err := catalog.Walk(ctx, conn, roots)
	if err != nil {
		return nil, err
	}
	needed := stillNeeded(graph, disposable)
	unneeded, inUse := catalog.Set{}, map[string]bool{}
	for _, o := range graph.Objects {
		if needed[o] {
			inUse[o.Home()] = true
		} else {
			unneeded[o] = true
		}
	}
	var statements []string
	ordered, cyclic := unneeded.Ordered()
	for _, o := range slices.Backward(ordered) {
		statements = append(statements, o.Drop(cyclic[o]))
	}
	for _, s := range schemas {
		if inUse[s.Name] {
			statements = append(statements, "UPDATE narugn.logic_retired SET swept = true WHERE NOT swept AND schema = "+literal(s.Name))
		} else {
			statements = append(statements, "DROP SCHEMA IF EXISTS "+s.Name+"; DELETE FROM narugn.logic_retired WHERE schema = "+literal(s.Name))
		}
	}
	return statements, nil
}

func stillNeeded(graph *catalog.Graph, disposable map[string][]string) catalog.Set {
	attached := map[*catalog.Object][]*catalog.Object{}
	for _, o := range graph.Objects {
		if o.Accessory() {
			attached[o.Host] = append(attached[o.Host], o)
		}
	}
	needed := catalog.Set{}
	for _, o := range graph.Objects {
		names, retired := disposable[o.Home()]
		holdsData := o.Kind == catalog.Table || o.Kind == catalog.Sequence
		if !retired || holdsData && !slices.Contains(names, o.Name) {
			needed.AddWithNeeds(o, func(o *catalog.Object) []*catalog.Object { return slices.Concat(o.Needs, attached[o]) })
		}
	}
	return needed
}
