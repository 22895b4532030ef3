package gridport_test

import (
	"encoding/csv"
	"net/url"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func psql(t *testing.T, address, script string) string {
	t.Helper()
	cmd := testgrid.Tool(t, address, "psql", "-XAtq", "-v", "ON_ERROR_STOP=1")
	cmd.Stdin = strings.NewReader(script)
	return testgrid.Run(t, cmd).OK(t)
}

func TestPsqlReadsTheGrid(t *testing.T) {
	const query = "SELECT id FROM orders WHERE total > 100;\n"
	assert.ElementsMatch(t, onEach("2", "3"), strings.Fields(psql(t, readerURL(t), query)))
	assert.ElementsMatch(t, onEach("2", "3"), strings.Fields(psql(t, readerURL(t), "\\set FETCH_COUNT 3\n"+query)))

	file := filepath.Join(t.TempDir(), "fleet.csv")
	psql(t, readerURL(t), `\copy (SELECT _cell AS c, id, note FROM orders) TO '`+file+`' CSV HEADER`)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, []string{"c", "id", "note"}, records[0])
	assert.Len(t, records, 1+3*len(cells))
	assert.Contains(t, records, []string{"(2,1)", "2", "é"})
}

func TestPsqlDescribesAsOnTheDatabase(t *testing.T) {
	script := strings.Join([]string{
		`\d`, `\d orders`, `\d+ constant`, `\dt`, `\di`, `\dn+`, `\du`, `\l`, `\dx`, `\dp`, `\dT+ public.*`, `\df+ shout`,
		`\sf shout`, `\sv constant`, `\do public.*`, `\encoding`, `SELECT 1 AS n \gdesc`,
	}, "\n")
	assert.Equal(t, psql(t, home(t).URL, script), psql(t, home(t).GridURL(), script))
}

func TestPgbench(t *testing.T) {
	for _, mode := range []string{"simple", "extended", "prepared"} {
		out := testgrid.Run(t, testgrid.Tool(t, readerURL(t), "pgbench", "-n", "-M", mode, "-c", "8", "-t", "5", "-f", "testdata/pgbench.sql")).OK(t)
		assert.Contains(t, out, "processed: 40/40", mode)
	}
}

func TestPsycopg2(t *testing.T) {
	// Debian installs its packages for this interpreter, which need not be the first on the path.
	cmd := osexec.CommandContext(t.Context(), "/usr/bin/python3", "testdata/client.py")
	cmd.Env = append(os.Environ(), "GRID_URL="+readerURL(t))
	assert.Equal(t, `[('(1,1)', 2, Decimal('150.25'), 'glad'), ('(1,2)', 2, Decimal('150.25'), 'glad')] of 4
ReadOnlySqlTransaction
named cursor: 12000 rows
csv: c,n 5
`, testgrid.Run(t, cmd).OK(t))
}

func TestJDBC(t *testing.T) {
	address, err := url.Parse(readerURL(t))
	require.NoError(t, err)
	cmd := osexec.CommandContext(t.Context(), "java", "-cp", "/usr/share/java/postgresql.jar", "testdata/Client.java",
		"jdbc:postgresql://"+address.Host+address.Path, "reader")
	cmd.Env = append(os.Environ(), "PGPASSWORD="+password)
	assert.Equal(t, `8 runs: [(1,1) 2 150.25 glad, (1,2) 2 150.25 glad, (2,1) 2 150.25 glad, (2,2) 2 150.25 glad]
c text, id int4, total numeric, feeling mood
columns: [id, total, note, feeling] key: id
in all: 12 1801.00 glad
in portions: 12000 rows
25006
valid: true
`, testgrid.Run(t, cmd).OK(t))
}

func TestManual(t *testing.T) {
	testgrid.Doc{Path: "docs/grid-port.md"}.Run(t)
}
