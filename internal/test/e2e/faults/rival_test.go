package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestOfTwoCellsThatClaimOnePlaceOnlyOneIsOK(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	home, holder := g.Cell(1, 1), g.Cell(2, 1)
	home.Exec(t, `SELECT exec($1)`, schema)
	home.Stop(t)
	conn := home.Connect(t)
	self, _, err := membership.Read(t.Context(), conn)
	require.NoError(t, err)
	require.NoError(t, membership.Tell(t.Context(), conn, membership.NewCell(self.GetServer(), holder.At, "rival")))
	home.Start(t)
	home.WaitRows(t, `SELECT count(*), count(*) FILTER (WHERE state = 'up') FROM cells`, "3|2")

	a := home.Caller(t)
	a.Fails("08001", `SELECT exec('INSERT INTO runs VALUES (''refused'')')`)
	assert.Empty(t, a.Rows(`SELECT c FROM last_call() WHERE outcome = 'ok'`))
	a.Exec(`SET narugn.partial = on`)
	const write = `INSERT INTO runs VALUES ('once')`
	for _, call := range []string{`exec($1)`, `exec($1, atomic => false)`, `execute_sync('note', $1)`, `query_json('SELECT $1::text', params => ARRAY[$1])`} {
		assert.Equal(t, []string{"(1,1)", "(2,1)"}, a.Rows(`SELECT c FROM `+call+` ORDER BY c`, write), call)
		assert.Equal(t, []string{"(1,1)|ok", "(2,1)|ok", "(2,1)|unreachable"}, a.Rows(`SELECT c, outcome FROM last_call() ORDER BY 1, 2`), call)
	}
	for _, cell := range g.Cells {
		assert.Equal(t, []string{"3"}, cell.Rows(t, `SELECT count(*) FROM runs`), cell.Name)
	}
}
