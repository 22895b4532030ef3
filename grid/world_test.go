package grid

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// world is real nodes on links that can be delayed, cut or silenced, for use inside a synctest bubble.
type world struct {
	places []Coord
	delay  func() time.Duration
	// setUp gives each new process its handlers.
	setUp func(*process)
	// onMessage is called, without the lock, before a batch that is more than a heartbeat is delivered.
	onMessage func(from, to *process, batch *wire.Batch)

	mu      sync.Mutex
	records []*wire.Record
	living  map[Coord]*process
	wires   map[hop]*wireEnd
	silent  map[hop]bool // what is sent this way is lost, and no new connection can be made
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// process is one life of a cell.
type process struct {
	*Node
	at   Coord
	dead atomic.Bool // nothing that it does afterwards counts
}

func newWorld(places []Coord, setUp func(*process)) *world {
	w := &world{
		places: places, setUp: setUp, delay: func() time.Duration { return time.Millisecond },
		onMessage: func(_, _ *process, _ *wire.Batch) {},
		living:    map[Coord]*process{}, wires: map[hop]*wireEnd{}, silent: map[hop]bool{},
	}
	server := &wire.Server{Id: "one"}
	for _, at := range places {
		w.records = append(w.records, &wire.Record{Id: fmt.Sprint("cell", at), X: at.X, Y: at.Y, Server: server})
	}
	return w
}

// run starts every cell, and keeps redialling as their processes would.
func (w *world) run() {
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	for _, at := range w.places {
		w.start(at)
	}
	w.workers.Go(func() {
		for ctx.Err() == nil {
			w.dial()
			time.Sleep(300 * time.Millisecond)
		}
	})
	time.Sleep(2 * time.Second)
}

func (w *world) close() {
	w.stop()
	for _, at := range w.places {
		w.crash(at, false)
	}
	w.workers.Wait()
	time.Sleep(time.Minute) // for what timers have started
}

func (w *world) process(at Coord) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.living[at]
}

func (w *world) start(at Coord) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.living[at] != nil {
		return
	}
	p := &process{Node: NewNode(Options{}), at: at}
	w.setUp(p)
	for _, r := range w.records {
		if At(r) == at {
			_ = p.Join(r, w.records) // a host of its own knows nothing against it
		}
	}
	w.living[at] = p
}

// crash ends a process. Its neighbours see their connections close, unless it dies silently.
func (w *world) crash(at Coord, silently bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.living[at]
	if p == nil {
		return
	}
	delete(w.living, at)
	p.dead.Store(true)
	for _, d := range Directions {
		if end := w.wires[hop{at, at.Step(d)}]; end != nil && end.owner == p && !silently {
			end.other.closeEnd()
		}
	}
	w.workers.Go(p.Close)
}

// cut closes a link, which is soon dialled again.
func (w *world) cut(h hop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if end := w.wires[h]; end != nil {
		end.closeEnd()
		end.other.closeEnd()
	}
}

func (w *world) silence(h hop, silent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.silent[h] = silent; silent && w.wires[h] != nil {
		w.wires[h].mute.Store(true) // a stream with a gap never recovers
	}
}

// strike makes a fault at a link or one of its ends, and returns what heals it. If the ends are one cell, that crashes.
func (w *world) strike(random *rand.Rand, from, to Coord) (heal func()) {
	there, back := hop{from, to}, hop{to, from}
	switch kind, victim := random.IntN(5), []Coord{from, to}[random.IntN(2)]; {
	case kind < 2 || from == to:
		w.crash(victim, kind%2 == 1)
		return func() { w.start(victim) }
	case kind == 2:
		w.cut(there)
		return func() {}
	default:
		w.silence(there, true)
		w.silence(back, kind == 3)
		return func() { w.silence(there, false); w.silence(back, false) }
	}
}

func (w *world) dial() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, at := range w.places {
		for _, to := range []Coord{{at.X + 1, at.Y}, {at.X, at.Y + 1}} {
			a, b, old := w.living[at], w.living[to], w.wires[hop{at, to}]
			if a == nil || b == nil || w.silent[hop{at, to}] || w.silent[hop{to, at}] || old != nil && !old.isClosed() && !old.other.isClosed() {
				continue
			}
			aEnd, bEnd := w.newEnd(a), w.newEnd(b)
			aEnd.other, bEnd.other = bEnd, aEnd
			if ConnectBy(a.Node, b.Node, aEnd, bEnd) == nil {
				w.wires[hop{at, to}], w.wires[hop{to, at}] = aEnd, bEnd
			}
		}
	}
}

type delayed struct {
	batch *wire.Batch
	due   time.Time
}

// wireEnd is one end of a simulated connection.
type wireEnd struct {
	world    *world
	owner    *process
	other    *wireEnd
	inbox    chan delayed
	closed   chan struct{}
	closeEnd func()
	mute     atomic.Bool
	batches  atomic.Uint64
}

func (w *world) newEnd(owner *process) *wireEnd {
	e := &wireEnd{world: w, owner: owner, inbox: make(chan delayed, 16), closed: make(chan struct{})}
	e.closeEnd = sync.OnceFunc(func() { close(e.closed) })
	return e
}

func (e *wireEnd) isClosed() bool {
	select {
	case <-e.closed:
		return true
	default:
		return false
	}
}

func (e *wireEnd) Send(batch *wire.Batch) error {
	if e.mute.Load() || e.owner.dead.Load() {
		return nil
	}
	select {
	case e.other.inbox <- delayed{batch, time.Now().Add(e.world.delay())}:
	case <-e.other.closed:
	case <-e.closed:
	}
	return nil
}

func (e *wireEnd) Receive(deliver func(*wire.Batch)) error {
	for {
		select {
		case <-e.closed:
			return io.EOF
		case next := <-e.inbox:
			time.Sleep(time.Until(next.due))
			if len(next.batch.GetFrames()) > 0 {
				e.world.onMessage(e.other.owner, e.owner, next.batch)
			}
			if !e.owner.dead.Load() {
				e.batches.Add(1)
				deliver(next.batch)
			}
		}
	}
}

func (e *wireEnd) Progress() uint64 { return e.batches.Load() }

func (e *wireEnd) Close() {
	if e.closeEnd(); !e.mute.Load() && !e.owner.dead.Load() {
		e.other.closeEnd()
	}
}

func rectangle(width, height int32) []Coord {
	var places []Coord
	for x := range width {
		for y := range height {
			places = append(places, Coord{x + 1, y + 1})
		}
	}
	return places
}

// blob grows a random connected shape, with holes, arms and negative coordinates.
func blob(random *rand.Rand, size int) []Coord {
	places, taken := []Coord{{}}, map[Coord]bool{{}: true}
	recent := 1 + random.IntN(size) // growing from the newest cells makes it stringy
	for len(places) < size {
		from := places[len(places)-1-random.IntN(min(recent, len(places)))]
		if next := from.Step(Directions[random.IntN(4)]); !taken[next] {
			places, taken[next] = append(places, next), true
		} else if random.IntN(8) == 0 {
			recent++
		}
	}
	return places
}
