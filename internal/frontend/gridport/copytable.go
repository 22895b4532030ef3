package gridport

import (
	"context"
	"maps"
	"strings"

	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

// copiedTable is the table of a COPY that has no query. Its columns are quoted, and nil if it names none.
type copiedTable struct {
	name    planner.Name
	columns []string
}

// copiedSQL reads a table's columns on every cell, in the order that cell $2 has. The last two values are the table's.
const copiedSQL = `SELECT attname, pg_catalog.bool_and(attgenerated <> ''), pg_catalog.bool_or(relkind = 'p'), pg_catalog.bool_or(relkind <> 'p' AND relhassubclass)
	FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_attribute ON attrelid = c.oid
	WHERE c.oid = pg_catalog.to_regclass($1) AND attnum > 0 AND NOT attisdropped
	GROUP BY attname ORDER BY pg_catalog.min(attnum) FILTER (WHERE _cell = $2), pg_catalog.min(attnum), attname`

// query returns what PostgreSQL's COPY reads of the table, so that COPY FROM can read it back:
// no generated column, and no row of a table that inherits from it. Partitions are the table's own rows.
func (t copiedTable) query(ctx context.Context, s *session) (query, error) {
	self := s.calls.Node.Map().Self
	if self == nil {
		return query{}, rpc.ErrNotConfigured
	}
	r, err := s.request(ctx, s.tx.scope.now, postgres.Text(copiedSQL, t.name.String(), self.At.String()))
	if err != nil {
		return query{}, err
	}
	s.readAhead()
	var found keptResult
	r.GridJoins = false
	if _, err := s.onedb.Query(ctx, r, &found); err != nil {
		return query{}, moved(err, unplaced)
	}
	var stored []string
	var generated, partitioned, inherited bool
	for body := range rpc.Bodies(found.rows) {
		values := maps.Collect(rpc.Values(body))
		is := func(i int) bool { return string(values[i]) == "t" }
		if generated, partitioned, inherited = generated || is(1), partitioned || is(2), inherited || is(3); !is(1) {
			stored = append(stored, planner.Quote(string(values[0])))
		}
	}
	columns, from := []string{"*"}, t.name.String()
	if t.columns != nil {
		columns = t.columns
	} else if generated {
		columns = stored
	}
	if inherited && partitioned {
		return query{}, unsupported("COPY of a table that has partitions on one cell and heirs on another", "Use COPY (SELECT ...).")
	} else if inherited {
		from = "ONLY " + from
	}
	return query{sql: "SELECT " + strings.Join(columns, ", ") + " FROM " + from, skipped: unplaced}, nil
}
