// Package memory_test checks the memory budget of a process, and that a reader who stops holds nobody up.
package memory_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// budgetMB is the manual's.
const budgetMB = 256

// inBothLayouts runs a test on a grid in one process, and on a smaller one with a process for each cell.
func inBothLayouts(t *testing.T, side int32, test func(*testing.T, *testgrid.Grid), options ...testgrid.Option) {
	t.Run("packed", func(t *testing.T) { test(t, testgrid.New(t, side, side, append(options, testgrid.Packed())...)) })
	t.Run("separate", func(t *testing.T) { test(t, testgrid.New(t, 2, 2, options...)) })
}

// step runs part of a test, and checks the most memory that any process of the grid has had meanwhile.
func step(t *testing.T, g *testgrid.Grid, name string, run func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		for _, cell := range g.Cells {
			require.NoError(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", cell.PID()), []byte("5"), 0), "reset the peak")
		}
		run(t)
		most := 0
		for _, cell := range g.Cells {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cell.PID()))
			require.NoError(t, err)
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			var kB int
			_, err = fmt.Sscan(peak, &kB)
			require.NoError(t, err)
			most = max(most, kB*1024/1e6)
		}
		t.Logf("the peak is %d MB", most)
		assert.Less(t, most, budgetMB)
	})
}
