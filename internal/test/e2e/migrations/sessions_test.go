package migrations_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const waitingMigrations = `FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'narugn migrate by %' AND wait_event_type = 'Lock'`

// queueBehind has a statement wait behind a migration that waits for table busy, and returns when the migration has stepped back.
func queueBehind(t *testing.T, db *testgrid.Database) {
	t.Helper()
	db.WaitRows(t, `SELECT count(*) `+waitingMigrations, "1")
	db.Exec(t, `SELECT FROM busy`)
}

func TestAFileAndItsSession(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b"})
	a, b := f.tenants[0], f.tenants[1]
	dir := folderOf(t, "1_start.sql", `CREATE TABLE busy (n int); CREATE TABLE kept AS SELECT 'real' AS what; CREATE TABLE seen (what text);
		CREATE SCHEMA other; CREATE TABLE other.seen (what text)`)
	f.migrate(t, "up", dir).OK(t)
	hold := func() *testgrid.Caller { return a.Caller(t, `BEGIN`, `SELECT FROM busy`) }
	const take = `WITH gone AS (DELETE FROM seen RETURNING what) SELECT what FROM gone ORDER BY 1`

	t.Run("a step back keeps the session", func(t *testing.T) {
		write(t, dir, "2_temporary.sql", `BEGIN; CREATE TEMP TABLE kept AS SELECT 'temporary' AS what; PREPARE early AS INSERT INTO seen VALUES ('early');
			DO $$ BEGIN PERFORM set_config('app.note', 'set', false); END $$; COMMIT;
			EXECUTE early; DEALLOCATE early; PREPARE late AS INSERT INTO seen SELECT what FROM kept UNION SELECT current_setting('app.note');
			ALTER TABLE busy ADD two int; EXECUTE late; DROP TABLE kept`)
		open := hold()
		rollout := start(t, a, "migrate", "up", dir, "--parallel", "1")
		queueBehind(t, a)
		b.WaitRows(t, `SELECT max(version) FROM narugn_migrations`, "2")
		open.Exec(`COMMIT`)
		requireStatus(t, 0, rollout.result(), "2 | ok | 2")
		assert.Equal(t, []string{"real"}, a.Rows(t, `TABLE kept`))
		assert.Equal(t, []string{"early", "set", "temporary"}, a.Rows(t, take))
	})

	t.Run("a COPY that steps back keeps it too", func(t *testing.T) {
		write(t, dir, "3_copy.sql", "CREATE TEMP TABLE kept (); COMMIT;\nLOCK busy; COPY seen FROM stdin;\ncopied\n\\.\nDROP TABLE kept")
		open := a.Caller(t, `BEGIN`, `LOCK seen`)
		rollout := start(t, a, "migrate", "up", dir)
		queueBehind(t, a)
		open.Exec(`COMMIT`)
		requireStatus(t, 0, rollout.result(), "3 | ok | 2")
		assert.Equal(t, []string{"real"}, a.Rows(t, `TABLE kept`))
		assert.Equal(t, []string{"copied"}, a.Rows(t, take))
	})

	t.Run("a session that is lost", func(t *testing.T) {
		const head = `CREATE TEMP TABLE kept (n serial); CREATE TEMP TABLE brief () ON COMMIT DROP;
			DO $$ BEGIN PERFORM set_config('search_path', 'other, public', false); END $$; COMMIT;` + "\n"
		const rest = `ALTER TABLE busy ADD four int; DELETE FROM kept; INSERT INTO seen VALUES ('resumed')`
		write(t, dir, "4_lost.sql", head+rest)
		open := hold()
		rollout := start(t, a, "migrate", "up", dir, "--on", "db=a")
		a.WaitRows(t, `SELECT pg_terminate_backend(pid) `+waitingMigrations, "t")
		open.Exec(`COMMIT`)
		const refusal = "4_lost.sql: it is halfway through this file, and the session that had its temporary kept has ended"
		requireStatus(t, 1, rollout.result(), refusal, "before line 3", "CREATE TEMP")
		requireStatus(t, 1, f.migrate(t, "plan", dir, "--on", "db=a"), refusal)
		write(t, dir, "4_lost.sql", head+"CREATE TEMP TABLE other AS TABLE kept;"+rest)
		requireStatus(t, 3, f.migrate(t, "status", dir), refusal)
		write(t, dir, "4_lost.sql", head+"CREATE TEMP TABLE IF NOT EXISTS kept ();"+rest)
		requireStatus(t, 0, f.migrate(t, "plan", dir, "--on", "db=a"), "other.seen: RowExclusiveLock")
		f.migrate(t, "up", dir).OK(t)
		assert.Equal(t, []string{"real|resumed"}, a.Rows(t, `SELECT * FROM kept, other.seen`))
	})

	t.Run("a block that commits is not repeated", func(t *testing.T) {
		const block = `DO $$ BEGIN INSERT INTO seen VALUES ('once'); COMMIT; ALTER TABLE busy ADD %s int; END $$; INSERT INTO seen VALUES ('then')`
		// While it holds nobody up, it waits where it is, and the other tenant goes first.
		write(t, dir, "5_waits.sql", fmt.Sprintf(block, "five"))
		open := hold()
		rollout := start(t, a, "migrate", "up", dir, "--parallel", "1")
		b.WaitRows(t, `SELECT max(version) FROM narugn_migrations`, "5")
		open.Exec(`COMMIT`)
		requireStatus(t, 0, rollout.result(), "5 | ok | 2")
		assert.Equal(t, []string{"once", "then"}, a.Rows(t, take))

		write(t, dir, "6_fails.sql", fmt.Sprintf(block, "six"))
		open = hold()
		rollout = start(t, a, "migrate", "up", dir, "--keep-going")
		queueBehind(t, a)
		open.Exec(`COMMIT`)
		requireStatus(t, 1, rollout.result(), "6_fails.sql:1: this statement commits by itself, and was cancelled", "from its beginning")
		require.Equal(t, []string{"once"}, a.Rows(t, take))
		f.migrate(t, "up", dir).OK(t)
		assert.Equal(t, []string{"once", "then"}, a.Rows(t, take))
	})

	t.Run("version 0 is a version", func(t *testing.T) {
		for ledger, zero := range map[string]string{
			"plain":  folderOf(t, "0_a.sql", "INSERT INTO seen VALUES ('zero')", "1_b.sql", ""),
			"pairs":  folderOf(t, "000_a.up.sql", "INSERT INTO seen VALUES ('zero')", "001_b.up.sql", ""),
			"dbmate": folderOf(t, "00_a.sql", "-- migrate:up\nINSERT INTO seen VALUES ('zero')", "01_b.sql", "-- migrate:up"),
		} {
			migrate := func(verb string, flags ...string) testgrid.Result {
				return f.migrate(t, append([]string{verb, zero, "--ledger", ledger}, flags...)...)
			}
			requireStatus(t, 0, migrate("baseline", "--at", "none", "--on", "db=a"), "none | ok")
			requireStatus(t, 0, migrate("baseline", "--at", "0", "--on", "db=b"), "0 | ok", "version 0 is that of 0", "give --at none")
			assert.Equal(t, "a none pending, b 0 pending", versions(t, a, zero, "--ledger", ledger))
			requireStatus(t, 0, migrate("up", "--to", "0"), "0 | ok | 2")
			requireStatus(t, 0, migrate("up"), "1 | ok | 2")
			assert.Equal(t, []string{"zero"}, a.Rows(t, take), ledger)
			assert.Empty(t, b.Rows(t, `SELECT FROM seen WHERE what = 'zero'`))
		}
		requireStatus(t, 1, f.migrate(t, "up", folderOf(t, "0_a.sql", "-- +goose Up")), "goose keeps version 0")
	})

	t.Run("trying calls no setval", func(t *testing.T) {
		// Only one tenant's function leads to it.
		const outer = `CREATE SEQUENCE ids; CREATE PROCEDURE tidy() LANGUAGE plpgsql AS 'BEGIN PERFORM renumber(); END';`
		a.Exec(t, outer+`CREATE FUNCTION renumber() RETURNS bigint RETURN setval('ids', 100)`)
		b.Exec(t, outer+`CREATE FUNCTION renumber() RETURNS bigint RETURN 1`)
		const script = "CALL tidy();\nCREATE FUNCTION own() RETURNS bigint LANGUAGE sql AS 'SELECT renumber()';\nSELECT own();\nINSERT INTO seen VALUES ('tried')"
		requireStatus(t, 0, a.Narugn(t, "exec", "--dry-run", script), "(1,1) a | 1",
			"line 1, since no rollback undoes setval, which tidy() may call", "line 3, since no rollback undoes setval, which own() may call")
		write(t, dir, "7_custom.sql", script)
		requireStatus(t, 0, f.migrate(t, "plan", dir), "applies | | (1,1) a, (2,1) b", "1 | not tried | no rollback undoes setval, which tidy() may call | (1,1) a 7_custom.sql | 3 | not tried")
		assert.Equal(t, []string{"1"}, a.Rows(t, `SELECT nextval('ids')`))
	})

	t.Run("each file has what a new session would", func(t *testing.T) {
		write(t, dir, "7_custom.sql", `SET app.left_over = 'x'`,
			"8_defaults.sql", `DO $$ BEGIN EXECUTE format('ALTER DATABASE %1$I SET search_path = other; ALTER ROLE app IN DATABASE %1$I SET work_mem = 777', current_database()); END $$;
				CREATE TABLE other.found AS SELECT current_setting('app.left_over', true) IS NULL AS fresh`,
			"9_uses.sql", `ALTER TABLE found ADD memory text; UPDATE found SET memory = current_setting('work_mem')`)
		requireStatus(t, 0, f.migrate(t, "plan", dir), "9_uses.sql | | applies")
		f.migrate(t, "up", dir, "--to", "8", "--on", "db=b").OK(t)
		requireStatus(t, 0, f.migrate(t, "up", dir), "9 | ok | 2")
		f.migrate(t, "status", dir).OK(t)
		for _, db := range f.tenants {
			assert.Equal(t, []string{"t|777kB|9"}, db.Rows(t, `SELECT *, (SELECT max(version) FROM public.narugn_migrations) FROM other.found`))
		}
	})
}
