package upgrade

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

// dump writes a cell's database to a file of SQL.
func dump(t *testing.T, db *testgrid.Database, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cell.sql")
	testgrid.Run(t, db.Tool(t, "pg_dump", append(flags, "--file", path)...)).OK(t)
	return path
}

// restore loads a dump into a new database, and stops at the first error.
func restore(t *testing.T, server *testgrid.Server, name, path string) *testgrid.Database {
	t.Helper()
	db := server.CreateDatabase(t, name, "")
	testgrid.Run(t, db.Tool(t, "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=on", "--file", path)).OK(t)
	return db
}

// newServer starts a server that has never held a cell, with the roles that a dump names.
func newServer(t *testing.T) *testgrid.Server {
	t.Helper()
	server := testgrid.NewServer(t, nil)
	server.Database("postgres").Exec(t, `CREATE ROLE narugn_user; CREATE ROLE narugn_admin IN ROLE narugn_user`)
	return server
}

// visit counts a visit to one item a batch. Batches past public.reach wait.
const visit = `
	CREATE FUNCTION task_visit(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
	BEGIN
		WHILE lo > (SELECT batch FROM public.reach) LOOP
			PERFORM pg_sleep(0.1);
		END LOOP;
		RETURN QUERY UPDATE public.item SET visits = visits + 1 WHERE id = lo RETURNING id::text;
	END $$;`

func TestARestoredCellTakesItsPlaceAndACopyIsRefused(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 2)
	a, z := g.Cell(1, 1), g.Cell(2, 2)
	const load = `SELECT narugn.execute_sync('logic', $1::text)`
	a.Exec(t, `SELECT exec('CREATE TABLE item AS SELECT id, 0 AS visits FROM generate_series(1, 10) id')`)
	a.Exec(t, `SELECT exec('CREATE TABLE reach AS SELECT 3 AS batch')`)
	a.Exec(t, load, workload.Logic("first")+visit)
	a.Exec(t, `SELECT exec('INSERT INTO ledger VALUES (1)')`)
	job := a.Rows(t, `SELECT job_each('visit')`)[0]
	z.WaitRows(t, `SELECT sum(visits) FROM item`, "3")
	backup := dump(t, z.Database)

	// The grid moves on: more batches, a write, and two versions of Logic.
	a.Exec(t, `SELECT exec('UPDATE reach SET batch = 6')`)
	z.WaitRows(t, `SELECT sum(visits) FROM item`, "6")
	a.Exec(t, `SELECT exec('INSERT INTO ledger VALUES (2)')`)
	a.Exec(t, load, workload.Logic("second")+visit)
	a.Exec(t, load, workload.Logic("third")+visit)
	workload.Job(job).Retry(t, a.Database)

	refuseCopy(t, g, restore(t, g.Postgres, "copy", backup))
	elsewhere := newServer(t)
	refuseCopy(t, g, restore(t, elsewhere, "copy", backup))

	// The host is lost, and the cell comes back on another, at another address.
	z.Kill(t)
	z.Database = restore(t, elsewhere, "restored", backup)
	z.Process = testgrid.NewProcess(t, g.SecretFile, z.Database)
	z.Start(t)
	g.WaitUp(t)
	require.Equal(t, []string{"third|4"}, z.Rows(t, `SELECT output, count(*) FROM narugn.execute_sync('edition') GROUP BY 1`))
	require.Equal(t, []string{"1"}, z.Rows(t, `TABLE narugn_logic.ledger`), "an old call ran again")
	require.Equal(t, []string{"restored"}, a.Rows(t, `SELECT dbname FROM cells WHERE c = (2,2)::cds`))
	require.Equal(t, []string{"t"}, a.Rows(t, `SELECT connstr ~ ('\m' || $1 || '\M') FROM cells WHERE c = (2,2)::cds`,
		z.Rows(t, `SHOW port`)[0]), "the map still names the lost server")

	a.Exec(t, `SELECT exec('UPDATE public.reach SET batch = 100')`)
	a.Exec(t, `SELECT job_wait($1)`, job)
	require.Equal(t, []string{"1|40"}, a.Rows(t,
		`SELECT visits, count(*) FROM query('SELECT visits FROM item') AS (c cds, visits int) GROUP BY 1`))
	require.Equal(t, []string{"40|40"}, a.Rows(t, `SELECT count(*), count(DISTINCT (c, output)) FROM job_results($1)`, job))
}

// refuseCopy serves a copy of (2,2) beside the living one, which must stay the one that answers.
func refuseCopy(t *testing.T, g *testgrid.Grid, copied *testgrid.Database) {
	// The dump says where the original's process is, and how to log in to it.
	require.ErrorContains(t, copied.Try(t, `SELECT narugn.execute_sync('ping')`), "is not running")
	process := testgrid.NewProcess(t, g.SecretFile, copied)
	process.Start(t)
	require.Equal(t, 1, process.Wait(t))
	require.Contains(t, process.Log(t), "is a copy of a cell that is still running")
	require.Contains(t, process.Log(t), "Stop the original")
	for _, cell := range g.Cells {
		require.Equal(t, []string{fmt.Sprint("(2,2)|", g.Cell(2, 2).Name)},
			cell.Rows(t, `SELECT * FROM query('SELECT current_database()::text', '2,2') AS (c cds, name text)`))
	}
}
