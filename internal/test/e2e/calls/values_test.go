package calls_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// samples are values whose text is easy to get wrong, by type.
var samples = map[string][]string{
	"text":        {`NULL`, `''`, `'NULL'`, `'{}'`, `' a '`, `'same'`, `'same'`, `$$"q" 'q' \ \\ \N , ( ) { }$$`, `E'tab\tline\nreturn\r'`, `'é ☃ 𝄞'`},
	"text[]":      {`NULL`, `'{}'`, `'{NULL}'`, `'{"NULL",""}'`, `'{{a,b},{c,NULL}}'`, `'[0:1]={x,y}'`, `ARRAY['"', '\']`},
	"date":        {`'2024-03-04'`, `'0044-03-15 BC'`, `'infinity'`},
	"timestamp":   {`'2024-03-04 05:06:07.000008'`},
	"timestamptz": {`'2024-03-04 12:00:00.123456+00'`, `'1800-01-02 00:00+00'`, `'2024-04-06 13:30+00'`, `'-infinity'`},
	"timetz":      {`'01:02:03-04:30'`},
	"interval":    {`'-1 day +2 hours'`, `'-1 day -2 hours'`, `'1 day -2 hours'`, `'-1 year +2 mons -3 days'`, `'-0.000001 s'`, `'0'`},
	"interval[]":  {`ARRAY[make_interval(days => -1, hours => 2)]`},
	"daterange":   {`'[2024-03-04,2024-04-03)'`, `'empty'`},
	"float8":      {`'0.30000000000000004'`, `'5e-324'`, `'1.7976931348623157e308'`, `'NaN'`, `'-0'`, `'-Infinity'`},
	"float4":      {`'1.0000001'`, `'3.4028235e38'`},
	"numeric":     {`'0.10'`, `'123456789012345678901234567890.123456789'`, `'NaN'`},
	"int8":        {`'-9223372036854775808'`, `'9007199254740993'`},
	"bytea":       {`''`, `'\x005c27ff'`},
	"bpchar":      {`'ab  '`},
	"varbit":      {`''`, `'0101'`},
	"jsonb":       {`'null'`, `NULL`, `'{"a": [1.50, "\\"]}'`},
	"json":        {`'{"a":1,  "a":2}'`},
	"bool":        {`true`, `false`},
	"uuid":        {`'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'`},
	"point":       {`'(0.30000000000000004,1e-7)'`},
	"cdt":         {`ROW(ROW(1, 2), '2024-03-04 12:00+00')`, `ROW(NULL, NULL)`, `NULL`},
	"mood":        {`'so so'`},
	"money":       {`12.34`},
}

var oddStyles = []string{
	`DateStyle = 'SQL, DMY'`, `IntervalStyle = sql_standard`, `TimeZone = 'Asia/Tokyo'`, `extra_float_digits = -3`,
	`bytea_output = escape`, `client_encoding = LATIN1`, `standard_conforming_strings = off`, `array_nulls = off`,
}

