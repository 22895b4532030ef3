package localgrid_test

import (
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// shared is a default grid that no test harms.
var shared = testgrid.Shared(func(t testing.TB) *local {
	l := newLocal(t)
	l.up(t)
	return l
})

func TestDefaultGrid(t *testing.T) {
	t.Parallel()
	l := shared(t)
	cells := l.up(t)
	require.Len(t, cells, 9)
	pids := map[int]bool{}
	for i, c := range cells {
		require.Equal(t, [2]int{i/3 + 1, i%3 + 1}, [2]int{c.X, c.Y})
		require.Equal(t, []string{fmt.Sprintf("narugn_cell_%[1]d_%[2]d|(%[1]d,%[2]d)|9", c.X, c.Y)},
			c.rows(t, "SELECT current_database(), here(), count(*) FROM execute_sync('ping')"))
		require.True(t, c.process().Running())
		pids[c.PID] = true
	}
	require.Len(t, pids, 9)
	require.Equal(t, cells, l.up(t), "a second up changes nothing")

	require.Equal(t, []string{`"$user", public, narugn_logic, narugn|500ms|on|t`}, cells[4].rows(t, `
		SELECT current_setting('search_path'), current_setting('client_connection_check_interval'),
		       current_setting('fsync'), current_setting('max_connections')::int > 9 * 16 + 100`))
	require.Len(t, testgrid.Rows(t, testgrid.Connect(t, cells[4].GridURL), "SELECT * FROM narugn.here()"), 9)
}

func TestPasswordStaysPrivate(t *testing.T) {
	t.Parallel()
	l := shared(t)
	password := l.postgres(t).Password()
	welcome := l.run(t, "up").OK(t)
	require.Regexp(t, `(?s)postgres://postgres@127.0.0.1:\d+/narugn_cell_1_1.*grid port +127.0.0.1:\d+.*http://127.0.0.1:\d+`, welcome)
	require.NotContains(t, welcome, password)

	// This psql prints its own arguments.
	require.NotContains(t, l.run(t, "psql", "-Xc", `\! ps -ww -o args= -p $PPID || cat /proc/$PPID/cmdline`).OK(t), password)
	exposed, err := daemon.Find(password)
	require.NoError(t, err)
	require.Empty(t, exposed)

	info, err := os.Stat(l.dir)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())
	logs, err := filepath.Glob(l.dir + "/*/*.log")
	require.NoError(t, err)
	require.Len(t, logs, 10)
	for _, path := range logs {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.NotContains(t, string(text), password, path)
	}
}

func TestPsql(t *testing.T) {
	t.Parallel()
	l := shared(t)
	require.Equal(t, "(1,1)\n", l.run(t, "psql", "-XAtc", "SELECT here()").OK(t))
	require.Equal(t, "(2,3)\n", testgrid.Narugn(t, "psql", "--dir", l.dir, "2,3", "-XAt", "--command=SELECT here()").OK(t))
	require.Equal(t, "(3,1)\n", testgrid.Narugn(t, "psql", "3,1", "--dir="+l.dir, "--", "-XAtc", "SELECT here()").OK(t))
	require.Contains(t, l.run(t, "psql", "--grid", "-XAtc", "SELECT _cell, * FROM narugn.here()").OK(t), "(3,2)|3|2\n")
	require.Contains(t, l.run(t, "psql", "--help").OK(t), "narugn psql [X,Y]")
	l.fails(t, 1, "division by zero", "psql", "-Xc", "SELECT 1/0")
	l.fails(t, 1, "its cells are (1,1) to (3,3)", "psql", "4,1")
	l.fails(t, 2, "middle", "psql", "middle")
	newLocal(t).fails(t, 1, "narugn up", "psql")
}

