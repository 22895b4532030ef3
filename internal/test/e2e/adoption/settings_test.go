package adoption_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// oddSettings would each break or bend some statement of Narugn's, if it ran with them.
var oddSettings = []string{
	`default_transaction_read_only = on`, `default_transaction_isolation = serializable`, `default_transaction_deferrable = on`,
	`statement_timeout = 1`, `lock_timeout = 1`, `idle_in_transaction_session_timeout = 1`, `idle_session_timeout = 1`,
	`search_path = shadow, pg_catalog`, `standard_conforming_strings = off`, `backslash_quote = off`, `array_nulls = off`,
	`transform_null_equals = on`, `quote_all_identifiers = on`, `DateStyle = 'German'`, `IntervalStyle = sql_standard`,
	`client_encoding = LATIN1`, `bytea_output = escape`, `extra_float_digits = -15`, `exit_on_error = on`, `row_security = off`,
	`check_function_bodies = off`, `plpgsql.extra_errors = 'all'`, `client_min_messages = debug1`,
}

func TestADatabasesOwnSettingsDoNotMatter(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	admin, plain, odd := f.Database("postgres"), f.tenant(t, "t_a"), f.tenant(t, "t_ödd")
	odd.Exec(t, `CREATE SCHEMA shadow CREATE TABLE pg_database () CREATE TABLE pg_namespace () CREATE TABLE pg_roles ()`)
	before := dump(t, odd)
	settings := oddSettings
	if len(admin.Rows(t, `SELECT FROM pg_settings WHERE name = 'transaction_timeout'`)) > 0 {
		settings = append(settings, `transaction_timeout = '1s'`)
	}
	// The role's settings also reach the session that adopt and serve have on the database postgres.
	for _, setting := range settings {
		admin.Exec(t, fmt.Sprintf(`ALTER DATABASE "t_ödd" SET %s; ALTER ROLE app IN DATABASE postgres SET %[1]s`, setting))
	}

	require.Contains(t, f.adopt(t, "t_*", "1,1..3,3").OK(t), `"(2,1)",t_ödd,server_1_1,t`)
	f.process.Start(t)
	plain.WaitRows(t, `SELECT state FROM narugn.cells`, "up", "up")
	f.tenant(t, "t_later")
	later := f.adopt(t, "t_*", "1,1..3,3")
	require.Contains(t, later.OK(t), `t_later,server_1_1,t`)
	require.NotContains(t, later.Stderr, "warning")
	// Users' work keeps the database's settings, and could do little under these.
	admin.Exec(t, `ALTER DATABASE "t_ödd" RESET statement_timeout; ALTER DATABASE "t_ödd" RESET idle_session_timeout;
		ALTER DATABASE "t_ödd" RESET idle_in_transaction_session_timeout`)
	plain.WaitRows(t, whoAnswers, "t_a", "t_later", "t_ödd")
	admin.Exec(t, `CREATE ROLE analyst LOGIN PASSWORD 'analyst' IN ROLE narugn_user`)
	testgrid.LetOwnerGrant(t, admin, "app", "analyst")
	require.Equal(t, []string{"t_a", "t_later", "t_ödd"}, plain.As(t, "analyst", "analyst").Rows(t, whoAnswers))
	require.Contains(t, odd.Narugn(t, "status").OK(t), "3 up")
	require.Contains(t, odd.Narugn(t, "query", "SELECT current_database()").OK(t), "t_later")
	require.Equal(t, "25006", testgrid.PgError(t, plain.Try(t, `SELECT narugn.exec('DELETE FROM public.orders')`)).Code)
	f.process.Stop(t)
	require.NotContains(t, f.process.Log(t), "WARN")
	const core = `SELECT version, ARRAY(SELECT unnest(objects) ORDER BY 1) FROM narugn.schema_migrations`
	installed := plain.Rows(t, core)
	require.Equal(t, installed, odd.Rows(t, core))

	odd.Narugn(t, "uninstall").OK(t)
	admin.Exec(t, `ALTER DATABASE "t_ödd" RESET ALL`)
	require.Equal(t, before, dump(t, odd))
}
