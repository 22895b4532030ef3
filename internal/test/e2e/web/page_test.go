package web_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// The cell at (3,1) has a PostgreSQL server of its own.
var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, 3, 2, testgrid.OwnServer(3, 1), testgrid.Flags("--slots", "1"))
	g.Cell(1, 1).Exec(t, `SELECT execute_sync('logic', $1)`, `
		CREATE FUNCTION task_gate(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql SET lock_timeout = 0
		AS 'SELECT pg_advisory_xact_lock_shared(7)::text WHERE lo > 3'`)
	return g
})

func TestThePageFollowsARealGrid(t *testing.T) {
	g := shared(t)
	home := g.Cell(1, 1)
	opened := open(t, home.HTTPAddr)
	step := func(name string, run func(*testing.T, page)) {
		t.Run(name, func(t *testing.T) {
			p := opened.in(t)
			p.waitText("#summary", "All 6 cells are up")
			p.waitStrokes(".links.up", 7)
			run(t, p)
		})
	}

	step("figures", func(t *testing.T, p page) {
		p.waitCount("#background polygon", 2)
		p.waitText("#source", "as seen from (1,1) narugn_cell_1_1")
		p.waitText(tile("2,2"), "narugn_cell_2_2", "up", "Logic 1", "os=")
		g.Cell(2, 2).Exec(t, `SELECT set_tag('region', 'eu')`)
		assert.Error(t, home.Try(t, `SELECT * FROM query_json('SELECT 1/0', '2,2')`))
		p.click(tile("2,2"))
		p.waitText("#detail", "Cell (2,2) narugn_cell_2_2", "region=eu", "1 failed", "open of 16", "version 1",
			"(1,2) narugn_cell_1_2, (2,1) narugn_cell_2_1, (3,2) narugn_cell_3_2")
	})

	step("keyboard", func(t *testing.T, p page) {
		focused := func() string { return evaluate[string](p, `document.activeElement.ariaLabel.slice(0, 5)`) }
		p.click(tile("1,1"))
		p.do(chromedp.Focus(chromedp.CSS("#zoom-in")))
		p.press(kb.Tab)
		assert.Equal(t, "(1,1)", focused())
		p.press(kb.ArrowRight + kb.ArrowRight + kb.ArrowRight + kb.ArrowUp)
		assert.Equal(t, "(3,2)", focused())
		p.waitText("#detail", "Cell (3,2)")

		home.Exec(t, `SELECT set_tag('find', 'me')`)
		p.waitText(tile("1,1"), "find=me")
		assert.Equal(t, "(3,2)", focused(), "a refresh keeps the focus")
		p.press("/" + kb.Backspace + "find=me") // chromedp types a key even if the page has taken it
		p.waitCount(".cell.dim", 5)
		p.press(kb.Enter)
		assert.Equal(t, "(1,1)", focused())
		p.press(kb.Escape)
		p.waitCount(".cell.dim", 0)
	})

	step("themes", func(t *testing.T, p page) {
		const background = `getComputedStyle(document.body).backgroundColor`
		p.prefer("dark")
		dark := evaluate[string](p, background)
		p.prefer("light")
		assert.NotEqual(t, dark, evaluate[string](p, background))
		p.click("#theme")
		assert.Equal(t, dark, evaluate[string](p, background))
		evaluate[bool](p, `delete document.documentElement.dataset.theme`)
	})

	step("text", func(t *testing.T, p page) {
		const markup = `<img/src=x/onerror=alert(1)></script>&amp;"'`
		g.Cell(1, 2).Exec(t, `SELECT set_tag('note', $1)`, markup)
		p.click(tile("1,2"))
		p.waitText("#detail", "note="+markup)
		p.waitCount("main img", 0)
		assert.Empty(t, evaluate[[]string](p, `performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(location.origin))`))
	})

	step("rollout", func(t *testing.T, p page) {
		dir := t.TempDir()
		const migration = `CREATE TABLE shop AS SELECT pg_advisory_xact_lock(8)::text, 1 / (6 - (here()).x * (here()).y) AS n`
		require.NoError(t, os.WriteFile(filepath.Join(dir, "20240101_shop.sql"), []byte(migration), 0o600))
		holder := g.Cell(2, 2).Caller(t, `SELECT pg_advisory_lock(8)`)
		rollout := home.Command(t, "migrate", "up", dir, "--keep-going")
		require.NoError(t, rollout.Start())
		p.waitText("#migrations", "up to version 20240101", "running, 4 of 6 cells", "20240101_shop.sql:1: division by zero", "(3,2) narugn_cell_3_2")
		p.waitText(tile("1,2"), "20240101")
		p.waitText(tile("2,2"), "migrating")
		p.shoot()
		holder.Close()
		require.Error(t, rollout.Wait())
		p.waitText("#migrations", "failed, 5 of 6 cells")
		p.click(tile("2,2"))
		p.waitText("#detail", "version 20240101")
		p.click(`[data-measure="calls"]`)
	})

	step("job", func(t *testing.T, p page) {
		gate := g.Cell(2, 1).Connect(t)
		testgrid.Rows(t, gate, `SELECT pg_advisory_lock(7)`)
		g.Cell(3, 2).Exec(t, `SELECT job_submit('gate', 1, 4, 1, target => '2,1')`)
		p.waitText("#jobs", "gate", "from (3,2) narugn_cell_3_2", "running, 3 of 4 segments", "(2,1) narugn_cell_2_1")
		p.waitText(tile("2,1"), "gate")
		p.waitCount(".cell.working", 1)
		p.shoot()
		p.click("[data-job]")
		p.waitCount(".cell.dim", 5)
		p.press(kb.Escape)

		testgrid.Rows(t, gate, `SELECT pg_advisory_unlock(7)`)
		p.waitText("#jobs", "done, 4 of 4 segments")
		p.waitCount(".cell.working", 0)
		home.WaitRows(t, `SELECT c, segments FROM cell_stats() WHERE segments > 0`, "(2,1)|4")
	})

	step("killed", func(t *testing.T, p page) {
		defer g.Heal(t)
		g.Cell(2, 1).Kill(t)
		p.waitText(tile("2,1"), "down")
		p.waitText("#trouble", "(2,1) narugn_cell_2_1", "its process does not answer")
		p.waitStrokes(".links.cut", 3)

		p.click("#ping")
		p.waitText("#trace", "5 of 6 cells", "(2,1)")
		p.click(tile("3,1"))
		p.waitText("#detail", "s by (1,1) narugn_cell_1_1 → (1,2) narugn_cell_1_2 → (2,2) narugn_cell_2_2 → (3,2) narugn_cell_3_2 → (3,1) narugn_cell_3_1")
		p.waitStrokes("#paths .wave", 2*4) // a line and an arrowhead a step
		p.shoot()

		g.Cell(2, 1).Start(t)
		p.waitCount(tile("2,1")+".up", 1)
		p.waitStrokes(".links.cut", 0)
		p.click(`[data-measure="calls"]`)
	})

	step("own process killed", func(t *testing.T, p page) {
		defer g.Heal(t)
		home.Kill(t)
		p.waitText("#summary", "Not connected")
		p.waitText("#notice", "The picture is from then")
		home.Start(t)
		p.waitText("#summary", "All 6 cells are up")
		p.waitCount("#notice[hidden]", 1)
	})
}
