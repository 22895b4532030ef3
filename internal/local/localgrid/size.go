package localgrid

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/narugn/narugn/grid"
)

// One machine's limits: each cell takes some 8 MB of disk and a few backends,
// and each process its own memory.
const (
	maxCells     = 1024
	maxProcesses = 256
)

// Size is a grid's width and height. A *Size is a command-line flag value.
type Size struct{ Width, Height int32 }

var sizeText = regexp.MustCompile(`^(\d{1,9}) *[xX×] *(\d{1,9})$`)

// Set reads a size such as 3x3.
func (s *Size) Set(text string) error {
	match := sizeText.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return fmt.Errorf("a grid's size is WIDTHxHEIGHT, such as 3x3")
	}
	// Nine digits always fit.
	width, _ := strconv.ParseInt(match[1], 10, 32)
	height, _ := strconv.ParseInt(match[2], 10, 32)
	size := Size{int32(width), int32(height)}
	if err := size.check(); err != nil {
		return err
	}
	*s = size
	return nil
}

// String prints the size as Set reads it.
func (s Size) String() string { return fmt.Sprintf("%dx%d", s.Width, s.Height) }

// Type names the flag's value in help.
func (Size) Type() string { return "WxH" }

func (s Size) check() error {
	switch {
	case s.Width < 1 || s.Height < 1:
		return fmt.Errorf("a %v grid has no cells: width and height are at least 1, as in 3x3", s)
	case int64(s.Width)*int64(s.Height) > maxCells:
		return fmt.Errorf("a local grid has at most %d cells, as in 32x32", maxCells)
	default:
		return nil
	}
}

func (s Size) area() grid.Area {
	return grid.Area{Min: grid.Coord{X: 1, Y: 1}, Max: grid.Coord{X: s.Width, Y: s.Height}}
}

// cells lists the grid's places by x, then y.
func (s Size) cells() []grid.Coord {
	var cells []grid.Coord
	for x := range s.Width {
		for y := range s.Height {
			cells = append(cells, grid.Coord{X: x + 1, Y: y + 1})
		}
	}
	return cells
}

func databaseName(at grid.Coord) string { return fmt.Sprintf("narugn_cell_%d_%d", at.X, at.Y) }
