package jobs

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestResultsComeInOrderFromAnyCell(t *testing.T) {
	g := shared(t)
	j := submit(t, g.Cell(1, 1).Database, `job_submit('numbers', 1, 20000, 7, min_cells => 3)`)
	for _, c := range g.Cells {
		j := j.from(c.Database)
		require.Equal(t, numbers(1, 20000), j.outputs())
		require.Equal(t, []string{"(1,1)|done|2858|2858|0"}, j.rows(`SELECT home, state, segments_done, segments_total, cells_at_work FROM narugn.job_status(%s)`))
		require.Equal(t, []string{"done"}, j.rows(`SELECT state FROM narugn.jobs WHERE id = %s`))
		require.Equal(t, []string{"2858|20000|20000|done|1"}, j.rows(`SELECT segment, lo, hi, state, attempts FROM narugn.job_segments(%s, 2858)`))
	}
	require.Equal(t, []string{"3|7"}, j.rows(`SELECT count(DISTINCT c), max(z) FROM narugn.job_results(%s)`))
}

func TestRangesTouchBigintsEnds(t *testing.T) {
	home := shared(t).Cell(1, 1).Database
	const lowest, highest = "-9223372036854775808", "9223372036854775807"
	j := submit(t, home, `job_submit('bounds', $1, $2, $2)`, lowest, highest)
	require.Equal(t, []string{lowest + "..-2", "-1..9223372036854775805", "9223372036854775806.." + highest}, j.outputs())
	require.Equal(t, j.outputs(), j.rows(`SELECT lo || '..' || hi FROM narugn.job_segments(%s)`))
	require.Len(t, submit(t, home, `job_submit('bounds', $1, $2)`, lowest, highest).outputs(), 128)
	require.Equal(t, []string{highest}, submit(t, home, `job_submit('numbers', $1, $1)`, highest).outputs())
}

func TestMapPassesItemsUnchanged(t *testing.T) {
	home := shared(t).Cell(1, 1).Database
	const items = `ARRAY['', 'NULL', NULL, '{a,"b"}', E'\\ \n', 'é😀']`
	j := submit(t, home, `job_map('echo', `+items+`, '[5:5]={last}')`).must("job_wait")
	require.Equal(t, []string{"t|6"}, j.rows(`SELECT array_agg(output) FILTER (WHERE z = 1) = `+items+`, count(*) FILTER (WHERE z = 2 AND output = 'last') FROM narugn.job_results(%s)`))
	require.Empty(t, submit(t, home, `job_map('echo', '{}')`).outputs())
	require.Equal(t, numbers(1, 3000), submit(t, home, `job_map('echo', ARRAY(SELECT generate_series(1, 3000)::text))`).outputs())
}

func TestBadInput(t *testing.T) {
	home := shared(t).Cell(1, 1).Database
	for _, test := range [][3]string{
		{`job_submit('numbrs', 1, 2)`, "42883", "gated, numbers, sh, sql"},
		{`job_submit(NULL, 1, 2)`, "22023", "needs a task"},
		{`job_submit('numbers', 2, 1)`, "22023", "the range from 2 to 1 is empty"},
		{`job_submit('numbers', NULL, 1)`, "22023", "the range from NULL to 1"},
		{`job_submit('numbers', 1, 2, 0)`, "22023", "segment_size is 0"},
		{`job_submit('numbers', 1, 2, -1)`, "22023", "segment_size is -1"},
		{`job_submit('numbers', 0, 9223372036854775807, 1)`, "54000", "larger segment_size"},
		{`job_submit('numbers', 1, 2, payload => '{{a},{b}}')`, "22023", "one-dimensional"},
		{`job_submit('numbers', 1, 2, payload => ARRAY[repeat('x', 17000000)])`, "54000", "16 MiB"},
		{`job_submit('numbers', 1, 2, target => 'region=mars')`, "42704", "region=mars"},
		{`job_submit('numbers', 1, 2, min_cells => 0)`, "22023", "min_cells"},
		{`job_submit('numbers', 1, 2, min_cells => 3, max_cells => 2)`, "22023", "max_cells is 2"},
		{`job_submit('numbers', 1, 2, attempts => 0)`, "22023", "attempts"},
		{`job_submit('numbers', 1, 2, timeout => '-1s')`, "22023", "timeout"},
		{`job_map('numbers', NULL)`, "22023", "items"},
		{`job_map('sh', '{NULL}')`, "22023", "only a Logic task can be given NULL"},
		{`job_each('sh')`, "42883", "needs a Logic task"},
		{`job_each('void')`, "42809", "would never end"},
		{`job_each('count', pause => '-1s')`, "22023", "pause"},
		{`job_wait(NULL)`, "22023", "NULL"},
	} {
		requireFault(t, home.Try(t, "SELECT narugn."+test[0]), test[1], test[2])
	}
	unknown := job{t: t, on: home, id: "00000000-0000-0000-0000-000000000000"}
	for _, function := range []string{"job_wait", "job_status", "job_results", "job_segments", "job_cancel", "job_retry", "job_delete"} {
		requireFault(t, unknown.call(function), "42704", "there is no job "+unknown.id)
	}
}

