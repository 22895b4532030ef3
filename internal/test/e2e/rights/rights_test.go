// Package rights_test checks who may do what, on databases whose owner is not a superuser.
package rights_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
)

const ownerPassword = "quartz 100%/ja@ckdaw"

var runFunction = testgrid.CellFunction("run", `EXECUTE payload[1]; output := current_user; RETURN NEXT`)

// shared is two existing databases, made cells by their owner.
var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := &testgrid.Grid{Postgres: testgrid.NewServer(t, nil), SecretFile: testgrid.SecretFile(t)}
	server := g.Postgres.Database("postgres")
	server.Exec(t, `CREATE ROLE "Owner" LOGIN CREATEROLE PASSWORD '`+ownerPassword+`';
		CREATE ROLE boss LOGIN PASSWORD 'boss'; CREATE ROLE clerk LOGIN PASSWORD 'clerk'; CREATE ROLE stranger LOGIN PASSWORD 'stranger';
		CREATE ROLE auditor LOGIN PASSWORD 'auditor' IN ROLE pg_read_all_data, pg_monitor`)
	testgrid.LetOwnerGrant(t, server, "Owner", "clerk", "stranger")
	for i, name := range []string{`Tenant "é" one`, `o'two`} {
		db := g.Postgres.CreateDatabase(t, name, `OWNER "Owner" STRATEGY file_copy`)
		db.Exec(t, `CREATE SCHEMA "Extensions"; GRANT USAGE ON SCHEMA "Extensions" TO PUBLIC; CREATE EXTENSION dblink SCHEMA "Extensions"`)
		owner(t, db).Exec(t, `ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO stranger; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO stranger`)
		cell := &testgrid.Cell{At: grid.Coord{X: int32(i + 1), Y: 1}, Database: db, Process: testgrid.NewProcess(t, g.SecretFile, owner(t, db))}
		cell.Flags = []string{"--log-level", "debug"}
		cell.Start(t)
		db.WaitRows(t, `SELECT count(*) FROM narugn.door`, "1")
		g.Cells = append(g.Cells, cell)
	}
	connstr := fmt.Sprintf("host=127.0.0.1 port=%d", g.Postgres.Port())
	owner(t, g.Cells[0].Database).Exec(t, `SELECT narugn.configure_cell('main', 'Main', '((0,0),(0,2),(3,2),(3,0))', $1, $1, '(1,1)')`, connstr)
	owner(t, g.Cells[1].Database).Exec(t, `SELECT narugn.configure_cell('(1,1)', $1, '(2,1)')`, connstr)
	g.WaitUp(t)
	owner(t, g.Cells[0].Database).Exec(t, `GRANT narugn_admin TO boss; GRANT narugn_user TO clerk`)
	owner(t, g.Cells[0].Database).Exec(t, `SELECT narugn.exec($1)`, `
		CREATE TABLE private_t AS SELECT 'hidden' AS v;
		CREATE TABLE open_t (v text); GRANT SELECT, INSERT ON open_t TO narugn_user;
		CREATE TABLE accounts AS SELECT generate_series(1, 3) AS id; GRANT SELECT ON accounts TO narugn_user;
		ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON accounts USING (id::text = current_setting('app.user_id', true))`)
	g.Cells[0].Exec(t, `SELECT narugn.execute_sync('logic', $1::text)`, runFunction)
	return g
})

func owner(t testing.TB, db *testgrid.Database) *testgrid.Database {
	return db.As(t, "Owner", ownerPassword)
}

// as is a session on the first cell.
func as(t *testing.T, role string, setUp ...string) *testgrid.Caller {
	t.Helper()
	db := shared(t).Cell(1, 1).Database
	switch role {
	case "postgres":
	case "Owner":
		db = owner(t, db)
	default:
		db = db.As(t, role, role)
	}
	return db.Caller(t, append([]string{`SET search_path = public, narugn`}, setUp...)...)
}

