// Package daemon starts processes that outlive their parent, and finds them
// again. A process is known by a mark in its command line and never by its pid
// alone, which the system may since have given to another.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Process is a process that may still be running.
type Process struct {
	PID  int
	Mark string // text that its command line holds
}

// Ended closes when a process that this one started ends.
type Ended <-chan struct{}

// Yet reports whether the process has ended by now.
func (e Ended) Yet() bool {
	select {
	case <-e:
		return true
	default:
		return false
	}
}

// Start runs cmd in a session of its own, with its output added to a log file.
func Start(cmd *exec.Cmd, logPath string) (Ended, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setsid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The log says why it ended.
		close(done)
	}()
	return done, nil
}

// Find lists the running processes that bear a mark. The Mark of each is its
// whole command line from there on.
func Find(mark string) ([]Process, error) {
	pids, err := process.Pids()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var found []Process
	for _, pid := range pids {
		if _, rest, ok := strings.Cut(commandLine(int(pid)), mark); ok {
			found = append(found, Process{PID: int(pid), Mark: mark + rest})
		}
	}
	return found, nil
}

// FolderID names a folder in a way that stays when it is moved, and differs in a copy.
func FolderID(dir string) (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(dir, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	return fmt.Sprintf("%x.%x", stat.Dev, stat.Ino), nil
}

// Running reports whether the process is alive. One that has ended and is not
// yet reaped has no command line, and so counts as ended.
func (p Process) Running() bool {
	return p.PID > 0 && p.Mark != "" && strings.Contains(commandLine(p.PID), p.Mark)
}

func commandLine(pid int) string {
	line, _ := (&process.Process{Pid: int32(pid)}).Cmdline() // A process that is gone has none.
	return line
}

// Signal sends a signal to the process, unless it has ended.
func (p Process) Signal(signal syscall.Signal) error {
	if !p.Running() {
		return nil
	}
	if err := syscall.Kill(p.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal process %d: %w", p.PID, err)
	}
	return nil
}

// Thaw wakes the process if it is frozen.
func (p Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Stop sends a signal that ends the process, wakes it in case it is frozen, and
// waits until it has ended.
func (p Process) Stop(ctx context.Context, signal syscall.Signal) error {
	if err := errors.Join(p.Signal(signal), p.Thaw()); err != nil {
		return err
	}
	for p.Running() {
		if err := Pause(ctx); err != nil {
			return fmt.Errorf("wait for process %d to end: %w", p.PID, err)
		}
	}
	return nil
}

// KillAll kills every process that bears a mark, and waits until none is left.
func KillAll(ctx context.Context, mark string) error {
	for {
		found, err := Find(mark)
		if err != nil || len(found) == 0 {
			return err
		}
		for _, p := range found {
			p.Mark = mark // A process may rewrite the rest of its title.
			if err := p.Stop(ctx, syscall.SIGKILL); err != nil {
				return err
			}
		}
	}
}

// Pause rests between two looks at a process.
func Pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(10 * time.Millisecond):
		return nil
	}
}

// LogTail returns the last lines of a log, for an error message.
func LogTail(logPath string) string {
	const lines = 8
	text, err := os.ReadFile(logPath)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
