// Package migrations_test migrates fleets and compares their schemas, as a user does.
package migrations_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// fleet is a server with PostgreSQL's own max_connections, whose tenants belong to a role that is no superuser, and are served by one process.
type fleet struct {
	*testgrid.Server
	process *testgrid.Process
	tenants []*testgrid.Database
}

func newFleet(t *testing.T, names []string, flags ...string) *fleet {
	f := &fleet{Server: testgrid.NewServer(t, map[string]string{"max_connections": "100"}), process: testgrid.NewProcess(t, testgrid.SecretFile(t))}
	f.Manage(t)
	for _, name := range names {
		f.tenants = append(f.tenants, f.CreateOwned(t, name))
	}
	f.adopt(t, "*").OK(t)
	f.process.Env, f.process.Flags = []string{"NARUGN_PG=" + f.tenant(t, "postgres").URL}, flags
	f.process.Start(t)
	f.awaitUp(t)
	return f
}

func (f *fleet) awaitUp(t *testing.T) {
	t.Helper()
	f.tenants[0].WaitRows(t, `SELECT count(*) FROM narugn.cells WHERE state = 'up'`, strconv.Itoa(len(f.tenants)))
}

func (f *fleet) tenant(t *testing.T, name string) *testgrid.Database {
	return f.Database(name).As(t, "app", "app")
}

func (f *fleet) adopt(t *testing.T, match string, flags ...string) testgrid.Result {
	t.Helper()
	return testgrid.Narugn(t, append([]string{"adopt", "--pg", f.tenant(t, "postgres").URL, "--match", match, "--area", "1,1..5,5"}, flags...)...)
}

// migrate runs "narugn migrate" on the first tenant.
func (f *fleet) migrate(t *testing.T, args ...string) testgrid.Result {
	t.Helper()
	return f.tenants[0].Narugn(t, append([]string{"migrate"}, args...)...)
}

// versions returns each cell's database, version and state, as "migrate status" gives them.
func versions(t *testing.T, on *testgrid.Database, args ...string) string {
	t.Helper()
	var cells []string
	for _, c := range decode[[]map[string]any](t, on.Narugn(t, append([]string{"migrate", "status", "--format", "json"}, args...)...)) {
		version, _ := c["version"].(string)
		cells = append(cells, strings.TrimPrefix(c["db"].(string), "narugn_cell_")+" "+version+" "+c["state"].(string))
	}
	return strings.Join(cells, ", ")
}

// folderOf writes files, given as names and texts in turn, to a new folder.
func folderOf(t *testing.T, files ...string) string {
	dir := t.TempDir()
	write(t, dir, files...)
	return dir
}

func write(t *testing.T, dir string, files ...string) {
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
}

// requireStatus requires an exit status, and some texts in the output.
func requireStatus(t *testing.T, status int, result testgrid.Result, says ...string) {
	t.Helper()
	require.Equal(t, status, result.Status, "%s%s", result.Stdout, result.Stderr)
	for _, text := range says {
		assert.Contains(t, strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), text)
	}
}

// background is a command that is running.
type background struct {
	*exec.Cmd
	output bytes.Buffer
}

func start(t *testing.T, on *testgrid.Database, args ...string) *background {
	b := &background{Cmd: on.Command(t, args...)}
	b.Stdout, b.Stderr = &b.output, &b.output
	require.NoError(t, b.Start())
	return b
}

func (b *background) result() testgrid.Result {
	_ = b.Wait() // The status tells.
	return testgrid.Result{Stdout: b.output.String(), Status: b.ProcessState.ExitCode()}
}

var restrictLines = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)

func schemaOf(t *testing.T, db *testgrid.Database) string {
	t.Helper()
	return restrictLines.ReplaceAllString(testgrid.Run(t, db.Tool(t, "pg_dump", "--schema-only", "--schema", "public")).OK(t), "")
}

const invalidIndexes = `SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid`

// gateSQL makes a function that returns once the sequence gate has reached a number. An index can use it.
const gateSQL = `CREATE SEQUENCE gate;
CREATE FUNCTION gate(n bigint) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    WHILE coalesce(pg_sequence_last_value('public.gate'), 0) < n LOOP PERFORM pg_sleep(0.01); END LOOP;
    RETURN 1;
END $$;
`

// awaitGate waits until a migration stands at a gate, in a statement that has some text.
func awaitGate(t *testing.T, db *testgrid.Database, text string) {
	t.Helper()
	db.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'narugn migrate by %'
		AND wait_event = 'PgSleep' AND query LIKE '%`+text+`%'`, "1")
}

func decode[T any](t *testing.T, result testgrid.Result) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &value), result.Stderr)
	return value
}

func TestTheManualPage(t *testing.T) {
	t.Parallel()
	testgrid.Doc{Path: "docs/migrations.md"}.Run(t)
}
