package jobs

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
)

func TestCleanStopRepeatsNoSegmentThatEndsInTime(t *testing.T) {
	for _, takes := range []time.Duration{3 * time.Millisecond, stopGrace / 2} {
		for _, stopsHome := range []bool{true, false} {
			scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
				var starts atomic.Int64
				g.takes(func(grid.Coord, int64) (time.Duration, error) { starts.Add(1); return takes, nil })
				job := segments(300)
				job.Attempts = 1
				j := g.submit(home, job)
				singles := append(g.submitSingles(home, 100, Job{Attempts: 1}), g.submitSingles(home, 300, Job{Task: "together"})...)
				time.Sleep(takes * 101 / 2)
				if stopsHome {
					g.stop(home)
				} else {
					g.stop(far)
				}
				g.heal()
				g.await(j, Done, time.Hour)
				g.awaitEchoes(singles, time.Hour)
				require.EqualValues(t, 700, starts.Load(), "segments of %v, and the home stops: %v", takes, stopsHome)
			})
		}
	}
}

func TestStoppingHomeKeepsASegmentThatCommitsAsItIsCut(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = func(ctx context.Context, _ grid.Coord, _, _ int64, _ string) (string, error) {
			<-ctx.Done()
			return "{late}", nil
		}
		j := g.submit(home, segments(4))
		time.Sleep(time.Second)
		g.stop(home)
		g.await(j, Done, 0)
	})
}

func TestFrozenWorkerDoesNotHoldUpAStop(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.task = echo(time.Minute)
		j := g.submit(home, segments(4))
		time.Sleep(time.Second)
		far.cutOff.Store(true)
		began := time.Now()
		g.stop(home)
		require.Less(t, time.Since(began), stopGrace+stopTimeout+time.Second)
		g.heal()
		g.await(j, Done, 3*time.Minute)
	})
}
