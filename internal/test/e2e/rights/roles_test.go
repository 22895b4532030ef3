package rights_test

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// staff are the roles of the table, each with its name for a password.
const staff = `CREATE ROLE ann LOGIN PASSWORD 'ann' IN ROLE narugn_user; CREATE ROLE bob LOGIN PASSWORD 'bob' IN ROLE narugn_user;
	CREATE ROLE chief LOGIN PASSWORD 'chief' IN ROLE narugn_admin; CREATE ROLE nobody LOGIN PASSWORD 'nobody';
	CREATE ROLE nightly LOGIN PASSWORD 'nightly' IN ROLE pg_read_all_data; CREATE ROLE watcher LOGIN PASSWORD 'watcher' IN ROLE pg_monitor;
	ALTER ROLE ann SET app.region = 'eu'; ALTER ROLE bob SET work_mem = '5MB'; ALTER ROLE bob SET log_statement = 'none'`

const staffSchema = `CREATE SCHEMA work; GRANT ALL ON SCHEMA work TO narugn_user;
	CREATE TABLE work.visit (); GRANT INSERT ON work.visit TO narugn_user;
	CREATE TABLE work.pay AS SELECT 1 AS n; GRANT SELECT, UPDATE ON work.pay TO bob;
	CREATE TABLE work.note AS SELECT unnest('{ann,bob,bob}'::text[]) AS author; GRANT SELECT, UPDATE ON work.note TO narugn_user;
	ALTER TABLE work.note ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON work.note USING (author = current_user);
	CREATE FUNCTION work.try(sql text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE answer text; BEGIN EXECUTE sql INTO answer; RETURN concat('= ', answer); EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE; END $$`

const staffLogic = `CREATE FUNCTION task_try(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT work.try(payload[1]) $$;
	CREATE FUNCTION task_once(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT work.try(payload[1]) WHERE lo = 1 $$;
	CREATE FUNCTION cell_try(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text) RETURNS SETOF record
	LANGUAGE sql AS $$ SELECT 1::bigint, now(), work.try(payload[1]) $$`

func withStaff(t testing.TB, g *testgrid.Grid) *testgrid.Grid {
	c := g.Cell(1, 1)
	c.Exec(t, staff)
	c.Exec(t, `SELECT narugn.exec($1)`, staffSchema)
	c.Exec(t, `SELECT narugn.execute_sync('logic', $1::text)`, staffLogic+";"+runFunction)
	g.Cell(2, 1).Exec(t, `GRANT SELECT ON work.pay TO ann`)
	return g
}

// owners has the same roles and tables under each kind of owner.
var owners = map[string]func(testing.TB) *testgrid.Grid{
	"a superuser": testgrid.Shared(func(t testing.TB) *testgrid.Grid {
		return withStaff(t, testgrid.New(t, 2, 1, testgrid.Packed(), testgrid.Settings(map[string]string{"max_prepared_transactions": "8"})))
	}),
	"no superuser": testgrid.Shared(func(t testing.TB) *testgrid.Grid {
		g := withStaff(t, shared(t))
		testgrid.LetOwnerGrant(t, g.Cell(1, 1).Database, "Owner", "ann", "bob")
		return g
	}),
}

func port(t *testing.T, c *testgrid.Cell, role string) *testgrid.Database {
	u, err := url.Parse(c.GridURL())
	require.NoError(t, err)
	u.User = url.UserPassword(role, role)
	return &testgrid.Database{Name: c.Name, URL: u.String(), Server: c.Server}
}

