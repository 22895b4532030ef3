package deploy_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/service/deploy"
)

func TestAnUnchangedDeployChangesNothing(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	require.Equal(t, []string{"would load version 1 on 3", "added function answer() on 3"}, a.run(strict, deploy.Plan, answer(1)))
	require.Equal(t, []string{"loaded version 1 on 3", "added function answer() on 3"}, a.run(strict, deploy.Deploy, answer(1)))
	require.Equal(t, []string{"unchanged version 1 on 3"}, c.run(strict, deploy.Deploy, answer(1)))
	requireLogic(t, 1, "1<0", a, b, c)

	b.Exec(t, "CREATE OR REPLACE FUNCTION narugn_logic.answer() RETURNS int RETURN 0")
	require.Equal(t, []string{"loaded version 2 on 3", "changed function answer() on 1"}, a.run(strict, deploy.Deploy, answer(1)))
	require.Equal(t, []string{"loaded version 3 on 3"}, a.run(strict, deploy.Deploy, answer(1)+"-- another text"))
	require.Equal(t, []string{"loaded version 4 on 3"}, a.run(strict, deploy.Load, answer(1)+"-- another text"))
	requireLogic(t, 1, "1<0 2<1 3<2 4<3", a, b, c)
}

func TestALoadCanWaitWithoutALimit(t *testing.T) {
	t.Parallel()
	a := newCells(t, 1)[0]
	for n := range 2 {
		a.run(admin(false, "lock_timeout", "0"), deploy.Load, copied(n+1))
	}
	requireLogic(t, 2, "1<0 2<1", a)
}

func TestAFailureChangesNoCell(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	a.run(strict, deploy.Load, answer(1))
	c.Exec(t, "CREATE TABLE narugn_logic.by_hand ()")
	_, err := a.try(partial, deploy.Load, answer(2))
	requireCode(t, "2BP01", err, "by_hand")

	c.Exec(t, "DROP TABLE narugn_logic.by_hand")
	gone, left := strict, errors.New("the caller has left")
	gone.Confirm = func(commit.ID) error { return left }
	_, err = a.try(gone, deploy.Load, answer(2))
	require.ErrorIs(t, err, left)
	requireLogic(t, 1, "1<0", a, b, c)
}

func TestAPartialLoadNeedsMoreThanHalfOfTheCells(t *testing.T) {
	t.Parallel()
	cells := newCells(t, 4)
	link(cells...)
	a := cells[0]
	a.lose(cells[3])
	_, err := a.try(strict, deploy.Load, answer(1))
	requireCode(t, grid.CodeUnreachable, err, "(4,1)")
	require.Equal(t, "loaded version 1 on 3", a.run(partial, deploy.Load, answer(1))[0])
	require.Equal(t, []string{"{" + cells[3].Name + "}"}, a.Rows(t, "SELECT absent FROM narugn.logic_version"))

	a.lose(cells[2])
	_, err = a.try(partial, deploy.Load, answer(2))
	requireCode(t, grid.CodeUnreachable, err, "more than half of the 4 cells, and only 2")
	requireLogic(t, 1, "1<0", cells[:3]...)
}

// stuck keeps a cell from loading anything, and returns once it has found that out.
func (c *cell) stuck() (release func()) {
	c.Exec(c.t, "CREATE TABLE narugn_logic.by_hand ()")
	c.inBackground(c.Follow)
	c.await(func(m *grid.Map) bool { return m.Self.Behind != "" })
	return func() { c.Exec(c.t, "DROP TABLE narugn_logic.by_hand") }
}

func TestALoadBuildsOnTheNewestVersionWhoeverLeadsIt(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	a.run(strict, deploy.Load, answer(1))
	a.lose(c)
	a.run(partial, deploy.Load, answer(2))
	c.start()
	link(b, c)
	release := c.stuck()
	require.Contains(t, c.Node.Map().Self.Behind, "by_hand")

	_, err := c.try(strict, deploy.Load, answer(3))
	requireCode(t, grid.CodeNotReady, err, "it has Logic version 1, and the load builds on version 2")
	_, err = c.RollBack(t.Context(), partial, nil, noNotices{})
	requireCode(t, grid.CodeNotReady, err, "behind")
	require.Equal(t, "loaded version 3 on 2", c.run(partial, deploy.Load, answer(3))[0])

	release()
	c.await(func(m *grid.Map) bool { return m.Self.LogicVersion == 3 })
	requireLogic(t, 3, "1<0 2<1 3<2", a, b, c)
}

func TestOfTwoVersionsWithOneNumberTheMoreCommonWins(t *testing.T) {
	t.Parallel()
	for _, answers := range [][2]int{{1, 2}, {2, 1}} { // so that neither hash decides
		cells := newCells(t, 3)
		a, b, c := cells[0], cells[1], cells[2]
		a.run(strict, deploy.Load, answer(answers[0]))
		link(b, c)
		b.run(strict, deploy.Load, answer(answers[1]))
		link(a, b)
		awaitCells(a, b, c)
		a.catchUp(b)
		requireLogic(t, answers[1], "1<0", a, b, c)
	}
}

func TestARollbackIsANewVersion(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	rollBack := func(to *int64) error {
		_, err := b.RollBack(t.Context(), strict, to, noNotices{})
		return err
	}
	a.run(strict, deploy.Load, answer(1))
	requireCode(t, grid.CodeUndefined, rollBack(nil), "no earlier Logic")
	a.run(strict, deploy.Load, answer(2))
	a.run(strict, deploy.Load, answer(2))

	require.NoError(t, rollBack(nil))
	requireLogic(t, 1, "1<0 2<1 3<2 4<3", a, b, c)
	require.NoError(t, rollBack(nil))
	requireLogic(t, 2, "1<0 2<1 3<2 4<3 5<4", a, b, c)
	requireCode(t, grid.CodeUndefined, rollBack(new(int64(9))), "no Logic version 9")
	require.NoError(t, rollBack(new(int64(1))))
	require.Equal(t, []string{"4|1", "5|3", "6|1"}, c.Rows(t, "SELECT version, restores FROM narugn.logic_history WHERE restores > 0 ORDER BY 1"))
}

func TestACellThatWasAwayReplaysEachVersion(t *testing.T) {
	t.Parallel()
	a, b, c := newRow(t)
	version := func(column, carry string) string {
		return "CREATE TABLE t (" + column + " int); SELECT narugn.state_table('t', '" + carry + "'); INSERT INTO t VALUES (1);" +
			"CREATE FUNCTION answer() RETURNS int RETURN (TABLE t)"
	}
	a.run(strict, deploy.Load, version("euros", ""))
	a.lose(c)
	a.run(partial, deploy.Load, version("cents", "SELECT euros * 100 FROM old"))
	a.run(partial, deploy.Load, version("gross", "SELECT cents + 20 FROM old"))
	c.start()
	link(b, c)
	c.catchUp(a)
	requireLogic(t, 120, "1<0 2<1 3<2", a, b, c)
}

func TestOldLogicIsSweptAfterEachLoad(t *testing.T) {
	t.Parallel()
	a := newCells(t, 1)[0]
	a.inBackground(a.Sweep)
	for n := range 3 {
		a.run(strict, deploy.Load, answer(n))
	}
	a.WaitRows(t, "SELECT count(*) FROM pg_proc WHERE proname = 'answer'", "1")
}
