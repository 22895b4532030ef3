package grid

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// Credit bounds what one link holds of one call, which in a process of many cells and calls adds up.
// So the process also counts the answers that wait anywhere in it, and its cells add to them only while there is room.
const (
	// backlogBytes is for all calls. Beyond it each may still have one chunk waiting, so none waits for another's reader.
	backlogBytes     = 16 << 20
	callBacklogBytes = 2 << 20

	// windowsBytes is shared among the branches of a process. A link's window stays within these bounds.
	windowsBytes = 8 << 20
	minWindow    = 32 << 10
	maxWindow    = 256 << 10
)

// Forever is the patience of [Task.Offer] that has no end.
const Forever time.Duration = -1

var (
	openBranches atomic.Int64
	backlog      = backlogs{calls: map[callID]*callBacklog{}}
)

// nextWindow returns how many bytes of a call's answers a neighbour may send before this cell has passed
// them on. More is faster over slow links, and is what this cell may have to hold.
func nextWindow() int {
	return int(min(max(windowsBytes/max(openBranches.Load(), 1), minWindow), maxWindow))
}

// bulky reports whether a part counts towards the backlog. It never waits to be merged, since work may be waiting for its room.
func bulky(p *wire.Part) bool { return len(p.GetData()) >= keptBytes || p.GetNotice() != nil }

type backlogs struct {
	mu    sync.Mutex
	bytes int
	calls map[callID]*callBacklog // those that have bytes
}

type callBacklog struct {
	bytes   int
	movedAt time.Time
	waiting []*reservation
}

type reservation struct {
	bytes   int
	granted chan struct{}
}

func (b *backlogs) hold(id callID, p *wire.Part) {
	if bulky(p) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.add(id, weight(p))
	}
}

func (b *backlogs) pass(id callID, p *wire.Part) {
	if bulky(p) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.add(id, -weight(p)).movedAt = time.Now()
	}
}

// add changes a call's count, and grants the reservations that then have room.
func (b *backlogs) add(id callID, bytes int) *callBacklog {
	c := b.calls[id]
	if c == nil {
		c = &callBacklog{movedAt: time.Now()}
		b.calls[id] = c
	}
	c.bytes, b.bytes = c.bytes+bytes, b.bytes+bytes
	for len(c.waiting) > 0 && b.hasRoom(c) {
		first := c.waiting[0]
		c.bytes, b.bytes, c.waiting = c.bytes+first.bytes, b.bytes+first.bytes, c.waiting[1:]
		close(first.granted)
	}
	if c.bytes == 0 {
		delete(b.calls, id)
	}
	return c
}

func (b *backlogs) hasRoom(c *callBacklog) bool {
	return c == nil || c.bytes == 0 || c.bytes < callBacklogBytes && b.bytes < backlogBytes
}

// reserve counts bytes in at once and returns nil, or else queues for them.
func (b *backlogs) reserve(id callID, bytes int) *reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.calls[id]
	if b.hasRoom(c) {
		b.add(id, bytes)
		return nil
	}
	r := &reservation{bytes, make(chan struct{})}
	c.waiting = append(c.waiting, r)
	return r
}

// giveBack ends a reservation, whether it was granted or not.
func (b *backlogs) giveBack(id callID, bytes int, r *reservation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.calls[id]
	if i := slices.Index(c.waiting, r); i >= 0 {
		c.waiting = slices.Delete(c.waiting, i, i+1)
	} else {
		b.add(id, -bytes)
	}
}

// Offer is [Task.Emit] for long answers, which keeps the memory of the whole process bounded. It waits for room for
// about so many bytes, and only then asks for the chunk. It reports false if its patience ran out first.
func (t *Task) Offer(ctx context.Context, bytes int, patience time.Duration, next func() (Chunk, error)) (bool, error) {
	if t.node == nil { // nobody waits for the answer
		_, err := next()
		return err == nil, err
	}
	var timeout <-chan time.Time
	await := func(event <-chan struct{}) bool {
		if timeout == nil && patience != Forever {
			timeout = time.After(patience)
		}
		select {
		case <-event:
			return true
		case <-timeout:
		case <-ctx.Done():
		case <-t.ctx.Done():
		}
		return false
	}
	if room := t.ownRoom(); room != nil && !await(room) {
		return false, errors.Join(ctx.Err(), t.ctx.Err())
	}
	bytes = max(bytes, 1)
	r := backlog.reserve(t.call, bytes)
	defer backlog.giveBack(t.call, bytes, r)
	if r != nil && !await(r.granted) {
		return false, errors.Join(ctx.Err(), t.ctx.Err())
	}
	chunk, err := next()
	if err != nil {
		return false, err
	}
	return true, t.Emit(ctx, chunk)
}

// ownRoom returns nil if the task may emit now, and otherwise a channel that closes when it may.
func (t *Task) ownRoom() <-chan struct{} {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	if t.unsent < ownBytes {
		return nil
	}
	if t.room == nil {
		t.room = make(chan struct{})
	}
	return t.room
}

// Stalled returns for how long the call's answers have stood still in this process.
func (t *Task) Stalled() time.Duration {
	backlog.mu.Lock()
	defer backlog.mu.Unlock()
	if c := backlog.calls[t.call]; c != nil {
		return time.Since(c.movedAt)
	}
	return 0
}
