// Package backoff spaces out the tries of something that keeps failing.
package backoff

import (
	"context"
	"iter"
	"time"
)

// Policy is a pause that starts at First and doubles up to Longest.
type Policy struct{ First, Longest time.Duration }

// After returns the pause that follows so many failures in a row.
func (p Policy) After(failures int) time.Duration {
	pause := p.First
	for ; failures > 1 && pause < p.Longest; failures-- {
		pause *= 2
	}
	return min(pause, p.Longest)
}

// Tries yields the number of failures so far: at once, and then after each pause, until ctx ends.
func (p Policy) Tries(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for failures := 0; yield(failures) && Sleep(ctx, p.After(failures+1)); {
			failures++
		}
	}
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
