package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/logic"
)

// Mode is what a caller wants of a script.
type Mode int

// The modes.
const (
	Load   Mode = iota
	Deploy      // load it unless that would change nothing
	Plan        // try it and roll it back
)

// errUnchanged rolls back a transaction that has nothing to commit.
var errUnchanged = errors.New("the Logic is unchanged")

// campaign is one load, as the calling cell directs it.
type campaign struct {
	*Service
	caller caller.Caller
	mode   Mode
	// choose returns the script and the version that it restores, once the load's turn has come.
	choose func(ctx context.Context, base grid.LogicVersion) (script *logic.Script, restores uint64, err error)

	members  []*grid.Member
	base     grid.LogicVersion
	version  logic.Version
	outcomes map[grid.Coord]outcome
	reports  []grid.Report
}

// direct runs the load. After a nil error, the cells whose report is OK have an outcome.
func (c *campaign) direct(ctx context.Context, sink rpc.NoticeSink) error {
	m := c.awaitFollowers(ctx)
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	c.members = m.Members
	c.version = logic.Version{Origin: m.Self.At.String(), Settings: scriptSettings(c.caller.Settings), LoadedAt: c.caller.Began}
	var err error
	lockTimeout, _ := c.caller.Settings.LockTimeout()
	// A plan goes on past missing cells, to list them with those that refuse.
	c.reports, err = c.Node.Atomic(ctx, grid.AtomicSpec{
		Cells: m.Places(), Partial: c.caller.Partial || c.mode == Plan,
		Patience: lockTimeout, Steps: c.steps,
	})
	if errors.Is(err, errUnchanged) {
		for i, r := range c.reports {
			if r.Outcome == grid.RolledBack && r.Fault == nil {
				c.reports[i].Outcome = grid.OK
			}
		}
		err = nil
	}
	if err == nil && c.mode == Plan && !c.caller.Partial {
		return nil
	}
	err = rpc.ConcludeAtomic(m, c.reports, err, sink)
	if err != nil && grid.AsFault(err).GetCode() == grid.CodePartlyCommitted {
		return grid.AsFault(err).WithHint("The cells settle on one version by themselves. \"narugn status\" shows which.")
	}
	return err
}

// scriptSettings returns those of a caller's settings that a version keeps. A script was split with standard strings, and
// the caller's own backend keeps its statement_timeout, which must not stop a cell that catches up later.
func scriptSettings(settings caller.Settings) caller.Settings {
	return settings.Without("standard_conforming_strings", "statement_timeout")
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
	heads, err := surveyOp.Step(ctx, txn, survey{Pause: c.mode != Plan, Patience: patienceOf(c.caller.Settings)})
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
	request := order{Script: script.Text, Base: c.base, Version: c.version, Trial: c.mode == Plan, Brief: c.mode == Load && restores == 0}
	if c.outcomes, err = loadOp.Step(ctx, txn, request); err != nil {
		return err
	}
	if err := c.checkMajority(txn.Cells()); err != nil {
		return err
	}
	if c.mode == Plan || c.mode == Deploy && c.unchanged() {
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
		WithDetail("Down or behind: %s.", c.Node.Map().Names(missing)).
		WithHint("Bring cells back, or remove those that are gone for good with remove_cell.")
}