func TestStatusSaysWhatAJobWaitsFor(t *testing.T) {
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('numbers', 1, 100000000, 1, min_cells => 4)`)
	j.await(`SELECT state, segments_total, waiting_for FROM narugn.job_status(%s)`,
		"waiting|100000000|min_cells = 4: task numbers can run on 3 of the 3 cells in its target")
	requireFault(t, j.call("job_results"), "55000", "job_wait")
	requireFault(t, j.call("job_segments"), "54000", "from_segment")
	requireFault(t, j.call("job_retry"), "55000", "is waiting")
	requireFault(t, j.must("job_delete").call("job_status"), "42704", "there is no job")
}

func TestSubmitIsPartOfTheCallersTransaction(t *testing.T) {
	g := shared(t)
	conn := g.Cell(1, 1).Connect(t)
	testgrid.Rows(t, conn, `BEGIN`)
	id := testgrid.Rows(t, conn, `SELECT narugn.job_submit('numbers', 1, 2)`)[0]
	require.Equal(t, []string{"waiting"}, testgrid.Rows(t, conn, `SELECT state FROM narugn.job_status($1)`, id))
	_, err := conn.Exec(t.Context(), `SELECT narugn.job_wait($1)`, id)
	requireFault(t, err, "55000", "COMMIT")
	testgrid.Rows(t, conn, `ROLLBACK`)
	requireFault(t, job{t: t, on: g.Cell(3, 1).Database, id: id}.call("job_status"), "42704", "there is no job")
}

func TestEndIsAnnouncedOnlyAtTheHome(t *testing.T) {
	g := shared(t)
	home, far := g.Cell(1, 1).Connect(t), g.Cell(3, 1).Connect(t)
	testgrid.Rows(t, home, `LISTEN narugn_jobs`)
	testgrid.Rows(t, far, `LISTEN narugn_jobs`)
	awaitNotification(t, home, submit(t, g.Cell(1, 1).Database, `job_submit('numbers', 1, 2)`).id)
	own := submit(t, g.Cell(3, 1).Database, `job_submit('numbers', 1, 2)`).must("job_wait")
	first, err := far.WaitForNotification(t.Context())
	require.NoError(t, err)
	require.Equal(t, own.id, first.Payload)
}

func TestFailureRetryAndPartialResults(t *testing.T) {
	g := shared(t)
	closeGate(t, 0, g.Cells...)
	sql := `SELECT ($1 / ($1 <> 3 OR NOT EXISTS (SELECT FROM public.closed WHERE gate = '` + t.Name() + `'))::int)::text`
	j := submit(t, g.Cell(1, 1).Database, `job_submit('sql', 1, 3, 1, ARRAY[$1], attempts => 2)`, sql).from(g.Cell(3, 1).Database)
	requireFault(t, j.call("job_wait"), "22012", "division by zero (attempt 2)")
	requireFault(t, j.call("job_results"), "55000", "division by zero")
	require.Equal(t, []string{"3|failed|2|division by zero"}, j.rows(`SELECT segment, state, attempts, last_error FROM narugn.job_segments(%s, 3)`))
	partial := j.on.Psql(t, j.query(`SET narugn.partial = on; SELECT count(*) <= 2 FROM narugn.job_results(%s)`))
	require.Contains(t, partial.OK(t), "t")
	require.Contains(t, partial.Stderr, "WARNING")

	openGate(t, g.Cells...)
	require.Equal(t, numbers(1, 3), j.must("job_retry").outputs())
	requireFault(t, j.call("job_retry"), "55000", "is done")
}

func TestCancelStopsSegmentsAndRetryKeepsFinishedOnes(t *testing.T) {
	g := shared(t)
	closeGate(t, 11, g.Cells...)
	j := submit(t, g.Cell(1, 1).Database, `job_submit('gated', 1, 30, 1, ARRAY[$1])`, t.Name()).from(g.Cell(2, 1).Database)
	j.await(`SELECT segments_done, cells_at_work FROM narugn.job_status(%s)`, "10|3")
	j.awaitBackends(6)
	finished := j.rows(`SELECT * FROM narugn.job_results(%s, 1, 10)`)
	j.must("job_cancel").awaitBackends(0)
	requireFault(t, j.call("job_wait"), "57014", "was cancelled")

	openGate(t, g.Cells...)
	require.Equal(t, numbers(1, 30), j.must("job_retry").outputs())
	require.Equal(t, finished, j.rows(`SELECT * FROM narugn.job_results(%s, 1, 10)`))
}

func TestFinishedSegmentsCanBeReadPastAnUnfinishedOne(t *testing.T) {
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('sql', 1, 5, 1, '{SELECT $1::text FROM pg_sleep(600 * ($1 = 2)::int)}')`)
	defer j.must("job_delete")
	j.await(`SELECT segments_done FROM narugn.job_status(%s)`, "4")
	require.Equal(t, numbers(3, 5), j.rows(`SELECT output FROM narugn.job_results(%s, 3, 5)`))
	for _, bounds := range []string{"1, 2", "2, 3", "1, 5"} {
		requireFault(t, j.on.Try(t, j.query(`SELECT narugn.job_results(%s, `+bounds+`)`)), "55000", "incomplete")
	}
}

