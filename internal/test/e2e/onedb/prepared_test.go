package onedb_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// byName reads a row as a driver does that has prepared its statement, and trusts the names that it was told then.
func byName(t *testing.T, c *testgrid.Caller, sql string, params ...string) (map[string]string, error) {
	told, err := c.Conn.Prepare(t.Context(), sql, sql)
	require.NoError(t, err, sql)
	var values [][]byte
	for _, param := range params {
		values = append(values, []byte(param))
	}
	result := c.Conn.PgConn().ExecPrepared(t.Context(), told.Name, values, nil, nil).Read()
	if result.Err != nil {
		require.NoError(t, c.Conn.Deallocate(t.Context(), sql))
		return nil, result.Err
	}
	row := map[string]string{}
	for i, field := range told.Fields {
		row[field.Name] = string(result.Rows[0][i])
	}
	return row, nil
}

func TestAValueNeverComesUnderAnotherColumnsName(t *testing.T) {
	onEach(t, `CREATE TABLE pay AS SELECT 100 AS gross, 80 AS net`)
	const reorder = `ALTER TABLE pay DROP gross, ADD gross int DEFAULT 100`
	shared(t).Cell(2, 2).Exec(t, reorder)
	c := port(t, "SET narugn.writes = on")
	right := func(sql string, params ...string) {
		t.Helper()
		row, err := byName(t, c, sql, params...)
		require.NoError(t, err, sql)
		assert.Equal(t, map[string]string{"gross": "100", "net": "80"}, row, sql)
	}
	stale := func(sql string, params ...string) {
		t.Helper()
		_, err := byName(t, c, sql, params...)
		assert.Equal(t, "cached plan must not change result type", testgrid.PgError(t, err).Message, sql)
	}
	for range 2 { // The second has its plan kept.
		right(`SELECT * FROM pay WHERE _cell = '(2,2)'`)
		right(`SELECT * FROM pay WHERE _cell = '(2,2)' AND net = $1`, "80")
		right(`SELECT * FROM pay WHERE _cell = $1`, "(2,2)")
		right(`SELECT * FROM pay WHERE _cell = '(2,2)' FOR UPDATE`)
		right(`UPDATE pay SET net = $1 WHERE _cell = '(2,2)' RETURNING *`, "80")
		right(`UPDATE pay SET net = net WHERE _cell = $1 RETURNING gross, net`, "(2,2)")
	}
	stale(`UPDATE pay SET net = 0 WHERE _cell = $1 RETURNING *`, "(2,2)")

	c.Exec(`SET narugn.target = '1,1'`)
	right(`TABLE pay`)
	c.Exec(`SET narugn.target = '2,2'`)
	stale(`TABLE pay`)
	right(`TABLE pay`)

	c.Exec(`SET narugn.target = '1,1..1,2'`)
	right(`SELECT * FROM pay`)
	onEach(t, reorder)
	stale(`SELECT * FROM pay`)
	right(`SELECT * FROM pay`)
}

func TestAParameterOfOnesOwnTypeOnOneOtherCell(t *testing.T) {
	c := port(t, "SET narugn.target = '2,2'")
	types, err := c.Conn.LoadTypes(t.Context(), []string{"mood", "_mood"})
	require.NoError(t, err)
	c.Conn.TypeMap().RegisterTypes(types)
	var feelings []string
	require.NoError(t, c.Conn.QueryRow(t.Context(), `SELECT array_agg(feeling) FROM orders WHERE feeling = $1`,
		pgx.QueryResultFormats{pgtype.BinaryFormatCode}, "glad").Scan(&feelings))
	assert.Equal(t, []string{"glad"}, feelings)
}

// A driver asks for a format for each column that it was told of. JDBC prepares again unseen, but only after this very error.
func TestAPreparedStatementIsStaleOnceItsTableGainsAColumn(t *testing.T) {
	c := port(t, "SET narugn.writes = on")
	run := func(name string) error {
		return c.Conn.PgConn().ExecPrepared(t.Context(), name, nil, nil, []int16{pgtype.BinaryFormatCode, pgtype.TextFormatCode}).Read().Err
	}
	for _, target := range []string{"1,1", "2,2", "1,1..2,2"} {
		for _, sql := range []string{
			`SELECT * FROM grown`, `SELECT * FROM grown ORDER BY id`, `UPDATE grown SET id = id RETURNING *`, `SELECT * FROM grown FOR UPDATE`,
			`SELECT (NULL::grown).*`,
		} {
			onEach(t, `DROP TABLE IF EXISTS grown; CREATE TABLE grown AS SELECT 1 AS id, 'a' AS name`)
			c.Exec(`SET narugn.target = '` + target + `'`)
			told, err := c.Conn.Prepare(t.Context(), sql, sql)
			require.NoError(t, err)
			require.NoError(t, run(told.Name), sql)
			onEach(t, `ALTER TABLE grown ADD more int`)
			stale := testgrid.PgError(t, run(told.Name))
			assert.Equal(t, "0A000 RevalidateCachedQuery", stale.Code+" "+stale.Routine, "%s on %s: %s", sql, target, stale.Message)
			require.NoError(t, c.Conn.Deallocate(t.Context(), sql))
		}
	}

	onEach(t, `ALTER TABLE grown DROP more`)
	told, err := c.Conn.Prepare(t.Context(), "all", `SELECT * FROM grown`)
	require.NoError(t, err)
	require.NoError(t, run(told.Name))
	shared(t).Cell(2, 2).Exec(t, `ALTER TABLE grown ADD more int`)
	differs := testgrid.PgError(t, run(told.Name))
	assert.Equal(t, "42804", differs.Code)
	assert.Contains(t, differs.Message, "cell (2,2)")

	for _, sql := range []string{`SELECT * FROM grown`, `SELECT * FROM grown ORDER BY id`, `SELECT DISTINCT * FROM grown`} {
		assert.Contains(t, c.Fails("42804", sql).Message, "(2,2)", sql)
	}

	misfit := c.Conn.PgConn().ExecParams(t.Context(), `SELECT 1, 2, 3`, nil, nil, nil, []int16{pgtype.TextFormatCode, pgtype.TextFormatCode}).Read().Err
	assert.Equal(t, "08P01", testgrid.PgError(t, misfit).Code, "the client's own mistake")
}
