package topology_test

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestACellRemovesItselfWhileItsOwnersBackendIsPaused(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	rest, cell := g.Cell(1, 1), g.Cell(2, 1)
	pid, err := strconv.Atoi(cell.Caller(t).Row(`SELECT pid FROM pg_locks JOIN pg_database AS d ON d.oid = database
		WHERE locktype = 'advisory' AND datname = current_database() AND (classid::int8 << 32) + objid::int8 = $1`, owner.Lock))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	resume := func() { _ = syscall.Kill(pid, syscall.SIGCONT) } // it may have ended by the second time
	defer resume()

	removal := cell.Caller(t).Begin(`SELECT remove_cell('(2,1)')`)
	// The process gives the connection up, and its next one waits for the lock.
	cell.WaitRows(t, `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`, "1")
	resume()
	removal.Rows()
	assert.Equal(t, []string{"(1,1)"}, rest.Rows(t, answering))
	cell.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "0")
	cell.Stop(t)
}
