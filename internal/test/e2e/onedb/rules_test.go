package onedb_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestWhatStatementsMean(t *testing.T) {
	c := port(t)
	for sql, want := range map[string]string{
		`SELECT count(*), sum(total) + 1, avg(total) FILTER (WHERE false) FROM orders`:                                                                        "12|1585.00|NULL",
		`SELECT EXISTS (SELECT FROM orders WHERE id = 1), (SELECT max(total) FROM orders)`:                                                                    "f|198.00",
		`SELECT * FROM (SELECT id FROM orders ORDER BY total DESC LIMIT 2 OFFSET 2) t LIMIT 1000`:                                                             "8 8",
		`SELECT array_agg(total) FROM (SELECT total FROM orders WHERE id = 7 ORDER BY 1 DESC) t`:                                                              "{154.00,147.00,84.00,77.00}",
		`SELECT DISTINCT feeling FROM orders ORDER BY 1`:                                                                                                      "sad fine glad",
		`SELECT left(name, 3) FROM customers ORDER BY name LIMIT 1`:                                                                                           "ann",
		`SELECT left(name, 3) FROM customers ORDER BY name COLLATE "C" LIMIT 1`:                                                                               "Bob",
		`SELECT round(variance(1e9::float8 + id / 2.0)::numeric, 6) FROM orders`:                                                                              "0.181818",
		`SELECT right(name, 5) FROM orders JOIN customers c ON c.id = customer_id WHERE total = 147`:                                                          "(2,1)",
		`SELECT count(*) FROM orders JOIN all_cells.public.customers c ON c.id = customer_id`:                                                                 "48",
		`SELECT count(all_cells.orders.id) FROM all_cells.orders`:                                                                                             "12",
		`SELECT count(*) FROM orders WHERE total > (SELECT avg(total) FROM all_cells.orders)`:                                                                 "6",
		`SELECT count(*) FROM orders o WHERE total > (SELECT avg(total) FROM orders x WHERE x._cell = o._cell)`:                                               "4",
		`SELECT n, count(id) FROM generate_series(6, 7) n LEFT JOIN orders ON id = n GROUP BY n ORDER BY n`:                                                   "6|0 7|4",
		`SELECT count(*) FROM generate_series((SELECT min(id) FROM orders), (SELECT max(id) FROM orders))`:                                                    "3",
		`SELECT _cell, _db, _server, _tags ? 'os', * FROM customers WHERE _cell = '(2,1)' AND id = 3`:                                                         "(2,1)|narugn_cell_2_1|main|t|3|ann of (2,1)",
		`SELECT _db FROM (SELECT id AS _db FROM orders) t ORDER BY 1 LIMIT 1`:                                                                                 "7",
		`SELECT _cell, name_of(customer_id) FROM orders GROUP BY _cell, customer_id ORDER BY sum(total) LIMIT 1`:                                              "(1,1)|Bob of (1,1)",
		`SELECT c.name, count(*) FROM customers c JOIN orders ON customer_id = c.id GROUP BY _db, c.id ORDER BY 2 DESC, 1 LIMIT 1`:                            "ann of (1,1)|2",
		`SELECT max(total / sum) > 0.37 FROM orders JOIN (SELECT _db, sum(total) FROM orders GROUP BY _db) s USING (_db)`:                                     "t",
		`SELECT max(part / whole)::numeric(3,2) FROM (SELECT sum(total) part FROM orders GROUP BY _db) a, (SELECT sum(total) whole FROM orders) b`:            "0.33",
		`SELECT current_database(), sum(total) FROM orders GROUP BY _db ORDER BY 2 LIMIT 1`:                                                                   "narugn_cell_1_1|264.00",
		`SELECT twice(sum(total)), max(name_of(4)) FROM orders`:                                                                                               "3168.00|Bob of (2,2)",
		`SELECT count(DISTINCT now()), count(DISTINCT current_timestamp(6)), bool_and(now() > '2020-01-01') FROM orders`:                                      "1|1|t",
		`SELECT string_agg(x || ',' || y, ';' ORDER BY x, y) FROM here()`:                                                                                     "1,1;1,2;2,1;2,2",
		`SELECT count(*) FROM pg_database WHERE datname = current_database()`:                                                                                 "1",
		`SELECT count(DISTINCT _db) FROM pg_class WHERE relname = 'orders'`:                                                                                   "4",
		`SELECT json_agg(t) FROM (SELECT id, count(*) AS n FROM orders WHERE id = 7 GROUP BY 1) t`:                                                            `[{"id":7,"n":4}]`,
		`SELECT to_json(c), (c).id, (ROW(id, 'sad')::pair).* FROM customers c ORDER BY name LIMIT 1`:                                                          `{"id":3,"name":"ann of (1,1)"}|3|3|sad`,
		`SELECT r FROM (SELECT ROW(id, feeling) AS r, total FROM orders) t ORDER BY total LIMIT 1`:                                                            "(7,sad)",
		`SELECT (SELECT max(o.total)) FROM orders o`:                                                                                                          "198.00",
		`SELECT generate_series(8, id), total FROM orders ORDER BY total DESC, 1 LIMIT 3`:                                                                     "8|198.00 9|198.00 8|189.00",
		`SELECT count(*) FROM orders NATURAL JOIN (VALUES (7::bigint)) v(id) GROUP BY id`:                                                                     "4",
		`SELECT rank() OVER (w ORDER BY total) FROM orders WINDOW w AS (PARTITION BY id) ORDER BY 1 DESC LIMIT 1`:                                             "4",
		`SELECT id, grouping(id), count(*) FROM orders TABLESAMPLE system (100) GROUP BY ROLLUP (id) ORDER BY 3 DESC LIMIT 1`:                                 "NULL|1|12",
		`WITH r AS (SELECT sum(total) + random() AS n FROM orders) SELECT a.n = b.n FROM r a, r b`:                                                            "t",
		`SELECT sum(x.n) FROM generate_series(7, 8) g, LATERAL (SELECT count(*) n FROM orders WHERE id = g) x`:                                                "8",
		`SELECT sum(u.n) FROM orders, unnest(ARRAY[id, 1]) WITH ORDINALITY u(v, n)`:                                                                           "36",
		`WITH RECURSIVE r(n) AS (SELECT id FROM orders UNION SELECT id FROM orders JOIN r ON id = n + 1) CYCLE n SET again USING path SELECT count(*) FROM r`: "6",
	} {
		assert.Equal(t, want, strings.Join(mustAsk(t, c.Conn.PgConn(), sql).Rows, " "), sql)
	}
}

