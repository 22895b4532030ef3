package task

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/narugn/narugn/internal/base/spill"
)

const (
	// maxStderr is how much of the end of a program's standard error becomes the message.
	maxStderr = 4 << 10
	// lingerLimit is how long after a program's exit its children may keep its output open, as a filter does.
	lingerLimit = 5 * time.Second
)

// errLingered fails a segment whose rows may be incomplete.
var errLingered = fmt.Errorf("the program exited, but %v later a process that it started still held its standard output; "+
	"wait for that process, or send its output elsewhere", lingerLimit)

// Program returns a task that runs `path lo hi payload...` with no shell. Each line of its output is a row.
// The program gets this process's environment, less what may hold a secret, and extraEnv.
func Program(path string, extraEnv func() []string) Func {
	env := slices.DeleteFunc(os.Environ(), holdsSecret)
	return func(ctx context.Context, lo, hi int64, payload []string, emit func(string) error) error {
		cmd := exec.CommandContext(ctx, path, append([]string{strconv.FormatInt(lo, 10), strconv.FormatInt(hi, 10)}, payload...)...)
		cmd.Env = slices.Concat(env, extraEnv())
		cmd.SysProcAttr = ownGroup()
		return runProgram(ctx, cmd, emit)
	}
}

func holdsSecret(variable string) bool {
	return strings.HasPrefix(variable, "NARUGN_") || strings.HasPrefix(variable, "PG")
}

func runProgram(ctx context.Context, cmd *exec.Cmd, emit func(string) error) error {
	stdout, stderr, err := start(cmd)
	if err != nil {
		return err
	}
	// Closing the pipes covers a child that has left the group and still holds them.
	kill := func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be gone
		_, _ = stdout.Close(), stderr.Close()
	}
	defer kill() // nothing that the program started outlives its segment
	defer context.AfterFunc(ctx, kill)()

	var message tail
	var outputErr error
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(&message, stderr) })
	reading.Go(func() {
		if outputErr = emitLines(stdout, emit); outputErr != nil {
			kill()
		}
	})
	exitErr := cmd.Wait()
	deadline := time.Now().Add(lingerLimit)
	_, _ = stdout.SetReadDeadline(deadline), stderr.SetReadDeadline(deadline) // kill may have closed them
	reading.Wait()

	lingered := errors.Is(outputErr, os.ErrDeadlineExceeded)
	switch text := strings.TrimSpace(string(message)); {
	case lingered && exitErr == nil:
		return errLingered
	case outputErr != nil && !lingered:
		return outputErr
	case exitErr != nil && text != "":
		return fmt.Errorf("%s (%w)", text, exitErr)
	default:
		return exitErr
	}
}

// start starts a program with pipes for its output. Unlike those of [exec.Cmd.StdoutPipe], they outlast Wait.
func start(cmd *exec.Cmd) (stdout, stderr *os.File, err error) {
	stdout, outEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer outEnd.Close()
	stderr, errEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, stdout.Close())
	}
	defer errEnd.Close()
	cmd.Stdout, cmd.Stderr = outEnd, errEnd
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	return stdout, stderr, nil
}

func emitLines(r io.Reader, emit func(string) error) error {
	var long spill.Buffer
	defer long.Close()
	for lines := bufio.NewReaderSize(r, spill.BlockBytes); ; {
		part, unfinished, err := lines.ReadLine()
		atEnd := errors.Is(err, io.EOF)
		switch {
		case atEnd && long.Size() == 0:
			return nil
		case err != nil && !atEnd:
			return err
		case !unfinished && long.Size() == 0:
			err = emit(string(part))
		case long.Size()+int64(len(part)) > MaxOutput:
			return ErrTooMuchOutput
		default:
			if _, err = long.Write(part); err == nil && !unfinished {
				err = emitLong(&long, emit)
			}
		}
		if err != nil {
			return err
		}
	}
}

// longLine lets the programs of a process have one long line in memory at a time.
var longLine sync.Mutex

func emitLong(line *spill.Buffer, emit func(string) error) error {
	longLine.Lock()
	defer longLine.Unlock()
	defer line.Close()
	var row strings.Builder
	row.Grow(int(line.Size()))
	if _, err := io.Copy(&row, line); err != nil {
		return err
	}
	return emit(row.String())
}

// tail keeps the last maxStderr bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxStderr):]
	return len(p), nil
}