func TestValuesArriveUnchanged(t *testing.T) {
	var script strings.Builder
	script.WriteString(`CREATE TYPE mood AS ENUM ('so so');`)
	for kind, values := range samples {
		fmt.Fprintf(&script, `CREATE TABLE "sample %[1]s" (v %[1]s); INSERT INTO "sample %[1]s" VALUES (%[2]s);`, kind, strings.Join(values, "), ("))
	}
	caller(t).Exec(`SELECT exec($1)`, script.String())
	reconfigure(t, shared(t).Cell(3, 3), oddStyles...)

	for name, settings := range map[string]string{
		"plain": `RESET DateStyle`,
		"sql":   `SET DateStyle = 'SQL, MDY'; SET TimeZone = 'Pacific/Auckland'; SET IntervalStyle = iso_8601`,
		"german": `SET DateStyle = German; SET TimeZone = -9.5; SET IntervalStyle = sql_standard; SET extra_float_digits = -15;
			SET bytea_output = escape; SET narugn.partial = on`,
		"verbose": `SET DateStyle = 'Postgres, DMY'; SET IntervalStyle = postgres_verbose; SET TimeZone = 'Asia/Kolkata'`,
	} {
		t.Run(name, func(t *testing.T) {
			a := caller(t, settings)
			for kind := range samples {
				// Binary forms are compared, since text is what is in doubt.
				assert.Equal(t, "0", a.Row(fmt.Sprintf(`
					WITH far AS (SELECT record_send(ROW(v)) FROM query('TABLE "sample %[1]s"') AS t(c cds, v %[1]s)),
					     near AS (SELECT record_send(ROW(v)) FROM "sample %[1]s", generate_series(1, 9))
					SELECT count(*) FROM ((TABLE far EXCEPT ALL TABLE near) UNION ALL (TABLE near EXCEPT ALL TABLE far)) AS difference`, kind)), kind)
			}
			for _, echo := range [][2]string{{"date", `'2024-03-04'`}, {"interval", `make_interval(days => -1, hours => 2)`}, {"interval", `make_interval(days => -1, hours => -2)`}, {"bytea", `'\x5c00'`}} {
				assert.Equal(t, "9", a.Row(fmt.Sprintf(`SELECT count(*) FROM query('SELECT $1::%[1]s', params => ARRAY[%[2]s::%[1]s::text]) AS t(c cds, v %[1]s)
					WHERE v = %[2]s::%[1]s`, echo[0], echo[1])), echo)
			}
			assert.Equal(t, "t", a.Row(`SELECT bool_and(dt BETWEEN '0' AND '90s') FROM (SELECT dt FROM execute_sync('ping') UNION SELECT dt FROM execute_sync('echo', '')) AS both_kinds`))
			assert.Equal(t, "9", a.Row(`SELECT count(*) FROM query_json('SELECT 0.1::float8 + 0.2::float8 AS f, date ''2024-03-04'' AS d')
				WHERE data = '{"f": 0.30000000000000004, "d": "2024-03-04"}'`))
		})
	}

	t.Run("the caller's time zone", func(t *testing.T) {
		a := caller(t)
		for zone, day := range map[string]string{"Pacific/Auckland": "2024-03-05", "UTC": "2024-03-04", "-12.5": "2024-03-03"} {
			a.Exec(`SET TimeZone = '` + zone + `'`)
			assert.Equal(t, day+"|9", a.Row(`SELECT d, count(*) FROM query($$SELECT timestamptz '2024-03-04 12:00+00'::date$$) AS t(c cds, d date) GROUP BY d`))
		}
	})

	t.Run("backslashes in the statement", func(t *testing.T) {
		assert.Equal(t, `a\n|9`, caller(t).Row(`SELECT s, count(*) FROM query($$SELECT 'a\n'$$) AS t(c cds, s text) GROUP BY s`))
	})

	t.Run("a NULL in the payload", func(t *testing.T) {
		assert.Equal(t, "9", caller(t).Row(`SELECT count(*) FROM execute_sync('echo', NULL::text) WHERE output IS NULL`))
	})

	t.Run("a client that is not UTF-8", func(t *testing.T) {
		cmd := shared(t).Cell(1, 1).Tool(t, "psql", "-XAt", "-c", "SELECT DISTINCT output, octet_length(output) FROM execute_sync('echo', '\xe9')")
		cmd.Env = append(cmd.Env, "PGCLIENTENCODING=LATIN1")
		assert.Equal(t, "\xe9|2\n", testgrid.Run(t, cmd).OK(t))
	})
}

func TestPayloadsAndParametersArriveUnchanged(t *testing.T) {
	a := caller(t)
	for _, payload := range append(samples["text[]"], "ARRAY["+strings.Join(samples["text"], ",")+"]") {
		assert.Equal(t, "9", a.Row(fmt.Sprintf(`SELECT count(*) FROM execute_sync('payload', VARIADIC %[1]s::text[])
			WHERE output::text[] IS NOT DISTINCT FROM %[1]s::text[]`, payload)), payload)
	}
	for _, value := range samples["text"] {
		for _, call := range []string{`execute_sync('echo', %[1]s::text) AS t(c, z, dt, v)`, `query('SELECT $1::text', NULL, ARRAY[%[1]s::text]) AS t(c cds, v text)`} {
			assert.Equal(t, "9", a.Row(fmt.Sprintf(`SELECT count(*) FROM `+call+` WHERE v IS NOT DISTINCT FROM %[1]s`, value)), value)
		}
	}
}

func TestOddRowsAndColumns(t *testing.T) {
	a := caller(t)
	assert.Equal(t, "18", a.Row(`SELECT count(*) FROM query('VALUES (NULL::int, NULL), (NULL, NULL)') AS t(c cds, n int, s text) WHERE n IS NULL AND s IS NULL`))
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM query('SELECT') AS t(c cds)`))
	assert.Empty(t, a.Rows(`SELECT * FROM query('SELECT 1 WHERE false') AS t(c cds, n int)`))
	assert.Equal(t, "(1,2)|1|2|3|4", a.Row(`SELECT * FROM query('SELECT 1 AS c, 2 AS c, 3, 4 AS "a"", b\ $fetch$"', '1,2') AS t(c cds, p int, q int8, r numeric, s text)`))
	assert.Equal(t, "(1,2)|x", a.Row(`SELECT * FROM query(E'SELECT ''x'' -- a comment\n; -- and another', '1,2') AS t(c text, v varchar(3))`))
	assert.Equal(t, `{"narugn_row": 1}`, a.Row(`SELECT data FROM query_json('WITH w AS (SELECT 1 AS narugn_row) TABLE w -- a comment', '1,2')`))
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM query('SHOW TimeZone') AS t(c cds, zone text)`))
}

