package rowfmt_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

func TestCellsAreNamed(t *testing.T) {
	databases := rowfmt.Databases{"(1,1)": "acme", "(1,2)": "b,\"\n"}
	for format, want := range map[rowfmt.Format]string{
		rowfmt.Table: " n | c           | db\n---+-------------+-----\n 1 | (1,1) acme  | own\n 1 | (1,2) b,\"\\n | own\n" +
			" 1 | (9,9)       | own\n 1 |             | own\n(4 rows)\n",
		rowfmt.CSV: "n,c,db,db_2\n1,\"(1,1)\",acme,own\n1,\"(1,2)\",\"b,\"\"\n\",own\n1,\"(9,9)\",,own\n1,,,own\n",
		rowfmt.JSON: `[
{"n":"1","c":"(1,1)","db":"acme","db_2":"own"},
{"n":"1","c":"(1,2)","db":"b,\"\n","db_2":"own"},
{"n":"1","c":"(9,9)","db":null,"db_2":"own"},
{"n":"1","c":null,"db":null,"db_2":"own"}
]
`,
	} {
		var out bytes.Buffer
		w := databases.NewWriter(&out, format, []rowfmt.Column{{Name: "n"}, {Name: "c"}, {Name: "db"}}, 1)
		for _, cell := range [][]byte{[]byte("(1,1)"), []byte("(1,2)"), []byte("(9,9)"), nil} {
			require.NoError(t, w.Row([][]byte{[]byte("1"), cell, []byte("own")}))
		}
		require.NoError(t, w.Close())
		assert.Equal(t, want, out.String(), format)
	}
}

func TestNamedRowsStreamBeforeTheEnd(t *testing.T) {
	for _, format := range []rowfmt.Format{rowfmt.Table, rowfmt.CSV, rowfmt.JSON} {
		var out bytes.Buffer
		w := rowfmt.Databases{"(1,1)": "acme"}.NewWriter(&out, format, []rowfmt.Column{{Name: "c"}}, 0)
		for range 50_000 {
			require.NoError(t, w.Row([][]byte{[]byte("(1,1)")}))
		}
		assert.Greater(t, bytes.Count(out.Bytes(), []byte("acme")), 40_000, format)
	}
}
