package load

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// maxNamed is how many of the user's objects one refusal names.
const maxNamed = 20

// checkNew refuses what a later load could not replace without taking the user's things with it.
func (a *attempt) checkNew() error {
	for _, o := range a.graph.Objects {
		switch {
		case o.Kind == catalog.Extension:
			return grid.Faultf(CodeWouldStrand, "extension %s is in schema narugn_logic, which each load replaces", o.Identity).
				WithHint("Create it in another schema, such as public.")
		case a.isNew[o] && !a.made.has(o.ID.OID) && (o.HostName == "" || o.Kind == catalog.Table):
			return grid.Faultf(CodeWouldStrand, "the script moves %s %s into schema narugn_logic, which each load replaces", o.Kind, shortNames.Replace(o.Identity)).
				WithHint("Have the script create it. To keep a table's rows, also mark it as State, and move it there before the load.")
		case o.Kind == catalog.Table && a.isNew[o.Host] && !a.made.has(o.ID.OID):
			return grid.Faultf(CodeWouldStrand, "the script makes %s a partition of %s, whose rows a load replaces", o.Identity, o.HostName).
				WithHint(`Attach it after the load, with "narugn exec".`)
		case !a.isNew[o] && o.Kind != "foreign table":
		case o.Kind == catalog.Table && o.Host != nil && a.isNew[o.Host]:
		case o.Kind == catalog.Table && o.HostName != "":
			return grid.Faultf(CodeWouldStrand, "%s is a partition of %s, whose rows would go with the Logic", o.Identity, o.HostName).
				WithHint("Create the partition in the schema of its table.")
		case o.Kind == "foreign table" && o.Host != nil && a.stateOf(o.Host.Root()) != nil:
			return grid.Faultf(grid.CodeUnsupported, "State table %s has a foreign table as a partition", o.HostName)
		}
	}
	return nil
}

// checkPartitions refuses to lose or double the rows of a partition that has left its State table.
func (a *attempt) checkPartitions() error {
	for _, h := range a.ledger.stored {
		for _, name := range h.Partitions {
			o := a.old[string(catalog.Table)+" "+logicSchema+"."+name]
			if o == nil || h.SetAsideBy != nil {
				continue
			}
			switch detached := o.Root() == o; {
			case detached && !a.ledger.inherited(o):
				return grid.Faultf(CodeWouldLoseData, "%s has been detached from State table %s, and the load would drop it with its rows", name, h.Name).
					WithHint("Move it to another schema with ALTER TABLE ... SET SCHEMA, attach it again, drop it, or mark it as State.")
			case !detached && a.stateOf(a.twin[o]) != nil && h.successor != nil && !h.successor.usesCarry():
				return grid.Faultf(CodeWouldLoseData, "the rows of partition %s would be in both it and State table %s", name, h.Name).
					WithHint("Detach it by hand before the load, or give %s a carry that leaves those rows out.", h.Name)
			}
		}
	}
	return nil
}

// isUsers reports whether no Logic, new, old or retired, created an object.
func (a *attempt) isUsers(o *catalog.Object) bool {
	retiredEarlier := strings.HasPrefix(o.Home(), retiredPrefix) && o.Home() != a.initial.retired
	return !a.isNew[o] && !a.isOld[o] && !retiredEarlier
}

// keepForUser keeps the old objects that the user's own are built on, or refuses the load.
func (a *attempt) keepForUser(m *matcher, p *plan) error {
	var problems []string
	var remedy string
	for _, o := range a.graph.Objects {
		if !a.isUsers(o) {
			continue
		}
		if problem := a.strands(m, o); problem != "" {
			problems, remedy = append(problems, a.asUsersKnowIt(o.Key()+" "+problem)), cmp.Or(remedy, remedyFor(o))
			continue
		}
		for _, need := range o.Needs {
			if a.isOld[need] {
				p.keep.AddWithNeeds(need, m.needs)
			}
		}
	}
	return refuseUsers(problems, remedy)
}

// asUsersKnowIt gives the old Logic, in a refusal, the name that it has again after the rollback.
func (a *attempt) asUsersKnowIt(text string) string {
	return regexp.MustCompile(a.initial.retired+`\b`).ReplaceAllString(text, logicSchema)
}

// refuseUsers refuses the load for what it would do to the user's objects, if anything.
func refuseUsers(problems []string, hint string) error {
	if len(problems) == 0 {
		return nil
	}
	fault := grid.Faultf(CodeWouldStrand, "the load would remove or strand something that Logic did not create: %s", problems[0]).WithHint("%s", hint)
	if len(problems) > maxNamed {
		problems = append(problems[:maxNamed], fmt.Sprintf("and %d more", len(problems)-maxNamed))
	}
	if len(problems) > 1 {
		fault.Detail = "Also: " + strings.Join(problems[1:], "; ") + "."
	}
	return fault
}

// strands says why an object of the user's cannot outlive the load, or returns "".
func (a *attempt) strands(m *matcher, o *catalog.Object) string {
	partition := o.Kind == catalog.Table && o.Host != nil
	if o.Home() == a.initial.retired && !o.Accessory() {
		if !partition {
			return "was made by hand in the Logic's schema"
		}
		if !m.fits[o.Root()] {
			return "is a partition that the script does not create, and the new Logic changes " + o.Root().Name
		}
	}
	if i := slices.IndexFunc(o.Types, a.isLogic); i >= 0 && o.Kind == catalog.Table && !partition {
		return "has a column, " + o.TypedColumns[o.Types[i]] + ", of Logic's type " + o.Types[i].Identity
	}
	storesResults := o.Kind == catalog.Index || o.Kind == catalog.Table
	for _, need := range o.Needs {
		switch {
		case a.isOld[need] && a.twin[need] == nil:
			return "uses " + need.Key() + ", which the new Logic does not have"
		case a.isOld[need] && (!m.fits[need] || storesResults && !m.serves(need)):
			return "uses " + need.Key() + ", which the new Logic changes"
		case !a.isOld[need] && !a.isUsers(need) && a.ledger.inherited(need):
			return "uses the set-aside " + need.Key() + ", which returns"
		}
	}
	return ""
}

func (a *attempt) isLogic(o *catalog.Object) bool { return a.isOld[o] || a.isNew[o] }
