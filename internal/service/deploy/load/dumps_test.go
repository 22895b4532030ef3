package load_test

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// dump is a run of pg_dump.
type dump struct {
	site      *site
	cmd       *exec.Cmd
	path      string
	plain     bool
	complaint bytes.Buffer
}

// dumper is a way to run pg_dump.
type dumper struct {
	role, applicationName string
	flags                 []string
}

// The owner cannot inspect the sessions of role backup.
var dumpers = map[string]dumper{
	"plain":    {role: "app"},
	"custom":   {role: "backup", flags: []string{"-Fc"}},
	"parallel": {role: "backup", flags: []string{"-Fd", "-j2"}},
	"renamed":  {role: "backup", applicationName: "nightly"},
}

func (s *site) startDump(t *testing.T, how dumper) *dump {
	d := &dump{site: s, path: filepath.Join(t.TempDir(), "dump"), plain: len(how.flags) == 0}
	d.cmd = s.db.Tool(t, "pg_dump", append([]string{"--no-sync", "--file", d.path}, how.flags...)...)
	d.cmd.Env = append(d.cmd.Env, "PGUSER="+how.role, "PGPASSWORD="+how.role)
	if how.applicationName != "" {
		d.cmd.Env = append(d.cmd.Env, "PGAPPNAME="+how.applicationName)
	}
	d.cmd.Stderr = &d.complaint
	require.NoError(t, d.cmd.Start())
	return d
}

// stalledDump starts a dump that has its snapshot, and goes no further until resume is called.
func (s *site) stalledDump(t *testing.T, how dumper) (d *dump, resume func()) {
	s.exec("CREATE TABLE IF NOT EXISTS public.stall ()")
	blocker := s.session(t, "BEGIN; LOCK public.stall")
	d = s.startDump(t, how)
	s.db.WaitRows(t, "SELECT count(*) FROM pg_locks WHERE relation = 'public.stall'::regclass AND NOT granted", "1")
	return d, func() { require.NoError(t, blocker.Close(t.Context())) }
}

// restored requires that the dump succeeds and restores, and returns a query's rows in the copy.
func (d *dump) restored(t *testing.T, query string) string {
	t.Helper()
	require.NoError(t, d.cmd.Wait(), d.complaint.String())
	restored := d.site.db.Server.CreateDatabase(t, fmt.Sprint("restored_", sites.Add(1)), "")
	restore := restored.Tool(t, "pg_restore", "--single-transaction", "--dbname", restored.Name, d.path)
	if d.plain {
		restore = restored.Tool(t, "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "--file", d.path)
	}
	testgrid.Run(t, restore).OK(t)
	return strings.Join(restored.Rows(t, query), " ")
}

// sweepAside sweeps on a connection of its own. Each value of steps is sent when the sweep has finished a step.
func (s *site) sweepAside(t *testing.T) (steps <-chan struct{}, done <-chan error) {
	conn, stepped, result := s.session(t, ""), make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(stepped)
		result <- load.Sweep(t.Context(), func(_ context.Context, work func(*pgx.Conn) error) error {
			err := work(conn)
			select {
			case stepped <- struct{}{}:
			default:
			}
			return err
		})
	}()
	return stepped, result
}

// requireWaiting requires that a sweep takes more steps than dropping a small Logic would, and does not end.
func requireWaiting(t *testing.T, steps <-chan struct{}) {
	t.Helper()
	for range 7 {
		_, running := <-steps
		require.True(t, running, "the sweep did not wait")
	}
}

func functions(version int) string {
	var script strings.Builder
	for i := range 60 {
		fmt.Fprintf(&script, "CREATE FUNCTION f%d(n int) RETURNS int RETURN n + %d;\n", i, version)
	}
	return script.String()
}

// typed is a Logic whose definitions name each other, and whose State is copied from one version to the next.
func typed(version int) string {
	return "CREATE TYPE e AS ENUM ('a'); CREATE FUNCTION f(e) RETURNS int RETURN " + fmt.Sprint(version) + ";" +
		state("t", fmt.Sprintf("id serial, e e, note varchar(%d)", version)) + "CREATE VIEW v AS SELECT f(e) FROM t; INSERT INTO t (e) VALUES ('a');"
}

func TestALoadAndItsSweepSpoilNoDump(t *testing.T) {
	for name, how := range dumpers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.load(functions(1))

			// Bare functions are replaced under a dump, and dropped after it.
			d, resume := s.stalledDump(t, how)
			_, err := s.try(typed(2))
			require.NoError(t, err)
			steps, swept := s.sweepAside(t)
			requireWaiting(t, steps)
			resume()
			require.Equal(t, "1", d.restored(t, "SELECT narugn_logic.f59(0)"))
			require.NoError(t, <-swept)
			s.has(retiredSchemas, "0")

			// Any other Logic waits for it.
			d, resume = s.stalledDump(t, how)
			s.lockTimeout = time.Millisecond
			require.Equal(t, grid.CodeLockTimeout, s.refuses(typed(3), "pg_dump is reading"))
			resume()
			s.lockTimeout = testgrid.Patience
			_, err = s.try(typed(3))
			require.NoError(t, err)
			require.Equal(t, "2", d.restored(t, "TABLE narugn_logic.v"))
		})
	}
}

