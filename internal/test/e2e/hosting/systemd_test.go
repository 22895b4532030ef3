package hosting

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// unit has the words of each directive in the packaged unit.
type unit map[string][]string

func readUnit(t *testing.T) unit {
	text, err := os.ReadFile(filepath.Join(testgrid.Root(t), "packaging/narugn.service"))
	require.NoError(t, err)
	u := unit{}
	for line := range strings.Lines(string(text)) {
		if directive, value, ok := strings.Cut(line, "="); ok {
			u[directive] = append(u[directive], strings.Fields(value)...)
		}
	}
	require.Equal(t, []string{"on-failure"}, u["Restart"])
	return u
}

// restarts is systemd's rule for Restart=on-failure. The status of a process that aborted is -1.
func (u unit) restarts(status int) bool {
	return status != 0 && !slices.Contains(u["RestartPreventExitStatus"], strconv.Itoa(status))
}

func TestTheUnitRestartsAfterACrashOnly(t *testing.T) {
	t.Parallel()
	u, db := readUnit(t), testgrid.NewDatabase(t)
	require.Equal(t, []string{"0"}, u["LimitCORE"], "a core would hold the secret and passwords")
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}))
	start := func(url string, flags ...string) *testgrid.Process {
		process := testgrid.NewProcess(t, testgrid.SecretFile(t))
		process.Databases, process.Flags, process.Env = []string{url}, flags, u["Environment"]
		process.Start(t)
		return process
	}

	// The runtime ends the process for this signal as it does for a panic.
	process := start(db.URL)
	db.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "0")
	require.NoError(t, syscall.Kill(process.PID(), syscall.SIGSEGV))
	assert.True(t, u.restarts(process.Wait(t)), "after a crash")
	assert.Contains(t, process.Log(t), "goroutine ")

	assert.True(t, u.restarts(start("postgres://"+testgrid.FreeAddress(t)+"/shop").Wait(t)), "while the database is away")
	for _, flags := range [][]string{{"--no-such-flag"}, {"--log-level", "loud"}, {"--dead-after", "1ms"}} {
		assert.False(t, u.restarts(start(db.URL, flags...).Wait(t)), flags)
	}
}
