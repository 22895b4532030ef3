package soak_test

import (
	"flag"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Even the default is more than the limit, were any process to hold it.
var rows = flag.Int("rows", 1_000_000, "how many rows of 100 bytes and more the large call returns")

const limitMB = 100

func TestManyRowsTakeLittleMemory(t *testing.T) {
	const query = `SELECT count(*), sum(n), sum(length(s))
		FROM query($$SELECT generate_series(1, $1::bigint), repeat('x', 100)$$, params => ARRAY[$1]) AS t(c cds, n bigint, s text)`
	for _, way := range []struct {
		name, sql, partial string
		pause              bool
	}{
		{"query", query, "off", true},
		{"partial", query, "on", false},
		{"function", `SELECT count(*), sum(z), sum(length(output)) FROM execute_sync('wide', $1)`, "off", false},
	} {
		t.Run(way.name, func(t *testing.T) {
			g := shared(t)
			a, most := g.Cell(1, 1).Caller(t, `SET narugn.partial = `+way.partial), 0
			fetch := func(total int, pause bool) time.Duration {
				each, began := total/cells, time.Now()
				call := a.Begin(way.sql, strconv.Itoa(each))
				if pause {
					g.Cell(1, 1).WaitRows(t, `SELECT count(*) > 0 FROM pg_ls_tmpdir()`, "t")
					paused := time.Now()
					require.NoError(t, syscall.Kill(a.PID(), syscall.SIGSTOP))
					time.Sleep(2 * time.Second)
					require.NoError(t, syscall.Kill(a.PID(), syscall.SIGCONT))
					began = began.Add(time.Since(paused))
				}
				for ; !call.Ended(); time.Sleep(10 * time.Millisecond) {
					most = max(most, memoryMB(t, a.PID(), "RssAnon"))
				}
				assert.Equal(t, []string{fmt.Sprintf("%d|%d|%d", cells*each, cells*each*(each+1)/2, cells*each*100)}, call.Rows())
				return time.Since(began)
			}
			tenth, all := fetch(*rows/10, false), fetch(*rows, way.pause)
			largest := 0
			for _, cell := range g.Cells {
				largest = max(largest, memoryMB(t, cell.PID(), "VmHWM"))
			}
			t.Logf("%d rows took %v, and a tenth of them %v; the backend had %d MB, and the largest process %d MB", *rows, all, tenth, most, largest)
			assert.Less(t, most, limitMB)
			assert.Less(t, largest, limitMB)
		})
	}
}
