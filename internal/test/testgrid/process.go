package testgrid

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
)

// Process is a `narugn serve` that keeps its ports from one start to the next.
// Changes to its fields apply at the next start.
type Process struct {
	Binary     string
	Databases  []string // URLs
	SecretFile string
	Flags, Env []string
	// The addresses for neighbours, of the grid port, and of the page.
	LinkAddr, SQLAddr, HTTPAddr string

	logPath string
	cmd     *exec.Cmd
	ended   daemon.Ended
}

// SecretFile writes a new secret, and returns the file's path.
func SecretFile(t testing.TB) string {
	t.Helper()
	path := filepath.Join(Dir(t), "secret")
	require.NoError(t, os.WriteFile(path, []byte(rand.Text()+rand.Text()+"\n"), 0o600))
	return path
}

// NewProcess describes a process for some databases, and does not start it.
// It is killed when the test ends, and its log is shown if the test failed.
func NewProcess(t testing.TB, secretFile string, databases ...*Database) *Process {
	t.Helper()
	p := &Process{
		Binary: Binary(t), SecretFile: secretFile, logPath: filepath.Join(Dir(t), "serve.log"),
		LinkAddr: FreeAddress(t), SQLAddr: FreeAddress(t), HTTPAddr: FreeAddress(t),
	}
	for _, db := range databases {
		p.Databases = append(p.Databases, db.URL)
	}
	t.Cleanup(func() {
		p.Kill(t)
		if t.Failed() && p.cmd != nil {
			t.Logf("the log of the process at %s ends:\n%s", p.LinkAddr, daemon.LogTail(p.logPath))
		}
	})
	return p
}

// FreeAddress is a loopback address that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, err := freeport.Pick(context.Background(), 0)
	require.NoError(t, err)
	return freeport.Address(port)
}

// Start starts the process unless it is running, and does not wait for it to be ready.
func (p *Process) Start(t testing.TB) {
	t.Helper()
	if p.Running() {
		return
	}
	args := []string{"serve", "--secret-file", p.SecretFile, "--listen", p.LinkAddr, "--sql-listen", p.SQLAddr, "--http-listen", p.HTTPAddr}
	p.cmd = exec.CommandContext(context.Background(), p.Binary, append(args, p.Flags...)...)
	p.cmd.Env = slices.Concat(environment(), []string{"NARUGN_DB=" + strings.Join(p.Databases, "\n")}, p.Env)
	var err error
	p.ended, err = daemon.Start(p.cmd, p.logPath)
	require.NoError(t, err)
}

// Running reports whether the process has been started and has not ended.
func (p *Process) Running() bool { return p.ended != nil && !p.ended.Yet() }

// PID is the id of the process last started.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill(t testing.TB) {
	t.Helper()
	if p.Running() {
		p.signal(t, syscall.SIGKILL)
		p.Wait(t)
	}
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	p.signal(t, syscall.SIGTERM)
	require.Zero(t, p.Wait(t), p.Log(t))
}

// Restart kills the process and starts it again.
func (p *Process) Restart(t testing.TB) {
	t.Helper()
	p.Kill(t)
	p.Start(t)
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze(t testing.TB) {
	t.Helper()
	p.signal(t, syscall.SIGSTOP)
}

// Thaw sends SIGCONT.
func (p *Process) Thaw(t testing.TB) {
	t.Helper()
	p.signal(t, syscall.SIGCONT)
}

// Wait waits for the process to end, and returns its exit status.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.ended:
	case <-patient(t).Done():
		require.FailNow(t, "the process did not end", p.Log(t))
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log is all that the process has printed, over all its starts.
func (p *Process) Log(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(p.logPath)
	require.NoError(t, err)
	return string(text)
}

func (p *Process) signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(signal), p.Log(t))
}
