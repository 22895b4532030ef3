package onedb_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// answers checks the rows of each statement.
func answers(t *testing.T, c *testgrid.Caller, wanted map[string]string) {
	t.Helper()
	for sql, want := range wanted {
		got, err := ask(t, c.Conn.PgConn(), sql)
		if assert.NoError(t, err, "%s\n%s", sql, testgrid.Explain(err)) {
			assert.Equal(t, want, strings.Join(got.Rows, " "), sql)
		}
	}
}

func TestGatheredValuesKeepTheirDomains(t *testing.T) {
	onEach(t, `CREATE DOMAIN price AS numeric(8,2) NOT NULL CHECK (VALUE >= 0); CREATE DOMAIN email AS text COLLATE "en-x-icu"; CREATE DOMAIN code AS int;
		CREATE TABLE goods (id int, p price, e email, c code); INSERT INTO goods VALUES (1, 5, 'a', 1), (2, 6, 'B', 2);
		CREATE FUNCTION kind(price) RETURNS text IMMUTABLE RETURN 'price'; CREATE FUNCTION kind(numeric) RETURNS text IMMUTABLE RETURN 'numeric';
		CREATE FUNCTION glue(code, code) RETURNS int IMMUTABLE RETURN 42; CREATE OPERATOR + (FUNCTION = glue, LEFTARG = code, RIGHTARG = code)`)
	c := port(t)
	answers(t, c, map[string]string{
		`SELECT array_agg(e ORDER BY e), array_agg(DISTINCT p) FROM goods`:                                 "{a,a,a,a,B,B,B,B}|{5.00,6.00}",
		`SELECT ARRAY(SELECT p FROM goods WHERE id = 1)`:                                                   "{5.00,5.00,5.00,5.00}",
		`SELECT array_agg(p) OVER () FROM goods WHERE id = 1 LIMIT 1`:                                      "{5.00,5.00,5.00,5.00}",
		`SELECT ARRAY[p], kind(p), kind(max(p)) FROM goods GROUP BY p ORDER BY p LIMIT 1`:                  "{5.00}|price|numeric",
		`SELECT DISTINCT pg_typeof(p) FROM (SELECT DISTINCT p FROM goods) t`:                               "price",
		`SELECT DISTINCT kind(p), p FROM generate_series(0, 0) n LEFT JOIN goods ON id = n`:                "price|NULL",
		`SELECT c + c FROM goods GROUP BY c`:                                                               "42 42",
		`SELECT DISTINCT kind(p) FROM goods JOIN (SELECT 5.0 AS p FROM orders) o USING (p)`:                "numeric",
		`SELECT DISTINCT kind((SELECT mode() WITHIN GROUP (ORDER BY p) FROM all_cells.goods)) FROM orders`: "price",
	})
	onEach(t, `ALTER DOMAIN price ADD CHECK (VALUE > 5) NOT VALID`)
	assert.Equal(t, "5.00", c.Row(`SELECT p FROM goods ORDER BY 1 LIMIT 1`), "a statement that cannot see the domain does not check it")
}

