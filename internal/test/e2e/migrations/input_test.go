package migrations_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestFailuresAndRefusals(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b", "c", "d"})
	a, b, c, d := f.tenants[0], f.tenants[1], f.tenants[2], f.tenants[3]
	const first = "CREATE TABLE orders (id int);\n"
	dir := folderOf(t, "10_orders.up.sql", first, "10_orders.down.sql", "DROP TABLE orders")

	t.Run("tables and no ledger", func(t *testing.T) {
		d.Exec(t, first)
		requireStatus(t, 1, f.migrate(t, "up", dir, "--keep-going"), "cell (2,2) d: it has tables, such as orders, and no ledger", "migrate baseline")
		assert.Equal(t, []string{""}, d.Rows(t, `SELECT to_regclass('schema_migrations')`))
		requireStatus(t, 1, f.migrate(t, "baseline", dir, "--at", "11"), `no version "11"`)
		f.migrate(t, "baseline", dir, "--at", "10").OK(t)
		assert.Equal(t, []string{"10|f"}, d.Rows(t, `SELECT * FROM schema_migrations`))
		f.migrate(t, "status", dir).OK(t)
	})

	t.Run("a canary and a drifted tenant", func(t *testing.T) {
		write(t, dir, "20_note.up.sql", "CREATE TABLE notes ();\n\nALTER TABLE orders\n  ADD note text;\n", "20_note.down.sql", "DROP TABLE notes; ALTER TABLE orders DROP note")
		b.Exec(t, `ALTER TABLE orders ADD note int`)
		const failure = `20_note.up.sql:3: column "note" of relation "orders" already exists`
		requireStatus(t, 1, f.migrate(t, "plan", dir), "it would fail on (1,2) b: "+failure, "orders: AccessExclusiveLock, which blocks reads and writes | (1,1) a, (2,1) c, (2,2) d")
		requireStatus(t, 1, f.migrate(t, "up", dir, "--canary", "db=b", "--keep-going"), "cell (1,2) b: "+failure)
		assert.Equal(t, "a 10 ok, b 10 failed, c 10 ok, d 10 ok", versions(t, a))
		requireStatus(t, 1, f.migrate(t, "up", dir, "--parallel", "1"), failure)
		assert.Equal(t, "a 20 ok, b 10 failed, c 10 pending, d 10 pending", versions(t, a, dir))
		requireStatus(t, 1, f.migrate(t, "up", dir, "--parallel", "1", "--keep-going", "--format", "csv"), `"(1,2)",b,10,failed,20_note.up.sql,3,42701,`)
		assert.Equal(t, []string{"10|f|"}, b.Rows(t, `SELECT *, to_regclass('notes') FROM schema_migrations`))

		assert.Empty(t, a.Rows(t, `SELECT id FROM narugn.rollout WHERE details::text LIKE '%already exists%'`), "one tenant's errors are not stored in another")
		f.process.Restart(t)
		f.awaitUp(t)
		requireStatus(t, 3, f.migrate(t, "status"), "20 | ok | 3", failure)
		requireStatus(t, 0, testgrid.Run(t, exec.CommandContext(t.Context(), "curl", "-fsS", "http://"+f.process.HTTPAddr+"/metrics")),
			`narugn_migration_failed{cell="1,2"} 1`, `narugn_schema_version{cell="1,1",version="20"} 1`)
		b.Exec(t, `ALTER TABLE orders DROP note`)
		requireStatus(t, 0, f.migrate(t, "up", dir, "--canary", "db=b", "--keep-going"), "20 | ok | 4")
		f.migrate(t, "status").OK(t)
		requireStatus(t, 0, f.migrate(t, "plan", dir), "No migration is pending.")
	})

	t.Run("ledgers that do not fit", func(t *testing.T) {
		settled := t.TempDir()
		require.NoError(t, os.CopyFS(settled, os.DirFS(dir)))
		write(t, dir, "30_more.up.sql", "CREATE TABLE more ()")
		refused := func(dir string, says ...string) {
			t.Helper()
			requireStatus(t, 1, f.migrate(t, "up", dir, "--on", "db=c"), says...)
			assert.Equal(t, []string{""}, c.Rows(t, `SELECT to_regclass('more')`))
		}
		c.Exec(t, `UPDATE schema_migrations SET dirty = true`)
		refused(settled, "dirty") // although the last run has found nothing to do
		refused(dir, "cell (2,1) c: 20_note.up.sql: golang-migrate left its ledger dirty", "migrate force")
		c.Exec(t, `UPDATE schema_migrations SET dirty = false`)
		refused(folderOf(t, "10_orders.up.sql", first), "cell (2,1) c: it has version 20, and is ahead of the folder", "newest folder")
		refused(folderOf(t, "30_more.up.sql", "CREATE TABLE more ()"), "version 20, which the folder lacks")
		refused(folderOf(t, "30_more.sql", "-- migrate:up\nCREATE TABLE more ()"), "not the ledger of a folder for dbmate")
		write(t, dir, "15_late.up.sql", "SELECT 1")
		refused(dir, "cell (2,1) c: 15_late.up.sql: it never applied this file", "a version above")
		require.NoError(t, os.Remove(filepath.Join(dir, "15_late.up.sql")))
		write(t, dir, "10_orders.up.sql", "-- reworded\n"+first)
		refused(dir, "10_orders.up.sql: the file has been edited", "Put the file back")
		f.migrate(t, "baseline", dir, "--at", "20", "--on", "db=c").OK(t)
		f.migrate(t, "up", dir, "--on", "db=c").OK(t)

		write(t, dir, "10_orders.up.sql", "\uFEFF"+strings.ReplaceAll(first, "\n", "\r\n\r\n"))
		f.migrate(t, "up", dir, "--on", "db=a").OK(t) // a file that is only saved otherwise has not been edited
	})

	t.Run("down", func(t *testing.T) {
		requireStatus(t, 1, f.migrate(t, "down", dir, "--to", "10", "--yes", "--on", "db=a"), "30_more.up.sql: the migration has no down part")
		write(t, dir, "30_more.down.sql", "DROP TABLE more")
		requireStatus(t, 2, f.migrate(t, "down", dir, "--yes"), `"to"`)
		requireStatus(t, 1, f.migrate(t, "down", dir, "--to", "0"), "[y/N]", "nothing was undone", "--yes")
		assert.Equal(t, "a 30 ok, b 20 ok, c 30 ok, d 20 ok", versions(t, a))
		agreed := a.Command(t, "migrate", "down", dir, "--to", "0")
		agreed.Stdin = strings.NewReader("yes\n")
		requireStatus(t, 0, testgrid.Run(t, agreed), "none | ok | 4")
		assert.Equal(t, []string{"schema_migrations"}, a.Rows(t, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`))
	})

	t.Run("folders", func(t *testing.T) {
		requireStatus(t, 1, f.migrate(t, "up", t.TempDir()), "the folder has no migration")
		requireStatus(t, 1, f.migrate(t, "up", "absent"), "absent", "Give the folder")
		requireStatus(t, 1, f.migrate(t, "up", folderOf(t, "1_a.sql", "", "01_b.sql", "")), "01_b.sql and 1_a.sql both have version 1")
		requireStatus(t, 1, f.migrate(t, "up", folderOf(t, "1_a.sql", "", "2_b.up.sql", "")), "mixes formats", "1_a.sql", "2_b.up.sql")
		requireStatus(t, 1, f.migrate(t, "up", dir, "--on", "db=a", "--canary", "db=b"), "no canary is among")
		requireStatus(t, 2, f.migrate(t, "up", dir, "--parallel", "0"), "above zero")
	})

	t.Run("only admins", func(t *testing.T) {
		a.Exec(t, `CREATE ROLE reader LOGIN PASSWORD 'reader' IN ROLE narugn_user`)
		for _, args := range [][]string{{"migrate", "up", dir}, {"migrate", "plan", dir}, {"migrate", "status"}, {"migrate", "stop"}, {"drift"}} {
			requireStatus(t, 1, a.As(t, "reader", "reader").Narugn(t, args...), "only admins")
		}
	})
}

func TestAnyFileThatPsqlRuns(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a"})
	a, reference := f.tenants[0], f.CreateOwned(t, "reference")
	a.Exec(t, `CREATE ROLE clerk; GRANT clerk TO app`)
	files := []string{
		"1_wrapped.sql", "BEGIN;\nCREATE TABLE orders (id int PRIMARY KEY, total int);\nCREATE INDEX by_total ON orders (id);\nCOMMIT;\n",
		"2_concurrently.sql", "SET lock_timeout = '5s';\nDROP INDEX CONCURRENTLY IF EXISTS by_total;\nCREATE INDEX CONCURRENTLY by_total ON orders (total);\n" +
			"CREATE UNIQUE INDEX CONCURRENTLY one_total ON orders (total);\nALTER TABLE orders ADD UNIQUE USING INDEX one_total;\nREINDEX TABLE CONCURRENTLY orders;\nVACUUM orders;",
		"3_enum.sql", "CREATE TYPE mood AS ENUM ('ok');\nCOMMIT;\nALTER TYPE mood ADD VALUE 'glad';\nALTER TABLE orders ADD mood mood DEFAULT 'glad';",
		"4_dump.sql", "SELECT pg_catalog.set_config('search_path', '', false);\nCOPY public.orders (id, total) FROM stdin;\n1\t5\n2\t\\N\n\\.\nCOPY public.orders TO stdout;\n" +
			"GRANT ALL ON public.orders TO clerk;\nSET ROLE clerk;\nINSERT INTO public.orders VALUES (3, 7);",
		"5_commits.sql", "CREATE TABLE batches (n int);\nDO $$ BEGIN FOR n IN 1..3 LOOP INSERT INTO batches VALUES (n); COMMIT; END LOOP; END $$;\nREINDEX SCHEMA public;",
		"6_blocks.sql", "BEGIN ISOLATION LEVEL SERIALIZABLE;\nINSERT INTO batches VALUES (4);\nSAVEPOINT s;\nDROP TABLE batches;\nROLLBACK TO s;\nCOMMIT AND CHAIN;\nDROP TABLE orders;\nROLLBACK;\n" +
			"CREATE TABLE lines (id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED);\nINSERT INTO lines VALUES (1);\nALTER TABLE lines ADD note text;",
		"7_parts.sql", "CREATE TABLE log (n int) PARTITION BY RANGE (n);\nCREATE TABLE old PARTITION OF log FOR VALUES FROM (0) TO (9);\nALTER TABLE log DETACH PARTITION old CONCURRENTLY;",
		"8_empty.sql", "-- nothing\n",
	}
	dir := folderOf(t, files...)
	for i := 1; i < len(files); i += 2 {
		reference.Psql(t, files[i]).OK(t)
	}
	requireStatus(t, 0, f.migrate(t, "plan", dir), "1_wrapped.sql | | applies", "2_concurrently.sql | 2 | not tried | CONCURRENTLY cannot run",
		"2_concurrently.sql | 5 | not tried | it may depend on what was left out", "3_enum.sql | | not tried")
	assert.Empty(t, a.Rows(t, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`))
	f.migrate(t, "up", dir, "--ledger", "narugn_logic.ledger").OK(t)
	assert.Equal(t, schemaOf(t, reference), schemaOf(t, a))
	for _, table := range []string{"orders", "batches", "lines"} {
		assert.Equal(t, reference.Rows(t, "TABLE "+table), a.Rows(t, "TABLE "+table))
	}
	up := func() testgrid.Result { return f.migrate(t, "up", dir, "--ledger", "narugn_logic.ledger") }

	// A file resumes where it failed, and only the rest of it may change.
	const head = "INSERT INTO batches VALUES (1);\nCREATE UNIQUE INDEX CONCURRENTLY once ON batches (n);\n"
	write(t, dir, "9_resumes.sql", head+"SELECT\n  oops;")
	requireStatus(t, 1, up(), "9_resumes.sql:2: could not create unique index", "is duplicated")
	assert.Empty(t, a.Rows(t, invalidIndexes))
	a.Exec(t, `DELETE FROM batches WHERE n = 1`)
	requireStatus(t, 1, up(), `9_resumes.sql:4: column "oops" does not exist`)
	requireStatus(t, 1, f.migrate(t, "down", dir, "--to", "7", "--yes", "--ledger", "narugn_logic.ledger"), "9_resumes.sql: it is halfway")
	write(t, dir, "9_resumes.sql", strings.Replace(head, "1", "9", 1))
	requireStatus(t, 1, up(), "its first 2 statements have been edited")
	write(t, dir, "9_resumes.sql", head+"SELECT 1")
	up().OK(t)
	assert.Equal(t, []string{"2", "3", "4"}, a.Rows(t, `SELECT n FROM batches ORDER BY n`))

	// An invalid index that someone else has left does not pass for one that exists.
	require.Error(t, a.Try(t, `CREATE UNIQUE INDEX CONCURRENTLY left_over ON orders ((1))`))
	write(t, dir, "10_exists.sql", "CREATE INDEX IF NOT EXISTS left_over ON orders (id)")
	requireStatus(t, 1, up(), "10_exists.sql:1: index left_over exists, but is invalid")
	write(t, dir, "10_exists.sql", "CREATE INDEX CONCURRENTLY IF NOT EXISTS left_over ON orders (id)")
	up().OK(t)
	assert.Empty(t, a.Rows(t, invalidIndexes))
	assert.Equal(t, "a 10 ok", versions(t, a))

	// Each file has the caller's settings, and none of the last file's.
	write(t, dir, "11_sets.sql", "CREATE TABLE zones AS SELECT current_setting('timezone'); SET timezone = 'UTC'", "12_reads.sql", "INSERT INTO zones SELECT current_setting('timezone')")
	abroad := a.Command(t, "migrate", "up", dir, "--ledger", "narugn_logic.ledger")
	abroad.Env = append(abroad.Env, "PGTZ=Asia/Tokyo")
	testgrid.Run(t, abroad).OK(t)
	assert.Equal(t, []string{"Asia/Tokyo", "Asia/Tokyo"}, a.Rows(t, `TABLE zones`))
}
