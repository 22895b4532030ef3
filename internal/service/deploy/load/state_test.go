package load_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// rich has most of what can hang on a table.
const rich = `
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TYPE pair AS (a int, m mood);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
CREATE TABLE kinds (kind text PRIMARY KEY);
INSERT INTO kinds VALUES ('plain');
CREATE SEQUENCE ticket;
SELECT state_sequence('ticket');
CREATE TABLE "Odd t" (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial, m mood DEFAULT 'low', ms mood[], p pair, q positive,
    g int GENERATED ALWAYS AS (twice(q)) STORED, kind varchar(9) DEFAULT 'plain' REFERENCES kinds CHECK (kind IN ('plain', 'odd')),
    ticket bigint DEFAULT nextval('ticket'), wait interval DEFAULT '-1 day +2 hours', r int4range, EXCLUDE USING gist (r WITH &&) /* more */
) WITH (fillfactor = 80);
SELECT state_table('"Odd t"');
CREATE INDEX ON "Odd t" (twice(n)) WHERE m = 'high';
CREATE STATISTICS odd ON n, q FROM "Odd t";
COMMENT ON TABLE "Odd t" IS 'it''s odd';
GRANT SELECT, UPDATE (q) ON "Odd t" TO reader;
CREATE VIEW highs AS SELECT id, m FROM "Odd t" WHERE m = 'high';
CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM "Odd t";
CREATE FUNCTION first_row() RETURNS "Odd t" BEGIN ATOMIC SELECT * FROM "Odd t" ORDER BY id LIMIT 1; END;
CREATE FUNCTION cheer() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.m := 'high'; RETURN NEW; END $$;
CREATE TRIGGER cheer BEFORE INSERT ON "Odd t" FOR EACH ROW EXECUTE FUNCTION cheer();
CREATE TABLE lookup (m mood, label text);
INSERT INTO lookup VALUES ('low', 'L');
`

func TestUnchangedStateStaysInPlace(t *testing.T) {
	s := newSite(t)
	s.load(rich)
	s.exec(`INSERT INTO "Odd t" (ms, p, q) VALUES ('{low}', (1, 'low'), 4)`)
	file := s.rows(`SELECT pg_relation_filenode('"Odd t"')`)

	next := rich + `CREATE INDEX ON "Odd t" (q); REVOKE SELECT ON "Odd t" FROM reader; ALTER TABLE "Odd t" ALTER q SET DEFAULT 7;`
	require.Equal(t, `kept ticket, kept "Odd t", kept "Odd t_id_seq", kept "Odd t_n_seq"`, s.load(next))
	require.Equal(t, file, s.rows(`SELECT pg_relation_filenode('"Odd t"')`))
	require.Equal(t, s.wantedSchema(next), s.schema())
	s.has(`INSERT INTO "Odd t" DEFAULT VALUES RETURNING id, n, ticket, m, g`, "2|2|2|high|14")
	s.has(`SELECT (first_row()).p, (TABLE total), (SELECT count(*) FROM highs), (SELECT label FROM lookup)`, "(1,low)|1|2|L")
	s.has(retiredSchemas, "0")
}

func TestChangedStateIsCopied(t *testing.T) {
	s := newSite(t)
	s.load(rich)
	s.exec(`INSERT INTO "Odd t" (ms, p, q) VALUES ('{low}', (1, 'low'), 4); UPDATE "Odd t" SET m = 'low'`)

	next := replace(t, rich, "/* more */", ", extra text NOT NULL DEFAULT 'new', serial serial", "'low', 'high'", "'low', 'middle', 'high'")
	require.Contains(t, s.load(next), `copied "Odd t"`)
	require.Equal(t, s.wantedSchema(next), s.schema())
	s.has(`SELECT id, n, m, ms, p, g, ticket, extra, serial FROM "Odd t"`, "1|1|low|{low}|(1,low)|8|1|new|1") // and no trigger fired
	s.has(`INSERT INTO "Odd t" DEFAULT VALUES RETURNING id, n, ticket, serial`, "2|2|2|2")
	s.has(retiredSchemas, "0")
}

