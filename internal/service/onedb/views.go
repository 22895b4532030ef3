package onedb

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/calls"
)

// viewsSQL says of each view whether it, or a view under it, does more than filter and project one table, and whether it is volatile.
// It reads the stored tree, whose calls are resolved, and which needs no right on the schemas that the view uses.
const viewsSQL = `WITH RECURSIVE under(top, id) AS (SELECT id, id FROM pg_catalog.unnest(%s::pg_catalog.oid[]) AS id
	UNION SELECT top, c.oid FROM under JOIN pg_catalog.pg_rewrite AS r ON ev_class = id AND ev_type = '1'
	  JOIN pg_catalog.pg_depend ON classid = r.tableoid AND objid = r.oid
	  JOIN pg_catalog.pg_class AS c ON refclassid = c.tableoid AND refobjid = c.oid AND relkind = 'v' AND c.oid >= 16384)
	SELECT top, pg_catalog.bool_or(pg_catalog.cardinality(pg_catalog.string_to_array(tree, '{RANGETBLREF ')) <> 2 OR tree ~ '` + combining + `') AS combines,
	       pg_catalog.bool_or(tree ~ ' :tablesample [{]' OR EXISTS (SELECT FROM pg_catalog.regexp_matches(tree, ' :(?:op)?funcid ([0-9]+)', 'g') AS call
	       WHERE (SELECT provolatile = 'v' FROM pg_catalog.pg_proc WHERE oid = call[1]::pg_catalog.oid)))
	  FROM under JOIN pg_catalog.pg_rewrite ON ev_class = id AND ev_type = '1', pg_catalog.concat(ev_action) AS tree GROUP BY top ORDER BY top`

// combining finds in such a tree a clause that looks at several rows, or an item of FROM that is no table.
const combining = ` :(has(Aggs|WindowFuncs|SubLinks) true|(cteList|groupClause|groupingSets|distinctClause) [(]|(havingQual|limitOffset|limitCount|setOperations) [{]|rtekind [1-9])`

// lookIntoViews says what some views do, and adds that to the text of the facts.
func (r *run) lookIntoViews(at grid.Coord, views map[string]*planner.Table, text *strings.Builder) error {
	a, err := r.ask(at, calls.Query{Statement: postgres.Text(fmt.Sprintf(viewsSQL, "$1"), textArray(slices.Collect(maps.Keys(views))))})
	if err != nil {
		return err
	}
	for _, row := range a.rows {
		view := views[row[0]]
		view.View, view.Combines, view.Volatile = true, row[1] == "t", row[2] == "t"
		text.WriteString(strings.Join(row, " "))
	}
	return nil
}

// plainViewSQL returns an expression that says whether a view only filters and projects one table.
func plainViewSQL(view planner.Name) string {
	name := literal(view.String())
	facts := fmt.Sprintf(viewsSQL, "ARRAY[pg_catalog.to_regclass("+name+")]")
	return name + " || CASE WHEN (SELECT combines FROM (" + facts + ") AS facts) THEN ' that combines rows' ELSE ' that only filters' END"
}
