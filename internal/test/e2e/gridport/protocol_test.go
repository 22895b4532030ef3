package gridport_test

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var ownStatements = rapid.SampledFrom([]string{
	"", "SELECT generate_series(1, 3)", "SELECT 1 / (2 - generate_series(1, 3))", "SELEC",
	"BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "COMMIT AND CHAIN", "SAVEPOINT a", "ROLLBACK TO a", "RELEASE a",
	"SET DateStyle = German", "SET LOCAL DateStyle = SQL", "RESET DateStyle", "SHOW DateStyle",
	"SELECT set_config('DateStyle', 'Postgres', true)", "SELECT date '2024-03-04'",
})

// round draws messages that end with the server's saying that it is ready.
func round(t *rapid.T) []pgproto3.FrontendMessage {
	if rapid.Bool().Draw(t, "simple") {
		return []pgproto3.FrontendMessage{&pgproto3.Query{String: ownStatements.Draw(t, "sql")}}
	}
	var messages []pgproto3.FrontendMessage
	for range rapid.IntRange(0, 3).Draw(t, "statements") {
		name := rapid.SampledFrom([]string{"", "", "x", "y"}).Draw(t, "name")
		sql := ownStatements.Draw(t, "sql")
		if rapid.Bool().Draw(t, "close first") {
			messages = append(messages, &pgproto3.Close{ObjectType: 'S', Name: name})
		}
		messages = append(messages, &pgproto3.Parse{Name: name, Query: sql})
		if rapid.Bool().Draw(t, "describe") {
			messages = append(messages, &pgproto3.Describe{ObjectType: 'S', Name: name})
		}
		messages = append(messages, &pgproto3.Bind{PreparedStatement: name, ResultFormatCodes: []int16{rapid.Int16Range(0, 1).Draw(t, "format")}})
		if rapid.Bool().Draw(t, "describe portal") {
			messages = append(messages, &pgproto3.Describe{ObjectType: 'P'})
		}
		messages = append(messages, &pgproto3.Execute{})
	}
	if rapid.Bool().Draw(t, "portions") {
		if rapid.Bool().Draw(t, "open") {
			messages = append(messages, &pgproto3.Parse{Query: "SELECT generate_series(1, 4)"}, &pgproto3.Bind{DestinationPortal: "p"})
		}
		messages = append(messages, &pgproto3.Execute{Portal: "p", MaxRows: rapid.Uint32Range(0, 3).Draw(t, "rows")})
	}
	return append(messages, &pgproto3.Sync{})
}

// transcript sends a round, and returns the answers in a form that two servers can agree on.
func transcript(t *rapid.T, conn *pgconn.PgConn, messages []pgproto3.FrontendMessage) (said []string) {
	for _, message := range messages {
		conn.Frontend().Send(message)
	}
	require.NoError(t, conn.Frontend().Flush())
	var rows []string
	for {
		message, err := conn.ReceiveMessage(t.Context())
		require.NoError(t, err)
		switch m := message.(type) {
		case *pgproto3.DataRow:
			rows = append(rows, fmt.Sprintf("%q", m.Values))
			continue
		case *pgproto3.ErrorResponse:
			said = append(said, "error "+m.Code) // How many rows came first does not matter.
		case *pgproto3.NoticeResponse:
			// PostgreSQL's versions differ on whether a pipeline counts as a transaction block.
			if _, simple := messages[0].(*pgproto3.Query); simple || m.Code != "25P01" {
				said = append(said, "notice "+m.Code)
			}
		case *pgproto3.ParameterStatus:
		case *pgproto3.ReadyForQuery:
			return append(said, string(m.TxStatus), conn.ParameterStatus("DateStyle"))
		default:
			text, err := json.Marshal(m)
			require.NoError(t, err)
			said = append(append(said, rows...), string(text))
		}
		rows = nil
	}
}

func TestOwnStatementsAreAnsweredAsPostgreSQLAnswers(t *testing.T) {
	port, database := admin(t).PgConn(), home(t).Connect(t).PgConn()
	rapid.Check(t, func(t *rapid.T) {
		for _, conn := range []*pgconn.PgConn{port, database} {
			require.NoError(t, conn.Exec(t.Context(), "ROLLBACK").Close())
			require.NoError(t, conn.Exec(t.Context(), "DISCARD ALL").Close())
		}
		for range rapid.IntRange(1, 8).Draw(t, "rounds") {
			messages := round(t)
			require.Equal(t, transcript(t, database, messages), transcript(t, port, messages))
		}
	})
}

// FuzzSession sends any bytes after a login. The session may end, but its process must not suffer.
func FuzzSession(f *testing.F) {
	var seed []byte
	for _, message := range []pgproto3.FrontendMessage{
		&pgproto3.Query{String: "BEGIN; DECLARE k CURSOR FOR TABLE one; COPY one TO STDOUT (FORMAT csv)"},
		&pgproto3.Parse{Name: "s", Query: "SELECT $1::mood, $2::int FROM one", ParameterOIDs: []uint32{0, 23, 25}},
		&pgproto3.Bind{PreparedStatement: "s", ParameterFormatCodes: []int16{1}, Parameters: [][]byte{[]byte("sad"), nil, {}}, ResultFormatCodes: []int16{1, 0}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{Portal: "k", MaxRows: 1}, &pgproto3.Sync{},
		&pgproto3.FunctionCall{Function: 1}, &pgproto3.CopyDone{}, &pgproto3.PasswordMessage{},
	} {
		var err error
		seed, err = message.Encode(seed)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		socket := reader(t).PgConn().Conn()
		goodbye, err := (&pgproto3.Terminate{}).Encode(slices.Clone(input))
		require.NoError(t, err)
		_, _ = socket.Write(goodbye) // The port may already have hung up.
		// Input that ends inside a message leaves the port waiting for the rest.
		require.NoError(t, socket.SetReadDeadline(time.Now().Add(time.Second)))
		_, _ = io.Copy(io.Discard, socket)
		require.NotContains(t, home(t).Log(t), "panic")
		require.Equal(t, onEach("1"), sorted(t, reader(t), "TABLE one"))
	})
}
