package onedb_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaterWritesDoNotChangeACursor(t *testing.T) {
	onEach(t, `CREATE TABLE fleeting AS SELECT generate_series(1, 3) AS n`)
	c := port(t, everywhere)
	c.Exec(`BEGIN; DECLARE early CURSOR FOR SELECT n FROM fleeting WHERE n = 1; UPDATE fleeting SET n = n + 10;
		DECLARE late CURSOR FOR SELECT sum(n) FROM fleeting; DECLARE bad CURSOR FOR SELECT n / 0 FROM fleeting; TRUNCATE fleeting`)
	answers(t, c, map[string]string{`FETCH ALL early`: "1 1 1 1", `FETCH ALL late`: "144", `SELECT count(*) FROM fleeting`: "0"})
	c.Fails("22012", `FETCH bad`)
	c.Exec(`ROLLBACK; BEGIN`)

	conn := c.Conn.PgConn()
	exchange := func(messages ...pgproto3.FrontendMessage) (values []string) {
		for _, message := range append(messages, &pgproto3.Sync{}) {
			conn.Frontend().Send(message)
		}
		require.NoError(t, conn.Frontend().Flush())
		for {
			message, err := conn.ReceiveMessage(t.Context())
			require.NoError(t, err)
			switch m := message.(type) {
			case *pgproto3.DataRow:
				values = append(values, string(m.Values[0]))
			case *pgproto3.ReadyForQuery:
				return values
			}
		}
	}
	exchange(&pgproto3.Parse{Query: `SELECT count(*) FROM fleeting`}, &pgproto3.Bind{DestinationPortal: "bound"})
	c.Exec(`DELETE FROM fleeting`)
	assert.Equal(t, []string{"12"}, exchange(&pgproto3.Execute{Portal: "bound"}))
	c.Exec(`ROLLBACK`)
}

func TestAHeldCursorHasItsRowsFromTheCommit(t *testing.T) {
	onEach(t, `CREATE TABLE passing AS SELECT generate_series(1, 3) AS n`)
	c := port(t)
	c.Exec(`BEGIN; DECLARE total CURSOR WITH HOLD FOR SELECT count(*) FROM passing;
		DECLARE wide CURSOR WITH HOLD FOR SELECT repeat('x', n / 3 * 2000000) FROM passing; COMMIT`)
	c.Exec(`DECLARE typed CURSOR WITH HOLD FOR SELECT g, date '2024-03-01', NULL::int, '' FROM passing, generate_series(1, 300) g`)
	c.Fails("22012", `DECLARE bad CURSOR WITH HOLD FOR SELECT n / 0 FROM passing`)
	c.Fails("34000", `FETCH bad`)
	onEach(t, `DROP TABLE passing`)

	answers(t, c, map[string]string{`FETCH total`: "12"})
	wide, length := mustAsk(t, c.Conn.PgConn(), `FETCH ALL wide`).Rows, 0
	for _, row := range wide {
		length += len(row)
	}
	assert.Equal(t, []int{12, 8_000_000}, []int{len(wide), length})

	// The driver asks for these in binary.
	rows, _ := c.Conn.Query(t.Context(), `FETCH ALL typed`)
	sum := 0
	for rows.Next() {
		values, err := rows.Values()
		require.NoError(t, err)
		require.Equal(t, []any{time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC), nil, ""}, values[1:])
		sum += int(values[0].(int32))
	}
	require.NoError(t, rows.Err())
	assert.EqualValues(t, pgproto3.BinaryFormat, rows.FieldDescriptions()[0].Format)
	assert.Equal(t, 12*300*301/2, sum)
}

func TestAHeldCursorsErrorFailsTheCommitOnce(t *testing.T) {
	onEach(t, `CREATE TABLE tally (n int)`)
	c := port(t, everywhere)
	const begin = `BEGIN; DECLARE bad CURSOR WITH HOLD FOR SELECT id / 0 FROM orders; INSERT INTO tally VALUES (1)`
	c.Exec(begin)
	c.Fails("22012", `COMMIT`)
	assert.Equal(t, "0", c.Row(`SELECT count(*) FROM tally`))
	c.Exec(begin + `; SAVEPOINT s`)
	c.Fails("22012", `FETCH bad`)
	c.Exec(`ROLLBACK TO s; COMMIT`)
	assert.Equal(t, "4", c.Row(`SELECT count(*) FROM tally`))
}

func TestCopyOfATableIsPostgreSQLs(t *testing.T) {
	onEach(t, `CREATE TABLE events (id int, twice int GENERATED ALWAYS AS (2 * id) STORED, "The Kind" text); CREATE TABLE clicks (x int) INHERITS (events);
		INSERT INTO events (id, "The Kind") VALUES (1, 'own'); INSERT INTO clicks (id, "The Kind") VALUES (2, 'heir');
		CREATE TABLE readings (n int) PARTITION BY LIST (n); CREATE TABLE all_readings PARTITION OF readings DEFAULT; INSERT INTO readings VALUES (5)`)
	shared(t).Cell(2, 2).Exec(t, `ALTER TABLE events DROP twice, ADD twice int GENERATED ALWAYS AS (2 * id) STORED`)
	for _, joins := range []string{"cell", "grid"} {
		c := port(t, "SET narugn.joins = "+joins)
		for table, row := range map[string]string{"events": "1\town\n", "public.events (id)": "1\n", "clicks": "2\their\t\\N\n", "readings": "5\n"} {
			var file strings.Builder
			_, err := c.Conn.PgConn().CopyTo(t.Context(), &file, "COPY "+table+" TO STDOUT")
			require.NoError(t, err, table)
			assert.Equal(t, strings.Repeat(row, 4), file.String(), table)
		}
		c.Fails("42P01", `COPY nothing TO STDOUT`)
	}
}
