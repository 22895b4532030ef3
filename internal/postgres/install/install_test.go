package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// sample is a small release with the given migrations, whose API returns a number.
func sample(answer int, steps ...string) install.Release {
	files := fstest.MapFS{}
	for i, step := range steps {
		files[fmt.Sprintf("%04d_step.up.sql", i+1)] = &fstest.MapFile{Data: []byte(step)}
	}
	return install.NewRelease(files, func(string) (string, error) {
		return fmt.Sprintf(`CREATE OR REPLACE FUNCTION narugn.answer() RETURNS int RETURN %d`, answer), nil
	})
}

const firstStep = `CREATE TABLE narugn.note (n int); INSERT INTO narugn.note VALUES (7)`

// as returns the settings of a role whose password is its name.
func as(t *testing.T, db *testgrid.Database, role string) *pgx.ConnConfig {
	config := db.Config(t)
	config.User, config.Password = role, role
	return config
}

// ownedDatabase makes a role with the given options, and a database of that name that it owns.
func ownedDatabase(t *testing.T, server *testgrid.Server, role, options string) *testgrid.Database {
	server.Database("postgres").Exec(t, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%[1]s' %s`, role, options))
	return server.CreateDatabase(t, role, "OWNER "+role)
}

func requireRefusal(t *testing.T, err error, cause, remedy string) {
	t.Helper()
	var fault *grid.Fault
	require.ErrorAs(t, err, &fault)
	assert.Contains(t, fault.GetMessage()+"\n"+fault.GetDetail(), cause)
	assert.Contains(t, fault.GetHint(), remedy)
}

func schemas(t *testing.T, db *testgrid.Database) []string {
	return db.Rows(t, `SELECT nspname FROM pg_namespace WHERE nspname LIKE 'narugn%' ORDER BY 1`)
}

func TestASecondStartWritesNothing(t *testing.T) {
	db := testgrid.NewDatabase(t)
	require.NoError(t, install.Core(t.Context(), db.Config(t)))
	const versions = `SELECT xmin::text FROM narugn.schema_migrations
		UNION ALL SELECT xmin::text FROM pg_proc WHERE oid = 'narugn.here'::regproc`
	before := db.Rows(t, versions)

	require.NoError(t, install.Core(t.Context(), db.Config(t)))
	assert.Equal(t, before, db.Rows(t, versions))
}

func TestUpgradeKeepsDataAndRefusesTheWayBack(t *testing.T) {
	db := testgrid.NewDatabase(t)
	older := sample(1, firstStep)
	require.NoError(t, older.Install(t.Context(), db.Config(t)))
	require.NoError(t, sample(2, firstStep).Install(t.Context(), db.Config(t)))
	assert.Equal(t, []string{"2"}, db.Rows(t, `SELECT narugn.answer()`))

	require.NoError(t, sample(3, firstStep, `ALTER TABLE narugn.note ADD m int DEFAULT 8`).Install(t.Context(), db.Config(t)))
	requireRefusal(t, older.Install(t.Context(), db.Config(t)), "version 2, from a newer Narugn", "newer release")
	assert.Equal(t, []string{"7|8|3"}, db.Rows(t, `SELECT *, narugn.answer() FROM narugn.note`))
}

func TestACrashInMidMigrationLeavesTheOldCore(t *testing.T) {
	db := testgrid.NewDatabase(t)
	const (
		increment = `UPDATE narugn.note SET n = n + 1`
		crash     = `SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)`
		state     = `SELECT version, n, narugn.answer() FROM narugn.schema_migrations, narugn.note`
	)
	require.Error(t, sample(1, firstStep, crash).Install(t.Context(), db.Config(t)))
	assert.Empty(t, schemas(t, db))

	require.NoError(t, sample(1, firstStep).Install(t.Context(), db.Config(t)))
	require.Error(t, sample(2, firstStep, increment, increment+";"+crash).Install(t.Context(), db.Config(t)))
	assert.Equal(t, []string{"1|7|1"}, db.Rows(t, state))

	require.NoError(t, sample(2, firstStep, increment, increment).Install(t.Context(), db.Config(t)))
	assert.Equal(t, []string{"3|9|2"}, db.Rows(t, state))
}

func TestCellsOfOneServerStartAtOnce(t *testing.T) {
	server := testgrid.NewServer(t, nil)
	var starts errgroup.Group
	var configs []*pgx.ConnConfig
	for i := range 4 {
		config := server.CreateDatabase(t, fmt.Sprint("cell_", i), "").Config(t)
		configs = append(configs, config, config)
	}
	for _, config := range configs {
		starts.Go(func() error { return install.Core(t.Context(), config) })
	}
	require.NoError(t, starts.Wait())
	assert.Equal(t, []string{"t"}, server.Database("cell_3").Rows(t, `SELECT pg_has_role('narugn_admin', 'narugn_user', 'USAGE')`))
}

func TestOwnersWhoAreNotSuperusers(t *testing.T) {
	server := testgrid.NewServer(t, nil)
	plain := ownedDatabase(t, server, "plain", "")
	requireRefusal(t, install.Core(t.Context(), as(t, plain, "plain")), "may not run CREATE ROLE", `ALTER ROLE "plain" CREATEROLE`)

	for _, role := range []string{"first", "second"} {
		db := ownedDatabase(t, server, role, "CREATEROLE")
		if role == "second" && db.Rows(t, `SELECT current_setting('server_version_num')::int >= 160000`)[0] == "t" {
			requireRefusal(t, install.Core(t.Context(), as(t, db, role)), "may not run GRANT", `run: GRANT narugn_admin TO "second";`)
			db.Exec(t, `GRANT narugn_admin TO second`)
		}
		requireRefusal(t, install.Core(t.Context(), as(t, db, role)), "lacks the extension dblink", "CREATE EXTENSION dblink")
		assert.Empty(t, schemas(t, db))

		db.Exec(t, `CREATE SCHEMA "Odd Place"; CREATE EXTENSION dblink SCHEMA "Odd Place"`)
		requireRefusal(t, install.Core(t.Context(), as(t, db, role)), "holds dblink", `GRANT USAGE ON SCHEMA "Odd Place"`)

		db.Exec(t, `GRANT USAGE ON SCHEMA "Odd Place" TO PUBLIC`)
		require.NoError(t, install.Core(t.Context(), as(t, db, role)))
		assert.Equal(t, []string{"t"}, db.Rows(t, `SELECT pg_has_role($1, 'narugn_admin', 'USAGE')`, role))
		requireRefusal(t, install.Core(t.Context(), db.Config(t)), "belongs to role", fmt.Sprintf("Connect as %q", role))
	}
}

func TestSomebodyElsesSchemaIsLeftAlone(t *testing.T) {
	for _, schema := range []string{"narugn", "narugn_logic"} {
		db := testgrid.NewDatabase(t)
		db.Exec(t, `CREATE SCHEMA `+schema+` CREATE TABLE schema_migrations (version bigint, dirty boolean)`)
		requireRefusal(t, install.Core(t.Context(), db.Config(t)), "schema "+schema+" that Narugn did not create", "Rename it")
		assert.Equal(t, []string{schema}, schemas(t, db))
	}
}

func TestTheDatabasesOwnDefaultsDoNotMatter(t *testing.T) {
	db := testgrid.NewDatabase(t)
	db.Exec(t, fmt.Sprintf(`
		CREATE TABLE schema_migrations (version bigint);
		ALTER DATABASE %[1]s SET search_path = '';
		ALTER DATABASE %[1]s SET standard_conforming_strings = off;
		ALTER DATABASE %[1]s SET default_transaction_isolation = serializable;
		ALTER DATABASE %[1]s SET default_transaction_read_only = on`, db.Name))
	require.NoError(t, install.Core(t.Context(), db.Config(t)))
	assert.Equal(t, []string{"0"}, db.Rows(t, `SELECT count(*) FROM public.schema_migrations`))
}

func TestUnfitServersAreRefused(t *testing.T) {
	latin := testgrid.Postgres(t).CreateDatabase(t, "latin", "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
	requireRefusal(t, install.Core(t.Context(), latin.Config(t)), "encoding LATIN1", "ENCODING 'UTF8'")
	assert.Empty(t, schemas(t, latin))

	requireRefusal(t, install.CheckMajor(14), "PostgreSQL 14, and Narugn needs 15", "Upgrade")

	requireRefusal(t, install.WithoutContrib(), "lacks the extension dblink", "contrib")
}

func TestAStandbyIsRefused(t *testing.T) {
	server := testgrid.NewServer(t, nil)
	db := server.Database("postgres")
	require.NoError(t, server.Stop(t.Context(), pgserver.Fast))
	signal := filepath.Join(server.DataDir(), "standby.signal")
	require.NoError(t, os.WriteFile(signal, nil, 0o600))
	require.NoError(t, server.Start(t.Context()))
	requireRefusal(t, install.Core(t.Context(), db.Config(t)), "standby", "primary")
}
