package grid

import (
	"context"
	"slices"
	"time"

	"github.com/narugn/narugn/internal/base/backoff"
)

// streamTicks is how long a process that is stopping goes on relaying an answer that is too large to be sent again.
const streamTicks = 6 * ticksToNotice

// FinishRelaying waits for the calls that now pass through the process on their way between two others. It waits
// up to six times DeadAfter for those whose rows are flowing, and up to DeadAfter for the rest, which may find another way.
func (h *Host) FinishRelaying() {
	h.mu.Lock()
	var passing []*branch
	for n := range h.nodes {
		for _, b := range n.branches {
			if b.wave == nil && b.id.process != h.id && slices.ContainsFunc(b.below, func(s *share) bool { return s.open > 0 && s.link.other == nil }) {
				passing = append(passing, b)
			}
		}
	}
	h.mu.Unlock()
	began := time.Now()
	ctx, cancel := context.WithTimeout(h.ctx, streamTicks*h.tick())
	defer cancel()
	for range (backoff.Policy{First: time.Millisecond, Longest: 20 * time.Millisecond}).Tries(ctx) {
		if len(passing) == 0 {
			return
		}
		h.mu.Lock()
		passing = slices.DeleteFunc(passing, func(b *branch) bool {
			return b.gone && b.node.view.flushed() || b.relayed <= keptBytes && time.Since(began) > h.options.DeadAfter
		})
		h.mu.Unlock()
	}
}

// flushed reports whether every frame has been written to its link.
func (v *view) flushed() bool {
	for l := range v.remote {
		if len(l.frames) > 0 || l.writing.Load() {
			return false
		}
	}
	return true
}
