package migrations_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// It is not parallel: other tests' load would count as waiting.
func TestAnOpenTransactionHoldsUpNeitherTheApplicationNorOtherTenants(t *testing.T) {
	f := newFleet(t, []string{"a", "b", "c"})
	a := f.tenants[0]
	dir := folderOf(t, "1_orders.sql", "CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders SELECT n, 0 FROM generate_series(1, 100) AS n")
	f.migrate(t, "up", dir).OK(t)
	write(t, dir, "2_note.sql", "ALTER TABLE orders ADD note text")
	open := a.Caller(t, `SET application_name = forgetful`, `BEGIN`, `SELECT count(*) FROM orders`)

	logs := folderOf(t, "script", "\\set id random(1, 100)\nUPDATE orders SET total = total + 1 WHERE id = :id;\n")
	var application []*exec.Cmd
	for _, db := range f.tenants {
		pgbench := db.Tool(t, "pgbench", "--no-vacuum", "--file=script", "--client=2", "--rate=50", "--time=3", "--log")
		pgbench.Dir = logs
		require.NoError(t, pgbench.Start())
		application = append(application, pgbench)
	}
	a.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'`, "6")
	rollout := start(t, a, "migrate", "up", dir, "--parallel", "1")
	awaitStatus(t, a, "2 | ok | 2 | (1,2) b, (2,1) c")
	awaitStatus(t, a, "waits for backend "+strconv.Itoa(open.PID())+" (app, forgetful) on cell (1,1) a")
	for _, pgbench := range application {
		require.NoError(t, pgbench.Wait())
	}
	files, err := filepath.Glob(filepath.Join(logs, "pgbench_log.*"))
	require.NoError(t, err)
	longest := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			latency, _ := strconv.Atoi(fields[2])
			lag, _ := strconv.Atoi(fields[6])
			longest = max(longest, latency-lag)
		}
	}
	assert.Greater(t, longest, 100_000, "the migration did queue for its lock")
	assert.Less(t, longest, 1_000_000, "microseconds that a statement waited")

	// A caller's lock_timeout ends the wait, for a plan too.
	for _, verb := range []string{"plan", "up"} {
		impatient := a.Command(t, "migrate", verb, dir, "--on", "db=a")
		impatient.Env = append(impatient.Env, "PGOPTIONS=-c lock_timeout=200ms")
		if verb == "up" {
			requireStatus(t, 0, f.migrate(t, "stop"))
			requireStatus(t, 3, rollout.result(), "%", "/3 ") // its progress
		}
		requireStatus(t, 1, testgrid.Run(t, impatient), "longer than lock_timeout")
	}
	rollout = start(t, a, "migrate", "up", dir)
	a.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'narugn migrate by %' AND wait_event_type = 'Lock'`, "1")
	open.Exec(`COMMIT`)
	requireStatus(t, 0, rollout.result(), "2 | ok | 3")
}
