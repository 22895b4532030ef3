package calls_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// workers is how many of a cell's connections slow calls can hold.
const workers = pool - 3

func TestManyCallersShareThePool(t *testing.T) {
	g, watcher := shared(t), caller(t)
	var calls []*testgrid.Pending
	for i := range 20 {
		// Admins and users have different logins, which take each other's places in a full pool.
		role := []string{`RESET ROLE`, `SET ROLE narugn_user`}[i%2]
		for _, cell := range []*testgrid.Cell{g.Cell(1, 1), g.Cell(3, 3)} {
			calls = append(calls, cell.Caller(t, role).Begin(`SELECT count(*) FROM execute_sync('run', 'SELECT pg_sleep(0.2)')`))
		}
	}
	most := 0
	for slices.ContainsFunc(calls, func(call *testgrid.Pending) bool { return !call.Ended() }) {
		backends, err := strconv.Atoi(watcher.Row(`SELECT count(*) FROM pg_stat_activity, pg_sleep(0.02)
			WHERE application_name LIKE 'narugn%' GROUP BY datname ORDER BY 1 DESC LIMIT 1`))
		require.NoError(t, err)
		most = max(most, backends)
	}
	assert.LessOrEqual(t, most, pool)
	assert.Greater(t, most, workers, "the pool grows for slow calls")
	for _, call := range calls {
		assert.Equal(t, []string{"9"}, call.Rows())
	}
}

func TestSlowCallsLeaveRoomForSmallOnesAndCancels(t *testing.T) {
	g, a := shared(t), caller(t)
	var (
		calls []*testgrid.Pending
		pids  []int
	)
	occupy := func() {
		other := caller(t)
		pids, calls = append(pids, other.PID()), append(calls, other.Begin(slowCalls["query"]))
		g.WaitWork(t, 9*len(calls), asleep)
	}
	for range workers {
		occupy()
	}
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM execute_sync('echo', 'x')`), "slow calls do not hold up a small one")

	late := caller(t)
	waiting := late.Begin(slowCalls["query"])
	caller(t, `SET statement_timeout = '200ms'`).Fails("57014", slowCalls["query"])
	assert.Equal(t, "9|9", a.Row(`SELECT (SELECT count(*) FROM execute_sync('ping')), count(*) FROM cells WHERE state = 'up'`))
	assert.False(t, waiting.Ended())

	g.WaitWork(t, 9*workers, asleep)

	a.Exec(`SELECT pg_cancel_backend($1)`, pids[0])
	calls[0].Fails("57014")
	g.WaitWork(t, 9*workers, asleep) // the one that waited has its turn
	pids[0], calls[0] = late.PID(), waiting
	a.Exec(`SELECT pg_cancel_backend(pid) FROM unnest($1::int[]) AS pid`, pids)
	for _, call := range calls {
		call.Fails("57014")
	}
	g.WaitWork(t, 0, asleep)
}

func TestLargeAnswersAreExact(t *testing.T) {
	g, a, pinger := shared(t), caller(t), caller(t)
	logBefore := g.Cell(2, 1).Log(t)
	for sql, want := range map[string]string{
		`SELECT count(*), sum(hashtext(output) # z) FROM execute_sync('many', '100000')`:                `SELECT 9 * count(*), 9 * sum(hashtext(md5(n::text)) # n) FROM generate_series(1, 100000::int8) AS n`,
		`SELECT md5(v) FROM query($$SELECT repeat('0123456789', 2000000)$$, '3,3') AS t(c cds, v text)`: `SELECT md5(repeat('0123456789', 2000000))`,
		`SELECT md5(output) FROM execute_on('3,3', 'echo', repeat('a"b\c', 4000000))`:                   `SELECT md5(repeat('a"b\c', 4000000))`,
	} {
		large := a.Begin(sql)
		for !large.Ended() {
			require.Equal(t, "9", pinger.Row(`SELECT count(*) FROM execute_sync('ping'), pg_sleep(0.05)`))
		}
		assert.Equal(t, pinger.Rows(want), large.Rows())
	}
	assert.Equal(t, logBefore, g.Cell(2, 1).Log(t), "no cell is thought dead")
}
