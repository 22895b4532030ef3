package drift

import (
	"cmp"
	"slices"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// Change is how a schema differs from the model in one object.
type Change string

// The changes.
const (
	Missing Change = "missing"
	Extra   Change = "extra"
	Differs Change = "differs"
)

// Difference is one object that a schema has otherwise than the model.
type Difference struct {
	Change Change       `json:"change"`
	Kind   catalog.Kind `json:"kind"`
	Name   string       `json:"name"`
	// Has is the schema's definition, and Expected the model's.
	Has      string `json:"has,omitempty"`
	Expected string `json:"expected,omitempty"`
}

// differences compares two schemas. What belongs to an object that only one has goes without saying.
func differences(model, other []catalog.Fact) (found []Difference) {
	type key struct {
		kind catalog.Kind
		name string
	}
	index := func(facts []catalog.Fact) (map[key]catalog.Fact, map[string]bool) {
		byKey, names := make(map[key]catalog.Fact, len(facts)), map[string]bool{"": true}
		for _, f := range facts {
			byKey[key{f.Kind, f.Name}], names[f.Name] = f, true
		}
		return byKey, names
	}
	expected, inModel := index(model)
	has, inOther := index(other)
	for k, f := range expected {
		if own, exists := has[k]; exists && own.Definition != f.Definition {
			found = append(found, Difference{Change: Differs, Kind: f.Kind, Name: f.Name, Has: own.Definition, Expected: f.Definition})
		} else if !exists && (inOther[f.Of] || !inModel[f.Of]) {
			found = append(found, Difference{Change: Missing, Kind: f.Kind, Name: f.Name, Expected: f.Definition})
		}
	}
	for k, f := range has {
		if _, exists := expected[k]; !exists && (inModel[f.Of] || !inOther[f.Of]) {
			found = append(found, Difference{Change: Extra, Kind: f.Kind, Name: f.Name, Has: f.Definition})
		}
	}
	slices.SortFunc(found, func(a, b Difference) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return found
}
