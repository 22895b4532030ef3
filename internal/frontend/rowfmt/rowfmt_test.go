package rowfmt_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// null stands for NULL in a test's rows.
const null = "\x00"

func render(t require.TestingT, format rowfmt.Format, columns []rowfmt.Column, rows ...[]string) string {
	var out bytes.Buffer
	w := rowfmt.NewWriter(&out, format, columns)
	for _, row := range rows {
		values := make([][]byte, len(row))
		for i, value := range row {
			if value != null {
				values[i] = []byte(value)
			}
		}
		require.NoError(t, w.Row(values))
	}
	require.NoError(t, w.Close())
	return out.String()
}

var nameAndTotal = []rowfmt.Column{{Name: "name"}, {Name: "total", Type: pgtype.Int8OID}}

func TestTableAlignsByDisplayWidth(t *testing.T) {
	assert.Equal(t, ""+
		" name | total\n"+
		"------+-------\n"+
		" 東京 |     7\n"+
		" é    |\n"+
		"(2 rows)\n",
		render(t, rowfmt.Table, nameAndTotal, []string{"東京", "7"}, []string{"é", null}))
}

func TestTableSpellsOutControlCharacters(t *testing.T) {
	out := render(t, rowfmt.Table, []rowfmt.Column{{Name: "a\tb"}}, []string{"\x1b[2J\r\n\u009b\u202e"})
	assert.Contains(t, out, `a\tb`)
	assert.Contains(t, out, `\x1b[2J\r\n\u009b\u202e`)
}

func TestEmptyResults(t *testing.T) {
	assert.Equal(t, " name | total\n------+-------\n(0 rows)\n", render(t, rowfmt.Table, nameAndTotal))
	assert.Equal(t, "name,total\n", render(t, rowfmt.CSV, nameAndTotal))
	assert.Equal(t, "[]\n", render(t, rowfmt.JSON, nameAndTotal))
}

func TestCSVTellsNullFromEmpty(t *testing.T) {
	assert.Equal(t, "name,total\n\"\",\n\"a,\"\"b\"\"\r\n\",-1\n\"\\.\",0\n",
		render(t, rowfmt.CSV, nameAndTotal, []string{"", null}, []string{"a,\"b\"\r\n", "-1"}, []string{`\.`, "0"}))
}

func TestJSONIsTyped(t *testing.T) {
	for _, test := range []struct {
		oid        uint32
		text, want string
	}{
		{pgtype.BoolOID, "f", `false`},
		{pgtype.Int8OID, "9007199254740993", `9007199254740993`},
		{pgtype.NumericOID, "0.10000000000000000000001", `0.10000000000000000000001`},
		{pgtype.Float8OID, "-Infinity", `"-Infinity"`},
		{pgtype.TextOID, "12", `"12"`},
		{pgtype.TextOID, null, `null`},
		{pgtype.JSONOID, "{\"a\":\n [1]}", `{"a":[1]}`},
		{pgtype.Int4ArrayOID, "{}", `[]`},
		{pgtype.Int4ArrayOID, "{{1,NULL},{3,4}}", `[[1,null],[3,4]]`},
		{pgtype.TextArrayOID, `{"","NULL",NULL,"a\"b"}`, `["","NULL",null,"a\"b"]`},
		{pgtype.BoxArrayOID, "{(1,1),(0,0)}", `"{(1,1),(0,0)}"`},
	} {
		assert.Equal(t, "[\n{\"v\":"+test.want+"}\n]\n",
			render(t, rowfmt.JSON, []rowfmt.Column{{Name: "v", Type: test.oid}}, []string{test.text}))
	}
}

func TestJSONKeepsColumnsOfOneName(t *testing.T) {
	assert.JSONEq(t, `[{"c":"a","c_3":"b","c_2":"c"}]`,
		render(t, rowfmt.JSON, []rowfmt.Column{{Name: "c"}, {Name: "c"}, {Name: "c_2"}}, []string{"a", "b", "c"}))
}

func TestAnyTextSurvivesJSONAndStaysOnItsTableLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Filter(func(s string) bool { return s != null }).Draw(t, "value")
		columns := []rowfmt.Column{{Name: "v"}}
		var rows []map[string]string
		require.NoError(t, json.Unmarshal([]byte(render(t, rowfmt.JSON, columns, []string{value})), &rows))
		assert.Equal(t, []map[string]string{{"v": value}}, rows)
		assert.Equal(t, 4, strings.Count(render(t, rowfmt.Table, columns, []string{value}), "\n"))
	})
}

func TestRowsStreamBeforeTheEnd(t *testing.T) {
	for _, format := range []rowfmt.Format{rowfmt.Table, rowfmt.CSV, rowfmt.JSON} {
		var out bytes.Buffer
		w := rowfmt.NewWriter(&out, format, nameAndTotal)
		for range 50_000 {
			require.NoError(t, w.Row([][]byte{[]byte("name"), []byte("1")}))
		}
		assert.Greater(t, bytes.Count(out.Bytes(), []byte("\n")), 40_000, format)
	}
}

func TestAFailedResultIsNotValidJSON(t *testing.T) {
	var out bytes.Buffer
	w := rowfmt.NewWriter(&out, rowfmt.JSON, nameAndTotal)
	require.NoError(t, w.Row([][]byte{[]byte("a"), []byte("1")}))
	require.NoError(t, w.Flush())
	assert.Contains(t, out.String(), `"name":"a"`)
	assert.False(t, json.Valid(out.Bytes()))
}
