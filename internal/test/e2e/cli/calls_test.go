package cli_test

import (
	"bufio"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// line is three cells in a row, shared by the tests that leave it healthy.
var line = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 3, 1) })

func requireFailure(t *testing.T, result testgrid.Result, status int, says ...string) {
	t.Helper()
	require.Equal(t, status, result.Status, "stdout: %s\nstderr: %s", result.Stdout, result.Stderr)
	for _, text := range says {
		assert.Contains(t, result.Stderr, text)
	}
}

func TestRun(t *testing.T) {
	a := line(t).Cell(1, 1)
	out := a.Narugn(t, "run", "ping").OK(t)
	assert.Equal(t, 3, strings.Count(out, "| OK\n"), out)

	out = a.Narugn(t, "run", "ping", "--on", "2,1..3,1", "--on", "db!="+line(t).Cell(3, 1).Name, "--format", "csv").OK(t)
	assert.Regexp(t, `^c,z,dt,output\n"\(2,1\)",1,[^,]+,OK\n$`, out)

	requireFailure(t, a.Narugn(t, "run", "pnig"), 1, "pnig", "ping")
	requireFailure(t, a.Narugn(t, "run", "ping", "--on", "9,9"), 1, "(9,9)")
}

func TestQueryPrintsTypedJSON(t *testing.T) {
	out := line(t).Cell(1, 1).Narugn(t, "query", "--on", "3,1", "--format", "json", "-p", "it's, \"x\"", "-p", "-4", `
		SELECT $1::text AS "Odd ""name", $2::int AS n, 2 AS n, 3 AS c, NULL::date AS nothing, 'ab'::char(4) AS padded,
		       B'101' AS bits, ARRAY[1.5, NULL] AS list, '{"a": true}'::jsonb AS doc, ROW(1, 'a') AS pair`).OK(t)
	assert.JSONEq(t, `[{"c": "(3,1)", "Odd \"name": "it's, \"x\"", "n": -4, "n_2": 2, "c_2": 3, "nothing": null,
		"padded": "ab  ", "bits": "101", "list": [1.5, null], "doc": {"a": true}, "pair": "(1,a)"}]`, out)
}

func TestQueryOfATypeThatTheCallingCellLacks(t *testing.T) {
	line(t).Cell(2, 1).Exec(t, `CREATE TYPE mood AS ENUM ('glad')`)
	out := line(t).Cell(1, 1).Narugn(t, "query", "--on", "2,1", "--format", "csv", `SELECT 'glad'::mood`).OK(t)
	assert.Equal(t, "c,mood\n\"(2,1)\",glad\n", out)
}

func TestCSVLoadsBackExactly(t *testing.T) {
	a := line(t).Cell(1, 1)
	a.Exec(t, `
		CREATE TABLE odd (t text, f float8, d date, b bytea);
		INSERT INTO odd VALUES (NULL, 0.1::float8 + 0.2::float8, '2024-03-04', '\x00ff'), ('', 'NaN', NULL, ''),
			(E'a,"b"\r\n\\.\n', 1e-310, 'infinity', NULL), (' =1+1 é', '-0', NULL, NULL);
		CREATE TABLE loaded (c text, LIKE odd)`)
	cmd := a.Command(t, "query", "--on", "1,1", "--format", "csv", "TABLE odd")
	cmd.Env = append(cmd.Env, "PGOPTIONS=-c extra_float_digits=0 -c DateStyle=SQL,DMY -c client_encoding=LATIN1")
	csv := testgrid.Run(t, cmd).OK(t)

	_, err := a.Connect(t).PgConn().CopyFrom(t.Context(), strings.NewReader(csv), `COPY loaded FROM STDIN (FORMAT csv, HEADER)`)
	require.NoError(t, err)
	assert.ElementsMatch(t, a.Rows(t, `SELECT odd::text FROM odd`), a.Rows(t, `SELECT (t, f, d, b)::text FROM loaded`))
}

func TestSQLFromAFileOrStandardInput(t *testing.T) {
	a := line(t).Cell(1, 1)
	const clean = "-- a comment\nSELECT 'é\nb' AS v;\n\n"
	const want = "c,v\n\"(1,1)\",\"é\nb\"\n"
	file := filepath.Join(t.TempDir(), "query.sql")
	for _, sql := range []string{clean, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		require.NoError(t, os.WriteFile(file, []byte(sql), 0o600))
		assert.Equal(t, want, a.Narugn(t, "query", "--on", "1,1", "--format", "CSV", "--file", file).OK(t))

		cmd := a.Command(t, "query", "--on", "1,1", "--format", "csv")
		cmd.Stdin = strings.NewReader(sql)
		assert.Equal(t, want, testgrid.Run(t, cmd).OK(t))
	}

	// Here a CRLF is data, as in a dump.
	const stored = "SELECT 'é\r\nb' AS v"
	require.NoError(t, os.WriteFile(file, []byte(stored+";\n"), 0o600))
	for _, source := range []string{stored, "--file=" + file} {
		assert.Contains(t, a.Narugn(t, "query", "--on", "1,1", "--format", "csv", source).OK(t), "é\r\nb")
	}

	require.NoError(t, os.WriteFile(file, []byte("\xff\xfeS\x00E\x00"), 0o600))
	requireFailure(t, a.Narugn(t, "query", "--file", file), 2, "UTF-8")
	requireFailure(t, a.Narugn(t, "query", "--file", file+".absent"), 1, "query.sql.absent")
}

