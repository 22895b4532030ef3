package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestQueryJSONDropsNoColumn(t *testing.T) {
	a := caller(t)
	for sql, name := range map[string]string{
		`SELECT count(1), count(NULL)`: `"count"`,
		`SELECT 1, 2`:                  `"?column?"`,
		`SELECT * FROM (SELECT 1 AS "é") AS a, (SELECT '[{}]'::json AS j, 2 AS "é") AS b, generate_series(1, 5000)`: `"é"`,
	} {
		assert.Contains(t, a.Fails("42701", `SELECT query_json($1)`, sql).Message, name)
	}
	for sql, want := range map[string]string{
		`SELECT`: `{}`,
		`SELECT 'a' AS a, '{"a": 1, "a": 2}'::json AS b, 1.50 AS "A", 'NaN'::float8 AS f`: `{"A": 1.50, "a": "a", "b": {"a": 2}, "f": "NaN"}`,
	} {
		assert.Equal(t, want, a.Row(`SELECT data FROM query_json($1, '2,2')`, sql))
	}
}
