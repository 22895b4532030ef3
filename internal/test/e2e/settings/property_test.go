package settings_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the settings of the callers and the cells")
	rounds = flag.Int("rounds", 2, "how often the cells get new settings; each time, four callers call")
)

var (
	onOff   = []string{"on", "off"}
	locales = []string{"C", "en_IE.UTF-8", "de_DE.UTF-8", "fr_FR.UTF-8", "ja_JP.UTF-8", "en_IN.UTF-8", "de_CH.UTF-8", "ar_KW.UTF-8"}

	callersChoices = map[string][]string{
		"timezone":               {"UTC", "Asia/Tokyo", "Asia/Kolkata", "America/St_Johns", "Europe/Dublin", "Australia/Lord_Howe", "<-0930>+09:30"},
		"timezone_abbreviations": {"Default", "India", "Australia"},
		"datestyle":              {"ISO, MDY", "ISO, DMY", "ISO, YMD", "SQL, DMY", "SQL, MDY", "German, DMY", "Postgres, DMY", "Postgres, MDY"},
		"intervalstyle":          {"postgres", "postgres_verbose", "sql_standard", "iso_8601"},
		"lc_monetary":            locales, "lc_numeric": locales, "lc_time": locales,
		"extra_float_digits": {"-15", "-3", "0", "1", "3"}, "bytea_output": {"hex", "escape"},
		"xmlbinary": {"base64", "hex"}, "xmloption": {"content", "document"}, "array_nulls": onOff,
		"standard_conforming_strings": {"on", "on", "off"}, "backslash_quote": {"on", "off", "safe_encoding"}, "escape_string_warning": onOff,
		"transform_null_equals": onOff, "quote_all_identifiers": onOff, "row_security": onOff, "check_function_bodies": onOff,
		"default_text_search_config": {"pg_catalog.english", "pg_catalog.german", "pg_catalog.simple"},
		"gin_fuzzy_search_limit":     {"0", "1000"}, "client_min_messages": {"debug1", "notice", "error"},
	}
	// cellsChoices are more settings for the cells' databases: pinned ones, and those of their own that must change no answer.
	cellsChoices = map[string][]string{
		"client_encoding": {"UTF8", "LATIN1", "SJIS"}, "exit_on_error": onOff, "application_name": {"shop"}, "enable_seqscan": onOff,
		"plan_cache_mode": {"auto", "force_generic_plan"}, "default_transaction_isolation": {"read committed", "repeatable read"},
	}
)

// probes are expressions whose text depends on the caller's settings. Those that can fail stand alone.
var probes = []string{
	`concat_ws(' ~ ', timestamptz '2024-03-02 05:00+09', timestamptz '2024-03-02' < '2024-03-01 20:00+00', timestamptz '2024-03-01 20:00+00'::date,
		timestamptz '2024-03-02 05:00 IST', timestamptz '2024-03-02 05:00 SAST', '01/02/03'::date + 0, '01/02/03'::date - date '2000-01-01',
		interval '-1 2:03:04', extract(epoch FROM interval '-1 2:03:04'), 0.1::float8 + 0.2::float8, 1.0000001::float4, 1234567.25::numeric::money,
		to_char(1234567.25, 'L9G999G999D99'), to_char(date '2024-03-04', 'TMDay TMMonth'), decode('005c27ff', 'hex'),
		xmlelement(name a, decode('00ff', 'hex')), ('{NULL}'::text[])[1] IS NULL, (NULL::int = NULL) IS NULL, quote_ident('a'), 'one'::regclass,
		to_tsvector('The Häuser are running'), 'running' @@ to_tsquery('run'), to_json(timestamptz '2024-03-02 05:00+09'), 'é ☃',
		current_setting('row_security'), current_setting('check_function_bodies'), current_setting('gin_fuzzy_search_limit'),
		current_setting('client_min_messages'), current_setting('escape_string_warning'))`,
	`length('a\nb')::text`,
	`E'it\'s'`,
	`'7.25'::money::numeric::text`,
	`'13/02/2024'::date::text`,
	`'a<b/>'::xml::text`,
}

const (
	sampleColumns = `m money, at timestamptz, old timestamptz, d date, i interval, f float8, r float4, b bytea, a text[], x xml, span tstzrange, s text`
	sampleRow     = `(-1234567.89)::numeric::money, '2024-03-04 12:00:00.123456+00', '1800-01-02 00:00+00', '2024-03-04', '-1 day +2 hours', '0.30000000000000004',
		'1.0000001', '\x005c27ff', '{NULL,"NULL"}', 'a<b/>', '[2024-03-04 12:00+00,2024-04-03 12:00+00)', 'é \ ☃'`
	sampleBytes = `encode(record_send(ROW(m, at, old, d, i, f, r, b, a, x, span, s)), 'hex')`
	// given has parameters that each caller reads in its own way.
	given = `INSERT INTO given VALUES ($1, $2, $3, $4, $5)`
)

