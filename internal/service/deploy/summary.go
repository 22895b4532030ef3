package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/service/deploy/load"
)

// cellSummary is a cell's row of execute_sync('logic'), such as "Logic version 2; State kept: orders, orders_id_seq".
func (d *deployment) cellSummary(o loadResult) string {
	text := fmt.Sprintf("Logic version %d", d.version.Number)
	names := map[load.Action][]string{}
	for _, change := range o.State {
		names[change.Action] = append(names[change.Action], change.Name)
	}
	for _, action := range []load.Action{load.Kept, load.Copied, load.Carried, load.Returned, load.Created, load.SetAside} {
		if len(names[action]) > 0 {
			text += fmt.Sprintf("; State %s: %s", action, strings.Join(names[action], ", "))
		}
	}
	return text
}

// section orders the lines of a summary.
type section int

const (
	ofVersion section = iota
	ofObjects
	ofState
	ofJobs
	ofFailures
)

// line is one thing that a load did, or would do.
type line struct {
	section            section
	change, kind, name string
}

// summary gives the cells that each line holds for.
type summary map[line][]grid.Coord

func (d *deployment) summarize() summary {
	version := line{ofVersion, "loaded", "version", strconv.FormatUint(d.version.Number, 10)}
	unchanged := d.mode != Load && d.unchanged()
	if unchanged {
		version.change, version.name = "unchanged", strconv.FormatUint(d.base.Number, 10)
	} else if d.mode == Plan {
		version.change = "would load"
	}
	s := summary{}
	for _, r := range d.reports {
		add := func(l line) { s[l] = append(s[l], r.At) }
		o := d.results[r.At]
		switch {
		case commit.Finishing(r):
		case r.Outcome == grid.Removed, r.Outcome != grid.OK && d.caller.Partial:
			add(line{ofFailures, "left out", "cell", r.Fault.GetMessage()})
			continue
		case r.Outcome != grid.OK || o.Refusal != nil:
			add(line{ofFailures, "would fail", "cell", explain(cmp.Or(o.Refusal, r.Fault))})
			continue
		}
		if add(version); unchanged {
			continue
		}
		for _, change := range o.Changes {
			add(line{ofObjects, string(change.Action), change.Kind, change.Name})
		}
		for _, change := range o.State {
			add(line{ofState, string(change.Action), "State " + change.Kind, change.Name})
		}
		for _, job := range o.Jobs {
			add(line{ofJobs, "stopped", "job", job})
		}
	}
	return s
}

func explain(fault *grid.Fault) string {
	return strings.Join(slices.DeleteFunc([]string{fault.GetMessage(), fault.GetDetail(), fault.GetHint()}, func(part string) bool { return part == "" }), "\n")
}

// Line is one thing that a load did, or would do, with the cells that it holds for.
type Line struct {
	Change, Kind, Name string
	Cells              []grid.Coord
}

func (s summary) lines() (lines []Line) {
	for _, l := range slices.SortedFunc(maps.Keys(s), func(a, b line) int {
		return cmp.Or(cmp.Compare(a.section, b.section), cmp.Compare(a.change, b.change), cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	}) {
		lines = append(lines, Line{l.change, l.kind, l.name, s[l]})
	}
	return lines
}
