package transactions_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func (s scene) port(setUp ...string) *testgrid.Caller {
	return (&testgrid.Database{URL: s.a.GridURL()}).Caller(s.t, setUp...)
}

func (s scene) tag(c *testgrid.Caller, sql string, args ...any) string {
	s.t.Helper()
	tag, err := c.Conn.Exec(s.t.Context(), s.sql(sql), args...)
	require.NoError(s.t, err, testgrid.Explain(err))
	return tag.String()
}

func TestThePortWritesOnlyWhenToldAndWhere(t *testing.T) {
	s := newScene(t, grids["stock"](t))
	c, update := s.port(), s.sql("UPDATE @ SET n = 1")
	for _, sql := range []string{update, s.sql("TABLE @ FOR UPDATE"), s.sql("WITH gone AS (DELETE FROM @) SELECT 1")} {
		assert.Contains(t, c.Fails("25006", sql).Hint, "narugn.writes")
	}
	c.Fails("22023", "SET narugn.writes = perhaps")
	c.Exec("SET narugn.writes = on")
	assert.Contains(t, c.Fails("55000", update).Hint, "narugn.target")
	c.Exec("SET narugn.target = '2,1..3,1'")
	c.Exec("BEGIN READ ONLY")
	c.Fails("25006", update)
	c.Exec("ROLLBACK")
	assert.Equal(t, "UPDATE 4", s.tag(c, update))
	assert.Equal(t, "0 1 1", s.values())
}

func TestThePortTakesWritesOfEveryKind(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.port(append(mayWrite, "BEGIN")...)
		assert.Equal(t, "CREATE TYPE", s.tag(c, "CREATE TYPE @_mood AS ENUM ('sad', 'glad')"))
		assert.Equal(t, "CREATE TABLE", s.tag(c, "CREATE TABLE @_new (id serial, mood @_mood, at date)"))
		assert.Equal(t, "INSERT 0 3", s.tag(c, "INSERT INTO @_new (mood) VALUES ($1)", "sad"))
		rows, _ := c.Conn.Query(t.Context(), s.sql("UPDATE @_new SET mood = $1 WHERE id = $2 RETURNING id, mood"), "glad", 1)
		type row struct {
			ID   int
			Mood string
		}
		got, err := pgx.CollectRows(rows, pgx.RowToStructByName[row])
		require.NoError(t, err)
		assert.Equal(t, []row{{1, "glad"}, {1, "glad"}, {1, "glad"}}, got)
		assert.Equal(t, "UPDATE 3", rows.CommandTag().String())
		assert.Equal(t, "SELECT 3", s.tag(c, "SELECT FROM @ WHERE id = 1 FOR UPDATE"))
		s.z.Caller(t).Fails("55P03", s.sql("SELECT FROM @ FOR UPDATE NOWAIT"))
		assert.Equal(t, "DO", s.tag(c, "DO $$ BEGIN UPDATE @ SET n = 5; END $$"))
		assert.Len(t, c.Rows(s.sql("SELECT FROM @ WHERE n = 5")), 6)
		assert.Equal(t, "0 0 0", s.values())
		c.Exec("COMMIT")
		assert.Equal(t, "5 5 5", s.values())
	})
}

func TestThePortsTransactionsEndAsPostgreSQLsDo(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c, add := s.port(mayWrite...), s.sql("UPDATE @ SET n = n + 1")
		_, err := c.Conn.Exec(t.Context(), add+"; SELECT 1 / 0")
		require.Error(t, err)
		c.Exec("BEGIN;" + add)
		c.Fails("22012", "SELECT 1 / 0")
		assert.Equal(t, "ROLLBACK", s.tag(c, "COMMIT"))
		s.port(append(mayWrite, "BEGIN", add)...).Close()

		c.Exec(s.sql("ALTER TABLE @ ADD CONSTRAINT @_once UNIQUE (id, n) DEFERRABLE INITIALLY DEFERRED, DROP CONSTRAINT @_pkey"))
		c.Exec("BEGIN;" + add + s.sql("; INSERT INTO @ TABLE @"))
		c.Fails("23505", "COMMIT")
		c.Fails("23505", s.sql("INSERT INTO @ TABLE @"))

		c.Exec("BEGIN; SET LOCAL narugn.idle_timeout = '100ms';" + add)
		s.WaitWork(t, 0, open)
		c.Fails("25P03", "COMMIT")
		assert.Equal(t, "0 0 0", s.values())

		// A cursor that is partly read shares its connections with the writes that follow.
		c.Exec("BEGIN;" + add + s.sql("; DECLARE many CURSOR WITH HOLD FOR SELECT g FROM @, generate_series(1, 20000) AS g; FETCH 10 FROM many"))
		c.Exec(add + "; SAVEPOINT s;" + add + "; ROLLBACK TO s; COMMIT")
		assert.Equal(t, "FETCH 119990", s.tag(c, "FETCH ALL FROM many"))
		assert.Equal(t, "2 2 2", s.values())
	})
}
