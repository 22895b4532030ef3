package memory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// wide makes so many rows of so many MB. On the grid port, here() makes it a statement for every cell.
func wide(rows, megabytes int) string {
	return fmt.Sprintf(`SELECT repeat(repeat('0123456789', 1000), %d) AS v FROM narugn.here(), generate_series(1, %d)`, 100*megabytes, rows)
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestAProcessKeepsItsBudget(t *testing.T) {
	program := filepath.Join(testgrid.Dir(t), "line")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\nhead -c 20000000 /dev/zero | tr '\\0' x\n"), 0o700))
	inBothLayouts(t, 4, func(t *testing.T, g *testgrid.Grid) {
		home, cells := g.Cell(1, 1), len(g.Cells)
		lengths := func(sql string) string {
			return `SELECT sum(octet_length(v)) FROM query($$` + sql + `$$) AS t(c cds, v text)`
		}
		step(t, g, "three rows of 10 MB on each cell", func(t *testing.T) {
			assert.Equal(t, strconv.Itoa(cells*30e6), home.Caller(t).Row(lengths(wide(3, 10))))
		})
		step(t, g, "many callers, some partial", func(t *testing.T) {
			var calls []*testgrid.Pending
			for i := range 12 {
				calls = append(calls, g.Cells[i%cells].Caller(t, fmt.Sprintf("SET narugn.partial = %t", i%2 == 0)).Begin(lengths(wide(1, 2))))
			}
			for _, call := range calls {
				assert.Equal(t, []string{strconv.Itoa(cells * 2e6)}, call.Rows())
			}
		})
		step(t, g, "the command line", func(t *testing.T) {
			var printed counter
			cmd := home.Command(t, "query", "--format", "csv", wide(1, 5))
			cmd.Stdout = &printed
			require.NoError(t, cmd.Run())
			assert.Equal(t, len("c,v\n")+cells*(len(`"(1,1)",`+"\n")+5e6), int(printed))
		})
		step(t, g, "the grid port", func(t *testing.T) {
			var readers errgroup.Group
			for _, encoding := range []string{"UTF8", "LATIN1"} {
				connect := func() *pgconn.PgConn { return connect(t, home.GridURL()+"?client_encoding="+encoding) }
				rows, copying := connect(), connect()
				readers.Go(func() error {
					result, bytes := rows.ExecParams(t.Context(), wide(1, 3), nil, nil, nil, nil), 0
					for result.NextRow() {
						bytes += len(result.Values()[0])
					}
					assert.Equal(t, cells*3e6, bytes)
					_, err := result.Close()
					return err
				})
				readers.Go(func() error {
					var copied counter
					_, err := copying.CopyTo(t.Context(), &copied, "COPY ("+wide(1, 1)+") TO STDOUT")
					assert.Equal(t, cells*(len("\n")+1e6), int(copied))
					return err
				})
			}
			require.NoError(t, readers.Wait())
		})
		step(t, g, "large arguments", func(t *testing.T) {
			const sql = `SELECT sum(n) FROM query('SELECT octet_length($1::text)', %s, ARRAY[repeat(repeat('x', 1000), 10000)]) AS t(c cds, n int)`
			assert.Equal(t, strconv.Itoa(cells*10e6), home.Caller(t).Row(fmt.Sprintf(sql, "NULL")))
			var calls []*testgrid.Pending
			for range 12 {
				calls = append(calls, home.Caller(t).Begin(fmt.Sprintf(sql, "'2,2'")))
			}
			for _, call := range calls {
				assert.Equal(t, []string{"10000000"}, call.Rows())
			}
		})
		step(t, g, "errors that quote a wide value", func(t *testing.T) {
			failure := home.Caller(t).Fails("22P02", `SELECT * FROM query($$SELECT v::int FROM (`+strings.Replace(wide(1, 5), "'0", "'é", 1)+`) AS t$$) AS t(c cds, n int)`)
			assert.True(t, strings.HasSuffix(failure.Message, "…"))
		})

		job := func(t *testing.T, task string, segments int) {
			a := home.Caller(t)
			id := a.Row(`SELECT job_submit($1, 1, $2::int, segment_size => 1)`, task, segments)
			a.Exec(`SELECT job_wait($1)`, id)
			assert.Equal(t, strconv.Itoa(segments*20e6), g.Cell(2, 2).Caller(t).Row(`SELECT sum(octet_length(output)) FROM job_results($1)`, id))
		}
		home.Caller(t).Exec(`SELECT count(*) FROM execute_sync('logic', $1)`, `CREATE FUNCTION task_wide(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
			LANGUAGE sql AS $$ SELECT repeat(repeat('x', 1000), 20000) $$`)
		step(t, g, "a job with 20 MB from each segment", func(t *testing.T) { job(t, "wide", cells) })
		step(t, g, "programs that print such lines", func(t *testing.T) { job(t, "line", min(cells, 12)) })
	}, testgrid.Flags("--task", "line="+program, "--pool", "5"))
}

func connect(t *testing.T, url string) *pgconn.PgConn {
	conn, err := pgconn.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Conn().Close() })
	return conn
}
