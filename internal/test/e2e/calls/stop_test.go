package calls_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	asleep = `wait_event = 'PgSleep'`
	// slack is added to a promised time, for a busy machine.
	slack = 5 * time.Second
)

// The sleeps outlast the tests' patience, so only a stop ends them in time.
var slowCalls = map[string]string{
	"function":   `SELECT execute_sync('run', 'INSERT INTO late SELECT 1 FROM pg_sleep(600)')`,
	"query":      `SELECT * FROM query('SELECT 1 FROM pg_sleep(600)') AS t(c cds, n int)`,
	"exec":       `SELECT exec('INSERT INTO late SELECT 1 FROM pg_sleep(600)')`,
	"exec alone": `SELECT exec('INSERT INTO late SELECT 1 FROM pg_sleep(600)', atomic => false)`,
}

func TestEndingACallEndsItsWork(t *testing.T) {
	g := shared(t)
	caller(t).Exec(`SELECT exec('CREATE TABLE late (n int)')`)
	bySQL := func(function, code string) func(*testing.T, *testgrid.Caller, string) time.Time {
		return func(t *testing.T, a *testgrid.Caller, call string) time.Time {
			other, pid := caller(t), a.PID()
			pending := a.Begin(call)
			g.WaitWork(t, 9, asleep+` AND application_name = 'narugn call from (1,1) by postgres'`)
			stopped := time.Now()
			other.Exec(`SELECT `+function+`($1)`, pid)
			pending.Fails(code)
			return stopped
		}
	}
	bySignal := func(signal os.Signal) func(*testing.T, *testgrid.Caller, string) time.Time {
		return func(t *testing.T, _ *testgrid.Caller, call string) time.Time {
			psql := g.Cell(1, 1).Tool(t, "psql", "-Xc", call)
			require.NoError(t, psql.Start())
			g.WaitWork(t, 9, asleep)
			stopped := time.Now()
			require.NoError(t, psql.Process.Signal(signal))
			require.Error(t, psql.Wait())
			return stopped
		}
	}
	for way, stop := range map[string]func(*testing.T, *testgrid.Caller, string) time.Time{
		"cancel": bySQL("pg_cancel_backend", "57014"), "terminate": bySQL("pg_terminate_backend", "57P01"),
		"ctrl-c": bySignal(os.Interrupt), "killed client": bySignal(os.Kill),
		"statement_timeout": func(_ *testing.T, a *testgrid.Caller, call string) time.Time {
			a.Exec(`BEGIN; SET LOCAL statement_timeout = '150ms'`)
			stopped := time.Now().Add(150 * time.Millisecond)
			a.Fails("57014", call)
			a.Exec(`ROLLBACK`)
			return stopped
		},
	} {
		for kind, call := range slowCalls {
			t.Run(way+"/"+kind, func(t *testing.T) {
				a := caller(t)
				stopped := stop(t, a, call)
				returned := time.Since(stopped)
				g.WaitWork(t, 0, `state <> 'idle'`)
				t.Logf("the call ended after %v, and its work after %v", returned, time.Since(stopped))
				assert.Less(t, time.Since(stopped), 2*time.Second+slack)
				if a.Conn.IsClosed() {
					a = caller(t)
				}
				assert.Equal(t, "next|9", a.Row(`SELECT output, count(*) FROM execute_sync('echo', 'next') GROUP BY 1`))
				assert.Empty(t, a.Rows(`SELECT query_json('TABLE late')`))
			})
		}
	}
}

// One cancel is two signals, which a busy machine can part by any time.
func TestACancelsSecondSignalLeavesNoCallRunning(t *testing.T) {
	a := caller(t)
	backend, err := os.FindProcess(int(a.Conn.PgConn().PID()))
	require.NoError(t, err)
	for gap := time.Microsecond; gap < 2*time.Millisecond; gap *= 2 {
		pending := a.Begin(`SELECT execute_on('1,1', 'run', 'SELECT pg_sleep(600)')`)
		shared(t).WaitWork(t, 1, asleep)
		require.NoError(t, backend.Signal(os.Interrupt))
		time.Sleep(gap)
		require.NoError(t, backend.Signal(os.Interrupt))
		pending.Fails("57014")
		shared(t).WaitWork(t, 0, asleep)
	}
}

func TestACallStopsWhileRowsFlow(t *testing.T) {
	for _, partial := range []string{"off", "on"} {
		a := caller(t, `SET narugn.partial = `+partial, `SET statement_timeout = '300ms'`)
		a.Fails("57014", `SELECT count(*) FROM query('SELECT generate_series(1, 1e12::int8)') AS t(c cds, n int8)`)
		shared(t).WaitWork(t, 0, `state <> 'idle'`)
		a.Exec(`RESET statement_timeout`)
		assert.Equal(t, "-9", a.Row(`SELECT sum(n) FROM query('SELECT -1::int8') AS t(c cds, n int8)`))
	}
}

func TestWorkThatCatchesTheCancelStillEnds(t *testing.T) {
	a := caller(t, `SET statement_timeout = '300ms'`)
	a.Fails("57014", `SELECT execute_on('2,2', 'run', $$DO $do$ BEGIN LOOP
		BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END $do$ $$)`)
	shared(t).WaitWork(t, 0, `state <> 'idle'`)
}

func TestTheCallersOwnLockEndsTheCall(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE locked (n int)')`)
	assert.Equal(t, "10s", a.Row(`SELECT DISTINCT output FROM execute_sync('value', 'SHOW lock_timeout')`), "the limit for a caller that has none")
	for _, call := range []string{`query_json('TABLE locked')`, `execute_sync('run', 'TABLE locked')`, `exec('INSERT INTO locked VALUES (1)')`} {
		a.Exec(`BEGIN; LOCK locked; SET LOCAL lock_timeout = '100ms'`)
		err := a.Fails("55P03", `SELECT * FROM `+call)
		assert.Contains(t, err.Message, "cell (1,1)")
		assert.Contains(t, err.Hint, "caller's own transaction")
		a.Exec(`ROLLBACK`)
	}
	assert.Empty(t, a.Rows(`SELECT query_json('TABLE locked')`))
}
