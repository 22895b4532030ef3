package load

import (
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// plan is how the old Logic and the new become one.
type plan struct {
	keep catalog.Set // old objects that take their twins' places
	// redo holds those twins, the accessories of tables about to be filled, and all that is built on any of them.
	redo catalog.Set
	fill []*state // tables whose rows are copied
}

// plan keeps as much State in place as it can, or refuses the load.
func (a *attempt) plan() (*plan, error) {
	if err := a.checkNew(); err != nil {
		return nil, err
	}
	if err := a.checkPartitions(); err != nil {
		return nil, err
	}
	m := newMatcher(a)
	for {
		m.settle()
		p := &plan{keep: catalog.Set{}}
		if err := a.keepForUser(m, p); err != nil {
			return nil, err
		}
		a.keepState(m, p)
		stuck, cause := a.findRedo(p)
		switch {
		case stuck == nil:
			return p, nil
		case cause == nil:
			return nil, grid.Faultf(CodeWouldStrand, "%s is built on State that has to be copied, and cannot be made again", stuck.Key())
		}
		delete(m.fits, cause)
	}
}

func (a *attempt) keepState(m *matcher, p *plan) {
	for _, o := range a.graph.Objects {
		holdsData := o.Kind == catalog.Table || o.Kind == catalog.Sequence
		if m.fits[o] && (holdsData || o.Accessory() && o.Host != nil && o.Host.Kind == catalog.Table) {
			p.keep.AddWithNeeds(o, m.needs)
		}
	}
	for _, s := range a.state {
		if s.object.Kind == catalog.Table && s.prior != nil && !p.keep[s.prior.object] {
			p.fill = append(p.fill, s)
		}
	}
}

// findRedo fills p.redo. If that reaches an object that cannot be made again, it returns the object,
// and the kept one that led there, if any did.
func (a *attempt) findRedo(p *plan) (stuck, cause *catalog.Object) {
	p.redo = catalog.Set{}
	dependents := a.dependents()
	spread := func(from *catalog.Object) {
		p.redo.AddWithNeeds(from, func(o *catalog.Object) []*catalog.Object {
			usersRows := !a.isNew[o] && (o.Kind == catalog.Table || o.Kind == catalog.MaterializedView)
			if !p.keep[a.twin[o]] && (o.Define == "" || usersRows) {
				stuck = o
			}
			return dependents[o]
		})
	}
	for _, o := range p.keep.Sorted() {
		if spread(a.twin[o]); stuck != nil {
			return stuck, o
		}
	}
	// Rows go into a bare table: no trigger fires, no order matters, and each constraint is checked once.
	for _, s := range p.fill {
		for o := range a.isNew {
			if afterRows(o) && o.Host != nil && o.Host.Root() == s.object {
				spread(o)
			}
		}
	}
	return stuck, nil
}

// afterRows reports whether an object is added to its table only once the rows are in.
func afterRows(o *catalog.Object) bool {
	return o.Accessory() && o.Kind != catalog.Default && o.Kind != catalog.Identity
}

// matcher works out which old objects can stand in for their twins.
type matcher struct {
	*attempt
	fits     catalog.Set
	routines map[string][]*catalog.Object // the new ones, by bare name in lower case
	behaves  map[*catalog.Object]bool
}

func newMatcher(a *attempt) *matcher {
	m := &matcher{attempt: a, fits: catalog.Set{}, routines: map[string][]*catalog.Object{}, behaves: map[*catalog.Object]bool{}}
	for o := range a.isOld {
		twin := a.twin[o]
		if twin == nil || o.Shape == "" || o.Shape != twin.Shape || a.graph.ByID[o.ID] == nil {
			continue
		}
		if o.Kind == catalog.Table || o.Kind == catalog.Sequence {
			if s := a.stateOf(twin.Root()); s == nil || s.prior == nil || s.prior.object != o.Root() || s.usesCarry() {
				continue
			}
		}
		m.fits[o] = true
	}
	for o := range a.isNew {
		if o.Routine() {
			name, _, _ := strings.Cut(strings.TrimPrefix(o.Identity, logicSchema+"."), "(")
			name = strings.ToLower(strings.Trim(name, `"`))
			m.routines[name] = append(m.routines[name], o)
		}
	}
	return m
}

// hasBody reports whether an object can be given a new body in place, which may need other things than the old.
func hasBody(o *catalog.Object) bool { return o.Routine() || o.Kind == catalog.View }

// needs returns the old Logic that has to live on if an old object does.
func (m *matcher) needs(o *catalog.Object) []*catalog.Object {
	needs := o.Needs
	if hasBody(o) {
		needs = o.Types
	}
	return slices.DeleteFunc(slices.Clone(needs), func(need *catalog.Object) bool { return !m.isOld[need] })
}

// settle takes out of fits whatever rests on something that does not fit.
func (m *matcher) settle() {
	for settled := false; !settled; {
		before := len(m.fits)
		for o := range m.fits {
			if slices.ContainsFunc(m.needs(o), func(need *catalog.Object) bool { return !m.serves(need) }) {
				delete(m.fits, o)
			}
		}
		// A partitioned table stays only with the very same partitions.
		for _, o := range m.graph.Objects {
			switch {
			case o.Kind != catalog.Table || o.Host == nil:
			case m.isOld[o] && !m.fits[o]:
				delete(m.fits, o.Root())
			case m.isNew[o] && !m.fits[m.twin[o]]:
				delete(m.fits, m.twin[o.Root()])
			}
		}
		settled = len(m.fits) == before
	}
}

// serves reports whether stored values that were computed or checked with an old object stay right with its twin.
func (m *matcher) serves(o *catalog.Object) bool {
	if !m.fits[o] || !o.Routine() {
		return m.fits[o]
	}
	if same, known := m.behaves[o]; known {
		return same
	}
	called := catalog.Set{}
	called.AddWithNeeds(m.twin[o], m.mentioned)
	m.behaves[o] = !slices.ContainsFunc(called.Sorted(), func(f *catalog.Object) bool { return m.twin[f] == nil || m.twin[f].Define != f.Define })
	return m.behaves[o]
}

var word = regexp.MustCompile(`[\pL\pN_]+`)

// mentioned returns the routines that a routine may call. PostgreSQL does not record that for a body given as text.
func (m *matcher) mentioned(routine *catalog.Object) []*catalog.Object {
	var called []*catalog.Object
	for _, name := range word.FindAllString(strings.ToLower(routine.Define), -1) {
		called = append(called, m.routines[name]...)
	}
	return called
}
