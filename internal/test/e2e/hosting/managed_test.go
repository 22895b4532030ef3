package hosting

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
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

// Neon's direct endpoint gives each client a backend of its own. But it makes up the
// pid that it reports, and passes on only a few of the parameters of a session's start. Its server takes no SCRAM verifier.
func TestNeon(t *testing.T) {
	t.Parallel()
	db := testgrid.NewManagedServer(t).CreateOwned(t, "shop")
	db.Exec(t, `ALTER DATABASE shop SET extra_float_digits = -5`)
	serveAndCall(t, behind(t, db, quirks{
		startup: func(parameters map[string]string) {
			maps.DeleteFunc(parameters, func(name, _ string) bool {
				return !slices.Contains([]string{"user", "database", "application_name", "options"}, name)
			})
		},
		toServer: func(_ byte, body []byte) {
			copy(body, bytes.ReplaceAll(body, []byte("PASSWORD 'SCRAM"), []byte("VERIFIER 'SCRAM")))
		},
		toClient: func(kind byte, body []byte) {
			if kind == 'E' && bytes.Contains(body, []byte("verifier")) {
				copy(body, bytes.ReplaceAll(body, []byte("C42601"), []byte("CXX000")))
			}
			if kind == 'K' {
				body[0] ^= 0x40
			}
		},
	}))
	assert.Equal(t, []string{`{"x": "0.1234567890123"}`},
		db.Caller(t, `SET extra_float_digits = 1`).Rows(`SELECT data FROM narugn.query_json('SELECT 0.1234567890123::float8::text AS x')`))
	require.ErrorContains(t, db.Try(t, `SELECT narugn.query_json($$SELECT output FROM narugn.execute_sync('ping')$$)`), "inside another call")
}

// On Windows, client_connection_check_interval can only be 0. The stand-in turns
// any other value into one that every server refuses, with the same SQLSTATE.
func TestWindows(t *testing.T) {
	t.Parallel()
	value := regexp.MustCompile(`client_connection_check_interval\W+([1-9])`)
	spoil := func(_ byte, text []byte) {
		for _, at := range value.FindAllSubmatchIndex(text, -1) {
			text[at[2]] = '-'
			text[at[2]+1] = '1'
		}
	}
	windows := quirks{toServer: spoil, startup: func(parameters map[string]string) {
		for name, text := range parameters {
			pair := []byte(name + "=" + text)
			spoil(0, pair)
			parameters[name] = string(pair[len(name)+1:])
		}
	}}
	server := testgrid.NewManagedServer(t)
	process := serveAndCall(t, behind(t, server.CreateOwned(t, "shop"), windows))
	port := testgrid.Connect(t, "postgres://analyst:analyst@"+process.SQLAddr+"/shop")
	assert.Equal(t, []string{"7"}, testgrid.Rows(t, port, `TABLE note`))

	dir := testgrid.Dir(t)
	testgrid.Narugn(t, "up", "--grid", "1x1", "--dir", dir, "--pg", behind(t, testgrid.NewServer(t, nil).Database("postgres"), windows).URL).OK(t)
	testgrid.Narugn(t, "run", "ping", "--dir", dir).OK(t)
}
