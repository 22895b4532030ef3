package deploy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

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

// errDumpBegan rolls back a load that can run again, and will then wait for the dump.
var errDumpBegan = grid.Faultf(grid.CodeLockTimeout, "pg_dump began on a cell while the load waited for the others, and the load would spoil its dump").
	WithHint("Try again when the dump has ended. A load waits for as long as lock_timeout.")

// deployment is one load, as the calling cell leads it.
type deployment struct {
	*Service
	caller caller.Caller
	mode   Mode
	// findScript returns the script and the version that it restores, once the load's turn has come.
	findScript func(ctx context.Context, base grid.LogicVersion) (script *logic.Script, restores uint64, err error)

	members []*grid.Member
	base    grid.LogicVersion
	version logic.Version
	results map[grid.Coord]loadResult
	reports []grid.Report
}

// run leads the load. After a nil error, the cells whose report is OK have a result.
func (d *deployment) run(ctx context.Context, sink rpc.NoticeSink) error {
	m := d.awaitFollowers(ctx)
	if m.Self == nil {
		return rpc.ErrNotConfigured
	}
	d.members = m.Members
	d.version = logic.Version{Origin: m.Self.At.String(), Settings: scriptSettings(d.caller.Settings), LoadedAt: d.caller.Began}
	var err error
	lockTimeout, _ := d.caller.Settings.LockTimeout()
	// A plan goes on past missing cells, to list them with those that refuse.
	spec := grid.AtomicSpec{Cells: m.Places(), Partial: d.caller.Partial || d.mode == Plan, Patience: lockTimeout, Steps: d.steps}
	for deadline := time.Now().Add(lockTimeoutOf(d.caller.Settings)); ; {
		if d.reports, err = d.Node.Atomic(ctx, spec); !errors.Is(err, errDumpBegan) || time.Now().After(deadline) {
			break
		}
	}
	if errors.Is(err, errUnchanged) {
		for i, r := range d.reports {
			if r.Outcome == grid.RolledBack && r.Fault == nil {
				d.reports[i].Outcome = grid.OK
			}
		}
		err = nil
	}
	if err == nil && d.mode == Plan && !d.caller.Partial {
		return nil
	}
	err = rpc.ConcludeAtomic(m, d.reports, err, sink)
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
func (d *deployment) awaitFollowers(ctx context.Context) *grid.Map {
	ctx, cancel := context.WithTimeout(ctx, d.Node.DeadAfter())
	defer cancel()
	for {
		changed, m := d.Node.Changed(), d.Node.Map()
		_, led := nearestUpToDate(m)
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

func (d *deployment) steps(ctx context.Context, txn *grid.Txn) error {
	heads, err := versionOp.Step(ctx, txn, versionRequest{Pause: d.mode != Plan, LockTimeout: lockTimeoutOf(d.caller.Settings)})
	if err != nil {
		return err
	}
	d.base = grid.NewestLogic(slices.Collect(maps.Values(heads)))
	current := slices.DeleteFunc(txn.Cells(), func(at grid.Coord) bool { return heads[at] != d.base })
	if err := d.checkMajority(current); err != nil {
		return err
	}
	script, restores, err := d.findScript(ctx, d.base)
	if err != nil {
		return err
	}
	// A cell that is out of reach may have committed a load that no other did. This one outranks it.
	d.version.Number = max(d.base.Number, d.Node.Map().Logic.Number) + 1
	d.version.Parent, d.version.Hash, d.version.Restores, d.version.Absent = d.base.Number, script.Hash(), restores, nil
	for _, member := range d.absent(current) {
		d.version.Absent = append(d.version.Absent, member.Id)
	}
	request := loadRequest{Script: script.Text, Base: d.base, Version: d.version, DryRun: d.mode == Plan, OmitChanges: d.mode == Load && restores == 0}
	if d.results, err = loadOp.Step(ctx, txn, request); err != nil {
		return err
	}
	if err := d.checkDumps(ctx, txn); err != nil {
		return err
	}
	if err := d.checkMajority(txn.Cells()); err != nil {
		return err
	}
	if d.mode == Plan || d.mode == Deploy && d.unchanged() {
		return errUnchanged
	}
	return d.caller.Confirm()
}

// checkDumps looks for dumps while all cells can still roll back. A cell that met a long one in its commit would be left behind.
func (d *deployment) checkDumps(ctx context.Context, txn *grid.Txn) error {
	spoilsDumps := func(at grid.Coord) bool { return d.results[at].SpoilsDumps }
	if d.mode == Plan || !slices.ContainsFunc(txn.Cells(), spoilsDumps) {
		return nil
	}
	dumping, err := dumpOp.Step(ctx, txn, rpc.None{})
	if err == nil && slices.ContainsFunc(txn.Cells(), func(at grid.Coord) bool { return dumping[at] && spoilsDumps(at) }) {
		return errDumpBegan
	}
	return err
}

// unchanged reports whether the cells have the script already, with nothing edited by hand.
func (d *deployment) unchanged() bool {
	for _, o := range d.results {
		if len(o.Changes) > 0 || o.Refusal != nil {
			return false
		}
	}
	return d.version.Hash == d.base.Hash && d.version.Number == d.base.Number+1
}

func (d *deployment) absent(present []grid.Coord) []*grid.Member {
	return slices.DeleteFunc(slices.Clone(d.members), func(member *grid.Member) bool {
		_, found := slices.BinarySearchFunc(present, member.At, grid.Coord.Compare)
		return found
	})
}

// checkMajority keeps two parts of a split grid from both loading. A load that is not partial needs all cells anyway.
func (d *deployment) checkMajority(present []grid.Coord) error {
	if !d.caller.Partial || 2*len(present) > len(d.members) {
		return nil
	}
	var missing []grid.Coord
	for _, member := range d.absent(present) {
		missing = append(missing, member.At)
	}
	return grid.Faultf(grid.CodeUnreachable, "a load needs more than half of the %d cells, and only %d can take it", len(d.members), len(present)).
		WithDetail("Down or behind: %s.", d.Node.Map().Names(missing)).
		WithHint("Bring cells back, or remove those that are gone for good with remove_cell.")
}
