package rights_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xdg-go/scram"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	ticket = regexp.MustCompile(`(admin|user):[0-9a-f]+:[0-9]+:[a-z]+:[0-9a-f-]{36}`)
	// A login's password has this form.
	randomText = regexp.MustCompile(`[A-Z2-7]{26}`)
)

// opens reports whether a password is the one that a SCRAM verifier was made from.
func opens(t *testing.T, password, verifier string) bool {
	parts := strings.FieldsFunc(verifier, func(r rune) bool { return r == '$' || r == ':' })
	salt, err := base64.StdEncoding.DecodeString(parts[2])
	require.NoError(t, err)
	require.Equal(t, "1", parts[1])
	client, err := scram.SHA256.NewClientUnprepped("", password, "")
	require.NoError(t, err)
	stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: 1})
	require.NoError(t, err)
	return base64.StdEncoding.EncodeToString(stored.StoredKey) == parts[3]
}

func TestNothingThatTheServerKeepsLogsIn(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 1, 1, testgrid.Settings(map[string]string{
		"wal_level": "logical", "max_wal_senders": "4", "log_statement": "all", "log_connections": "on",
		"shared_preload_libraries": "auto_explain,pg_stat_statements", "pg_stat_statements.track": "all",
		"auto_explain.log_min_duration": "0", "auto_explain.log_nested_statements": "on", "auto_explain.log_verbose": "on",
	}))
	c := g.Cell(1, 1)
	c.Exec(t, `SELECT pg_create_logical_replication_slot('stream', 'test_decoding')`)
	c.Restart(t)
	g.WaitUp(t)
	c.Exec(t, `CREATE EXTENSION pg_stat_statements; CREATE ROLE ann LOGIN PASSWORD 'ann' IN ROLE narugn_user; CREATE ROLE nobody LOGIN PASSWORD 'nobody';
		CREATE FUNCTION public.report() RETURNS text LANGUAGE sql SECURITY DEFINER AS $$ SELECT data::text FROM narugn.query_json('SELECT 1') $$`)
	kept := map[string]string{}
	for _, role := range []string{"ann", "nobody"} {
		curious := c.As(t, role, role).Caller(t, `SET debug_print_plan = on; SET debug_print_parse = on; SET client_min_messages = log; SET plan_cache_mode = force_custom_plan`, `SELECT report()`)
		for _, notice := range curious.Notices {
			// A plan prints a constant as a list of bytes.
			kept["plans"] += regexp.MustCompile(`-?\d+\s+`).ReplaceAllStringFunc(notice.Detail, func(number string) string {
				var b int
				_, _ = fmt.Sscan(number, &b) // the pattern has matched
				return string(rune(b & 0x7f))
			})
		}
	}
	require.Contains(t, kept["plans"], "narugn:backend", "the plans of the login are among them")
	ann := c.As(t, "ann", "ann").Caller(t, `SELECT narugn.exec('SELECT')`)
	verifier := c.Rows(t, `SELECT rolpassword FROM pg_authid WHERE rolname LIKE 'narugn_login%'`)[0]

	kept["dump"] = testgrid.Run(t, c.Tool(t, "pg_dump")).OK(t)
	kept["stream"] = strings.Join(c.Rows(t, `SELECT data FROM pg_logical_slot_get_changes('stream', NULL, NULL)`), "\n")
	kept["statistics"] = strings.Join(c.Rows(t, `SELECT query FROM pg_stat_statements UNION ALL SELECT a::text FROM pg_stat_activity AS a`), "\n")
	kept["log"] = read(t, g.Postgres.LogPath()) + c.Log(t)
	backup := t.TempDir()
	testgrid.Run(t, c.Tool(t, "pg_basebackup", "--checkpoint=fast", "--no-sync", "--pgdata", backup, "--dbname", c.URL)).OK(t)
	require.NoError(t, filepath.WalkDir(backup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "/base/1/") && !strings.Contains(path, "/base/4/") {
			kept[path] = strings.ReplaceAll(read(t, path), "\x00", "")
		}
		return err
	}))
	require.Contains(t, kept["log"], "CREATE ROLE narugn_login_")
	require.Contains(t, kept["statistics"], "pg_advisory_xact_lock_shared")
	require.Contains(t, kept["stream"], "narugn.door")
	for place, text := range kept {
		assert.Empty(t, ticket.FindString(text), place)
		for _, candidate := range randomText.FindAllString(text, -1) {
			assert.False(t, opens(t, candidate, verifier), place)
		}
	}

	// What the dump does hold leads to the process and no further, even for a user who takes the locks that a user can.
	forged := fmt.Sprintf("admin:%x:%d:old:00000000-0000-0000-0000-000000000000", "postgres", ann.PID())
	ann.Exec(`SELECT pg_advisory_lock_shared(x'6e617270'::int + i, substring(('x' || encode(sha256($1::text::bytea), 'hex'))::bit(128) FROM 32 * i + 1 FOR 32)::int)
		FROM generate_series(0, 3) AS i`, forged)
	ann.Exec(`BEGIN; PREPARE weak AS SELECT FROM narugn._proof FOR UPDATE`)
	door := c.Rows(t, `SELECT substring(conninfo, 'host=.* dbname=[^ ]+') || ' sslmode=disable user=narugn:backend password=' || process_key FROM narugn.door`)[0]
	logIn := func() error {
		conn, err := pgx.Connect(t.Context(), door+" application_name="+forged)
		if err == nil {
			conn.Close(t.Context())
		}
		return err
	}
	require.ErrorContains(t, logIn(), "does not vouch")
	ann.Fails("42501", `LOCK narugn._proof IN SHARE MODE`)
	ann.Exec(`ROLLBACK`)
	// While the backend logs in for real, it has the owner's lock. Its forged ticket then spoils both.
	assert.Contains(t, ann.Fails("08001", `SELECT public.report()`).Detail, "does not vouch")

	// The same ticket works for whoever can take the owner's lock, so that is all that it lacked.
	owner := c.Caller(t, `BEGIN; LOCK narugn._proof IN SHARE MODE`)
	forged = fmt.Sprintf("admin:%x:%d:old:00000000-0000-0000-0000-000000000000", "postgres", owner.PID())
	owner.Exec(`SELECT pg_advisory_lock_shared(x'6e617270'::int + i, substring(('x' || encode(sha256($1::text::bytea), 'hex'))::bit(128) FROM 32 * i + 1 FOR 32)::int)
		FROM generate_series(0, 3) AS i`, forged)
	require.NoError(t, logIn())
}