func TestAValueIsKeptOrTheLoadIsRefused(t *testing.T) {
	s := newSite(t)
	const types = "CREATE TYPE e AS ENUM ('a', 'b'); CREATE DOMAIN d AS numeric(6,2); CREATE TYPE c AS (x int, y int);\n"
	for _, c := range []struct{ from, value, to, newTypes, kept string }{
		{from: "int", value: "7", to: "bigint", kept: "7"},
		{from: "int", value: "7", to: "text", kept: "7"},
		{from: "int", value: "70000", to: "smallint"},
		{from: "int", value: "2", to: "boolean"},
		{from: "bigint", value: "9007199254740993", to: "float8"},
		{from: "numeric", value: "1.5", to: "int"},
		{from: "numeric", value: "1.5", to: "numeric(5,2)", kept: "1.50"},
		{from: "numeric", value: "2.00", to: "int", kept: "2"},
		{from: "numeric[]", value: "{1.555}", to: "numeric(5,2)[]"},
		{from: "float8", value: "0.123456789012", to: "float4"},
		{from: "float8", value: "0.30000000000000004", to: "numeric"},
		{from: "text", value: "abcd", to: "varchar(3)"},
		{from: "text", value: "ab ", to: "char(5)"},
		{from: "text", value: "007", to: "int"},
		{from: "text", value: "b", to: "e", kept: "b"},
		{from: "varchar(3)", value: "abc", to: "text", kept: "abc"},
		{from: "timestamp", value: "2024-03-04 10:00", to: "date"},
		{from: "timestamp", value: "2024-03-04 10:00:00.5", to: "timestamp(0)"},
		{from: "date", value: "2024-03-04", to: "timestamp", kept: "2024-03-04 00:00:00"},
		{from: "json", value: `{"a": 1, "a": 2}`, to: "jsonb"},
		{from: "e", value: "b", to: "e", newTypes: "CREATE TYPE e AS ENUM ('b', 'c');", kept: "b"},
		{from: "e", value: "a", to: "e", newTypes: "CREATE TYPE e AS ENUM ('b', 'c');"},
		{from: "d", value: "1.25", to: "d", newTypes: "CREATE DOMAIN d AS numeric(6,1);"},
		{from: "d", value: "1.25", to: "d", newTypes: "CREATE DOMAIN d AS numeric(6,2) CHECK (VALUE > 2);"},
		{from: "c", value: "(1,2)", to: "c", newTypes: "CREATE TYPE c AS (y int, x int);"},
	} {
		s.exec("DROP TABLE IF EXISTS t")
		_, err := s.try(types + state("t", "v "+c.from))
		require.NoError(t, err)
		s.exec("INSERT INTO t VALUES ('" + c.value + "'), (NULL)")
		before, next := s.rows("TABLE t"), c.newTypes+state("t", "v "+c.to)
		if c.newTypes == "" {
			next = types + next
		}
		_, err = s.try(next)
		if c.kept == "" {
			require.ErrorContains(t, err, "column v", "%+v", c)
			require.Contains(t, grid.AsFault(err).GetHint(), "carry")
			require.Equal(t, before, s.rows("TABLE t"))
		} else {
			require.NoError(t, err, "%+v", c)
			require.Equal(t, []string{c.kept, ""}, s.rows("TABLE t"))
		}
		require.NoError(t, s.sweep())
	}
}

func TestConstraintsMeetTheStoredRows(t *testing.T) {
	s := newSite(t)
	const g = "g int GENERATED ALWAYS AS (a * 2) STORED"
	s.load(state("t", "a int, b int, unused int, "+g))
	s.exec("INSERT INTO t VALUES (1, NULL), (1, 5)")
	require.Equal(t, load.CodeWouldLoseData, s.refuses(state("t", "a int, "+g), "line 2", "column b is dropped"))
	s.refuses(state("t", "a int, b int, g int GENERATED ALWAYS AS (a * 3) STORED"), "generated column g")
	s.refuses(state("t", "a int, b int NOT NULL, "+g), "not-null")
	s.refuses(state("t", "a int UNIQUE, b int, unused int, "+g), "t_a_key")
	s.refuses(state("t", "a int CHECK (a > 1), b int, unused int, "+g), "t_a_check")
	s.refuses(state("u", "a int PRIMARY KEY")+state("t", "a int REFERENCES u, b int, unused int, "+g), "t_a_fkey")
	require.Equal(t, "copied t", s.load(state("t", "b int, a int, g int")))
	s.has("TABLE t", "|1|2 5|1|2")
}

