package gridport

import (
	"encoding/csv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/rpc"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"begin isolation level serializable, read only", "ROLLBACK TO savepoint", "set local transaction read only",
		`DECLARE "k" BINARY NO SCROLL CURSOR WITH HOLD FOR (SELECT a.b(1) OPERATOR(x.+) U&"y")`, "FETCH FORWARD +10 IN k", "DISCARD plans",
		"COPY a.b (c, d) TO STDOUT WITH (FORMAT csv, FORCE_QUOTE (c), NULL E'\\'')", "COPY (TABLE t) TO STDOUT CSV FORCE QUOTE *",
		"SET app.x = 1; SELECT set_config('a.b', '', true)", "COPY (", "DEALLOCATE",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, _ := split(text)
		for _, statement := range statements {
			command, err := parse(statement.Text, false)
			if err != nil {
				require.NotEqual(t, grid.CodeInternal, grid.AsFault(err).GetCode())
				continue
			}
			require.NotNil(t, command)
			parsed, err := planner.Parse(statement.Text)
			require.NoError(t, err)
			for name := range customNames(parsed, nil) {
				require.Contains(t, name, ".")
			}
		}
	})
}

func FuzzOptions(f *testing.F) {
	f.Add(`1,1 region=eu`)
	f.Add(`a\b`)
	f.Fuzz(func(t *testing.T, value string) {
		_, _ = parseOptions(value) // Anything may be refused, but not with a panic.
		var escaped []byte
		for _, b := range []byte(value) {
			escaped = append(escaped, '\\', b)
		}
		parsed, err := parseOptions("-c a=" + string(escaped) + "  --b-c=" + string(escaped) + " -cd=")
		require.NoError(t, err)
		require.Equal(t, map[string]string{"a": value, "b_c": value, "d": ""}, parsed)
	})
}

func FuzzCSV(f *testing.F) {
	f.Add(`say "a,b"`, "two\nlines")
	f.Add("", " ")
	f.Fuzz(func(t *testing.T, first, second string) {
		row, err := (&pgproto3.DataRow{Values: [][]byte{[]byte(first), []byte(second)}}).Encode(nil)
		require.NoError(t, err)
		format := newCopyFormat(map[string][]string{"format": {"csv"}}, []string{"a", "b"})
		message := format.appendMessages(nil, row)
		require.Len(t, message, rpc.MessageSize(message))

		record, err := csv.NewReader(strings.NewReader(string(message[rpc.HeaderBytes:]))).Read()
		require.NoError(t, err)
		asRead := strings.NewReplacer("\r\n", "\n") // Go's reader does this even inside quotes.
		assert.Equal(t, []string{asRead.Replace(first), asRead.Replace(second)}, record)
	})
}
