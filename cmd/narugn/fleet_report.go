package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// fleetReport shows on standard error how an adoption or an uninstall goes: on a terminal in one line, and in a log now and then.
type fleetReport struct {
	out      io.Writer
	terminal bool
	due      time.Time
	drawn    bool
}

func newFleetReport(cmd *cobra.Command) *fleetReport {
	return &fleetReport{out: cmd.ErrOrStderr(), terminal: isTerminal(os.Stderr), due: time.Now().Add(progressDelay)}
}

func (r *fleetReport) watcher() cell.Watcher { return cell.Watcher{Say: r.say, Progress: r.progress} }

func (r *fleetReport) say(text string) {
	r.erase()
	fmt.Fprintln(r.out, rowfmt.Printable(text))
}

func (r *fleetReport) progress(step string, done, total int) {
	if total == 1 || time.Now().Before(r.due) {
		return
	}
	text := fmt.Sprintf("%d/%d databases %s", done, total, step)
	if r.terminal {
		fmt.Fprint(r.out, eraseLine, text)
		r.drawn, r.due = true, time.Now().Add(progressDelay/10)
	} else {
		fmt.Fprintln(r.out, text)
		r.due = time.Now().Add(5 * progressDelay)
	}
}

func (r *fleetReport) erase() {
	if r.drawn {
		fmt.Fprint(r.out, eraseLine)
	}
	r.drawn = false
}
