package migrations_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// The middle tenant is stopped at each step of a migration, with the first done and the last not begun.
func TestARolloutEndsUnaidedWhateverIsKilled(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b", "c"}, "--dead-after", "2s")
	dir := folderOf(t, "1_start.sql", gateSQL+"CREATE TABLE runs (n int); CREATE TABLE rows (n int); INSERT INTO rows VALUES (1);")
	f.migrate(t, "up", dir).OK(t)
	a, b, c := f.tenants[0], f.tenants[1], f.tenants[2]
	a.Exec(t, `SELECT setval('gate', 1000)`)
	c.Exec(t, `SELECT setval('gate', 1000)`)

	var want []string
	version := 1
	for _, victim := range []string{"caller", "process", "database"} {
		version++
		n := 10 * version
		// The second index has no name, so a repeat would not fail but make another.
		write(t, dir, fmt.Sprintf("%d_steps.sql", version), fmt.Sprintf(`SET search_path = '';
			INSERT INTO public.runs VALUES (%[1]d * public.gate(%[1]d));
			CREATE INDEX CONCURRENTLY named_%[1]d ON public.rows (public.gate(n + %[1]d));
			CREATE INDEX CONCURRENTLY ON public.rows (public.gate(n + %[1]d + 1));
			INSERT INTO public.runs SELECT (%[1]d + 3) * public.gate(%[1]d + 3) WHERE current_setting('search_path') = '""';`, n))
		want = append(want, fmt.Sprint(n), fmt.Sprint(n+3))
		rollout := start(t, a, "migrate", "up", dir, "--parallel", "1")
		for step, text := range []string{"VALUES", "named", "CONCURRENTLY ON", "SELECT ("} {
			awaitGate(t, b, text)
			switch victim {
			case "caller":
				_ = rollout.Process.Kill() // It dies at the first step.
			case "process":
				f.process.Restart(t)
			case "database":
				require.NoError(t, f.Stop(t.Context(), pgserver.Immediate))
				require.NoError(t, f.Start(t.Context()))
			}
			b.Exec(t, `SELECT setval('gate', $1)`, n+step)
			if step == 0 {
				_ = rollout.Process.Kill() // Nobody helps from here on.
				rollout.result()
			}
		}
		for _, db := range f.tenants {
			db.WaitRows(t, `SELECT max(version) FROM narugn_migrations`, fmt.Sprint(version))
			assert.Equal(t, want, db.Rows(t, `SELECT n FROM runs ORDER BY n`), victim)
			assert.Equal(t, []string{fmt.Sprintf("%d|t", 2*(version-1))}, db.Rows(t, `SELECT count(*), bool_and(indisvalid) FROM pg_index WHERE indrelid = 'rows'::regclass`), victim)
		}
		f.awaitUp(t)
	}
	f.migrate(t, "status", dir).OK(t)
	assert.Equal(t, []string{"4|4|app"}, b.Rows(t, `SELECT count(*), count(DISTINCT rollout), min(role) FROM narugn.migration`))
}

