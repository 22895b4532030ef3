package fleet

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
)

var patternPiece = regexp.MustCompile(`(?s)\\?.`)

// matcher compiles a pattern in which * or % is any text, ? is any character,
// and \ makes the next character plain. An exact pattern has no wildcard.
func matcher(pattern string) (fits *regexp.Regexp, exact bool, err error) {
	exact = true
	fits, err = regexp.Compile(`(?s)^` + patternPiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		switch piece {
		case "*", "%":
			exact = false
			return ".*"
		case "?":
			exact = false
			return "."
		case `\`:
			return `\\`
		default:
			return regexp.QuoteMeta(strings.TrimPrefix(piece, `\`))
		}
	}) + `$`)
	return fits, exact, err
}

// choosePlaces returns up to n free places of an area, in order. Each touches
// the cells before it, and they grow as a square from the area's corner, which
// keeps paths short and leaves few cells that the grid cannot do without.
func choosePlaces(area grid.Area, occupied []grid.Coord, n int) []grid.Coord {
	taken, frontier := map[grid.Coord]bool{}, map[grid.Coord]bool{}
	take := func(at grid.Coord) {
		taken[at] = true
		delete(frontier, at)
		for _, direction := range grid.Directions {
			if next := at.Step(direction); area.Contains(next) && !taken[next] {
				frontier[next] = true
			}
		}
	}
	for _, at := range occupied {
		take(at)
	}
	if len(occupied) == 0 {
		frontier[area.Min] = true
	}
	var chosen []grid.Coord
	for len(chosen) < n && len(frontier) > 0 {
		at := slices.MinFunc(slices.Collect(maps.Keys(frontier)), func(a, b grid.Coord) int {
			ax, ay, bx, by := a.X-area.Min.X, a.Y-area.Min.Y, b.X-area.Min.X, b.Y-area.Min.Y
			return cmp.Or(cmp.Compare(max(ax, ay), max(bx, by)), cmp.Compare(min(ax, ay), min(bx, by)), cmp.Compare(ay, by))
		})
		take(at)
		chosen = append(chosen, at)
	}
	slices.SortFunc(chosen, grid.Coord.Compare)
	return chosen
}

// bounds returns the least rectangle that holds an area and a polygon's places.
func bounds(area grid.Area, polygon grid.Polygon) grid.Area {
	for _, corner := range polygon.Corners() {
		x, y := corner[0], corner[1]
		area.Min = grid.Coord{X: min(area.Min.X, int32(math.Ceil(x))), Y: min(area.Min.Y, int32(math.Ceil(y)))}
		area.Max = grid.Coord{X: max(area.Max.X, int32(math.Floor(x))), Y: max(area.Max.Y, int32(math.Floor(y)))}
	}
	return area
}

// touches reports whether a polygon holds a place in an area or next to it.
func touches(polygon grid.Polygon, area grid.Area) bool {
	wider, taller := area, area
	wider.Min.X, wider.Max.X = area.Min.X-1, area.Max.X+1
	taller.Min.Y, taller.Max.Y = area.Min.Y-1, area.Max.Y+1
	return slices.ContainsFunc([]grid.Area{wider, taller}, func(around grid.Area) bool {
		region, err := grid.ParsePolygon(around.Polygon())
		return err == nil && region.Overlaps(polygon)
	})
}
