package localgrid_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestQuickstart(t *testing.T) {
	t.Parallel()
	dir := testgrid.Dir(t)
	require.NoError(t, os.Symlink(filepath.Join(testgrid.Root(t), "examples"), filepath.Join(dir, "examples")))
	testgrid.Doc{Path: "QUICKSTART.md", Dir: dir}.Run(t)
}

func TestCommandLineManual(t *testing.T) {
	t.Parallel()
	testgrid.Doc{Path: "docs/cli.md"}.Run(t)
}

func TestReadme(t *testing.T) {
	t.Parallel()
	testgrid.Doc{Path: "README.md", Dir: testgrid.Root(t), Env: []string{"NARUGN_DIR=" + filepath.Join(testgrid.Dir(t), "grid")}}.Run(t)
}
