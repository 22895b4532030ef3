package transactions_test

import (
	"context"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var quickToNotice = testgrid.Flags("--dead-after", "2s")

// In these rows of three, the last cell has a server of its own.
var breakable = map[string]func(testing.TB) *testgrid.Grid{
	"stock": testgrid.Shared(func(t testing.TB) *testgrid.Grid {
		return testgrid.New(t, 3, 1, quickToNotice, testgrid.OwnServer(3, 1))
	}),
	"prepared": testgrid.Shared(func(t testing.TB) *testgrid.Grid {
		return testgrid.New(t, 3, 1, quickToNotice, testgrid.OwnServer(3, 1), withPrepared)
	}),
}

func newBreakable(t *testing.T, name string) scene {
	g := breakable[name](t)
	t.Cleanup(func() { g.Heal(t) })
	return newScene(t, g)
}

// voted starts a statement on the first cell, and returns once the cells have voted. The decision is stored when decide is called.
func (s scene) voted(c *testgrid.Caller, sql string) (call *testgrid.Pending, decide func()) {
	decide = s.holdDecision(func() { call = c.Begin(sql) })
	return call, decide
}

// holdDecision is voted for a change that begin starts in any way.
func (s scene) holdDecision(begin func()) (decide func()) {
	s.a.WaitRows(s.t, `SELECT count(*) FROM narugn.change_decision`, "0")
	holder := s.a.Caller(s.t, "BEGIN; LOCK narugn.change_decision")
	begin()
	s.a.WaitRows(s.t, `SELECT count(*) FROM pg_locks WHERE relation = 'narugn.change_decision'::regclass AND NOT granted`, "1")
	return holder.Close
}

func (s scene) crashDatabase() {
	require.NoError(s.t, s.z.Server.Stop(context.Background(), pgserver.Immediate))
}

var changeID = regexp.MustCompile(`[0-9a-f]{32}`)

// missed commits a statement that the last cell has voted on and then lost, with its process. It returns the change's id.
func (s scene) missed(sql string) string {
	c := s.a.Caller(s.t)
	call, decide := s.voted(c, sql)
	s.z.Kill(s.t)
	decide()
	call.Rows()
	require.Len(s.t, c.Notices, 1)
	assert.Regexp(s.t, `is committed, and cell \(3,1\) \S+ will finish it later`, c.Notices[0].Message)
	assert.Equal(s.t, "(3,1) behind", c.Outcomes())
	return changeID.FindString(c.Notices[0].Message)
}

func TestAFaultAfterTheVoteIsMadeGood(t *testing.T) {
	for name := range breakable {
		for fault, strike := range map[string]func(scene){
			"backend": func(s scene) {
				s.z.Exec(s.t, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name LIKE 'narugn call%'`)
			},
			"database": scene.crashDatabase,
			"process":  func(s scene) { s.z.Kill(s.t) },
		} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				s := newBreakable(t, name)
				call, decide := s.voted(s.a.Caller(t), s.add(1))
				strike(s)
				decide()
				call.Rows()
				s.Heal(t)
				s.b.WaitRows(t, s.sql(`SELECT sum(n) FROM query('SELECT n FROM @') AS t(c cds, n int)`), "3")
				s.requireNothingLeft()
				assert.Equal(t, "1 1 1", s.values())
			})
		}
	}
}

func TestCellsWaitForADeadCoordinatorAndSayWhy(t *testing.T) {
	for name := range breakable {
		t.Run(name, func(t *testing.T) {
			s := newBreakable(t, name)
			call, decide := s.voted(s.a.Caller(t), s.add(1, "2,1..3,1"))
			s.a.Kill(t)
			id := changeID.FindString(call.Fails("40003").Message)
			s.b.WaitState(t, s.z, "behind")
			s.b.WaitRows(t, `SELECT change, state, waiting_for, reason ~ 'decides it, and does not answer' FROM unfinished_changes()`, id+`|in_doubt|{"(2,1)","(3,1)"}|t`)
			assert.Contains(t, s.b.Caller(t).Fails("55000", `SELECT query_json('SELECT 1', '2,1..3,1')`).Detail, id)
			decide()
			s.Heal(t)
			s.requireNothingLeft()
			want := map[string]string{"committed": "0 1 1", "rolled_back": "0 0 0"}[s.b.Caller(t).Row(`SELECT state FROM unfinished_changes($1)`, id)]
			assert.Equal(t, want, s.values())
		})
	}
}

func TestACancelledCommitSaysWhatHappened(t *testing.T) {
	s := newBreakable(t, "stock")
	c := s.a.Caller(t)
	call, decide := s.voted(c, s.add(1))
	s.a.Exec(t, `SELECT pg_cancel_backend($1)`, c.PID())
	decide()
	call.Rows()
	assert.Equal(t, "1 1 1", s.values())

	c.Exec(s.exec(`CREATE FUNCTION @_wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER wait AFTER UPDATE ON @ INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @_wait()`))
	s.z.Caller(t, `SELECT pg_advisory_lock(1)`)
	for _, sql := range []string{s.add(1), s.add(1, "3,1")} {
		call = c.Begin(sql)
		s.WaitWork(t, 1, waiting)
		s.a.Exec(t, `SELECT pg_cancel_backend($1)`, c.PID())
		call.Fails("57014")
		s.requireNothingLeft()
	}
	assert.Equal(t, "1 1 1", s.values())
}

func TestALateRepeatNeverRemovesRowsWrittenSince(t *testing.T) {
	for name, test := range map[string]struct{ change, since, reason string }{
		"more rows":      {"DELETE FROM @", "INSERT INTO @ VALUES (3, 0)", "row counts"},
		"as many rows":   {"DELETE FROM @", "UPDATE @ SET id = 3 WHERE id = 2", "written since"},
		"in a function":  {"DO $$ BEGIN DELETE FROM @; END $$", "INSERT INTO @ VALUES (3, 0)", "written since"},
		"truncate":       {"TRUNCATE @", "INSERT INTO @ VALUES (3, 0)", "truncates"},
		"truncate in DO": {"DO $$ BEGIN TRUNCATE @; END $$", "INSERT INTO @ VALUES (3, 0)", "truncates"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newBreakable(t, "stock")
			id := s.missed(s.exec(test.change))
			s.z.Exec(t, s.sql(test.since))
			s.z.Start(t)
			s.a.WaitRows(t, `SELECT change, state, needs_admin, reason ~ '`+test.reason+`' FROM unfinished_changes()`, id+"|finishing|t|t")
			s.a.WaitState(t, s.z, "behind")
			c := s.b.Caller(t)
			assert.Contains(t, c.Fails("55000", s.sql(`SELECT query_json('TABLE @')`)).Hint, "narugn change finish "+id)
			assert.Equal(t, "1", c.Row(s.sql(`SELECT count(*) FROM query_json('SELECT FROM @ WHERE id = 3', '3,1')`)), "an admin can name it alone")
			require.Len(t, c.Notices, 1)

			if name == "truncate" {
				assert.Equal(t, "(3,1)|committed", c.Row(`SELECT * FROM finish_change($1)`, id))
				assert.Equal(t, "0 0 0", s.each(`SELECT count(*) FROM @`))
			} else {
				assert.Equal(t, "(3,1)|abandoned", c.Row(`SELECT * FROM abandon_change($1)`, id))
				assert.Equal(t, "0 0 1", s.each(`SELECT count(*) FROM @ WHERE id = 3`))
			}
			s.requireNothingLeft()
			c.Fails("42704", `SELECT finish_change($1)`, id)
		})
	}
}

func TestALateRepeatThatIsSafeNeedsNoAdmin(t *testing.T) {
	s := newBreakable(t, "stock")
	id := s.missed(s.sql(`SELECT (` + s.exec("DELETE FROM @ WHERE id = 2") + `), (SELECT count(*) FROM exec_json('UPDATE @ SET n = 4 WHERE id = 1 RETURNING n'))`))
	s.z.Exec(t, s.sql("INSERT INTO @ VALUES (3, 0)"))
	s.z.Start(t)
	s.a.WaitRows(t, `SELECT state, kind, role FROM unfinished_changes('`+id+`')`, "committed|exec|postgres")
	assert.Equal(t, "4 4 4,0", s.each(`SELECT string_agg(n::text, ',' ORDER BY id) FROM @`))
}

func TestALoadThatEveryCellLosesIsRunAgain(t *testing.T) {
	s := newScene(t, testgrid.New(t, 2, 1, testgrid.Packed()))
	call, decide := s.voted(s.a.Caller(t), `SELECT count(*) FROM logic_deploy('CREATE FUNCTION answer() RETURNS int RETURN 42')`)
	s.a.Exec(t, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name LIKE 'narugn load%'`)
	decide()
	call.Rows()
	s.a.WaitRows(t, `SELECT count(*) FROM query_json('SELECT answer()')`, "2")
}

func TestSerializableCellsEndAlike(t *testing.T) {
	for name, settings := range map[string]map[string]string{"stock": {}, "prepared": {"max_prepared_transactions": "20"}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, testgrid.New(t, 2, 1, testgrid.Packed(), testgrid.Settings(settings), testgrid.Prepare(func(c *testgrid.Cell) {
				c.Exec(t, `ALTER ROLE postgres SET default_transaction_isolation = serializable`)
			})))
			c := s.a.Caller(t, "SET default_transaction_isolation = 'read committed'", s.exec(`CREATE TABLE sale (n int)`))
			// The application's sale reads the price that the change writes, and the change has read the sales.
			app := s.z.Caller(t, "BEGIN", s.sql("INSERT INTO sale SELECT n FROM @"))
			call, decide := s.voted(c, s.exec("UPDATE @ SET n = 1 + 0 * (SELECT count(*) FROM sale)"))
			_, _ = app.Conn.Exec(t.Context(), "COMMIT") // one of the two must give way, and a prepared one cannot
			decide()
			call.Rows()
			s.requireNothingLeft()
			assert.Equal(t, "1 1", s.values())
		})
	}
}