func TestAVolatileWithQueryRunsOnce(t *testing.T) {
	onEach(t, `CREATE VIEW dice AS SELECT id, random() AS r FROM orders`)
	const x, s = `WITH x AS (SELECT id, random() AS r FROM orders) `, `WITH s AS (SELECT random() AS r) `
	for _, joins := range []string{"cell", "grid"} {
		answers(t, port(t, "SET narugn.joins = "+joins), map[string]string{
			x + `SELECT count(*) FROM x a JOIN x b USING (id, r)`:                                                                     "12",
			x + `SELECT count(*) FROM x WHERE r IN (SELECT r FROM x)`:                                                                 "12",
			x + `SELECT count(*) FROM x a WHERE EXISTS (SELECT FROM x WHERE r = a.r) AND r <= (SELECT max(r) FROM x WHERE id = a.id)`: "12",
			x + `SELECT count(*) FROM ((SELECT a.r FROM x a WHERE EXISTS (SELECT FROM x WHERE r = a.r)) INTERSECT SELECT r FROM x) t`: "12",
			x + `SELECT count(DISTINCT (SELECT max(r) FROM x WHERE id = 7 AND n > 0)) FROM generate_series(1, 5) n`:                   "1",
			x + `, y AS (SELECT r FROM x) SELECT count(*) FROM (TABLE y EXCEPT SELECT r FROM x) t`:                                    "0",
			s + `SELECT count(*) FROM orders WHERE (SELECT r FROM s) = (SELECT r FROM s)`:                                             "12",
			s + `SELECT count(DISTINCT r) FROM orders, s`:                                                                             "1",
			`WITH s AS (SELECT total FROM orders TABLESAMPLE bernoulli (50)) SELECT count(*) FROM (TABLE s EXCEPT TABLE s) t`:         "0",
			`WITH u AS (SELECT gen_random_uuid() FROM orders) SELECT count(*) FROM (TABLE u UNION TABLE u) t`:                         "12",
			`WITH d AS (TABLE dice) SELECT count(*) FROM d a JOIN d b USING (r)`:                                                      "12",
			`SELECT count(*) FROM (SELECT random() FROM orders UNION SELECT random() FROM orders) t`:                                  "24",
		})
	}
	answers(t, port(t), map[string]string{
		x + `SELECT count(*) FROM (SELECT a.r + b.r FROM x a JOIN x b USING (id) EXCEPT SELECT 2 * r FROM x) t`:         "0",
		x + `SELECT count(*) FROM (SELECT (SELECT r FROM x WHERE id = o.id) FROM orders o INTERSECT SELECT r FROM x) t`: "12",
	})
	assert.Equal(t, "3", port(t, "SET narugn.target = '2,1'").Row(x+`SELECT count(_db) FROM x a JOIN x b USING (r)`))
	port(t).Fails("0A000", `SELECT sum((WITH r AS (SELECT id + random() AS n) SELECT a.n - b.n FROM r a, r b)) FROM orders`)
}

func TestViewsThatCombineRowsAreRefusedAcrossCells(t *testing.T) {
	onEach(t, `CREATE VIEW large AS SELECT id, total * 2 AS twice FROM orders WHERE id > 8; CREATE VIEW larger AS SELECT * FROM large WHERE twice > 300;
		CREATE VIEW totals AS SELECT customer_id, sum(total) FROM orders GROUP BY 1; CREATE VIEW over_totals AS TABLE totals;
		CREATE VIEW joined AS SELECT name FROM orders, customers; CREATE VIEW first AS TABLE orders LIMIT 1; CREATE VIEW ids AS SELECT DISTINCT id FROM orders;
		CREATE VIEW ranked AS SELECT rank() OVER () FROM orders; CREATE VIEW known AS SELECT id FROM orders WHERE EXISTS (TABLE customers);
		CREATE MATERIALIZED VIEW stored AS TABLE totals`)
	c, sharded := port(t), port(t, "SET narugn.joins = 'grid'")
	answers(t, sharded, map[string]string{`SELECT count(*) FROM large a, larger b`: "8", `SELECT count(*) FROM stored`: "8"})
	for _, view := range strings.Fields("totals over_totals joined first ids ranked known") {
		assert.Contains(t, sharded.Fails("0A000", "TABLE "+view).Hint, "Write the view's query out", view)
	}
	c.Fails("0A000", `TABLE all_cells.totals`)
	assert.Len(t, c.Rows(`TABLE totals`), 8)
	assert.Len(t, sharded.Rows(`TABLE large`), 4)
	const limited = `CREATE OR REPLACE VIEW large AS SELECT id, total * 2 AS twice FROM orders LIMIT 1`
	shared(t).Cell(2, 1).Exec(t, limited)
	assert.Contains(t, sharded.Fails("42804", `TABLE large`).Message, "(2,1)")
	onEach(t, limited)
	sharded.Fails("0A000", `TABLE large`)
}

