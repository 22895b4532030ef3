package grid

import (
	"cmp"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// maxAttempts bounds the paths tried to one cell. A dead cell on the way can cost one for each of its links.
const maxAttempts = 32

// wave is one attempt to reach some of a call's cells, along one tree.
type wave struct {
	call    *Call
	route   route
	targets []int // by stop: the index of its target
	branch  *branch
}

func errPlaceTaken() *Fault {
	return Faultf(CodeUnreachable, "two cells claim that place").WithHint("remove_cell removes the one that is not in use.")
}

// Unasked returns reports with some outcome for cells, in order, that are yet to be asked in several crawls.
// The second cell to claim a place cannot be reached, and has its outcome already.
func Unasked(cells []Coord, outcome Outcome) []Report {
	reports := make([]Report, len(cells))
	for i, at := range cells {
		if reports[i] = (Report{At: at, Outcome: outcome}); i > 0 && cells[i-1] == at {
			reports[i].Outcome, reports[i].Fault = Unreachable, errPlaceTaken()
		}
	}
	return reports
}

func (c *Call) firstWave(m *Map) {
	indexes := make(map[int]int, len(c.spec.Cells)) // by position in the map: the target's index, plus one
	missing := false
	for i, at := range c.spec.Cells {
		t := &c.targets[i]
		position, known := m.index[at]
		if t.At = at; known {
			t.id = m.Members[position].Id
		}
		switch {
		case !known && m.Self != nil && c.view.vacated(at):
			c.end(i, Removed, nil)
			continue
		case !known || m.Self == nil:
			c.end(i, Unreachable, Faultf(CodeUnreachable, "it is not on the map"))
		case indexes[position] != 0:
			c.end(i, Unreachable, errPlaceTaken())
		case m.paths.parents[position] == noPath:
			c.giveUp(i, m)
		default:
			t.boot, indexes[position] = m.Members[position].Boot, i+1
			continue
		}
		missing = true
	}
	switch {
	case c.open == 0:
	case missing && c.spec.AllOrNone:
		for i := range c.targets {
			if c.targets[i].Outcome == Pending {
				c.end(i, Skipped, nil)
			}
		}
	case c.open == len(m.Members):
		c.launch(m.routeToAll(), func(position int) int { return indexes[position] - 1 })
	default:
		boots := make(map[int]uint64, c.open)
		for position := range indexes {
			boots[position] = m.Members[position].Boot
		}
		c.launch(m.route(m.paths.parents, boots), func(position int) int { return indexes[position] - 1 })
	}
}

func (c *Call) launch(r route, targetAt func(position int) int) {
	w := &wave{call: c, route: r, targets: make([]int, len(r.stops))}
	for stop, position := range r.members {
		w.targets[stop] = targetAt(position)
	}
	w.branch = &branch{node: c.node, id: waveID{c.id, uint32(len(c.waves))}, wave: w, request: &wire.Request{
		Kind: c.spec.Kind, Body: c.spec.Body, Eager: c.spec.Eager, Stops: r.stops,
	}}
	c.waves = append(c.waves, w)
	w.branch.start(time.Now())
}

// deliver takes what has come back, and looks for another path to the cells that were cut off.
func (w *wave) deliver(queue []queued) {
	c := w.call
	var lost []int
	for _, q := range queue {
		part, index := q.part, w.targets[q.part.GetStop()]
		t := &c.targets[index]
		if part.GetOutcome() == uint32(Pending) && t.skip == 0 {
			t.received++
			t.Rows += part.GetRows()
			chunk := Chunk{Head: part.GetHead(), Data: part.GetData(), Rows: part.GetRows(), Notice: part.GetNotice()}
			c.arrive(arrival{Event{Chunk: chunk, Index: index, At: t.At}, q, w.branch})
			continue
		}
		w.branch.release(q)
		switch outcome, cut := Outcome(part.GetOutcome()), int(part.GetCut()); {
		case outcome == Pending:
			t.skip--
		case cut > 0 && cut < len(w.route.stops):
			if c.cut == nil {
				c.cut = map[hop]time.Time{}
			}
			c.cut[w.route.hopTo(cut)] = time.Now()
			t.mayHave = t.mayHave || outcome == Unknown
			lost = append(lost, index)
		case part.GetRestarted() != nil && !t.mayHave && part.GetRestarted().GetId() == t.id:
			t.boot = part.GetRestarted().GetBoot()
			lost = append(lost, index)
		case part.GetRestarted() != nil && !t.mayHave:
			c.end(index, Unreachable, Faultf(CodeUnreachable, "%s", cmp.Or(part.GetRestarted().GetProblem(), "it no longer has its place")))
		case part.GetRestarted() != nil:
			c.end(index, Unknown, Faultf(CodeUnknown, "its process restarted during the call"))
		default:
			t.Took = time.Duration(part.GetTook())
			c.end(index, outcome, part.GetFault())
		}
	}
	if len(lost) > 0 {
		c.retry(lost)
	}
}

func (c *Call) retry(lost []int) {
	m := c.node.view.mapFor(c.node)
	var parents []int
	if m.Self != nil && !c.cancelled && c.node.ctx.Err() == nil {
		// The map learns of a cut link a moment after the call does.
		parents = m.search(func(h hop) bool {
			when, cut := c.cut[h]
			return cut && time.Since(when) < c.node.options.DeadAfter
		})
	}
	boots, indexes := map[int]uint64{}, map[int]int{}
	for _, i := range lost {
		t := &c.targets[i]
		t.attempts++
		position, known := m.index[t.At]
		if !known || m.Members[position].Id != t.id || parents == nil || parents[position] == noPath || t.attempts > maxAttempts {
			c.giveUp(i, m)
			continue
		}
		t.skip = t.received
		boots[position], indexes[position] = t.boot, i
	}
	if len(boots) > 0 {
		c.launch(m.route(parents, boots), func(position int) int { return indexes[position] })
	}
}

func (c *Call) giveUp(index int, m *Map) {
	const hint = `"narugn status" shows which cells are down, and why.`
	if t := &c.targets[index]; t.mayHave {
		c.end(index, Unknown, Faultf(CodeUnknown, "contact with it was lost during the call").WithHint(hint))
	} else {
		c.end(index, Unreachable, Faultf(CodeUnreachable, "%s", m.whyUnreachable(t.At)).WithHint(hint))
	}
}