func TestCarry(t *testing.T) {
	s := newSite(t)
	s.load(state("t", "id serial, price numeric, note text"))
	s.exec("INSERT INTO t (price, note) VALUES (1.25, 'long')")

	const columns, toCents = "id serial, price int", "SELECT id, price * 100 AS price FROM old"
	s.refuses(carried("t", columns, "SELECT missing FROM old"), "line 2", "carry", "missing")
	s.refuses(carried("t", columns, "SELECT 1, 2, 3"), "gives 3 columns")
	s.refuses(carried("t", columns, "SELECT 1; SELECT 2"), "one query")
	s.refuses(carried("t", "note varchar(2)", "SELECT note FROM old"), "too long")
	require.Equal(t, "carried t, kept t_id_seq", s.load(carried("t", columns, toCents)))
	require.Equal(t, "kept t, kept t_id_seq", s.load(carried("t", columns, toCents)))
	s.has("TABLE t", "1|125")

	s.refuses(carried("t", columns+", more int", toCents), "alter the rows again")
	s.load(carried("t", "key serial, price int", "SELECT id, price FROM old"))
	s.has("INSERT INTO t (price) VALUES (0) RETURNING key", "2")
}

func TestACarryLeftInTheScriptAltersNothing(t *testing.T) {
	s := newSite(t)
	// As on a new grid, or a cell that joined after the change.
	const toCents = "SELECT id, price * 100 AS price FROM old"
	s.load(carried("t", "id int, price int", toCents))
	s.exec("INSERT INTO t VALUES (1, 125)")
	s.refuses(carried("t", "id int, price int, more int", toCents), "alter the rows again")
	s.refuses(carried("t", "id int, price int, more int", "select id,\n price*100 as price from old"), "alter the rows again")

	const list = "SELECT id, price FROM old"
	s.load(carried("t", "id int, price numeric, note text", list))
	s.exec("UPDATE t SET price = 1.25")
	s.refuses(carried("t", "id int, price int, note text", list), "earlier change", "column price")
	s.exec("UPDATE t SET note = 'mine'")
	s.refuses(carried("t", "id int, price numeric, remark text", list), "earlier change", "column note is dropped")
	s.has("TABLE t", "1|1.25|mine")

	// A deploy, its rollback, and the deploy again.
	with, without := state("t", "id int, price numeric, note text"), carried("t", "id int, price numeric", "SELECT id, /* no note */ price FROM old")
	s.load(without)
	s.load(with)
	s.exec("UPDATE t SET note = 'again'")
	require.Equal(t, "carried t", s.load(without))
}

func TestACarryCannotForgetAColumn(t *testing.T) {
	s := newSite(t)
	s.load(state("t", "a text, b text, unused text"))
	s.exec("INSERT INTO t VALUES ('x', 'y')")
	const columns = "renamed text, b text, unused text"
	s.refuses(carried("t", columns, "SELECT a AS renamed FROM old"), "leaves out column b")
	s.load(carried("t", columns, "SELECT a AS renamed, NULL AS b FROM old"))
	s.has("TABLE t", "x||")
}

func TestWhatStateRestsOnIsStateToo(t *testing.T) {
	s := newSite(t)
	const script = `CREATE SEQUENCE invoice; CREATE SEQUENCE scratch; CREATE TABLE pattern (id serial);
		CREATE TABLE t (LIKE pattern INCLUDING DEFAULTS, n int DEFAULT nextval('invoice') /* more */); SELECT state_table('t');
		CREATE TABLE child () INHERITS (t); CREATE TABLE grandchild () INHERITS (child);`
	for _, text := range []string{script, script, replace(t, script, "/* more */", ", more int")} {
		s.load(text)
		s.exec("INSERT INTO grandchild DEFAULT VALUES")
		s.has("SELECT nextval('scratch')", "1")
	}
	s.has("SELECT id, n FROM t ORDER BY id", "1|1 2|2 3|3")
	require.Contains(t, s.load("SELECT 1"), "set aside grandchild")
	s.load(script)
	s.has("INSERT INTO t DEFAULT VALUES RETURNING id, n, (SELECT count(*) FROM t)", "4|4|3")
	s.has(retiredSchemas, "0")
}

