package hosting

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// serveAndCall makes a cell of a database, as the process reaches it, and has its owner and a narugn_user each make a call.
func serveAndCall(t *testing.T, db *testgrid.Database) *testgrid.Process {
	db.Narugn(t, "adopt", "--pg", db.URL, "--match", db.Name, "--area", "1,1").OK(t)
	process := testgrid.NewProcess(t, testgrid.SecretFile(t), db)
	process.Start(t)
	db.WaitRows(t, `SELECT state FROM narugn.cells`, "up")
	db.Exec(t, `CREATE ROLE analyst LOGIN PASSWORD 'analyst' IN ROLE narugn_user;
		SELECT narugn.exec('CREATE TABLE note AS SELECT 7 AS n; GRANT SELECT ON note TO narugn_user')`)
	require.Equal(t, []string{`{"n": 7}`}, db.As(t, "analyst", "analyst").Rows(t, `SELECT data FROM narugn.query_json('TABLE note')`))
	return process
}

// Before supautils 3.2.3, the server crashes when a role is given as a keyword and not by name.
func TestSupabase(t *testing.T) {
	t.Parallel()
	byKeyword := regexp.MustCompile(`(?i)\b((GRANT|REVOKE)\s[^;]*\s(TO|FROM)|ALTER\s+ROLE)\s+(CURRENT_USER|CURRENT_ROLE|SESSION_USER)`)
	db := behind(t, testgrid.NewManagedServer(t).CreateOwned(t, "shop"), quirks{toServer: func(_ byte, body []byte) {
		assert.Empty(t, string(byKeyword.Find(body)))
	}})
	serveAndCall(t, db)
	db.Exec(t, `SELECT narugn.exec('DROP TABLE note')`)
	db.Narugn(t, "uninstall").OK(t)
}

// Cloud SQL's policy may ask for a length and for four kinds of character, and forbid the role's name and its earlier passwords.
func TestCloudSQL(t *testing.T) {
	t.Parallel()
	db := testgrid.NewManagedServer(t).CreateOwned(t, "shop")
	serveAndCall(t, db)
	used := map[string]bool{}
	for range 5 {
		password := db.Rows(t, `SELECT password FROM narugn._prepare_login(true)`)[0]
		for _, rule := range []string{`.{64}`, `[a-z]`, `[A-Z]`, `\d`, `[^a-zA-Z\d]`} {
			assert.Regexp(t, rule, password)
		}
		assert.NotContains(t, password, "narugn_login")
		assert.False(t, used[password])
		used[password] = true
	}
}
