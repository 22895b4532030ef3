// Package compose writes the Compose file of a grid in which each cell has a
// PostgreSQL container and a Narugn container.
package compose

import (
	_ "embed"
	"fmt"
	"io"
	"text/template"

	"github.com/narugn/narugn/grid"
)

// MaxCells is the size of the largest grid. Its ports and networks fit their ranges.
const MaxCells = 1024

// The ports on the host of the first cell. Each later cell's are one higher.
const (
	firstDatabasePort = 15000
	firstGridPort     = 17000
	firstWebPort      = 19000
)

//go:embed compose.yml.tmpl
var source string

var file = template.Must(template.New("compose").Parse(source))

// Cell is one cell's part of the file.
type Cell struct {
	grid.Coord
	// Service and Database name the cell's containers. Database also names the network between them.
	Service, Database string
	// The ports published on the host.
	DatabasePort, GridPort, WebPort int
	// Links are the networks that it shares with its neighbours, one each.
	Links []string
	// Joins is the service through which it joins the grid, and empty for the first cell.
	Joins string
}

// Network is a network of two containers.
type Network struct {
	Name string
	// Subnet is the end of its address range, after the first two numbers.
	// Docker's own ranges are so wide that it runs out after some thirty networks.
	Subnet string
	// Internal networks have no route to the outside.
	Internal bool
}

// Layout is all that differs from one size of grid to another.
type Layout struct {
	Width, Height int32
	Cells         []Cell // by x and then y
	Networks      []Network
}

// Plan lays out the cells (1,1) to (width,height).
func Plan(width, height int32) (Layout, error) {
	if width < 1 || height < 1 || int64(width)*int64(height) > MaxCells {
		return Layout{}, fmt.Errorf("a Compose grid has 1 to %d cells, and %dx%d does not", MaxCells, width, height)
	}
	layout := Layout{Width: width, Height: height}
	area := grid.Area{Min: grid.Coord{X: 1, Y: 1}, Max: grid.Coord{X: width, Y: height}}
	for x := range width {
		for y := range height {
			layout.add(grid.Coord{X: x + 1, Y: y + 1}, area)
		}
	}
	return layout, nil
}

func (l *Layout) add(at grid.Coord, area grid.Area) {
	cell := Cell{
		Coord:        at,
		Service:      name("cell", at),
		Database:     name("db", at),
		DatabasePort: firstDatabasePort + len(l.Cells),
		GridPort:     firstGridPort + len(l.Cells),
		WebPort:      firstWebPort + len(l.Cells),
	}
	l.addNetwork(cell.Database, false)
	for _, direction := range grid.Directions {
		neighbour := at.Step(direction)
		if !area.Contains(neighbour) {
			continue
		}
		cell.Links = append(cell.Links, Link(at, neighbour))
		if neighbour.Compare(at) > 0 {
			l.addNetwork(Link(at, neighbour), true)
		} else {
			cell.Joins = name("cell", neighbour)
		}
	}
	l.Cells = append(l.Cells, cell)
}

func (l *Layout) addNetwork(name string, internal bool) {
	first := len(l.Networks) * 16
	l.Networks = append(l.Networks, Network{name, fmt.Sprintf("%d.%d/28", first/256, first%256), internal})
}

// Write prints the Compose file.
func (l Layout) Write(out io.Writer) error { return file.Execute(out, l) }

// Link names the network between two neighbours.
func Link(a, b grid.Coord) string {
	if a.Compare(b) > 0 {
		a, b = b, a
	}
	return name(name("link", a), b)
}

func name(prefix string, at grid.Coord) string { return fmt.Sprintf("%s-%d-%d", prefix, at.X, at.Y) }
