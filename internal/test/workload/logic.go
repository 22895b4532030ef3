// Package workload is what the tests of faults and upgrades keep a grid busy
// with: Logic, a job, and callers whose every answer is checked.
package workload

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

//go:embed logic.sql
var logic string

// Logic is a script whose cell function "edition" gives the edition's name.
func Logic(edition string) string { return strings.Replace(logic, "EDITION", edition, 1) }

// Install prepares the grid of a cell for the workload, with the Logic of edition "first".
func Install(t testing.TB, db *testgrid.Database) {
	t.Helper()
	db.Exec(t, `SELECT narugn.exec('CREATE TABLE public.gate ()')`)
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1::text)`, Logic("first"))
}

// The job squares the numbers up to jobSize, and stops half way until Finish.
const (
	jobSize     = 600
	segmentSize = 10
)

// Job is the id of a job that cannot end before Finish.
type Job string

// StartJob submits a job, and returns when some of it is done.
func StartJob(t testing.TB, db *testgrid.Database) Job {
	t.Helper()
	db.Exec(t, `SELECT narugn.exec('DELETE FROM public.gate')`)
	id := db.Rows(t, fmt.Sprintf(`SELECT narugn.job_submit('squares', 1, %d, %d, '{%d}', attempts => 30)`,
		jobSize, segmentSize, jobSize/2))[0]
	db.WaitRows(t, fmt.Sprintf(`SELECT segments_done > 0 FROM narugn.job_status('%s')`, id), "t")
	return Job(id)
}

// Release lets the job's second half run on the cells that db reaches.
func (Job) Release(t testing.TB, db *testgrid.Database) {
	t.Helper()
	db.Exec(t, `SET narugn.partial = on; SELECT narugn.exec('INSERT INTO public.gate DEFAULT VALUES')`)
}

// Finish releases the job, waits for it, and requires each result once and in order.
func (j Job) Finish(t testing.TB, db *testgrid.Database) {
	t.Helper()
	j.Release(t, db)
	db.Exec(t, `SELECT narugn.job_wait($1)`, string(j))
	want := make([]string, jobSize)
	for i := range want {
		want[i] = strconv.Itoa((i + 1) * (i + 1))
	}
	require.Equal(t, want, db.Rows(t, `SELECT output FROM narugn.job_results($1)`, string(j)))
}

// Retry waits for the failure that a load of Logic brings on a job, and resumes it.
func (j Job) Retry(t testing.TB, db *testgrid.Database) {
	t.Helper()
	db.WaitRows(t, fmt.Sprintf(`SELECT state FROM narugn.job_status('%s')`, j), "failed")
	db.Exec(t, `SELECT narugn.job_retry($1)`, string(j))
}
