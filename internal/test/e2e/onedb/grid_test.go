// Package onedb_test checks that the grid gives the answers of one database.
package onedb_test

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// Order 7 is customer 3's in every tenant. A tenant's totals are its x and y, as in 12 for (1,2), times the order's number.
const shop = `
	CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
	CREATE TYPE pair AS (n int, feeling mood);
	CREATE TABLE customers (id int PRIMARY KEY, name text COLLATE "en-x-icu");
	CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total numeric(10,2), day date, feeling mood);
	INSERT INTO customers VALUES (3, 'ann of ' || here()::text), (4, 'Bob of ' || here()::text);
	INSERT INTO orders SELECT n, 3 + (n = 9)::int, n * ((here()).x * 10 + (here()).y), date '2024-03-01' + n, (enum_range(NULL::mood))[n - 6] FROM generate_series(7, 9) AS n;
	CREATE FUNCTION name_of(int) RETURNS text STABLE RETURN (SELECT name FROM customers WHERE id = $1);
	CREATE FUNCTION twice(numeric) RETURNS numeric IMMUTABLE RETURN 2 * $1;
	GRANT SELECT ON customers, orders TO narugn_user;`

var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 2, 2, testgrid.Packed(), testgrid.Settings(map[string]string{"jit": "off"}))
	for _, cell := range g.Cells {
		cell.Exec(t, shop)
	}
	return g
})

func home(t testing.TB) *testgrid.Cell { return shared(t).Cell(1, 1) }

func port(t testing.TB, setUp ...string) *testgrid.Caller {
	return (&testgrid.Database{URL: home(t).GridURL()}).Caller(t, setUp...)
}

func onEach(t testing.TB, sql string) {
	for _, cell := range shared(t).Cells {
		cell.Exec(t, sql)
	}
}

// result is all that two databases must agree on.
type result struct {
	Names []string
	Types []uint32
	Rows  []string
}

func ask(t testing.TB, conn *pgconn.PgConn, sql string) (r result, err error) {
	reader := conn.ExecParams(t.Context(), sql, nil, nil, nil, nil)
	for _, field := range reader.FieldDescriptions() {
		r.Names, r.Types = append(r.Names, field.Name), append(r.Types, field.DataTypeOID)
	}
	for reader.NextRow() {
		var row []byte
		for _, value := range reader.Values() {
			if value == nil {
				value = []byte("NULL")
			}
			row = append(append(row, '|'), value...)
		}
		r.Rows = append(r.Rows, string(bytes.TrimPrefix(row, []byte("|"))))
	}
	_, err = reader.Close()
	return r, err
}

func mustAsk(t testing.TB, conn *pgconn.PgConn, sql string) result {
	t.Helper()
	r, err := ask(t, conn, sql)
	require.NoError(t, err, "%s\n%s", sql, testgrid.Explain(err))
	return r
}
