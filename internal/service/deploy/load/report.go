package load

import (
	"cmp"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// Report is what a load did to one database.
type Report struct {
	Changes []Change // to the Logic's objects
	State   []Change
	// SpoilsDumps is true if the commit fails, with SQLSTATE 55P03, should a pg_dump have begun by then.
	SpoilsDumps bool
}

// Change is what became of one object.
type Change struct {
	Action Action
	Kind   string // "function", "table" and so on
	Name   string // without the schema narugn_logic
}

// Action is a kind of change.
type Action string

// What can become of Logic's objects.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Gone    Action = "gone"
	Hidden  Action = "hidden" // by another of its name, earlier on the search path
)

// What can become of State.
const (
	Created  Action = "created"
	Kept     Action = "kept"
	Copied   Action = "copied"
	Carried  Action = "carried"
	Returned Action = "returned"
	SetAside Action = "set aside"
)

func (a *attempt) report(p *plan) *Report {
	r := &Report{}
	for key, o := range a.old {
		switch twin := a.twin[o]; {
		case twin == nil && (o.Host == nil || a.twin[o.Host] != nil || !a.isOld[o.Host]):
			r.add(Gone, o, key)
		case twin != nil && (o.Define != twin.Define || !a.edits[o].explain(o.Properties, twin.Properties)):
			r.add(Changed, o, key)
		}
	}
	for key, o := range a.fresh {
		// What belongs to a table that is added or gone goes without saying.
		if a.twin[o] == nil && (o.Host == nil || a.twin[o.Host] != nil || !a.isNew[o.Host]) {
			r.add(Added, o, key)
		}
	}
	slices.SortFunc(r.Changes, func(x, y Change) int { return cmp.Or(cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Name, y.Name)) })
	for _, s := range a.state {
		r.State = append(r.State, Change{s.fate(p), kindOf(s.object), s.object.Name})
	}
	for _, h := range a.ledger.stored {
		if h.successor == nil && h.SetAsideBy == nil {
			r.State = append(r.State, Change{SetAside, h.Kind, h.Name})
		}
	}
	return r
}

var shortNames = strings.NewReplacer(logicSchema+".", "", "pg_catalog.", "")

func (r *Report) add(action Action, o *catalog.Object, key string) {
	r.Changes = append(r.Changes, Change{action, string(o.Kind), shortNames.Replace(strings.TrimPrefix(key, string(o.Kind)+" "))})
}

func (s *state) fate(p *plan) Action {
	switch {
	case s.prior == nil:
		return Created
	case s.prior.SetAsideBy != nil:
		return Returned
	case p.keep[s.prior.object] || isSequence(s.object):
		return Kept
	case s.usesCarry():
		return Carried
	}
	return Copied
}
