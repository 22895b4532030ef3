package testgrid

import (
	"bytes"
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Connect opens a session that lasts until the test ends.
func Connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(patient(t), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) }) // The test may have broken it.
	return conn
}

// Rows runs a query and returns its rows as `psql -At` prints them, such as "(1,2)|OK".
func Rows(t testing.TB, conn *pgx.Conn, sql string, args ...any) []string {
	t.Helper()
	rows, err := TryRows(patient(t), conn, sql, args...)
	require.NoError(t, err, sql)
	return rows
}

// TryRows is Rows for a query that may fail.
func TryRows(ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]string, error) {
	options := []any{pgx.QueryExecModeDescribeExec, pgx.QueryResultFormats{pgx.TextFormatCode}}
	rows, err := conn.Query(ctx, sql, append(options, args...)...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		return string(bytes.Join(row.RawValues(), []byte("|"))), nil
	})
}

// PgError requires that err is an error from PostgreSQL, and returns it.
func PgError(t testing.TB, err error) *pgconn.PgError {
	t.Helper()
	var pgErr *pgconn.PgError
	require.ErrorAs(t, err, &pgErr)
	return pgErr
}
