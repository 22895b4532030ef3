// Package adoption_test turns existing databases into cells and back, as a user does.
package adoption_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// whoAnswers lists the databases that a call reaches.
const whoAnswers = `SELECT db FROM narugn.query('SELECT current_database()::text') AS (c narugn.cds, db text) ORDER BY db COLLATE "C"`

// fleet is a PostgreSQL server whose databases belong to a role that is not a superuser.
type fleet struct {
	*testgrid.Server
	process *testgrid.Process
}

func newFleet(t *testing.T) *fleet { return newFleetWith(t, nil) }

func newFleetWith(t *testing.T, settings map[string]string) *fleet {
	server := testgrid.NewServer(t, settings)
	server.Manage(t)
	f := &fleet{Server: server, process: testgrid.NewProcess(t, testgrid.SecretFile(t))}
	f.process.Env = []string{"NARUGN_PG=" + f.asOwner(t, "postgres").URL}
	return f
}

func (f *fleet) asOwner(t *testing.T, name string) *testgrid.Database {
	return f.Database(name).As(t, "app", "app")
}

// tenant makes a database with objects of its own, among them a table with the name of Narugn's.
func (f *fleet) tenant(t *testing.T, name string) *testgrid.Database {
	db := f.CreateOwned(t, name)
	db.Exec(t, `
		CREATE TABLE schema_migrations (version bigint PRIMARY KEY, dirty boolean);
		CREATE TABLE orders (id serial PRIMARY KEY, total numeric);
		INSERT INTO orders (total) VALUES (5), (7);
		ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`)
	return db
}

func (f *fleet) adopt(t *testing.T, match, area string, flags ...string) testgrid.Result {
	t.Helper()
	return testgrid.Narugn(t, append([]string{"adopt", "--pg", f.asOwner(t, "postgres").URL, "--match", match, "--area", area, "--format", "csv"}, flags...)...)
}

// pipe runs pg_dump on one database into psql on another, which stops at an error, and returns psql's warnings.
func pipe(t *testing.T, from, to *testgrid.Database, flags ...string) string {
	t.Helper()
	psql := to.Tool(t, "psql", "--quiet", "--set", "ON_ERROR_STOP=on")
	psql.Stdin = strings.NewReader(testgrid.Run(t, from.Tool(t, "pg_dump", append(flags, "--no-comments")...)).OK(t))
	result := testgrid.Run(t, psql)
	result.OK(t)
	return result.Stderr
}

var restrictLines = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)

// dump includes the database's own settings and grants.
func dump(t *testing.T, db *testgrid.Database) string {
	t.Helper()
	return restrictLines.ReplaceAllString(testgrid.Run(t, db.Server.Database(db.Name).Tool(t, "pg_dump", "--create")).OK(t), "")
}

func requireRefusal(t *testing.T, result testgrid.Result, says ...string) {
	t.Helper()
	require.Equal(t, 1, result.Status, "%s%s", result.Stdout, result.Stderr)
	for _, text := range says {
		assert.Contains(t, result.Stderr, text)
	}
}
