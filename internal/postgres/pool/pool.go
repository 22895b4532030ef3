// Package pool shares a bounded number of connections fairly between the databases of one server.
// It knows nothing of PostgreSQL, so its tests run in simulated time.
//
// Requests for the same work form a queue, and a free place goes to the queue that holds the fewest. One place is kept
// for bookkeeping, and a quarter of the rest for work that has none and is not known to be slow.
package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Conn is what a pool holds.
type Conn interface {
	// Recycle readies it for other work, and reports whether it could.
	Recycle() bool
	// HungUp reports whether the other end has closed it while it was idle.
	HungUp() bool
	// Close returns once the other end has gone too. Abort does not wait, and may be called while it is in use.
	Close()
	Abort()
}

// Class is a kind of work.
type Class uint8

// The classes.
const (
	Foreground Class = iota
	// Background work together takes at most half of what slow work may.
	Background
	// Owed is work that others are waiting for, so it never queues behind them.
	Owed
	// Bookkeeping is short, and may take the one place that the others leave free.
	Bookkeeping
)

// ErrNoSlot says, within the error of a dial, that the server has no room for another connection just now.
var ErrNoSlot = errors.New("the server has no free connection slot")

// ErrClosed is the error of a request for a database that has been closed.
var ErrClosed = errors.New("the database is closed")

// Request asks for a connection.
type Request[C Conn] struct {
	// Login names the connections that are alike.
	Login string
	// Suits, if set, chooses among the idle ones.
	Suits func(C) bool
	// Work names the work, such as by its SQL, on every database and each time that it comes.
	Work  string
	Class Class
	Dial  func() (C, error)
	// Keep, if set, readies a new connection for being used again. One that a sweep will close at once is spared that.
	Keep func(C)
}

// Pool is the connections to one server.
type Pool[C Conn] struct {
	// patience is how long a request keeps dialling a full server, if none of the pool's own connections may come free.
	patience time.Duration

	mu         sync.Mutex
	limit      int
	open       int // dialling, busy, idle and closing
	working    int // busy, other than for bookkeeping
	background int // of those
	dialling   int
	idle       []*Lease[C] // the most recently used last
	queues     []*queue[C] // those with waiters, the longest unserved first
	byWork     map[queueKey]*queue[C]
	paces      map[queueKey]pace
	waiting    int
	timer      *time.Timer
	// Until fullUntil, the server is taken to have no room for more than the pool has.
	fullUntil time.Time
}

// New returns a pool of at most limit connections.
func New[C Conn](limit int, patience time.Duration) *Pool[C] {
	return &Pool[C]{limit: limit, patience: patience, byWork: map[queueKey]*queue[C]{}, paces: map[queueKey]pace{}}
}

// SetLimit changes the limit. Connections beyond it close as they become idle.
func (p *Pool[C]) SetLimit(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = limit
	for excess := p.open - limit; excess > 0 && len(p.idle) > 0; excess-- {
		p.closeLater(p.idle[0])
	}
	p.dispatch(time.Now())
}

// Database is one database's share of a pool.
type Database[C Conn] struct {
	pool *Pool[C]

	// Guarded by the pool's lock.
	limit   int
	leases  []*Lease[C]
	waiting int
	closed  bool
	emptied chan struct{} // closed when a closed database has no connection left
}

// Database returns a share of at most limit connections. If that is one, bookkeeping may open a second beside work.
func (p *Pool[C]) Database(limit int) *Database[C] { return &Database[C]{pool: p, limit: limit} }

// Lease is a place in the pool, with its connection.
type Lease[C Conn] struct {
	Conn C
	db   *Database[C]
	once bool // the connection is closed at its release

	// Guarded by the pool's lock.
	login            string
	queue            *queue[C] // that it is, or was last, for
	busy, dialling   bool
	inLane, expired  bool
	since, idleSince time.Time
	replaces         *Lease[C] // an idle one that has to close before this one opens
}

// Use is some connections at one moment.
type Use struct {
	Open    int `json:"open"`
	Busy    int `json:"busy"`
	Waiting int `json:"waiting"`
	Limit   int `json:"limit"`
	// Full says that no more slow work can have a connection.
	Full bool `json:"-"`
	// Crowded says that work is waiting for a connection, on any database of the server.
	Crowded bool `json:"-"`
}

// Use counts the server's connections.
func (p *Pool[C]) Use() Use {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Use{Open: p.open, Busy: p.open - len(p.idle), Waiting: p.waiting, Limit: p.limit, Full: p.working >= slowShare(p.limit), Crowded: p.waiting > 0}
}

// Use counts the database's connections.
func (d *Database[C]) Use() Use {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	use, working := Use{Open: len(d.leases), Waiting: d.waiting, Limit: d.limit, Crowded: p.waiting > 0}, 0
	for _, l := range d.leases {
		if l.busy {
			if use.Busy++; l.queue.class != Bookkeeping {
				working++
			}
		}
	}
	use.Full = working >= slowShare(d.limit) || p.working >= slowShare(p.limit)
	return use
}

