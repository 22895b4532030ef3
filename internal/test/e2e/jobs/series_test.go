package jobs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// Quick segments go to the database several at a time. These tests put one that is not quick, or that fails, among them.

// submitCounting submits 2,000 jobs that each count their runs in a sequence and add a row, and of which the 1,500th also runs other code.
func submitCounting(t *testing.T, home *testgrid.Cell, name, code string) (odd job) {
	home.Exec(t, fmt.Sprintf(`CREATE SEQUENCE public.%s_runs; CREATE TABLE public.%[1]s (n int UNIQUE DEFERRABLE INITIALLY DEFERRED, xid xid8)`, name))
	load(t, home, tasks(t)+fmt.Sprintf(`
		CREATE FUNCTION task_%s(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM nextval('public.%[1]s_runs');
			INSERT INTO public.%[1]s VALUES (lo, pg_current_xact_id());
			IF lo = 1500 THEN %s; END IF;
			RETURN NEXT lo::text;
		END $$`, name, code))
	ids := home.Rows(t, `SELECT narugn.job_submit_many($1, array_fill(''::text, '{2000}'), target => '1,1', attempts => 2)`, name)
	return job{t: t, on: home.Database, id: ids[1499]}
}

// requireOthersRanOnce waits for all jobs but the odd one, which has run so many times.
func requireOthersRanOnce(t *testing.T, home *testgrid.Cell, name string, oddRuns int) {
	home.WaitRows(t, `SELECT count(*) FROM narugn.job JOIN narugn.job_result AS r ON job = id
		WHERE task = '`+name+`' AND lo <> 1500 AND r.attempts = 1 AND output = ARRAY[lo::text]`, "1999")
	require.Equal(t, []string{fmt.Sprint("1999|1999|", 1999+oddRuns)},
		home.Rows(t, fmt.Sprintf(`SELECT count(*), count(DISTINCT xid), (SELECT last_value FROM public.%s_runs) FROM public.%[1]s`, name)))
}

func TestQuickJobsPassASlowOne(t *testing.T) {
	home := shared(t).Cell(1, 1)
	holder := home.Connect(t)
	testgrid.Rows(t, holder, `SELECT pg_advisory_lock(1500)`)
	slow := submitCounting(t, home, "passing", `SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1500)`)
	slow.awaitBackends(1)
	requireOthersRanOnce(t, home, "passing", 1)
	testgrid.Rows(t, holder, `SELECT pg_advisory_unlock(1500)`)
	require.Equal(t, []string{"1500"}, slow.outputs())
	require.Equal(t, []string{"2000"}, home.Rows(t, `SELECT last_value FROM public.passing_runs`))
}

func TestCancelOfASlowJobSparesThoseSentWithIt(t *testing.T) {
	home := shared(t).Cell(1, 1)
	slow := submitCounting(t, home, "sparing", `PERFORM pg_sleep(600)`)
	slow.awaitBackends(1)
	slow.must("job_cancel").awaitBackends(0)
	requireOthersRanOnce(t, home, "sparing", 1)
}

func TestJobThatFailsAtItsCommitFailsAlone(t *testing.T) {
	home := shared(t).Cell(1, 1)
	failing := submitCounting(t, home, "clashing", `INSERT INTO public.clashing VALUES (lo)`)
	requireFault(t, failing.call("job_wait"), "23505", "(attempt 2)")
	requireOthersRanOnce(t, home, "clashing", 2)
}
