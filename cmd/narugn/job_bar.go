package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

const (
	barWidth = 20
	// barLogEvery keeps a log, where a line cannot be redrawn, from filling up.
	barLogEvery = 5 * time.Second
)

// jobBar draws a job's progress and the time left.
type jobBar struct {
	out *os.File

	began, drawn time.Time
	// The pace is measured from when the job was last seen to be held up, since it may have been begun long before.
	paceSince time.Time
	paceFrom  int64
}

func (b *jobBar) show(progress jobProgress) error {
	now := time.Now()
	text := b.describe(progress, now)
	if isTerminal(b.out) {
		if width, _, err := term.GetSize(int(b.out.Fd())); err == nil && width > 1 {
			text = fmt.Sprintf("%.*s", width-1, text) // a line that wraps cannot be erased
		}
		text = eraseLine + text
	} else if text += "\n"; !progress.ended() && now.Sub(b.drawn) < barLogEvery {
		return nil
	}
	b.drawn = now
	_, err := fmt.Fprint(b.out, text)
	return err
}

func (b *jobBar) describe(p jobProgress, now time.Time) string {
	if b.began.IsZero() {
		b.began = now
	}
	if b.paceSince.IsZero() || p.State == "waiting" || p.WaitingFor != "" {
		b.paceSince, b.paceFrom = now, p.Done
	}
	share := float64(p.Done) / float64(max(p.Total, 1))
	if p.State == "done" {
		share = 1
	}
	filled := int(share * barWidth)
	text := fmt.Sprintf("[%s%s] %3d%%  %d/%d  ", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), int(share*100), p.Done, p.Total)
	switch {
	case p.WaitingFor != "":
		return text + "waiting for " + rowfmt.Printable(p.WaitingFor)
	case p.ended():
		return text + fmt.Sprint(p.State, " after ", now.Sub(b.began).Round(100*time.Millisecond))
	case p.State == "waiting":
		return text + "waiting"
	case p.Done <= b.paceFrom:
		return text + fmt.Sprint("cells at work: ", p.Cells)
	}
	left := now.Sub(b.paceSince).Seconds() * float64(p.Total-p.Done) / float64(p.Done-b.paceFrom)
	return text + fmt.Sprintf("%s left, cells at work: %d", roughTime(left), p.Cells)
}

func roughTime(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds > 3*day {
		return fmt.Sprintf("%.0f days", seconds/day)
	}
	return (time.Duration(seconds+1) * time.Second).String()
}

func (b *jobBar) close() {
	if !b.drawn.IsZero() && isTerminal(b.out) {
		fmt.Fprintln(b.out)
	}
}
