package memory_test

import (
	"bytes"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestReadersThatStopHoldNobodyUp(t *testing.T) {
	const (
		readers  = 4 // more than a cell has connections
		rowsEach = 1000
		local    = `SELECT n, repeat('x', 4000) AS v FROM generate_series(1, 1000) AS n`
		long     = `SELECT _cell, n, repeat('x', 4000) AS v FROM narugn.here(), generate_series(1, 1000) AS n`
	)
	inBothLayouts(t, 2, func(t *testing.T, g *testgrid.Grid) {
		home, cells := g.Cell(1, 1), len(g.Cells)
		// stall starts readers, each of which returns what reads the rest and counts all its rows.
		stall := func(name string, want int, start func(*testing.T) func() int) {
			step(t, g, name, func(t *testing.T) {
				var rest []func() int
				for range readers {
					rest = append(rest, start(t))
				}
				assert.Equal(t, strconv.Itoa(cells), g.Cell(2, 2).Caller(t).Row(`SELECT sum(n) FROM query('SELECT 1') AS t(c cds, n int)`))
				for _, read := range rest {
					assert.Equal(t, want, read())
				}
			})
		}
		cursor := func(sql string) func(*testing.T) func() int {
			return func(t *testing.T) func() int {
				conn, last := connect(t, home.GridURL()), map[string]int{}
				fetch := func(sql string) int {
					results, err := conn.Exec(t.Context(), sql).ReadAll()
					require.NoError(t, err)
					rows := results[len(results)-1].Rows
					for _, row := range rows {
						cell := string(bytes.Join(row[:len(row)-2], nil))
						last[cell]++
						require.Equal(t, strconv.Itoa(last[cell]), string(row[len(row)-2]), "a cell's rows keep their order")
					}
					return len(rows)
				}
				first := fetch("BEGIN; DECLARE rows CURSOR FOR " + sql + "; FETCH 1 FROM rows")
				return func() int { return first + fetch("FETCH ALL FROM rows") }
			}
		}
		stall("cursors", cells*rowsEach, cursor(long))
		stall("cursors on the login cell", rowsEach, cursor(local))
		stall("a client that leaves its socket unread", cells*rowsEach, func(t *testing.T) func() int {
			result := connect(t, home.GridURL()).ExecParams(t.Context(), long, nil, nil, nil, nil)
			require.True(t, result.NextRow())
			return func() int { return int(mustClose(t, result).RowsAffected()) }
		})
		piped := func(command func(*testing.T) *exec.Cmd) func(*testing.T) func() int {
			return func(t *testing.T) func() int {
				cmd := command(t)
				out, err := cmd.StdoutPipe()
				require.NoError(t, err)
				require.NoError(t, cmd.Start())
				_, err = out.Read(make([]byte, 1))
				require.NoError(t, err)
				return func() int {
					text, err := io.ReadAll(out)
					require.NoError(t, err)
					require.NoError(t, cmd.Wait())
					return strings.Count(string(text), "x\n")
				}
			}
		}
		stall("the command line", cells*rowsEach, piped(func(t *testing.T) *exec.Cmd { return home.Command(t, "query", "--format", "csv", local) }))
		stall("psql", cells*rowsEach, piped(func(t *testing.T) *exec.Cmd {
			return home.Tool(t, "psql", "-XAtq", "-v", "FETCH_COUNT=10", "-c", `SELECT * FROM query($$`+local+`$$) AS t(c cds, n int, v text)`)
		}))
	}, testgrid.Flags("--pool", "5"))
}

func mustClose(t *testing.T, result *pgconn.ResultReader) pgconn.CommandTag {
	tag, err := result.Close()
	require.NoError(t, err)
	return tag
}
