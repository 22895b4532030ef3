package jobs

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestSubmitManyMakesAJobOfEachItem(t *testing.T) {
	home := shared(t).Cell(1, 1)
	const look = `SELECT current_setting('application_name') || ' ' || $1 / ($1 <> 1500)::int`
	ids := home.Rows(t, `SELECT narugn.job_submit_many('sql', array_fill($1::text, '{3000}'), attempts => 2)`, look)
	requireFault(t, job{t: t, on: home.Database, id: ids[1499]}.call("job_wait"), "22012", "division by zero (attempt 2)")
	home.WaitRows(t, `SELECT count(*) FROM narugn.job WHERE state IN ('waiting', 'running') AND task = 'sql'`, "0")
	require.Equal(t, []string{"2999"}, home.Rows(t, `SELECT count(*) FROM unnest($1::uuid[]) WITH ORDINALITY AS given(id, n)
		JOIN narugn.job_result ON job = id AND attempts = 1 AND output = ARRAY['narugn job ' || id || ' by postgres ' || n]`, ids))

	require.Equal(t, []string{"a|last", "|last"}, func() (rows []string) {
		for _, id := range home.Rows(t, `SELECT narugn.job_submit_many('echo', '{a,NULL}', '{last}')`) {
			outputs := job{t: t, on: home.Database, id: id}.must("job_wait").rows(`SELECT concat(output) FROM narugn.job_results(%s)`)
			rows = append(rows, outputs[0]+"|"+outputs[1])
		}
		return rows
	}())
	require.Empty(t, home.Rows(t, `SELECT narugn.job_submit_many('echo', '{}')`))
	requireFault(t, home.Try(t, `SELECT narugn.job_submit_many('echo', NULL)`), "22023", "one-dimensional")
	requireFault(t, home.Try(t, `SELECT narugn.job_submit_many('ehco', '{a}')`), "42883", "no task")
}

func TestJobsOfOneQueueKeepTheirOwnSettings(t *testing.T) {
	home := shared(t).Cell(1, 1)
	conn := home.Connect(t)
	testgrid.Rows(t, conn, `BEGIN`)
	want := map[string][]string{}
	for _, zone := range []string{"Asia/Tokyo", "Europe/Oslo", "Asia/Dubai"} {
		testgrid.Rows(t, conn, `SELECT set_config('TimeZone', $1, true)`, zone)
		want[zone] = testgrid.Rows(t, conn, `SELECT narugn.job_submit_many('sql', array_fill('SHOW TimeZone'::text, '{300}'))`)
	}
	testgrid.Rows(t, conn, `COMMIT`)
	for zone, ids := range want {
		home.Exec(t, `SELECT narugn.job_wait(id) FROM unnest($1::uuid[]) AS id`, ids)
		require.Equal(t, []string{zone + "|300"}, home.Rows(t, `SELECT output[1], count(*) FROM narugn.job_result WHERE job = ANY ($1) GROUP BY 1`, ids))
	}
}

func TestJobThatCommitsAfterLaterOnesRuns(t *testing.T) {
	home := shared(t).Cell(1, 1)
	conn := home.Connect(t)
	testgrid.Rows(t, conn, `BEGIN`)
	testgrid.Rows(t, conn, `SAVEPOINT inner_one`)
	early := job{t: t, on: home.Database, id: testgrid.Rows(t, conn, `SELECT narugn.job_submit('numbers', 1, 1)`)[0]}
	submit(t, home.Database, `job_submit('numbers', 1, 1)`).must("job_wait")
	testgrid.Rows(t, conn, `COMMIT`)
	early.await(`SELECT state FROM narugn.job WHERE id = %s`, "done")
}

func TestBacklogNeverReadsAWholeTable(t *testing.T) {
	g := newGrid(t, 1, 1)
	home := g.Cell(1, 1)
	// Statistics from an idle moment say that no job is active. These then wait for a second cell, which never comes.
	submit(t, home.Database, `job_submit('numbers', 1, 1)`).must("job_wait")
	home.Exec(t, `VACUUM ANALYZE narugn.job`)
	home.Exec(t, `ALTER TABLE narugn.job SET (autovacuum_enabled = off)`)
	home.Exec(t, `SELECT narugn.job_submit('numbers', 1, 2, min_cells => 2) FROM generate_series(1, 1000)`)
	for i := range 20 {
		home.Exec(t, `SELECT narugn.job_submit('numbers', 1, 2) FROM generate_series(1, 10)`)
		home.Exec(t, `SELECT narugn.job_submit_many('numbers', array_fill(''::text, '{90}'))`)
		home.WaitRows(t, `SELECT count(*) FROM narugn.job_result`, strconv.Itoa(1+110*(i+1)))
	}
	home.Stop(t) // its backends report their counts as they end
	home.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'narugn%'`, "0")
	home.WaitRows(t, `SELECT n_tup_upd >= 2000 FROM pg_stat_user_tables WHERE relname = 'job'`, "t")
	read, err := strconv.Atoi(home.Rows(t, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'job'`)[0])
	require.NoError(t, err)
	require.Less(t, read, 2*3000, "each job is read once to be fetched, and at most once to be stored")
}

func TestJobWhoseItemsAreLostFails(t *testing.T) {
	home := shared(t).Cell(1, 1)
	conn := home.Connect(t)
	testgrid.Rows(t, conn, `BEGIN`)
	j := job{t: t, on: home.Database, id: testgrid.Rows(t, conn, `SELECT narugn.job_map('echo', '{a,b,c}')`)[0]}
	testgrid.Rows(t, conn, `DELETE FROM narugn.job_item WHERE job = $1 AND segment = 2`, j.id)
	testgrid.Rows(t, conn, `COMMIT`)
	requireFault(t, j.call("job_wait"), "XX001", "narugn.job_item lacks some of the items")
}

func TestUsualSettingsAreNotStoredAndStillOutrankTheCells(t *testing.T) {
	g := newGrid(t, 1, 1, testgrid.Prepare(func(c *testgrid.Cell) {
		c.Exec(t, `ALTER DATABASE `+c.Name+` SET xmlbinary = hex`)
	}))
	home := g.Cell(1, 1)
	conn := home.Connect(t)
	for _, value := range []string{"base64", "hex"} {
		testgrid.Rows(t, conn, `SET xmlbinary = `+value)
		j := job{t: t, on: home.Database, id: testgrid.Rows(t, conn, `SELECT narugn.job_submit('sql', 1, 1, 1, '{SHOW xmlbinary}')`)[0]}
		require.Equal(t, []string{value}, j.outputs())
	}
	require.Equal(t, []string{"1|5"}, home.Rows(t, `SELECT count(settings -> 'xmlbinary'), min((SELECT count(*) FROM jsonb_object_keys(settings))) FROM narugn.job`))
}
