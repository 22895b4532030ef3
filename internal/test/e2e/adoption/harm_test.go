package adoption_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// useEverything loads Logic twice, and runs a change, a job and a notification.
func useEverything(t *testing.T, db *testgrid.Database) {
	t.Helper()
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, auditLogic)
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, auditLogic+`CREATE FUNCTION more() RETURNS int RETURN 1;`)
	db.Exec(t, `SELECT narugn.exec('UPDATE public.orders SET total = total + 1')`)
	db.Exec(t, `SELECT narugn.notify_all('news')`)
	job := db.Rows(t, `SELECT narugn.job_submit('echo', 1, 2)`)[0]
	db.Exec(t, `SELECT narugn.job_wait($1)`, job)
	db.Exec(t, `SELECT narugn.job_delete($1)`, job)
	db.WaitRows(t, `SELECT nspname FROM pg_namespace WHERE nspname LIKE 'narugn_retired%'`)
}

func TestAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	f := newFleetWith(t, map[string]string{"wal_level": "logical", "wal_retrieve_retry_interval": "100ms"})
	db, root, replica := f.tenant(t, "shop"), f.Database("shop"), f.CreateDatabase(t, "replica", "")
	pipe(t, root, replica, "--schema-only")
	root.Exec(t, `CREATE PUBLICATION everything FOR ALL TABLES`)
	root.Exec(t, `SELECT pg_create_logical_replication_slot('replica', 'pgoutput')`)
	replica.Exec(t, fmt.Sprintf(`CREATE SUBSCRIPTION replica CONNECTION '%s' PUBLICATION everything WITH (create_slot = false)`, root.URL))
	const total = `SELECT sum(total) FROM orders`
	replica.WaitRows(t, total, "12")

	before := dump(t, db)
	requireRefusal(t, f.adopt(t, "shop", "1,1"), `"shop"`, "publication everything would stop", "--confirm replication")
	named := testgrid.NewProcess(t, f.process.SecretFile, db)
	named.Start(t)
	require.Equal(t, 1, named.Wait(t))
	assert.Contains(t, named.Log(t), "--confirm replication")
	require.Equal(t, before, dump(t, db))

	f.adopt(t, "shop", "1,1", "--confirm", "replication").OK(t)
	assert.Empty(t, db.Rows(t, `SELECT relname FROM pg_class AS c WHERE relnamespace = 'narugn'::regnamespace AND relkind = 'r' AND relpersistence = 'p'
		AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`), "tables with no replica identity")
	pipe(t, root, replica, "--schema-only", "--schema", "narugn", "--no-owner", "--no-privileges")
	f.process.Start(t)
	db.WaitRows(t, whoAnswers, "shop")
	useEverything(t, db)
	replica.WaitRows(t, total, "14")

	// An upgrade that has a migration to run asks again.
	f.process.Stop(t)
	db.Exec(t, `UPDATE narugn.schema_migrations SET version = version - 1`)
	named.Start(t)
	require.Equal(t, 1, named.Wait(t))
	assert.Equal(t, 2, strings.Count(named.Log(t), "--confirm replication"))
}

func TestABackupRole(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	db := f.tenant(t, "shop")
	f.Database("postgres").Exec(t, `CREATE ROLE nightly LOGIN PASSWORD 'nightly' IN ROLE pg_read_all_data`)
	nightly := db.As(t, "nightly", "nightly")
	require.Equal(t, 2, f.adopt(t, "shop", "1,1", "--confirm", "all").Status)
	testgrid.NewProcess(t, f.process.SecretFile, db).Start(t)
	db.WaitRows(t, `SELECT count(*) FROM narugn.door`, "1")
	testgrid.Run(t, nightly.Tool(t, "pg_dump")).OK(t)
	testgrid.Run(t, nightly.Tool(t, "pg_dump", "--exclude-table-data", "narugn.door")).OK(t) // as 0.1.0 had it
}

func TestASuperusersAdoptionLeavesDblinkToTheApplication(t *testing.T) {
	t.Parallel()
	server := testgrid.NewServer(t, nil)
	db := server.CreateDatabase(t, "shop", "")
	db.Exec(t, `CREATE ROLE web LOGIN PASSWORD 'web'; CREATE ROLE analyst LOGIN PASSWORD 'analyst'; ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO web`)
	result := testgrid.Narugn(t, "adopt", "--pg", server.URL("postgres"), "--match", "shop", "--area", "1,1")
	result.OK(t)
	assert.Contains(t, result.Stderr, "go in schema narugn, closed to other roles")
	testgrid.NewProcess(t, testgrid.SecretFile(t), db).Start(t)
	db.Exec(t, `GRANT narugn_user TO analyst`)
	analyst, web := db.As(t, "analyst", "analyst"), db.As(t, "web", "web")
	analyst.WaitRows(t, whoAnswers, "shop")
	assert.Contains(t, testgrid.PgError(t, web.Try(t, whoAnswers)).Message, "may not use Narugn")
	for _, role := range []*testgrid.Database{analyst, web} {
		assert.Equal(t, "42501", testgrid.PgError(t, role.Try(t, `SELECT narugn.dblink_connect('mine', $1)`, db.URL)).Code)
	}

	const ownUse = `SELECT * FROM dblink($1, 'SELECT 7') AS t(n int)`
	db.Exec(t, `CREATE EXTENSION IF NOT EXISTS dblink`)
	assert.Equal(t, []string{"7"}, web.Rows(t, ownUse, db.URL))
	db.Exec(t, `DROP EXTENSION dblink`)
	assert.Equal(t, []string{"shop"}, analyst.Rows(t, whoAnswers))
	db.Exec(t, `CREATE EXTENSION dblink`)
	db.Narugn(t, "uninstall").OK(t)
	assert.Equal(t, []string{"7"}, web.Rows(t, ownUse, db.URL))
}

func TestAnEventTriggerThatNamesItsTableBare(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	db := f.tenant(t, "shop")
	db.Exec(t, `CREATE SCHEMA books CREATE TABLE ddl_log (tag text); ALTER DATABASE shop SET search_path = public, books`)
	f.Database("shop").Exec(t, `
		CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END';
		CREATE EVENT TRIGGER began ON ddl_command_start EXECUTE FUNCTION log_ddl();
		CREATE EVENT TRIGGER ended ON ddl_command_end EXECUTE FUNCTION log_ddl();
		CREATE EVENT TRIGGER dropped ON sql_drop EXECUTE FUNCTION log_ddl()`)
	f.adopt(t, "shop", "1,1").OK(t)
	require.Contains(t, db.Rows(t, `SELECT DISTINCT tag FROM ddl_log`), "CREATE SCHEMA")
	f.process.Start(t)
	db.WaitRows(t, whoAnswers, "shop")
	useEverything(t, db)
	db.Exec(t, `TRUNCATE ddl_log`)
	db.Narugn(t, "uninstall", "--drop-data").OK(t)
	require.Contains(t, db.Rows(t, `SELECT DISTINCT tag FROM ddl_log`), "DROP SCHEMA")
}