var givenParams = []string{"725", "01/02/03", "2024-03-02 05:00", "-1 2:03:04", "{NULL}"}

func prepareProbes(t *testing.T, home *testgrid.Cell) {
	schema := fmt.Sprintf(`CREATE TABLE one AS SELECT 1 AS n; CREATE TABLE sample (%s); INSERT INTO sample VALUES (%s);
		CREATE TABLE given (m money, d date, at timestamptz, i interval, a text[]);`, sampleColumns, sampleRow)
	logic := testgrid.CellFunction("sample", `t := (SELECT at FROM sample); output := concat(payload[1] IS NULL, payload[2]); RETURN NEXT`) +
		`CREATE FUNCTION task_sample(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		 LANGUAGE sql AS $$ VALUES (NULL), (concat(payload[1] IS NULL, payload[2])) $$;`
	for n, probe := range probes {
		schema += fmt.Sprintf(`CREATE FUNCTION probe_%[1]d() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN %[2]s; END $$;
			CREATE TABLE seen_%[1]d (v text);
			CREATE FUNCTION see_%[1]d() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := coalesce(NEW.v, probe_%[1]d()); RETURN NEW; END $$;
			CREATE TRIGGER see BEFORE INSERT ON seen_%[1]d FOR EACH ROW EXECUTE FUNCTION see_%[1]d();`, n, probe)
		logic += fmt.Sprintf(`CREATE FUNCTION task_probe_%[1]d(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT probe_%[1]d() $$;`, n) +
			testgrid.CellFunction(fmt.Sprint("probe_", n), fmt.Sprintf(`output := probe_%d(); RETURN NEXT`, n))
	}
	home.Exec(t, `SELECT exec($1)`, schema)
	home.Exec(t, `SELECT execute_sync('logic', $1)`, logic)
}

func draw(random *rand.Rand, choices map[string][]string) map[string]string {
	drawn := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		drawn[name] = choices[name][random.IntN(len(choices[name]))]
	}
	return drawn
}

// open starts a session with some settings, whatever its database's are.
func open(t *testing.T, url string, settings map[string]string) *pgx.Conn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	config.RuntimeParams["client_encoding"], config.RuntimeParams["exit_on_error"] = "UTF8", "off"
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	var script strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&script, "SET %s = '%s';", name, value)
	}
	require.NoError(t, conn.PgConn().Exec(t.Context(), script.String()).Close())
	return conn
}

func TestEveryWayAgreesWithANewSessionOnTheCell(t *testing.T) {
	g := testgrid.New(t, 2, 1, testgrid.Packed())
	home, admin := g.Cell(1, 1), g.Postgres.Database("postgres").Caller(t)
	prepareProbes(t, home)
	random := rand.New(rand.NewPCG(*seed, 0))
	for round := range *rounds {
		for _, cell := range g.Cells {
			settings := draw(random, callersChoices)
			maps.Copy(settings, draw(random, cellsChoices))
			for name, value := range settings {
				admin.Exec(fmt.Sprintf("ALTER DATABASE %s SET %s = '%s'", cell.Name, name, value))
			}
			t.Logf("round %d: cell %v has %v", round, cell.At, settings)
		}
		if round%2 == 0 { // Otherwise the process has to notice.
			home.Stop(t)
			home.Start(t)
			g.WaitUp(t)
		}
		for range 4 {
			c := comparison{T: t, home: home, cell: g.Cells[random.IntN(len(g.Cells))], settings: draw(random, callersChoices)}
			if c.run(); t.Failed() {
				t.Fatalf("with -seed %d, the caller of cell %v had %v", *seed, c.cell.At, c.settings)
			}
		}
	}
}

// comparison is one caller's calls to one cell.
type comparison struct {
	*testing.T
	home, cell *testgrid.Cell
	settings   map[string]string

	caller, direct *pgx.Conn
	target         string
}

func (c comparison) run() {
	c.caller, c.direct, c.target = open(c.T, c.home.URL, c.settings), open(c.T, c.cell.URL, c.settings), targetOf(c.cell)
	defer c.caller.Close(c.Context())
	defer c.direct.Close(c.Context())
	for n, probe := range probes {
		c.meaning(n, probe)
	}
	c.values()
	if c.settings["standard_conforming_strings"] == "on" { // The port refuses any other session.
		c.gridPort()
	}
}