func TestWhatCouldMeanOneCellOrAllIsRefused(t *testing.T) {
	c, alone := port(t), port(t, "SET narugn.target = '2,1'")
	for sql, hint := range map[string]string{
		`SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders)`:                                     "all_cells.orders.*_cell",
		`SELECT 1 FROM orders JOIN (SELECT id FROM public.customers LIMIT 1) c ON c.id = customer_id`:             "all_cells.public.customers.*_cell",
		`SELECT 1 FROM orders, (SELECT rank() OVER () FROM customers) c`:                                          "all_cells.customers.*_cell",
		`SELECT name, count(*) FROM customers GROUP BY id`:                                                        "add _db to GROUP BY.*customers.name",
		`SELECT (SELECT name FROM customers WHERE id = customer_id), sum(total) FROM orders GROUP BY customer_id`: "_db.*all_cells.customers",
		`SELECT current_database(), sum(total) FROM orders`:                                                       "GROUP BY _db",
		`SELECT here(), sum(total) FROM orders`:                                                                   "GROUP BY _db",
		`SELECT name_of(max(customer_id)) FROM orders`:                                                            "GROUP BY _db",
		`SELECT name_of(3)`: "FROM",
	} {
		refusal := c.Fails("0A000", sql)
		assert.Regexp(t, hint, refusal.Hint, sql)
		assert.Positive(t, refusal.Position, sql)
		assert.NotEmpty(t, alone.Rows(sql), "one cell is never refused")
	}
	c.Fails("42803", `SELECT _db, count(*) FROM orders`)
	c.Fails("42702", `SELECT _db FROM all_cells.orders, all_cells.customers`)
	c.Fails("22023", `SET narugn.joins = 'all'`)
}

