package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// lab is what the suites share.
type lab struct {
	rounds, seconds int
	crowdWarmUp     int
	only, who       *regexp.Regexp

	root     string // of the repository
	dir      string // scratch
	narugn   string // the binary
	postgres pgserver.Binaries
	cleanups []func()
}

// atEnd has cleanup called when the suite ends, the latest first.
func (l *lab) atEnd(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) cleanUp() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
}

func (l *lab) run(ctx context.Context, names []string) (err error) {
	if l.dir, err = os.MkdirTemp("", "narugn-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(l.dir)
	defer l.cleanUp()
	// Under root, PostgreSQL and PgBouncer run as another account.
	if err := os.Chmod(l.dir, 0o711); err != nil {
		return err
	}
	if l.root, err = output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}")); err != nil {
		return err
	}
	l.narugn = filepath.Join(l.dir, "narugn")
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-o", l.narugn, filepath.Join(l.root, "cmd", "narugn"))); err != nil {
		return err
	}
	if l.postgres, err = pgserver.Obtain(ctx, 0, nil); err != nil {
		return err
	}
	fmt.Printf("%d cores, %s/%s, PostgreSQL %d, %s. Medians of %d rounds, with the lowest and the highest.\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, l.postgres.Major, runtime.Version(), l.rounds)
	for _, name := range names {
		fmt.Printf("\n# %s\n", name)
		if err := suites[name].run(ctx, l); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		l.cleanUp()
	}
	return nil
}

// output runs a command and returns what it printed. An error has its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}
