package onedb_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLaterWritesDoNotChangeACursor(t *testing.T) {
	onEach(t, `CREATE TABLE fleeting AS SELECT generate_series(1, 3) AS n`)
	c := port(t, "SET narugn.writes = on; SET narugn.target = 'db=*'")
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
