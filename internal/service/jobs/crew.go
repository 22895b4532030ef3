package jobs

import (
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// member is what a home knows of a cell, across all its jobs.
type member struct {
	at    grid.Coord
	name  string // for messages
	boot  uint64
	slots int

	leases int
	// refused says that the cell has just handed a lease back untouched, so other homes probably fill its slots.
	refused   bool
	restUntil time.Time
	lastLease time.Time
}

func (m *member) free(now *moment) bool {
	return m.leases < m.slots && now.reached(m.restUntil)
}

// hand is a cell's record on one job.
type hand struct {
	*member
	inFlight int
	// inCrew says that the cell counts towards the job's max_cells.
	inCrew bool
	// proven says that a segment has succeeded on the cell.
	proven bool
	// streak counts the cell's failures since its last success, less repeats of one segment.
	streak       int
	lastFailed   int64
	benchedUntil time.Time
}

// suspect says that the cell, rather than a segment, seems to be at fault.
func (h *hand) suspect() bool { return h.streak >= 2 }

func (h *hand) succeeded() { h.proven, h.streak = true, 0 }

func (h *hand) failed(segment int64, now time.Time) {
	if h.streak == 0 || segment != h.lastFailed {
		h.streak++
	}
	h.lastFailed = segment
	h.benchedUntil = now.Add(retries.After(h.streak))
}

// retries spaces out the attempts after failures in a row.
var retries = backoff.Policy{First: 250 * time.Millisecond, Longest: 30 * time.Second}

// crew is the cells that work on one job.
type crew struct {
	limit int // 0 is none
	hands map[grid.Coord]*hand
	// able are the cells that are up, in the target, and have the task.
	able []*hand
}

func (c *crew) hand(m *member) *hand {
	if c.hands[m.at] == nil {
		c.hands[m.at] = &hand{member: m}
	}
	return c.hands[m.at]
}

func (c *crew) setAble(members []*member) {
	c.able = c.able[:0]
	for _, m := range members {
		c.able = append(c.able, c.hand(m))
	}
}

func (c *crew) anyHealthy() bool {
	return slices.ContainsFunc(c.able, func(h *hand) bool { return !h.suspect() })
}

// candidates returns the able cells that max_cells allows.
// A cell keeps its place in the crew until it is lost, or keeps failing while another might not.
func (c *crew) candidates() []*hand {
	if c.limit == 0 {
		return c.able
	}
	size, replaceable := 0, c.anyHealthy()
	for _, h := range c.hands {
		if h.inCrew && h.inFlight == 0 && (h.suspect() && replaceable || !slices.Contains(c.able, h)) {
			h.inCrew = false
		}
		if h.inCrew {
			size++
		}
	}
	return slices.DeleteFunc(slices.Clone(c.able), func(h *hand) bool {
		return !h.inCrew && (size >= c.limit || h.suspect() && replaceable)
	})
}

func (c *crew) atWork() (cells int) {
	for _, h := range c.hands {
		if h.inFlight > 0 {
			cells++
		}
	}
	return cells
}

// freest returns the suitable cell that has the best chance of starting a lease at once, or nil.
func freest(hands []*hand, now *moment, suits func(*hand) bool) *hand {
	var best *hand
	for _, h := range hands {
		if h.free(now) && suits(h) && (best == nil || h.freerThan(best.member)) {
			best = h
		}
	}
	return best
}

func (m *member) freerThan(other *member) bool {
	if m.refused != other.refused {
		return other.refused
	}
	if load, otherLoad := m.leases*other.slots, other.leases*m.slots; load != otherLoad {
		return load < otherLoad
	}
	return m.lastLease.Before(other.lastLease)
}

// moment is the time of one round of scheduling. It notes when the next round is due.
type moment struct {
	time.Time
	next time.Time
}

// reached says whether t has come, and if not, asks for a round then.
func (m *moment) reached(t time.Time) bool {
	if !t.After(m.Time) {
		return true
	}
	if m.next.IsZero() || t.Before(m.next) {
		m.next = t
	}
	return false
}
