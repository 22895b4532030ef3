package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/logic"
)

// mode is what a caller wants of a script.
type mode int

const (
	modeLoad   mode = iota
	modeDeploy      // load it unless that would change nothing
	modePlan        // try it and roll it back
)

// errUnchanged rolls back a transaction that has nothing to commit.
var errUnchanged = errors.New("the Logic is unchanged")

// campaign is one load, as the calling cell directs it.
type campaign struct {
	*Service
	caller calls.Caller
	mode   mode
	// choose returns the script and the version that it restores, once the load's turn has come.
	choose func(ctx context.Context, base grid.LogicVersion) (script *logic.Script, restores uint64, err error)

	members  []*grid.Member
	base     grid.LogicVersion
	version  logic.Version
	outcomes map[grid.Coord]outcome
	reports  []grid.Report
}

// direct runs the load. After a nil error, the cells whose report is OK have an outcome.
func (c *campaign) direct(ctx context.Context, sink calls.Sink) error {
	m := c.awaitFollowers(ctx)
	if m.Self == nil {
		return calls.ErrNotConfigured
	}
	c.members = m.Members
	c.version = logic.Version{Origin: m.Self.At.String(), Settings: c.caller.Settings, LoadedAt: c.caller.Began}
	var err error
	// A plan goes on past missing cells, to list them with those that refuse.
	c.reports, err = c.Node.Atomic(ctx, grid.AtomicSpec{
		Cells: slices.Compact(slices.Clone(m.Places())), Partial: c.caller.Partial || c.mode == modePlan,
		Patience: c.caller.Settings.LockTimeout(), Steps: c.steps,
	})
	if errors.Is(err, errUnchanged) {
		for i, r := range c.reports {
			if r.Outcome == grid.RolledBack && r.Fault == nil {
				c.reports[i].Outcome = grid.OK
			}
		}
		err = nil
	}
	if err == nil && c.mode == modePlan && !c.caller.Partial {
		return nil
	}
	err = calls.ConcludeAtomic(c.reports, err, sink)
	if err != nil && grid.AsFault(err).GetCode() == grid.CodePartlyCommitted {
		return grid.AsFault(err).WithHint("The cells settle on one version by themselves. \"narugn status\" shows which.")
	}
	return err
}

// awaitFollowers gives cells that are catching up a moment to arrive, so that a load need not fail for them.
func (c *campaign) awaitFollowers(ctx context.Context) *grid.Map {
	ctx, cancel := context.WithTimeout(ctx, c.Node.DeadAfter())
	defer cancel()
	for {
		changed, m := c.Node.Changed(), c.Node.Map()
		_, led := source(m)
		if !led || !slices.ContainsFunc(m.Members, func(member *grid.Member) bool {
			state, _ := m.State(member)
			return state == grid.StateBehind && member.Behind == ""
		}) {
			return m
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return m
		}
	}
}

func (c *campaign) steps(ctx context.Context, txn *grid.Txn) error {
	heads, err := step[grid.LogicVersion](ctx, txn, kindSurvey, encode(survey{Pause: c.mode != modePlan, Patience: patienceOf(c.caller.Settings)}, ""))
	if err != nil {
		return err
	}
	c.base = newest(heads)
	current := slices.DeleteFunc(txn.Cells(), func(at grid.Coord) bool { return heads[at] != c.base })
	if err := c.checkMajority(current); err != nil {
		return err
	}
	script, restores, err := c.choose(ctx, c.base)
	if err != nil {
		return err
	}
	// A cell that is out of reach may have committed a load that no other did. This one outranks it.
	c.version.Number = max(c.base.Number, c.Node.Map().Logic.Number) + 1
	c.version.Parent, c.version.Hash, c.version.Restores = c.base.Number, script.Hash(), restores
	for _, member := range c.absent(current) {
		c.version.Absent = append(c.version.Absent, member.Id)
	}
	request := order{Base: c.base, Version: c.version, Trial: c.mode == modePlan, Brief: c.mode == modeLoad && restores == 0}
	if c.outcomes, err = step[outcome](ctx, txn, kindLoad, encode(request, script.Text)); err != nil {
		return err
	}
	if err := c.checkMajority(txn.Cells()); err != nil {
		return err
	}
	if c.mode == modePlan || c.mode == modeDeploy && c.unchanged() {
		return errUnchanged
	}
	return c.caller.Confirm()
}

// unchanged reports whether the cells have the script already, with nothing edited by hand.
func (c *campaign) unchanged() bool {
	for _, o := range c.outcomes {
		if len(o.Changes) > 0 || o.Refusal != nil {
			return false
		}
	}
	return c.version.Hash == c.base.Hash && c.version.Number == c.base.Number+1
}

// newest picks the highest version; of two with one number, the one that more cells have.
func newest(heads map[grid.Coord]grid.LogicVersion) grid.LogicVersion {
	holders := map[grid.LogicVersion]int{}
	for _, head := range heads {
		holders[head]++
	}
	var best grid.LogicVersion
	for v := range holders {
		if cmp.Or(cmp.Compare(v.Number, best.Number), cmp.Compare(holders[v], holders[best]), cmp.Compare(v.Hash, best.Hash)) > 0 {
			best = v
		}
	}
	return best
}

func (c *campaign) absent(present []grid.Coord) []*grid.Member {
	return slices.DeleteFunc(slices.Clone(c.members), func(member *grid.Member) bool {
		_, found := slices.BinarySearchFunc(present, member.At, grid.Coord.Compare)
		return found
	})
}

// checkMajority keeps two parts of a split grid from both loading. A load that is not partial needs all cells anyway.
func (c *campaign) checkMajority(present []grid.Coord) error {
	if !c.caller.Partial || 2*len(present) > len(c.members) {
		return nil
	}
	var missing []grid.Coord
	for _, member := range c.absent(present) {
		missing = append(missing, member.At)
	}
	return grid.Faultf(grid.CodeUnreachable, "a load needs more than half of the %d cells, and only %d can take it", len(c.members), len(present)).
		WithDetail("Down or behind: %s.", grid.List(missing)).
		WithHint("Bring cells back, or remove those that are gone for good with remove_cell.")
}
