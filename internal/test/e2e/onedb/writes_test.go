package onedb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const everywhere = "SET narugn.writes = on; SET narugn.target = 'db=*'"

func TestAQueryThatWritesCombinesNoCellsRows(t *testing.T) {
	c := port(t, everywhere)
	const changed = `WITH u AS (UPDATE orders SET id = id WHERE id = 7 RETURNING id) `
	for _, sql := range []string{
		`SELECT id FROM orders ORDER BY total FOR UPDATE`, changed + `SELECT id, count(*) FROM u GROUP BY id`,
		changed + `SELECT DISTINCT id FROM u`, changed + `TABLE u UNION TABLE u`, changed + `SELECT * FROM (SELECT DISTINCT id FROM u) AS once`,
	} {
		c.Fails("0A000", sql)
	}
	c.Exec(`BEGIN; CREATE TABLE sums (id int, n bigint)`)
	answers(t, c, map[string]string{
		`SELECT id FROM orders WHERE _cell = '(2,1)' ORDER BY id DESC FOR UPDATE`: "9 8 7",
		changed + `TABLE u`: "7 7 7 7",
		`WITH i AS (INSERT INTO sums SELECT id, count(*) FROM orders WHERE id = 8 GROUP BY id RETURNING n) TABLE i`: "1 1 1 1",
		`WITH i AS (INSERT INTO sums VALUES (1, 2) RETURNING n) TABLE i`:                                            "2 2 2 2",
	})
	c.Exec(`ROLLBACK`)
}

func TestASubqueryAfterUsingStaysWhole(t *testing.T) {
	onEach(t, `CREATE TABLE stock AS SELECT 1 AS id, 0 AS n`)
	c := port(t, everywhere)
	const first = `MERGE INTO stock USING (SELECT id FROM stock WHERE _cell = '(1,2)') AS s ON stock.id = s.id WHEN MATCHED THEN UPDATE SET n = n + 1`
	c.Exec(first)
	c.Exec(`MERGE INTO stock USING (VALUES (1)) AS s(id) ON stock.id = s.id AND stock._cell = '(2,1)' WHEN MATCHED THEN UPDATE SET n = n + 10`)
	c.Exec(`DELETE FROM stock USING (SELECT 1 AS id) AS s WHERE stock.id = s.id AND _cell = '(2,2)'`)
	answers(t, c, map[string]string{`SELECT _cell, n FROM stock ORDER BY 1`: "(1,1)|0 (1,2)|1 (2,1)|10"})
	assert.Contains(t, home(t).Caller(t).Rows(`SELECT sql FROM changes`), first, "the record has the caller's own text")
}

func TestAQueryWithNoTableSeesItsTransactionsSchema(t *testing.T) {
	c := port(t, everywhere, "SET app.colour = 'blue'")
	c.Exec(`BEGIN; CREATE TABLE draft (n int); LOCK customers; CREATE OR REPLACE FUNCTION twice(numeric) RETURNS numeric IMMUTABLE RETURN 3 * $1`)
	answers(t, c, map[string]string{
		`SELECT to_regclass('draft')`: "draft", `SELECT 'draft'::regclass`: "draft", `SELECT twice(1)`: "3", `SELECT pg_relation_size('customers') > 0`: "t",
		`SELECT upper(current_setting('app.colour'))`: "BLUE", `SHOW lock_timeout`: "0",
		// This one runs outside the transaction, and so must not wait for its locks for ever.
		`SELECT current_setting('lock_timeout')`: "10s",
	})
	c.Exec(`ROLLBACK`)
}

func TestAnAdvisoryLockIsHeldOrRefused(t *testing.T) {
	c := port(t, everywhere)
	for _, sql := range []string{`SELECT pg_advisory_lock(7)`, `SELECT pg_try_advisory_xact_lock_shared(id) FROM orders`, `SELECT pg_notify('x', '') FROM orders`} {
		c.Fails("0A000", sql)
	}
	c.Exec(`SELECT pg_advisory_unlock_all()`) // which pools send
	c.Exec(`BEGIN; DO 'BEGIN PERFORM pg_advisory_xact_lock(7); END'`)
	assert.Equal(t, "false", home(t).Caller(t).Row(`SELECT pg_try_advisory_xact_lock(7)::text`))
	c.Exec(`ROLLBACK`)
}

func TestASchemaNeedBeOpenOnlyOnTheCellsThatAreAsked(t *testing.T) {
	home(t).Exec(t, `CREATE ROLE visitor LOGIN PASSWORD 'visitor' IN ROLE narugn_user`)
	onEach(t, `CREATE SCHEMA sales; CREATE TABLE sales.leads AS SELECT 1 AS n; GRANT SELECT ON sales.leads TO visitor; GRANT USAGE ON SCHEMA sales TO visitor`)
	home(t).Exec(t, `REVOKE USAGE ON SCHEMA sales FROM visitor`)
	c := (&testgrid.Database{URL: home(t).GridURL()}).As(t, "visitor", "visitor").Caller(t)
	c.Fails("42501", `SELECT count(*) FROM sales.leads`)
	c.Fails("42501", `SELECT count(*) FROM sales.leads WHERE _cell <> '(2,2)'`)
	assert.Equal(t, "3", c.Row(`SELECT count(*) FROM sales.leads WHERE _cell <> '(1,1)'`))
	c.Exec(`SET narugn.target = '2,1'`)
	assert.Equal(t, "1", c.Row(`SELECT count(*) FROM sales.leads`))
}
