package transactions_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestExecEndsWithTheCallersTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t)
		c.Exec("BEGIN")
		c.Exec(s.exec("DELETE FROM @"))
		assert.Equal(t, "0", c.Row(s.sql(`SELECT count(*) FROM query_json('TABLE @')`)), "later calls see its writes")
		assert.Equal(t, "2", c.Row(s.sql(`SELECT count(*) FROM @`)), "plain SQL does not")
		c.Exec("ROLLBACK")
		s.WaitWork(t, 0, open)
		assert.Equal(t, "0 0 0", s.values())

		c.Exec("BEGIN;" + s.add(1) + "; ROLLBACK")
		assert.Equal(t, "(1,1) rolled_back, (2,1) rolled_back, (3,1) rolled_back", c.Outcomes())
		c.Fails("22012", "SELECT 1 / (count - 3) FROM ("+s.add(1)+") AS ran")
		gone := s.b.Caller(t, "BEGIN", s.add(1))
		gone.Close()

		c.Exec("BEGIN;" + s.add(-5, "1,1") + ";" + s.add(5, "3,1"))
		assert.Equal(t, "0 0 0", s.values())
		c.Exec("COMMIT")
		assert.Equal(t, "-5 0 5", s.values())
		assert.Equal(t, "-5", c.Row(s.sql(`SELECT n FROM @ WHERE id = 1`)))
		assert.Empty(t, c.Notices)
	})
}

func TestSavepointsUndoSteps(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t, "BEGIN", "SAVEPOINT first", s.add(1000), "ROLLBACK TO first", s.add(1, "1,1..2,1"), "SAVEPOINT second", s.add(100), s.add(100, "3,1"))
		c.Exec("ROLLBACK TO second")
		s.z.Exec(t, s.sql(`UPDATE @ SET n = n WHERE id = 1`)) // so its lock has gone with no further call
		c.Fails("22012", s.exec("UPDATE @ SET n = 10 / (narugn.here()).y + 10 / ((narugn.here()).x - 2)"))
		c.Exec("ROLLBACK TO second")
		c.Exec(`DO $$ BEGIN PERFORM FROM (` + s.add(10000) + `) AS ran; RAISE 'undo'; EXCEPTION WHEN raise_exception THEN END $$`)
		c.Exec("SAVEPOINT third;" + s.add(10, "2,1..3,1") + "; RELEASE third; SAVEPOINT last;" + s.add(100) + "; ROLLBACK TO last; COMMIT")
		assert.Equal(t, "1 11 10", s.values())

		c.Exec("BEGIN;" + s.add(1) + "; SAVEPOINT slow; SET LOCAL statement_timeout = 200")
		c.Fails("57014", s.exec("UPDATE @ SET n = 7; SELECT pg_sleep(60)"))
		c.Exec("ROLLBACK TO slow; COMMIT")
		assert.Equal(t, "2 12 11", s.values())
	})
}

