package onedb_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	statements = flag.Int("statements", 900, "how many random statements to compare")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first random schema")
)

const statementsPerSchema = 300

// namedRefusals are those that the manual names.
var namedRefusals = []string{"could mean one cell's rows or every cell's", "looks a row up from a group", "relies on the primary key"}

// TestRandomStatements compares the grid with one database that has every row, and its cell beside it.
func TestRandomStatements(t *testing.T) {
	g := shared(t)
	oracle := g.Postgres.CreateDatabase(t, "oracle", "").Caller(t, "SET jit = off")
	grid, counts, failures := port(t), map[string]int{}, 0
	var owners []*testgrid.Caller
	for _, cell := range g.Cells {
		owners = append(owners, cell.Caller(t))
	}
	for seed, done := *firstSeed, 0; done < *statements && failures < 5; seed++ {
		gen := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		setUp := fmt.Sprintf("CREATE SCHEMA s%d; SET search_path = s%[1]d;", seed)
		schema := gen.schema()
		oracle.Exec(setUp + schema.forOracle() + "CREATE TABLE cells (_cell text)")
		for i, cell := range g.Cells {
			rows := gen.rows(cell.At.String(), cell.Name)
			owners[i].Exec(setUp + (schema + rows).forGrid() + "ANALYZE ta, tb, tc")
			oracle.Exec(rows.forOracle() + "INSERT INTO cells VALUES ('" + cell.At.String() + "'); ANALYZE ta, tb, tc, cells")
		}
		grid.Exec(fmt.Sprintf("SET search_path = s%d", seed))
		types := map[string]string{}
		for _, name := range []string{"level", "reference[]"} {
			number := "SELECT '" + name + "'::regtype::oid"
			types[grid.Row(number)] = oracle.Row(number)
		}
		for i := 0; i < statementsPerSchema && done < *statements && failures < 5; i, done = i+1, done+1 {
			if gen.gridJoins = i >= statementsPerSchema*2/3; i%(statementsPerSchema/3) == 0 {
				grid.Exec("SET narugn.joins = " + map[bool]string{false: "cell", true: "grid"}[gen.gridJoins])
			}
			outcome := compare(t, grid.Conn.PgConn(), oracle.Conn.PgConn(), gen.statement(), types)
			if counts[outcome]++; outcome == "wrong" {
				failures++
				t.Logf("that was statement %d of -seed %d, with narugn.joins = grid: %t", i+1, seed, gen.gridJoins)
			}
		}
		for _, owner := range append(owners, oracle) {
			owner.Exec(fmt.Sprintf("DROP SCHEMA s%d CASCADE", seed))
		}
	}
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%7d %s", counts[outcome], outcome)
	}
	require.Greater(t, counts["equal, with rows"], *statements/2, "most statements must prove something")
}

// compare is given the oracle's number for each of the grid's own types.
func compare(t *testing.T, grid, oracle *pgconn.PgConn, s statement, types map[string]string) string {
	want, oracleErr := ask(t, oracle, s.forOracle())
	got, err := ask(t, grid, s.forGrid())
	about := fmt.Sprintf("\nthe grid:   %s\nthe oracle: %s\n%s", s.forGrid(), s.forOracle(), testgrid.Explain(err))
	if oracleErr != nil {
		if err == nil {
			return "the oracle alone refused: " + oracleErr.Error()
		}
		return "both refused: " + testgrid.PgError(t, oracleErr).Code
	}
	if err != nil {
		failure := testgrid.PgError(t, err)
		if s.ambiguous && failure.Code == "0A000" && slices.ContainsFunc(namedRefusals, func(reason string) bool { return strings.Contains(failure.Message, reason) }) {
			return "refused: " + strings.Split(failure.Message, " key of ")[0]
		}
		t.Error(about)
		return "wrong"
	}
	for i, oid := range got.Types {
		if i < len(want.Types) && types[fmt.Sprint(oid)] == fmt.Sprint(want.Types[i]) {
			got.Types[i] = want.Types[i]
		}
	}
	if !s.sorted {
		slices.Sort(got.Rows)
		slices.Sort(want.Rows)
	}
	switch {
	case !assert.Equal(t, want, got, about):
		return "wrong"
	case got.Rows == nil:
		return "equal, with no rows"
	}
	return "equal, with rows"
}
