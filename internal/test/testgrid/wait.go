package testgrid

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Eventually calls check until it returns nil, and fails with its last error after Patience.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	ctx := patient(t)
	var last error
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		time.Sleep(pause)
	}
	require.FailNow(t, "the condition did not come about", last.Error())
}

// WaitRows repeats a query until it returns the wanted rows, in the form of Rows.
// The query may fail meanwhile, and the database may be down.
func (d *Database) WaitRows(t testing.TB, sql string, want ...string) {
	t.Helper()
	d.waitRows(t, func() {}, sql, want...)
}

// waitRows calls each before each try. The tries share a session, unless one ends in an error.
func (d *Database) waitRows(t testing.TB, each func(), sql string, want ...string) {
	t.Helper()
	var conn *pgx.Conn
	hangUp := func() {
		if conn != nil {
			conn.Close(context.Background())
			conn = nil
		}
	}
	defer hangUp()
	Eventually(t, func(ctx context.Context) (err error) {
		if each(); conn == nil {
			if conn, err = pgx.Connect(ctx, d.URL); err != nil {
				return err
			}
		}
		got, err := TryRows(ctx, conn, sql)
		if err != nil {
			hangUp()
			return fmt.Errorf("%s on %s: %w", sql, d.Name, err)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s on %s gave %q, not %q", sql, d.Name, got, want)
		}
		return nil
	})
}