func TestBadInputMakesNothing(t *testing.T) {
	t.Parallel()
	l := newLocal(t)
	for size, cause := range map[string]string{
		"0x3": "at least 1", "3x0": "at least 1", "-1x3": "such as 3x3", "3": "such as 3x3", "3x3x3": "such as 3x3",
		"": "such as 3x3", "33x32": "at most 1024", "999999999x999999999": "at most 1024",
	} {
		l.fails(t, 2, cause, "up", "--grid="+size)
	}
	l.fails(t, 1, "--packed", "up", "--grid", "20x20")
	l.fails(t, 2, "no such file", "up", "--task", "thumb=./absent")
	l.fails(t, 2, "negative", "up", "--slots=-1")
	l.fails(t, 2, "--pg is empty", "up", "--pg=")
	require.Contains(t, l.run(t, "down", "--delete").OK(t), "no grid")
	require.NoDirExists(t, l.dir)

	shared(t).fails(t, 1, "is 3x3, not 2x2", "up", "--grid", "2X2")
}

func TestUpAgain(t *testing.T) {
	t.Parallel()
	l := newLocal(t)
	cells := l.up(t, "--grid", "2x2")
	cells[0].rows(t, "SELECT * FROM exec('CREATE TABLE kept AS SELECT 7 AS n')")
	again := func(t *testing.T, args ...string) (before []cell) {
		before, cells = cells, l.up(t, args...)
		require.Equal(t, []string{"28"}, cells[0].rows(t, "SELECT sum(n) FROM query('TABLE kept') AS (c cds, n int)"))
		return before
	}

	t.Run("starts only what has stopped", func(t *testing.T) {
		cells[0].kill(t)
		require.NoError(t, cells[1].process().Signal(syscall.SIGSTOP))
		require.Equal(t, "narugn_cell_1_2\n", l.run(t, "psql", "-XAtc", "SELECT current_database()").OK(t))
		before := again(t)
		require.NotEqual(t, before[0].PID, cells[0].PID)
		require.Equal(t, before[1:], cells[1:])
	})

	t.Run("after kill -9 of PostgreSQL alone", func(t *testing.T) {
		require.NoError(t, l.postgres(t).Stop(t.Context(), pgserver.Kill))
		before := again(t)
		require.Equal(t, before, cells)
	})

	t.Run("after kill -9 of everything", func(t *testing.T) {
		require.NoError(t, l.postgres(t).Stop(t.Context(), pgserver.Kill))
		for _, c := range cells {
			c.kill(t)
		}
		for i, before := range again(t) {
			require.Equal(t, [2]string{before.URL, before.GridURL}, [2]string{cells[i].URL, cells[i].GridURL})
		}
	})

	t.Run("after down, with its ports taken", func(t *testing.T) {
		addresses := cells[0].rows(t, "SELECT address FROM cells")
		for _, taken := range []string{cells[0].URL, cells[3].GridURL} {
			u, err := url.Parse(taken)
			require.NoError(t, err)
			addresses = append(addresses, u.Host)
		}
		l.run(t, "down").OK(t)
		require.Zero(t, l.postgres(t).PID())
		for _, address := range addresses {
			squatter, err := net.Listen("tcp", address)
			require.NoError(t, err)
			defer squatter.Close()
		}
		before := again(t)
		require.NotEqual(t, before[0].URL, cells[0].URL)
		require.NotEqual(t, before[3].GridURL, cells[3].GridURL)
	})

	t.Run("in the other form, which it remembers", func(t *testing.T) {
		for i, before := range again(t, "--packed") {
			require.False(t, before.process().Running())
			require.Equal(t, cells[0].PID, cells[i].PID)
		}
		before := again(t)
		require.Equal(t, before, cells)
	})

	t.Run("not in a copy of the folder", func(t *testing.T) {
		other := newLocal(t)
		require.NoError(t, os.MkdirAll(other.dir+"/postgres/home/data", 0o700))
		for _, name := range []string{"/grid.json", "/postgres/login.json", "/postgres/home/data/postmaster.pid"} {
			testgrid.Run(t, exec.CommandContext(t.Context(), "cp", l.dir+name, other.dir+name)).OK(t)
		}
		other.run(t, "down", "--delete").OK(t)
		before := again(t)
		require.Equal(t, before, cells)
	})

	l.run(t, "down", "--delete").OK(t)
	require.False(t, cells[0].process().Running())
	require.NoDirExists(t, l.dir)
	require.Contains(t, shared(t).run(t, "run", "ping").OK(t), "(3,3)", "the grid beside it is unharmed")
}
