package commit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// Unfinished is one cell that has not finished one change.
type Unfinished struct {
	// Info has only the id, unless the change's coordinator has answered.
	Info
	Cell grid.Coord
	// Committed is false while the decision is not known.
	Committed  bool
	NeedsAdmin bool
	Why        string
}

// Unfinished lists what this cell knows to be overdue: its own parts, and the cells that its decisions wait for.
func (m *Manager) Unfinished() (list []Unfinished) {
	self := m.node.Map().Self
	if self == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.parts {
		if p.stage != stageOpen && (p.needsAdmin || time.Since(p.leaseEnd) > m.tick()) {
			list = append(list, Unfinished{Info{ID: p.id}, self.At, p.decision == statusCommit, p.needsAdmin, p.why()})
		}
	}
	for _, c := range m.changes {
		if !c.reported {
			continue
		}
		for _, r := range c.waiting {
			list = append(list, Unfinished{c.info, r.At, c.status == statusCommit, false, r.Fault.GetMessage()})
		}
	}
	return list
}

func (m *Manager) serveList(context.Context, none) ([]Unfinished, error) { return m.Unfinished(), nil }

// AllUnfinished gathers [Manager.Unfinished] from the cells that answer, with one entry for each change and cell.
func (m *Manager) AllUnfinished(ctx context.Context) []Unfinished {
	var all, merged []Unfinished
	infos, committed := map[ID]Info{}, map[ID]bool{}
	for _, r := range ask[[]Unfinished](ctx, m, kindList, none{}, m.everywhere()...) {
		for _, u := range r.answer {
			if committed[u.ID] = committed[u.ID] || u.Committed; u.Coordinator != "" {
				infos[u.ID] = u.Info
			}
			all = append(all, u)
		}
	}
	// A cell's own word comes before its coordinator's.
	slices.SortFunc(all, func(a, b Unfinished) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), a.Cell.Compare(b.Cell), cmp.Compare(a.Coordinator, b.Coordinator))
	})
	for i, u := range all {
		if i == 0 || all[i-1].ID != u.ID || all[i-1].Cell != u.Cell {
			u.Info, u.Committed = cmp.Or(infos[u.ID], u.Info), committed[u.ID]
			merged = append(merged, u)
		}
	}
	return merged
}

func (m *Manager) everywhere() []grid.Coord {
	return slices.Compact(slices.Clone(m.node.Map().Places()))
}

type settleRequest struct {
	ID     ID
	Finish bool
}

// Settled is what an admin's order came to on one cell.
type Settled struct {
	Cell   grid.Coord
	Ending Ending
	Fault  *grid.Fault // why it has not ended
}

// Settle is an admin's order to the cells that have not finished a change: to commit it whatever the risk, or to go without it.
func (m *Manager) Settle(ctx context.Context, id ID, finish bool) (settled []Settled) {
	for _, r := range ask[Ending](ctx, m, kindSettle, settleRequest{id, finish}, m.everywhere()...) {
		if r.answer != NotEnded || r.Outcome == grid.Failed {
			settled = append(settled, Settled{r.At, r.answer, r.Fault})
		}
	}
	return settled
}

func (m *Manager) serveSettle(ctx context.Context, q settleRequest) (Ending, error) {
	var p *part
	if m.locked(func() { p = m.parts[q.ID] }); p == nil || m.stageOf(p) == stageOpen {
		return NotEnded, nil
	}
	if m.stageOf(p) == stageVoted {
		// An admin's word stands in only for a decision that cannot be had.
		m.resolveVoted(p)
		if _, heard := askCoordinator[ruling](m, p, kindAsk, inquiry{ID: p.id, Cell: m.self()}); heard && !p.isEnded() && m.stageOf(p) == stageVoted {
			return NotEnded, grid.Faultf(grid.CodeInUse, "the change is still under way, and will end by itself")
		}
	}
	switch stage := m.stageOf(p); {
	case !q.Finish:
		if err := m.abandon(ctx, p); err != nil {
			return NotEnded, err
		}
	case stage == stageVoted:
		m.apply(ctx, p, statusCommit)
	case stage == stageLost && !p.isEnded():
		m.resolveLost(p, true)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !p.isEnded() {
		return NotEnded, grid.Faultf(grid.CodeNotReady, "%s", p.why()).
			WithHint("Remove the cause and try again, or leave the cell without the change with \"narugn change abandon %s\".", p.id)
	}
	m.logger.Warn("an admin settled a change", "change", p.id, "ending", p.ending)
	return p.ending, nil
}

// abandon leaves the cell without a change for good.
func (m *Manager) abandon(ctx context.Context, p *part) error {
	if !p.take(ctx) {
		return nil
	}
	defer p.leave()
	if tx := m.takeTx(p); tx != nil {
		tx.Close()
	}
	if p.prepared {
		if err := m.db.FinishPrepared(ctx, Prepared{p.id, p.coordinator}, false); err != nil {
			return err
		}
	}
	if m.stageOf(p) == stageNote {
		m.end(p, Abandoned)
		return nil
	}
	m.locked(func() { p.stage, p.prepared = stageLost, false })
	ending, err := m.db.Seal(ctx, Info{ID: p.id, Coordinator: p.coordinator, At: time.Now()}, Abandoned)
	if err == nil {
		m.end(p, ending)
	}
	return err
}

// Unsettled returns the changes whose records this cell must keep for some coordinators, and which of those have answered.
// A record is what keeps an order to commit from running a change twice, so it stays while such an order can come.
func (m *Manager) Unsettled(ctx context.Context, coordinators []string) (keep []ID, answered []string) {
	self := m.self()
	for _, id := range coordinators {
		at, found := m.locate(id)
		if !found {
			if m.removed(id) {
				answered = append(answered, id)
			}
			continue
		}
		if r := ask[[]ID](ctx, m, kindAskOwed, owedInquiry{Cell: self}, at)[0]; r.Outcome == grid.OK {
			keep, answered = append(keep, r.answer...), append(answered, id)
		}
	}
	return keep, answered
}
