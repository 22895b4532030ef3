package calls_test

import (
	"testing"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestManual(t *testing.T) {
	g := testgrid.New(t, 2, 2, testgrid.Packed())
	// The last page ends by removing a cell.
	for _, page := range []string{"docs/security.md", "docs/moving.md", "docs/sql.md"} {
		testgrid.Doc{Path: page, On: g.Cell(1, 1).Database}.Run(t)
	}
}
