package memory_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// mixed has rows on both sides of the size from which a row goes in parts, with all that needs quoting or converting.
const mixed = `SELECT n, repeat(E'é"\\,\t\n', size) AS a, NULL::text AS b, '' AS empty, '\N' AS marker, repeat('ü', size) AS plain
	FROM unnest('{1, 14000, 14560, 0, 60000, 2}'::int[]) WITH ORDINALITY AS t(size, n)`

func TestWideValuesArriveExactly(t *testing.T) {
	g := testgrid.New(t, 2, 1)
	home := g.Cell(1, 1)

	t.Run("the grid port", func(t *testing.T) {
		for _, encoding := range []string{"UTF8", "LATIN1"} {
			port, plain := connect(t, home.GridURL()+"?client_encoding="+encoding), connect(t, home.URL)
			_, err := port.Exec(t.Context(), `SET narugn.target = '2,1'`).ReadAll()
			require.NoError(t, err)
			_, err = plain.Exec(t.Context(), `SET client_encoding = `+encoding).ReadAll()
			require.NoError(t, err)
			for asked, same := range map[string]string{mixed: mixed, mixed + ` WHERE narugn.here() IS NOT NULL`: mixed} {
				for format := range int16(2) {
					got, want := port.ExecParams(t.Context(), asked, nil, nil, nil, []int16{format}).Read(), plain.ExecParams(t.Context(), same, nil, nil, nil, []int16{format}).Read()
					require.NoError(t, got.Err)
					assert.True(t, assert.ObjectsAreEqual(want.Rows, got.Rows), "%s in format %d", encoding, format)
				}
				for _, options := range []string{"", "(FORMAT binary)", "(FORMAT csv)", `(FORMAT csv, NULL '\N', FORCE_QUOTE (plain), ESCAPE '\')`} {
					got, want := sha256.New(), sha256.New()
					_, err := port.CopyTo(t.Context(), got, "COPY ("+asked+") TO STDOUT "+options)
					require.NoError(t, err)
					_, err = plain.CopyTo(t.Context(), want, "COPY ("+same+") TO STDOUT "+options)
					require.NoError(t, err)
					assert.Equal(t, want.Sum(nil), got.Sum(nil), "%s with %s", encoding, options)
				}
			}
		}
		port := connect(t, home.GridURL()+"?client_encoding=LATIN1")
		assert.ErrorContains(t, port.ExecParams(t.Context(), `SELECT repeat('x', 300000) || chr(8364)`, nil, nil, nil, nil).Read().Err, "22P05")
		assert.NoError(t, port.Ping(t.Context()), "the session goes on")
	})

	t.Run("SQL", func(t *testing.T) {
		a := home.Caller(t)
		digest := func(from string, args ...any) string {
			return a.Row(`SELECT md5(string_agg(data::text, '' ORDER BY data->'n')) FROM `+from, args...)
		}
		want := digest(`(SELECT to_jsonb(t) AS data FROM (` + mixed + `) AS t) AS t`)
		assert.Equal(t, want, digest(`query_json($1, '2,1')`, mixed))
		assert.Equal(t, want, digest(`query_json($1, '2,1')`, mixed+` ORDER BY size DESC`))
		a.Fails("42701", `SELECT * FROM query_json($$SELECT repeat('"a":{', 50000) AS a, '{"b": 1, "b": 2}'::json AS b, 1 AS a$$)`)

		first, second := strings.Repeat("a'", 100_000), strings.Repeat("b", 40_000)
		sql := fmt.Sprintf(`SELECT md5(concat($1::text, $2::text, $3::text, $4::text, '%s'))`, strings.Repeat("c", 200_000))
		assert.Equal(t, a.Row(sql, first, nil, "-", second),
			a.Row(`SELECT DISTINCT v FROM query($1, NULL, $2) AS t(c cds, v text)`, sql, []*string{&first, nil, new("-"), &second}))
	})
}
