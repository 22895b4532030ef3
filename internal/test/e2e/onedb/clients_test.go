package onedb_test

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestPythonClients(t *testing.T) {
	// Debian installs its packages for this interpreter, which need not be the first on the path.
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "testdata/clients.py", home(t).GridURL())
	assert.Equal(t, `SQLAlchemy: 12 False [Decimal('198.00'), Decimal('189.00')] ['id', 'customer_id', 'total', 'day', 'feeling'] ['sad', 'fine', 'glad']
pandas: 1584.0 (12, 5) {'sad': 4, 'fine': 4, 'glad': 4}
psycopg 3: [(<Mood.glad: 3>, [<Mood.glad: 3>], pair(n=9, feeling=<Mood.glad: 3>))] 4
psycopg 3: [(<Mood.glad: 3>, [<Mood.glad: 3>], pair(n=9, feeling=<Mood.glad: 3>))] 4
asyncpg: 12 132.00 ['sad', 'fine', 'glad'] {(8, 'fine')} [77, 84, 88]
`, testgrid.Run(t, cmd).OK(t))
}

// TestWhatDashboardsSend compares the port with the login cell's database for the catalogs, and with known answers for the rest.
func TestWhatDashboardsSend(t *testing.T) {
	text, err := os.ReadFile("testdata/dashboards.sql")
	require.NoError(t, err)
	grid, direct := port(t, "SET TimeZone = UTC").Conn.PgConn(), home(t).Connect(t).PgConn()
	for sql := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		if _, want, known := strings.Cut(sql, "\n-- gives "); known {
			assert.Equal(t, want, cmp.Or(strings.Join(mustAsk(t, grid, sql).Rows, " "), "nothing"), sql)
		} else {
			want := mustAsk(t, direct, sql)
			require.NotEmpty(t, want.Rows, sql)
			assert.Equal(t, want, mustAsk(t, grid, sql), sql)
		}
	}
}

func TestManual(t *testing.T) {
	testgrid.Doc{Path: "docs/one-database.md"}.Run(t)
}
