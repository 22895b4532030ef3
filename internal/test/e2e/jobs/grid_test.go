// Package jobs tests jobs on grids of real processes.
package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// shared is a row of three cells, so a lease for the last passes a relay. Only the last allows the program "sh".
var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	return newGrid(t, 3, 1, testgrid.Prepare(func(c *testgrid.Cell) {
		if c.At.X == 3 {
			c.Flags = append(c.Flags, "--task", "sh="+writeProgram(t, `lo=$1 code=$3; shift 3; eval "$code"`))
		}
	}))
})

func writeProgram(t testing.TB, body string) string {
	path := filepath.Join(testgrid.Dir(t), "program")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

// newGrid starts a grid with two slots a cell and the tasks of testdata.
func newGrid(t testing.TB, width, height int32, options ...testgrid.Option) *testgrid.Grid {
	g := testgrid.New(t, width, height, append(options, testgrid.Flags("--slots", "2"))...)
	for _, c := range g.Cells {
		c.Exec(t, `
			CREATE TABLE public.closed (gate text, from_segment bigint DEFAULT 1);
			CREATE TABLE public.counted (gate text, batch bigint);
			GRANT ALL ON public.closed, public.counted TO narugn_user`)
	}
	load(t, g.Cells[0], tasks(t))
	return g
}

func tasks(t testing.TB) string {
	script, err := os.ReadFile("testdata/tasks.sql")
	require.NoError(t, err)
	return string(script)
}

func load(t testing.TB, c *testgrid.Cell, script string) {
	c.Exec(t, `SELECT narugn.execute_sync('logic', $1)`, script)
}

// job is a job, followed from one database.
type job struct {
	t  testing.TB
	on *testgrid.Database
	id string
}

// submit runs a call of job_submit, job_map or job_each.
func submit(t testing.TB, on *testgrid.Database, call string, args ...any) job {
	t.Helper()
	return job{t: t, on: on, id: on.Rows(t, "SELECT narugn."+call, args...)[0]}
}

func (j job) from(other *testgrid.Database) job {
	j.on = other
	return j
}

// call runs job_wait, job_cancel or the like.
func (j job) call(function string) error {
	return j.on.Try(j.t, "SELECT narugn."+function+"($1)", j.id)
}

func (j job) must(function string) job {
	j.t.Helper()
	require.NoError(j.t, j.call(function))
	return j
}

// query fills in the job's id for each %[1]s.
func (j job) query(sql string) string { return fmt.Sprintf(sql, "'"+j.id+"'") }

func (j job) rows(sql string) []string {
	j.t.Helper()
	return j.on.Rows(j.t, j.query(sql))
}

func (j job) await(sql string, want ...string) {
	j.t.Helper()
	j.on.WaitRows(j.t, j.query(sql), want...)
}

// outputs waits for the job to succeed.
func (j job) outputs() []string {
	j.t.Helper()
	return j.must("job_wait").rows(`SELECT output FROM narugn.job_results(%s)`)
}

// awaitBackends waits until so many of the job's segments are inside their task, on the whole server.
func (j job) awaitBackends(n int) {
	j.t.Helper()
	j.await(`SELECT count(*) FROM pg_stat_activity WHERE application_name ^@ ('narugn job ' || %s) AND state = 'active' AND query ~ 'task_'`, fmt.Sprint(n))
}

// closeGate holds the test's gated segments on some cells, from a segment on.
func closeGate(t testing.TB, fromSegment int, cells ...*testgrid.Cell) {
	for _, c := range cells {
		c.Exec(t, `INSERT INTO public.closed VALUES ($1, $2)`, t.Name(), fromSegment)
	}
}

func openGate(t testing.TB, cells ...*testgrid.Cell) {
	for _, c := range cells {
		c.Exec(t, `DELETE FROM public.closed WHERE gate = $1`, t.Name())
	}
}

func numbers(lo, hi int) (texts []string) {
	for n := lo; n <= hi; n++ {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

// requireCounted requires that the cells committed each batch of a task_count job once, and that its results say so.
func requireCounted(j job, gate string, batches int, cells ...*testgrid.Cell) {
	j.t.Helper()
	j.must("job_wait")
	for _, c := range cells {
		require.Equal(j.t, numbers(1, batches), c.Rows(j.t, `SELECT batch FROM public.counted WHERE gate = $1 ORDER BY batch`, gate), "on %v", c.At)
		require.Equal(j.t, numbers(1, batches), j.rows(`SELECT output FROM narugn.job_results(%s) WHERE c::text = '`+c.At.String()+`'`), "of %v", c.At)
	}
}

func requireFault(t testing.TB, err error, code, text string) {
	t.Helper()
	fault := testgrid.PgError(t, err)
	require.Contains(t, fault.Message+"\n"+fault.Detail+"\n"+fault.Hint, text)
	require.Equal(t, code, fault.Code, fault.Message)
}

func awaitNotification(t testing.TB, conn *pgx.Conn, payload string) {
	ctx, cancel := context.WithTimeout(t.Context(), testgrid.Patience)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(ctx)
		require.NoError(t, err)
		if notification.Payload == payload {
			return
		}
	}
}
