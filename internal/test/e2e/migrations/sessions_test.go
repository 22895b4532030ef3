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
}
