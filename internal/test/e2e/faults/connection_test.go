package faults_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// dropConnections ends the backends of a cell's process whose names match a pattern.
func dropConnections(t *testing.T, admin *testgrid.Caller, cell *testgrid.Cell, pattern string) {
	t.Helper()
	admin.Exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1 AND application_name LIKE $2`, cell.Name, pattern)
}

func TestAReadOnlyTenantCanBeRead(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	home, tenant, admin := g.Cell(1, 1), g.Cell(2, 1), g.Postgres.Database("postgres").Caller(t)
	home.Exec(t, `SELECT exec($1)`, schema+`INSERT INTO runs VALUES ('first'); GRANT SELECT ON runs TO narugn_user`)
	admin.Exec(`CREATE ROLE viewer LOGIN PASSWORD 'secret' IN ROLE narugn_user; ALTER DATABASE ` + tenant.Name + ` SET default_transaction_read_only = on`)
	for _, reconnect := range []func(){func() { dropConnections(t, admin, tenant, "narugn%") }, func() { tenant.Restart(t) }} {
		reconnect()
		g.WaitUp(t)
		for _, from := range []*testgrid.Database{home.Database, tenant.Database, home.As(t, "viewer", "secret")} {
			from.WaitRows(t, `SELECT count(*) FROM query_json('TABLE runs')`, "2")
		}
		assert.Len(t, testgrid.Rows(t, testgrid.Connect(t, tenant.GridURL()), `TABLE runs`), 2)
		for _, write := range []string{`exec('DELETE FROM runs')`, `exec('DELETE FROM runs', '2,1', atomic => false)`, `execute_on('2,1', 'note', 'second')`} {
			assert.Contains(t, home.Caller(t).Fails("25006", `SELECT `+write).Message, tenant.Name, write)
		}
	}
	assert.Equal(t, []string{"first", "first"}, append(home.Rows(t, `TABLE runs`), tenant.Rows(t, `TABLE runs`)...))
}

func TestANewPasswordIsReadFromItsFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(testgrid.Dir(t), "pgpass")
	store := func(password string) {
		require.NoError(t, os.WriteFile(file, []byte("*:*:*:*:"+password+"\n"), 0o600))
	}
	g := testgrid.New(t, 2, 1, testgrid.OwnServer(2, 1), testgrid.Prepare(func(c *testgrid.Cell) {
		if c.At.X == 2 {
			store(c.Server.Password())
			address, err := url.Parse(c.URL)
			require.NoError(t, err)
			address.User = url.User("postgres")
			c.Databases, c.Env = []string{address.String()}, []string{"PGPASSFILE=" + file}
		}
	}))
	home, cell, admin := g.Cell(1, 1), g.Cell(2, 1), g.Cell(2, 1).Caller(t)
	const read = `SELECT count(*) FROM query_json('SELECT')`

	admin.Exec(`ALTER ROLE postgres PASSWORD 'second'`)
	store("second")
	dropConnections(t, admin, cell, "narugn call%")
	assert.Equal(t, "2", home.Caller(t).Row(read))

	admin.Exec(`ALTER ROLE postgres PASSWORD 'third'`)
	dropConnections(t, admin, cell, "narugn call%")
	assert.Contains(t, failure(t, home.Caller(t).Begin(read)), "password authentication failed")
	home.WaitRows(t, `SELECT problem LIKE '%password authentication failed%' FROM cells WHERE state = 'down'`, "t")
	store("third")
	home.WaitState(t, cell, "up")
	assert.Equal(t, "2", home.Caller(t).Row(read))
}

func TestWorkNeverMovesToTheNextHostOfAConnectionString(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1, testgrid.OwnServer(2, 1), testgrid.Settings(map[string]string{"max_connections": "30"}))
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	cell.Exec(t, `CREATE TABLE stock AS SELECT 'fresh' AS v`)
	other := g.Postgres.CreateDatabase(t, cell.Name, "")
	other.Exec(t, `CREATE TABLE stock AS SELECT 'stale' AS v`)
	cell.Databases = []string{fmt.Sprintf("host=127.0.0.1,127.0.0.1 port=%d,%d user=postgres password=%s dbname=%s",
		cell.Config(t).Port, other.Config(t).Port, cell.Server.Password(), cell.Name)}
	require.Equal(t, g.Postgres.Password(), cell.Server.Password())
	cell.Restart(t)
	g.WaitUp(t)

	var crowd []*pgx.Conn
	leave := func() {
		for _, conn := range crowd {
			conn.Close(context.Background())
		}
	}
	defer leave()
	for {
		conn, err := pgx.Connect(t.Context(), cell.URL)
		if err != nil {
			require.Equal(t, "53300", testgrid.PgError(t, err).Code)
			break
		}
		crowd = append(crowd, conn)
	}
	const read = `SELECT data ->> 'v' FROM query_json('TABLE stock', '2,1')`
	// It may fail, wait, or find a connection on the right server.
	rows, _ := home.Caller(t, `SET statement_timeout = '1s'`).Begin(read).Wait()
	assert.NotContains(t, rows, "stale")
	leave()
	home.WaitRows(t, read, "fresh")
}