func TestAnErrorAtTheCallersCommitLeavesNoChange(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t, s.sql(`CREATE TABLE @_own (id int UNIQUE DEFERRABLE INITIALLY DEFERRED); CREATE TABLE @_first (id int);
			CREATE FUNCTION @_more() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				IF NEW.id < 3 THEN INSERT INTO @_first VALUES (NEW.id + 1); ELSE INSERT INTO @_own VALUES (1), (1); END IF; RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER more AFTER INSERT ON @_first INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @_more()`))
		for code, own := range map[string][]string{
			"23505": {`INSERT INTO @_own VALUES (1), (1)`, `INSERT INTO @_first VALUES (0)`},
			"22012": {`DECLARE late CURSOR WITH HOLD FOR SELECT 1 / (n - 2) FROM generate_series(1, 3) AS n`},
		} {
			for _, sql := range own {
				c.Exec("BEGIN;" + s.add(1) + ";" + s.sql(sql))
				c.Fails(code, "COMMIT")
			}
		}
		c.Exec("BEGIN; SET CONSTRAINTS ALL IMMEDIATE;" + s.add(1) + "; SET CONSTRAINTS ALL IMMEDIATE;" + s.add(1) + "; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK")

		c.Exec("BEGIN;" + s.add(1))
		assert.Contains(t, c.Fails("0A000", "PREPARE TRANSACTION 'mine'").Message, "cannot PREPARE")
		c.Exec("BEGIN;" + s.add(1))
		_, err := c.Begin("/* hidden */ PREPARE /* too */ TRANSACTION 'mine'").Wait()
		assert.Error(t, err)

		// Of two that skew each other's writes, the second to commit fails at its very end.
		other := s.a.Caller(t, "BEGIN ISOLATION LEVEL SERIALIZABLE", s.sql(`TABLE @_own`))
		c.Exec("BEGIN ISOLATION LEVEL SERIALIZABLE;" + s.add(1) + s.sql(`; TABLE @_own; INSERT INTO @_own VALUES (5)`))
		other.Exec(s.sql(`INSERT INTO @_own VALUES (6); COMMIT`))
		c.Fails("40001", "COMMIT")
		s.WaitWork(t, 0, open)
		assert.Equal(t, "0 0 0", s.values())

		c.Exec("BEGIN;" + s.add(1) + "; SET CONSTRAINTS ALL IMMEDIATE;" + s.add(1) + "; COMMIT")
		assert.Equal(t, "2 2 2", s.values())
	})
}

func TestCallsWaitForAChangeThatTheCallersOwnCommitDecides(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c, reader := s.a.Caller(t, "SET default_transaction_isolation = serializable"), s.z.Caller(t)
		for _, want := range []string{"3", "6", "9", "12"} {
			c.Exec(s.add(1))
			assert.Equal(t, want, reader.Row(s.sql(`SELECT sum(n) FROM query('SELECT n FROM @') AS t(c cds, n int)`)))
		}
	})
}

func TestDeferredConstraintsOfTheCellsWaitForTheCommit(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t, s.exec(`CREATE TABLE @_child (id int REFERENCES @ DEFERRABLE INITIALLY DEFERRED)`))
		c.Exec("BEGIN;" + s.exec("INSERT INTO @_child VALUES (3)") + ";" + s.exec("INSERT INTO @ VALUES (3, 0)", "1,1..2,1"))
		assert.Contains(t, c.Fails("23503", "COMMIT").Message, "(3,1)")
		assert.Equal(t, "(1,1) rolled_back, (2,1) rolled_back, (3,1) error", c.Outcomes())
		c.Exec("BEGIN;" + s.exec("INSERT INTO @_child VALUES (3)") + ";" + s.exec("INSERT INTO @ VALUES (3, 0)") + "; COMMIT")
		assert.Equal(t, "1 1 1", s.each(`SELECT count(*) FROM @_child`))
	})
}

func TestOnlyCallsInsideAChangeBelongToIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t)
		c.Exec(`SELECT exec($1)`, testgrid.CellFunction(s.table, s.sql(`UPDATE @ SET n = n + 1 WHERE id = 2 RETURNING n INTO output; RETURN NEXT`)))
		bump := s.sql(`SELECT max(output) FROM execute_sync('@')`)
		c.Exec("BEGIN;" + bump + ";" + s.add(1))
		assert.Equal(t, "2", c.Row(bump))
		c.Exec(s.sql(`SELECT exec('INSERT INTO @ VALUES (3, 0)', atomic => false)`))
		c.Exec("SAVEPOINT load")
		c.Fails("25001", `SELECT logic_deploy('SELECT 1')`)
		c.Exec("ROLLBACK")
		assert.Equal(t, "0,1,0 0,1,0 0,1,0", s.each(`SELECT string_agg(n::text, ',' ORDER BY id) FROM @`))
		c.Exec("BEGIN;" + s.add(1) + ";" + bump + "; COMMIT")
		assert.Equal(t, "1,2,0 1,2,0 1,2,0", s.each(`SELECT string_agg(n::text, ',' ORDER BY id) FROM @`))
		c.Exec(s.exec(`DROP FUNCTION narugn_logic.cell_@`))
	})
}

