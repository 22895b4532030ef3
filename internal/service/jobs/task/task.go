// Package task runs the tasks that live outside the database: Go functions and programs.
package task

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"unicode/utf8"

	"github.com/narugn/narugn/internal/base/spill"
)

// MaxOutput is the most that one segment may return, in bytes.
const MaxOutput = 64 << 20

// ErrTooMuchOutput fails a segment that passes MaxOutput.
var ErrTooMuchOutput = fmt.Errorf("the segment's output passes the limit of %d MiB", MaxOutput>>20)

// ErrNotText fails a segment with a row that PostgreSQL could not store.
var ErrNotText = errors.New("is not UTF-8 text")

// Func does the segment from lo to hi, both included, and calls emit for each row of its result.
// It must return soon after ctx ends, and must not call emit from two goroutines at once.
type Func func(ctx context.Context, lo, hi int64, payload []string, emit func(row string) error) error

// Run calls the function and returns its rows as the text of a PostgreSQL array.
// A panic is an error. Run returns when ctx ends even if the function does not, since Go cannot stop it.
func (f Func) Run(ctx context.Context, lo, hi int64, payload []string) (spill.Text, error) {
	var out output
	ended := make(chan error, 1)
	go func() {
		err := errors.New("the task ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the task panicked: %v\n%s", cause, debug.Stack())
			}
			ended <- err
		}()
		err = f(ctx, lo, hi, payload, out.add)
	}()
	select {
	case <-ctx.Done():
		return spill.Text{}, context.Cause(ctx)
	case err := <-ended:
		if out.err != nil {
			return spill.Text{}, out.err
		}
		if err != nil {
			return spill.Text{}, err
		}
		if out.rows == 0 {
			return spill.Text{Short: "{}"}, nil
		}
		out.write("}")
		return out.text.Text(), out.err
	}
}

// output builds an array's text row by row, so that tiny rows cost no more memory than their bytes.
type output struct {
	text spill.Builder
	part []byte
	rows int
	err  error // kept, so that a task that ignores it still fails
}

func (o *output) write(mark string) {
	if o.part = append(o.part, mark...); o.err == nil {
		_, o.err = o.text.Write(o.part)
	}
	o.part = o.part[:0]
}

func (o *output) add(row string) error {
	if o.err != nil {
		return o.err
	}
	o.rows++
	if !utf8.ValidString(row) || strings.ContainsRune(row, 0) {
		o.err = fmt.Errorf("row %d of the output %w: %.40q", o.rows, ErrNotText, row)
		return o.err
	}
	if o.part = append(o.part, `,"`...); o.rows == 1 {
		o.part[0] = '{'
	}
	for i := range len(row) {
		if row[i] == '\\' || row[i] == '"' {
			o.part = append(o.part, '\\')
		}
		if o.part = append(o.part, row[i]); len(o.part) >= spill.BlockBytes {
			o.write("")
		}
	}
	if o.write(`"`); o.text.Text().Size() > len("{")+MaxOutput {
		o.err = ErrTooMuchOutput
	}
	return o.err
}
