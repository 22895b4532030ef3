package migrations_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTwoLedgersAndFilesThatFailHalfway(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b"})
	a := f.tenants[0]
	schema := folderOf(t, "1_log.up.sql", "CREATE TYPE mood AS ENUM ('x'); CREATE TABLE log (n int, m mood)", "2_more.up.sql", "CREATE TABLE more ()", "2_more.down.sql", "DROP TABLE absent")
	data := folderOf(t, "1_seed.up.sql", "INSERT INTO log VALUES (1)")
	const latest = `SELECT sql, state, cardinality(ran_on) FROM narugn.latest_changes(1)`
	adoptNew := func(name string) *testgrid.Database {
		db := f.CreateOwned(t, name)
		f.adopt(t, name, "--migrate").OK(t)
		return db
	}

	t.Run("each ledger has its own history", func(t *testing.T) {
		f.migrate(t, "up", schema, "--to", "1").OK(t)
		f.migrate(t, "baseline", data, "--at", "0", "--ledger", "dml").OK(t)
		adoptNew("c")
		f.migrate(t, "up", data, "--ledger", "dml").OK(t)
		f.migrate(t, "up", schema).OK(t)
		f.migrate(t, "up", data, "--ledger", "public.dml").OK(t)
		assert.Equal(t, []string{"1|2|1"}, adoptNew("d").Rows(t, `SELECT n, s.version, dml.version FROM log, schema_migrations AS s, dml`))
		requireStatus(t, 0, f.migrate(t, "status"), "dml=1 schema_migrations=2 | ok | 4")
		requireStatus(t, 0, f.migrate(t, "status", data, "--ledger", "dml"), "1 | ok | 4")
		requireStatus(t, 0, f.migrate(t, "baseline", schema, "--at", "1"), "baseline left 4 cells alone")

		f.migrate(t, "baseline", data, "--at", "0", "--ledger", "Own", "--on", "db=b").OK(t)
		requireStatus(t, 0, a.Narugn(t, "drift"), "No drift")
		f.tenants[1].Exec(t, `DROP TABLE "Own"`)
		f.migrate(t, "status").OK(t)
	})

	t.Run("a cell that was adopted empty", func(t *testing.T) {
		empty := f.CreateOwned(t, "e")
		f.adopt(t, "e").OK(t)
		f.adopt(t, "*", "--migrate").OK(t)
		assert.Equal(t, []string{"1"}, empty.Rows(t, `SELECT n FROM log`))
		requireStatus(t, 0, f.migrate(t, "status"), "ok | 5")
	})

	t.Run("a failed down", func(t *testing.T) {
		requireStatus(t, 1, f.migrate(t, "down", schema, "--to", "1", "--yes", "--on", "db=b"), "absent")
		a.WaitRows(t, latest, "|rolled_back|0")
		f.migrate(t, "up", data, "--ledger", "dml").OK(t)
		requireStatus(t, 3, f.migrate(t, "status"), "2_more.down.sql:1")
		requireStatus(t, 3, f.migrate(t, "status", schema), "2_more.down.sql:1")
	})

	t.Run("a file that has only set its session up can be withdrawn", func(t *testing.T) {
		write(t, schema, "3_x.up.sql", "SET lock_timeout = '5s'; CREATE INDEX CONCURRENTLY ON log (absent)")
		requireStatus(t, 1, f.migrate(t, "up", schema, "--on", "db=a"), "absent")
		a.WaitRows(t, latest, "|rolled_back|0")
		require.NoError(t, os.Remove(filepath.Join(schema, "3_x.up.sql")))
		f.migrate(t, "up", schema).OK(t)
	})

	t.Run("halfway", func(t *testing.T) {
		const insert, index = "INSERT INTO log VALUES (1);", "CREATE UNIQUE INDEX CONCURRENTLY ON log (n)"
		write(t, schema, "3_x.up.sql", insert+index)
		requireStatus(t, 1, f.migrate(t, "up", schema, "--on", "db=b"), "could not create unique index")
		a.WaitRows(t, latest, "up 3_x.up.sql|partial|1")
		write(t, data, "3_other.up.sql", "CREATE INDEX CONCURRENTLY ON log (m); SELECT")
		requireStatus(t, 1, f.tenants[1].Narugn(t, "uninstall"), "halfway through the migration 3_x.up.sql", "--drop-data")
		f.migrate(t, "up", data, "--ledger", "dml").OK(t)
		a.WaitRows(t, latest, "up 3_other.up.sql|committed|5")

		refused := func(says ...string) {
			t.Helper()
			requireStatus(t, 1, f.migrate(t, "up", schema, "--on", "db=b"), says...)
			requireStatus(t, 3, f.migrate(t, "status", schema), says[0])
		}
		requireStatus(t, 1, f.migrate(t, "up", schema, "--to", "2"), "halfway")
		require.NoError(t, os.Rename(filepath.Join(schema, "3_x.up.sql"), filepath.Join(schema, "4_x.up.sql")))
		refused("3_x.up.sql: it is halfway through this file", "Restore the file")
		require.NoError(t, os.Remove(filepath.Join(schema, "4_x.up.sql")))
		refused("3_x.up.sql: it is halfway through this file", "Restore the file")
		requireStatus(t, 3, f.migrate(t, "status"), "halfway")
		write(t, schema, "3_x.up.sql", index)
		refused("its first statement has been edited")
		write(t, schema, "3_x.up.sql", insert)
		f.migrate(t, "up", schema).OK(t)
		assert.Equal(t, []string{"2"}, f.tenants[1].Rows(t, `SELECT count(*) FROM log`))
	})

	t.Run("a plan tells what a file takes with it", func(t *testing.T) {
		a.Exec(t, `CREATE VIEW logged AS SELECT n FROM log`)
		write(t, schema, "4_y.up.sql", "ALTER TABLE log DROP n CASCADE; DO $$ BEGIN FOR n IN 1..99 LOOP RAISE WARNING 'row %', n; END LOOP; END $$")
		requireStatus(t, 0, f.migrate(t, "plan", schema, "--on", "db=a"), "notice | drop cascades to view logged", "row 19", "more notices are left out")
	})

	t.Run("two statements on a line", func(t *testing.T) {
		write(t, schema, "4_y.up.sql", "ALTER TYPE mood ADD VALUE 'y'; UPDATE log SET m = 'y'; VACUUM; VACUUM")
		assert.NotContains(t, f.migrate(t, "plan", schema, "--on", "db=a").OK(t), "(1,1) a, (1,1) a")
	})
}

