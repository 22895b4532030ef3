package pool

import (
	"hash/maphash"
	"time"
)

// Quick work gains nothing from more backends, which cost far more to start than it takes to run.
// So it takes turns in a few lanes, while other work gets a connection each.
//
// On a saturated machine any run can be slow, so work is judged by its best recent run.
const (
	lanes       = 2
	quickWithin = 2 * time.Millisecond
	quickMemory = time.Second
	// A run that passes overdueAfter is slow whatever its past, and gives up its lane.
	overdueAfter = 100 * time.Millisecond
	maxQuickWork = 1024
)

type workID uint64

var workSeed = maphash.MakeSeed()

func idOf(name string) workID {
	if name == "" {
		return 0
	}
	return workID(maphash.String(workSeed, name))
}

// quickWork has when each piece of work last ran quickly.
type quickWork map[workID]time.Time

func (q quickWork) has(work workID, now time.Time) bool { return now.Sub(q[work]) < quickMemory }

func (q quickWork) note(work workID, began, now time.Time) {
	if work == 0 || now.Sub(began) > quickWithin {
		return
	}
	if len(q) == maxQuickWork {
		clear(q)
	}
	q[work] = now
}

// load counts one login's busy connections.
type load struct{ dialling, inLane, stuck, young, overdue int }

func (p *Pool[C]) loadOf(login string, now time.Time) (l load) {
	for c := range p.all {
		switch {
		case !c.busy || c.login != login:
			continue
		case c.dialling:
			l.dialling++
		case now.Sub(c.since) > overdueAfter:
			if l.overdue++; c.inLane {
				l.stuck++
			}
			continue
		default:
			l.young++
		}
		if c.inLane {
			l.inLane++
		}
	}
	return l
}

// hasLane lifts the limit once every lane has held a slow run, so that a burst of them is soon running side by side.
func (l load) hasLane() bool { return l.inLane < lanes || l.stuck >= lanes }

// mayDial opens connections one by one until some run proves slow, which gives new work time to prove quick.
func (l load) mayDial(reserved bool) bool {
	if reserved {
		return l.dialling+l.young == 0
	}
	return l.dialling <= l.overdue
}
