package testgrid

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// Result is what a program printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// OK requires that the program succeeded, and returns its standard output.
func (r Result) OK(t testing.TB) string {
	t.Helper()
	require.Zero(t, r.Status, "%s%s", r.Stdout, r.Stderr)
	return r.Stdout
}

// Run runs a command to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Command prepares a run of narugn that no variable of the developer's points
// at a grid. The caller may set its Stdin or Dir, and add to its Env.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	path := Binary(t)
	cmd := exec.CommandContext(patient(t), path, args...)
	cmd.Env = environment()
	return cmd
}

// Narugn runs the command line, with no cell chosen.
func Narugn(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Command(t, args...))
}

// Command prepares a run of narugn with NARUGN_DB set to the database.
func (d *Database) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, args...)
	cmd.Env = append(cmd.Env, "NARUGN_DB="+d.URL)
	return cmd
}

// Narugn runs the command line on the database.
func (d *Database) Narugn(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, d.Command(t, args...))
}

// Tool prepares a run of one of PostgreSQL's programs, such as pgbench or
// pg_dump, with the PG* variables set to the database.
func (d *Database) Tool(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	return Tool(t, d.URL, program, args...)
}

// Psql runs SQL through psql, which prints bare rows and stops at an error.
func (d *Database) Psql(t testing.TB, script string) Result {
	t.Helper()
	cmd := d.Tool(t, "psql", "-XAtq", "-v", "ON_ERROR_STOP=1")
	cmd.Stdin = strings.NewReader(script)
	return Run(t, cmd)
}

var binaries = Shared(func(t testing.TB) pgserver.Binaries {
	found, err := pgserver.Obtain(t.Context(), 0, nil)
	require.NoError(t, err)
	return found
})

// Tool prepares a run of one of PostgreSQL's programs, with the PG* variables set from a URL.
func Tool(t testing.TB, databaseURL, program string, args ...string) *exec.Cmd {
	t.Helper()
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	password, _ := u.User.Password()
	cmd := exec.CommandContext(patient(t), binaries(t).Path(program), args...)
	cmd.Env = append(environment(), "PGHOST="+u.Hostname(), "PGPORT="+u.Port(), "PGUSER="+u.User.Username(),
		"PGPASSWORD="+password, "PGDATABASE="+strings.TrimPrefix(u.Path, "/"))
	return cmd
}

func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PG") ||
			strings.HasPrefix(variable, "NARUGN_") && !strings.HasPrefix(variable, "NARUGN_PG_")
	})
}
