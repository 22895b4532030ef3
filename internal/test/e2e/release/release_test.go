//go:build release

// Package release installs Narugn outside the checkout in each way that a user can, and takes the tour.
package release

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	module  = "github.com/narugn/narugn"
	version = "0.98.7"
)

// shell runs a script that must succeed, and returns its output.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return testgrid.Run(t, cmd).OK(t)
}

// tour takes the tour and runs the README's commands in a folder, with the narugn of another.
func tour(t *testing.T, dir, bin string) {
	t.Helper()
	require.Contains(t, shell(t, bin, "./narugn version"), version)
	path := "PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")
	testgrid.Doc{Path: "QUICKSTART.md", Dir: dir, Env: []string{path}}.Run(t)
	testgrid.Doc{Path: "README.md", Dir: dir, Env: []string{path}, Without: "go build -o bin/ ./cmd/narugn && PATH=$PWD/bin:$PATH && "}.Run(t)
}

func TestArchives(t *testing.T) {
	dist := testgrid.Dir(t)
	shell(t, testgrid.Root(t), "scripts/release v"+version, "DIST="+dist)
	require.Equal(t, 4, strings.Count(shell(t, dist, "shasum -a 256 --check SHA256SUMS"), ": OK"))
	shell(t, dist, `for archive in *.tar.gz; do tar -xf "$archive"; done`)
	folder := func(system, arch string) string {
		return filepath.Join(dist, strings.Join([]string{"narugn", version, system, arch}, "_"))
	}

	for _, arch := range []string{"amd64", "arm64"} {
		for _, system := range []string{"linux", "darwin"} {
			info, err := buildinfo.ReadFile(filepath.Join(folder(system, arch), "narugn"))
			require.NoError(t, err)
			require.Subset(t, info.Settings, []debug.BuildSetting{{Key: "GOOS", Value: system}, {Key: "GOARCH", Value: arch}})
		}
		binary, err := elf.Open(filepath.Join(folder("linux", arch), "narugn"))
		require.NoError(t, err)
		require.Nil(t, binary.Section(".interp"), "the binary is not static")
		require.NoError(t, binary.Close())
	}

	own := folder(runtime.GOOS, runtime.GOARCH)
	require.FileExists(t, filepath.Join(own, "packaging", "narugn.service"))
	tour(t, own, own)
}

func TestAVersionIsNeeded(t *testing.T) {
	for _, args := range [][]string{nil, {"latest"}, {"1.0.0 -X other"}} {
		result := testgrid.Run(t, exec.CommandContext(t.Context(), filepath.Join(testgrid.Root(t), "scripts/release"), args...))
		require.Equal(t, 2, result.Status)
		require.Contains(t, result.Stderr, "usage")
	}
}

func TestGoInstall(t *testing.T) {
	repository, bin := testgrid.Dir(t), t.TempDir()
	shell(t, testgrid.Root(t), `git ls-files -z | tar -c --null -T - | tar -x -C "$COPY"`, "COPY="+repository)
	shell(t, repository, `git init && git add . && git -c user.name=test -c user.email=test@localhost commit -m release && git tag v`+version)

	// Git may read files only, and finds the module's URL in the copy. The made-up version
	// stays out of the real module cache, which serves the dependencies as a proxy.
	shell(t, bin, `GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)" GOMODCACHE="$CACHE" \
		go install -modcacherw -trimpath `+module+`/cmd/narugn@v`+version,
		"CACHE="+t.TempDir(), "GOBIN="+bin, "GOPRIVATE="+module, "CGO_ENABLED=0", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	tour(t, repository, bin)
}
