package testgrid

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// packageDir is read before any test can change directory.
var packageDir, errPackageDir = os.Getwd()

var (
	moduleRoot = Shared(findRoot)
	binary     = Shared(build)
)

// Root is the repository's top folder.
func Root(t testing.TB) string {
	t.Helper()
	return moduleRoot(t)
}

// Binary is the path of the narugn program, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	return binary(t)
}

func findRoot(t testing.TB) string {
	require.NoError(t, errPackageDir)
	cmd := exec.CommandContext(t.Context(), "go", "env", "GOMOD")
	cmd.Dir = packageDir
	out, err := cmd.Output()
	require.NoError(t, err)
	return filepath.Dir(strings.TrimSpace(string(out)))
}

// lockCache returns a lasting folder for a key, which is this process's alone until lock is closed.
func lockCache(t testing.TB, key string) (dir string, lock *os.File) {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir = filepath.Join(cache, "narugn-tests", fmt.Sprintf("%.8x", sha256.Sum256([]byte(key))))
	require.NoError(t, os.MkdirAll(dir, 0o700))
	lock, err = os.Open(dir)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	return dir, lock
}

// GoBuild compiles a program from a folder. It leaves out what only a debugger needs, which links faster,
// unless the arguments have -ldflags of their own.
func GoBuild(t testing.TB, dir, program string, args ...string) {
	t.Helper()
	Run(t, exec.CommandContext(t.Context(), "go", append([]string{"build", "-C", dir, "-buildvcs=false", "-ldflags=-s -w", "-o", program}, args...)...)).OK(t)
}

// build keeps one binary a checkout, so that only the first package to ask links it.
func build(t testing.TB) string {
	root := Root(t)
	dir, lock := lockCache(t, root)
	defer lock.Close()

	path := filepath.Join(dir, "narugn")
	// The symbols stay, since the test of skewed clocks needs them.
	GoBuild(t, root, path, "-ldflags=-w", "./cmd/narugn")
	dependOnSources(t, root)
	return path
}

// dependOnSources looks at every source file. go test repeats a cached result
// unless a file that the test imported or looked at has changed, and it cannot
// see what the compiler read for the binary.
func dependOnSources(t testing.TB, root string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		if entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		_, _ = os.Lstat(path) // Only the look counts.
		return nil
	}))
}
