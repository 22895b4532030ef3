package pgserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
)

// Mode is a way to stop the server.
type Mode syscall.Signal

const (
	// Fast ends the sessions and writes a checkpoint.
	Fast = Mode(syscall.SIGINT)
	// Immediate stops at once, and the next start recovers from the log.
	Immediate = Mode(syscall.SIGQUIT)
	// Kill is kill -9 of every process of the server.
	Kill = Mode(syscall.SIGKILL)
)

// Start makes the data if there is none, starts the server unless it is running,
// and returns when it takes connections. It keeps its port if that is free.
func (s *Server) Start(ctx context.Context) error {
	if postmaster, _ := s.status(); postmaster.Running() {
		if err := postmaster.Thaw(); err != nil {
			return err
		}
		// One that ends meanwhile was on its way down.
		if ready, err := s.awaitReady(ctx, postmaster.Running); ready || err != nil {
			return err
		}
	}
	if err := s.clearRemains(ctx); err != nil {
		return err
	}
	major, err := s.dataMajor()
	if err != nil {
		return err
	}
	binaries, err := Obtain(ctx, major, s.config.Progress)
	if err != nil {
		return err
	}
	h, err := openHome(s.homeDir())
	if err != nil {
		return err
	}
	defer h.folder.Close()
	if major == 0 {
		if err := s.saveLogin(); err != nil {
			return err
		}
		if err := s.initdb(ctx, binaries, h); err != nil {
			return err
		}
	}
	return s.launch(ctx, binaries, h)
}

func (s *Server) launch(ctx context.Context, binaries Binaries, h *home) (err error) {
	if s.login.Port, err = freeport.Pick(ctx, s.login.Port); err != nil {
		return err
	}
	if err := s.saveLogin(); err != nil {
		return err
	}
	settings := map[string]string{
		"listen_addresses":        "127.0.0.1",
		"port":                    strconv.Itoa(s.login.Port),
		"cluster_name":            s.mark,
		"unix_socket_directories": "",
	}
	if s.hasSocket() {
		settings["unix_socket_directories"] = h.path("")
	}
	maps.Copy(settings, s.config.Settings)
	args := []string{"-D", h.path(dataName)}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), binaries.Path("postgres"), args...)
	ended, err := daemon.Start(h.prepare(cmd), s.LogPath())
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	ready, err := s.awaitReady(ctx, func() bool { return !ended.Yet() })
	if err == nil && !ready {
		err = fmt.Errorf("PostgreSQL did not start; the end of %s:\n%s", s.LogPath(), daemon.LogTail(s.LogPath()))
	}
	return err
}

func (s *Server) awaitReady(ctx context.Context, alive func() bool) (bool, error) {
	for alive() {
		if _, ready := s.status(); ready {
			return true, nil
		}
		if err := daemon.Pause(ctx); err != nil {
			return false, fmt.Errorf("wait for PostgreSQL to start (see %s): %w", s.LogPath(), err)
		}
	}
	return false, nil
}

// Stop stops the server if it is running, and returns when none of its processes is left.
func (s *Server) Stop(ctx context.Context, mode Mode) error {
	postmaster, _ := s.status()
	if err := postmaster.Stop(ctx, syscall.Signal(mode)); err != nil {
		return err
	}
	return daemon.KillAll(ctx, s.mark)
}

// Restart stops the server and starts it again.
func (s *Server) Restart(ctx context.Context, mode Mode) error {
	if err := s.Stop(ctx, mode); err != nil {
		return err
	}
	return s.Start(ctx)
}

// PID is the postmaster's process id, or 0 if the server is not running.
func (s *Server) PID() int {
	if postmaster, _ := s.status(); postmaster.Running() {
		return postmaster.PID
	}
	return 0
}

// status reads postmaster.pid, as pg_ctl does. Without one, the process is not running.
func (s *Server) status() (postmaster daemon.Process, ready bool) {
	const statusLine = 7
	text, _ := os.ReadFile(s.pidPath())
	lines := strings.Split(string(text), "\n")
	pid, _ := strconv.Atoi(lines[0])
	if len(lines) > statusLine {
		status := strings.TrimSpace(lines[statusLine])
		ready = status == "ready" || status == "standby"
	}
	return daemon.Process{PID: pid, Mark: s.mark}, ready
}

// clearRemains removes what a killed postmaster leaves in the way of the next:
// backends still at work, and lock files whose pid may now be another process's.
func (s *Server) clearRemains(ctx context.Context) error {
	if err := daemon.KillAll(ctx, s.mark); err != nil {
		return err
	}
	socket := filepath.Join(s.homeDir(), ".s.PGSQL."+strconv.Itoa(s.login.Port))
	return errors.Join(os.RemoveAll(s.pidPath()), os.RemoveAll(socket), os.RemoveAll(socket+".lock"))
}

func (s *Server) pidPath() string { return filepath.Join(s.DataDir(), "postmaster.pid") }
