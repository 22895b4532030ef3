package topology_test

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestACellRemovesItselfWhileItsOwnersBackendIsPaused(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	rest, cell := g.Cell(1, 1), g.Cell(2, 1)
	session := cell.Caller(t, `TABLE cells`) // a new one would need that backend to vouch for it
	pid, err := strconv.Atoi(session.Row(`SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'narugn cell %'`))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	resume := func() { _ = syscall.Kill(pid, syscall.SIGCONT) } // it may have ended by the second time
	defer resume()

	session.Exec(`SELECT remove_cell('(2,1)')`)
	resume()
	assert.Equal(t, []string{"(1,1)"}, rest.Rows(t, answering))
	cell.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "0")
	cell.Stop(t)
}
