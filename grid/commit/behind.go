package commit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// Admit waits until the cell has every change that anyone can know to be committed, and so may serve a call.
// If that takes long, the cell is [grid.Behind]. An admin who has come to repair it is only warned.
func (m *Manager) Admit(ctx context.Context, task *grid.Task, repair bool) error {
	fault, err := m.awaitChanges(ctx)
	switch {
	case fault == nil:
		return err
	case !repair:
		return grid.Ended(grid.Behind, fault)
	}
	warning := proto.CloneOf(fault)
	warning.Severity, warning.Code = "WARNING", "01000"
	return task.Emit(ctx, grid.Chunk{Notice: warning})
}

func (m *Manager) awaitChanges(ctx context.Context) (behind *grid.Fault, err error) {
	for arrived := time.Now(); ; {
		m.mu.Lock()
		p, deadline := m.holdsBack(arrived), arrived.Add(m.lease())
		if p == nil && m.recovered {
			m.mu.Unlock()
			return nil, nil
		}
		if p != nil {
			behind, deadline = p.fault(), p.leaseEnd.Add(m.lease())
			if p.working.After(p.leaseEnd) {
				deadline = p.working.Add(m.lease())
			}
		}
		hopeless, changed := p != nil && p.needsAdmin, m.nextChange()
		m.mu.Unlock()
		switch {
		case p == nil && !time.Now().Before(deadline):
			return nil, errStarting
		case hopeless || !time.Now().Before(deadline):
			return behind, nil
		}
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return nil, grid.Ended(grid.Skipped, ctx.Err())
		}
	}
}

// holdsBack returns the part that has longest kept back calls such as one that arrived at some time. It is called with the lock held.
func (m *Manager) holdsBack(arrived time.Time) (worst *part) {
	for _, p := range m.parts {
		if p.stage == stageOpen || p.stage == stageVoted && p.leased && p.leaseEnd.After(arrived) {
			continue
		}
		if worst == nil || p.needsAdmin && !worst.needsAdmin || p.needsAdmin == worst.needsAdmin && p.leaseEnd.Before(worst.leaseEnd) {
			worst = p
		}
	}
	return worst
}

// renewLease notes that a change was still open at some time. It is called with the lock held.
// A caller whose own commit is the decision waits for no cell, so there the lease ends at once.
func (m *Manager) renewLease(p *part, open time.Time) {
	if p.stage != stageVoted {
		return
	}
	if p.leased, p.leaseEnd, p.problem = true, open, ""; !p.conditional {
		p.leaseEnd = open.Add(m.lease())
	}
	m.notify()
}

// why is called with the lock held.
func (p *part) why() string { return cmp.Or(p.problem, "it is waiting for the decision") }

// fault is called with the lock held.
func (p *part) fault() *grid.Fault {
	fault := grid.Faultf(grid.CodeNotReady, "it has not finished change %s: %s", p.id, p.why())
	if p.stage == stageNote {
		fault.Message = fmt.Sprintf("it restarted, and may have missed a change (%s): %s", p.id, p.why())
	}
	if p.needsAdmin {
		return fault.WithHint("An admin can run it with \"narugn change finish %s\", or leave the cell without it with \"narugn change abandon %[1]s\".", p.id)
	}
	return fault.WithHint("Cells finish their changes by themselves: try again in a moment. \"narugn change list --unfinished\" shows what they wait for.")
}

func (m *Manager) explain(p *part, problem string) { m.locked(func() { p.problem = problem }) }

// showIfBehind reports whether a part is holding calls back and can be helped by trying again soon.
// Once that has lasted a while, it puts it on the map.
func (m *Manager) showIfBehind(p *part) (urgent bool) {
	m.mu.Lock()
	overdue := time.Since(p.leaseEnd)
	behind := p.stage != stageOpen && overdue >= 0 && !p.isEnded()
	urgent = behind && !p.needsAdmin
	was := p.published
	p.published = behind && (overdue > m.tick() || p.needsAdmin)
	update := was || p.published
	m.mu.Unlock()
	if update {
		m.publish()
	}
	return urgent
}

// publish tells the grid why the cell is behind, if it is, and which cells its own changes wait for.
func (m *Manager) publish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var oldest *part
	for _, p := range m.parts {
		if p.published && (oldest == nil || p.id < oldest.id) {
			oldest = p
		}
	}
	why := ""
	if oldest != nil {
		why = oldest.fault().GetMessage()
	}
	awaits := map[string]uint32{}
	for _, c := range m.changes {
		for id := range c.waiting {
			if c.reported && c.status == statusCommit {
				awaits[id]++
			}
		}
	}
	m.node.Publish(func(r *wire.Record) { r.Unfinished, r.Awaits = why, awaits })
}
