package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// recorder is a sink that keeps rows and notices as text.
type recorder struct {
	got     []string
	refusal error
}

func (*recorder) Shape(*postgres.Shape) error { return nil }

func (r *recorder) Row(values [][]byte) error {
	r.got = append(r.got, string(bytes.Join(values, []byte("|"))))
	return r.refusal
}

func (r *recorder) Notice(notice *grid.Fault) error {
	r.got = append(r.got, notice.GetMessage())
	return nil
}

// bench is a connection for work, to a database with one table.
type bench struct {
	*postgres.Conn
	t  *testing.T
	db *testgrid.Database
}

func newBench(t *testing.T) bench {
	db := testgrid.NewDatabase(t)
	db.Exec(t, `CREATE TABLE item (n int CONSTRAINT once UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	return connect(t, db)
}

func connect(t *testing.T, db *testgrid.Database) bench {
	conn, err := postgres.ConnectForWork(t.Context(), db.Config(t), testgrid.Patience)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return bench{conn, t, db}
}

func work(mode postgres.Mode, sql ...string) postgres.Work {
	w := postgres.Work{Mode: mode}
	for _, text := range sql {
		w.Statements = append(w.Statements, postgres.Text(text))
	}
	return w
}

func (b bench) rows(w postgres.Work) []string {
	b.t.Helper()
	var sink recorder
	_, err := b.Run(b.t.Context(), w, &sink)
	require.NoError(b.t, err)
	return sink.got
}

func (b bench) stored() string { return b.db.Rows(b.t, `SELECT count(*) FROM item`)[0] }

func (b bench) waitAsleep() {
	b.db.WaitRows(b.t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`, "1")
}

const insert = `INSERT INTO item VALUES (1)`

func TestWhatEachModeLeaves(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct {
		work         postgres.Work
		code, stored string
		result       postgres.Result
	}{
		{work(postgres.ReadOnly, `SELECT 1 UNION SELECT 2`), "", "0", postgres.Result{Rows: 2, Failed: -1}},
		{work(postgres.ReadOnly, insert), "25006", "0", postgres.Result{Began: true}},
		{work(postgres.ReadOnly, `SET TRANSACTION READ WRITE`, insert), "", "0", postgres.Result{Rows: 1, Failed: -1}},
		{work(postgres.Describe, insert), "", "0", postgres.Result{Failed: -1}},
		{work(postgres.Commit, insert, `INSERT INTO item VALUES (2), (3)`), "", "3", postgres.Result{Rows: 3, Failed: -1}},
		{work(postgres.Commit, insert, `TABLE missing`), "42P01", "0", postgres.Result{Rows: 1, Failed: 1}},
		{work(postgres.Commit, insert, insert), "23505", "0", postgres.Result{Rows: 2, Failed: -1, Began: true}},
		{work(postgres.Commit, `SELECT $1::int`), "42P02", "0", postgres.Result{}},
		{work(postgres.Commit, `VACUUM item`), "25001", "0", postgres.Result{Began: true}},
		{work(postgres.Alone, `VACUUM item`), "", "0", postgres.Result{Failed: -1}},
		{work(postgres.Alone, insert), "", "1", postgres.Result{Rows: 1, Failed: -1}},
		{work(postgres.Alone, insert+`, (1)`), "23505", "0", postgres.Result{Rows: 2, Failed: -1}},
		{work(postgres.Step, insert, insert), "", "0", postgres.Result{Rows: 2, Failed: -1}},
		{work(postgres.Repeat, insert), "", "1", postgres.Result{Rows: 1, Failed: -1}},
	} {
		name := fmt.Sprint(c.work.Mode, c.work.Statements)
		result, err := b.Run(t.Context(), c.work, &recorder{})
		result.Written, result.Tags = 0, nil
		assert.Equal(t, c.result, result, name)
		if c.code == "" {
			require.NoError(t, err, name)
		} else {
			assert.Equal(t, c.code, grid.AsFault(err).GetCode(), name)
			assert.Equal(t, grid.Failed, grid.OutcomeOf(err), name)
		}
		require.True(t, b.Recycle(), name)
		assert.Equal(t, c.stored, b.stored(), name)
		b.db.Exec(t, `TRUNCATE item`)
	}
}

func TestStepsStandOrFallAlone(t *testing.T) {
	b, last := newBench(t), postgres.Text(`SELECT count(*) FROM item`)
	result, err := b.Run(t.Context(), work(postgres.Step, insert, `SELECT generate_series(1, 5)`), nil)
	require.NoError(t, err)
	assert.Equal(t, postgres.Result{Rows: 6, Written: 1, Tags: []string{"INSERT 0 1", "SELECT 5"}, Failed: -1}, result)
	b.rows(work(postgres.Step, `INSERT INTO item VALUES (2)`))
	assert.Equal(t, []string{"2"}, b.rows(work(postgres.ReadOnly, last.SQL)))
	for _, failing := range []postgres.Work{work(postgres.Step, insert, `TABLE missing`), work(postgres.ReadOnly, insert)} {
		_, err = b.Run(t.Context(), failing, nil)
		assert.Equal(t, grid.Failed, grid.OutcomeOf(err))
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		b.waitAsleep()
	}()
	_, err = b.Run(ctx, work(postgres.Step, insert, `SELECT pg_sleep(600)`), nil)
	assert.Equal(t, grid.RolledBack, grid.OutcomeOf(err))
	require.NoError(t, b.Undo(1))
	count, err := b.Vote(t.Context(), last, "")
	require.NoError(t, err)
	assert.Equal(t, "1 0", count+" "+b.stored())
	require.NoError(t, b.Finish(t.Context(), true, ""))
	assert.Equal(t, "1", b.stored())

	b.rows(work(postgres.Step, insert))
	assert.Equal(t, "23505", grid.AsFault(b.CommitWith(t.Context(), last)).GetCode())
	require.True(t, b.Recycle())
	b.rows(work(postgres.Step, `DELETE FROM item`))
	b.db.Exec(t, `SELECT pg_terminate_backend($1, 60000)`, b.PID())
	assert.False(t, b.Alive())
	assert.Equal(t, grid.Unreachable, grid.OutcomeOf(b.CommitWith(t.Context(), last)))
}

