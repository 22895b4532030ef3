package grid

import (
	"cmp"
	"maps"
	"slices"

	"github.com/narugn/narugn/internal/base/spelling"
)

const cellsHint = "The view narugn.cells lists the cells and their tags."

// Select returns the places of the target's cells, in order, which the caller must not change.
// It is an error if there are none, or if any one place or value matches no cell: a typo must not widen or narrow a write.
// A place comes once for each of the target's cells that claims it.
func (m *Map) Select(t Target) ([]Coord, error) {
	if len(t.terms) == 0 {
		if len(m.joined) == 0 {
			return m.places, nil
		}
		return m.joined, nil
	}
	for i := range t.terms {
		check := m.checkValues
		if t.terms[i].key == "" {
			check = m.checkPlaces
		}
		if err := check(&t.terms[i]); err != nil {
			return nil, err
		}
	}
	var cells, joining []Coord
	for _, member := range m.Members {
		if !t.Matches(member.Record) {
			continue
		}
		// Work is sent to a place, and runs in the database that holds it.
		if holder := m.At(member.At); holder != member && !t.Matches(holder.Record) {
			return nil, Faultf(CodeUnreachable, "the target matches database %q on server %s, but database %q on server %s has its place %v",
				member.Database, member.GetServer().GetName(), holder.Database, holder.GetServer().GetName(), member.At).
				WithHint("Remove it with remove_cell('%v'), and configure it at a free place.", member.At)
		}
		if member.Joining {
			joining = append(joining, member.At)
		} else {
			cells = append(cells, member.At)
		}
	}
	// A cell that has yet to join is left out of a crowd, but never if it is named or is all that matches.
	cells = append(cells, slices.DeleteFunc(joining, func(at Coord) bool { return len(cells) > 0 && !t.names(m.At(at)) })...)
	slices.SortFunc(cells, Coord.Compare)
	if len(cells) == 0 {
		return nil, Faultf(CodeUndefined, "target %.200q matches no cell", t.text).WithHint(cellsHint)
	}
	return cells, nil
}

// names reports whether the target lists a cell by its place or by its database's exact name.
func (t Target) names(cell *Member) bool {
	return slices.ContainsFunc(t.terms, func(t term) bool {
		return !t.negated && (t.cells[cell.At] || t.key == "db" && t.literals[cell.Database])
	})
}

func (m *Map) checkPlaces(t *term) error {
	for _, c := range slices.SortedFunc(maps.Keys(t.cells), Coord.Compare) {
		if m.At(c) == nil {
			return m.noCellIn(Area{c, c}, c.String())
		}
	}
	for _, area := range t.areas {
		// Places are in order of x, so those before the first corner and after the last are outside.
		first, _ := slices.BinarySearchFunc(m.places, area.Min, Coord.Compare)
		last, _ := slices.BinarySearchFunc(m.places, Coord{area.Max.X, area.Max.Y + 1}, Coord.Compare)
		if !slices.ContainsFunc(m.places[first:last], area.Contains) {
			return m.noCellIn(area, area.Min.String()+".."+area.Max.String())
		}
	}
	return nil
}

func (m *Map) noCellIn(area Area, written string) error {
	fault := Faultf(CodeUndefined, "the target names %s, which matches no cell", written)
	if len(m.places) == 0 {
		return fault
	}
	outside := func(at, low, high int32) int64 { return int64(max(low-at, at-high, 0)) }
	distance := func(c Coord) int64 {
		return outside(c.X, area.Min.X, area.Max.X) + outside(c.Y, area.Min.Y, area.Max.Y)
	}
	nearest := slices.MinFunc(m.places, func(a, b Coord) int { return cmp.Compare(distance(a), distance(b)) })
	return fault.WithHint("The nearest is %v %s. %s", nearest, m.At(nearest).Database, cellsHint)
}

func (m *Map) checkValues(t *term) error {
	if t.negated && len(t.literals) == 0 && len(t.patterns) == 1 && t.patterns[0].String() == "*" {
		return nil // KEY!=* asks for the cells that lack a tag, which may be all
	}
	literals, patterns := maps.Clone(t.literals), slices.Clone(t.patterns)
	for _, member := range m.Members {
		if value, has := valueOf(member.Record, t.key); has {
			delete(literals, value)
			patterns = slices.DeleteFunc(patterns, func(p pattern) bool { return p.matches(value) })
		}
		if len(literals)+len(patterns) == 0 {
			return nil
		}
	}
	if len(literals) == 0 {
		return m.noCellWith(t.key, patterns[0].String(), patterns[0].String())
	}
	value := slices.Min(slices.Collect(maps.Keys(literals)))
	return m.noCellWith(t.key, value, quoteValue(value))
}

// noCellWith suggests the nearest value or, if no cell has the key, the nearest key.
func (m *Map) noCellWith(key, value, written string) error {
	fault := Faultf(CodeUndefined, "the target names %s=%.200s, which matches no cell", key, written)
	var values []string
	for _, member := range m.Members {
		if known, has := valueOf(member.Record, key); has {
			values = append(values, known)
		}
	}
	if slices.Sort(values); len(values) > 0 {
		return fault.WithHint("Did you mean %s? %s", quoteValue(spelling.Nearest(value, slices.Compact(values))), cellsHint)
	}
	tags := map[string]string{}
	for _, member := range m.Members {
		maps.Copy(tags, member.Tags)
	}
	keys := append([]string{keyDatabase, keyServer}, slices.Sorted(maps.Keys(tags))...)
	fault.Detail = "No cell has the tag " + key + "."
	return fault.WithHint("Did you mean %s? %s", spelling.Nearest(key, keys), cellsHint)
}