func TestCellsThatWereDown(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 2, testgrid.Flags("--dead-after", "2s"))
	first, home, late := g.Cell(1, 1), g.Cell(2, 1), g.Cell(2, 2)
	dir := folderOf(t, "1_a.up.sql", gateSQL, "2_b.up.sql", "CREATE TABLE b ()", "2_b.down.sql", "DROP TABLE b", "3_c.up.sql", "CREATE TABLE c ()", "3_c.down.sql", "DROP TABLE c")
	migrate := func(args ...string) testgrid.Result { return home.Narugn(t, append([]string{"migrate"}, args...)...) }
	kill := func(cell *testgrid.Cell) {
		cell.Kill(t)
		home.WaitState(t, cell, "down")
	}
	const version = `SELECT version FROM public.schema_migrations`
	migrate("up", dir, "--to", "1").OK(t)

	// It has missed a rollout and its partial undoing, and ends where the others are.
	kill(late)
	requireStatus(t, 1, migrate("up", dir, "--canary", "2,2"), "the canary (2,2) narugn_cell_2_2 is down")
	requireStatus(t, 3, migrate("up", dir), "unreachable", "narugn_cell_2_2", "goes on when")
	requireStatus(t, 3, migrate("down", dir, "--to", "2", "--yes"), "it was down")
	g.Heal(t)
	late.WaitRows(t, version, "2")
	awaitStatus(t, home.Database, "2 | ok | 4")
	assert.Equal(t, []string{"up", "up"}, late.Rows(t, `SELECT kind FROM narugn.migration`))
	const states = `SELECT state FROM narugn.changes WHERE kind = 'migration' ORDER BY id`
	home.WaitRows(t, states, "committed", "partial", "partial")

	// No down file runs by itself, and a rollout that has been stopped does not wait for anyone.
	kill(late)
	requireStatus(t, 3, migrate("down", dir, "--to", "1", "--yes"))
	requireStatus(t, 3, migrate("up", dir))
	requireStatus(t, 0, migrate("stop"), "Stopped the rollout to version 3, with 1 of 4 cells left.")
	g.Heal(t)
	home.WaitRows(t, states, "committed", "partial", "partial", "partial", "partial")
	requireStatus(t, 0, migrate("stop"), "No rollout is under way.")
	assert.Equal(t, "1_1 3 ok, 1_2 3 ok, 2_1 3 ok, 2_2 2 ok", versions(t, home.Database))

	// The cell that leads a rollout dies for good. Another takes over, and the migration that was running goes on.
	write(t, dir, "4_d.up.sql", "CREATE TABLE d AS SELECT gate(4)")
	for _, cell := range []*testgrid.Cell{first, home, late} {
		cell.Exec(t, `SELECT setval('gate', 4)`)
	}
	rollout := start(t, home.Database, "migrate", "up", dir, "--canary", "1,2")
	canary := g.Cell(1, 2)
	awaitGate(t, canary.Database, "gate")
	home.WaitRows(t, `SELECT count(*) FROM narugn.rollout WHERE state = 'running'`, "1")
	kill(first)
	canary.Exec(t, `SELECT setval('gate', 4)`)
	requireStatus(t, 3, rollout.result(), "4 | ok | 3")
	home.Narugn(t, "remove", "1,1").OK(t)
	home.WaitRows(t, `SELECT count(*) FROM narugn.rollout WHERE state = 'running'`, "0")
	migrate("status", dir).OK(t)
}

func TestStoppingCancelsWhatRuns(t *testing.T) {
	t.Parallel()
	f := newFleet(t, []string{"a", "b"})
	a := f.tenants[0]
	dir := folderOf(t, "1_a.up.sql", gateSQL+"CREATE TABLE rows AS SELECT 1 AS n", "2_b.up.sql", "CREATE INDEX CONCURRENTLY slow ON rows (gate(n))")
	rollout := start(t, a, "migrate", "up", dir, "--parallel", "1")
	awaitGate(t, a, "slow")
	assert.Equal(t, "a 1 running, b none pending", versions(t, a, dir))
	requireStatus(t, 0, f.migrate(t, "stop"), "2 of 2 cells left")
	assert.Empty(t, a.Rows(t, invalidIndexes))
	requireStatus(t, 3, rollout.result(), "the rollout was stopped")
	assert.Equal(t, "a 1 pending, b none pending", versions(t, a, dir))

	// A second caller of the same command takes over, and both hear of the end.
	write(t, dir, "1_a.down.sql", "")
	rollout = start(t, a, "migrate", "up", dir, "--parallel", "1")
	awaitGate(t, a, "slow")
	again := start(t, a, "migrate", "up", dir, "--parallel", "1")
	a.WaitRows(t, `SELECT count(*) FROM narugn.rollout WHERE state = 'replaced'`, "1")
	a.Exec(t, `SELECT setval('gate', 1)`)
	awaitGate(t, f.tenants[1], "slow")
	f.tenants[1].Exec(t, `SELECT setval('gate', 1)`)
	requireStatus(t, 0, rollout.result(), "2 | ok | 2")
	requireStatus(t, 0, again.result(), "2 | ok | 2")
}
