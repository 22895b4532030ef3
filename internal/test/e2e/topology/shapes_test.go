// Package topology_test checks, with real processes, how cells form a grid and reach each other.
package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
)

const pathLogic = `
CREATE FUNCTION cell_path(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamptz, OUT output text)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT 1::bigint, clock_timestamp(), string_agg(step.c::text, ' ' ORDER BY ordinality)
    FROM unnest(walked) WITH ORDINALITY AS step
$$`

func TestShapes(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct {
		cells []grid.Coord
		opts  []testgrid.Option
	}{
		"one cell":          {cells: testgrid.Draw(0, 0, "#")},
		"ring around (0,0)": {cells: testgrid.Draw(-1, -1, "###", "#.#", "###")},
		"L":                 {cells: testgrid.Draw(-5, 3, "#..", "#..", "###")},
		"line":              {cells: testgrid.Draw(7, -9, "#", "#", "#", "#", "#")},
		"holes and a bay":   {cells: testgrid.Draw(1, 1, "#####", "#.#.#", "###.#"), opts: []testgrid.Option{testgrid.Packed()}},
		"edge of the plane": {cells: testgrid.Draw(grid.MaxCoord-1, -grid.MaxCoord, "##", ".#"), opts: []testgrid.Option{testgrid.Packed()}},
		"three servers": {
			cells: testgrid.Draw(1, 1, "###", "###"),
			opts:  []testgrid.Option{testgrid.Packed(), testgrid.OwnServer(2, 1), testgrid.OwnServer(3, 1)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := testgrid.NewAt(t, shape.cells, shape.opts...)
			g.Cells[0].Exec(t, "SELECT execute_sync('logic', $1)", pathLogic)
			for _, caller := range g.Cells {
				requireShortestPaths(t, caller, shape.cells)
			}
		})
	}
}

// requireShortestPaths requires one row from each cell, whose path leads there
// from the caller through neighbours, by the fewest steps.
func requireShortestPaths(t *testing.T, caller *testgrid.Cell, cells []grid.Coord) {
	t.Helper()
	distance := distances(caller.At, cells)
	var answered []grid.Coord
	for _, row := range caller.Rows(t, "SELECT c, output FROM execute_sync('path')") {
		places := coords(t, strings.Fields(strings.Replace(row, "|", " ", 1)))
		at, path := places[0], places[1:]
		answered = append(answered, at)
		require.Len(t, path, distance[at]+1, row)
		require.Equal(t, [2]grid.Coord{caller.At, at}, [2]grid.Coord{path[0], path[len(path)-1]})
		for i := 1; i < len(path); i++ {
			require.Contains(t, cells, path[i], row)
			require.True(t, adjacent(path[i-1], path[i]), row)
		}
	}
	require.ElementsMatch(t, cells, answered)
}

func distances(from grid.Coord, cells []grid.Coord) map[grid.Coord]int {
	distance := map[grid.Coord]int{from: 0}
	for queue := []grid.Coord{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range cells {
			if _, seen := distance[next]; !seen && adjacent(queue[0], next) {
				distance[next] = distance[queue[0]] + 1
				queue = append(queue, next)
			}
		}
	}
	return distance
}

func adjacent(a, b grid.Coord) bool {
	dx, dy := int64(a.X)-int64(b.X), int64(a.Y)-int64(b.Y)
	return max(dx, -dx)+max(dy, -dy) == 1
}

func coords(t *testing.T, texts []string) []grid.Coord {
	t.Helper()
	places := make([]grid.Coord, len(texts))
	for i, text := range texts {
		_, err := fmt.Sscanf(text, "(%d,%d)", &places[i].X, &places[i].Y)
		require.NoError(t, err)
	}
	return places
}