func TestDifferencesThatNoResultShowsAreNamed(t *testing.T) {
	const tables = `CREATE TABLE boxed (v spot); INSERT INTO boxed (v.a, v.b) VALUES (1, 2); INSERT INTO swapped (a, b) VALUES (1, 2);`
	onEach(t, `CREATE TYPE spot AS (a int, b int); CREATE TABLE swapped (a int, b int); CREATE TABLE wider AS SELECT 1 AS a;`+tables)
	shared(t).Cell(2, 1).Exec(t, `DROP TABLE boxed, swapped; DROP TYPE spot; CREATE TYPE spot AS (b int, a int); CREATE TABLE swapped (b int, a int);
		ALTER TABLE wider ADD b int, ADD _db text DEFAULT 'mine';`+tables)
	c := port(t)
	for _, sql := range []string{
		`SELECT v FROM boxed`, `TABLE boxed`, `SELECT v::text FROM (TABLE boxed) t`, `SELECT to_json(b) FROM boxed b`,
		`SELECT s FROM swapped s`, `SELECT max(s::text) FROM swapped s`, `SELECT ROW(s.*)::text FROM swapped s`,
		`SELECT sum(p) FROM swapped x(p, q)`, `SELECT p FROM (TABLE swapped) x(p, q)`, `SELECT 1 FROM orders WHERE (1, 2) IN (TABLE swapped)`,
		`SELECT count(*) FROM wider NATURAL JOIN swapped`, `SELECT count(*) FROM (SELECT DISTINCT * FROM wider) t`,
		`SELECT count(*) FROM wider WHERE _db = 'mine'`, `SELECT _db FROM wider`,
	} {
		assert.Contains(t, c.Fails("42804", sql).Message, "(2,1)", sql)
	}
	answers(t, c, map[string]string{
		`SELECT sum((v).a) FROM boxed`:                              "4",
		`SELECT sum(a) FROM (TABLE wider) w JOIN swapped USING (a)`: "4",
		`SELECT count(DISTINCT _cell) FROM wider`:                   "4",
	})
}

func TestAFunctionWrittenAsAColumnGetsAHint(t *testing.T) {
	c := port(t)
	assert.Regexp(t, `row_to_json"?\("?c"?\)`, c.Fails("0A000", `SELECT c.row_to_json FROM customers c`).Hint)
	c.Fails("42703", `SELECT c.nothing FROM customers c`)
}

func TestRowsOfNoTableAreNotCopiedForEachCell(t *testing.T) {
	const mixed = `(SELECT id FROM customers UNION ALL VALUES (3), (99)) u `
	c := port(t)
	answers(t, c, map[string]string{
		`SELECT count(*) FROM ` + mixed + `JOIN orders ON customer_id = u.id`:                                "20",
		`SELECT count(*) FROM ` + mixed + `LEFT JOIN orders ON customer_id = u.id`:                           "21",
		`SELECT count(*) FROM ` + mixed + `WHERE (SELECT count(*) FROM orders WHERE customer_id = u.id) = 2`: "4",
		`SELECT count(*) FROM ` + mixed + `WHERE (SELECT count(*) FROM orders WHERE customer_id = u.id) = 8`: "1",
	})
	const unmatched = `SELECT count(*) FROM (SELECT id FROM %scustomers UNION SELECT 99 %s) u LEFT JOIN orders ON customer_id = u.id`
	assert.Regexp(t, `all_cells.customers.*here\(\)`, c.Fails("0A000", fmt.Sprintf(unmatched, "", "")).Hint)
	answers(t, c, map[string]string{fmt.Sprintf(unmatched, "all_cells.", ""): "13", fmt.Sprintf(unmatched, "", "FROM here()"): "16"})
}

func TestAVolatileSubqueryOfNoTableRunsOnce(t *testing.T) {
	answers(t, port(t), map[string]string{
		`SELECT count(DISTINCT (SELECT random())) FROM orders`:                           "1",
		`SELECT count(DISTINCT r) FROM orders, (SELECT random() AS r) s`:                 "1",
		`SELECT count(DISTINCT r) FROM orders, random() r`:                               "1",
		`SELECT count(DISTINCT r) FROM orders, (VALUES (random()), (random())) v(r)`:     "2",
		`SELECT count(*) FROM orders WHERE (SELECT random()) = (SELECT random())`:        "0",
		`SELECT count(DISTINCT r) FROM orders, LATERAL (SELECT id + random() AS r) each`: "12",
	})
}

func TestConditionsGuardWhatTheyGuardInOneDatabase(t *testing.T) {
	answers(t, port(t), map[string]string{
		`SELECT sum(1 / (id - 7)) FROM orders GROUP BY id HAVING id <> 7 ORDER BY 1`:                                                "0 4",
		`SELECT n FROM (SELECT id, sum(1 / (id - 7)) AS n FROM orders GROUP BY id) t WHERE id = 8`:                                  "4",
		`SELECT count(*) FROM (SELECT id FROM orders WHERE abs(abs(id)) <> 7 OFFSET 0) t WHERE 2 / (id - 7) > 0`:                    "8",
		`WITH t AS MATERIALIZED (SELECT id FROM orders WHERE abs(abs(abs(id))) <> 7) SELECT count(*) FROM t WHERE 2 / (id - 7) > 0`: "8",
	})
	plan := port(t).Rows(`EXPLAIN SELECT n, count(id) FROM generate_series(6, 7) n LEFT JOIN orders ON id = n WHERE _db = 'narugn_cell_2_1' GROUP BY n`)
	assert.Contains(t, strings.Join(plan, "\n"), "on 1 of 4 cells")
}

