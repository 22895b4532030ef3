package grid

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

const (
	// MaxChunkBytes bounds one chunk of an answer, and a request's body.
	MaxChunkBytes = 65 << 20
	// ownBytes is how far a cell's own work may run ahead of what it has sent.
	ownBytes = 64 << 10
	// keptBytes is the largest answer that is kept, to be sent again by another path.
	keptBytes = 4 << 10
	// afterPause is how long a process that has just resumed holds new work back,
	// so that the cancel queued behind an old request is read before the work starts.
	afterPause = 100 * time.Millisecond
)

// Chunk is a piece of a cell's answer. The grid passes it on without looking inside.
type Chunk struct {
	Head   []byte // describes the data that follows
	Data   []byte
	Rows   uint64
	Notice *Fault
}

// Task is one cell's part in a crawl.
type Task struct {
	Body []byte
	// Walked is the path that the request took: the calling cell first, this cell last.
	Walked []*wire.Step

	node   *Node // nil if nobody waits for the answer
	call   callID
	ctx    context.Context
	cancel context.CancelFunc

	// Guarded by the node's lock.
	branch  *branch // nil while the way back is lost
	wave    uint32
	kept    []*wire.Part
	emitted int // bytes; past keptBytes, nothing is kept
	unsent  int
	room    chan struct{}
	done    bool
}

// LocalTask returns a task for work that a cell does unasked. What it emits is dropped.
func LocalTask(here Coord) *Task {
	return &Task{Walked: []*wire.Step{{X: here.X, Y: here.Y, Micros: time.Now().UnixMicro()}}}
}

// Origin returns the calling cell.
func (t *Task) Origin() Coord { return At(t.Walked[0]) }

// Here returns the cell that is doing the work.
func (t *Task) Here() Coord { return At(t.Walked[len(t.Walked)-1]) }

// Emit sends a chunk to the caller, which then owns its bytes. It waits while the caller is not reading.
func (t *Task) Emit(ctx context.Context, chunk Chunk) error {
	if len(chunk.Data)+len(chunk.Head) > MaxChunkBytes {
		return Faultf(CodeLimit, "a piece of the answer is larger than %d MiB", MaxChunkBytes>>20)
	}
	n := t.node
	if n == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for t.unsent >= ownBytes {
		if t.room == nil {
			t.room = make(chan struct{})
		}
		room := t.room
		n.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		case <-t.ctx.Done():
		}
		n.mu.Lock()
		if err := errors.Join(ctx.Err(), t.ctx.Err()); err != nil {
			return err
		}
	}
	if t.done { // work that outlives its answer has nobody to tell
		return nil
	}
	t.pass(&wire.Part{Head: chunk.Head, Data: chunk.Data, Rows: chunk.Rows, Notice: chunk.Notice})
	if t.branch == nil && t.kept == nil {
		t.cancel()
		return context.Canceled
	}
	return nil
}

func (t *Task) pass(part *wire.Part) {
	if t.emitted += weight(part); t.emitted <= keptBytes {
		t.kept = append(t.kept, part)
	} else {
		t.kept = nil
	}
	if b := t.branch; b != nil {
		part.Stop = b.request.GetFirst()
		t.unsent += weight(part)
		b.add(queued{part: part, task: t})
		b.flush()
	}
}

func (t *Task) release(bytes int) {
	if t.unsent -= bytes; t.unsent < ownBytes && t.room != nil {
		close(t.room)
		t.room = nil
	}
}

// orphan gives the caller a moment to come by another path, if the answer can still be given whole.
func (t *Task) orphan() {
	t.branch = nil
	if t.emitted > keptBytes {
		t.cancel()
		return
	}
	time.AfterFunc(orphanTicks*t.node.tick(), func() {
		t.node.mu.Lock()
		defer t.node.mu.Unlock()
		if t.branch == nil {
			t.cancel()
		}
	})
}

// resume answers a request that came again by another path, from the start of the answer.
func (t *Task) resume(b *branch) {
	for _, p := range t.kept {
		b.add(queued{part: &wire.Part{
			Stop: b.request.GetFirst(), Head: p.GetHead(), Data: p.GetData(), Rows: p.GetRows(), Notice: p.GetNotice(),
			Outcome: p.GetOutcome(), Fault: p.GetFault(), Took: p.GetTook(),
		}})
	}
	if t.wave = b.id.wave; !t.done {
		t.branch, b.task = b, t
	}
}

// runTask starts the local work of a branch, unless this cell may have started it before.
func (n *Node) runTask(b *branch, walked []*wire.Step, now time.Time) {
	refuse := func(part *wire.Part) {
		part.Stop = b.request.GetFirst()
		b.add(queued{part: part})
	}
	if b.request.GetStops()[0].GetBoot() != n.boot || n.self.GetVacant() {
		refuse(&wire.Part{Outcome: uint32(Unreachable), Restarted: n.self})
		return
	}
	if !n.tasks.firstTime(b.id.callID, now) {
		switch t := n.tasks.byCall[b.id.callID]; {
		case t == nil || b.id.wave < t.wave: // a slow first request must not take the answer from a later one
		case t.emitted <= keptBytes:
			t.resume(b)
			return
		default:
			t.cancel()
		}
		refuse(&wire.Part{Outcome: uint32(Unknown), Fault: Faultf(CodeUnknown, "its answer was lost on the way")})
		return
	}
	if n.ctx.Err() != nil {
		refuse(&wire.Part{Outcome: uint32(Unreachable), Fault: Faultf(CodeUnreachable, "its process is stopping")})
		return
	}
	t := &Task{Body: b.request.GetBody(), Walked: walked, node: n, call: b.id.callID, branch: b, wave: b.id.wave}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	b.task = t
	n.tasks.add(b.id.callID, t)
	id, kind, handler, wait := b.id.callID, b.request.GetKind(), n.handlers[b.request.GetKind()], afterPause-now.Sub(n.host.wokeAt)
	n.workers.Add(1)
	n.host.spawn(func() {
		defer n.workers.Done()
		t.finish(id, t.run(kind, handler, wait), time.Since(now))
	})
}

func (t *Task) run(kind string, handler Handler, wait time.Duration) (err error) {
	defer func() {
		// One call's fault must not take down every cell of the process.
		if cause := recover(); cause != nil {
			t.node.options.Logger.Error("panic in a call", "kind", kind, "panic", cause, "stack", string(debug.Stack()))
			err = Ended(Unknown, Faultf(CodeInternal, "its process met a bug: %v", cause).WithHint("The process's log says where. Please report it."))
		}
	}()
	if handler == nil {
		return Faultf(CodeUnsupported, "its process does not know the request %q", kind).WithHint("Upgrade Narugn on that cell.")
	}
	if wait > 0 {
		time.Sleep(wait)
	}
	if t.ctx.Err() != nil {
		return Ended(Skipped, t.ctx.Err())
	}
	return handler(t.ctx, t)
}

func (t *Task) finish(id callID, err error, took time.Duration) {
	last := &wire.Part{Outcome: uint32(OK), Took: int64(took)}
	if err != nil {
		last.Outcome, last.Fault = uint32(OutcomeOf(err)), AsFault(err)
	}
	t.cancel()
	n := t.node
	n.mu.Lock()
	defer n.mu.Unlock()
	t.pass(last)
	t.done, t.branch, t.Body = true, nil, nil
	n.host.finished.add(n, id)
}