func TestErrorsPointIntoTheUsersText(t *testing.T) {
	c := port(t)
	for _, sql := range []string{
		`SELECT 'é', _db, o._cell, count(*), ^nope FROM all_cells.orders o GROUP BY 2, 3`, `SELECT _db FROM orders WHERE ^FROM`, `SELECT 1; SELECT _db, ^sum(name) FROM customers`,
		`EXPLAIN (COSTS off) SELECT _db FROM ^nowhere`, `COPY (SELECT _db, ^nope FROM orders) TO STDOUT`, `SELECT ^'open`, `SELECT * FROM orders, ^no_function(_db)`,
	} {
		before, _, _ := strings.Cut(sql, "^")
		failure := testgrid.PgError(t, c.Conn.PgConn().Exec(t.Context(), strings.Replace(sql, "^", "", 1)).Close())
		assert.EqualValues(t, len([]rune(before))+1, failure.Position, "%s: %s", sql, failure.Message)
		assert.NotContains(t, failure.Message, "cell (", sql)
	}
	c.Fails("54001", "SELECT 1"+strings.Repeat("+1", 5000))
	c.Fails("54000", "SELECT 1"+strings.Repeat(",1", 3_000_000))
}

func TestCellsThatDifferAreNamed(t *testing.T) {
	c, other := port(t), shared(t).Cell(2, 1)
	onEach(t, `CREATE TYPE size AS ENUM ('s', 'l'); CREATE TABLE drifting (n int, word varchar(2), size size, gone int); CREATE TABLE widened (n int)`)
	other.Exec(t, `DROP TABLE drifting; DROP TYPE size; CREATE TYPE size AS ENUM ('l', 's');
		CREATE TABLE drifting (n bigint, word varchar(9) COLLATE "en-x-icu", size size, more int); INSERT INTO drifting VALUES (1, 'longer', 's', 5); ALTER TABLE widened ADD more int`)
	for _, sql := range []string{
		`SELECT max(n) FROM drifting`, `SELECT word FROM drifting ORDER BY 1 LIMIT 1`, `SELECT min(size) FROM drifting`, `SELECT * FROM widened ORDER BY 1`,
	} {
		assert.Regexp(t, `\(2,1\).*\(\d,\d\)|\(\d,\d\).*\(2,1\)`, c.Fails("42804", sql).Message, sql)
	}
	missing := c.Fails("42703", `SELECT _db, sum(gone) FROM drifting GROUP BY 1`)
	assert.Equal(t, []any{`cell (2,1) narugn_cell_2_1: column "gone" does not exist`, int32(17)}, []any{missing.Message, missing.Position})
	assert.Equal(t, "longer", c.Row(`SELECT word FROM drifting ORDER BY word COLLATE "C" LIMIT 1`))
	assert.Equal(t, "5|1", c.Row(`SELECT more, n FROM drifting WHERE _db = 'narugn_cell_2_1'`))
	assert.Equal(t, "1", c.Row(`SELECT max(n) FROM drifting WHERE _db = 'narugn_cell_2_1'`))
}

func TestNoPlanOutlivesItsSchema(t *testing.T) {
	c := port(t)
	const sql = `SELECT *, top(n) OVER (), 0 FROM (SELECT * FROM changing ORDER BY 1 LIMIT 1) t`
	onEach(t, `CREATE TABLE changing AS SELECT (here()).x AS n`)
	onEach(t, `CREATE FUNCTION top(int) RETURNS int RETURN $1`)
	assert.Len(t, c.Rows(`SELECT top(n) FROM changing`), 4)
	onEach(t, `DROP FUNCTION top; CREATE AGGREGATE top(int) (SFUNC = int4larger, STYPE = int)`)
	assert.Equal(t, "2", c.Row(`SELECT top(n) FROM changing`))
	assert.Equal(t, "1|1|0", c.Row(sql))
	onEach(t, `ALTER TABLE changing ADD word text DEFAULT 'new'`)
	assert.Equal(t, "1|new|1|0", c.Row(sql))

	onEach(t, `CREATE TYPE step AS ENUM ('b'); ALTER TABLE changing ADD step step DEFAULT 'b'`)
	assert.Equal(t, "b", c.Row(`SELECT min(step) FROM changing`))
	onEach(t, `ALTER TYPE step RENAME VALUE 'b' TO 'c'`)
	assert.Equal(t, "c", c.Row(`SELECT min(step) FROM changing`))
	onEach(t, `CREATE FUNCTION sum(int[]) RETURNS int IMMUTABLE RETURN -1`)
	assert.Len(t, c.Rows(`SELECT sum(ARRAY[n]) FROM changing`), 4)
	assert.Equal(t, "6", c.Row(`SELECT sum(n) FROM changing`))
	onEach(t, `DROP FUNCTION sum(int[])`)
}

