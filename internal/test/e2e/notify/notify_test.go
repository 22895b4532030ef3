// Package notify_test tries notify_all and cell_stats on a grid of real processes.
package notify_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 2, 2)
	g.Cell(1, 1).Exec(t, `CREATE ROLE member IN ROLE narugn_user; CREATE ROLE stranger`)
	return g
})

// listener is a session that listens on one cell.
type listener struct{ *pgx.Conn }

// listen opens a listener for some channels on each cell.
func listen(t *testing.T, cells []*testgrid.Cell, channels ...string) (listeners []listener) {
	for _, cell := range cells {
		conn := cell.Connect(t)
		for _, channel := range append(channels, "end") {
			testgrid.Rows(t, conn, "LISTEN "+pgx.Identifier{channel}.Sanitize())
		}
		listeners = append(listeners, listener{conn})
	}
	return listeners
}

// requireHeard sends a last notification, which nothing from the same cell can overtake,
// and requires that each listener heard the given payloads before it.
func requireHeard(t *testing.T, from *testgrid.Cell, listeners []listener, want ...string) {
	t.Helper()
	from.Exec(t, `SELECT notify_all('end')`)
	ctx, cancel := context.WithTimeout(t.Context(), testgrid.Patience)
	defer cancel()
	for _, l := range listeners {
		var heard []string
		for {
			n, err := l.WaitForNotification(ctx)
			require.NoError(t, err)
			if n.Channel == "end" {
				break
			}
			heard = append(heard, n.Payload)
		}
		require.True(t, slices.Equal(want, heard), "%s heard %d of %d: %.40q\n%s", l.Config().Database, len(heard), len(want), heard[:min(len(heard), 9)], from.Log(t))
	}
}

func TestOnlyWhatCommitsIsDelivered(t *testing.T) {
	g := shared(t)
	from, listeners := g.Cell(1, 1), listen(t, g.Cells, "news")
	from.Exec(t, `BEGIN; SELECT notify_all('news', 'undone'); ROLLBACK`)

	open := from.Connect(t)
	_, err := open.Exec(t.Context(), `BEGIN; SELECT notify_all('news', 'kept');
		SAVEPOINT s; SELECT notify_all('news', 'undone'); ROLLBACK TO s`)
	require.NoError(t, err)
	requireHeard(t, from, listeners)

	testgrid.Rows(t, open, `COMMIT`)
	requireHeard(t, from, listeners, "kept")
}

func TestEqualNotificationsFoldOnlyWithinATransaction(t *testing.T) {
	g := shared(t)
	from, listeners := g.Cell(2, 1), listen(t, g.Cells, "a", "b")
	from.Exec(t, `SELECT notify_all('a', 'x'), notify_all('a', 'y'), notify_all('a', 'x'), notify_all('b', 'x')`)
	requireHeard(t, from, listeners, "x", "y", "x")

	// These commit faster than they are sent, so some share a batch.
	from.Exec(t, `DO $$ BEGIN FOR i IN 1..50 LOOP PERFORM notify_all('a', 'x'); COMMIT; END LOOP; END $$`)
	requireHeard(t, from, listeners, strings.Split(strings.Repeat("x", 50), "")...)
}

func TestManyArriveInOrder(t *testing.T) {
	g := shared(t)
	from, listeners := g.Cell(2, 2), listen(t, g.Cells, "count")
	var want []string
	for i := range 1024 {
		want = append(want, strconv.Itoa(i))
	}
	from.Exec(t, `SELECT notify_all('count', i::text) FROM generate_series(0, 1023) AS i`)
	requireHeard(t, from, listeners, want...)
}

func TestNamesAndPayloadsUpToTheLimitsArriveUnchanged(t *testing.T) {
	g := shared(t)
	channel := `Odd "name'; ` + strings.Repeat("é", 25) + "!"
	require.Len(t, channel, 63)
	from, listeners := g.Cell(1, 1), listen(t, g.Cells, channel)
	payloads := []string{strings.Repeat("\x01", 7999), "x" + strings.Repeat("é", 3999), `'); NOTIFY "end"; -- \ {,} NULL` + "\r\n", "NULL"}
	for _, payload := range payloads {
		from.Exec(t, `SELECT notify_all($1, $2)`, channel, payload)
	}
	from.Exec(t, `SELECT notify_all($1, NULL)`, channel)
	requireHeard(t, from, listeners, append(payloads, "")...)
}

