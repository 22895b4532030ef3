// Package localgrid_test runs narugn up, down and psql as a user does.
package localgrid_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// cell is an entry of up --json.
type cell struct {
	X       int    `json:"x"`
	Y       int    `json:"y"`
	URL     string `json:"url"`
	GridURL string `json:"grid_url"`
	PID     int    `json:"pid"`
}

func (c cell) rows(t testing.TB, sql string) []string {
	t.Helper()
	return (&testgrid.Database{URL: c.URL}).Rows(t, sql)
}

func (c cell) process() daemon.Process { return daemon.Process{PID: c.PID, Mark: "serve"} }

func (c cell) kill(t *testing.T) {
	t.Helper()
	require.NoError(t, c.process().Stop(t.Context(), syscall.SIGKILL))
}

// local is a grid's folder, and the way a user runs narugn on it.
type local struct {
	dir   string
	setUp func(*exec.Cmd)
}

func newLocal(t testing.TB) *local {
	return &local{dir: filepath.Join(testgrid.Dir(t), "grid"), setUp: func(*exec.Cmd) {}}
}

func (l *local) command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := testgrid.Command(t, args...)
	cmd.Env = append(cmd.Env, "NARUGN_DIR="+l.dir)
	l.setUp(cmd)
	return cmd
}

func (l *local) run(t testing.TB, args ...string) testgrid.Result {
	t.Helper()
	return testgrid.Run(t, l.command(t, args...))
}

// up also requires that the last cell reaches all the moment that up returns.
func (l *local) up(t testing.TB, args ...string) []cell {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(l.run(t, append([]string{"up", "--json"}, args...)...).OK(t)))
	decoder.DisallowUnknownFields()
	var printed struct{ Cells []cell }
	require.NoError(t, decoder.Decode(&printed))
	require.False(t, decoder.More(), "up --json prints one value")
	cells := printed.Cells
	require.Equal(t, []string{strconv.Itoa(len(cells))}, cells[len(cells)-1].rows(t, "SELECT count(*) FROM execute_sync('ping')"))
	return cells
}

// fails requires that a command ends with a status and names the cause.
func (l *local) fails(t testing.TB, status int, cause string, args ...string) testgrid.Result {
	t.Helper()
	result := l.run(t, args...)
	require.Equal(t, status, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, cause)
	return result
}

func (l *local) postgres(t testing.TB) *pgserver.Server {
	t.Helper()
	server, err := pgserver.Open(pgserver.Config{Dir: filepath.Join(l.dir, "postgres")})
	require.NoError(t, err)
	return server
}
