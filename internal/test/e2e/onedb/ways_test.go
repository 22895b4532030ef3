package onedb_test

import (
	"crypto/tls"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestInSQLAndOnTheCommandLine(t *testing.T) {
	c := home(t).Caller(t)
	const top = `SELECT feeling, sum(total) AS c FROM orders WHERE id > $1 GROUP BY 1 ORDER BY 2 DESC`
	assert.Equal(t, []string{"glad|594.00", "fine|528.00"}, c.Rows(`SELECT * FROM grid_query($1, params => '{7}') AS t(feeling mood, c numeric)`, top))
	assert.Equal(t, `{"c": 387.00, "feeling": "glad"}`, c.Row(`SELECT data FROM grid_query_json($1, '2,1..2,2', '{8}')`, top))
	assert.Equal(t, "2", c.Row(`SELECT count(*) FROM last_call() WHERE outcome = 'ok'`))
	assert.Equal(t, "1", c.Row(`SELECT * FROM grid_query(' SELECT 1; ') AS t(n int)`))
	assert.Contains(t, c.Fails("42804", `SELECT * FROM grid_query('SELECT count(*) FROM orders') AS t(c cds, n bigint)`).Hint, "grid_query_json")
	c.Fails("25006", `SELECT * FROM grid_query_json('DELETE FROM orders RETURNING id')`)
	c.Exec(`SET narugn.joins = 'grid'; SET DateStyle = German`)
	assert.Equal(t, "48|10.03.2024", c.Row(`SELECT * FROM grid_query('SELECT count(*), max(day) FROM orders JOIN customers c ON c.id = customer_id') AS t(n int, day date)`))

	assert.Equal(t, "6", c.Row(`SELECT count(*) FROM grid_query_json('SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders)')`))

	assert.Equal(t, "feeling,c\nglad,594.00\nfine,528.00\n", home(t).Narugn(t, "query", "--grid", "--format", "csv", "-p", "7", top).OK(t))
}

func TestReadsInsideAChangeSeeIt(t *testing.T) {
	const script = `CREATE TYPE fresh AS ENUM ('z', 'a'); ALTER TABLE customers ADD state fresh DEFAULT 'z'; UPDATE customers SET state = 'a' WHERE id = 4`
	const first = `SELECT * FROM customers ORDER BY name DESC LIMIT 1`
	p := port(t, "SET narugn.writes = on; SET narugn.target = 'db=*'")
	assert.Equal(t, "4|Bob of (2,2)", p.Row(first))
	p.Exec("BEGIN;" + script)
	assert.Equal(t, "4|Bob of (2,2)|a", p.Row(first))
	assert.Equal(t, "1", p.Row(`SELECT count(*) FROM pg_type WHERE typname = 'fresh'`))
	p.Exec("ROLLBACK")
	assert.Equal(t, "4|Bob of (2,2)", p.Row(first))

	c := home(t).Caller(t, "BEGIN", `SELECT exec($$UPDATE orders SET total = 0$$, '2,1..2,2')`)
	assert.Equal(t, `{"sum": 552.00}`, c.Row(`SELECT data FROM grid_query_json('SELECT sum(total) FROM orders')`))
	c.Exec("ROLLBACK")
}

func TestWritesKeepToTheRules(t *testing.T) {
	c := port(t, "SET narugn.writes = on")
	for code, list := range map[string][]string{
		"55000": {`UPDATE orders SET total = 0 WHERE id = 7`, `DELETE FROM orders WHERE _db = 'none' OR id = 7`, `UPDATE customers SET name = _db`},
		"0A000": {
			`DELETE FROM orders WHERE _db <> '' AND total > (SELECT avg(total) FROM orders)`,
			`DELETE FROM orders WHERE _db <> '' AND id IN (SELECT id FROM all_cells.customers)`,
			`INSERT INTO customers SELECT max(id) + 1, _db FROM customers WHERE _db <> '' GROUP BY _db LIMIT 1`,
		},
	} {
		for _, sql := range list {
			c.Fails(code, sql)
		}
	}
	c.Exec("BEGIN")
	assert.Equal(t, "narugn_cell_2_1|sad", c.Row(`UPDATE orders SET total = 0 WHERE _db = $1 AND feeling = $2 RETURNING _db, feeling`, "narugn_cell_2_1", "sad"))
	assert.Empty(t, c.Rows(`DELETE FROM orders WHERE _db = 'none' RETURNING id`))
	assert.Len(t, c.Rows(`INSERT INTO customers SELECT max(id) + 1, _db FROM customers WHERE _cell LIKE '(1,%' GROUP BY _db RETURNING id`), 2)
	times := c.Rows(`UPDATE customers SET name = now() WHERE _server = 'main' AND id = 3 RETURNING name`)
	assert.Equal(t, strings.Repeat(times[0], 4), strings.Join(times, ""))
	assert.Equal(t, "1437.00", c.Row(`SELECT sum(total) FROM orders`))
	c.Exec("SET narugn.joins = 'grid'; SET narugn.target = 'db=*'")
	c.Fails("0A000", `UPDATE orders SET total = 0`)
}

func TestUserDefinedTypesAreRealInBinary(t *testing.T) {
	conn := port(t).Conn
	types, err := conn.LoadTypes(t.Context(), []string{"mood", "_mood", "pair", "_pair"})
	require.NoError(t, err)
	conn.TypeMap().RegisterTypes(types)
	type pair struct {
		N       int32
		Feeling string
	}
	for _, tail := range []string{"", " ORDER BY total"} {
		var (
			feeling string
			list    []string
			pairs   []pair
			record  any
		)
		rows, _ := conn.Query(t.Context(), `SELECT feeling, ARRAY[feeling], ARRAY[(id, feeling)::pair], ROW(id, feeling) FROM orders WHERE (id, feeling)::pair = ANY ($1::pair[])`+tail,
			pgx.QueryResultFormats{pgx.BinaryFormatCode}, []pair{{9, "glad"}})
		tag, err := pgx.ForEachRow(rows, []any{&feeling, &list, &pairs, &record}, func() error {
			assert.Equal(t, []any{"glad", []string{"glad"}, []pair{{9, "glad"}}, []any{int32(9), "glad"}}, []any{feeling, list, pairs, record})
			return nil
		})
		require.NoError(t, err, testgrid.Explain(err))
		assert.EqualValues(t, 4, tag.RowsAffected())
	}
	var list []string
	_, err = conn.Exec(t.Context(), "SET narugn.target = '2,1..2,2'")
	require.NoError(t, err)
	require.NoError(t, conn.QueryRow(t.Context(), `SELECT ARRAY[feeling] FROM orders WHERE id = 8`).Scan(&list))
	assert.Equal(t, []string{"fine"}, list, "the login cell need not be in the target")
}

func TestOtherWaysToConnect(t *testing.T) {
	address, err := url.Parse(home(t).GridURL())
	require.NoError(t, err)
	for _, options := range []string{"sslmode=require&sslnegotiation=direct", "replication=false"} {
		assert.Equal(t, []string{"12"}, testgrid.Rows(t, testgrid.Connect(t, address.String()+"?"+options), "SELECT count(*) FROM orders"), options)
	}
	// Without ALPN, another protocol's client could be led to the port.
	conn, err := tls.Dial("tcp", address.Host, &tls.Config{InsecureSkipVerify: true})
	require.NoError(t, err)
	defer conn.Close()
	reply := make([]byte, 200)
	n, _ := conn.Read(reply)
	assert.Contains(t, string(reply[:n]), "ALPN")
}

func TestASessionOutlivesItsPassword(t *testing.T) {
	home(t).Exec(t, `CREATE ROLE fickle LOGIN PASSWORD 'old' IN ROLE narugn_user; ALTER ROLE fickle SET TimeZone = 'Asia/Tokyo'`)
	c := (&testgrid.Database{URL: home(t).GridURL()}).As(t, "fickle", "old").Caller(t)
	home(t).Exec(t, `ALTER ROLE fickle PASSWORD 'new'`)
	home(t).Exec(t, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = 'fickle'`)
	c.Exec(`SET narugn.target = '2,1..2,2'`)
	assert.Equal(t, "fickle|Asia/Tokyo", c.Row(`SELECT current_user, current_setting('TimeZone')`))
	assert.Equal(t, "6", c.Row(`SELECT count(*) FROM orders`))
	c.Fails("0A000", `SET ROLE narugn_user`)
}

func TestFewerConnectionsThanCellsAndCellsThatAreDown(t *testing.T) {
	g := testgrid.New(t, 3, 2, testgrid.Packed(), testgrid.OwnServer(3, 2), testgrid.Flags("--pool", "1", "--max-connections", "5", "--dead-after", "2s"))
	for _, cell := range g.Cells {
		cell.Exec(t, `CREATE TABLE numbers AS SELECT generate_series(1, 2000) AS n`)
	}
	login := &testgrid.Database{URL: g.Cell(1, 1).GridURL()}
	const twoSteps = `SELECT (SELECT count(*) FROM numbers), percentile_disc(0.5) WITHIN GROUP (ORDER BY n) FROM numbers`
	var callers errgroup.Group
	for range 6 {
		c := login.Caller(t)
		callers.Go(func() error {
			rows, err := testgrid.TryRows(t.Context(), c.Conn, twoSteps)
			assert.Equal(t, []string{"12000|1000"}, rows)
			return err
		})
	}
	require.NoError(t, callers.Wait())

	c := login.Caller(t, "SET narugn.writes = on; BEGIN", `DELETE FROM numbers WHERE n > 1000 AND _cell = '(1,1)'`)
	assert.Equal(t, "11000|917", c.Row(twoSteps), "the change has the login cell's only connection")
	c.Exec("ROLLBACK")

	g.Cell(3, 2).Kill(t)
	assert.Equal(t, "2000", c.Row(`SELECT count(*) FROM numbers WHERE _db = 'narugn_cell_2_1'`))
	assert.Contains(t, c.Fails("08001", twoSteps).Message, "(3,2)")
	c.Exec("SET narugn.partial = on")
	assert.Equal(t, "10000|1000", c.Row(twoSteps))
	require.Len(t, c.Notices, 1)
	assert.Contains(t, c.Notices[0].Message, "(3,2)")
}
