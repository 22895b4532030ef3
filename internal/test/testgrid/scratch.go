package testgrid

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/pgserver"
)

// janitorVariable turns a test binary into the janitor of the folder that it names.
const janitorVariable = "TESTGRID_JANITOR"

// lifeline is the janitor's standard input, which closes when the tests' process
// ends, however it ends.
var lifeline io.WriteCloser //nolint:unused // Holding it keeps the garbage collector from closing it.

// init lets the janitor take over before any test or TestMain runs.
func init() {
	dir := os.Getenv(janitorVariable)
	if dir == "" {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // An error too means that the tests are gone.
	if sweep(dir) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// scratchRoot is the folder of all that this process's tests make. A second
// process sweeps it afterwards, so a panic or a timeout leaves nothing running.
var scratchRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "narugn-")
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	janitor := exec.CommandContext(context.Background(), self)
	janitor.Env = append(os.Environ(), janitorVariable+"="+dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if lifeline, err = janitor.StdinPipe(); err != nil {
		return "", err
	}
	// Tests that run a program as another user need to pass through.
	return dir, errors.Join(janitor.Start(), os.Chmod(dir, 0o711))
})

// Dir makes a folder for a test. When the test ends, the PostgreSQL servers in
// it and the cells whose secret is in it are stopped, and it is removed.
// It suits `narugn up --dir`.
func Dir(t testing.TB) string {
	t.Helper()
	root, err := scratchRoot()
	require.NoError(t, err)
	dir, err := os.MkdirTemp(root, "")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, sweep(dir)) })
	return dir
}

func sweep(dir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := daemon.KillAll(ctx, "--secret-file "+dir+"/"); err != nil {
		return err
	}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !pgserver.Exists(path) {
			return nil // What cannot be read holds no server.
		}
		server, err := pgserver.Open(pgserver.Config{Dir: path})
		if err != nil {
			return err
		}
		if err := server.Stop(ctx, pgserver.Immediate); err != nil {
			return fmt.Errorf("stop the server in %s: %w", path, err)
		}
		return fs.SkipDir
	})
	return errors.Join(err, os.RemoveAll(dir))
}
