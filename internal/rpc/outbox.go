package rpc

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
)

const (
	// MaxUnreadBytes bounds the rows that the cells of a process have set aside for their readers.
	MaxUnreadBytes = 2 << 30
	// slowAfter is how long work waits for its reader before it gives way to work that wants its connection.
	slowAfter = 250 * time.Millisecond
	// stoppedAfter is how long a reader takes nothing before its call can fail for lack of room.
	stoppedAfter = 5 * time.Second
	// crowdCheck is how often waiting work looks for such other work.
	crowdCheck = 50 * time.Millisecond
	// smallBytes is the size of an answer that is sent without waiting for room in the process.
	smallBytes = 4 << 10
)

// unreadRoom is what is left of MaxUnreadBytes.
var unreadRoom = func() *atomic.Int64 {
	var room atomic.Int64
	room.Store(MaxUnreadBytes)
	return &room
}()

// Crowd is the work that waits for one cell's connections.
type Crowd struct {
	// Waiting reports whether there is any.
	Waiting func() bool

	mu   sync.Mutex
	last time.Time
}

// turn lets work give way a piece at a time, since one free connection is often enough.
func (c *Crowd) turn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.last) < slowAfter {
		return false
	}
	c.last = time.Now()
	return true
}

// outlet is where an outbox sends: see [grid.Task].
type outlet interface {
	Emit(context.Context, grid.Chunk) error
	Offer(ctx context.Context, bytes int, patience time.Duration, next func() (grid.Chunk, error)) (bool, error)
	Stalled() time.Duration
}

// outbox sends a cell's chunks in order, and holds the work back for a slow reader. While that keeps
// other work from a connection, it sets the chunks aside instead, so that the work can end and free its own.
type outbox struct {
	// Crowd is set by work that holds a connection.
	Crowd *Crowd

	ctx       context.Context
	outlet    outlet
	aside     *spill.Buffer // encoded chunks, each after its length
	waited    time.Duration
	long      bool // the answer has been more than one small chunk
	givingWay bool
	withheld  bool // nothing is sent before finish
}

func (o *outbox) send(chunk grid.Chunk) error {
	if o.withheld && unreadRoom.Load() <= 0 && len(chunk.Data) >= smallBytes {
		return o.overflow("the statement's rows cannot be sent before it has ended")
	}
	if o.withheld {
		return o.setAside(chunk)
	}
	if len(chunk.Data) < smallBytes && chunk.Notice == nil && !o.long {
		return o.outlet.Emit(o.ctx, chunk)
	}
	o.long = true
	var patience time.Duration
	if o.Crowd == nil {
		patience = grid.Forever
	}
	for {
		bytes, next, last := len(chunk.Data), func() (grid.Chunk, error) { return chunk, nil }, true
		if o.aside != nil && o.aside.Len() > 0 {
			bytes, next, last = chunkBytes, o.takeBack, false
		}
		began := time.Now()
		sent, err := o.outlet.Offer(o.ctx, bytes, patience, next)
		o.waited += time.Since(began)
		if err != nil || sent && last {
			return err
		}
		if sent {
			continue
		}
		stalled := o.outlet.Stalled()
		crowded := max(o.waited, stalled) >= slowAfter && o.Crowd.Waiting()
		switch room := unreadRoom.Load() > 0; {
		case crowded && room && (o.givingWay || o.Crowd.turn()):
			o.givingWay = true
			return o.setAside(chunk)
		case crowded && !room && stalled >= stoppedAfter && o.Crowd.turn():
			return o.overflow("the caller stopped reading while other work waited for a connection")
		}
		o.givingWay, patience = false, crowdCheck
	}
}

func (o *outbox) overflow(why string) error {
	o.discard()
	return grid.Faultf(grid.CodeLimit, "%s, and the process already keeps %d GiB of unread rows", why, MaxUnreadBytes>>30).
		WithHint("Read the rows sooner, as by sending them to a file, or ask for fewer.")
}

func (o *outbox) setAside(chunk grid.Chunk) error {
	encoded, err := encode(chunk)
	if err != nil {
		return err
	}
	if o.aside == nil {
		o.aside = &spill.Buffer{}
	}
	before := o.aside.Len()
	_, first := o.aside.Write(binary.BigEndian.AppendUint32(nil, uint32(len(encoded))))
	_, err = o.aside.Write(encoded)
	unreadRoom.Add(before - o.aside.Len())
	if err = cmp.Or(first, err); err != nil {
		o.discard()
	}
	return err
}

func (o *outbox) takeBack() (grid.Chunk, error) {
	before := o.aside.Len()
	defer func() { unreadRoom.Add(before - o.aside.Len()) }()
	var length uint32
	if err := binary.Read(o.aside, binary.BigEndian, &length); err != nil {
		return grid.Chunk{}, err
	}
	encoded := make([]byte, length)
	if _, err := io.ReadFull(o.aside, encoded); err != nil {
		return grid.Chunk{}, err
	}
	return decode[grid.Chunk](encoded)
}

// finish sends what was set aside, once the work has ended and has freed its connection. It returns the cell's outcome.
func (o *outbox) finish(outcome error) error {
	defer o.discard()
	for o.aside != nil && o.aside.Len() > 0 {
		if _, err := o.outlet.Offer(o.ctx, chunkBytes, grid.Forever, o.takeBack); err != nil {
			// The work may have committed, so rows that cannot be sent leave it neither complete nor undone.
			return cmp.Or(outcome, grid.Ended(grid.Unknown, err))
		}
	}
	return outcome
}

func (o *outbox) discard() {
	if o.aside != nil {
		unreadRoom.Add(o.aside.Len())
		o.aside.Close()
	}
}