// Capacity is how many connections one piece of slow work can hold at once.
func (p *Pool[C]) Capacity() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slowShare(p.limit)
}

// Acquire returns a connection, waiting in turn if there is none to be had. Release it. The error is ctx's, Dial's or [ErrClosed].
func (d *Database[C]) Acquire(ctx context.Context, request Request[C]) (*Lease[C], error) {
	var refusedAt time.Time
	for {
		l, err := d.take(ctx, &waiter[C]{Request: &request, db: d})
		if err != nil {
			return nil, err
		}
		if !l.dialling {
			if l.since.Sub(l.idleSince) < time.Millisecond || !l.Conn.HungUp() {
				return l, nil
			}
			l.Discard()
			continue
		}
		replaced := l.replaces != nil
		if err = l.dial(request); !errors.Is(err, ErrNoSlot) {
			return l, err
		}
		if refusedAt.IsZero() {
			refusedAt = time.Now()
		}
		if time.Since(refusedAt) >= d.pool.patience && (replaced || request.Class == Bookkeeping || d.pool.Use().Busy == 0) {
			return nil, err
		}
	}
}

func (l *Lease[C]) dial(request Request[C]) error {
	l.closeReplaced()
	conn, err := request.Dial()
	if err == nil && !l.once && request.Keep != nil {
		request.Keep(conn)
	}
	p := l.db.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(err, ErrNoSlot) {
		p.fullUntil = time.Now().Add(fullFor)
	}
	if err != nil {
		p.put(l, false)
		return err
	}
	l.Conn, l.dialling, l.since = conn, false, time.Now()
	p.dialling--
	p.dispatch(l.since)
	return nil
}

func (l *Lease[C]) closeReplaced() {
	if old := l.replaces; old != nil {
		old.Conn.Close()
		p := l.db.pool
		p.mu.Lock()
		defer p.mu.Unlock()
		l.replaces = nil
		old.db.forget(old)
	}
}

// Release gives the connection back, or closes it if it cannot be used again.
func (l *Lease[C]) Release() {
	if !l.dialling && !l.once && l.Conn.Recycle() {
		p := l.db.pool
		p.mu.Lock()
		keep := !l.expired && p.open <= p.limit && len(l.db.leases) <= l.db.limit
		if keep {
			p.put(l, true)
		}
		if p.mu.Unlock(); keep {
			return
		}
	}
	l.Discard()
}

// Discard closes the connection in place of Release.
func (l *Lease[C]) Discard() {
	if l.closeReplaced(); !l.dialling {
		l.Conn.Close()
	}
	p := l.db.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.put(l, false)
}

// put ends a lease: its connection becomes idle, or it gives up its place.
func (p *Pool[C]) put(l *Lease[C], keep bool) {
	now := time.Now()
	// While the server's own limits hold nobody back, a connection that comes free is of use only to its database.
	local := keep && l.queue.class != Background && p.working < slowShare(p.limit) && p.open < p.limit && !now.Before(p.fullUntil) && p.dialling == 0
	if l.dialling {
		p.dialling--
	}
	if l.busy {
		p.finish(l, now)
	}
	if l.busy, l.idleSince = false, now; keep {
		p.idle = append(p.idle, l)
	} else {
		p.open--
		l.db.forget(l)
	}
	if local {
		l.db.dispatch(now)
	} else {
		p.dispatch(now)
	}
}

func (d *Database[C]) forget(l *Lease[C]) {
	if d.leases = remove(d.leases, l); len(d.leases) == 0 && d.emptied != nil {
		close(d.emptied)
		d.emptied = nil
	}
}

func remove[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func (p *Pool[C]) closeLater(l *Lease[C]) {
	p.idle, l.expired = remove(p.idle, l), true
	go l.Discard()
}

// CloseIdle closes the connections that have been idle for a time. It keeps so many of work's for ten minutes.
func (p *Pool[C]) CloseIdle(after time.Duration, warm int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range slices.Backward(slices.Clone(p.idle)) {
		limit := after
		if l.queue.class != Bookkeeping && warm > 0 {
			warm, limit = warm-1, 10*time.Minute
		}
		if time.Since(l.idleSince) > limit {
			p.closeLater(l)
		}
	}
}

// Expire sees that none of the database's connections is used again. With abort, it also breaks those in use.
func (d *Database[C]) Expire(abort bool) {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range d.leases {
		if abort && !l.dialling {
			l.Conn.Abort()
		}
		if slices.Contains(p.idle, l) {
			p.closeLater(l)
		}
		l.expired = true
	}
}

// Close refuses the requests that wait and all later ones, and waits for the connections in use until ctx ends. It then breaks them.
func (d *Database[C]) Close(ctx context.Context) {
	p, emptied := d.pool, make(chan struct{})
	p.mu.Lock()
	d.closed, d.emptied = true, emptied
	d.forget(nil)
	p.refuse(d)
	p.mu.Unlock()
	d.Expire(false)
	select {
	case <-emptied:
	case <-ctx.Done():
		d.Expire(true)
	}
}