func TestWhatAGatheredValueStillKnows(t *testing.T) {
	c := port(t)
	answers(t, c, map[string]string{
		`SELECT count(*) FROM (SELECT _db::text, customer_id FROM orders GROUP BY 1, 2) t WHERE (SELECT count(*) FROM customers WHERE id = customer_id) = 1`: "8",
		`SELECT max(name COLLATE "C") > max(name), left(max(name COLLATE "C"), 3) FROM customers`:                                                            "t|ann",
		`SELECT left(greatest(min(name COLLATE "C"), min(name)), 3) FROM customers`:                                                                          "ann",
		`SELECT (SELECT sum(v) FROM unnest(array_agg(o.id)) v) FROM orders o`:                                                                                "96",
		`SELECT tableoid::regclass::text, count(*) FROM orders GROUP BY 1`:                                                                                   "orders|12",
	})
	for _, sql := range []string{`SELECT max(tableoid)::regclass FROM orders`, `SELECT pg_relation_size(tableoid) FROM orders GROUP BY tableoid`} {
		assert.Contains(t, c.Fails("0A000", sql).Hint, "add _db to GROUP BY", sql)
	}
}

func TestTheCellThatCombinesIsNamedIfItDiffers(t *testing.T) {
	onEach(t, `CREATE TYPE grade AS ENUM ('low', 'high'); CREATE TABLE graded AS SELECT unnest(enum_range(NULL::grade)) AS g`)
	home(t).Exec(t, `ALTER TYPE grade RENAME VALUE 'low' TO 'least'`)
	assert.Regexp(t, `^cell \(1,1\).* differ from those of cell \(2,`, port(t).Fails("42804", `SELECT min(g) FROM graded WHERE _cell LIKE '(2%'`).Message)
}

func TestAUnionKeepsTheCellsOfTheRowsThatHaveOne(t *testing.T) {
	const own = `(SELECT id FROM customers UNION ALL SELECT id FROM all_cells.customers WHERE false) u `
	const both = `(SELECT id FROM customers WHERE id = 3 UNION ALL SELECT id FROM all_cells.customers WHERE id = 4) u `
	answers(t, port(t), map[string]string{
		`SELECT count(DISTINCT u._db) FROM ` + both + `WHERE id = 4`:                                                             "4",
		`WITH w AS (SELECT * FROM ` + both + `) SELECT count(*) FROM w JOIN orders ON customer_id = w.id WHERE EXISTS (TABLE w)`: "24",
		`WITH RECURSIVE r(id, n) AS (SELECT id, 0 FROM all_cells.customers WHERE id = 4
			UNION ALL SELECT o.id, 1 FROM r JOIN orders o ON customer_id = r.id) SELECT count(*) FROM r`: "20",
		`SELECT count(*) FROM ` + own + `JOIN orders ON customer_id = u.id`:                                  "12",
		`SELECT count(*) FROM ` + both + `JOIN orders ON customer_id = u.id`:                                 "24",
		`SELECT count(*) FROM ` + both + `WHERE (SELECT count(*) FROM orders WHERE customer_id = u.id) = 2`:  "4",
		`SELECT count(*) FROM ` + both + `WHERE (SELECT count(*) FROM orders WHERE customer_id = u.id) = 4`:  "4",
		`SELECT DISTINCT (SELECT count(*) FROM ` + both + `WHERE u.id = customer_id) FROM orders ORDER BY 1`: "1 4",
	})
}

func TestASubqueryBesideATableFindsUnmatchedRowsInEachCell(t *testing.T) {
	// Only cell (1,1) has an order of 77, so the other three keep the constant unmatched.
	answers(t, port(t), map[string]string{
		`SELECT count(*), count(u.id) FROM customers c JOIN (SELECT o.id, k.id AS customer FROM (VALUES (77)) v(n)
			LEFT JOIN orders o ON total = n JOIN customers k ON k.id = 3) u ON customer = c.id`: "4|1",
	})
}