// way runs work.try on one cell, from the first.
type way struct {
	reads bool
	run   func(t *testing.T, from *testgrid.Cell, role, target, sql string) testgrid.Result
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// inSQL is a way that is a script, with the target and the statement as its two values.
func inSQL(reads bool, script string) way {
	return way{reads, func(t *testing.T, from *testgrid.Cell, role, target, sql string) testgrid.Result {
		return from.As(t, role, role).Psql(t, "SET search_path = narugn;"+fmt.Sprintf(script, literal(target), literal(sql)))
	}}
}

func onPort(reads bool, script string) way {
	return way{reads, func(t *testing.T, from *testgrid.Cell, role, target, sql string) testgrid.Result {
		return port(t, from, role).Psql(t, fmt.Sprintf("SET narugn.target = %[1]s;"+script, literal(target), literal(sql)))
	}}
}

const jobResults = " AS id \\gset\nSELECT job_wait(:'id') \\gset\nSELECT output FROM job_results(:'id')"

var ways = map[string]way{
	"query":        inSQL(true, `SELECT a FROM query('SELECT work.try($1)', %s, ARRAY[%s]) AS t(c cds, a text)`),
	"function":     inSQL(false, `SELECT output FROM execute_on(%s, 'try', %s)`),
	"exec":         inSQL(false, `SELECT data ->> 'try' FROM exec_json('SELECT work.try($1)', %s, ARRAY[%s])`),
	"exec alone":   inSQL(false, `SELECT data ->> 'try' FROM exec_json('SELECT work.try($1)', %s, ARRAY[%s], atomic => false)`),
	"a later step": inSQL(false, "BEGIN; SELECT count(*) FROM exec('SELECT') \\gset\nSELECT output FROM execute_on(%s, 'try', %s); COMMIT"),
	"job":          inSQL(false, `SELECT job_submit('try', 1, 1, target => %s, payload => ARRAY[%s])`+jobResults),
	"job_each":     inSQL(false, `SELECT job_each('once', target => %s, payload => ARRAY[%s])`+jobResults),
	"port":         onPort(true, `SELECT work.try(%[2]s) FROM work.note LIMIT 1`),
	"port's write": onPort(false, `SET narugn.writes = on; INSERT INTO work.visit DEFAULT VALUES RETURNING work.try(%[2]s)`),
	"command line": {true, func(t *testing.T, from *testgrid.Cell, role, target, sql string) testgrid.Result {
		result := from.As(t, role, role).Narugn(t, "query", "--on", target, "--format", "csv", "SELECT work.try("+literal(sql)+")")
		_, result.Stdout, _ = strings.Cut(result.Stdout, "\",")
		return result
	}},
}

func TestEveryRoleOnEveryWayIn(t *testing.T) {
	// One statement makes all the tries, since each way costs a new session.
	tries := func(statements ...string) string {
		for i, sql := range statements {
			statements[i] = "work.try(" + literal(sql) + ")"
		}
		return "SELECT concat_ws(' ', " + strings.Join(statements, ", ") + ")"
	}
	reading := []string{`SELECT current_user`, `SELECT count(*) FROM work.note`, `TABLE work.pay`, `SHOW work_mem`, `SHOW app.region`, `SELECT count(*) FROM narugn.job`}
	writing := append([]string{`UPDATE work.pay SET n = 1 RETURNING n`, `WITH u AS (UPDATE work.note SET author = author RETURNING 1) SELECT count(*) FROM u`}, reading[:5]...)
	for kind, fixture := range owners {
		g := fixture(t)
		from := g.Cell(1, 1)
		owner := from.Rows(t, `SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'narugn'`)[0]
		for name, way := range ways {
			sql := tries(slices.Clone(map[bool][]string{true: reading, false: writing}[way.reads])...)
			for _, c := range g.Cells {
				target := fmt.Sprintf("%d,%d", c.At.X, c.At.Y)
				for _, user := range []string{"ann", "bob"} {
					direct := c.As(t, user, user).Rows(t, `SELECT work.try($1)`, sql)[0]
					require.Contains(t, direct, "= "+user)
					assert.Contains(t, way.run(t, from, user, target, sql).OK(t), direct+"\n", "owner %s, %s, %s on %s", kind, name, user, target)
				}
			}
			assert.Contains(t, way.run(t, from, "chief", "2,1", `SELECT quote_ident(current_user)`).OK(t), strings.Trim(owner, `"`), "owner %s, %s", kind, name)
			for _, other := range []string{"nobody", "nightly", "watcher"} {
				result := way.run(t, from, other, "2,1", sql)
				assert.NotZero(t, result.Status)
				assert.Regexp(t, "may not use Narugn|permission denied", result.Stderr, "owner %s, %s, %s", kind, name, other)
			}
		}
		for _, call := range forAdmins {
			for _, role := range []string{"ann", "nobody", "nightly", "watcher"} {
				from.As(t, role, role).Caller(t, `SET search_path = narugn`).Fails("42501", `SELECT * FROM `+call)
			}
		}
	}
}

func TestUsersAreKeptApart(t *testing.T) {
	for _, fixture := range owners {
		g := fixture(t)
		in := func(x int32, role string) *testgrid.Caller {
			return g.Cell(x, 1).As(t, role, role).Caller(t, `SET search_path = narugn`)
		}
		ann, chief := in(1, "ann"), in(2, "chief")
		id := ann.Row(`SELECT job_each('once', '{SELECT 1}')`)
		ann.Exec(`SELECT job_wait($1)`, id)
		for _, bob := range []*testgrid.Caller{in(1, "bob"), in(2, "bob")} {
			for _, function := range []string{"job_status", "job_results", "job_segments", "job_wait", "job_cancel", "job_retry", "job_delete"} {
				bob.Fails("42501", `SELECT `+function+`($1::uuid)`, id)
			}
			bob.Fails("42501", `SELECT job_delete(VARIADIC ARRAY[$1::uuid])`, id)
			assert.Empty(t, bob.Rows(`SELECT id FROM jobs WHERE id = $1 UNION ALL SELECT job FROM _job_batch_user WHERE job = $1`, id))
		}
		assert.Len(t, in(2, "ann").Rows(`SELECT job_results($1)`, id), 2)
		assert.Equal(t, "ann", chief.Row(`SELECT submitted_by FROM jobs WHERE id = $1`, id))

		waiting := ann.Begin(`SELECT query_json('SELECT pg_sleep(60)', '2,1')`)
		g.WaitWork(t, 1, `application_name = 'narugn call from (1,1) by ann' AND wait_event = 'PgSleep'`)
		const anns = ` FROM pg_stat_activity WHERE application_name LIKE '% by ann'`
		assert.Equal(t, "= <insufficient privilege>", in(1, "bob").Row(`SELECT output FROM execute_on('2,1', 'try', $1)`, `SELECT max(query)`+anns))
		assert.Equal(t, "42501", in(1, "bob").Row(`SELECT output FROM execute_on('2,1', 'try', $1)`, `SELECT pg_cancel_backend(pid)`+anns))
		g.Cell(1, 1).Exec(t, `SELECT pg_cancel_backend($1)`, ann.PID())
		waiting.Fails("57014")

		pooled := g.Cell(1, 1).Caller(t, `SET search_path = narugn; SET ROLE ann; SELECT query_json('SELECT')`)
		assert.NotEmpty(t, pooled.Rows(`SELECT last_call()`))
		pooled.Exec(`SET ROLE bob`)
		assert.Empty(t, pooled.Rows(`SELECT last_call()`))

		ann.Exec(`SELECT exec('CREATE TABLE work.anns ()')`)
		assert.Equal(t, []string{"ann"}, g.Cell(2, 1).Rows(t, `SELECT tableowner FROM pg_tables WHERE tablename = 'anns'`))
		in(1, "bob").Fails("42501", `SELECT exec('DROP TABLE work.anns')`)
		ann.Exec(`SELECT exec('DROP TABLE work.anns')`)
	}
}

func TestAJobEndsWithItsSubmittersRights(t *testing.T) {
	c := owners["a superuser"](t).Cell(1, 1)
	c.Exec(t, `CREATE ROLE leaver IN ROLE narugn_user; CREATE ROLE demoted IN ROLE narugn_admin, narugn_user`)
	var jobs []string
	for _, role := range []string{"leaver", "demoted"} {
		jobs = append(jobs, c.Caller(t, `SET ROLE `+role).Row(`SELECT job_submit('try', 1, 10000, 1, '{SELECT pg_sleep(0.5)}')`))
	}
	c.WaitRows(t, `SELECT count(*) FROM jobs WHERE submitted_by IN ('leaver', 'demoted') AND segments_done > 1`, "2")
	c.Exec(t, `DROP ROLE leaver; REVOKE narugn_admin FROM demoted`)
	for _, id := range jobs {
		assert.Contains(t, c.Caller(t).Fails("42501", `SELECT job_wait($1)`, id).Message, "has lost the rights")
	}
}

func TestARoleThatDiffersOnAnotherServer(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1, testgrid.OwnServer(2, 1))
	near, far := g.Cell(1, 1), g.Cell(2, 1)
	near.Exec(t, `CREATE ROLE ann LOGIN PASSWORD 'ann' IN ROLE narugn_user; CREATE ROLE bob LOGIN PASSWORD 'bob' IN ROLE narugn_user`)
	near.Exec(t, `SELECT narugn.exec('GRANT CREATE ON SCHEMA public TO narugn_user')`)
	ann, bob := near.As(t, "ann", "ann").Caller(t), near.As(t, "bob", "bob").Caller(t)
	const who = `SELECT data ->> 'who' FROM query_json('SELECT current_user AS who', '2,1')`
	awaitAnswer := func(want string) {
		t.Helper()
		testgrid.Eventually(t, func(ctx context.Context) error {
			rows, err := testgrid.TryRows(ctx, ann.Conn, who)
			got := strings.Join(rows, "")
			if err != nil {
				got = testgrid.Explain(err)
			}
			if !regexp.MustCompile(want).MatchString(got) {
				return fmt.Errorf("got %s", got)
			}
			return nil
		})
	}

	awaitAnswer("^narugn_guest_")
	ann.Exec(`SELECT exec('CREATE TABLE public.anns ()', '2,1')`)
	bob.Fails("42501", `SELECT query_json('TABLE public.anns', '2,1')`)
	assert.Equal(t, "ann", ann.Row(`SELECT role FROM changes`))
	far.Stop(t)
	assert.Equal(t, []string{"1"}, far.Rows(t, `SELECT count(*) FROM pg_roles WHERE rolname ~ '^narugn_(guest|login)_'`), "only the stand-in that owns a table stays")
	g.Heal(t)
	ann.Exec(`SELECT exec('DROP TABLE public.anns', '2,1')`)

	for _, step := range [][2]string{
		{`CREATE ROLE ann`, `(?s)42501.*GRANT narugn_user TO "ann"`},
		{`GRANT narugn_user TO ann`, `^ann$`},
		{`REVOKE CONNECT ON DATABASE ` + far.Name + ` FROM PUBLIC`, `(?s)42501.*GRANT CONNECT ON DATABASE`},
		{`GRANT CONNECT ON DATABASE ` + far.Name + ` TO ann`, `^ann$`},
		{`ALTER ROLE ann SUPERUSER`, `(?s)42501.*never runs with those rights`},
		{`ALTER ROLE ann NOSUPERUSER`, `^ann$`},
		{`GRANT narugn_admin TO ann`, `(?s)42501.*never runs with those rights`},
		{`DROP OWNED BY ann; DROP ROLE ann; GRANT CONNECT ON DATABASE ` + far.Name + ` TO narugn_user`, `^narugn_guest_`},
	} {
		far.Exec(t, step[0])
		awaitAnswer(step[1])
	}

	far.Kill(t)
	far.Start(t)
	far.WaitRows(t, `SELECT count(*) FROM pg_roles WHERE rolname ~ '^narugn_login_'`, "0")
}
