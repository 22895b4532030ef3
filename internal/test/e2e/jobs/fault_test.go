package jobs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// faulty is a 2x2 grid for tests that break things. The cell (2,2) has a PostgreSQL server of its own.
var faulty = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	return newGrid(t, 2, 2, testgrid.OwnServer(2, 2), testgrid.Flags("--dead-after", "2s"))
})

// healed returns the faulty grid with every cell up, a job's home in it, and the cell farthest from that.
func healed(t *testing.T) (g *testgrid.Grid, home, far *testgrid.Cell) {
	g = faulty(t)
	g.Heal(t)
	return g, g.Cell(1, 1), g.Cell(2, 2)
}

// stuckOn submits forty segments, and returns when all are done but the two that a cell holds at its gate.
func stuckOn(t *testing.T, g *testgrid.Grid, home, worker *testgrid.Cell) job {
	closeGate(t, 1, g.Cells...)
	j := submit(t, home.Database, `job_submit('gated', 1, 40, 1, ARRAY[$1])`, t.Name())
	// A segment that is lent but not yet inside its task may still be handed back, at no cost.
	j.awaitBackends(6)
	j.from(worker.Database).awaitBackends(2)
	for _, c := range g.Cells {
		if c != worker {
			openGate(t, c)
		}
	}
	j.await(`SELECT segments_done FROM narugn.job_status(%s)`, "38")
	return j
}

func TestSegmentsOfALostWorkerFinishElsewhere(t *testing.T) {
	for name, test := range map[string]struct {
		fault   func(*testing.T, *testgrid.Cell)
		retried string
	}{
		"killed":  {func(t *testing.T, c *testgrid.Cell) { c.Kill(t) }, "2"},
		"frozen":  {func(t *testing.T, c *testgrid.Cell) { c.Freeze(t) }, "2"},
		"stopped": {func(t *testing.T, c *testgrid.Cell) { c.Stop(t) }, "0"},
		"database crashed": {func(t *testing.T, c *testgrid.Cell) {
			require.NoError(t, c.Server.Stop(t.Context(), pgserver.Immediate))
		}, "2"},
	} {
		t.Run(name, func(t *testing.T) {
			g, home, far := healed(t)
			j := stuckOn(t, g, home, far)
			test.fault(t, far)
			require.Equal(t, numbers(1, 40), j.outputs())

			// A thawed worker finishes its segments too, and nobody takes their results.
			g.Heal(t)
			openGate(t, far)
			j.from(far.Database).awaitBackends(0)
			require.Equal(t, numbers(1, 40), j.outputs())
			require.Equal(t, []string{test.retried + "|0"},
				j.rows(`SELECT count(*) FILTER (WHERE attempts > 1), count(*) FILTER (WHERE c = '(2,2)'::narugn.cds) FROM narugn.job_segments(%s)`))
		})
	}
}

func TestJobAndWaitersOutliveTheHome(t *testing.T) {
	g, home, far := healed(t)
	j := stuckOn(t, g, home, far)
	returned := make(chan error)
	for _, c := range []*testgrid.Cell{home, far} {
		conn := c.Connect(t)
		go func() {
			_, err := conn.Exec(t.Context(), j.query(`SELECT narugn.job_wait(%s)`))
			returned <- err
		}()
		c.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT narugn.job_wait%'`, "1")
	}

	home.Kill(t)
	j.from(far.Database).awaitBackends(0) // the job pauses
	requireFault(t, j.from(far.Database).call("job_status"), "08001", "(1,1)")
	list := far.Narugn(t, "job", "list")
	require.Equal(t, 3, list.Status, list.Stderr)
	require.Contains(t, list.Stderr, "(1,1)")

	openGate(t, far)
	home.Start(t)
	require.NoError(t, <-returned)
	require.NoError(t, <-returned)
	require.Equal(t, numbers(1, 40), j.outputs())
}

