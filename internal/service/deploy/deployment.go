package deploy

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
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

// holdUpLimit is how long one try of a load waits for calls and locks. It keeps other calls back meanwhile, and must not for a second.
const holdUpLimit = 700 * time.Millisecond

// tryRests let those calls through.
var tryRests = backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}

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
	d.members = slices.DeleteFunc(slices.Clone(m.Members), func(member *grid.Member) bool { return member.Joining })
	d.version = logic.Version{Origin: m.Self.At.String(), Settings: scriptSettings(d.caller.Settings), LoadedAt: d.caller.Began}
	// This change only holds the turn and keeps calls back, and never commits.
	pause, err := d.Changes.Start(d.caller, transactions.KindLogic, grid.Target{})
	if err != nil {
		return err
	}
	defer pause.Rollback()
	pause.Light = true
	if err := d.takeTurn(ctx, m, pause); err != nil {
		return rpc.Stopped(m, d.reports, d.caller.Partial, err)
	}
	deadline, turn := time.Now().Add(lockTimeoutOf(d.caller.Settings)), pause.Steps()
	for failures := 1; ; failures++ {
		err = d.try(ctx, m, pause, time.Until(deadline), sink)
		if pause.Undo(turn); !errors.Is(err, commit.ErrStopped) || !d.onlyWaited() || time.Now().After(deadline) {
			break
		}
		if !backoff.Sleep(ctx, min(tryRests.After(failures), time.Until(deadline))) {
			return ctx.Err()
		}
	}
	if err != nil || d.mode == Plan && !d.caller.Partial {
		return rpc.Stopped(m, d.reports, d.caller.Partial, err)
	}
	present := slices.DeleteFunc(slices.Clone(d.reports), commit.Finishing)
	return rpc.Conclude(m, present, true, sink)
}

// takeTurn waits for other loads, on the first cell that is up.
func (d *deployment) takeTurn(ctx context.Context, m *grid.Map, pause *commit.Change) (err error) {
	timeout, _ := d.caller.Settings.LockTimeout()
	for _, member := range m.Members {
		if state, _ := m.State(member); state == grid.StateDown {
			continue
		}
		_, d.reports, err = turnOp.Step(ctx, pause, []grid.Coord{member.At}, false, cmp.Or(timeout, forEver))
		if !errors.Is(err, commit.ErrStopped) || !d.reports[0].Outcome.Absent() {
			break
		}
	}
	return err
}

// onlyWaited reports whether a try has failed for nothing but calls, locks and dumps.
func (d *deployment) onlyWaited() (waited bool) {
	for _, r := range d.reports {
		switch code := r.Fault.GetCode(); {
		case code == grid.CodeLockTimeout || code == commit.CodeDeadlock:
			waited = true
		case r.Outcome == grid.Failed:
			return false
		}
	}
	return waited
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

// try runs the load once. After [commit.ErrStopped], the reports say why.
func (d *deployment) try(ctx context.Context, m *grid.Map, pause *commit.Change, patience time.Duration, sink rpc.NoticeSink) error {
	// A plan goes on past missing cells, to list them with those that refuse. It keeps no call back.
	partial, began := d.caller.Partial || d.mode == Plan, time.Now()
	if d.mode != Plan {
		patience = max(min(patience, holdUpLimit), time.Millisecond)
	}
	// A wide load is tried on one cell after another, and calls go on until that is over.
	request := versionRequest{Pause: d.mode != Plan && !d.Changes.IsWide(m.Joined()), LockTimeout: patience}
	heads, reports, err := versionOp.Step(ctx, pause, m.Joined(), partial, request)
	if d.reports = reports; err != nil {
		return err
	}
	d.base = grid.NewestLogic(slices.Collect(maps.Values(heads)))
	current := slices.DeleteFunc(d.present(), func(at grid.Coord) bool { return heads[at] != d.base })
	if err := d.checkMajority(current); err != nil {
		return err
	}
	script, restores, err := d.findScript(ctx, d.base)
	if err != nil {
		return err
	}
	callsSetval := setvalTest()
	for _, statement := range script.Statements {
		if d.mode == Plan && callsSetval(statement) {
			warning := grid.Faultf("01000", "%v: the plan leaves out this statement, since no rollback undoes setval", statement.At)
			if warning.Severity = "WARNING"; sink.Notice(warning) != nil {
				return context.Canceled
			}
		}
	}
	// A cell that is out of reach may have committed a load that no other did. This one outranks it.
	d.version.Number = max(d.base.Number, d.Node.Map().Logic.Number) + 1
	d.version.Parent, d.version.Hash, d.version.Restores, d.version.Absent = d.base.Number, script.Hash(), restores, nil
	for _, member := range d.absent(current) {
		d.version.Absent = append(d.version.Absent, member.Id)
	}
	holdCalls := func() error {
		if request.Pause {
			return nil
		}
		return d.pauseLate(ctx, pause, patience)
	}
	return d.load(ctx, m, partial, sink, holdCalls, loadRequest{
		Role:   d.caller.Role,
		Script: script.Text, Base: d.base, Version: d.version, Patience: patience - time.Since(began),
		DryRun: d.mode == Plan, OmitChanges: d.mode == Load && restores == 0,
	})
}

func (d *deployment) load(ctx context.Context, m *grid.Map, partial bool, sink rpc.NoticeSink, holdCalls func() error, request loadRequest) error {
	change, err := d.Changes.Start(d.caller, transactions.KindLogic, grid.Target{})
	if err != nil {
		return err
	}
	defer change.Rollback()
	change.Trial, change.Immediate = d.mode == Plan, true
	var reports []grid.Report
	d.results, reports, err = loadOp.Step(ctx, change, d.present(), partial, request)
	if d.update(reports); err != nil {
		return err
	}
	if err := d.checkMajority(d.present()); err != nil || d.mode == Plan || d.mode == Deploy && d.unchanged() {
		return err
	}
	if err := holdCalls(); err != nil {
		return err
	}
	if err := d.caller.Confirm(change.ID()); err != nil {
		return err
	}
	reports, err = change.Commit(ctx)
	if d.update(reports); err != nil {
		return err
	}
	return rpc.ConcludeCommit(m, change.ID(), reports, nil, sink)
}

// pauseLate holds calls back for the commit of a wide load. It lets them through between its tries.
func (d *deployment) pauseLate(ctx context.Context, pause *commit.Change, patience time.Duration) (err error) {
	cells, before := d.present(), slices.Clone(d.reports)
	limited, cancel := context.WithTimeout(ctx, lockTimeoutOf(d.caller.Settings))
	defer cancel()
	for failures := range tryRests.Tries(limited) {
		var reports []grid.Report
		copy(d.reports, before)
		// The calls that it waits for are wide too, and take their time.
		if _, reports, err = versionOp.Step(ctx, pause, cells, false, versionRequest{Pause: true, LockTimeout: patience << min(failures, 4)}); err == nil {
			return nil
		}
		if d.update(reports); !errors.Is(err, commit.ErrStopped) || !d.onlyWaited() {
			break
		}
	}
	return cmp.Or(err, ctx.Err())
}

// present returns the cells that are still in the load.
func (d *deployment) present() (cells []grid.Coord) {
	for _, r := range d.reports {
		if r.Outcome == grid.OK {
			cells = append(cells, r.At)
		}
	}
	return cells
}

// update takes the newer outcomes of some cells.
func (d *deployment) update(reports []grid.Report) {
	for _, r := range reports {
		i, _ := slices.BinarySearchFunc(d.reports, r.At, func(r grid.Report, at grid.Coord) int { return r.At.Compare(at) })
		d.reports[i] = r
	}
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