func TestMergedGridsGuessNoVersion(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, "1_a.sql", "CREATE TABLE a ()", "2_b.sql", "CREATE TABLE b ()")
	f := newFleet(t, []string{"a"})
	f.migrate(t, "up", dir).OK(t)

	// The other grid has had more rollouts, so its own are kept, and they end at an older version.
	other := &fleet{Server: testgrid.NewServer(t, nil)}
	other.Manage(t)
	z := other.CreateOwned(t, "z")
	url := other.tenant(t, "postgres").URL
	testgrid.Narugn(t, "adopt", "--pg", url, "--match", "z", "--area", "0,1..0,1").OK(t)
	other.tenants, other.process = []*testgrid.Database{z}, testgrid.NewProcess(t, f.process.SecretFile, z)
	other.process.Start(t)
	other.awaitUp(t)
	for range 3 {
		other.migrate(t, "up", dir, "--to", "1").OK(t)
	}
	f.tenants[0].Narugn(t, "connect", other.process.LinkAddr).OK(t)

	fresh := f.CreateOwned(t, "fresh")
	f.adopt(t, "fresh").OK(t)
	requireStatus(t, 1, f.adopt(t, "fresh", "--migrate"), "(1,1) a has version 2", "another grid's rollout", "migrate up")
	assert.Equal(t, []string{""}, fresh.Rows(t, `SELECT to_regclass('a')`))
	f.migrate(t, "up", dir).OK(t)
	later := f.CreateOwned(t, "later")
	f.adopt(t, "later", "--migrate").OK(t)
	assert.Equal(t, []string{"b"}, later.Rows(t, `SELECT to_regclass('b')`))
}
