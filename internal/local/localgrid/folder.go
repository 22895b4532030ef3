package localgrid

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/narugn/narugn/internal/local/daemon"
)

const (
	stateFile    = "grid.json"
	secretFile   = "secret"
	passwordFile = "pgpass"
	logsDir      = "logs"
	postgresDir  = "postgres"
	ignoreFile   = ".gitignore"
)

// ownNames is all that a grid keeps in its folder. The state comes last, so
// that a deletion that was cut short can be run again.
var ownNames = []string{postgresDir, logsDir, secretFile, passwordFile, stateFile}

// folder is a grid's folder, locked against another up or down.
type folder struct {
	*state
	dir      string
	lock     *os.File
	progress func(string)
}

// lockFolder waits for its turn, and reads the state if there is one.
func lockFolder(ctx context.Context, dir string, progress func(string)) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{dir: dir, lock: lock, progress: progress}
	if err = f.awaitLock(ctx); err == nil {
		f.state, err = readState(dir)
	}
	if err != nil && !errors.Is(err, ErrNoGrid) {
		return nil, errors.Join(err, lock.Close())
	}
	return f, nil
}

func (f *folder) awaitLock(ctx context.Context) error {
	for first := true; ; first = false {
		err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if first {
			f.progress("Waiting for another narugn up or down in " + f.dir + ".")
		}
		if err := daemon.Pause(ctx); err != nil {
			return err
		}
	}
}

func (f *folder) unlock() { _ = f.lock.Close() } // Nothing was written to it.

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) save() error { return f.write(f.dir) }

// claim writes a new grid's first state. An empty folder becomes private. One
// with other files keeps its mode, and what the grid adds to it is private.
func (f *folder) claim() error {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(ownNames, entry.Name()) {
			return fmt.Errorf("%s is in the way of a new grid; choose another folder with --dir", f.path(entry.Name()))
		}
	}
	if f.FolderID, err = daemon.FolderID(f.dir); err != nil {
		return err
	}
	if len(entries) == 0 {
		if err := os.Chmod(f.dir, 0o700); err != nil {
			return err
		}
	}
	if err := f.save(); err != nil || !f.MadeFolder {
		return err
	}
	// The folder is often inside a checkout, and holds passwords.
	return os.WriteFile(f.path(ignoreFile), []byte("*\n"), 0o600)
}

// erase deletes the grid's files, and the folder if up made it and it holds nothing else.
func (f *folder) erase() error {
	for _, name := range ownNames {
		if err := os.RemoveAll(f.path(name)); err != nil {
			return err
		}
	}
	if !f.MadeFolder {
		return nil
	}
	if err := os.RemoveAll(f.path(ignoreFile)); err != nil {
		return err
	}
	if err := syscall.Rmdir(f.dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
