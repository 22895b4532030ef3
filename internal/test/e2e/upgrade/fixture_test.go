package upgrade

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

var keepDump = flag.String("keep-dump", "", "write this build's dump to a `file`, as scripts/release-fixture does")

// Each file in testdata is a cell as one release left it. None is ever edited or removed.
func TestDumpsOfEveryReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	dumps, err := filepath.Glob("testdata/cell-*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, dumps)
	for _, path := range dumps {
		t.Run(filepath.Base(path), func(t *testing.T) { openWhole(t, path) })
	}
}

func TestADumpOfThisBuildOpensWhole(t *testing.T) {
	t.Parallel()
	cell := testgrid.New(t, 1, 1).Cell(1, 1)
	workload.Install(t, cell.Database)
	cell.Exec(t, `SELECT execute_sync('logic', $1::text)`, workload.Logic("second"))
	cell.Exec(t, `INSERT INTO ledger SELECT generate_series(1, 100)`)
	cell.Exec(t, `SELECT set_tag('region', 'eu')`)
	workload.StartJob(t, cell.Database)
	path := dump(t, cell.Database)
	openWhole(t, path)

	if *keepDump != "" {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*keepDump, text, 0o644))
	}
}

// openWhole serves a dump, and looks for its place, tag, Logic, State and unfinished job.
func openWhole(t *testing.T, path string) {
	db := restore(t, newServer(t), "restored", path)
	testgrid.NewProcess(t, testgrid.SecretFile(t), db).Start(t)
	db.WaitRows(t, `SELECT c, state, tags ->> 'region', logic_version FROM narugn.cells`, "(1,1)|up|eu|2")
	const edition = `SELECT output FROM narugn.execute_sync('edition')`
	require.Equal(t, []string{"second"}, db.Rows(t, edition))

	jobs := db.Rows(t, `SELECT id FROM narugn.jobs WHERE segments_done BETWEEN 1 AND segments_total - 1`)
	require.Len(t, jobs, 1)
	workload.Job(jobs[0]).Finish(t, db)

	db.Narugn(t, "logic", "rollback").OK(t)
	require.Equal(t, []string{"first"}, db.Rows(t, edition))
	require.Equal(t, []string{"100|5050"}, db.Rows(t, `SELECT count(*), sum(id) FROM narugn_logic.ledger`))
}
