package soak_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// injectFault harms one or two cells, for less or more time than it takes to notice, and undoes the harm.
func injectFault(t *testing.T, g *testgrid.Grid, witnesses []*testgrid.Cell, random *rand.Rand) {
	for _, i := range random.Perm(cells)[:1+random.IntN(2)] {
		victim := g.Cells[i]
		ways := []func(*testing.T, *testgrid.Cell) (undo func()){freeze, freezeBackends, endBackends, kill, stop}
		if slices.Contains(witnesses, victim) {
			ways = ways[:3]
		}
		defer ways[random.IntN(len(ways))](t, victim)()
	}
	longest := 500 * time.Millisecond
	if random.IntN(3) == 0 {
		longest = min(cell.DefaultDeadAfter*3/2, *length/2)
	}
	time.Sleep(time.Duration(random.Int64N(int64(longest))))
}

func freeze(t *testing.T, victim *testgrid.Cell) func() {
	victim.Freeze(t)
	return func() { victim.Thaw(t) }
}

func kill(t *testing.T, victim *testgrid.Cell) func() {
	victim.Kill(t)
	return func() { restart(t, victim) }
}

func stop(t *testing.T, victim *testgrid.Cell) func() {
	victim.Stop(t)
	return func() { restart(t, victim) }
}

// restart waits for the start to end, since a process that loses its database while starting exits.
func restart(t *testing.T, victim *testgrid.Cell) {
	victim.Start(t)
	victim.WaitState(t, victim, "up")
}

const ownBackends = ` FROM pg_stat_activity WHERE application_name LIKE 'narugn%' AND datname = current_database()`

func endBackends(t *testing.T, victim *testgrid.Cell) func() {
	victim.Exec(t, `SELECT pg_terminate_backend(pid)`+ownBackends)
	return func() {}
}

func freezeBackends(t *testing.T, victim *testgrid.Cell) func() {
	pids := victim.Rows(t, `SELECT pid`+ownBackends)
	signal := func(signal syscall.Signal) {
		for _, text := range pids {
			pid, err := strconv.Atoi(text)
			require.NoError(t, err)
			_ = syscall.Kill(pid, signal) // a backend may have ended meanwhile
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}