func TestTimeoutStopsASegment(t *testing.T) {
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('sql', 1, 1, 1, '{SELECT pg_sleep(600)::text}', attempts => 1, timeout => '100ms')`)
	requireFault(t, j.call("job_wait"), "57014", "timeout of 100ms")
	j.awaitBackends(0)
}

func TestSegmentsHaveTheSubmittersSettingsAndLeaveNothingBehind(t *testing.T) {
	home := shared(t).Cell(1, 1)
	conn := home.Connect(t)
	_, err := conn.Exec(t.Context(), `SET TimeZone = 'Pacific/Auckland'; SET app.user_id = 7; SET narugn.forward = 'app.user_id'`)
	require.NoError(t, err)
	const look = `CREATE TEMP TABLE seen AS SELECT concat_ws(' ', current_setting('TimeZone'), current_setting('app.user_id'), current_setting('work_mem'),
		current_user, (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND objid = 4711)); GRANT SELECT ON seen TO PUBLIC; `
	for leave, segments := range map[string]int{
		`SET app.user_id = 8; SET work_mem = '9MB'; SELECT pg_advisory_lock_shared(4711); SET ROLE narugn_user`: 200,
		`SET SESSION AUTHORIZATION narugn_user`:      100,
		`SET default_transaction_read_only = on`:     100,
		`DECLARE held CURSOR WITH HOLD FOR SELECT 1`: 40,
		`PREPARE mine AS SELECT 1`:                   30,
	} {
		id := testgrid.Rows(t, conn, `SELECT narugn.job_submit('do', 1, $1, 1, ARRAY[$2, 'TABLE seen'], '1,1', attempts => 1)`, segments, look+leave)[0]
		j := job{t: t, on: home.Database, id: id}.must("job_wait")
		require.Equal(t, []string{fmt.Sprint("Pacific/Auckland 7 4MB postgres 0|", segments)},
			j.rows(`SELECT output, count(*) FROM narugn.job_results(%s) GROUP BY 1`), leave)
	}
}

func TestTaskLimits(t *testing.T) {
	home := shared(t).Cell(1, 1).Database
	run := func(task, code string) error {
		return submit(t, home, `job_submit($1, 1, 1, 1, ARRAY[$2], attempts => 1)`, task, code).call("job_wait")
	}
	requireFault(t, run("sql", `SELECT repeat('x', 70000000)`), "54000", "limit of 64 MiB")
	requireFault(t, run("sql", `SELECT output FROM narugn.execute_sync('ping')`), "0A000", "inside")
	requireFault(t, run("sh", `echo 'disk full' >&2; exit 3`), "38000", "segment 1 on cell (3,1) narugn_cell_3_1: disk full (exit status 3)")
	requireFault(t, run("sh", `printf '\377\000' >&2; exit 1`), "38000", "exit status 1")
	requireFault(t, run("sh", `printf '\377'`), "22021", "not UTF-8")
}

func TestProgramRunsOnlyWhereItIsAllowed(t *testing.T) {
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('sh', 1, 3, 1, ARRAY['echo "$lo $NARUGN_CELL $1"', '$(date); *'], target => $1)`,
		"os="+runtime.GOOS+" arch="+runtime.GOARCH)
	require.Equal(t, []string{"1 3,1 $(date); *", "2 3,1 $(date); *", "3 3,1 $(date); *"}, j.outputs())
}

func TestEachRunsOnItsTargetAndIsDeletedEverywhere(t *testing.T) {
	g := shared(t)
	j := submit(t, g.Cell(1, 1).Database, `job_each('count', ARRAY[$1, '20'], '2,1..3,1', max_cells => 1, pause => '1ms')`, t.Name())
	requireCounted(j, t.Name(), 20, g.Cells[1:]...)
	require.Empty(t, g.Cell(1, 1).Rows(t, `SELECT FROM public.counted WHERE gate = $1`, t.Name()))
	require.Equal(t, []string{"2|2"}, j.rows(`SELECT segments_done, segments_total FROM narugn.job_status(%s)`))
	j.must("job_delete")
	for _, c := range g.Cells {
		require.Empty(t, c.Rows(t, `SELECT FROM narugn.job_batch WHERE job = $1 UNION ALL SELECT FROM narugn.job_result WHERE job = $1`, j.id))
	}
}

