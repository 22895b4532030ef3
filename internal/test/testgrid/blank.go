package testgrid

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// blankServer is the folder of a stopped server with no data, which is far quicker to copy than to make.
var blankServer = Shared(func(t testing.TB) string {
	dir, lock := lockCache(t, binaries(t).Dir)
	defer lock.Close()
	if pgserver.Exists(dir) {
		return dir
	}
	draft := Dir(t)
	server, err := pgserver.Open(pgserver.Config{Dir: draft, Settings: map[string]string{"fsync": "off"}})
	require.NoError(t, err)
	require.NoError(t, server.Start(patient(t)))
	require.NoError(t, server.Stop(patient(t), pgserver.Fast))
	copyTree(t, filepath.Dir(server.DataDir()), filepath.Join(dir, filepath.Base(filepath.Dir(server.DataDir()))))
	// This file marks the copy as whole. With no port in it, each server picks its own.
	login, err := json.Marshal(map[string]string{"password": server.Password()})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "login.json"), login, 0o600))
	return dir
})

// copyTree copies a folder's contents, with their owners and modes.
func copyTree(t testing.TB, from, to string) {
	out, err := exec.CommandContext(patient(t), "cp", "-pR", from+"/.", to).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
