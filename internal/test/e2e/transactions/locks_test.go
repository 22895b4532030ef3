package transactions_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const waiting = `wait_event_type = 'Lock'`

func TestChangesRunSideBySide(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		slow := s.z.Caller(t, "BEGIN", s.add(1, "3,1"))
		s.a.Exec(t, s.exec("UPDATE @ SET n = 1 WHERE id = 2"))
		all := s.b.Caller(t, "SET lock_timeout = 0").Begin(s.add(10))
		s.WaitWork(t, 1, waiting)
		s.a.Exec(t, s.add(100, "1,1")) // only if the waiting one steps back
		slow.Exec("COMMIT")
		all.Rows()
		assert.Equal(t, "110 10 11", s.values())
	})
}

func TestChangesOfOneRowQueueWithoutErrors(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		var clients errgroup.Group
		for i := range 16 {
			conn := s.Cells[i%3].Connect(t)
			clients.Go(func() (err error) {
				for n := 0; n < 10 && err == nil; n++ {
					_, err = conn.Exec(t.Context(), s.add(1))
				}
				return err
			})
		}
		err := clients.Wait()
		require.NoError(t, err, testgrid.Explain(err))
		assert.Equal(t, "160 160 160", s.values())
	})
}

func TestADeadlockAcrossCellsIsBroken(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		older := s.a.Caller(t, "SET lock_timeout = 0", "BEGIN", s.add(1, "1,1"))
		younger := s.z.Caller(t, "SET lock_timeout = 0", "BEGIN", s.add(10, "3,1"))
		crossing := older.Begin(s.add(1, "3,1"))
		younger.Fails("40P01", s.add(10, "1,1"))
		crossing.Rows()
		older.Exec("COMMIT")
		assert.Equal(t, "1 0 1", s.values())
	})
}

func TestAWaitingStatementLetsOthersThroughAndNamesItsBlocker(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		blocker := s.z.Caller(t, "SET application_name = report", "BEGIN", s.sql("TABLE @"))
		alter := s.a.Caller(t, "SET lock_timeout = 0").Begin(s.exec("ALTER TABLE @ ADD note text"))
		s.WaitWork(t, 1, waiting)
		assert.Equal(t, "0 0 0", s.values(), "readers get through, on the cell where it waits too")
		blocker.Exec("COMMIT")
		alter.Rows()

		blocker.Exec("BEGIN;" + s.sql("TABLE @"))
		err := s.a.Caller(t, "SET lock_timeout = '2s'").Fails("55P03", s.exec("ALTER TABLE @ DROP note"))
		assert.Contains(t, err.Detail, fmt.Sprintf("backend %d (postgres, report)", blocker.PID()))
		blocker.Exec("COMMIT")
	})
}

func TestWorkThatIsNotAtomicStepsBackToo(t *testing.T) {
	c := testgrid.New(t, 1, 1).Cell(1, 1)
	c.Exec(t, `CREATE TABLE t (); CREATE TABLE runs ()`)
	const alter = `SELECT exec($1, atomic => false)`
	blocker := c.Caller(t, "BEGIN; TABLE t")
	for _, timeout := range []string{"0", "2s"} {
		pending := c.Caller(t, "SET lock_timeout = '"+timeout+"'").Begin(alter, `INSERT INTO runs DEFAULT VALUES; ALTER TABLE t ADD "`+timeout+`" int`)
		c.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE `+waiting, "1")
		c.Exec(t, "TABLE t") // only if it steps back or gives up
		if timeout != "0" {
			pending.Fails("55P03")
			break
		}
		blocker.Exec("COMMIT")
		pending.Rows()
		blocker.Exec("BEGIN; TABLE t")
	}
	assert.Equal(t, []string{"1"}, c.Rows(t, `SELECT count(*) FROM runs`))
}

func TestAWaitingLoadLetsCallsThrough(t *testing.T) {
	g := testgrid.New(t, 2, 1, testgrid.Packed())
	a, b := g.Cell(1, 1), g.Cell(2, 1)
	const script = `CREATE TABLE kept (n int); SELECT narugn.state_table('kept'); -- `
	a.Exec(t, `SELECT logic_deploy($1)`, script)
	blocker := b.Caller(t, "BEGIN", "TABLE narugn_logic.kept")
	for _, function := range []string{"logic_plan", "logic_deploy"} {
		load := a.Caller(t, "SET lock_timeout = 0").Begin(`SELECT count(*) FROM `+function+`($1)`, script+function)
		b.WaitRows(t, `SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name LIKE 'narugn load%' AND `+waiting, "t")
		assert.Equal(t, []string{"0"}, a.Rows(t, `SELECT count(*) FROM query_json('TABLE kept')`))
		a.Exec(t, `SELECT exec('DELETE FROM kept')`)
		assert.False(t, load.Ended())
		blocker.Exec("COMMIT")
		load.Rows()
		blocker.Exec("BEGIN; TABLE narugn_logic.kept")
	}
}

func TestACallerThatWaitsForItsOwnChangeIsTold(t *testing.T) {
	onBoth(t, func(t *testing.T, s scene) {
		plain := s.sql("UPDATE @ SET n = 7 WHERE id = 1")
		c := s.a.Caller(t, "SET lock_timeout = 0", "BEGIN", plain)
		assert.Contains(t, c.Fails("55P03", s.add(1)).Message, "the caller's own transaction holds")
		c.Exec("ROLLBACK; BEGIN;" + s.add(1) + ";" + plain)
		assert.Contains(t, c.Fails("40P01", "COMMIT").Message, "its own transaction holds")
		c.Exec("BEGIN;" + s.add(1))
		assert.Contains(t, c.Fails("40P01", `SELECT exec($1, '3,1', atomic => false)`, plain).Message, "its own transaction holds")
		c.Exec("ROLLBACK")
		s.WaitWork(t, 0, open+" OR "+waiting)
		assert.Equal(t, "0 0 0", s.values())
	})
}

func TestAFurtherStepThatGetsNoConnectionFails(t *testing.T) {
	t.Parallel()
	s := newScene(t, testgrid.New(t, 2, 1, testgrid.Packed(), testgrid.Flags("--pool", "5")))
	for range 3 {
		s.a.Caller(t, "BEGIN", s.exec("SELECT 1", "2,1"))
	}
	assert.Contains(t, s.a.Caller(t, "BEGIN", s.add(1, "1,1")).Fails("53300", s.add(1, "2,1")).Hint, "--pool")
}