func TestTheOutcomeOfWorkThatIsCutOff(t *testing.T) {
	db := newBench(t).db
	for _, mode := range []postgres.Mode{postgres.Commit, postgres.Alone, postgres.Repeat} {
		for _, lost := range []bool{false, true} {
			b, want := connect(t, db), grid.RolledBack
			ctx, cancel := context.WithCancel(t.Context())
			pid, ended := b.Driver().PgConn().PID(), make(chan error)
			go func() {
				_, err := b.Run(ctx, work(mode, `INSERT INTO item SELECT 1 FROM pg_sleep(600)`), &recorder{})
				ended <- err
			}()
			if b.waitAsleep(); lost {
				want = grid.Unknown
				db.Exec(t, `SELECT pg_terminate_backend($1, 60000)`, pid)
			} else {
				cancel()
			}
			assert.Equal(t, want, grid.OutcomeOf(<-ended), "mode %d, lost: %v", mode, lost)
			cancel()
			assert.False(t, b.Recycle(), "a late cancel could land on the next call")
			_, err := b.Run(t.Context(), work(postgres.Commit, insert), nil)
			assert.Equal(t, grid.Unreachable, grid.OutcomeOf(err))
			assert.Equal(t, "0", b.stored())
		}
	}
}

func TestASinksErrorStopsTheWork(t *testing.T) {
	b, sink := newBench(t), &recorder{refusal: errors.New("no more")}
	_, err := b.Run(t.Context(), work(postgres.Commit, insert, `SELECT generate_series(1, 1e12::int8)`), sink)
	require.ErrorIs(t, err, sink.refusal)
	assert.Equal(t, []string{"1"}, sink.got)
	assert.Equal(t, "0", b.stored())
}

func TestNoWorkSeesWhatEarlierWorkLeft(t *testing.T) {
	b := newBench(t)
	const litter = `SELECT current_setting('TimeZone'), current_setting('work_mem'), current_user, (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'),
		set_config('work_mem', '9MB', false), set_config('role', 'pg_monitor', false), pg_advisory_lock(1)`
	for _, mode := range []postgres.Mode{postgres.Repeat, postgres.Repeat, postgres.Repeat, postgres.Alone, postgres.Commit, postgres.ReadOnly, postgres.Repeat} {
		for _, zone := range []string{"Asia/Tokyo", "Europe/Dublin"} {
			w := work(mode, litter)
			w.Settings = caller.Settings{"timezone", zone}
			assert.Equal(t, []string{zone + "|4MB|postgres|0|9MB|pg_monitor|"}, b.rows(w), mode)
		}
	}
}

func TestAConnectionSuitsOnlyWorkThatWouldFindItNew(t *testing.T) {
	b := newBench(t)
	first := caller.Settings{"app.tenant", "7"}
	assert.True(t, b.Suits(first.With("standard_conforming_strings", "off")))
	require.NoError(t, b.Apply(t.Context(), first))
	assert.True(t, b.Suits(caller.Settings{"app.tenant", "", "app.more", "1", "standard_conforming_strings", "on"}))
	for _, other := range []caller.Settings{
		nil, {"app.other", "app.tenant"}, first.With("standard_conforming_strings", "off"), first.With("backslash_quote", "off"), first.With("search_path", "shop"),
	} {
		assert.False(t, b.Suits(other), other)
	}
}

func TestAnArrayKeepsItsNulls(t *testing.T) {
	b := newBench(t)
	for _, array := range []string{`{}`, `{a}`, `{NULL}`, `{"NULL",NULL,""}`, `{{NULL,"\\"},{"\"",é}}`, `[-1:0]={NULL,"a b"}`} {
		statement := postgres.Text(`SELECT $1::int, $2::text[]`, "7", array)
		require.NoError(t, statement.KeepNulls(1))
		assert.Equal(t, []string{"7|" + array}, b.rows(postgres.Work{Settings: caller.Settings{"array_nulls", "off"}, Statements: []postgres.Statement{statement}}))
	}
}

func TestALoginThatMayNotReadFunctionsCanWork(t *testing.T) {
	db := testgrid.NewDatabase(t)
	db.Exec(t, `CREATE ROLE blind LOGIN PASSWORD 'secret'; REVOKE SELECT ON pg_proc FROM PUBLIC`)
	b := connect(t, db.As(t, "blind", "secret"))
	assert.Equal(t, []string{`"$user", public, narugn_logic, narugn`}, b.rows(work(postgres.ReadOnly, `SHOW search_path`)))
	assert.True(t, b.Recycle())
}