var (
	// waysToRun each take a statement.
	waysToRun = []string{`execute_sync('run', $1)`, `query($1) AS t(c cds)`, `exec($1)`, `exec($1, atomic => false)`}
	forUsers  = []string{
		`execute_sync('ping')`, `execute_sync_abs('version')`, `execute_on('2,1', 'rescan')`, `execute_sync('run', 'SELECT')`,
		`query('SELECT') AS t(c cds)`, `query_json('SELECT')`, `query_columns('SELECT 1')`, `exec('SELECT')`, `last_call()`, `cells`, `changes`,
	}
	forAdmins = []string{
		`execute_sync('logic', '')`, `execute_on('1,1', 'new_server')`, `set_tag('a', 'b')`, `remove_cell('(2,1)')`, `api_connect('no port')`,
		`set_polygon('((0,0),(0,2),(4,2),(4,0))')`, `configure_cell('(1,1)', '', '(1,2)')`, `configure_cell('a', 'a', '((0,0),(0,2),(2,0))', '', '')`,
	}
)

const whoRuns = `SELECT output FROM execute_on('2,1', 'run', 'SELECT')`

func TestAdminsWorkRunsAsTheOwner(t *testing.T) {
	for _, role := range []string{"postgres", "Owner", "boss"} {
		admin := as(t, role, `SELECT set_tag('by', current_user)`)
		assert.Equal(t, "Owner", admin.Row(whoRuns), role)
		assert.Equal(t, "2", admin.Row(`SELECT count(*) FROM query_json('TABLE private_t')`), role)
		for _, call := range forUsers {
			assert.NotEmpty(t, admin.Rows(`SELECT * FROM `+call), "%s: %s", role, call)
		}
	}
}

func TestUsersCallButDoNotConfigure(t *testing.T) {
	for _, user := range []*testgrid.Caller{as(t, "clerk"), as(t, "postgres", `SELECT execute_sync('ping')`, `SET ROLE clerk`)} {
		for _, call := range forUsers {
			assert.NotEmpty(t, user.Rows(`SELECT * FROM `+call), call)
		}
		for _, call := range forAdmins {
			assert.Contains(t, user.Fails("42501", `SELECT * FROM `+call).Hint, "narugn_admin", call)
		}
		user.Fails("42501", `SELECT exec($$SELECT narugn.set_tag('a', 'b')$$)`)
		user.Fails("42501", `SELECT query_json('TABLE private_t')`)
	}
}

func TestOtherRolesAreRefused(t *testing.T) {
	for _, other := range []*testgrid.Caller{
		as(t, "stranger"), as(t, "auditor"),
		as(t, "postgres", `SELECT execute_sync('ping')`, `SET ROLE clerk`, `SELECT execute_sync('ping')`, `SET ROLE stranger`),
	} {
		for _, call := range append(forUsers, forAdmins...) {
			other.Fails("42501", `SELECT * FROM `+call)
		}
	}
	assert.Contains(t, as(t, "stranger").Fails("42501", whoRuns).Hint, "GRANT narugn_user TO stranger")
}

func TestARevokedRoleIsRefusedInAnOpenSession(t *testing.T) {
	admin, session := as(t, "postgres", `GRANT narugn_admin TO stranger`), as(t, "stranger")
	assert.Equal(t, "Owner", session.Row(whoRuns))
	admin.Exec(`REVOKE narugn_admin FROM stranger; GRANT narugn_user TO stranger`)
	assert.Equal(t, "stranger", session.Row(whoRuns))
	admin.Exec(`REVOKE narugn_user FROM stranger`)
	session.Fails("42501", whoRuns)
}

func TestAUsersWorkHasOnlyWhatIsGranted(t *testing.T) {
	clerk := as(t, "clerk")
	for _, first := range []string{
		``, `RESET ROLE;`, `SET ROLE NONE;`, `SET ROLE boss;`, `SET ROLE stranger;`, `RESET SESSION AUTHORIZATION;`, `RESET ALL;`, `SET ROLE "Owner";`, `SET ROLE narugn_admin;`,
		`SET SESSION AUTHORIZATION "Owner";`, `PERFORM set_config('role', 'postgres', false);`,
	} {
		for _, way := range waysToRun {
			clerk.Fails("42501", `SELECT * FROM `+way, `DO $$ BEGIN `+first+` PERFORM FROM public.private_t; END $$`)
		}
	}
	assert.Equal(t, "2", clerk.Row(`SELECT sum(rows) FROM exec($$INSERT INTO open_t VALUES ('x')$$)`))
	clerk.Fails("42501", `SELECT exec('DELETE FROM open_t')`)
	clerk.Fails("42501", `SELECT exec('CREATE TABLE narugn_logic.mine ()')`)
}