func TestEachStepHasOnlyItsCallersSettings(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t, "SET TimeZone = 'Asia/Tokyo'", "BEGIN", s.exec("SET work_mem = '77MB'; SET ROLE pg_monitor"), "SET TimeZone = 'UTC'")
		assert.Equal(t, "UTC 4MB postgres", c.Row(`SELECT DISTINCT data ->> 'all' FROM exec_json($$SELECT concat_ws(' ', current_setting('TimeZone'), current_setting('work_mem'), current_user) AS all$$)`))
		c.Exec(s.exec("UPDATE @ SET n = 1; SET ROLE pg_monitor") + "; COMMIT")
		assert.Equal(t, "1 1 1", s.values())
	})
}

func TestReturnedRowsAreReturnedOrRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t)
		for _, sql := range []string{"DELETE FROM @ RETURNING *", "SELECT 1; WITH gone AS (DELETE FROM @ RETURNING id) SELECT count(*) FROM gone"} {
			assert.Contains(t, c.Fails("0A000", s.exec(sql)).Hint, "exec_json")
		}
		rows := func(sql string) string { return c.Row(`SELECT DISTINCT rows FROM exec($1)`, s.sql(sql)) }
		assert.Equal(t, "0", rows("DELETE FROM @ WHERE false; SELECT generate_series(1, 1000)"))
		assert.Equal(t, "2", rows("CREATE TABLE @_copy AS TABLE @"))
		assert.Equal(t, "2", rows("WITH moved AS (DELETE FROM @_copy RETURNING *) INSERT INTO @_copy TABLE moved"))

		for sql, want := range map[string][]string{
			"UPDATE @ SET n = 5 WHERE id = 2 RETURNING *":                                                   {`{"n": 5, "id": 2}`},
			"WITH one AS (SELECT 1 AS id) UPDATE @ t SET n = 0 FROM one WHERE t.id = one.id RETURNING t.id": {`{"id": 1}`},
			"WITH ran AS (UPDATE @_copy SET n = n RETURNING id) SELECT count(*) FROM ran -- all":            {`{"count": 2}`},
			"UPDATE @_copy SET n = n; INSERT INTO @_copy SELECT 1, 1 WHERE false RETURNING n":               nil,
		} {
			for _, atomic := range []bool{true, false} {
				assert.ElementsMatch(t, want, c.Rows(`SELECT data FROM exec_json($1, '2,1..3,1', atomic => $2) WHERE c = '(3,1)'::cds`, s.sql(sql), atomic), sql)
			}
		}
		c.Exec(s.sql(`SELECT exec_json('DELETE FROM @_copy RETURNING id; UPDATE @ SET n = n WHERE id = 1')`))
		assert.Equal(t, "3", c.Row(`SELECT DISTINCT rows FROM last_call()`))
	})
}

func TestWhatCannotBePreparedStillCommits(t *testing.T) {
	s := newScene(t, grids["prepared"](t))
	c := s.a.Caller(t, s.exec(`CREATE TABLE @_log (id serial); CREATE FUNCTION @_tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NOTIFY told; RETURN NULL; END $$;
		CREATE TRIGGER tell AFTER UPDATE ON @ EXECUTE FUNCTION @_tell(); CREATE TRIGGER tell AFTER INSERT ON @_log EXECUTE FUNCTION @_tell()`))
	c.Exec("BEGIN;" + s.exec("INSERT INTO @ VALUES (3, 0)") + ";" + s.add(1) + "; COMMIT")
	c.Exec(s.exec("CREATE TEMP TABLE scratch AS SELECT 1 AS n; UPDATE @ SET n = @.n + scratch.n FROM scratch WHERE id = 1"))
	assert.Equal(t, "2 2 2", s.values())
	assert.Equal(t, `{"id": 1}`, c.Row(s.sql(`SELECT DISTINCT data FROM exec_json('INSERT INTO @_log DEFAULT VALUES RETURNING id')`)))
	assert.Equal(t, "1 1 1", s.each(`TABLE @_log`))
	s.requireNothingLeft()
}

