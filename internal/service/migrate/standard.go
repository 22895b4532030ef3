package migrate

import (
	"cmp"
	"context"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// isNew reports whether a cell is nobody's tenant so far.
func isNew(member *grid.Member) bool { return member.Joining || member.AwaitsSchema }

// setStandard makes a rollout the one that new cells get for its ledger, if it has brought the whole grid to its goal.
func (l *leader) setStandard(m *grid.Map, r *rollout) {
	alone := !slices.ContainsFunc(l.rollouts, func(other *rollout) bool { return other.Ledger != r.Ledger })
	last := r
	if i := slices.IndexFunc(l.rollouts, func(other *rollout) bool { return other.Standard && other.Ledger == r.Ledger }); i >= 0 {
		last = l.rollouts[i]
	}
	if r.Folder != "" && last.Number <= r.Number && r.coversGrid(m, alone) {
		last.Standard = false
		r.Standard, r.Since = true, cmp.Or(last.Since, r.Number)
	}
}

// standards is what a leader knows of the grid's versions.
type standards struct {
	orders []order
	// covered has the ids of each ledger's cells in its standard, and known the numbers of all stored rollouts.
	covered map[ledgerName]map[string]bool
	known   map[uint64]bool
}

func (l *leader) standards(m *grid.Map) (standards, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := standards{covered: map[ledgerName]map[string]bool{}, known: map[uint64]bool{}}
	if !l.leads(m) {
		return all, errNotLeader()
	}
	// A ledger with nothing applied goes last, when the others have explained the cell's tables.
	rank := func(r *rollout) uint64 {
		if r.Goal == folder.None {
			return ^uint64(0)
		}
		return r.Since
	}
	for _, r := range slices.SortedFunc(slices.Values(l.rollouts), func(a, b *rollout) int { return cmp.Compare(rank(a), rank(b)) }) {
		if all.known[r.Number] = true; !r.Standard {
			continue
		}
		o := r.orderFor(&share{Goal: r.Goal}, m.Self.At)
		o.Kind, o.Unasked, o.Welcome = Up, false, true
		all.orders, all.covered[r.Ledger] = append(all.orders, o), map[string]bool{}
		for _, s := range r.Cells {
			all.covered[r.Ledger][s.ID] = true
		}
	}
	return all, nil
}

// standard returns the orders for a new cell, one for each ledger.
// Grids that merge keep the rollouts of only one, so it refuses if a cell has another version from a rollout that is not stored.
func (l *leader) standard(ctx context.Context, _ rpc.None) ([]order, error) {
	m := l.Node.Map()
	all, err := l.standards(m)
	if err != nil || len(all.orders) == 0 {
		return nil, err
	}
	var later []grid.Coord
	for _, member := range m.Members {
		if isUp(m, member) && !isNew(member) && slices.ContainsFunc(all.orders, func(o order) bool { return !all.covered[o.Ledger][member.Id] }) {
			later = append(later, member.At)
		}
	}
	for _, a := range stateOp.Ask(ctx, l.Node, later, rpc.None{}) {
		for name, has := range a.Value {
			if all.contradicts(m.At(a.At).Id, name, has) {
				return nil, grid.Faultf(grid.CodeNotReady, "cell %s has version %s in %s from another grid's rollout, so the grid has no one version, "+
					"and \"narugn migrate up\" will give it one", m.Name(a.At), has.Version, name)
			}
		}
	}
	return all.orders, ctx.Err()
}

func (all standards) contradicts(cell string, name ledgerName, has ledgerState) bool {
	if has.SeenBy == 0 || all.known[has.SeenBy] {
		return false
	}
	if i := slices.IndexFunc(all.orders, func(o order) bool { return o.Ledger == name }); i >= 0 {
		return !all.covered[name][cell] && has.Version != all.orders[i].Goal.String()
	}
	return !slices.ContainsFunc(all.orders, func(o order) bool { return all.covered[o.Ledger][cell] })
}
