package localgrid_test

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// Under root this is root's closed home, and the next test covers an ordinary user.
func TestInPrivateHome(t *testing.T) {
	t.Parallel()
	home := filepath.Join(testgrid.Dir(t), "my home, é")
	require.NoError(t, os.Mkdir(home, 0o700))
	l := &local{setUp: func(cmd *exec.Cmd) {
		cmd.Dir = home
		// A user's settings for another server must not reach the private one.
		cmd.Env = append(cmd.Env, "HOME="+home, "PGDATA="+home, "PGPASSWORD=other", "PGUSER=other", "PGSSLMODE=require", "NARUGN_PG=other")
	}}
	require.Len(t, l.up(t, "--grid", "1x1"), 1)
	require.Equal(t, "(1,1)\n", l.run(t, "psql", "-XAtc", "SELECT here()").OK(t))
	info, err := os.Stat(home)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())
	require.FileExists(t, filepath.Join(home, ".narugn", ".gitignore"))
}

func TestAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	l := newLocal(t)
	if home := filepath.Dir(l.dir); os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, err := strconv.Atoi(nobody.Uid)
		require.NoError(t, err)
		program := filepath.Join(home, "narugn")
		testgrid.Run(t, exec.CommandContext(t.Context(), "install", "-m", "755", testgrid.Binary(t), program)).OK(t)
		require.NoError(t, os.Chown(home, uid, uid))
		l.setUp = func(cmd *exec.Cmd) {
			cmd.Path, cmd.Dir, cmd.Env = program, home, append(cmd.Env, "HOME="+home)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		}
	}
	require.Len(t, l.up(t, "--grid", "2x1"), 2)
	l.run(t, "down", "--delete").OK(t)
	require.NoDirExists(t, l.dir)
}

func TestFolderWithOtherFiles(t *testing.T) {
	t.Parallel()
	l := newLocal(t)
	require.NoError(t, os.MkdirAll(l.dir+"/logs", 0o700))
	l.fails(t, 1, "logs is in the way", "up", "--grid", "1x1")
	l.run(t, "down", "--delete").OK(t)

	require.NoError(t, os.Rename(l.dir+"/logs", l.dir+"/mine"))
	l.up(t, "--grid", "1x1")
	l.run(t, "down", "--delete").OK(t)
	left, err := filepath.Glob(l.dir + "/*")
	require.NoError(t, err)
	require.Equal(t, []string{l.dir + "/mine"}, left)
}

func TestInterruptedUp(t *testing.T) {
	t.Parallel()
	l := newLocal(t)
	// Each up is killed once it has got as far as a file.
	for _, sign := range []string{"postgres/home/draft-*/PG_VERSION", "postgres/home/data/base/1?????????", "logs/*.log"} {
		cmd := l.command(t, "up", "--grid", "2x2")
		require.NoError(t, cmd.Start())
		testgrid.Eventually(t, func(context.Context) error {
			for _, pattern := range []string{sign, "logs/*.log"} {
				if found, _ := filepath.Glob(filepath.Join(l.dir, pattern)); len(found) > 0 {
					return nil
				}
			}
			return fs.ErrNotExist
		})
		require.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait() // It was killed, or had just finished.
	}

	rival := l.command(t, "up")
	require.NoError(t, rival.Start())
	require.Len(t, l.up(t), 4)
	require.NoError(t, rival.Wait(), "two at once take turns")
}
