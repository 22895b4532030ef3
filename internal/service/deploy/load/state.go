package load

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
	"github.com/narugn/narugn/logic"
)

const (
	tableKind    = "table"
	sequenceKind = "sequence"
)

// state is a table or a sequence that the script has marked.
type state struct {
	object     *catalog.Object
	carry      string
	markedAt   logic.Position
	definition string       // a digest; see [storedState]
	prior      *storedState // whose contents it inherits; nil when it is first created
}

func kindOf(o *catalog.Object) string {
	if o.Kind == catalog.Table {
		return tableKind
	}
	return sequenceKind
}

func isSequence(o *catalog.Object) bool {
	return o.Kind == catalog.Sequence || o.Kind == catalog.Identity
}

// ownerOf gives a serial or identity sequence's table.column.
func ownerOf(o *catalog.Object) string {
	if !isSequence(o) || o.Host == nil {
		return ""
	}
	return o.Host.Name + "." + o.Column
}

func (a *attempt) stateOf(o *catalog.Object) *state {
	if i := slices.IndexFunc(a.state, func(s *state) bool { return s.object == o }); i >= 0 {
		return a.state[i]
	}
	return nil
}

// usesCarry reports whether the table's rows come by the script's own query.
func (s *state) usesCarry() bool {
	if s.carry == "" || s.prior == nil {
		return false
	}
	if s.prior.Definition == "" { // it was not State before
		return s.prior.object.Shape != s.object.Shape
	}
	return s.prior.Definition != s.definition
}

// sameCarry reports whether two carries differ at most as a formatter would make them.
func sameCarry(x, y string) bool {
	return slices.EqualFunc(tokensOf(x), tokensOf(y), func(s, t sqltext.Token) bool {
		return s.Text == t.Text || s.Kind == sqltext.Word && t.Is(s.Text)
	})
}

func (a *attempt) readMarks(marks []mark) error {
	for _, m := range marks {
		o := a.graph.ByID[catalog.Relation(m.Relation)]
		if o == nil {
			continue // the script dropped it again
		}
		var at logic.Position
		if i := slices.IndexFunc(a.script.Statements, func(s logic.Statement) bool { return s.Text == m.Statement }); i >= 0 {
			at = a.script.Statements[i].At
		}
		if !a.isNew[o] || o.Root() != o {
			return grid.Faultf(CodeWouldStrand, "%v: %s is marked as State, but the script later moves it or makes it a partition", at, o.Identity)
		}
		s := a.stateOf(o)
		if s == nil {
			s = &state{object: o, markedAt: at}
			a.state = append(a.state, s)
		}
		if m.Carry == "" {
			continue
		}
		statements, err := sqltext.Split(m.Carry)
		if err != nil || len(statements) != 1 {
			return grid.Faultf(grid.CodeSyntax, "%v: the carry of %s must be one query", at, o.Name)
		}
		s.carry, s.markedAt = statements[0].Text, at
	}
	a.markChildren()
	a.markSequences()
	return nil
}

// markChildren makes State of the tables that inherit from State, whose rows are among their parent's.
func (a *attempt) markChildren() {
	dependents := a.dependents()
	for i := 0; i < len(a.state); i++ { // which grows
		parent := a.state[i]
		for _, o := range dependents[parent.object] {
			if a.isNew[o] && o.Host == nil && inherits(o, parent.object) && a.stateOf(o) == nil {
				a.state = append(a.state, &state{object: o, markedAt: parent.markedAt})
			}
		}
	}
}

func inherits(o, parent *catalog.Object) bool {
	return o.Kind == catalog.Table && parent.Kind == catalog.Table && slices.Contains(o.Needs, parent) && !slices.Contains(o.Types, parent)
}

// markSequences makes State of the sequences that State tables own, or that they or the user's take their defaults from.
// One that started again would give out the numbers that the rows already have.
func (a *attempt) markSequences() {
	used := catalog.Set{}
	for _, o := range a.graph.Objects {
		if o.Kind == catalog.Table && a.stateOf(o.Root()) != nil || o.Kind == catalog.Default && (!a.isNew[o] || a.stateOf(o.Host.Root()) != nil) {
			used.AddWithNeeds(o, func(o *catalog.Object) []*catalog.Object { return o.Needs })
		}
	}
	for _, o := range a.graph.Objects {
		if isSequence(o) && (used[o] && a.isNew[o] || o.Host != nil && a.stateOf(o.Host.Root()) != nil) && a.stateOf(o) == nil {
			a.state = append(a.state, &state{object: o})
		}
	}
}

// matchState finds what each piece of State inherits from.
func (a *attempt) matchState() {
	a.findStored()
	for _, s := range a.state {
		o := s.object
		if o.Kind == catalog.Table {
			s.definition = a.definitionOf(o)
		}
		if h := a.ledger.find(kindOf(o), o.Name); h != nil {
			s.inherit(h)
		} else if old := a.twin[o]; old != nil { // it was Logic's before, and not State
			h := &storedState{Kind: kindOf(o), Name: o.Name, Schema: old.Schema, object: old}
			a.ledger.stored = append(a.ledger.stored, h)
			s.inherit(h)
		}
	}
	// A sequence also follows its column under another name, and then its table, if that leaves no doubt.
	a.matchSequences(func(owner string) string { return owner })
	a.matchSequences(func(owner string) string { return owner[:strings.LastIndex(owner, ".")] })
}

func (s *state) inherit(h *storedState) { s.prior, h.successor = h, s }

// findStored links the ledger's State to its objects, and forgets what has been dropped.
func (a *attempt) findStored() {
	byName := map[[3]string]*catalog.Object{}
	for _, o := range a.graph.Objects {
		if o.Kind == catalog.Table || isSequence(o) {
			byName[[3]string{kindOf(o), o.Schema, o.Name}] = o
		}
	}
	a.ledger.stored = slices.DeleteFunc(a.ledger.stored, func(h *storedState) bool {
		if h.SetAsideBy == nil {
			h.Schema = a.initial.retired
		}
		h.object = byName[[3]string{h.Kind, h.Schema, h.Name}]
		return h.object == nil
	})
}

func (a *attempt) matchSequences(groupOf func(owner string) string) {
	successors, priors := map[string][]*state{}, map[string][]*storedState{}
	for _, s := range a.state {
		if owner := ownerOf(s.object); owner != "" && s.prior == nil {
			successors[groupOf(owner)] = append(successors[groupOf(owner)], s)
		}
	}
	for _, h := range a.ledger.stored {
		if h.OwnedBy != "" && h.successor == nil {
			priors[groupOf(h.OwnedBy)] = append(priors[groupOf(h.OwnedBy)], h)
		}
	}
	for group, found := range successors {
		if len(found) == 1 && len(priors[group]) == 1 {
			found[0].inherit(priors[group][0])
		}
	}
}

// definitionOf digests a new table's columns and constraints, and the types and functions that its columns use.
func (a *attempt) definitionOf(table *catalog.Object) string {
	parts := catalog.Set{}
	parts.AddWithNeeds(table, func(o *catalog.Object) []*catalog.Object { return o.Needs })
	for o := range a.isNew {
		if o.Kind == catalog.Constraint && o.Host == table {
			parts[o] = true
		}
	}
	var texts []string
	for o := range parts {
		texts = append(texts, o.Define)
	}
	slices.Sort(texts)
	return digest(strings.Join(texts, "\n"))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