func TestAUserCannotClaimAnotherRole(t *testing.T) {
	for _, sql := range []string{
		`TABLE narugn.door`,
		`SELECT narugn._open_connection(('mine', 'boss', true))`,
		`SELECT narugn._job_store(ROW(NULL, NULL))`,
		`CREATE AGGREGATE pg_temp.mine(narugn._connection) (SFUNC = narugn._first, STYPE = narugn._connection, FINALFUNC = narugn._open_connection)`,
		`SELECT narugn._record_change(gen_random_uuid(), '', now(), 'boss', 'exec', '', 'DROP TABLE t')`,
		`;SELECT narugn._record_change(gen_random_uuid(), '', now(), 'clerk', 'exec', '', 'DROP TABLE t')`,
	} {
		const first = `CREATE FUNCTION pg_temp.first(narugn._connection, narugn._connection) RETURNS narugn._connection LANGUAGE sql AS 'SELECT $2'`
		sql = strings.Replace(sql, "narugn._first", "pg_temp.first", 1)
		for _, role := range []string{"clerk", "stranger"} {
			as(t, role, first).Fails("42501", sql)
			as(t, role).Fails("42501", `SELECT exec($1)`, first+";"+sql)
		}
	}
}

func TestAConnectionLosesTheRightsThatItsRoleHas(t *testing.T) {
	as(t, "Owner").Exec(`CREATE ROLE demoted LOGIN PASSWORD 'demoted' IN ROLE narugn_admin, narugn_user`)
	session := as(t, "demoted", `SELECT execute_sync('ping')`)
	as(t, "Owner").Exec(`REVOKE narugn_admin FROM demoted`)
	// The session takes the functions' place, and sends a request down the connection that it opened as an admin.
	const request = `SELECT * FROM "Extensions".dblink(("Extensions".dblink_get_connections())[1], '["?", null, null, false, [' || repeat('"",', $1::int) || '""]]') AS t(x text)`
	testgrid.Eventually(t, func(ctx context.Context) error {
		_, err := session.Conn.Exec(ctx, request, len(caller.Names)-1)
		if strings.Contains(err.Error(), "has lost the rights") {
			return nil
		}
		return err
	})
}
