package logic_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestADumpJustAfterALoadRestores(t *testing.T) {
	t.Parallel()
	g, random := testgrid.New(t, 2, 1), rand.New(rand.NewPCG(1, 0))
	a, z := g.Cell(1, 1).Caller(t), g.Cell(2, 1)
	for version := range 4 {
		var script strings.Builder
		for i := range 200 {
			fmt.Fprintf(&script, "CREATE FUNCTION f%d(n int) RETURNS int RETURN n + %d;", i, version)
		}
		a.Exec(loadSQL, script.String())
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond) // to meet the sweep at different points
		dump := testgrid.Run(t, z.Tool(t, "pg_dump")).OK(t)
		restored := g.Postgres.CreateDatabase(t, fmt.Sprint("just_after_", version), "")
		restored.Psql(t, dump).OK(t)
		require.Equal(t, []string{fmt.Sprint(version)}, restored.Rows(t, "SELECT narugn_logic.f199(0)"))
		z.WaitRows(t, "SELECT count(*) FROM narugn.logic_retired", "0")
	}
}