func TestADetachedPartitionKeepsItsRows(t *testing.T) {
	s := newSite(t)
	const table = "CREATE TABLE t (k int) PARTITION BY LIST (k); SELECT state_table('t'); CREATE TABLE rest PARTITION OF t DEFAULT;"
	const attached = table + "CREATE TABLE one PARTITION OF t FOR VALUES IN (1); CREATE TABLE two PARTITION OF t FOR VALUES IN (2);"
	s.load(attached)
	s.exec("INSERT INTO t VALUES (1), (2), (3)")
	s.refuses(table+state("one", "k int"), "partition one would be in both")

	s.exec("ALTER TABLE t DETACH PARTITION one; ALTER TABLE t DETACH PARTITION two")
	s.refuses(attached, "one has been detached")
	s.refuses(table, "one has been detached")
	s.exec("ALTER TABLE two SET SCHEMA public")
	s.load(table + state("one", "k int"))
	s.has("SELECT (TABLE one), (TABLE public.two), (TABLE t)", "1|2|3")
}

func TestABareDropStaysInTheScriptsSchema(t *testing.T) {
	s := newSite(t)
	s.exec(`CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (v e); INSERT INTO t VALUES ('a'); CREATE INDEX i ON t (v);
		CREATE MATERIALIZED VIEW "it's" AS TABLE t; CREATE FUNCTION f(e, int) RETURNS int RETURN 1`)
	s.load(`DROP TABLE IF EXISTS absent, /* both */ t, public.absent CASCADE; drop type if exists e cascade; DROP INDEX IF EXISTS i;
		DROP MATERIALIZED VIEW IF EXISTS"it's"; DROP FUNCTION IF EXISTS g(int, int), f(e, int); DROP TRIGGER IF EXISTS none ON t;
		CREATE FUNCTION own(e) RETURNS int RETURN 1; DROP FUNCTION own(e);
		CREATE TEMP TABLE t (); DROP TABLE t; CREATE TABLE t (); DROP TABLE t;
		SET search_path = public; DROP VIEW IF EXISTS api; CREATE VIEW api AS SELECT;`)
	s.refuses("\nDROP TABLE t CASCADE", "line 2:", "does not exist")
	s.has(`SELECT f(v, 0), 'i'::regclass, to_regproc('own') FROM t JOIN "it's" USING (v)`, "1|i|")
}

func TestSeedRowsAreKeptOnlyAtFirst(t *testing.T) {
	s := newSite(t)
	const seed = "INSERT INTO t (v) SELECT 'seed ' || count(*) FROM t;"
	s.load(state("t", "id serial, v text") + seed)
	s.exec("INSERT INTO t (v) VALUES ('live')")
	s.load(state("t", "id serial, v text") + seed + seed + seed)
	s.load(state("t", "id serial, v text, w int") + seed)
	s.has("INSERT INTO t (v) VALUES ('last') RETURNING id", "3")
	s.has("SELECT v FROM t ORDER BY id", "seed 0 live last")
}

func TestUnmarkedStateIsSetAsideAndReturns(t *testing.T) {
	s := newSite(t)
	s.load(rich)
	s.exec(`INSERT INTO "Odd t" (q) VALUES (4)`)
	require.Contains(t, s.load("CREATE TYPE mood AS ENUM ('other')"), `set aside "Odd t"`)
	s.load(`CREATE TABLE "Odd t" (unmarked int)`)
	s.has(`SELECT relation, set_aside_by FROM logic_state WHERE kind = 'table'`, `narugn_retired_2."Odd t"|2`)
	s.has(`SELECT m, g FROM narugn_retired_2."Odd t"`, "high|8")

	require.Contains(t, s.load(rich), `returned "Odd t"`)
	require.Equal(t, s.wantedSchema(rich), s.schema())
	s.has(`INSERT INTO "Odd t" (q) VALUES (5) RETURNING id, n, ticket, (SELECT sum(g) FROM "Odd t")`, "2|2|2|8")
	s.has(retiredSchemas, "0")

	s.has(`SELECT drop_set_aside('Odd t')`, "f")
	s.load("SELECT 1")
	s.has(`SELECT drop_set_aside('Odd t'), drop_set_aside('ticket')`, "t|t")
	require.NoError(t, s.sweep())
	s.has("SELECT count(*) FROM logic_state", "0")
	s.has(retiredSchemas, "0")
	require.Contains(t, s.load(rich), `created "Odd t"`)
}

