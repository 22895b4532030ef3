package tenants_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// fill takes every slot that the role app can have, and returns the sessions.
func (f *fleet) fill(t *testing.T) (held []*pgx.Conn) {
	login := f.Database("postgres").As(t, "app", "app").Config(t)
	for {
		conn, err := pgx.ConnectConfig(t.Context(), login)
		if err != nil {
			require.ErrorContains(t, err, "53300")
			return held
		}
		held = append(held, conn)
		t.Cleanup(func() { conn.Close(context.Background()) })
	}
}

func (f *fleet) awaitLog(t *testing.T, text string) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		if !strings.Contains(f.process.Log(t), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

func TestAFullServerDelaysWorkAndFailsNone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 9, "1,1..3,3", testgrid.SecretFile(t))
	var callers []*testgrid.Caller
	for range 12 {
		callers = append(callers, f.tenant(t, 1).Caller(t))
	}
	held := f.fill(t)
	f.process.Start(t)
	f.awaitLog(t, "waiting for a free connection slot")
	assert.Equal(t, http.StatusServiceUnavailable, f.get(t, "/readyz"))
	for _, conn := range held[:5] {
		require.NoError(t, conn.Close(t.Context()))
	}
	f.awaitReadiness(t, http.StatusOK)

	var calls []*testgrid.Pending
	for _, caller := range callers {
		calls = append(calls, caller.Begin(`SELECT count(*) FROM narugn.query('SELECT 1 FROM pg_sleep(0.05)') AS (c narugn.cds, n int)`))
	}
	for _, call := range calls {
		assert.Equal(t, []string{"9"}, call.Rows())
	}
}

func TestASuperusersProcessTakesNoReservedSlot(t *testing.T) {
	t.Parallel()
	server := testgrid.NewServer(t, map[string]string{"max_connections": "20"})
	server.Manage(t)
	f := &fleet{Server: server, process: testgrid.NewProcess(t, testgrid.SecretFile(t))}
	db := f.CreateDatabase(t, "t001", "")
	testgrid.Narugn(t, "adopt", "--pg", f.URL("postgres"), "--match", "t*", "--area", "1,1").OK(t)
	f.process.Env, f.process.Flags = []string{"NARUGN_PG=" + f.URL("postgres")}, []string{"--max-connections", "16"}
	f.process.Start(t)
	f.awaitReadiness(t, http.StatusOK)
	var callers []*testgrid.Caller
	for range 8 {
		callers = append(callers, db.Caller(t))
	}
	watcher := db.Caller(t)
	const nap = `SELECT count(*) FROM narugn.query('SELECT 1 FROM pg_sleep(0.2)') AS (c narugn.cds, n int)`
	watcher.Exec(nap)
	f.fill(t)
	var calls []*testgrid.Pending
	for _, caller := range callers {
		calls = append(calls, caller.Begin(nap))
	}
	for _, call := range calls {
		for !call.Ended() {
			// PostgreSQL 18 also lists a login that it is refusing, as it has just refused fill's last. That one has no role.
			require.Equal(t, "t", watcher.Row(`SELECT count(usesysid) <= 17 FROM pg_stat_activity, pg_sleep(0.01) WHERE backend_type = 'client backend'`))
		}
		assert.Equal(t, []string{"1"}, call.Rows())
	}
}

func TestADroppedTenantIsMissingUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, "1,1..3,1", testgrid.SecretFile(t))
	f.process.Start(t)
	first := f.tenant(t, 1)
	first.WaitRows(t, answering, "3")
	f.Database("postgres").Exec(t, `DROP DATABASE t002 WITH (FORCE)`)

	for range 2 {
		f.awaitReadiness(t, http.StatusServiceUnavailable)
		first.WaitRows(t, `SELECT dbname, problem FROM narugn.cells WHERE state <> 'up'`, "t002|its database has been dropped")
		a := first.Caller(t)
		assert.Contains(t, a.Fails("08001", answering).Message, "t002")
		a.Exec(`SET narugn.partial = on`)
		assert.Equal(t, "2", a.Row(answering))
		f.process.Restart(t)
	}

	first.WaitRows(t, `SELECT count(*) FROM narugn.cells WHERE state = 'up'`, "2")
	first.Narugn(t, "remove", "2,1").OK(t)
	f.awaitReadiness(t, http.StatusOK)
	assert.Equal(t, []string{"2"}, first.Rows(t, answering))
	assert.Equal(t, []string{"(1,1)", "(3,1)"}, first.Rows(t, `SELECT c FROM narugn.cells ORDER BY c`))
	assert.Contains(t, first.Narugn(t, "status").OK(t), "@---+---o")
}

func TestATenantThatCannotBeOpenedIsTriedAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, "1,1..3,1", testgrid.SecretFile(t))
	admin, first := f.Database("postgres"), f.tenant(t, 1)
	admin.Exec(t, `ALTER DATABASE t002 ALLOW_CONNECTIONS false`)
	f.process.Start(t)
	first.WaitRows(t, `SELECT dbname FROM narugn.cells WHERE problem LIKE '%not currently accepting connections%'`, "t002")
	assert.Equal(t, http.StatusServiceUnavailable, f.get(t, "/readyz"))
	assert.Equal(t, []string{"(3,1)"}, first.Rows(t, `SELECT c FROM narugn.execute_on('3,1', 'ping')`))

	admin.Exec(t, `ALTER DATABASE t002 ALLOW_CONNECTIONS true`)
	f.awaitReadiness(t, http.StatusOK)
	assert.Equal(t, []string{"3"}, first.Rows(t, answering))
}

func TestServersWithRoomyAreasConnect(t *testing.T) {
	t.Parallel()
	secret := testgrid.SecretFile(t)
	west, east := newFleet(t, 2, "1,1..20,20", secret), newFleet(t, 3, "21,1..40,20", secret)
	for _, f := range []*fleet{west, east} {
		f.process.Start(t)
		f.awaitReadiness(t, http.StatusOK)
	}
	first := west.tenant(t, 1)
	first.Narugn(t, "connect", east.process.LinkAddr).OK(t)
	assert.Equal(t, []string{"5"}, first.Rows(t, answering))

	for _, f := range []*fleet{east, west} {
		f.process.Restart(t)
		first.WaitRows(t, answering, "5")
		east.tenant(t, 3).WaitRows(t, answering, "5")
	}
	assert.Equal(t, []string{"5"}, first.Rows(t, `SELECT count(*) FROM narugn.cells`))
}
