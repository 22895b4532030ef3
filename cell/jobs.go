package cell

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"unicode/utf8"

	"github.com/narugn/narugn/internal/service/jobs/task"
)

// Task is a Go function that jobs can run. It does the segment from lo to hi, both included, and calls emit,
// from one goroutine at a time, with each row of its result. An error or a panic uses up one of the segment's attempts.
//
// It must return soon after ctx ends. After a fault a segment can run again, but only one run's rows are kept.
type Task func(ctx context.Context, lo, hi int64, payload []string, emit func(row string) error) error

const (
	maxSlots = 4096
	// keptFromJobs are the connections that segments never hold: the cell's own three, and two for calls.
	keptFromJobs = 5
)

var taskName = regexp.MustCompile(`^[\pL\pN_.-]+$`) // with a count for +, it compiles to megabytes

func (c *runningCell) offeredTasks() (map[string]task.Func, error) {
	tasks := map[string]task.Func{}
	for name, function := range c.process.config.Tasks {
		tasks[name] = task.Func(function)
	}
	for name, program := range c.process.config.Programs {
		if _, taken := tasks[name]; taken {
			return nil, fmt.Errorf("task %q is both a program and a Go function: rename one", name)
		}
		path, err := exec.LookPath(program)
		if err != nil {
			return nil, fmt.Errorf("task %q needs the path of a program that this user may run, with no arguments: %w", name, err)
		}
		tasks[name] = task.Program(path, c.programEnv)
	}
	for name := range tasks {
		if !taskName.MatchString(name) || utf8.RuneCountInString(name) > 50 {
			return nil, fmt.Errorf("%q cannot be a task's name: use up to 50 letters, digits, dots, dashes and underscores", name)
		}
	}
	return tasks, nil
}

func (c *runningCell) programEnv() []string {
	self := c.node.Map().Self
	if self == nil {
		return nil
	}
	return []string{fmt.Sprintf("NARUGN_CELL=%d,%d", self.At.X, self.At.Y)}
}
