package pgserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// dataMajor is the major version that made the data, or 0 if there is no data yet.
func (s *Server) dataMajor() (int, error) {
	text, err := os.ReadFile(s.DataDir() + "/PG_VERSION")
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// initdb makes the data folder. It gets its name only when whole, so an
// interrupted run leaves nothing that could be taken for data.
func (s *Server) initdb(ctx context.Context, binaries Binaries, h *home) (err error) {
	const passwordFile = "password"
	root, err := os.OpenRoot(s.homeDir())
	if err != nil {
		return err
	}
	defer root.Close()
	// The initdb of a killed run may still be at work, so its draft is not
	// used again, and one that cannot be removed yet does no harm.
	abandoned, _ := fs.Glob(root.FS(), "draft-*")
	for _, name := range abandoned {
		_ = root.RemoveAll(name)
	}
	draft := "draft-" + rand.Text()
	file, err := root.OpenFile(passwordFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Remove(passwordFile)) }()
	_, err = file.WriteString(s.login.Password)
	if err := errors.Join(err, h.give(file), file.Close()); err != nil {
		return err
	}

	args := []string{
		"--pgdata", h.path(draft), "--username", Superuser, "--pwfile", h.path(passwordFile),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", locale(), "--no-instructions",
	}
	if s.config.Settings["fsync"] == "off" {
		args = append(args, "--no-sync")
	}
	if out, err := h.prepare(exec.CommandContext(ctx, binaries.Path("initdb"), args...)).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	if err := root.Rename(draft, dataName); err != nil {
		return err
	}
	return h.folder.Sync()
}

// locale is one that knows Unicode and that the system always has.
func locale() string {
	if runtime.GOOS == "darwin" {
		return "en_US.UTF-8"
	}
	return "C.UTF-8"
}