// written runs an exec, and then takes what it wrote out of the cell's database.
func (c comparison) written(take, sql string, params ...string) string {
	const call = `SELECT exec($1, $2, ARRAY(SELECT string_to_table(nullif($3, ''), '|')))`
	if answer := ask(c, c.caller, call, sql, c.target, strings.Join(params, "|")); failed(answer) {
		return answer
	}
	return ask(c, c.direct, take)
}

func (c comparison) meaning(n int, probe string) {
	want, take := ask(c, c.direct, "SELECT "+probe), fmt.Sprintf(`DELETE FROM seen_%d RETURNING v`, n)
	require.False(c, n == 0 && failed(want), want)
	assert.Equal(c, want, ask(c, c.caller, `SELECT * FROM query($1, $2) AS t(c cds, v text)`, "SELECT "+probe, c.target), "query: %s", probe)
	assert.Equal(c, want, ask(c, c.caller, `SELECT data ->> 'v' FROM query_json($1, $2)`, "SELECT "+probe+" AS v", c.target), "query_json: %s", probe)
	assert.Equal(c, want, c.written(take, fmt.Sprintf(`INSERT INTO seen_%d VALUES (%s)`, n, probe)), "exec: %s", probe)

	name := fmt.Sprint("probe_", n)
	want = ask(c, c.direct, "SELECT "+name+"()")
	assert.Equal(c, want, ask(c, c.caller, `SELECT output FROM execute_on($2, $1)`, name, c.target), "a function: %s", probe)
	assert.Equal(c, want, c.written(take, fmt.Sprintf(`INSERT INTO seen_%d VALUES (NULL)`, n)), "a trigger: %s", probe)
	if n < 2 {
		assert.Equal(c, want, runJob(c, c.caller, name, c.target, ""), "a job: %s", probe)
	}
}

// values compares binary forms, since text is what is in doubt.
func (c comparison) values() {
	want := ask(c, c.direct, `SELECT `+sampleBytes+` FROM sample`)
	require.False(c, failed(want), want)
	assert.Equal(c, want, ask(c, c.caller, `SELECT `+sampleBytes+` FROM query('TABLE sample', $1) AS t(c cds, `+sampleColumns+`)`, c.target), "query")

	const inJSON = `concat_ws(' ', (data ->> 'm')::money::numeric, extract(epoch FROM (data ->> 'at')::timestamptz), data ->> 'd',
		extract(epoch FROM (data ->> 'i')::interval), encode((data ->> 'b')::bytea, 'hex'), data -> 'a', data ->> 's')`
	assert.Equal(c, ask(c, c.direct, `SELECT `+inJSON+` || ' 0.30000000000000004' FROM sample, to_jsonb(sample) AS data`),
		ask(c, c.caller, `SELECT `+inJSON+` || ' ' || (data ->> 'f') FROM query_json('TABLE sample', $1)`, c.target), "query_json")

	assert.Equal(c, "1709553600.123456 tNULL",
		ask(c, c.caller, `SELECT extract(epoch FROM t) || ' ' || output FROM execute_sync_abs('sample', NULL, 'NULL') LIMIT 1`), "a function")
	id := ask(c, c.caller, `SELECT job_submit('sample', 1, 1, payload => ARRAY[NULL, 'NULL'], target => $1)`, c.target)
	assert.Empty(c, ask(c, c.caller, `SELECT job_wait($1)`, id))
	assert.Equal(c, "none\ntNULL", ask(c, c.caller, `SELECT coalesce(output, 'none') FROM job_results($1)`, id), "a job")

	const take = `DELETE FROM given RETURNING encode(record_send(given), 'hex')`
	require.Empty(c, ask(c, c.direct, given, givenParams...))
	want = ask(c, c.direct, take)
	assert.Equal(c, want, c.written(take, given, givenParams...), "parameters")
}

func (c comparison) gridPort() {
	port := open(c.T, c.home.GridURL(), c.settings)
	defer port.Close(c.Context())
	require.Empty(c, ask(c, port, `SET narugn.target = '`+c.target+`'`))
	for _, sql := range append(slices.Clone(probes), "probe_0()", "m", "at", "old", "i", "f", "b", "a", "x", "span") {
		assert.Equal(c, ask(c, c.direct, "SELECT "+sql+" FROM sample"), ask(c, port, "SELECT "+sql+" FROM sample"), "the grid port: %s", sql)
	}
	const typed = `SELECT encode(record_send(ROW($1::money, $2::date, $3::timestamptz, $4::interval, $5::text[])), 'hex') FROM one`
	assert.Equal(c, ask(c, c.direct, typed, givenParams...), ask(c, port, typed, givenParams...), "the grid port's parameters")
}
