// Package pool shares a bounded number of connections fairly. It knows nothing of PostgreSQL, so its tests run in simulated time.
package pool

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Conn is what a pool holds.
type Conn interface {
	comparable
	// Recycle readies it for other work, and reports whether it could.
	Recycle() bool
	// HungUp reports whether the other end has closed it while it was idle.
	HungUp() bool
	// Close returns once the other end has gone too. Abort does not wait, and may be called while it is in use.
	Close()
	Abort()
}

// How long an idle connection is kept.
const (
	spareIdle = 10 * time.Second
	warmIdle  = 10 * time.Minute // for as many as there are lanes
)

// Request asks for a connection.
type Request[C Conn] struct {
	// Login names the connections that are alike.
	Login string
	// Suits, if set, chooses among the idle ones.
	Suits func(C) bool
	// Work names work that comes again and again, such as by its SQL. Once it has proved quick, it takes turns on a few connections.
	Work string
	// Reserved may take the one place that other requests leave free. It is for short bookkeeping.
	Reserved bool
	Dial     func() (C, error)
}

// Pool is a set of connections.
type Pool[C Conn] struct {
	limit int

	mu      sync.Mutex
	all     map[*Lease[C]]struct{} // dialling, busy, idle and closing
	idle    []*Lease[C]            // the most recently used last
	working int                    // busy, and not reserved
	waiting []*waiter[C]
	quick   quickWork
	timer   *time.Timer
}

// Lease is a place in the pool, with its connection.
type Lease[C Conn] struct {
	Conn C
	pool *Pool[C]

	// Guarded by the pool's lock.
	login                    string
	busy, dialling, reserved bool
	inLane, expired          bool
	work                     workID
	since, idleSince         time.Time
	replaces                 *Lease[C] // an idle one that has to close before this one opens
}

type waiter[C Conn] struct {
	*Request[C]
	work workID
	got  chan *Lease[C]
}

// New returns a pool of at most limit connections.
func New[C Conn](limit int) *Pool[C] {
	return &Pool[C]{limit: limit, all: map[*Lease[C]]struct{}{}, quick: quickWork{}}
}

// Use is a pool's connections at one moment.
type Use struct {
	Open    int `json:"open"`
	Busy    int `json:"busy"`
	Waiting int `json:"waiting"`
	Limit   int `json:"limit"`
	// Full says that no more work can have a connection.
	Full bool `json:"-"`
}

// Use counts the connections.
func (p *Pool[C]) Use() Use {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Use{Open: len(p.all), Busy: len(p.all) - len(p.idle), Waiting: len(p.waiting), Limit: p.limit, Full: p.full()}
}

func (p *Pool[C]) full() bool { return p.working >= p.limit-1 }

// Acquire returns a connection, waiting in turn if the pool is full. Release it. The error is ctx's or Dial's.
func (p *Pool[C]) Acquire(ctx context.Context, request Request[C]) (*Lease[C], error) {
	for {
		l, err := p.take(ctx, &waiter[C]{Request: &request, work: idOf(request.Work)})
		if err != nil {
			return nil, err
		}
		if l.dialling {
			return l, l.dial(request.Dial)
		}
		if l.since.Sub(l.idleSince) < time.Millisecond || !l.Conn.HungUp() {
			return l, nil
		}
		l.Discard()
	}
}

func (l *Lease[C]) dial(dial func() (C, error)) error {
	l.closeReplaced()
	conn, err := dial()
	if err != nil {
		l.Discard()
		return err
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.Conn, l.dialling, l.since = conn, false, time.Now()
	l.pool.dispatch(l.since)
	return nil
}

func (l *Lease[C]) closeReplaced() {
	if l.replaces != nil {
		l.replaces.Conn.Close()
		l.replaces = nil
	}
}

// Release gives the connection back, or closes it if it cannot be used again.
func (l *Lease[C]) Release() {
	if l.dialling || !l.Conn.Recycle() || !l.pool.put(l, true) {
		l.Discard()
	}
}

// Discard closes the connection in place of Release.
func (l *Lease[C]) Discard() {
	if l.closeReplaced(); !l.dialling {
		l.Conn.Close()
	}
	l.pool.put(l, false)
}

func (p *Pool[C]) take(ctx context.Context, w *waiter[C]) (*Lease[C], error) {
	p.mu.Lock()
	if len(p.waiting) == 0 {
		if l := p.grant(w, time.Now()); l != nil {
			p.mu.Unlock()
			return l, nil
		}
	}
	w.got = make(chan *Lease[C], 1)
	p.waiting = append(p.waiting, w)
	p.dispatch(time.Now())
	p.mu.Unlock()

	select {
	case l := <-w.got:
		return l, nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other *waiter[C]) bool { return other == w })
	p.mu.Unlock()
	select {
	case l := <-w.got:
		l.Release()
	default:
	}
	return nil, ctx.Err()
}

