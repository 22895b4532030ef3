// Package tenants_test serves many databases of a stock server, as a non-superuser and beside an application.
package tenants_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	answering = `SELECT count(*) FROM narugn.query('SELECT count(*) FROM orders') AS (c narugn.cds, n bigint)`
	// narugns counts Narugn's connections. The tests' own have no name.
	narugns = `SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'narugn%'`
)

// fleet is a server with PostgreSQL's own max_connections, whose tenants t001, t002 and so on belong to the role app.
type fleet struct {
	*testgrid.Server
	process *testgrid.Process
}

func newFleet(t *testing.T, tenants int, area, secret string) *fleet {
	f := &fleet{Server: testgrid.NewServer(t, map[string]string{"max_connections": "100"}), process: testgrid.NewProcess(t, secret)}
	f.Manage(t)
	f.CreateOwned(t, "model").Exec(t, `CREATE TABLE orders (id int PRIMARY KEY, total numeric); INSERT INTO orders VALUES (1, 5), (2, 7)`)
	admin := f.Database("postgres").Caller(t)
	defer admin.Close()
	for i := 1; i <= tenants; i++ {
		admin.Exec(fmt.Sprintf(`CREATE DATABASE t%03d OWNER app TEMPLATE model STRATEGY file_copy`, i))
	}
	url := f.Database("postgres").As(t, "app", "app").URL
	testgrid.Narugn(t, "adopt", "--pg", url, "--match", "t*", "--area", area).OK(t)
	f.process.Env = []string{"NARUGN_PG=" + url}
	return f
}

func (f *fleet) tenant(t *testing.T, i int) *testgrid.Database {
	return f.Database(fmt.Sprintf("t%03d", i)).As(t, "app", "app")
}

// get returns the status of one of the process's pages.
func (f *fleet) get(t *testing.T, path string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.process.HTTPAddr+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (f *fleet) awaitReadiness(t *testing.T, want int) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		if got := f.get(t, "/readyz"); got != want {
			return fmt.Errorf("/readyz gives %d", got)
		}
		return nil
	})
}

// runApplication holds 60 connections and keeps opening another. Until the test ends, it requires that no login is refused.
// It returns the most connections that it has seen Narugn hold.
func (f *fleet) runApplication(t *testing.T) (peak *atomic.Int64) {
	admin := f.Database("postgres")
	admin.Exec(t, `CREATE ROLE shop LOGIN PASSWORD 'shop'`)
	shop := f.CreateDatabase(t, "shop", "OWNER shop").As(t, "shop", "shop")
	testgrid.Run(t, shop.Tool(t, "pgbench", "--initialize", "--quiet")).OK(t)
	pgbench := shop.Tool(t, "pgbench", "--select-only", "--client=60", "--rate=20", "--time=3600")
	require.NoError(t, pgbench.Start())
	admin.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'`, "60")

	peak = new(atomic.Int64)
	watcher, login := admin.Connect(t), shop.Config(t)
	var running sync.WaitGroup
	every := func(pause time.Duration, do func(context.Context) error) {
		running.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(pause) {
				if !assert.NoError(t, do(context.WithoutCancel(t.Context()))) {
					return
				}
			}
		})
	}
	every(100*time.Millisecond, func(ctx context.Context) error {
		conn, err := pgx.ConnectConfig(ctx, login)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	every(20*time.Millisecond, func(ctx context.Context) error {
		var held int64
		err := watcher.QueryRow(ctx, narugns).Scan(&held)
		peak.Store(max(peak.Load(), held))
		return err
	})
	t.Cleanup(func() {
		running.Wait()
		_ = pgbench.Process.Kill() // the test's context may have ended it
		_ = pgbench.Wait()
	})
	return peak
}

func TestEveryFeatureKeepsToAQuarterOfAStockServer(t *testing.T) {
	t.Parallel()
	const tenants = 45 // more than the budget, and than the 40 slots that the application leaves
	all := strconv.Itoa(tenants)
	f := newFleet(t, tenants, "1,1..7,7", testgrid.SecretFile(t))
	peak := f.runApplication(t)
	f.process.Start(t)
	f.awaitReadiness(t, http.StatusOK)
	a := f.tenant(t, 1).Caller(t, `SET search_path = public, narugn`)
	require.Equal(t, all, a.Row(answering))
	assert.NotContains(t, f.process.Log(t), "lost a neighbour")

	assert.Equal(t, all, a.Row(`SELECT count(*) FROM execute_sync('ping')`))
	assert.Equal(t, all, a.Row(`SELECT count(*) FROM cell_stats()`))
	a.Exec(`SET narugn.partial = on`)
	assert.Equal(t, all, a.Row(answering))
	a.Exec(`RESET narugn.partial`)
	for _, page := range []string{"/grid.json", "/metrics"} {
		assert.Equal(t, http.StatusOK, f.get(t, page), page)
	}

	a.Exec(`SELECT exec('INSERT INTO orders VALUES (3, 9)')`)
	f.tenant(t, 37).Exec(t, `INSERT INTO orders VALUES (4, 0)`)
	a.Fails("23505", `SELECT exec('INSERT INTO orders VALUES (4, 1)')`)
	const orders = `SELECT sum(n) FROM query('SELECT count(*) FROM orders') AS (c cds, n bigint)`
	assert.Equal(t, strconv.Itoa(3*tenants+1), a.Row(orders))

	a.Exec(`SELECT logic_deploy($1)`, `CREATE FUNCTION task_purge(lo bigint, hi bigint, payload text[]) RETURNS SETOF int LANGUAGE sql
		AS 'DELETE FROM public.orders WHERE id = (SELECT min(id) FROM public.orders) RETURNING id'`)
	a.Exec(`SELECT job_wait($1)`, a.Row(`SELECT job_each('purge')`))
	assert.Equal(t, "0", a.Row(orders))

	listener := f.tenant(t, tenants).Caller(t, `LISTEN prices`)
	a.Exec(`SELECT notify_all('prices', 'changed')`)
	heard, err := listener.Conn.WaitForNotification(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "changed", heard.Payload)

	// Slow calls ask for many times the budget. They wait their turn, and a quick one does not wait for them.
	var slow []*testgrid.Pending
	for i := range 4 {
		slow = append(slow, f.tenant(t, 10+i).Caller(t).Begin(`SELECT count(*) FROM narugn.query('SELECT 1 FROM pg_sleep(0.1)') AS (c narugn.cds, n int)`))
	}
	for _, call := range slow {
		assert.Equal(t, []string{all}, call.Rows())
	}
	stuck := f.tenant(t, 2).Caller(t)
	endless := stuck.Begin(`SELECT count(*) FROM narugn.query('SELECT 1 FROM pg_sleep(600)') AS (c narugn.cds, n int)`)
	f.Database("postgres").WaitRows(t, `SELECT count(*) >= 15 FROM pg_stat_activity WHERE wait_event = 'PgSleep'`, "t")
	assert.Equal(t, all, a.Row(answering))
	a.Exec(`SELECT pg_cancel_backend($1)`, stuck.PID())
	endless.Fails("57014")

	assert.LessOrEqual(t, peak.Load(), int64(25))
	f.Database("postgres").WaitRows(t, narugns, "1")
}