func TestAUsersChangeIsAUsersAndAWrapperCannotBeSplit(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		s.a.Exec(t, s.sql(`CREATE ROLE @_user LOGIN PASSWORD 'x' IN ROLE narugn_user; CREATE ROLE @_app LOGIN PASSWORD 'x';
			CREATE FUNCTION @_move(refuse boolean) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = narugn, public AS $$ BEGIN
				PERFORM FROM (`+s.add(-1, "1,1")+`) AS debit; PERFORM FROM (`+s.add(1, "2,1")+`) AS credit; IF refuse THEN RAISE 'refused'; END IF; END $$`))
		s.a.Exec(t, s.exec(`GRANT SELECT, UPDATE ON @ TO narugn_user`))
		s.a.As(t, s.table+"_user", "x").Caller(t, "BEGIN", s.add(1), s.add(1), "COMMIT")
		assert.Equal(t, "2 2 2", s.values())

		app := s.a.As(t, s.table+"_app", "x").Caller(t, "BEGIN", s.sql(`SELECT @_move(false)`), "SAVEPOINT refused")
		app.Fails("P0001", s.sql(`SELECT @_move(true)`))
		app.Exec("ROLLBACK TO refused; COMMIT")
		assert.Equal(t, "1 3 2", s.values())
		app.Fails("42501", s.add(1))

		user := s.a.As(t, s.table+"_user", "x").Caller(t, "BEGIN", s.sql(`SELECT @_move(false)`))
		assert.Contains(t, user.Fails("0A000", s.add(1)).Message, "another role's rights")
		user.Exec("ROLLBACK")
	})
}

func TestBadTransactionsEndWithAReason(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		c := s.a.Caller(t, "SET narugn.idle_timeout = '200ms'", "BEGIN", s.add(1))
		s.WaitWork(t, 0, open)
		c.Exec("SAVEPOINT late")
		assert.Contains(t, c.Fails("25P03", s.add(1)).Message, "made no call for 200ms")
		c.Exec("ROLLBACK TO late")
		c.Fails("25P03", "COMMIT")

		c.Exec("RESET ALL")
		c.Exec("BEGIN;" + s.add(1) + "; RESET ALL")
		assert.Contains(t, c.Fails("0A000", s.add(1)).Hint, "RESET ALL")
		c.Exec("ROLLBACK")

		c.Fails("54000", `SELECT count(*) FROM generate_series(1, 1001) AS n, exec('SELECT ' || n, '2,1')`)
		c.Fails("54000", `SELECT count(*) FROM generate_series(1, 3) AS n, exec('SELECT length($1)', '2,1', ARRAY[repeat(n::text, 22 << 20)])`)
		assert.Equal(t, "0 0 0", s.values())
	})
}

func TestATimeoutMeansThatNothingHasCommitted(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		committed := 0
		for n := range 60 {
			c := s.a.Caller(t, s.exec("SELECT 1"), fmt.Sprintf("SET statement_timeout = %d", 1+n/2))
			if _, err := c.Conn.Exec(t.Context(), s.add(1)); err == nil {
				committed++
			} else {
				assert.Equal(t, "57014", testgrid.PgError(t, err).Code)
			}
			c.Close()
		}
		s.requireNothingLeft()
		assert.Equal(t, fmt.Sprintf("%d %[1]d %[1]d", committed), s.values())
	})
}