// dispatch serves the waiters in order. Those that want the same never overtake each other.
func (p *Pool[C]) dispatch(now time.Time) {
	type queue struct {
		login           string
		quick, reserved bool
	}
	refused := make([]queue, 0, 4)
	p.waiting = slices.DeleteFunc(p.waiting, func(w *waiter[C]) bool {
		q := queue{w.Login, p.quick.has(w.work, now), w.Reserved}
		if slices.Contains(refused, q) {
			return false
		}
		l := p.grant(w, now)
		if l == nil {
			refused = append(refused, q)
			return false
		}
		w.got <- l
		return true
	})
	if len(p.waiting) > 0 && p.timer == nil && len(p.all)-len(p.idle) < p.limit {
		p.timer = time.AfterFunc(overdueAfter/4, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.timer = nil
			p.dispatch(time.Now())
		})
	}
}

// grant returns an idle connection, or an empty place, or nil.
func (p *Pool[C]) grant(w *waiter[C], now time.Time) *Lease[C] {
	if !w.Reserved && p.full() {
		return nil
	}
	quick, load := p.quick.has(w.work, now), p.loadOf(w.Login, now)
	if quick && !load.hasLane() {
		return nil
	}
	var l *Lease[C]
	for i, idle := range slices.Backward(p.idle) {
		if idle.login == w.Login && (w.Suits == nil || w.Suits(idle.Conn)) {
			l, p.idle = idle, slices.Delete(p.idle, i, i+1)
			break
		}
	}
	if l == nil {
		if !load.mayDial(w.Reserved) || len(p.all) >= p.limit && len(p.idle) == 0 {
			return nil
		}
		l = &Lease[C]{pool: p, login: w.Login, dialling: true}
		if len(p.all) >= p.limit {
			l.replaces = p.idle[0]
			p.idle = slices.Delete(p.idle, 0, 1)
			delete(p.all, l.replaces)
		}
		p.all[l] = struct{}{}
	}
	if l.since, l.busy, l.reserved, l.work, l.inLane = now, true, w.Reserved, w.work, quick; !l.reserved {
		p.working++
	}
	return l
}

// put ends a lease: its connection becomes idle, unless it has expired, or it gives up its place.
func (p *Pool[C]) put(l *Lease[C], keep bool) (done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if keep && l.expired {
		return false
	}
	now := time.Now()
	if l.busy && !l.reserved {
		if p.working--; keep {
			p.quick.note(l.work, l.since, now)
		}
	}
	if l.busy, l.idleSince = false, now; keep {
		p.idle = append(p.idle, l)
	} else {
		delete(p.all, l)
	}
	if len(p.waiting) > 0 {
		p.dispatch(now)
	}
	return true
}

// CloseIdle closes what has not been used for a while, but keeps a few connections warm for longer.
func (p *Pool[C]) CloseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, warm := len(p.idle)-1, 0; i >= 0; i-- {
		l, limit := p.idle[i], spareIdle
		if !l.reserved && warm < lanes {
			warm, limit = warm+1, warmIdle
		}
		if time.Since(l.idleSince) > limit {
			p.idle = slices.Delete(p.idle, i, i+1)
			go l.Discard()
		}
	}
}

// Expire sees that no connection which is open now is used again. With abort, it also breaks those in use.
func (p *Pool[C]) Expire(abort bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.all {
		if l.expired = true; abort && !l.dialling {
			l.Conn.Abort()
		}
	}
	for _, l := range p.idle {
		go l.Discard()
	}
	p.idle = nil
}
