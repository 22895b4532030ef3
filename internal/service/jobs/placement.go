package jobs

import (
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// member is what a home knows of a cell, across all its jobs.
type member struct {
	at     grid.Coord
	name   string // for messages
	boot   uint64
	slots  int
	isHome bool

	leases int
	// refused says that the cell has just handed a lease back untouched, so other homes probably fill its slots.
	refused   bool
	restUntil time.Time
	lastLease time.Time
}

func (m *member) free(now *clock) bool {
	return m.leases < m.slots && now.reached(m.restUntil)
}

// jobCell is a cell's record on one job.
type jobCell struct {
	*member
	inFlight int
	// assigned says that the cell counts towards the job's max_cells.
	assigned bool
	// proven says that a segment has succeeded on the cell.
	proven bool
	// failuresInRow counts the cell's failures since its last success, less repeats of one segment.
	failuresInRow int
	lastFailed    int64
	backoffUntil  time.Time
}

// suspect says that the cell, rather than a segment, seems to be at fault.
func (c *jobCell) suspect() bool { return c.failuresInRow >= 2 }

func (c *jobCell) succeeded() { c.proven, c.failuresInRow = true, 0 }

func (c *jobCell) failed(segment int64, now time.Time) {
	if c.failuresInRow == 0 || segment != c.lastFailed {
		c.failuresInRow++
	}
	c.lastFailed = segment
	c.backoffUntil = now.Add(retries.After(c.failuresInRow))
}

// retries spaces out the attempts after failures in a row.
var retries = backoff.Policy{First: 250 * time.Millisecond, Longest: 30 * time.Second}

// placement is the cells that work on one job.
type placement struct {
	limit int // 0 is none
	cells map[grid.Coord]*jobCell
	// able are the cells that are up, in the target, and have the task.
	able []*jobCell
}

func (p *placement) cell(m *member) *jobCell {
	if p.cells == nil {
		p.cells = map[grid.Coord]*jobCell{}
	}
	if p.cells[m.at] == nil {
		p.cells[m.at] = &jobCell{member: m}
	}
	return p.cells[m.at]
}

func (p *placement) setAble(members []*member) {
	p.able = p.able[:0]
	for _, m := range members {
		p.able = append(p.able, p.cell(m))
	}
}

func (p *placement) anyHealthy() bool {
	return slices.ContainsFunc(p.able, func(c *jobCell) bool { return !c.suspect() })
}

// candidates returns the able cells that max_cells allows.
// A cell stays assigned until it is lost, or keeps failing while another might not.
func (p *placement) candidates() []*jobCell {
	if p.limit == 0 {
		return p.able
	}
	size, replaceable := 0, p.anyHealthy()
	for _, c := range p.cells {
		if c.assigned && c.inFlight == 0 && (c.suspect() && replaceable || !slices.Contains(p.able, c)) {
			c.assigned = false
		}
		if c.assigned {
			size++
		}
	}
	return slices.DeleteFunc(slices.Clone(p.able), func(c *jobCell) bool {
		return !c.assigned && (size >= p.limit || c.suspect() && replaceable)
	})
}

func (p *placement) atWork() (cells int) {
	for _, c := range p.cells {
		if c.inFlight > 0 {
			cells++
		}
	}
	return cells
}

// freestHealthy is freest for segments that have not failed yet. A suspect cell gets them ever more rarely.
func (p *placement) freestHealthy(cells []*jobCell, now *clock) *jobCell {
	anyHealthy := p.anyHealthy()
	return freest(cells, now, func(c *jobCell) bool { return !c.suspect() || !anyHealthy || now.reached(c.backoffUntil) })
}

// freest returns the suitable cell that has the best chance of starting a lease at once, or nil.
func freest(cells []*jobCell, now *clock, suits func(*jobCell) bool) *jobCell {
	var best *jobCell
	for _, c := range cells {
		if c.free(now) && suits(c) && (best == nil || c.freerThan(best.member)) {
			best = c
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
	if m.leases == 0 && m.isHome != other.isHome {
		return m.isHome // its database is awake, and no link is in the way
	}
	return m.lastLease.Before(other.lastLease)
}

// clock is the time of one round of scheduling. It notes when the next round is due.
type clock struct {
	time.Time
	next time.Time
}

// reached says whether t has come, and if not, asks for a round then.
func (m *clock) reached(t time.Time) bool {
	if !t.After(m.Time) {
		return true
	}
	if m.next.IsZero() || t.Before(m.next) {
		m.next = t
	}
	return false
}

// targetCells returns the places of the cells in a job's target.
func targetCells(m *grid.Map, text string) (cells []grid.Coord, err error) {
	var target grid.Target
	if text != "" {
		if target, err = grid.ParseTarget(text); err != nil {
			return nil, err
		}
	}
	for _, cell := range m.Members {
		// Of two cells that claim one place, only its holder would get the work.
		if m.At(cell.At) == cell && target.Matches(cell.Record) {
			cells = append(cells, cell.At)
		}
	}
	return cells, nil
}

func ableMembers(m *grid.Map, cells []grid.Coord, memberOf func(*grid.Member) *member, isAble func(*grid.Member) bool) (able []*member) {
	for _, at := range cells {
		if cell := m.At(at); cell != nil && isAble(cell) {
			able = append(able, memberOf(cell))
		}
	}
	return able
}

// canRun says that a cell can run a task now, and if that is a Logic function, on the given version.
func canRun(m *grid.Map, cell *grid.Member, task string, isLogic bool, logic grid.LogicVersion) bool {
	state, _ := m.State(cell)
	if isLogic {
		return cell.GetSlots() > 0 && state == grid.StateUp && m.Logic == logic && m.Logic.Number > 0
	}
	return cell.GetSlots() > 0 && state != grid.StateDown && slices.Contains(cell.GetTasks(), task)
}