func TestPartitions(t *testing.T) {
	s := newSite(t)
	const table = "CREATE TABLE t (k int PRIMARY KEY) PARTITION BY RANGE (k); SELECT state_table('t');"
	const low, high = "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);", "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);"
	s.load(table + low + high)
	s.exec("INSERT INTO t VALUES (1), (11)")
	s.refuses(table+low, "no partition")
	s.refuses(table+low+"SELECT state_table('low')", "is a partition")

	s.exec("CREATE TABLE narugn_logic.later PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21)")
	require.Equal(t, "kept t", s.load(table+low+high))
	s.has("SELECT tableoid::regclass, k FROM t ORDER BY k", "low|1 high|11 later|21")
	s.refuses(state("t", "k int"), "later")
	s.exec("DROP TABLE later")
	require.Equal(t, "copied t", s.load(state("t", "k int")))
	s.has("TABLE t ORDER BY k", "1 11")
}

func TestRowSecurityHidesNoRowFromACopy(t *testing.T) {
	s := newSite(t)
	const policy = "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (v < 2) WITH CHECK (true);"
	s.load(state("t", "v int") + policy)
	s.exec("INSERT INTO t VALUES (1), (2)")
	s.load(state("t", "v bigint") + policy)
	s.has("TABLE t", "1")
	s.load("SELECT 1")
	s.load(state("t", "v int"))
	s.has("TABLE t", "1 2")
}

func TestUsersObjects(t *testing.T) {
	s := newSite(t)
	const trigger = "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := f(); RETURN NEW; END $$;\n"
	base := "CREATE TYPE e AS ENUM ('a');" + state("t", "v int") + trigger
	f := func(body string) string {
		return "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT " + body + "';\n"
	}
	s.load(base + f("1"))
	s.exec(`INSERT INTO t VALUES (5); CREATE VIEW mine AS SELECT v, f() FROM t;
		CREATE TABLE orders (n int); CREATE TRIGGER mine BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp()`)
	s.load(base + f("2"))
	s.has("TABLE mine", "5|2")
	s.has("INSERT INTO orders VALUES (0) RETURNING n", "2")

	require.Equal(t, load.CodeWouldStrand, s.refuses(base, "view public.mine", "f()"))
	s.refuses(base+"CREATE FUNCTION f() RETURNS text RETURN 'x'", "view public.mine")
	s.refuses(replace(t, base, "v int", "v bigint")+f("2"), "view public.mine", "table narugn_logic.t")
	s.refuses(replace(t, base, trigger, "")+f("2"), "trigger mine on public.orders")

	for made, named := range map[string]string{
		"CREATE TABLE narugn_logic.by_hand (a int)":                   "table narugn_logic.by_hand",
		"CREATE FUNCTION narugn_logic.by_hand() RETURNS int RETURN 1": "function narugn_logic.by_hand()",
		"ALTER TABLE orders ADD by_hand e":                            "public.orders.by_hand",
		"ALTER TABLE orders ADD by_hand e[]":                          "public.orders.by_hand",
	} {
		s.exec(made)
		s.refuses(base+f("2"), named)
		s.exec("DROP TABLE IF EXISTS by_hand; DROP FUNCTION IF EXISTS by_hand; ALTER TABLE orders DROP IF EXISTS by_hand")
	}

	s.exec("CREATE UNIQUE INDEX by_hand ON t (v); CREATE TABLE child (v int REFERENCES t (v))")
	s.load(base + f("3"))
	require.Error(t, s.fails("INSERT INTO child VALUES (6)"))
	s.exec("DROP VIEW mine; DROP TABLE child")
	s.refuses(replace(t, base, "v int", "v bigint")+f("3"), "index narugn_logic.by_hand")
}

func TestTriggersOnUsersTablesGoWithTheLogic(t *testing.T) {
	s := newSite(t)
	s.exec("CREATE TABLE orders (n int) PARTITION BY LIST (n); CREATE TABLE all_orders PARTITION OF orders DEFAULT")
	script := func(value string) string {
		return state("log", "n int") + `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (` + value + `); RETURN NULL; END $$;
			CREATE TRIGGER note AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION note();`
	}
	for _, text := range []string{script("1"), script("2"), state("log", "n int")} {
		s.load(text)
		s.exec("INSERT INTO orders VALUES (0)")
	}
	s.has("TABLE log", "1 2")
	s.has("SELECT count(*) FROM pg_trigger WHERE tgname = 'note'", "0")
}

