// Package upgrade tests what operators do to a living grid: upgrades, restores and secret rotation.
package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

// buildWith builds narugn as if a file of the checkout had the given content.
func buildWith(t *testing.T, path, content string) string {
	t.Helper()
	dir, root := t.TempDir(), testgrid.Root(t)
	source, overlay, binary := filepath.Join(dir, "source"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "narugn")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{filepath.Join(root, path): source}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(source, []byte(content), 0o600))
	require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
	testgrid.GoBuild(t, root, binary, "-overlay", overlay, "./cmd/narugn")
	return binary
}

func TestUpgradeCellByCellUnderLoad(t *testing.T) {
	t.Parallel()
	// The migration locks tables that a running cell uses, as a real one would.
	next := buildWith(t, "migrations/9999_next.up.sql", `
		ALTER TABLE narugn.member ADD COLUMN since timestamptz NOT NULL DEFAULT now();
		ALTER TABLE narugn.job ADD COLUMN priority integer NOT NULL DEFAULT 0;
		ALTER TABLE narugn.cell ADD COLUMN note text`)
	g := testgrid.New(t, 3, 2)
	a, z := g.Cell(1, 1), g.Cell(3, 2)
	workload.Install(t, a.Database)
	callers := workload.Call(t, len(g.Cells), a.Database, z.Database)
	job := workload.StartJob(t, a.Database)

	for i, cell := range g.Cells {
		cell.Stop(t)
		cell.Binary = next
		cell.Start(t)
		callers.WaitProgress(t)
		if i == len(g.Cells)/2 {
			// Logic loads on a grid that is half way, and the job goes on with it.
			z.Exec(t, `SELECT execute_sync('logic', $1::text)`, workload.Logic("second"))
			job.Retry(t, z.Database)
		}
	}
	job.Finish(t, z.Database)
	require.Zero(t, callers.Check(t), "a clean stop left writes in doubt")
	require.Equal(t, []string{"9999|6"}, a.Rows(t,
		`SELECT version, count(*) FROM query('SELECT version FROM narugn.schema_migrations') AS (c cds, version bigint) GROUP BY 1`))

	z.Stop(t)
	z.Binary = testgrid.Binary(t)
	z.Start(t)
	require.Equal(t, 1, z.Wait(t))
	require.Contains(t, z.Log(t), "from a newer Narugn")
}

func TestAnotherProtocolVersionIsRefused(t *testing.T) {
	t.Parallel()
	const file = "grid/node.go"
	source, err := os.ReadFile(filepath.Join(testgrid.Root(t), file))
	require.NoError(t, err)
	other := buildWith(t, file, regexp.MustCompile(`const Protocol = \d+`).ReplaceAllString(string(source), "$0 + 1"))
	g := testgrid.New(t, 2, 1)
	a, b := g.Cell(1, 1), g.Cell(2, 1)

	b.Stop(t)
	b.Binary = other
	b.Start(t)
	for _, cell := range g.Cells {
		cell.WaitRows(t, fmt.Sprintf(`SELECT state FROM cells WHERE problem ~ 'protocol version (%d .*%d|%[2]d .*%[1]d)'`,
			grid.Protocol, grid.Protocol+1), "down")
		waitLog(t, cell.Process, "protocol version")
	}
	require.ErrorContains(t, a.Try(t, `SELECT execute_sync('ping')`), "(2,1)")

	a.Stop(t)
	a.Binary = other
	g.Heal(t)
}

func TestRotateTheSecretUnderLoad(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	a, b := g.Cell(1, 1), g.Cell(2, 1)
	workload.Install(t, a.Database)
	callers := workload.Call(t, len(g.Cells), a.Database)
	contents, err := os.ReadFile(g.SecretFile)
	require.NoError(t, err)
	old, fresh := string(contents), testgrid.Narugn(t, "keygen").OK(t)
	b.SecretFile = testgrid.SecretFile(t)
	give := func(cell *testgrid.Cell, secrets string) {
		require.NoError(t, os.WriteFile(cell.SecretFile, []byte(secrets), 0o600))
	}
	give(b, old)

	// One cell never restarts. The other does at each step, so that the link is made anew.
	for _, secrets := range []string{old + fresh, fresh + old, fresh} {
		for _, cell := range g.Cells {
			give(cell, secrets)
			b.Restart(t)
			callers.WaitProgress(t)
		}
	}
	callers.Check(t)

	give(b, old)
	b.Restart(t)
	a.WaitRows(t, `SELECT state FROM cells WHERE problem ~ 'secret'`, "down")
}

// waitLog waits until a process has printed some text.
func waitLog(t *testing.T, process *testgrid.Process, text string) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		if !strings.Contains(process.Log(t), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}
