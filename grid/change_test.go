package grid_test

import (
	"context"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// inQuietGrid runs a test on a row of four cells that never fail.
func inQuietGrid(t *testing.T, prepares bool, test func(s *changeSimulation, begin func(from int) *commit.Change)) {
	s := newChangeSimulation(1, map[string]int{})
	s.places = grid.Rectangle(4, 1)
	s.run(t, func() bool { return prepares }, 2, func() {
		test(s, func(from int) *commit.Change {
			time.Sleep(time.Millisecond) // so that it is younger than the last
			c, err := s.managers[s.world.Process(s.places[from])].Begin(commit.Info{ID: commit.NewID()}, 0)
			assert.NoError(t, err)
			return c
		})
	})
}

func step(c *commit.Change, key int, cells ...grid.Coord) error {
	_, err := c.Step(context.Background(), work(write{Change: c.ID(), Key: key}, cells))
	return err
}

func end(c *commit.Change) error {
	_, err := c.Commit(context.Background())
	return err
}

// Each count is a round trip to a database. Those of prepares, decisions and commits wait for its disk.
func TestWhatAChangeCosts(t *testing.T) {
	for name, test := range map[string]struct {
		prepares bool
		cells    int
		want     map[string]int
	}{
		"one cell":   {true, 1, map[string]int{"steps": 1, "commits": 1}},
		"prepared":   {true, 4, map[string]int{"steps": 4, "prepares": 4, "decisions": 1, "commits": 4}},
		"unprepared": {false, 4, map[string]int{"steps": 4, "votes": 4, "decisions": 1, "commits": 4}},
	} {
		inQuietGrid(t, test.prepares, func(s *changeSimulation, begin func(int) *commit.Change) {
			var got map[string]int
			for range 2 { // the first also stores the notes
				s.Locked(func() { clear(s.tally) })
				c := begin(0)
				assert.NoError(t, step(c, 1, s.places[:test.cells]...))
				assert.NoError(t, end(c))
				s.Locked(func() { got = maps.Clone(s.tally) })
			}
			assert.Equal(t, test.want, got, name)
		})
	}
}

func TestChangesOfOneRowQueueWithoutErrors(t *testing.T) {
	inQuietGrid(t, false, func(s *changeSimulation, begin func(int) *commit.Change) {
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for range 10 {
					c := begin(caller % 4)
					assert.NoError(t, step(c, 1, s.places...))
					assert.NoError(t, end(c))
				}
			})
		}
		callers.Wait()
		assert.Len(t, s.databases[s.places[3]].rows[1], 160)
	})
}

func TestADeadlockAcrossCellsEndsTheYoungerChangeWithinTwoSeconds(t *testing.T) {
	inQuietGrid(t, true, func(s *changeSimulation, begin func(int) *commit.Change) {
		older, younger, a, b := begin(0), begin(1), s.places[2], s.places[3]
		assert.NoError(t, step(older, 1, a))
		assert.NoError(t, step(younger, 1, b))
		var callers sync.WaitGroup
		callers.Go(func() {
			assert.NoError(t, step(older, 1, b))
			assert.NoError(t, end(older))
		})
		began := time.Now()
		assert.Equal(t, commit.CodeDeadlock, grid.AsFault(step(younger, 1, a)).GetCode())
		assert.Less(t, time.Since(began), 2*time.Second)
		younger.Rollback()
		callers.Wait()
	})
}

func TestAWaitingStepHoldsNobodyUpForASecond(t *testing.T) {
	inQuietGrid(t, false, func(s *changeSimulation, begin func(int) *commit.Change) {
		slow, waiting, quick := begin(0), begin(0), begin(0)
		assert.NoError(t, step(slow, 1, s.places[3]))
		var callers sync.WaitGroup
		callers.Go(func() {
			patient := work(write{Key: 1}, s.places)
			patient.Patience = 5 * time.Second
			_, err := waiting.Step(context.Background(), patient)
			assert.Equal(t, grid.CodeLockTimeout, grid.AsFault(err).GetCode())
			assert.Contains(t, grid.AsFault(err).GetDetail(), "a session")
		})
		time.Sleep(time.Second)
		began := time.Now()
		assert.NoError(t, step(quick, 1, s.places[0]))
		assert.Less(t, time.Since(began), time.Second)
		callers.Wait()
	})
}

func TestACleanStopLeavesNothingUnfinished(t *testing.T) {
	for after := range 30 {
		inQuietGrid(t, after%2 == 0, func(s *changeSimulation, begin func(int) *commit.Change) {
			c, last := begin(0), s.places[3]
			var stopped sync.WaitGroup
			stopped.Go(func() {
				time.Sleep(time.Duration(after) * time.Millisecond)
				s.managers[s.world.Process(last)].Drain()
				s.Locked(func() {
					db := s.databases[last]
					assert.Zero(t, len(db.open)+len(db.prepared)+len(db.notes), "stopped after %d ms", after)
				})
			})
			if step(c, 1, s.places...) == nil {
				assert.NoError(t, end(c))
			}
			stopped.Wait()
		})
	}
}