func TestAReadOnlyCallersFunctionCannotWrite(t *testing.T) {
	reader := as(t, "clerk", `SET default_transaction_read_only = on`)
	assert.Equal(t, "clerk", reader.Row(whoRuns))
	reader.Fails("25006", `SELECT execute_sync('run', $$INSERT INTO open_t VALUES ('y')$$)`)
}

func TestRowSecuritySeesForwardedSettings(t *testing.T) {
	const read = `SELECT sum(id) FROM query('TABLE accounts') AS t(c cds, id int)`
	clerk := as(t, "clerk", `SET narugn.forward = 'app.user_id'`, `SET app.user_id = 3`)
	assert.Equal(t, "6", clerk.Row(read))
	assert.Empty(t, as(t, "clerk").Row(read), "the next caller has not said who it is")
}

func TestASecurityDefinerFunctionLendsItsRightsForOneCall(t *testing.T) {
	as(t, "Owner").Exec(`CREATE FUNCTION public.report(divisor int) RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = narugn
		AS $$ SELECT count(*) FROM query_json('SELECT 1 / $1::int FROM private_t', params => ARRAY[divisor::text]) $$`)
	const openConnections = `SELECT "Extensions".dblink_get_connections()`
	stranger := as(t, "stranger")
	assert.Equal(t, "2", stranger.Row(`SELECT report(1)`))
	assert.Empty(t, stranger.Row(openConnections))
	stranger.Fails("22012", `SELECT report(0)`)
	assert.Empty(t, stranger.Row(openConnections))
}

func TestAWrapperOfAUsersLendsThatUsersRole(t *testing.T) {
	as(t, "postgres").Exec(`CREATE FUNCTION public.as_clerk() RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = narugn
		AS $$ SELECT exec('SELECT', '2,1'); ` + whoRuns + ` $$; ALTER FUNCTION public.as_clerk OWNER TO clerk`)
	for _, role := range []string{"stranger", "boss", "postgres"} {
		assert.Equal(t, "clerk", as(t, role).Row(`SELECT as_clerk()`), role)
	}
}

func TestOneSessionServesManyRolesInTurn(t *testing.T) {
	session := as(t, "postgres")
	for i := range 12 {
		role := fmt.Sprintf(`Tenant's "%d" é`, i)
		as(t, "Owner").Exec(`CREATE ROLE ` + pgx.Identifier{role}.Sanitize() + ` IN ROLE narugn_user`)
		session.Exec(`SET ROLE ` + pgx.Identifier{role}.Sanitize())
		assert.Equal(t, role, session.Row(whoRuns))
	}
	assert.Equal(t, "t", session.Row(`SELECT cardinality("Extensions".dblink_get_connections()) <= 8`))
	for i := range 12 {
		as(t, "Owner").Exec(`DROP ROLE ` + pgx.Identifier{fmt.Sprintf(`Tenant's "%d" é`, i)}.Sanitize())
	}
}

func TestThroughPgBouncerEachClientIsItself(t *testing.T) {
	db := testgrid.Bounced(t, owners["a superuser"](t).Cell(1, 1).Database, "transaction")
	for _, role := range []string{"ann", "chief", "bob", "ann"} {
		want := strings.Replace(role, "chief", "postgres", 1)
		assert.Equal(t, "= "+want+"\n", db.Psql(t, `BEGIN; SET LOCAL search_path = narugn; SET LOCAL ROLE `+role+`; SELECT output FROM execute_on('2,1', 'try', 'SELECT current_user'); COMMIT`).OK(t))
	}
}

func TestWorkCannotSpoilItsLogin(t *testing.T) {
	clerk := as(t, "clerk")
	for _, spoil := range []string{`PASSWORD 'changed'`, `SET work_mem = '99MB'`} {
		login := clerk.Row(`SELECT name FROM query('SELECT session_user::text', '2,1') AS t(c cds, name text)`)
		clerk.Exec(`SELECT exec($1, '2,1')`, `SET ROLE NONE; ALTER ROLE `+login+` `+spoil)
		as(t, "postgres").Exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = $1`, login)
		assert.Equal(t, "4MB", clerk.Row(`SELECT memory FROM query('SHOW work_mem', '2,1') AS t(c cds, memory text)`))
		assert.Equal(t, "clerk", clerk.Row(whoRuns), "and the role that it has left is back")
		shared(t).Cell(2, 1).WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE usename = '`+login+`'`, "0")
	}
}
