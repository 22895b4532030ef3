package transactions_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// With six connections, a change can hold three cells open.
func tight(t testing.TB, options ...testgrid.Option) *testgrid.Grid {
	return testgrid.New(t, 5, 1, append(options, testgrid.Packed(), testgrid.Flags("--max-connections", "6"))...)
}

var (
	tightStock    = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return tight(t) })
	tightPrepared = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return tight(t, withPrepared) })
)

func onBothTight(t *testing.T, test func(*testing.T, scene)) {
	for name, g := range map[string]func(testing.TB) *testgrid.Grid{"tried": tightStock, "prepared": tightPrepared} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, g(t))
			test(t, s)
			s.requireNothingLeft()
		})
	}
}

func TestAWideChangeIsOneStepOfItsTransaction(t *testing.T) {
	onBothTight(t, func(t *testing.T, s scene) {
		a := s.a.Caller(t, `BEGIN`, s.add(1))
		assert.Equal(t, "0 0 0 0 0", s.values())
		a.Exec(`SAVEPOINT further`)
		assert.Contains(t, a.Fails("53300", s.add(1, "1,1")).Hint, "--max-connections")
		a.Exec(`ROLLBACK TO further; COMMIT`)
		assert.Equal(t, "1 1 1 1 1", s.values())

		a.Exec(`BEGIN; ` + s.add(10) + `; ROLLBACK`)
		a.Exec(`BEGIN; ` + s.add(100, "1,1"))
		a.Fails("53300", s.add(100))
		a.Exec(`ROLLBACK`)
		s.z.Exec(t, s.sql(`INSERT INTO @ VALUES (3, 0)`))
		a.Fails("23505", s.exec(`UPDATE @ SET n = n + 1000; INSERT INTO @ VALUES (3, 0)`))
		s.a.Narugn(t, "exec", "--dry-run", s.sql(`DELETE FROM @ RETURNING id`)).OK(t)
		assert.Equal(t, "1 1 1 1 1", s.values())

		// The caller's own SQL cannot get in between the try and the run.
		a.Exec(`BEGIN; ` + s.exec(`INSERT INTO @ VALUES (4, 0)`) + s.sql(`; INSERT INTO @ VALUES (4, 1)`))
		a.Fails("40P01", `COMMIT`)
		assert.Equal(t, "0 0 0 0 0", s.each(`SELECT count(*) FROM @ WHERE id = 4`))

		a.Notices = nil
		a.Exec(`BEGIN ISOLATION LEVEL SERIALIZABLE; ` + s.add(1) + `; COMMIT`)
		assert.Equal(t, s.Grid == tightStock(t), len(a.Notices) == 1 && a.Notices[0].Code == "01N01", a.Notices)

		// A change that has all the connections that it may can still read the other cells.
		a.Exec(`BEGIN; ` + s.add(0, "1,1..3,1"))
		assert.Equal(t, "5", a.Row(`SELECT count(*) FROM query_json('SELECT 1')`))
		a.Exec(`COMMIT`)
		assert.Equal(t, "10", a.Row(s.sql(`SELECT sum(n) FROM query('SELECT n FROM @ WHERE id = 1') AS (c cds, n int)`)))
		a.Exec(s.exec(`DROP TABLE @`))
		assert.Equal(t, "t t t t t", s.each(`SELECT to_regclass('@') IS NULL`))
	})
}

func TestAWideChangeReturnsRowsOnlyIfItIsPrepared(t *testing.T) {
	const returning = `SELECT count(*) FROM exec_json('UPDATE @ SET n = 7 WHERE id = 1 RETURNING n')`
	s := newScene(t, tightPrepared(t))
	assert.Equal(t, "5", s.a.Caller(t).Row(s.sql(returning)))
	assert.Equal(t, "7 7 7 7 7", s.values())

	s = newScene(t, tightStock(t))
	assert.Contains(t, s.a.Caller(t).Fails("53300", s.sql(returning)).Hint, "max_prepared_transactions")
	assert.Equal(t, "0 0 0 0 0", s.values())
}

func TestChangesThatCompeteForConnectionsCommitInOneOrder(t *testing.T) {
	onBothTight(t, func(t *testing.T, s scene) {
		var changes []*testgrid.Pending
		for i, cell := range s.Cells {
			changes = append(changes, cell.Caller(t).Begin(s.exec(fmt.Sprintf(`UPDATE @ SET n = 10 * n + %d WHERE id = 1`, i+1))))
		}
		for _, change := range changes {
			change.Rows()
		}
		values := strings.Fields(s.values())
		require.Len(t, slices.Compact(values), 1, values)
		assert.Len(t, values[0], 5)

		// Each of these fits the connections, but not beside the other.
		changes = nil
		for _, target := range []string{"1,1..2,1", "3,1..5,1", "1,1..2,1", "3,1..5,1"} {
			changes = append(changes, s.a.Caller(t).Begin(s.exec(`UPDATE @ SET n = n + 1 FROM pg_sleep(0.05) WHERE id = 2`, target)))
		}
		for _, change := range changes {
			change.Rows()
		}
		assert.Equal(t, "2 2 2 2 2", s.each(`SELECT n FROM @ WHERE id = 2`))
	})
}

func TestCallsNeverMixTheVersionsOfAWideLoad(t *testing.T) {
	g := tightStock(t)
	a, reader := g.Cells[0].Caller(t), g.Cells[4].Caller(t)
	script := func(version int) string {
		return fmt.Sprintf(`CREATE FUNCTION release() RETURNS int LANGUAGE sql AS 'SELECT %d'`, version)
	}
	a.Exec(`SELECT logic_deploy($1)`, script(1))
	assert.NotEmpty(t, a.Rows(`SELECT * FROM logic_plan($1)`, script(2)))
	load := a.Begin(`SELECT logic_deploy($1)`, script(2))
	const versions = `SELECT count(DISTINCT n), max(n) FROM query('SELECT release()') AS (c cds, n int)`
	for !load.Ended() {
		require.Contains(t, []string{"1|1", "1|2"}, reader.Row(versions))
	}
	load.Rows()
	assert.Equal(t, "1|2", reader.Row(versions))
}

func TestACellIsRemovedOnlyOnceItsChangesHaveEnded(t *testing.T) {
	s := newScene(t, testgrid.New(t, 3, 1, testgrid.Packed()))
	a := s.a.Caller(t, `BEGIN`, s.add(1))
	removal := s.b.Caller(t).Begin(`SELECT remove_cell('(3,1)')`)
	a.Exec(`SELECT pg_sleep(0.3)`)
	assert.False(t, removal.Ended())
	a.Exec(`COMMIT`)
	removal.Rows()
	a.Exec(s.add(1))
	assert.Equal(t, "2 2 1", s.values())
}