func TestAWriterThatWaitedLosesNoRow(t *testing.T) {
	s := newSite(t)
	const extras = "CREATE VIEW v AS SELECT n FROM t; CREATE FUNCTION put() RETURNS void BEGIN ATOMIC INSERT INTO t VALUES (1); END;"
	s.load(state("t", "n int") + extras)
	_, err := s.begin(state("t", "n bigint") + extras)
	require.NoError(t, err)
	writes := []string{"INSERT INTO t VALUES (1)", "INSERT INTO v VALUES (1)", "SELECT put()"}
	results := make(chan error)
	for _, write := range writes {
		conn := s.connect()
		go func() {
			defer conn.Close(t.Context())
			_, err := conn.Exec(t.Context(), write)
			results <- err
		}()
	}
	require.Eventually(t, func() bool {
		return s.rows("SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))")[0] == "3"
	}, testgrid.Patience, 10*time.Millisecond)
	s.exec("COMMIT")
	written := 0
	for range writes {
		if err := <-results; err == nil {
			written++
		} else {
			require.Equal(t, "40001", testgrid.PgError(t, err).Code)
		}
	}
	require.Positive(t, written)
	require.Len(t, s.rows("TABLE t"), written)
}

func TestALoadGivesWayToATransaction(t *testing.T) {
	s := newSite(t)
	script := state("t", "n int")
	s.load(script)
	user := s.connect()
	defer user.Close(t.Context())
	_, err := user.Exec(t.Context(), "BEGIN; INSERT INTO t VALUES (1)")
	require.NoError(t, err)
	s.lockTimeout = 100 * time.Millisecond
	require.Equal(t, grid.CodeLockTimeout, s.refuses(script, "locking narugn_logic.t"))

	s.lockTimeout = testgrid.Patience
	time.AfterFunc(100*time.Millisecond, func() { _, _ = user.Exec(t.Context(), "COMMIT") }) // the row below shows that it did
	s.load(state("t", "n bigint"))
	s.has("TABLE t", "1")
}

func TestErrorsHaveTheirLine(t *testing.T) {
	s := newSite(t)
	s.exec("CREATE TABLE mine (a int)")
	s.refuses("SELECT 1;\n\nCREATE VIEW v AS\nSELECT 'é',\nnothing", "line 5:", "nothing")
	s.refuses("SELECT 1;\nSELECT 1 / 0", "line 2:", "division")
	s.refuses("\nSELECT state_table('absent')", "line 2:", "absent")
	s.refuses("SELECT state_table('mine')", "line 1:", "not in schema narugn_logic")
	s.refuses("CREATE VIEW v AS SELECT; SELECT state_table('v')", "is not a table")
	s.refuses("CREATE TABLE t (); SELECT state_sequence('t')", "is not a sequence")
	s.refuses("\nDO $$ BEGIN COMMIT; END $$", "line 2:", "transaction")
	s.refuses("DROP SCHEMA narugn_logic", "narugn_logic")
	s.refuses("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1), (1)", "t_a_key")
	require.ErrorContains(t, s.fails("SELECT state_table('mine')"), "only inside a Logic script")
}

func TestOtherKindsOfObjectReload(t *testing.T) {
	s := newSite(t)
	script := `CREATE EXTENSION IF NOT EXISTS citext;
		CREATE TYPE e AS ENUM ('a');
		CREATE COLLATION plain FROM "C";
		CREATE FUNCTION add(int, int) RETURNS int IMMUTABLE RETURN $1 + $2;
		CREATE FUNCTION rank_of(e) RETURNS int IMMUTABLE RETURN 1;
		CREATE CAST (e AS int) WITH FUNCTION rank_of(e);
		CREATE OPERATOR ## (function = add, leftarg = int, rightarg = int);
		CREATE AGGREGATE total(int) (sfunc = add, stype = int, initcond = 0);
		CREATE AGGREGATE top(e) (sfunc = enum_larger, stype = e);
		CREATE AGGREGATE tally(*) (sfunc = int8inc, stype = bigint, initcond = 0);
		CREATE FUNCTION same(e, int) RETURNS boolean RETURN true;
		CREATE FUNCTION same(int, e) RETURNS boolean RETURN true;
		CREATE OPERATOR === (function = same, leftarg = e, rightarg = int, commutator = ===);
		CREATE OPERATOR === (function = same, leftarg = int, rightarg = e, commutator = ===);
		CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT 1';
		CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
		CREATE TEMP TABLE scratch (a int);` +
		state("t", "n int CHECK (n ## 1 > 0), e e, name citext, c text COLLATE plain") +
		"CREATE TABLE heir () INHERITS (t); SELECT state_table('heir'); CREATE VIEW sums AS SELECT total(n), top(e)::int FROM t;" +
		"CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING; CREATE INDEX ON t USING gin (to_tsvector('words', c));"
	s.load(script)
	s.exec("INSERT INTO t VALUES (1, 'a', 'X', 'y'); INSERT INTO heir VALUES (2)")
	s.exec("CREATE VIEW mine AS SELECT total(n ## 1), tally(*) FROM (VALUES (1)) AS v(n)")
	require.Equal(t, "kept t, kept heir", s.load(script))
	s.has("TABLE mine", "2|1")
	s.has("SELECT 1 === 'a'::e", "t")
	s.load(replace(t, script, "c text", "more int, c text"))
	s.exec("DELETE FROM t")
	s.has("TABLE sums", "3|1")
	s.has(retiredSchemas, "0")
}

