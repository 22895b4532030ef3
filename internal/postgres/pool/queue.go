package pool

import (
	"context"
	"hash/maphash"
	"slices"
	"time"
)

type queueKey struct {
	work  uint64
	class Class
}

var workSeed = maphash.MakeSeed()

// queue is the requests for one piece of work, and lasts while any waits or runs.
type queue[C Conn] struct {
	queueKey
	named   bool
	running int
	lines   []*line[C] // the oldest first
	byKey   map[lineKey[C]]*line[C]
	passed  int // times that the oldest line has been passed over for a warm one
}

// line is the waiters of one queue that want the same connections. They never overtake each other.
type line[C Conn] struct {
	lineKey[C]
	waiters []*waiter[C]
}

type lineKey[C Conn] struct {
	db    *Database[C]
	login string
}

type waiter[C Conn] struct {
	*Request[C]
	db  *Database[C]
	got chan *Lease[C] // nil if the database has been closed
}

func (d *Database[C]) take(ctx context.Context, w *waiter[C]) (*Lease[C], error) {
	p, key := d.pool, queueKey{maphash.String(workSeed, w.Work), w.Class}
	p.mu.Lock()
	if d.closed {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	q := p.byWork[key]
	if q == nil {
		q = &queue[C]{queueKey: key, named: w.Work != ""}
		p.byWork[key] = q
	}
	// Whoever waits now cannot have a connection, so this takes nobody's turn but that of its own line.
	if now := time.Now(); q.byKey[lineKey[C]{d, w.Login}] == nil && p.admits(q) {
		if l := p.grant(q, w, now); l != nil {
			p.mu.Unlock()
			return l, nil
		}
	}
	w.got = make(chan *Lease[C], 1)
	p.enqueue(q, w)
	p.mu.Unlock()

	select {
	case l := <-w.got:
		if l == nil {
			return nil, ErrClosed
		}
		return l, nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	if in := q.byKey[lineKey[C]{d, w.Login}]; in != nil && slices.Contains(in.waiters, w) {
		p.dequeue(q, in, w)
	}
	p.mu.Unlock()
	select {
	case l := <-w.got:
		if l != nil {
			l.Release()
		}
	default:
	}
	return nil, ctx.Err()
}

func (p *Pool[C]) enqueue(q *queue[C], w *waiter[C]) {
	key := lineKey[C]{w.db, w.Login}
	if len(q.lines) == 0 {
		p.queues, q.byKey = append(p.queues, q), map[lineKey[C]]*line[C]{}
	}
	in := q.byKey[key]
	if in == nil {
		in = &line[C]{lineKey: key}
		q.byKey[key], q.lines = in, append(q.lines, in)
	}
	in.waiters = append(in.waiters, w)
	p.waiting, w.db.waiting = p.waiting+1, w.db.waiting+1
	p.recheckSoon()
}

func (p *Pool[C]) dequeue(q *queue[C], in *line[C], w *waiter[C]) {
	p.waiting, w.db.waiting = p.waiting-1, w.db.waiting-1
	if in.waiters = remove(in.waiters, w); len(in.waiters) > 0 {
		return
	}
	delete(q.byKey, in.lineKey)
	if q.lines = remove(q.lines, in); len(q.lines) == 0 {
		p.queues = remove(p.queues, q)
		p.dropIfDone(q)
	}
}

func (p *Pool[C]) dropIfDone(q *queue[C]) {
	if q.running == 0 && len(q.lines) == 0 {
		delete(p.byWork, q.queueKey)
	}
}

// refuse ends the waits for a database.
func (p *Pool[C]) refuse(d *Database[C]) {
	for _, q := range slices.Clone(p.queues) {
		for _, in := range slices.Clone(q.lines) {
			for in.db == d && len(in.waiters) > 0 {
				in.waiters[0].got <- nil
				p.dequeue(q, in, in.waiters[0])
			}
		}
	}
}

// recheckSoon is for what time alone changes: a run becomes overdue, or a full server may have room again.
func (p *Pool[C]) recheckSoon() {
	if p.waiting > 0 && p.timer == nil {
		p.timer = time.AfterFunc(overdueAfter/4, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.timer = nil
			p.dispatch(time.Now())
		})
	}
}

// dispatch serves whoever can be served.
func (p *Pool[C]) dispatch(now time.Time) {
	p.serveInTurn(func(q *queue[C]) bool { return p.serve(q, now) })
}

// dispatch serves only the database's own waiters, which under a crowd of different statements takes far less time.
func (d *Database[C]) dispatch(now time.Time) {
	p := d.pool
	if d.waiting == 0 {
		return
	}
	p.serveInTurn(func(q *queue[C]) bool {
		return d.waiting > 0 && slices.ContainsFunc(q.lines, func(in *line[C]) bool { return in.db == d && p.serveLine(q, in, now) })
	})
}

// serveInTurn goes on for as long as serve gives some queue a connection, the queue that holds the fewest first.
func (p *Pool[C]) serveInTurn(serve func(*queue[C]) bool) {
	for served := true; served && len(p.queues) > 0; {
		served = false
		slices.SortStableFunc(p.queues, func(a, b *queue[C]) int { return a.running - b.running })
		for _, q := range p.queues {
			if served = p.admits(q) && serve(q); served {
				if len(q.lines) > 0 {
					p.queues = append(remove(p.queues, q), q)
				}
				break
			}
		}
	}
	p.recheckSoon()
}

// serveLine gives a line's first waiter a connection, if it can have one.
func (p *Pool[C]) serveLine(q *queue[C], in *line[C], now time.Time) bool {
	w := in.waiters[0]
	l := p.grant(q, w, now)
	if l != nil {
		if q.passed++; in == q.lines[0] {
			q.passed = 0
		}
		p.dequeue(q, in, w)
		w.got <- l
	}
	return l != nil
}

// maxPassed is how often the oldest line is passed over before it is served, although its database is cold.
const maxPassed = 64

// serve gives one of a queue's waiters a connection. It begins with the databases that are warm, which would otherwise
// lose their connections to those before them in a sweep.
func (p *Pool[C]) serve(q *queue[C], now time.Time) bool {
	try := func(in *line[C]) bool { return p.serveLine(q, in, now) }
	for i := len(p.idle) - 1; i >= 0 && q.passed < maxPassed; i-- {
		if in := q.byKey[lineKey[C]{p.idle[i].db, p.idle[i].login}]; in != nil && try(in) {
			return true
		}
	}
	for _, in := range q.lines {
		if try(in) {
			return true
		}
		if len(in.db.leases) == 0 {
			// Nothing but the server's own limits stood in its way, so only a warm database could do better.
			return q.passed >= maxPassed && slices.ContainsFunc(p.idle, func(l *Lease[C]) bool {
				in := q.byKey[lineKey[C]{l.db, l.login}]
				return in != nil && try(in)
			})
		}
	}
	return false
}