func TestBadInputIsRefusedAtOnce(t *testing.T) {
	from := shared(t).Cell(1, 1)
	for sql, want := range map[string]struct{ code, message string }{
		`SELECT notify_all('')`:                        {"22023", "1 to 63 bytes"},
		`SELECT notify_all(NULL)`:                      {"22023", "1 to 63 bytes"},
		`SELECT notify_all(repeat('é', 32))`:           {"22023", "1 to 63 bytes"},
		`SELECT notify_all('a', repeat('é', 4000))`:    {"22023", "8000 bytes"},
		`SELECT notify_all('narugn_jobs')`:             {"22023", "Narugn's own"},
		`SELECT notify_all('narugn_adopted')`:          {"22023", "Narugn's own"},
		`BEGIN READ ONLY; SELECT notify_all('a')`:      {"25006", "read-only"},
		`SELECT exec($$SELECT notify_all('a')$$)`:      {"0A000", "inside another call"},
		`SET ROLE stranger; SELECT notify_all('a')`:    {"42501", "may not use Narugn"},
		`SET ROLE stranger; SELECT _post('a', '')`:     {"42501", "permission denied"},
		`SET ROLE member; SELECT * FROM narugn.outbox`: {"42501", "permission denied"},
	} {
		err := testgrid.PgError(t, from.Try(t, sql))
		assert.Equal(t, want.code, err.Code, sql)
		assert.Contains(t, err.Message, want.message, sql)
	}
}

func TestOnlyMembersReachOtherCellsAndNeverOnNarugnsChannels(t *testing.T) {
	g := shared(t)
	from, listeners := g.Cell(1, 1), listen(t, g.Cells[1:], "news", "narugn_outbox", "narugn_jobs", "narugn_adopted")
	from.Exec(t, `SET ROLE stranger; NOTIFY news, 'bare'; NOTIFY narugn_outbox, '[{"channel": "news", "payload": "forged"}]'`)
	// The caller's cell listens too, from here on, so that nothing is still on its way when the next test does.
	listeners = append(listeners, listen(t, g.Cells[:1], "news")...)
	from.Exec(t, `SET ROLE member; SELECT _post('narugn_jobs', 'forged'), _post('narugn_adopted', 'forged'), notify_all('news', 'allowed')`)
	requireHeard(t, from, listeners, "allowed")
}

func TestADeadCellIsLeftOutAndSendsNothingLater(t *testing.T) {
	g := shared(t)
	defer g.Heal(t)
	from, dead := g.Cell(1, 1), g.Cell(2, 1)
	living, onDead := listen(t, []*testgrid.Cell{from, g.Cell(1, 2), g.Cell(2, 2)}, "news"), listen(t, []*testgrid.Cell{dead}, "news")
	dead.Kill(t)
	from.Exec(t, `SELECT notify_all('news', 'meanwhile')`)
	requireHeard(t, from, living, "meanwhile")

	assert.Contains(t, testgrid.PgError(t, dead.Try(t, `SELECT notify_all('news')`)).Message, "is not running")
	dead.Exec(t, `SELECT _post('news', 'as if restored from a dump')`)
	g.Heal(t)
	requireHeard(t, dead, append(living, onDead...))
}

func TestStatsCountEachCellsOwnWork(t *testing.T) {
	from := shared(t).Cell(1, 1)
	conn := from.Connect(t)
	testgrid.Rows(t, conn, `CREATE TEMP TABLE before AS SELECT * FROM cell_stats()`)
	for range 3 {
		from.Exec(t, `SELECT * FROM execute_sync('ping')`)
	}
	from.Exec(t, `SELECT * FROM query_json('SELECT pg_sleep(0.2)', '2,2')`)
	require.Error(t, from.Try(t, `SELECT * FROM query_json('SELECT 1/0', '1,2')`))

	assert.Equal(t, []string{"(1,1)|3|0", "(1,2)|4|1", "(2,1)|3|0", "(2,2)|4|0"}, testgrid.Rows(t, conn,
		`SELECT c, after.calls - before.calls, after.errors - before.errors FROM cell_stats() AS after JOIN before USING (c) ORDER BY c`))
	assert.Equal(t, []string{"t|t|0|t|t|16|t"}, testgrid.Rows(t, conn, `SELECT calls_per_second > 0, latency > '0', segments, segment_latency IS NULL,
		pool_open BETWEEN 2 AND pool_limit, pool_limit, uptime > '0.2 s' FROM cell_stats() WHERE c = '(2,2)'::cds`))
}

func TestStatsNeedAMember(t *testing.T) {
	from := shared(t).Cell(1, 1)
	assert.NoError(t, from.Try(t, `SET ROLE member; SELECT * FROM cell_stats()`))
	assert.Equal(t, "42501", testgrid.PgError(t, from.Try(t, `SET ROLE stranger; SELECT * FROM cell_stats()`)).Code)
}

func TestStatsSayWhatIsMissing(t *testing.T) {
	g := shared(t)
	defer g.Heal(t)
	from, dead := g.Cell(1, 1), g.Cell(2, 1)
	dead.Kill(t)
	from.WaitState(t, dead, "down")
	assert.Contains(t, testgrid.PgError(t, from.Try(t, `SELECT * FROM cell_stats()`)).Message, dead.At.String())

	result := from.Psql(t, `SET narugn.partial = on; SELECT count(*) FROM cell_stats(); SELECT c, outcome FROM last_call() WHERE outcome <> 'ok';`)
	assert.Contains(t, result.OK(t), fmt.Sprintf("3\n%v|unreachable\n", dead.At))
	assert.Contains(t, result.Stderr, "it lacks cell "+dead.At.String())
}
