package onedb_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// answers checks the rows of each statement.
func answers(t *testing.T, c *testgrid.Caller, wanted map[string]string) {
	t.Helper()
	for sql, want := range wanted {
		got, err := ask(t, c.Conn.PgConn(), sql)
		if assert.NoError(t, err, "%s\n%s", sql, testgrid.Explain(err)) {
			assert.Equal(t, want, strings.Join(got.Rows, " "), sql)
		}
	}
}

func TestGatheredValuesKeepTheirDomains(t *testing.T) {
	onEach(t, `CREATE DOMAIN price AS numeric(8,2) NOT NULL CHECK (VALUE >= 0); CREATE DOMAIN email AS text COLLATE "en-x-icu"; CREATE DOMAIN code AS int;
		CREATE TABLE goods (id int, p price, e email, c code); INSERT INTO goods VALUES (1, 5, 'a', 1), (2, 6, 'B', 2);
		CREATE FUNCTION kind(price) RETURNS text IMMUTABLE RETURN 'price'; CREATE FUNCTION kind(numeric) RETURNS text IMMUTABLE RETURN 'numeric';
		CREATE FUNCTION glue(code, code) RETURNS int IMMUTABLE RETURN 42; CREATE OPERATOR + (FUNCTION = glue, LEFTARG = code, RIGHTARG = code)`)
	c := port(t)
	answers(t, c, map[string]string{
		`SELECT array_agg(e ORDER BY e), array_agg(DISTINCT p) FROM goods`:                                 "{a,a,a,a,B,B,B,B}|{5.00,6.00}",
		`SELECT ARRAY(SELECT p FROM goods WHERE id = 1)`:                                                   "{5.00,5.00,5.00,5.00}",
		`SELECT array_agg(p) OVER () FROM goods WHERE id = 1 LIMIT 1`:                                      "{5.00,5.00,5.00,5.00}",
		`SELECT ARRAY[p], kind(p), kind(max(p)) FROM goods GROUP BY p ORDER BY p LIMIT 1`:                  "{5.00}|price|numeric",
		`SELECT DISTINCT pg_typeof(p) FROM (SELECT DISTINCT p FROM goods) t`:                               "price",
		`SELECT DISTINCT kind(p), p FROM generate_series(0, 0) n LEFT JOIN goods ON id = n`:                "price|NULL",
		`SELECT c + c FROM goods GROUP BY c`:                                                               "42 42",
		`SELECT DISTINCT kind(p) FROM goods JOIN (SELECT 5.0 AS p FROM orders) o USING (p)`:                "numeric",
		`SELECT DISTINCT kind((SELECT mode() WITHIN GROUP (ORDER BY p) FROM all_cells.goods)) FROM orders`: "price",
	})
	onEach(t, `ALTER DOMAIN price ADD CHECK (VALUE > 5) NOT VALID`)
	assert.Equal(t, "5.00", c.Row(`SELECT p FROM goods ORDER BY 1 LIMIT 1`), "a statement that cannot see the domain does not check it")
}