func TestWhatADumpCouldNoticeWaitsForIt(t *testing.T) {
	const f = "CREATE FUNCTION f() RETURNS int RETURN 1;"
	for name, c := range map[string]struct{ old, users, next string }{
		"a type":                        {old: "CREATE TYPE e AS ENUM ()"},
		"a function that one calls":     {old: f + "CREATE FUNCTION g() RETURNS int RETURN f()"},
		"a function that a view calls":  {old: f, users: "CREATE VIEW mine AS SELECT f()", next: f},
		"a view that the script alters": {old: f, users: "CREATE VIEW mine AS SELECT 1 AS f", next: f + "CREATE OR REPLACE VIEW public.mine AS SELECT f()"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.load(c.old)
			s.exec(c.users)
			s.session(t, "SET application_name = pg_dump")
			s.lockTimeout = time.Millisecond
			s.refuses(c.next+"; SELECT 1", "pg_dump is reading")
		})
	}
}

func TestALoadStepsBackForADumpThatBeginsMeanwhile(t *testing.T) {
	s := newSite(t)
	s.load(typed(1))
	gate := s.session(t, "SELECT pg_advisory_lock(1)")
	loaded := make(chan error, 1)
	script := typed(2) + "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1)"
	go func() {
		_, err := s.try(script)
		loaded <- err
	}()
	const waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	s.db.WaitRows(t, waiting, "1")
	d := s.startDump(t, dumpers["parallel"])
	s.db.WaitRows(t, waiting, "2")
	require.NoError(t, gate.Close(t.Context()))
	require.Equal(t, "1", d.restored(t, "TABLE narugn_logic.v"))
	require.NoError(t, <-loaded)
	s.has("TABLE v", "2")
}

func TestACommitGivesWayToADumpThatWaitsForIt(t *testing.T) {
	s := newSite(t)
	s.load(typed(1))
	_, err := s.begin(typed(2))
	require.NoError(t, err)
	d := s.startDump(t, dumpers["renamed"])
	s.db.WaitRows(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
	require.Equal(t, grid.CodeLockTimeout, testgrid.PgError(t, s.fails("COMMIT")).Code)
	require.Equal(t, "1", d.restored(t, "TABLE narugn_logic.v"))
}

func TestADumpThatCouldNotBeSeenFails(t *testing.T) {
	s := newSite(t)
	s.load(functions(1))
	_, err := s.try(typed(1))
	require.NoError(t, err)
	s.session(t, "BEGIN; LOCK narugn.logic_retired IN ROW SHARE MODE") // so that the sweep waits for no snapshot
	for _, change := range []func() error{s.sweep, func() error { _, err := s.try(typed(2)); return err }} {
		snapshot := testgrid.Rows(t, s.session(t, "BEGIN ISOLATION LEVEL REPEATABLE READ"), "SELECT pg_export_snapshot()")[0]
		require.NoError(t, change())
		d := s.startDump(t, dumper{role: "app", flags: []string{"--snapshot", snapshot}})
		require.Error(t, d.cmd.Wait())
		require.Contains(t, d.complaint.String(), "pg_get_viewdef")
	}
}

func TestADumpWithOldLogicInItRestores(t *testing.T) {
	s := newSite(t)
	s.load(`CREATE FUNCTION helper(int) RETURNS int IMMUTABLE RETURN $1;
		CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT narugn_logic.helper($1)';` +
		state("copied", "n int CHECK (f(n) > 0)") + state("aside", "n int") + `CREATE INDEX ON aside (f(n));
		INSERT INTO copied VALUES (1); INSERT INTO aside VALUES (2); CREATE MATERIALIZED VIEW m AS SELECT f(n) FROM copied`)
	_, err := s.try(state("copied", "n bigint"))
	require.NoError(t, err)
	require.Equal(t, "1|2", s.startDump(t, dumpers["custom"]).restored(t, "SELECT * FROM narugn_logic.copied, narugn_retired_2.aside"))
}

func TestTheSweepWaitsForOlderStatementsOnly(t *testing.T) {
	s := newSite(t)
	s.load(functions(1))
	s.session(t, "BEGIN; CREATE TABLE idle_in_a_transaction ()")
	older := s.session(t, "BEGIN; DECLARE c CURSOR FOR SELECT f1(0)")
	_, err := s.try(functions(2))
	require.NoError(t, err)
	steps, swept := s.sweepAside(t)
	requireWaiting(t, steps)
	s.session(t, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	require.Equal(t, []string{"1"}, testgrid.Rows(t, older, "FETCH c"))
	require.NoError(t, older.Close(t.Context()))
	require.NoError(t, <-swept)
	s.has(retiredSchemas, "0")
}

func TestALongTransactionKeepsNoOldLogic(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.load(typed(1))
	s.session(t, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	_, err := s.try("SELECT 1")
	require.NoError(t, err)
	_, swept := s.sweepAside(t)
	s.has("SELECT drop_set_aside('t')", "t")
	require.NoError(t, <-swept)
	s.load(functions(1))
	s.has(retiredSchemas, "0")
}

func TestSetAsideStateIsNotDroppedUnderADump(t *testing.T) {
	s := newSite(t)
	s.load("CREATE SEQUENCE n; SELECT state_sequence('n'), setval('n', 7)")
	s.load("SELECT 1")
	d, resume := s.stalledDump(t, dumpers["parallel"])
	dropped := make(chan error, 1)
	go func() { dropped <- s.fails("SELECT drop_set_aside('n')") }()
	s.db.WaitRows(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'", "1")
	resume()
	require.Equal(t, "7", d.restored(t, "SELECT last_value FROM narugn_retired_2.n"))
	require.NoError(t, <-dropped)
}
