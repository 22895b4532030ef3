package jobs

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// submitSingles submits jobs of one segment each, for the numbers from 1 to n.
func (g *simGrid) submitSingles(home *simCell, n int, job Job) (jobs []simJob) {
	for i := range int64(n) {
		job.Kind, job.Lo, job.Hi = KindRange, i+1, i+1
		jobs = append(jobs, g.submit(home, job))
	}
	return jobs
}

func (g *simGrid) awaitEchoes(jobs []simJob, within time.Duration) {
	g.t.Helper()
	deadline := time.Now().Add(within)
	for _, j := range jobs {
		g.await(j, Done, time.Until(deadline))
		g.requireEchoed(j)
	}
}

// countStarts is takes that also counts how often each number's segment has started.
func (g *simGrid) countStarts(choose func(at grid.Coord, n int64) (time.Duration, error)) (starts func(n int64) int) {
	var mu sync.Mutex
	counts := map[int64]int{}
	g.takes(func(at grid.Coord, n int64) (time.Duration, error) {
		mu.Lock()
		defer mu.Unlock()
		counts[n]++
		return choose(at, n)
	})
	return func(n int64) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[n]
	}
}

// mostOvertaken returns how far ahead of an unfinished job, in the order of submission, another has finished.
func mostOvertaken(jobs []simJob) (most int) {
	db := jobs[0].home.db
	var latest []time.Time // the latest end among the jobs up to each
	db.update(func() {
		for i, j := range jobs {
			at := db.endedAt[j.id]
			first, _ := slices.BinarySearchFunc(latest, at.Add(1), time.Time.Compare)
			if most = max(most, i-first); i > 0 && latest[i-1].After(at) {
				at = latest[i-1]
			}
			latest = append(latest, at)
		}
	})
	return most
}

func TestBacklogFinishesOldestFirstWithFewJobsActive(t *testing.T) {
	for size, count := range map[int64]int{4: 1000, 40: 200} {
		scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
			h, mostRuns := home.process.home, 0
			g.task = func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error) {
				h.mu.Lock()
				mostRuns = max(mostRuns, len(h.runs))
				h.mu.Unlock()
				return echo(50*time.Millisecond)(ctx, at, lo, hi, payload)
			}
			var jobs []simJob
			for range count {
				jobs = append(jobs, g.submit(home, segments(size)))
			}
			g.awaitEchoes(jobs, time.Duration(int64(count)*size)*50*time.Millisecond/8*11/10) // all eight slots stay busy
			require.LessOrEqual(t, mostRuns, 2*minActive)
			require.Less(t, mostOvertaken(jobs), map[int64]int{4: 3, 40: 2 * minActive}[size])
		})
	}
}

func TestQuickJobsTravelTogetherAndAreSavedOnce(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = echo(100 * time.Microsecond)
		jobs := g.submitSingles(home, 20_000, Job{})
		g.awaitEchoes(jobs, 500*time.Millisecond) // a lease for each would take more than 2 s
		require.Less(t, home.db.updates.Load(), int64(20_100))
		require.Less(t, mostOvertaken(jobs), 8*maxDispatchJobs)
	})
}

func TestNoJobWaitsForAnothersBacklog(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = echo(time.Second)
		held := g.submitSingles(home, 2*maxActive, Job{MinCells: 5})
		g.submitSingles(home, 2*maxActive, Job{})
		time.Sleep(time.Second)
		require.Contains(t, held[0].status().WaitingFor, "min_cells = 5")
		for _, other := range []Job{{Task: "other"}, {SubmittedBy: "other"}, {Target: "2,2"}} {
			g.awaitEchoes(g.submitSingles(home, 1, other), 2100*time.Millisecond)
		}
	})
}

func TestAJobDoesNotShareTheFateOfThoseItTravelsWith(t *testing.T) {
	const slow, failing, cancelledEarly = 1500, 2500, 1501
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		reached := make(chan struct{}, 1)
		starts := g.countStarts(func(_ grid.Coord, n int64) (time.Duration, error) {
			switch n {
			case slow:
				backoff.Wake(reached)
				return time.Hour, nil
			case failing:
				return 0, errDivision
			}
			return 100 * time.Microsecond, nil
		})
		jobs := g.submitSingles(home, 5000, Job{})
		<-reached
		h := home.process.home
		h.mu.Lock()
		require.True(t, h.runs[jobs[cancelledEarly-1].id].lease.dispatch == h.runs[jobs[slow-1].id].lease.dispatch)
		h.mu.Unlock()
		require.NoError(t, h.cancel(t.Context(), jobs[cancelledEarly-1].id))

		require.Contains(t, g.await(jobs[failing-1], Failed, 5*time.Second).LastError.GetMessage(), "division by zero (attempt 3)")
		require.Equal(t, 1, g.await(jobs[slow-1], Running, 0).CellsAtWork)
		require.NoError(t, h.cancel(t.Context(), jobs[slow-1].id))
		for i, j := range jobs {
			n := int64(i + 1)
			want, special := map[int64]int{slow: 1, failing: 3, cancelledEarly: 0}[n]
			if !special {
				g.awaitEchoes([]simJob{j}, 0)
				want = 1
			}
			require.Equal(t, want, starts(n), "starts of job %d", n)
		}
		time.Sleep(time.Second)
		for _, c := range g.cells {
			require.Zero(t, c.process.worker.busy.Load())
		}
	})
}

func TestCellThatFailsEverythingDoesNotEatABacklog(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.takes(func(at grid.Coord, _ int64) (time.Duration, error) {
			if at == far.at {
				return 0, errDivision
			}
			return time.Millisecond, nil
		})
		jobs := g.submitSingles(home, 5000, Job{})
		g.awaitEchoes(jobs, 5*time.Second)
		require.Less(t, len(slices.DeleteFunc(jobs, func(j simJob) bool { return mostAttempts(j) == 1 })), 50)
	})
}

func TestQuickJobThatKillsItsHomeFailsAlone(t *testing.T) {
	const fatal = 700
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.takes(func(_ grid.Coord, n int64) (time.Duration, error) {
			if n == fatal {
				home.db.failing.Store(true)
				return time.Hour, nil
			}
			return 100 * time.Microsecond, nil
		})
		jobs := g.submitSingles(home, 1000, Job{})
		for range 10 {
			time.Sleep(5 * time.Second)
			g.kill(home)
			g.heal()
		}
		g.await(jobs[fatal-1], Failed, 0)
		failed := slices.DeleteFunc(jobs, func(j simJob) bool { return j.status().State == Done })
		require.LessOrEqual(t, len(failed), 16, "only those that ran beside it each time may fail too")
	})
}

func TestJobWhoseItemsCannotBeReadFails(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		home.db.lacksItems.Store(true)
		job := g.await(g.submit(home, Job{Kind: KindMap, Span: Span{Hi: 1000}}), Failed, 5*time.Second)
		require.Contains(t, job.LastError.GetMessage(), "its item cannot be read at the job's home: division by zero")
	})
}