func TestLoadFailsRunningJobsAndRetryResumesThem(t *testing.T) {
	g := shared(t)
	closeGate(t, 5, g.Cells...)
	j := submit(t, g.Cell(1, 1).Database, `job_submit('gated', 1, 20, 1, ARRAY[$1])`, t.Name())
	j.await(`SELECT segments_done FROM narugn.job_status(%s)`, "4")

	next, dir := strings.Replace(tasks(t), "RETURN NEXT lo::text", "RETURN NEXT (lo + 100)::text", 1), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tasks.sql"), []byte(next), 0o600))
	require.Contains(t, g.Cell(3, 1).Narugn(t, "logic", "plan", dir).OK(t), j.id)
	require.Equal(t, []string{"running|4"}, j.rows(`SELECT state, segments_done FROM narugn.job_status(%s)`))

	defer load(t, g.Cell(1, 1), tasks(t))
	g.Cell(3, 1).Narugn(t, "logic", "deploy", dir).OK(t) // does not wait for the gate
	requireFault(t, j.call("job_wait"), "55000", "job_retry resumes it")
	j.must("job_retry").awaitBackends(6)

	// The retry that follows a load at once finds the job failed.
	j.on.Exec(t, `SELECT narugn.job_retry($1) FROM (SELECT count(*) FROM narugn.execute_sync('logic', $2)) AS loaded`, j.id, next)
	openGate(t, g.Cells...)
	require.Equal(t, append(numbers(1, 4), numbers(105, 120)...), j.outputs())
}

func TestManyJobsAtOnce(t *testing.T) {
	home := shared(t).Cell(1, 1)
	ids := home.Rows(t, `SELECT narugn.job_submit('numbers', n, n) FROM generate_series(1, 200) AS n`)
	home.Exec(t, `SELECT narugn.job_wait(id) FROM unnest($1::uuid[]) AS id`, ids)
	require.Equal(t, numbers(1, 200), home.Rows(t, `SELECT output FROM unnest($1::uuid[]) AS id, narugn.job_results(id)`, ids))
}

func TestSegmentsCountInCellStats(t *testing.T) {
	home := shared(t).Cell(1, 1)
	before := home.Rows(t, `SELECT sum(segments) FROM narugn.cell_stats()`)[0]
	submit(t, home.Database, `job_submit('bounds', 1, 50, 1)`).must("job_wait")
	require.Equal(t, []string{"50"}, home.Rows(t, `SELECT sum(segments) - $1::bigint FROM narugn.cell_stats()`, before))
}

func TestCancelEndsAProgramAndItsChildren(t *testing.T) {
	// The pipe reaches its end only when every process that holds it has gone.
	fifo := filepath.Join(t.TempDir(), "alive")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('sh', 1, 1, 1, ARRAY['exec 3>"$1"; sleep 600 & echo >&3; wait', $1])`, fifo)
	alive, err := os.Open(fifo)
	require.NoError(t, err)
	defer alive.Close()
	_, err = alive.Read(make([]byte, 1))
	require.NoError(t, err)
	j.must("job_cancel")
	_, err = alive.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestClashInATableNamedLikeNarugnsFailsTheJob(t *testing.T) {
	home := shared(t).Cell(1, 1)
	home.Exec(t, `CREATE TABLE public.job_batch (n int PRIMARY KEY)`)
	const payload = `ARRAY['INSERT INTO public.job_batch VALUES (1), (1)', 'SELECT 1']`
	for _, call := range []string{`job_submit('do', 1, 1, 1, ` + payload + `, '1,1', attempts => 1)`, `job_each('do', ` + payload + `, '1,1')`} {
		requireFault(t, submit(t, home.Database, call).call("job_wait"), "23505", "job_batch_pkey")
	}
}

func TestATasksConnectionFailureIsNotTakenForTheCallers(t *testing.T) {
	const payload = `ARRAY[$$DO $do$ BEGIN RAISE connection_failure USING MESSAGE = 'far server gone'; END $do$ $$, 'SELECT 1']`
	j := submit(t, shared(t).Cell(1, 1).Database, `job_submit('do', 1, 1, 1, `+payload+`, attempts => 1)`)
	requireFault(t, j.call("job_wait"), "08006", "far server gone")
	require.NotContains(t, j.call("job_wait").Error(), "went away")
}