func TestExecChangesAllOrNone(t *testing.T) {
	a, z := line(t).Cell(1, 1), line(t).Cell(3, 1)
	a.Narugn(t, "exec", `CREATE TABLE item (n int PRIMARY KEY)`).OK(t)
	assert.Equal(t, "c,rows\n\"(3,1)\",1\n",
		a.Narugn(t, "exec", `INSERT INTO item VALUES ($1)`, "-p", "1", "--on", "3,1", "--format", "csv").OK(t))

	failed := a.Narugn(t, "exec", `INSERT INTO item VALUES (1)`)
	requireFailure(t, failed, 1, "(3,1)", "SQLSTATE 23505", "detail: ", "already exists")
	assert.Empty(t, failed.Stdout)
	assert.Empty(t, a.Rows(t, `TABLE item`))

	requireFailure(t, a.Narugn(t, "query", `DELETE FROM item RETURNING n`), 1, "read-only")
	a.Narugn(t, "exec", `VACUUM item`, "--atomic=false", "--parallel", "2").OK(t)
	assert.Equal(t, []string{"1"}, z.Rows(t, `TABLE item`))
}

func TestErrorsCannotDriveTheTerminal(t *testing.T) {
	result := line(t).Cell(1, 1).Narugn(t, "query", `SELECT (chr(27) || '[2J' || narugn.here())::int`)
	requireFailure(t, result, 1, `\x1b[2J`)
	assert.NotContains(t, result.Stderr, "\x1b")
}

func TestCtrlCStopsTheWorkOnEveryCell(t *testing.T) {
	a := line(t).Cell(1, 1)
	const sleepers = `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`
	var stderr bytes.Buffer
	cmd := a.Command(t, "query", `SELECT 1 FROM pg_sleep(600)`)
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	a.WaitRows(t, sleepers, "3")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Contains(t, stderr.String(), "SQLSTATE 57014")
	a.WaitRows(t, sleepers, "0")
}

func TestLongWorkShowsProgressOnATerminal(t *testing.T) {
	terminal, tty, err := pty.Open()
	require.NoError(t, err)
	defer terminal.Close()
	a := line(t).Cell(1, 1)
	blocker := a.Connect(t)
	testgrid.Rows(t, blocker, `SELECT pg_advisory_lock(1)`)

	var stdout bytes.Buffer
	cmd := a.Command(t, "query", "--on", "1,1", "--format", "csv", `SELECT 1 AS n FROM pg_advisory_xact_lock(1)`)
	cmd.Env = append(cmd.Env, "PGOPTIONS=-c lock_timeout=10min")
	cmd.Stdout, cmd.Stderr = &stdout, tty
	require.NoError(t, cmd.Start())
	require.NoError(t, tty.Close())
	shown, err := bufio.NewReader(terminal).ReadString(')')
	require.NoError(t, err)
	assert.Contains(t, shown, "working for")

	require.NoError(t, blocker.Close(t.Context()))
	require.NoError(t, cmd.Wait())
	assert.Equal(t, "c,n\n\"(1,1)\",1\n", stdout.String())
}

func TestStatusAndPartialWithACellDown(t *testing.T) {
	g := line(t)
	a, z := g.Cell(1, 1), g.Cell(3, 1)
	assert.Equal(t, `1  @---o---o
   1   2   3

@ this cell   o up   X down   B behind   - | live links

3 cells on 1 server: 3 up.
Losing one of these would cut the grid: (2,1) narugn_cell_2_1
`, a.Narugn(t, "status").OK(t))
	assert.Contains(t, a.Narugn(t, "status", "--format", "json").OK(t), `"cuts_grid":true`)

	t.Cleanup(func() { g.Heal(t) })
	z.Kill(t)
	a.WaitState(t, z, "down")

	status := a.Narugn(t, "status")
	requireFailure(t, status, 3)
	assert.Contains(t, status.Stdout, "@---o   X")
	assert.Regexp(t, `2 up, 1 down\.\n\(3,1\) narugn_cell_3_1 is down \(on server .+, last seen .+\): \w`, status.Stdout)

	for _, call := range [][]string{{"run", "ping"}, {"query", "SELECT 1"}, {"exec", "SELECT 1"}} {
		whole := a.Narugn(t, call...)
		requireFailure(t, whole, 1, "error: ", "(3,1)", "--partial goes ahead")
		assert.Empty(t, whole.Stdout)

		partial := a.Narugn(t, append(call, "--partial")...)
		requireFailure(t, partial, 3, "warning: ", "(3,1)")
		assert.Contains(t, partial.Stdout, "(2 rows)")
		assert.Equal(t, 1, strings.Count(partial.Stderr, "warning: "), partial.Stderr)

		a.Narugn(t, append(call, "--partial", "--on", "1,1..2,1")...).OK(t)
	}
	requireFailure(t, z.Narugn(t, "run", "ping"), 1, "not running", "narugn serve")
}