func TestCancelWhileAWorkerIsFrozen(t *testing.T) {
	g, home, far := healed(t)
	j := stuckOn(t, g, home, far)
	closeGate(t, 1, g.Cells[:3]...)
	far.Freeze(t)
	j.must("job_cancel")
	home.Restart(t)
	g.Heal(t)
	j.from(far.Database).awaitBackends(0)
	j.awaitBackends(0)
	require.Equal(t, []string{"cancelled|38"}, j.rows(`SELECT state, segments_done FROM narugn.job_status(%s)`))
}

func TestEachResumesFromARestoredDatabase(t *testing.T) {
	g, home, far := healed(t)
	const batches = `SELECT count(*) FROM public.counted WHERE gate = 'TestEachResumesFromARestoredDatabase'`
	closeGate(t, 4, home, far)
	j := submit(t, home.Database, `job_each('count', ARRAY[$1, '10'])`, t.Name())
	far.WaitRows(t, batches, "3")
	dump := filepath.Join(t.TempDir(), "dump.sql")
	require.NoError(t, os.WriteFile(dump, []byte(testgrid.Run(t, far.Tool(t, "pg_dump")).OK(t)), 0o600))

	// The cell finishes its part, and only then goes back to the dump.
	openGate(t, far)
	j.await(`SELECT segments_done FROM narugn.job_status(%s)`, "3")
	far.Stop(t)
	restored := far.Server.CreateDatabase(t, "restored", "")
	testgrid.Run(t, restored.Tool(t, "psql", "-v", "ON_ERROR_STOP=1", "-f", dump)).OK(t)
	far.Database, far.Databases = restored, []string{restored.URL}
	far.Start(t)
	j.await(`SELECT segments_done FROM narugn.job_status(%s)`, "2")

	openGate(t, home, far)
	requireCounted(j, t.Name(), 10, g.Cells...)
}

func TestARestoredHomeDoesNotRunADeletedJobAgain(t *testing.T) {
	g := newGrid(t, 2, 1)
	home, other := g.Cells[0], g.Cells[1]
	closeGate(t, 2, other)
	j := submit(t, home.Database, `job_each('count', ARRAY[$1, '3'])`, t.Name())
	other.WaitRows(t, `SELECT count(*) FROM public.counted`, "1")
	dump := filepath.Join(t.TempDir(), "dump.sql")
	require.NoError(t, os.WriteFile(dump, []byte(testgrid.Run(t, home.Tool(t, "pg_dump")).OK(t)), 0o600))
	openGate(t, other)
	j.must("job_wait").must("job_delete")

	home.Stop(t)
	restored := home.Server.CreateDatabase(t, "restored_home", "")
	testgrid.Run(t, restored.Tool(t, "psql", "-v", "ON_ERROR_STOP=1", "-f", dump)).OK(t)
	home.Database, home.Databases = restored, []string{restored.URL}
	home.Start(t)
	g.Heal(t)
	requireFault(t, j.from(restored).call("job_wait"), "55000", "has been deleted since")
	require.Equal(t, numbers(1, 3), other.Rows(t, `SELECT batch FROM public.counted ORDER BY 1`))
}

func TestBatchWaitsForItsLostRun(t *testing.T) {
	g, home, far := healed(t)
	far.Exec(t, `CREATE TABLE public.queue AS SELECT 1 AS n`)
	closeGate(t, 1, far)
	// With the check off, the backend outlives its client, as it does when the client's host loses power.
	j := submit(t, home.Database, `job_each('sql', ARRAY[$1], '2,2')`, `
		WITH taken AS (
		    DELETE FROM public.queue WHERE n IN (SELECT n FROM public.queue FOR UPDATE SKIP LOCKED)
		    RETURNING set_config('client_connection_check_interval', '0', true)
		)
		SELECT task_gated($1, $1, '{`+t.Name()+`}') FROM taken`).from(far.Database)
	const waits = `SELECT count(*) FROM pg_stat_activity WHERE application_name ^@ ('narugn job ' || %s) AND wait_event = `
	j.await(waits+`'PgSleep'`, "1")
	far.Kill(t)
	g.Heal(t)
	j.await(waits+`'advisory'`, "1")

	openGate(t, far)
	require.Equal(t, []string{"1"}, j.outputs())
	require.Empty(t, far.Rows(t, `TABLE public.queue`))
}
