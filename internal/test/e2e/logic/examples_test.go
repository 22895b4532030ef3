package logic_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheManual(t *testing.T) {
	t.Parallel()
	g, dir := testgrid.New(t, 2, 2, testgrid.Packed()), testgrid.Dir(t)
	require.NoError(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(example(t))))
	testgrid.Doc{Path: "docs/logic.md", Dir: dir, On: g.Cell(1, 1).Database}.Run(t)
}

func TestAGliderCrossesTheGrid(t *testing.T) {
	g, a := emptied(t)
	const tiles = "SELECT string_agg(DISTINCT c::text, '') FROM life_squares()"
	g.Cell(1, 1).Narugn(t, "logic", "deploy", example(t, "life")).OK(t)
	start := a.Rows("SELECT x + 8, y + 8 FROM life_squares() ORDER BY 1, 2")
	require.Equal(t, "(1,1)", a.Row(tiles))
	a.Exec("SELECT life_step(16)")
	require.Equal(t, "(1,1)(2,1)", a.Row(tiles))

	a.Exec("SELECT execute_sync('logic', script) FROM logic_history ORDER BY version DESC LIMIT 1")
	a.Exec("SELECT life_step(16)")
	require.Equal(t, "(2,2)", a.Row(tiles))
	require.Equal(t, start, a.Rows("SELECT x, y FROM life_squares() ORDER BY 1, 2"), "a glider moves one square in four generations")
}

// Debian's postgresql-15-pgtap and postgresql-15 put their scripts here.
const shippedScripts = "/usr/share/postgresql/15"

func TestPgTAP(t *testing.T) {
	g, a := emptied(t)
	scripts, err := filepath.Glob(shippedScripts + "/extension/pgtap--?.?.?.sql")
	require.NoError(t, err)
	require.Len(t, scripts, 1)
	text, err := os.ReadFile(scripts[0])
	require.NoError(t, err)

	a.Exec(loadSQL, string(text))
	functions, err := strconv.Atoi(a.Row("SELECT count(*) FROM pg_proc WHERE pronamespace = 'narugn_logic'::regnamespace"))
	require.NoError(t, err)
	require.Greater(t, functions, 1000)
	require.Equal(t, "loaded", a.Row("SELECT change FROM logic_deploy($1)", string(text)+"\n-- again"), "no object differs")

	a.Exec(`SELECT exec($$ SELECT plan(2); CREATE TABLE tap AS SELECT has_table('narugn', 'cell', 'core') || is(1 + 1, 2, ' sums') AS line $$)`)
	require.Equal(t, "ok 1 - coreok 2 -  sums|4", a.Row("SELECT line, count(*) FROM query('TABLE tap') AS (c cds, line text) GROUP BY 1"))
	a.Exec("SELECT exec('DROP TABLE tap')")
	g.Cell(2, 2).WaitRows(t, "SELECT count(*) FROM pg_proc WHERE proname = 'pgtap_version'", "1")
}

// The server is the judge of the splitter: a text with two statements, or half of one, is a syntax error to it.
func TestSplittingTheScriptsOfPostgreSQL(t *testing.T) {
	files, err := filepath.Glob(shippedScripts + "/*.sql")
	require.NoError(t, err)
	extensions, err := filepath.Glob(shippedScripts + "/extension/*.sql")
	require.NoError(t, err)
	conn, statements := shared(t).Cell(1, 1).Connect(t), 0
	for _, file := range append(files, extensions...) {
		if name := filepath.Base(file); strings.Contains(name, "pgtap") || strings.Contains(name, "plproxy") {
			continue
		}
		raw, err := os.ReadFile(file)
		require.NoError(t, err)
		found, err := sqltext.Split(asCreateExtensionReads(string(raw)))
		require.NoError(t, err, file)
		for _, statement := range found {
			if _, err := conn.PgConn().Prepare(t.Context(), "", statement.Text, nil); err != nil {
				require.NotEqual(t, "42601", testgrid.PgError(t, err).Code, "%s:%d: %v", file, statement.Line, err)
			}
		}
		statements += len(found)
	}
	require.Greater(t, statements, 2000)
}

func asCreateExtensionReads(script string) string {
	return strings.NewReplacer("\n\\echo", "\n--", "@extschema@", "public", "@extowner@", "postgres").Replace("\n" + script)[1:]
}
