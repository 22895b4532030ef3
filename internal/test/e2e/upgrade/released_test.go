package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

// releases has the commit of each release, all of whose grids the current build must open.
var releases = map[string]string{"0.1.0": "76fb913558e10ea0419c0aa2643d41ea21e4510a"}

// Both versions of Logic have these tasks. Like the workload's, they stop half way until public.gate has a row.
const storedTasks = `
	CREATE FUNCTION wait_past(n bigint, last bigint) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		WHILE n > last AND NOT EXISTS (SELECT FROM public.gate) LOOP
			PERFORM pg_sleep(0.1);
		END LOOP;
	END $$;
	CREATE FUNCTION task_session(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$
		SELECT wait_past(lo, 2);
		SELECT concat_ws(' ', current_setting('app.tenant'), current_setting('work_mem'), current_setting('TimeZone'),
		                 pg_has_role('narugn_admin', 'USAGE'))
	$$;
	CREATE FUNCTION task_book(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$
		SELECT wait_past(lo, 2);
		INSERT INTO ledger SELECT -lo WHERE lo <= 4 RETURNING id::text
	$$;`

// Only the first has this State, so the second sets it aside.
const storedMemos = `
	CREATE TYPE mood AS ENUM ('glad', 'sad');
	CREATE TABLE memo (id serial PRIMARY KEY, mood mood);
	SELECT state_table('memo');`

// storedQueries read what a grid holds, in words that every release understands.
var storedQueries = []string{
	`SELECT c, server, state, dbname, tags, logic_version, polygon FROM narugn.cells ORDER BY c`,
	`SELECT version, parent, hash, origin, loaded_at, script FROM narugn.logic_history ORDER BY 1`,
	`SELECT c, output FROM narugn.execute_sync('edition') ORDER BY c`,
	`SELECT * FROM narugn.query_json('SELECT kind, name, set_aside_by FROM narugn.logic_state') ORDER BY 1, 2`,
	`SELECT * FROM narugn.query_json('TABLE ledger') ORDER BY 1, 2`,
	`SELECT id, home, task, kind, segments_total, logic_version, submitted_at FROM narugn.jobs ORDER BY id`,
	`SELECT id, state, r.* FROM narugn.jobs, narugn.job_results(id) AS r WHERE kind = 'map' ORDER BY segment`,
}

// storedGrid is three cells, a process each, whose owner is no superuser.
type storedGrid struct {
	testgrid.Grid
	answers                   [][]string // to storedQueries
	squares                   workload.Job
	withSettings, onEveryCell string // more unfinished jobs
}

func TestAGridOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	for version, commit := range releases {
		g := storeGrid(t, testgrid.ReleasedBinary(t, version, commit))
		require.Contains(t, g.Cells[0].Log(t), "version="+version)
		var dumps []string
		for _, cell := range g.Cells {
			// What the shared login owns cannot be restored on another server.
			dumps = append(dumps, dump(t, cell.Database, "--exclude-table-data", "narugn.door", "--no-comments", "--exclude-table", "draft"))
		}
		t.Run(version+" in place", func(t *testing.T) {
			a := g.Cells[0]
			// A caller that is in a view when the upgrade begins goes on to read the core's tables.
			session := a.Caller(t, `BEGIN; PREPARE listing AS TABLE narugn.cells`)
			caller := session.Begin(`DO $$ BEGIN
				WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'narugn.cells'::regclass) LOOP PERFORM pg_sleep(0.01); END LOOP;
				PERFORM FROM narugn.door; END $$`)
			go func() {
				_, err := caller.Wait()
				assert.NoError(t, err)
				_, err = session.Conn.Exec(t.Context(), `ROLLBACK`)
				assert.NoError(t, err)
			}()
			g.openWhole(t)
			assert.Equal(t, []string{"0|narugn_user"}, a.Rows(t, `SELECT count(*), (SELECT tableowner FROM pg_tables WHERE tablename = 'draft')
				FROM pg_roles WHERE rolname ~ '^narugn_login_'`), "what the shared login owned is every user's, as it was")
			assert.Equal(t, []string{"2"}, a.As(t, "analyst", "analyst").Rows(t, `UPDATE public.draft SET n = 2 RETURNING n`))
			assert.NotContains(t, testgrid.Run(t, a.Tool(t, "pg_dump")).OK(t), "admin_token text")
		})

		server := testgrid.NewManagedServer(t)
		server.Database("postgres").As(t, "app", "app").Exec(t, `CREATE ROLE narugn_user; CREATE ROLE narugn_admin`)
		for i, cell := range g.Cells {
			cell.Database = server.CreateOwned(t, cell.Name)
			testgrid.Run(t, cell.Tool(t, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=on", "--file", dumps[i])).OK(t)
			cell.Process = testgrid.NewProcess(t, g.SecretFile, cell.Database)
		}
		t.Run(version+" from a dump", g.openWhole)
	}
}

// storeGrid has a released program make a grid and fill it, and then stops it whole.
func storeGrid(t *testing.T, released string) *storedGrid {
	g := &storedGrid{Grid: testgrid.Grid{Postgres: testgrid.NewManagedServer(t), SecretFile: testgrid.SecretFile(t)}}
	for i, at := range testgrid.Draw(1, 1, "###") {
		db := g.Postgres.CreateOwned(t, fmt.Sprint("tenant_", i))
		cell := &testgrid.Cell{At: at, Database: db, Process: testgrid.NewProcess(t, g.SecretFile, db)}
		cell.Binary, cell.Flags = released, []string{"--slots", "6"} // room for every job to be stuck at once
		g.Cells = append(g.Cells, cell)
	}
	a, z := g.Cells[0], g.Cells[2]
	adopt := testgrid.Command(t, "adopt", "--pg", a.URL, "--match", "tenant_*", "--area", "1,1..3,1", "--server", "shop")
	adopt.Path = released
	testgrid.Run(t, adopt).OK(t)
	g.Heal(t)

	a.Exec(t, `SELECT narugn.set_tag('region', 'eu')`)
	z.Exec(t, `SELECT narugn.set_tag('plan', 'gold, "légal"')`)
	a.Exec(t, `SELECT narugn.exec('CREATE TABLE public.gate (); GRANT SELECT ON public.gate TO narugn_user')`)
	const load = `SELECT narugn.execute_sync('logic', $1::text)`
	a.Exec(t, load, workload.Logic("first")+storedTasks+storedMemos)
	a.Exec(t, `SELECT narugn.exec('INSERT INTO ledger SELECT (here()).x * 100 + generate_series(1, 9); INSERT INTO memo (mood) VALUES (''sad'')')`)
	z.Exec(t, load, workload.Logic("second")+storedTasks)
	a.Exec(t, `SELECT narugn.job_wait($1)`, a.Rows(t, `SELECT narugn.job_map('squares', '{100,200,300}')`)[0])

	a.Exec(t, createAnalyst)
	a.Exec(t, `SELECT narugn.exec('GRANT CREATE ON SCHEMA public TO narugn_user')`)
	a.As(t, "analyst", "analyst").Exec(t, `SELECT narugn.exec('CREATE TABLE public.draft AS SELECT 1 AS n')`)
	g.withSettings = strings.TrimSpace(z.As(t, "analyst", "analyst").Psql(t, `SET narugn.forward = 'app.tenant, work_mem';
		SET app.tenant = 'acme'; SET work_mem = '5MB'; SET TimeZone = 'Asia/Tokyo'; SELECT narugn.job_submit('session', 1, 4, 1)`).OK(t))
	g.onEveryCell = a.Rows(t, `SELECT narugn.job_each('book')`)[0]
	a.WaitRows(t, `SELECT count(*) FROM narugn.query_json('SELECT id FROM ledger WHERE id < 0')`, "6")
	a.WaitRows(t, `SELECT segments_done FROM narugn.jobs WHERE task = 'session'`, "2")
	g.squares = workload.StartJob(t, g.Cells[1].Database)

	a.WaitRows(t, `SELECT count(*) FROM narugn.cells WHERE logic_version = 2 AND tags ?| '{region,plan}'`, "2")
	for _, query := range storedQueries {
		rows := a.Rows(t, query)
		require.NotEmpty(t, rows, query)
		g.answers = append(g.answers, rows)
	}
	g.stop(t)
	return g
}

func (g *storedGrid) stop(t *testing.T) {
	for _, cell := range g.Cells {
		cell.Stop(t)
	}
}

// openWhole serves the grid with the current build, finds all that was stored, and goes on from there.
func (g *storedGrid) openWhole(t *testing.T) {
	for _, cell := range g.Cells {
		cell.Binary = testgrid.Binary(t)
	}
	g.Heal(t)
	a := g.Cells[0]
	for i, query := range storedQueries {
		assert.Equal(t, g.answers[i], a.Rows(t, query), query)
	}

	g.squares.Finish(t, a.Database)
	a.Exec(t, `SELECT narugn.job_wait($1), narugn.job_wait($2)`, g.withSettings, g.onEveryCell)
	assert.Equal(t, []string{"acme 5MB Asia/Tokyo f|4"}, a.Rows(t, `SELECT output, count(*) FROM narugn.job_results($1) GROUP BY 1`, g.withSettings))
	assert.Equal(t, []string{"12|12"}, a.Rows(t, `SELECT count(*), count(DISTINCT (c, output)) FROM narugn.job_results($1)`, g.onEveryCell))

	a.Exec(t, `SELECT narugn.logic_deploy($1)`, workload.Logic("second")+storedTasks)
	assert.Equal(t, []string{"2"}, a.Rows(t, `SELECT max(version) FROM narugn.logic_history`), "the same script counts as a change")
	a.Narugn(t, "logic", "rollback").OK(t)
	a.Exec(t, `SELECT narugn.exec('INSERT INTO memo (mood) VALUES (''glad'')')`)
	assert.Equal(t, []string{"1 sad, 2 glad|13|3"}, a.Rows(t, `SELECT memos, entries, count(*) FROM narugn.query($$
		SELECT string_agg(id || ' ' || mood, ', ' ORDER BY id), (SELECT count(*) FROM ledger) FROM memo
		$$) AS (c narugn.cds, memos text, entries bigint) GROUP BY 1, 2`))
	g.stop(t)
}