func TestARangeTypeStaysInPlaceForASuperuserOnly(t *testing.T) {
	script := "CREATE TYPE span AS RANGE (subtype = float8);" + state("t", "s span")
	for superuser, want := range map[bool]load.Action{true: load.Kept, false: load.Copied} {
		s := newSite(t)
		if superuser {
			s.asSuperuser(t)
		}
		_, err := s.try(script + "INSERT INTO t VALUES ('[1,2)')")
		require.NoError(t, err)
		report, err := s.try(script)
		require.NoError(t, err)
		require.Equal(t, want, report.State[0].Action)
		require.NoError(t, s.sweep())
		s.has("SELECT span_multirange(s, span(2, 3)) FROM t", "{[1,3)}")
		s.has(retiredSchemas, "0")
	}
}

func TestStateBuiltOnTextSearchStaysInPlace(t *testing.T) {
	s := newSite(t)
	script := `CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english);
		CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
		ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH stems, simple;
		CREATE TEXT SEARCH CONFIGURATION other (COPY = words);` +
		state("t", "body text, terms tsvector GENERATED ALWAYS AS (to_tsvector('words', body)) STORED")
	s.load(script)
	s.exec("INSERT INTO t VALUES ('the cats')")
	require.Equal(t, "kept t", s.load(script))
	s.has("SELECT terms, terms = to_tsvector('other', body) FROM t", "'cat':2 'the':1|t")
	s.refuses(replace(t, script, "english", "english, STOPWORDS = english"), "generated column terms")
	s.refuses(replace(t, script, "stems, simple", "simple"), "generated column terms")
	s.has(retiredSchemas, "0")
}

func TestAUsersParentTableShowsEachRowOnce(t *testing.T) {
	s := newSite(t)
	s.exec("CREATE TABLE base (k int)")
	const script = "CREATE TABLE t (v int) INHERITS (base); SELECT state_table('t')"
	s.load(script)
	s.exec("INSERT INTO t VALUES (1)")
	_, err := s.try(replace(t, script, "v int", "v bigint"))
	require.NoError(t, err)
	s.has("TABLE base", "1")
}

func TestASequenceInAUsersDefaultIsState(t *testing.T) {
	s := newSite(t)
	s.exec("CREATE TABLE orders (n int)")
	for range 2 {
		s.load("CREATE SEQUENCE numbers; ALTER TABLE orders ALTER n SET DEFAULT nextval('numbers')")
		s.exec("INSERT INTO orders DEFAULT VALUES")
	}
	s.has("TABLE orders", "1 2")
}

func TestAUsersTableBecomesState(t *testing.T) {
	s := newSite(t)
	const columns, f = "id serial PRIMARY KEY", "CREATE FUNCTION f(int) RETURNS int RETURN 1;"
	s.exec("CREATE TABLE moved (" + columns + "); CREATE TABLE stays (); INSERT INTO moved DEFAULT VALUES; ALTER TABLE moved SET SCHEMA narugn_logic;" + f)
	report, err := s.try(state("moved", columns) + state("stays", columns) + f)
	require.NoError(t, err)
	s.has("INSERT INTO moved DEFAULT VALUES RETURNING id, (SELECT count(*) FROM moved)", "2|1")
	require.Equal(t, []load.Change{{Action: load.Hidden, Kind: "table", Name: "stays"}, {Action: load.Hidden, Kind: "function", Name: "f(integer)"}},
		slices.DeleteFunc(report.Changes, func(c load.Change) bool { return c.Action != load.Hidden }))
}
