// Package gridport_test tries the grid port with real clients, on a grid of four processes.
package gridport_test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	pool     = 6
	password = "open %sesame"
)

var cells = []string{"(1,1)", "(1,2)", "(2,1)", "(2,2)"}

const schema = `
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (a int, b text);
	CREATE TABLE orders (id int PRIMARY KEY, total numeric, note text, feeling mood);
	INSERT INTO orders VALUES (1, 50, NULL, 'sad'), (2, 150.25, 'é', 'glad'), (3, 250, '', 'glad');
	CREATE TABLE one AS SELECT 1 AS n;
	CREATE TABLE private_t (secret text);
	CREATE VIEW constant AS SELECT 1 AS n;
	CREATE FUNCTION shout(words text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', words; RETURN 1; END $$;
	GRANT SELECT ON orders, one, constant TO narugn_user;`

// shared has the roles reader (in narugn_user) and stranger (in neither of Narugn's roles).
var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 2, 2, testgrid.Flags("--pool", strconv.Itoa(pool)))
	for _, cell := range g.Cells {
		cell.Exec(t, schema)
	}
	createRole(t, g.Cells[0], "reader", "IN ROLE narugn_user")
	createRole(t, g.Cells[0], "stranger", "")
	return g
})

func home(t testing.TB) *testgrid.Cell { return shared(t).Cell(1, 1) }

func createRole(t testing.TB, cell *testgrid.Cell, name, options string) {
	cell.Exec(t, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' %s", name, password, options))
}

func as(t testing.TB, address, role, secret string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	parsed.User = url.UserPassword(role, secret)
	return parsed.String()
}

func readerURL(t testing.TB) string { return as(t, home(t).GridURL(), "reader", password) }

func reader(t testing.TB) *pgx.Conn { return testgrid.Connect(t, readerURL(t)) }

func admin(t testing.TB) *pgx.Conn { return testgrid.Connect(t, home(t).GridURL()) }

func exec(t testing.TB, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	require.NoError(t, err, sql)
}

func sorted(t testing.TB, conn *pgx.Conn, sql string, args ...any) []string {
	t.Helper()
	return slices.Sorted(slices.Values(testgrid.Rows(t, conn, sql, args...)))
}

// onEach lists, in order, what every cell's returning the same rows gives.
func onEach(rows ...string) []string {
	return slices.Sorted(slices.Values(slices.Repeat(rows, len(cells))))
}

func fails(t testing.TB, conn *pgx.Conn, code, sql string) pgconn.PgError {
	t.Helper()
	return hasCode(t, code, conn.PgConn().Exec(t.Context(), sql).Close())
}

func hasCode(t testing.TB, code string, err error) pgconn.PgError {
	t.Helper()
	failure := testgrid.PgError(t, err)
	require.Equal(t, code, failure.Code, failure.Message)
	return *failure
}

// listening connects as the reader, and collects the notices that it is sent.
func listening(t testing.TB) (*pgx.Conn, *[]string) {
	config, err := pgx.ParseConfig(readerURL(t))
	require.NoError(t, err)
	notices := new([]string)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
		*notices = append(*notices, strings.Join([]string{n.Severity, n.Message, n.Detail, n.Where}, " "))
	}
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn, notices
}

// waitRunning waits until so many backends run a statement that holds the mark.
func waitRunning(t testing.TB, mark string, count int) {
	t.Helper()
	home(t).WaitRows(t, fmt.Sprintf(`SELECT count(*) FROM pg_stat_activity
		WHERE state = 'active' AND pid <> pg_backend_pid() AND strpos(query, '%s') > 0`, mark), strconv.Itoa(count))
}
