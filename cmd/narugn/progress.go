package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/term"

	"github.com/narugn/narugn/internal/service/calls"
)

const (
	// progressDelay keeps quick calls free of flicker.
	progressDelay = time.Second
	eraseLine     = "\r\x1b[K"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// progressLine is the last line of a terminal, which shows that long work goes on.
type progressLine struct {
	terminal *os.File

	mu      sync.Mutex
	ended   []cellOutcome // of total cells, when the server says
	total   int
	drawn   bool
	midLine bool // other output has begun a line and not ended it
}

// show keeps the line up to date until stop is called. Off a terminal it does nothing.
func (p *progressLine) show() (stop func()) {
	if !isTerminal(p.terminal) {
		return func() {}
	}
	began, done := time.Now(), make(chan struct{})
	var drawer sync.WaitGroup
	drawer.Go(func() {
		for tick := time.Tick(progressDelay); ; {
			select {
			case <-done:
				_, _ = p.above(io.Discard).Write(nil)
				return
			case <-tick:
				p.draw(time.Since(began))
			}
		}
	})
	return func() {
		close(done)
		drawer.Wait()
	}
}

func (p *progressLine) draw(elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.midLine {
		return
	}
	text := fmt.Sprint("working for ", elapsed.Truncate(time.Second))
	if p.total > 0 {
		text += fmt.Sprintf(", %d/%d cells done", len(p.ended), p.total)
	}
	fmt.Fprint(p.terminal, eraseLine, text, " (Ctrl-C cancels)")
	p.drawn = true
}

// take reports whether a notice is the server's word on progress, and keeps it if so.
func (p *progressLine) take(notice *pgconn.Notice) bool {
	var ended struct {
		cellOutcome
		Total int
	}
	if notice.Code != calls.CodeProgress || json.Unmarshal([]byte(notice.Detail), &ended) != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended, p.total = append(p.ended, ended.cellOutcome), ended.Total
	return true
}

// outcomes returns the cells that the server has said are done.
func (p *progressLine) outcomes() []cellOutcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ended
}

// above returns a writer whose text does not mix with the line.
func (p *progressLine) above(out io.Writer) io.Writer { return aboveProgress{p, out} }

type aboveProgress struct {
	line *progressLine
	out  io.Writer
}

func (w aboveProgress) Write(text []byte) (int, error) {
	w.line.mu.Lock()
	defer w.line.mu.Unlock()
	if w.line.drawn {
		fmt.Fprint(w.line.terminal, eraseLine)
	}
	w.line.drawn, w.line.midLine = false, len(text) > 0 && !bytes.HasSuffix(text, []byte("\n"))
	return w.out.Write(text)
}
