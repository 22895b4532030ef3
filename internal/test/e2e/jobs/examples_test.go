package jobs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func example(t testing.TB, path string) string {
	return filepath.Join(testgrid.Root(t), "examples", path)
}

func build(t testing.TB, path string) string {
	program := filepath.Join(testgrid.Dir(t), "program")
	testgrid.GoBuild(t, testgrid.Root(t), program, example(t, path))
	return program
}

func runScript(t *testing.T, c *testgrid.Cell, path string) string {
	script, err := os.ReadFile(example(t, path))
	require.NoError(t, err)
	return c.Psql(t, string(script)).OK(t)
}

var exampleGrid = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	return testgrid.New(t, 2, 1, testgrid.Packed(), testgrid.Flags("--task", "sieve="+build(t, "primes/program")))
})

func TestPrimesExample(t *testing.T) {
	home := exampleGrid(t).Cell(1, 1)
	home.Narugn(t, "logic", "deploy", example(t, "primes/logic")).OK(t)
	const summary = `SELECT count(*), bool_and(rises), min(p), max(p)
		FROM (SELECT output::int AS p, output::int > lag(output::int) OVER () AS rises FROM narugn.job_results(%s)) AS primes`
	for _, task := range []string{"primes", "sieve"} {
		require.Equal(t, []string{"270015|t|1000003|4999999"}, submit(t, home.Database, `job_submit($1, 1000000, 5000000)`, task).must("job_wait").rows(summary))
		require.Equal(t, []string{"78498|t|2|999983"}, submit(t, home.Database, `job_submit($1, 1, 999999)`, task).must("job_wait").rows(summary))
		require.Equal(t, strings.Fields("2 3 5 7 11 13"), submit(t, home.Database, `job_submit($1, -3, 16)`, task).outputs())
	}
}

func TestPiExample(t *testing.T) {
	home := exampleGrid(t).Cell(1, 1)
	home.Narugn(t, "logic", "deploy", example(t, "pi/logic")).OK(t)
	estimate, count, _ := strings.Cut(strings.TrimSpace(runScript(t, home, "pi/run.sql")), "|")
	pi, err := strconv.ParseFloat(estimate, 64)
	require.NoError(t, err)
	require.InDelta(t, 3.1416, pi, 0.01) // over eight standard deviations
	require.Equal(t, "40", count)
}

func TestBackfillExample(t *testing.T) {
	home := exampleGrid(t).Cell(1, 1)
	runScript(t, home, "backfill/setup.sql")
	home.Narugn(t, "logic", "deploy", example(t, "backfill/logic")).OK(t)
	id := home.Narugn(t, "job", "each", "backfill", "5000", "--pause", "20ms", "--max-cells", "4", "--wait").OK(t)
	require.Equal(t, []string{"8|40000"}, home.Rows(t, `SELECT count(*), sum(output::int) FROM narugn.job_results($1)`, strings.TrimSpace(id)))
	require.Equal(t, []string{"40000"}, home.Rows(t, `SELECT sum(n)
		FROM narugn.query('SELECT count(*) FROM orders WHERE total_cents = total * 100') AS t(c narugn.cds, n bigint)`))
}

func TestManual(t *testing.T) {
	testgrid.Doc{Path: "docs/jobs.md", On: exampleGrid(t).Cell(1, 1).Database}.Run(t)
}

func TestEmbedExample(t *testing.T) {
	t.Parallel()
	db := testgrid.NewDatabase(t)
	cmd := exec.Command(build(t, "embed"), "-secret-file", testgrid.SecretFile(t),
		"-listen", "127.0.0.1:0", "-sql-listen", "127.0.0.1:0", "-http-listen", "127.0.0.1:0")
	cmd.Env, cmd.Stderr = append(os.Environ(), "NARUGN_DB="+db.URL), t.Output()
	require.NoError(t, cmd.Start())
	defer func() {
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		require.NoError(t, cmd.Wait())
	}()
	db.WaitRows(t, `SELECT count(*) FROM narugn.door`, "1")
	db.Narugn(t, "configure", "--at", "1,1").OK(t)
	require.Contains(t, submit(t, db, `job_submit('collatz', 1, 999999)`).outputs(), "837799 524")
}
