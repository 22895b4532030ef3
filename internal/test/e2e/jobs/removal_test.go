package jobs

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const countRows = `SELECT (SELECT count(*) FROM narugn.job), (SELECT count(*) FROM narugn.job_item),
	(SELECT count(*) FROM narugn.job_result), (SELECT count(*) FROM narugn.job_batch)`

func TestDeleteTakesManyJobsOfAnyHomeAndState(t *testing.T) {
	g := newGrid(t, 2, 1)
	a, b := g.Cells[0], g.Cells[1]
	closeGate(t, 1, a, b)
	kept := submit(t, a.Database, `job_submit('numbers', 1, 1)`).must("job_wait")
	ids := slices.Concat(
		[]string{submit(t, b.Database, `job_map('echo', '{a,b}')`).must("job_wait").id, submit(t, b.Database, `job_each('count', '{open,2}')`).must("job_wait").id},
		a.Rows(t, `SELECT narugn.job_submit_many('gated', array_fill($1::text, '{6000}'))`, t.Name()))
	job{t: t, on: a.Database, id: ids[2]}.awaitBackends(1)

	a.Exec(t, `CREATE ROLE deleter LOGIN PASSWORD 'deleter' IN ROLE narugn_user`)
	requireFault(t, as(t, a, "deleter").Try(t, `SELECT narugn.job_delete(VARIADIC $1::uuid[])`, ids), "42501", "submitted by another role")
	requireFault(t, a.Try(t, `SELECT narugn.job_delete($1, NULL)`, ids[0]), "22023", "NULL")
	a.Exec(t, `SELECT narugn.job_delete(VARIADIC '{}'::uuid[])`)
	a.Exec(t, `SELECT narugn.job_delete(VARIADIC $1::uuid[])`, ids)
	require.Equal(t, []string{"1|0|1|0"}, a.Rows(t, countRows))
	require.Equal(t, []string{"0|0|0|0"}, b.Rows(t, countRows))
	a.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ 'task[_]gated'`, "0")

	again := b.Narugn(t, "job", "delete", ids[0], kept.id, ids[2])
	require.Contains(t, again.Stderr, "skipped 2 of the ids")
	require.Equal(t, []string{"0|0|0|0"}, a.Rows(t, countRows))
}

func TestDeleteRefusesJobsThatItsOwnTransactionSubmitted(t *testing.T) {
	home := shared(t).Cell(1, 1)
	earlier := submit(t, home.Database, `job_submit('numbers', 1, 1)`).must("job_wait")
	home.Exec(t, `CREATE ROLE hasty LOGIN PASSWORD 'hasty' IN ROLE narugn_user`)
	for on, others := range map[*testgrid.Database][]string{home.Database: {earlier.id}, as(t, home, "hasty"): nil} {
		for _, call := range []string{`job_delete(($1::uuid[])[1])`, `job_delete(VARIADIC $1::uuid[])`} {
			session := on.Caller(t, `BEGIN`, `SAVEPOINT inner_one`)
			ids := session.Rows(`SELECT narugn.job_submit_many('numbers', '{a,b}')`)
			require.Contains(t, session.Fails("55000", `SELECT narugn.`+call, append(ids, others...)).Hint, "ROLLBACK")
			session.Exec(`COMMIT`)
			require.Empty(t, home.Rows(t, `SELECT FROM narugn.job WHERE id = ANY ($1::uuid[])`, ids))
		}
	}
	require.Equal(t, []string{"1"}, earlier.outputs(), "a call that is refused deletes nothing")

	// A job that only an old snapshot still shows is gone, and is not taken for one that has yet to commit.
	session := home.Caller(t, `BEGIN ISOLATION LEVEL REPEATABLE READ`)
	session.Exec(`SELECT narugn.job_delete($1::uuid)`, earlier.id)
	session.Exec(`SELECT narugn.job_delete(VARIADIC ARRAY[$1::uuid])`, earlier.id)
	session.Fails("42704", `SELECT narugn.job_delete($1::uuid)`, earlier.id)
}

func TestRetentionDeletesOnlyJobsThatEndedLongEnoughAgo(t *testing.T) {
	g := newGrid(t, 2, 1)
	a, b := g.Cells[0], g.Cells[1]
	require.Equal(t, "c,keep\n\"(1,1)\",forever\n\"(2,1)\",forever\n", a.Narugn(t, "job", "retention", "--format", "csv").OK(t))
	a.Exec(t, `CREATE ROLE keeper LOGIN PASSWORD 'keeper' IN ROLE narugn_user`)
	requireFault(t, as(t, a, "keeper").Try(t, `SELECT narugn.set_job_retention('1 day')`), "42501", "")
	for keep, want := range map[string]string{"730": "has no unit", "599 s": "00:09:59", "-1 day": "at least 10 minutes", "101 years": "at most 100 years"} {
		requireFault(t, a.Try(t, `SELECT narugn.set_job_retention($1)`, keep), "22023", want)
	}
	requireFault(t, a.Try(t, `SELECT narugn.set_job_retention('730')`), "22023", "has no unit")
	require.Contains(t, a.Narugn(t, "job", "retention", "1m").Stderr, "'1 month'")
	require.Contains(t, a.Narugn(t, "job", "retention", "30").Stderr, "has no unit")

	old := submit(t, b.Database, `job_each('count', '{open,2}')`).must("job_wait")
	recent := submit(t, b.Database, `job_map('echo', '{a}')`).must("job_wait")
	waiting := submit(t, b.Database, `job_submit('numbers', 1, 1, min_cells => 3)`)
	b.Exec(t, `UPDATE narugn.job SET ended_at = now() - interval '31 days' WHERE id = $1`, old.id)
	a.Narugn(t, "job", "retention", "30 days").OK(t)
	b.WaitRows(t, countRows, "2|1|1|0")
	a.WaitRows(t, countRows, "0|0|0|0")
	require.Equal(t, []string{"a"}, recent.outputs())

	// The setting outlives the process, and holds for jobs that end later.
	b.Exec(t, `UPDATE narugn.job SET ended_at = now() - interval '599.8 s' WHERE id = $1`, recent.id)
	a.Exec(t, `SELECT narugn.set_job_retention(interval '10 minutes')`)
	b.WaitRows(t, countRows, "1|0|0|0")
	b.Restart(t)
	g.Heal(t)
	b.Exec(t, `CREATE FUNCTION public.age_job() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.ended_at := NEW.ended_at - interval '1 hour'; RETURN NEW; END $$;
		CREATE TRIGGER age BEFORE UPDATE ON narugn.job FOR EACH ROW EXECUTE FUNCTION public.age_job()`)
	waiting.must("job_cancel")
	b.WaitRows(t, countRows, "0|0|0|0")

	a.Narugn(t, "job", "retention", "forever").OK(t)
	require.Equal(t, []string{"2|0"}, b.Rows(t, `SELECT count(*), count(keep) FROM narugn.job_retention()`))
}

func TestCellThatMissedADeleteDropsOnlyThatJobsBatches(t *testing.T) {
	for name, fault := range map[string]func(*testgrid.Cell, testing.TB){"stopped": (*testgrid.Cell).Stop, "frozen": (*testgrid.Cell).Freeze} {
		t.Run(name, func(t *testing.T) {
			g, home, far := healed(t)
			deleted := submit(t, home.Database, `job_each('count', '{open,2}')`).must("job_wait")
			kept := submit(t, home.Database, `job_each('count', '{open,2}')`).must("job_wait")
			fault(far, t)
			home.WaitState(t, far, "down")
			deleted.must("job_delete")
			const batches = `SELECT count(*) FROM narugn.job_batch WHERE job = %s`
			require.Equal(t, []string{"3"}, deleted.from(far.Database).rows(batches))
			g.Heal(t)
			deleted.from(far.Database).await(batches, "0")
			require.Equal(t, []string{"3"}, kept.from(far.Database).rows(batches))
		})
	}
}

func TestBatchesGoWithARemovedHomeAndNeverRunAgain(t *testing.T) {
	g := newGrid(t, 3, 1)
	down, up, home := g.Cells[0], g.Cells[1], g.Cells[2]
	closeGate(t, 3, g.Cells...)
	j := submit(t, home.Database, `job_each('count', ARRAY[$1, '5'])`, t.Name())
	for _, c := range g.Cells {
		c.WaitRows(t, `SELECT count(*) FROM narugn.job_batch`, "2")
	}
	down.Stop(t)
	up.Exec(t, `SELECT narugn.remove_cell('(3,1)')`)
	down.Start(t)
	for _, c := range g.Cells {
		c.WaitRows(t, `SELECT count(*) FROM narugn.job_batch`, "0")
	}

	openGate(t, g.Cells...)
	home.Exec(t, `SELECT narugn.configure_cell('(2,1)'::narugn.cds, $1, '(3,1)'::narugn.cds)`, "dbname="+up.Name)
	requireFault(t, j.call("job_wait"), "55000", "its home was removed")
	requireFault(t, j.must("job_retry").call("job_wait"), "55000", "its home was removed")
	require.Equal(t, numbers(1, 2), up.Rows(t, `SELECT batch FROM public.counted ORDER BY 1`))
}

func TestRemovedHomeLeavesNoWorkAndNoRecordsBehind(t *testing.T) {
	for name, options := range map[string][]testgrid.Option{"a process for each cell": nil, "one process": {testgrid.Packed()}} {
		t.Run(name, func(t *testing.T) {
			g := newGrid(t, 3, 1, options...)
			first, home := g.Cells[0], g.Cells[2]
			closeGate(t, 1, g.Cells...)
			// Quick batches keep coming while the news of the removal spreads.
			submit(t, home.Database, `job_each('count', '{open,1000000000}')`)
			first.WaitRows(t, `SELECT count(*) > 100 FROM narugn.job_batch`, "t")
			single := submit(t, home.Database, `job_submit('gated', 1, 1, 1, ARRAY[$1], '1,1')`, t.Name())
			many := home.Rows(t, `SELECT narugn.job_submit_many('gated', array_fill($1::text, '{40}'), target => '3,1')`, t.Name())
			single.awaitBackends(1)
			job{t: t, on: home.Database, id: many[0]}.awaitBackends(1)

			first.Exec(t, `SELECT narugn.remove_cell('(3,1)')`)
			for _, c := range g.Cells {
				c.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND application_name ^@ 'narugn job '`, "0")
				c.WaitRows(t, `SELECT count(*) FROM narugn.job_batch`, "0")
				require.Equal(t, []string{"0"}, c.Rows(t, `SELECT count(*) - count(DISTINCT batch) FROM public.counted`), "batches that ran twice on %v", c.At)
			}
			require.Equal(t, []string{"0|0|0|0"}, first.Rows(t, countRows))

			openGate(t, g.Cells...)
			home.Exec(t, `SELECT narugn.configure_cell('(2,1)'::narugn.cds, $1, '(3,1)'::narugn.cds)`, "dbname="+g.Cells[1].Name)
			home.Exec(t, `SELECT narugn.job_wait(id) FROM unnest($1::uuid[]) AS id`, append(many, single.id))
		})
	}
}
