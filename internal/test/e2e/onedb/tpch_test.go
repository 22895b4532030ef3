package onedb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/tpch"
)

func TestTPCHOnScatteredRows(t *testing.T) {
	const scale, apart = 0.01, "CREATE SCHEMA tpch; SET search_path = tpch;"
	g := shared(t)
	for i, cell := range g.Cells {
		cell.Exec(t, apart+tpch.Load(scale, i, len(g.Cells)))
	}
	one := g.Postgres.CreateDatabase(t, "tpch", "").Caller(t, apart+tpch.Load(scale, 0, 1))
	grid := port(t, "SET search_path = tpch", "SET narugn.joins = 'grid'")
	require.Len(t, tpch.Queries(), 22)
	for i, sql := range tpch.Queries() {
		want := mustAsk(t, one.Conn.PgConn(), sql)
		require.NotEmpty(t, want.Rows, "query %d proves nothing", i+1)
		assert.Equal(t, want, mustAsk(t, grid.Conn.PgConn(), sql), "query %d", i+1)
	}
}