func TestNamesAndValuesStayWhatTheyAre(t *testing.T) {
	const odd = `"x"" AS y; --'\ $1"`
	onEach(t, `CREATE TYPE `+strings.Replace(odd, "x", "t", 1)+` AS ENUM ('a''\'); CREATE TABLE `+odd+` (`+odd+` `+strings.Replace(odd, "x", "t", 1)+`, c1 text);
		INSERT INTO `+odd+` VALUES ('a''\', '{"a,b",NULL}')`)
	got := mustAsk(t, port(t).Conn.PgConn(), `SELECT *, E'''); --\\' FROM `+odd+` AS narugn_rows_1 WHERE _db <> '''' ORDER BY 1 LIMIT 1`)
	assert.Equal(t, []string{`x" AS y; --'\ $1`, "c1", "?column?"}, got.Names)
	assert.Equal(t, []string{`a'\|{"a,b",NULL}|'); --\`}, got.Rows)
}

func TestValuesAreGatheredExactly(t *testing.T) {
	c := port(t, `SET DateStyle = German; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -10`)
	assert.Equal(t, "t|t", c.Row(`SELECT max(ARRAY[timestamptz '2024-03-04 12:00+00' + id * interval '0s']) = ARRAY[timestamptz '2024-03-04 12:00+00'],
		max(ARRAY[id / 7::float8]) = ARRAY[9 / 7::float8] FROM orders`))
	assert.Equal(t, "7|300000", c.Row(`SELECT id, length(wide) FROM (SELECT id, repeat('é', 300000 + id - 7) AS wide FROM orders ORDER BY 2 LIMIT 1) t`))
}

func TestManyRowsGoToDiskUpToALimit(t *testing.T) {
	const many = `SELECT count(*), min(rank) FROM (SELECT rank() OVER (ORDER BY length(pad)), pad FROM (SELECT repeat('x', 100000 + id) AS pad FROM orders, generate_series(1, 45)) a) b WHERE pad > ''`
	const probing = `SELECT sum((SELECT count(*) FROM (SELECT g FROM orders, generate_series(1, 500) g) t WHERE g = n)) FROM generate_series(1, 3) n`
	home(t).Exec(t, `CREATE ROLE plain LOGIN PASSWORD 'secret' IN ROLE narugn_user; REVOKE TEMPORARY ON DATABASE `+home(t).Name+` FROM PUBLIC`)
	for _, c := range []*testgrid.Caller{port(t), (&testgrid.Database{URL: home(t).GridURL()}).As(t, "plain", "secret").Caller(t)} {
		assert.Equal(t, "540|1", c.Row(many))
		assert.Equal(t, "36", c.Row(probing))
		c.Exec(`SET narugn.gather_limit = '1MB'`)
		assert.Contains(t, c.Fails("54000", many).Hint, "narugn.gather_limit")
	}
	assert.Equal(t, []string{"0"}, home(t).Rows(t, `SELECT count(*) FROM pg_class WHERE relname LIKE 'narugn_rows%'`))
}

func TestExplain(t *testing.T) {
	c := port(t)
	plan := strings.Join(c.Rows(`EXPLAIN (ANALYZE, COSTS off) SELECT sum(total) FROM orders WHERE _cell LIKE $1`, "(2%"), "\n")
	assert.Regexp(t, `(?s)^Combine on \(1,1\).*Gather narugn_rows_1 on 2 of 4 cells .*rows=2.*SQL: SELECT pg_catalog.sum.*Plan on \(2,1\).*Seq Scan on orders`, plan)
	assert.Contains(t, c.Rows(`EXPLAIN TABLE orders`)[0], "Run on 4 of 4 cells")
	assert.Contains(t, c.Row(`EXPLAIN (FORMAT json) SELECT 1 FROM orders WHERE total > (SELECT avg(total) FROM all_cells.orders)`), `"Alias": "$6"`)
	require.Contains(t, c.Rows(`EXPLAIN SELECT 1`)[0], "Result")
}
