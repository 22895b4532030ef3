package pgserver_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

// pretend makes a folder of programs that only tell a version.
func pretend(t *testing.T, dir string, major int) string {
	t.Helper()
	for _, program := range []string{"initdb", "postgres"} {
		writeScript(t, filepath.Join(dir, program), fmt.Sprintf("echo 'postgres (PostgreSQL) %d.2'", major))
	}
	return dir
}

func TestSearchOrder(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, major := range []int{14, 15, 17} {
		pretend(t, fmt.Sprintf("%s/lib/%d", root, major), major)
	}
	pgserver.HideInstallations(t, root+"/lib/*")
	t.Setenv("NARUGN_PG_CACHE", t.TempDir())
	t.Setenv("NARUGN_PG_MIRROR", newMirror(t).URL)
	found := func(major int) string {
		binaries, err := pgserver.Obtain(t.Context(), major, nil)
		require.NoError(t, err)
		return strings.TrimPrefix(binaries.Dir, root)
	}
	require.Equal(t, "/lib/17", found(0), "the newest of the usual places")
	require.Equal(t, "/lib/15", found(15), "the version that made the data")

	writeScript(t, os.Getenv("PATH")+"/pg_config", "echo "+pretend(t, root+"/configured", 16))
	require.Equal(t, "/configured", found(0))

	require.NoError(t, os.Symlink(pretend(t, root+"/linked", 16)+"/initdb", os.Getenv("PATH")+"/initdb"))
	require.Equal(t, "/linked", found(0))

	t.Setenv(pgserver.BinVariable, root+"/lib/15")
	require.Equal(t, "/lib/15", found(0))
	_, err = pgserver.Obtain(t.Context(), 17, nil)
	require.ErrorContains(t, err, "this is PostgreSQL 15, and the data was made by 17")

	t.Setenv(pgserver.BinVariable, root+"/lib/14")
	_, err = pgserver.Obtain(t.Context(), 0, nil)
	require.ErrorContains(t, err, "PostgreSQL 14 is too old")
}

// mirror is a file server whose every archive is a forgery.
type mirror struct {
	*httptest.Server
	mu    sync.Mutex
	asked []string
}

func newMirror(t *testing.T) *mirror {
	m := new(mirror)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.asked = append(m.asked, r.URL.Path)
		fmt.Fprint(w, "not the published archive")
	}))
	t.Cleanup(m.Close)
	return m
}

// Checksums are pinned, so a local server cannot stand in for a good download.
// The test sees a forged one refused, and then puts programs where a good one lands.
func TestDownload(t *testing.T) {
	installed, err := pgserver.Obtain(t.Context(), 0, nil)
	require.NoError(t, err)
	checksums := pinnedChecksums(t)
	cache, source := testgrid.Dir(t), newMirror(t)
	pgserver.HideInstallations(t)
	t.Setenv("NARUGN_PG_CACHE", cache)
	t.Setenv("NARUGN_PG_MIRROR", source.URL)

	var told []string
	server, err := pgserver.Open(pgserver.Config{
		Dir: testgrid.Dir(t), Settings: map[string]string{"fsync": "off"},
		Progress: func(message string) { told = append(told, message) },
	})
	require.NoError(t, err)
	err = server.Start(t.Context())
	require.ErrorContains(t, err, "SHA-256 mismatch")
	require.ErrorContains(t, err, "install its server package")
	require.Len(t, told, 1)
	require.Contains(t, told[0], "Downloading 18.")
	require.Len(t, source.asked, 1)

	archive := path.Base(source.asked[0])
	name, checksum := strings.TrimSuffix(archive, ".tar.gz"), checksums[archive].SHA256
	entry := filepath.Join(cache, name+"-"+checksum[:16])
	for _, program := range []string{"postgres", "initdb", "pg_ctl", "psql", "createdb"} {
		writeScript(t, filepath.Join(entry, name, "bin", program), `exec "`+installed.Path(program)+`" "$@"`)
	}
	require.NoError(t, os.WriteFile(filepath.Join(entry, ".complete"), []byte(checksum), 0o600))

	require.NoError(t, server.Start(t.Context()))
	require.Equal(t, []string{"1"}, testgrid.Rows(t, testgrid.Connect(t, server.URL("postgres")), "SELECT 1"))
	require.Len(t, source.asked, 1, "a cached installation is not downloaded again")
}

func pinnedChecksums(t *testing.T) (checksums map[string]struct{ SHA256 string }) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/fergusstrange/embedded-postgres/v2").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(strings.TrimSpace(string(dir)) + "/internal/binaries/manifest.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &checksums))
	return checksums
}
