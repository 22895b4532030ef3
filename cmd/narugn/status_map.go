package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
)

const mapLegend = "@ this cell   o up   X down   B behind   - | live links"

// drawMap draws the cells with x to the right and y upwards. Only the columns
// and rows in use are drawn, so cells far apart do not make a huge map.
func drawMap(cells []cellStatus, places []placeStatus) string {
	marks, linked, legend := map[grid.Coord]string{}, map[grid.Coord][]grid.Coord{}, mapLegend
	for _, cell := range cells {
		marks[cell.At] = cell.mark()
	}
	for _, place := range places {
		if linked[place.At] = place.Linked; place.Relay && marks[place.At] == "" {
			marks[place.At], legend = "+", mapLegend+"   + relay"
		}
	}
	var xs, ys []int32
	var xWidth, yWidth int
	for at := range marks {
		xs, ys = append(xs, at.X), append(ys, at.Y)
		xWidth, yWidth = max(xWidth, len(fmt.Sprint(at.X))), max(yWidth, len(fmt.Sprint(at.Y)))
	}
	slices.Sort(xs)
	slices.Sort(ys)
	xs, ys = slices.Compact(xs), slices.Compact(ys)
	step := max(xWidth, 2) + 2

	var out strings.Builder
	line := func(label string, column func(x int32) (text, fill string)) {
		row := fmt.Sprintf("%*s  ", yWidth, label)
		for _, x := range xs {
			text, fill := column(x)
			row += text + strings.Repeat(fill, step-len(text))
		}
		out.WriteString(strings.TrimRight(row, " ") + "\n")
	}
	link := func(from, to grid.Coord, mark string) string {
		if slices.Contains(linked[from], to) {
			return mark
		}
		return " "
	}
	for i, y := range slices.Backward(ys) {
		line(fmt.Sprint(y), func(x int32) (string, string) {
			at := grid.Coord{X: x, Y: y}
			return cmp.Or(marks[at], " "), link(at, grid.Coord{X: x + 1, Y: y}, "-")
		})
		if i > 0 {
			line("", func(x int32) (string, string) {
				return link(grid.Coord{X: x, Y: y}, grid.Coord{X: x, Y: y - 1}, "|"), " "
			})
		}
	}
	line("", func(x int32) (string, string) { return fmt.Sprint(x), " " })
	return out.String() + "\n" + legend + "\n"
}

// mark is the cell's letter on the map.
func (c cellStatus) mark() string {
	if c.Here && !c.troubled() {
		return "@"
	}
	return map[grid.State]string{grid.StateUp: "o", grid.StateDown: "X", grid.StateBehind: "B"}[c.State]
}
