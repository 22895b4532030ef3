package pool

import (
	"slices"
	"time"
)

// Quick work gains nothing from more backends, which cost far more to start than it takes to run.
// So it takes turns in a few lanes on each database, while other work gets a connection each.
// It has a lane for each lanePace that a run takes, which allows it 2,000 runs a second however far away the server is.
//
// On a saturated machine any run can be slow, so work is judged quick by its best recent run.
const (
	lanePace    = 500 * time.Microsecond
	quickWithin = 2 * time.Millisecond
	quickMemory = time.Second
	// A run that passes overdueAfter is slow whatever its past, and gives up its lane.
	overdueAfter = 100 * time.Millisecond
	maxPaces     = 1024

	// maxDials bounds the backends that start at once, since each takes the server some milliseconds of a core.
	maxDials = 6
	// fullFor is how long the pool makes do with the connections that it has, once the server has refused another.
	fullFor = 250 * time.Millisecond
)

// pace is what earlier runs of some work have shown.
type pace struct {
	quickAt     time.Time
	lanes       int
	known, slow bool
}

// slowShare is how many of some places any work may take. Of the others, one is for bookkeeping.
func slowShare(limit int) int { return max(1, limit-1-max(1, (limit-1)/4)) }

// mayTake reports whether work may have one more of some places, of which so many are working, and so many for that work.
// The last of all is for work that has proved brief, if there are several beyond the slow share.
func mayTake(limit, working, own int, pace pace) bool {
	switch share, most := slowShare(limit), max(1, limit-1); {
	case working < share:
		return true
	case own > 0 || pace.slow:
		return false
	case pace.known || most == share+1:
		return working < most
	default:
		return working < most-1
	}
}

// admits is the part of grant that is the same for every database.
func (p *Pool[C]) admits(q *queue[C]) bool {
	switch q.class {
	case Bookkeeping:
		return true
	case Background:
		return p.working < slowShare(p.limit) && p.background < max(1, slowShare(p.limit)/2)
	default:
		return mayTake(p.limit, p.working, q.running, p.paces[q.queueKey])
	}
}

// load counts a database's busy connections: those of any work and of one queue, and then those of one login.
type load struct{ working, own, dialling, inLane, stuck, young, overdue int }

func (d *Database[C]) loadOf(q *queue[C], login string, now time.Time) (n load) {
	for _, l := range d.leases {
		if l.busy && l.queue.class != Bookkeeping {
			if n.working++; l.queue == q {
				n.own++
			}
		}
		switch {
		case !l.busy || l.login != login:
			continue
		case l.dialling:
			n.dialling++
		case now.Sub(l.since) > overdueAfter:
			if n.overdue++; l.inLane {
				n.stuck++
			}
			continue
		default:
			n.young++
		}
		if l.inLane {
			n.inLane++
		}
	}
	return n
}

// grant returns an idle connection, or an empty place, or nil. The queue has been admitted.
func (p *Pool[C]) grant(q *queue[C], w *waiter[C], now time.Time) *Lease[C] {
	d, pace := w.db, p.paces[q.queueKey]
	load, quick := d.loadOf(q, w.Login, now), now.Sub(pace.quickAt) < quickMemory
	if q.class != Bookkeeping && !mayTake(d.limit, load.working, load.own, pace) {
		return nil
	}
	// Once every lane has held a slow run the limit is lifted, so that a burst of them is soon running side by side.
	if quick && load.inLane >= pace.lanes && load.stuck < pace.lanes {
		return nil
	}
	var l *Lease[C]
	for _, idle := range d.leases {
		if !idle.busy && !idle.expired && idle.login == w.Login && (w.Suits == nil || w.Suits(idle.Conn)) && (l == nil || idle.idleSince.After(l.idleSince)) {
			l = idle
		}
	}
	if l != nil {
		p.idle = remove(p.idle, l)
	} else if l = p.place(q, w, load, now); l == nil {
		return nil
	}
	l.since, l.busy, l.queue, l.inLane = now, true, q, quick
	p.count(q, 1)
	return l
}

func (p *Pool[C]) count(q *queue[C], change int) {
	if q.running += change; q.class != Bookkeeping {
		p.working += change
	}
	if q.class == Background {
		p.background += change
	}
}

// place finds room for a new connection, if need be that of an idle one.
func (p *Pool[C]) place(q *queue[C], w *waiter[C], load load, now time.Time) *Lease[C] {
	// A database's connections open one by one until some run proves slow, which gives new work time to prove quick.
	if load.dialling > load.overdue || q.class == Bookkeeping && load.dialling+load.young > 0 || p.dialling >= maxDials && q.running > 0 {
		return nil
	}
	d, l := w.db, &Lease[C]{db: w.db, login: w.Login, dialling: true}
	own := slices.IndexFunc(p.idle, func(idle *Lease[C]) bool { return idle.db == d })
	switch crowded := len(d.leases) >= d.limit; {
	case crowded && own >= 0:
		l.replaces = p.idle[own]
	case crowded && (q.class != Bookkeeping || len(d.leases) > 1 || load.working == 0):
		return nil
	case p.open < p.limit && !now.Before(p.fullUntil):
		p.open++
	case len(p.idle) == 0 || load.young+load.dialling > 0: // waiting for the database's own costs less than a new backend
		return nil
	default:
		l.replaces = p.victim(q)
	}
	if l.replaces != nil {
		p.idle, l.replaces.expired = remove(p.idle, l.replaces), true
	}
	// While more databases wait for this work than the pool has places, they will take this one before it is wanted again.
	l.once = len(q.lines) > p.limit && d.waiting <= 1 && q.class != Bookkeeping
	d.leases = append(d.leases, l)
	p.dialling++
	return l
}

// victim chooses the idle connection to close: a database's second, or else one that the same sweep has done with, or else the least recently used.
func (p *Pool[C]) victim(q *queue[C]) *Lease[C] {
	spare := slices.IndexFunc(p.idle, func(l *Lease[C]) bool {
		return slices.ContainsFunc(l.db.leases, func(other *Lease[C]) bool { return other != l && other.login == l.login && !other.expired })
	})
	if spare < 0 {
		spare = slices.IndexFunc(p.idle, func(l *Lease[C]) bool { return l.queue == q })
	}
	return p.idle[max(spare, 0)]
}

// finish counts a lease out of its queue, and notes its pace.
func (p *Pool[C]) finish(l *Lease[C], now time.Time) {
	q := l.queue
	p.count(q, -1)
	if p.dropIfDone(q); !q.named || l.dialling {
		return
	}
	pace, took := p.paces[q.queueKey], now.Sub(l.since)
	pace.known, pace.slow = true, took > overdueAfter
	if lanes := 1 + int(took/lanePace); took <= quickWithin && (lanes <= pace.lanes || now.Sub(pace.quickAt) > quickMemory/2) {
		pace.quickAt, pace.lanes = now, lanes
	}
	if len(p.paces) == maxPaces {
		clear(p.paces)
	}
	p.paces[q.queueKey] = pace
}
