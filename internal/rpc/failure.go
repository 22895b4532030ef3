package rpc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// atFault reports whether a cell is a cause of its call's failure, and not just stopped by it.
func atFault(r grid.Report) bool {
	return notOK(r) && r.Fault != nil && (r.Outcome == grid.Failed || r.Fault.GetCode() != grid.CodeCancelled)
}

func notOK(r grid.Report) bool { return !r.Outcome.Fine() }

// Conclude ends a call: quietly if every cell is OK, with a warning if the call is partial, and otherwise with an error.
// A partial call still fails when no cell answered and some raised an error, since the call itself is then wrong.
func Conclude(m *grid.Map, reports []grid.Report, partial bool, sink NoticeSink) error {
	if len(reports) > 0 && !slices.ContainsFunc(reports, func(r grid.Report) bool { return r.Outcome != grid.Removed }) {
		return grid.Faultf(grid.CodeUndefined, "every cell of the target left the grid during the call")
	}
	if !slices.ContainsFunc(reports, notOK) {
		return nil
	}
	missing := cellsWhere(reports, notOK)
	raised := slices.ContainsFunc(reports, func(r grid.Report) bool { return r.Outcome == grid.Failed })
	if !partial || raised && len(missing) == len(reports) {
		return Failure(m, reports, partial)
	}
	warning := grid.Faultf("01000", "the answer is partial: it lacks %s", cellsPhrase(m, missing))
	warning.Severity, warning.Detail = "WARNING", outcomes(m, reports, false)
	return sink.Notice(warning)
}

// Stopped returns the error of a step or a commit, which is a cell's own if a cell has stopped it.
func Stopped(m *grid.Map, reports []grid.Report, partial bool, err error) error {
	if errors.Is(err, commit.ErrStopped) {
		return Failure(m, reports, partial)
	}
	return err
}

// ConcludeCommit ends a change with what [commit.Change.Commit] returned: quietly, or with a warning that names the cells that are behind.
func ConcludeCommit(m *grid.Map, id commit.ID, reports []grid.Report, err error, sink NoticeSink) error {
	late := slices.DeleteFunc(slices.Clone(reports), func(r grid.Report) bool { return !commit.Finishing(r) })
	if err != nil || len(late) == 0 {
		return Stopped(m, reports, false, err)
	}
	warning := grid.Faultf(commit.CodeFinishing, "change %s is committed, and %s will finish it later", id, cellsPhrase(m, cellsWhere(late, notOK)))
	warning.Severity = "WARNING"
	warning.Detail = outcomes(m, late, true) + "\nUntil then, no call reads a cell that lacks it. \"narugn change list --unfinished\" shows how far it is."
	_ = sink.Notice(warning) // the change has committed, so a warning that cannot be sent must not turn into a failure
	return nil
}

// Failure is the error of a call that some cell did not complete. It is that cell's own error if there
// is one, and its detail gives every cell's outcome.
func Failure(m *grid.Map, reports []grid.Report, partial bool) *grid.Fault {
	culprits := slices.DeleteFunc(slices.Clone(reports), func(r grid.Report) bool { return !atFault(r) })
	if len(culprits) == 0 {
		culprits = slices.DeleteFunc(slices.Clone(reports), func(r grid.Report) bool { return !notOK(r) })
	}
	first := culprits[max(0, slices.IndexFunc(culprits, func(r grid.Report) bool { return r.Outcome == grid.Failed }))]
	fault := OnCell(m, first.At, cmp.Or(first.Fault, grid.Faultf(grid.CodeUnknown, "it did not finish")))
	if first.Outcome != grid.Failed && len(culprits) > 1 {
		fault.Message = fmt.Sprintf("no answer from %s", cellsPhrase(m, cellsWhere(culprits, notOK)))
	}
	if fault.GetCode() == grid.CodeLockTimeout && fault.GetHint() == "" {
		fault.Hint = "Each cell runs in a transaction of its own, so the caller's own transaction may hold the lock: commit it first. Otherwise raise lock_timeout."
	}
	switch {
	case first.Outcome.Absent() && partial:
		fault.Hint = strings.TrimSpace(fault.GetHint() + " Even a partial call cannot lose a cell that it has begun to use, and a write needs at least one cell.")
	case first.Outcome.Absent():
		fault.Hint = strings.TrimSpace(fault.GetHint() + " SET narugn.partial = on or --partial goes ahead without the cells that are missing.")
	}
	fault.Detail = strings.TrimSpace(fault.GetDetail() + "\n" + outcomes(m, reports, false))
	return fault
}

// OnCell returns a copy of a fault that names the cell.
func OnCell(m *grid.Map, at grid.Coord, fault *grid.Fault) *grid.Fault {
	fault = proto.CloneOf(fault)
	fault.Message = fmt.Sprintf("cell %s: %s", m.Name(at), fault.GetMessage())
	return fault
}

// outcomes lists the cells by outcome and reason. The largest group that is not at fault
// is only counted, unless nameAll is set, so that the cells named are the ones that matter.
func outcomes(m *grid.Map, reports []grid.Report, nameAll bool) string {
	type group struct {
		outcome grid.Outcome
		reason  string
	}
	var order []group
	cells := map[group][]grid.Coord{}
	for _, r := range reports {
		g := group{outcome: r.Outcome}
		if atFault(r) {
			g.reason = r.Fault.GetMessage()
		}
		if cells[g] == nil {
			order = append(order, g)
		}
		cells[g] = append(cells[g], r.At)
	}
	var rest group
	for _, g := range order {
		if g.reason == "" && len(cells[g]) > len(cells[rest]) && !nameAll {
			rest = g
		}
	}
	var lines []string
	for _, g := range order {
		if g != rest {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%v: %s: %s", g.outcome, m.Names(cells[g]), g.reason), ": "))
		}
	}
	switch count := len(cells[rest]); {
	case count == 1:
		lines = append(lines, fmt.Sprintf("%v: the other cell", rest.outcome))
	case count > 1:
		lines = append(lines, fmt.Sprintf("%v: the other %d cells", rest.outcome, count))
	}
	return strings.Join(lines, "\n")
}

func cellsWhere(reports []grid.Report, holds func(grid.Report) bool) []grid.Coord {
	var cells []grid.Coord
	for _, r := range reports {
		if holds(r) {
			cells = append(cells, r.At)
		}
	}
	return cells
}

// mostNamed keeps a message readable; its detail names the rest.
const mostNamed = 20

func cellsPhrase(m *grid.Map, cells []grid.Coord) string {
	switch {
	case len(cells) == 0:
		return "no cell"
	case len(cells) == 1:
		return "cell " + m.Name(cells[0])
	case len(cells) > mostNamed:
		return fmt.Sprintf("cells %s and %d more", m.Names(cells[:mostNamed]), len(cells)-mostNamed)
	}
	return "cells " + m.Names(cells)
}
