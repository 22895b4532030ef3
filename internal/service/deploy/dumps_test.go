package deploy_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// copied is a Logic whose State is copied from one version to the next, which an older snapshot sees as empty.
func copied(n int) string {
	return fmt.Sprintf(`CREATE TABLE t (n int, note varchar(%d)); SELECT narugn.state_table('t'); INSERT INTO t VALUES (0);
		CREATE FUNCTION answer() RETURNS int RETURN (SELECT n + %[1]d FROM t)`, n)
}

// beginDump starts a dump that the open load holds up. The result requires that it is whole, and has version 1.
func (c *cell) beginDump() (requireWhole func()) {
	t, path := c.t, filepath.Join(c.t.TempDir(), "dump.sql")
	dump := c.Tool(t, "pg_dump", "--no-sync", "--file", path)
	require.NoError(t, dump.Start())
	c.WaitRows(t, "SELECT wait_event_type FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_dump'", "Lock")
	return func() {
		require.NoError(t, dump.Wait())
		restored := c.Server.CreateDatabase(t, c.Name+"_restored", "")
		testgrid.Run(t, restored.Tool(t, "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "--file", path)).OK(t)
		requireLogic(t, 1, "1<0", &cell{Database: restored})
	}
}

func TestADumpThatBeginsJustBeforeTheCommitIsWhole(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	a.run(strict, deploy.Load, copied(1))
	var dumps []func()
	late := strict
	late.Confirm = func(commit.ID) error {
		if dumps == nil { // the load gives way to them, and runs again
			dumps = append(dumps, a.beginDump(), c.beginDump())
		}
		return nil
	}
	a.run(late, deploy.Load, copied(2))
	for _, requireWhole := range dumps {
		requireWhole()
	}
	requireLogic(t, 2, "1<0 2<1", a, b, c)
}

// loadUntilOthersWait starts a load that stops on the slow cell, and returns when the quick one has done its part.
// The result lets it go on, and returns its error.
func loadUntilOthersWait(t *testing.T, who caller.Caller, leader, slow, quick *cell) (finish func() error) {
	gate, loaded := slow.Connect(t), make(chan error, 1)
	testgrid.Rows(t, gate, "SELECT pg_advisory_lock(1)")
	go func() {
		_, err := leader.try(who, deploy.Load, copied(2)+"; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1)")
		loaded <- err
	}()
	quick.WaitRows(t, `SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE datname = current_database()
		AND state = 'idle in transaction' AND relation = 'narugn.logic_inventory'::regclass AND mode = 'RowExclusiveLock'`, "1")
	return func() error {
		require.NoError(t, gate.Close(t.Context()))
		return <-loaded
	}
}

func TestADumpThatBeginsWhileACellWaitsForOthersIsWhole(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	a.run(strict, deploy.Load, copied(1))
	finish := loadUntilOthersWait(t, admin(false, "lock_timeout", "0"), c, b, a)
	requireWhole := a.beginDump()
	require.NoError(t, finish())
	requireWhole()
	requireLogic(t, 2, "1<0 2<1", a, b, c)
}

func TestALongDumpFailsALoadOnEveryCell(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	a.run(strict, deploy.Load, copied(1))
	finish := loadUntilOthersWait(t, admin(false, "lock_timeout", "200"), c, b, a)
	testgrid.Rows(t, a.Connect(t), "SET application_name = pg_dump")
	requireCode(t, grid.CodeLockTimeout, finish(), "pg_dump")
	requireLogic(t, 1, "1<0", a, b, c)
}
