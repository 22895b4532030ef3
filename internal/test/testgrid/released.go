package testgrid

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedBinary is the path of the narugn program as a commit of this repository built it.
// The program is kept, so only the first run on a machine builds it.
func ReleasedBinary(t testing.TB, version, commit string) string {
	t.Helper()
	dir, lock := lockCache(t, commit)
	defer lock.Close()
	path := filepath.Join(dir, "narugn")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	run := func(in string, command ...string) {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir = in
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s\nBuilding release %s needs the repository's history. In a shallow clone, run git fetch --unshallow.", out, version)
	}
	source := t.TempDir()
	run(Root(t), "git", "archive", "--output", filepath.Join(source, "source.tar"), commit)
	run(source, "tar", "-xf", "source.tar")
	GoBuild(t, source, path+".draft", "-ldflags=-s -w -X github.com/narugn/narugn/cell.Version="+version, "./cmd/narugn")
	require.NoError(t, os.Rename(path+".draft", path))
	return path
}