func TestForwardedSettingsApplyForOneCall(t *testing.T) {
	const read = `SELECT DISTINCT who, memory FROM query($$SELECT current_setting('app.user_id', true), current_setting('work_mem')$$) AS t(c cds, who text, memory text)`
	a := caller(t, `SET app.user_id = 'o''neil", \ 7'`, `SET work_mem = '5MB'`)
	assert.Equal(t, "|4MB", a.Row(read))
	a.Exec(`SET narugn.forward = 'app.user_id, work_mem,app.never_set'`)
	assert.Equal(t, `o'neil", \ 7|5MB`, a.Row(read))
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM exec_json($$SELECT WHERE current_setting('app.user_id') LIKE 'o%'$$)`))
	assert.Equal(t, "5MB", a.Row(`SELECT DISTINCT output FROM execute_sync('value', 'SHOW work_mem')`))
	assert.Equal(t, "|4MB", caller(t).Row(read))

	a.Exec(`SET narugn.forward = 'role'`)
	assert.Contains(t, a.Fails("22023", read).Message, "role")
}

func TestNothingCarriesOverBetweenCalls(t *testing.T) {
	const leftovers = `SELECT current_setting('work_mem') <> '4MB' OR current_setting('TimeZone') <> $1 OR current_setting('DateStyle') <> 'ISO, MDY'
		OR current_setting('search_path') NOT LIKE '%narugn' OR current_setting('app.litter', true) <> '' OR current_user <> 'postgres'
		OR current_setting('default_transaction_isolation') <> 'read committed'
		OR EXISTS (SELECT FROM pg_class WHERE relpersistence = 't')
		OR EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 42)
		OR EXISTS (SELECT FROM pg_prepared_statements WHERE from_sql)
		OR EXISTS (SELECT FROM pg_cursors WHERE name <> '') OR EXISTS (SELECT FROM pg_listening_channels())`
	a := caller(t)
	zone := a.Row(`SHOW TimeZone`)
	for _, litter := range []string{
		`SET work_mem = '9MB'; SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; SET search_path = public; SET app.litter = 1`,
		`SET default_transaction_isolation = serializable`, `SET ROLE narugn_user`, `SET SESSION AUTHORIZATION narugn_user`,
		`CREATE TEMP TABLE litter ()`, `SELECT pg_advisory_lock(42)`, `PREPARE litter AS SELECT 1`,
		`DECLARE litter CURSOR WITH HOLD FOR SELECT 1`, `LISTEN litter`, `DEALLOCATE ALL`,
	} {
		for _, ending := range []string{``, `RAISE 'on purpose';`} {
			block := fmt.Sprintf(`DO $do$ BEGIN EXECUTE $litter$%s$litter$; %s END $do$`, litter, ending)
			for _, call := range []string{`execute_on('1,2', 'run', $1)`, `query($1, '1,2') AS t(c cds)`, `exec($1, '1,2')`, `exec($1, '1,2', atomic => false)`} {
				_, err := a.Begin(`SELECT * FROM `+call, block).Wait()
				if refused := strings.Contains(litter, "DEALLOCATE") || strings.Contains(litter, "CREATE") && strings.HasPrefix(call, "query"); !refused {
					require.Equal(t, ending == "", err == nil, "%s by %s: %v", block, call, err)
				}
				require.NotEqual(t, "t", a.Row(`SELECT found FROM query($1, '1,2', ARRAY[$2]) AS t(c cds, found bool)`, leftovers, zone), "%s by %s", block, call)
			}
		}
	}
}

func TestARepeatedQuerySeesChangedTables(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE changing AS SELECT 1 AS n')`)
	for _, step := range [][2]string{
		{`SELECT`, `{"n": 1}`},
		{`ALTER TABLE changing ADD s text DEFAULT 'x'`, `{"n": 1, "s": "x"}`},
		{`DROP TABLE changing; CREATE TABLE changing AS SELECT 'y' AS n`, `{"n": "y"}`},
	} {
		a.Exec(`SELECT exec($1)`, step[0])
		assert.Equal(t, step[1], a.Row(`SELECT DISTINCT data FROM query_json('TABLE changing')`))
		assert.Equal(t, "9", a.Row(`SELECT count(*) FROM query('SELECT n FROM changing') AS t(c cds, n text)`))
	}
}
