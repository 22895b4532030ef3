package jobs

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// scenario runs a test on a simulated 2x2 grid with two slots a cell. Its times are simulated too.
func scenario(t *testing.T, test func(t *testing.T, g *simGrid, home, far *simCell)) {
	synctest.Test(t, func(t *testing.T) {
		g := newSimGrid(t, 2, 2, 2)
		test(t, g, g.cells[0], g.cells[3])
	})
}

// takes makes the task an echo whose time, or error, the test chooses for each cell and segment.
func (g *simGrid) takes(choose func(at grid.Coord, segment int64) (time.Duration, error)) {
	g.task = func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error) {
		took, err := choose(at, lo)
		if err != nil {
			return "", err
		}
		return echo(took)(ctx, at, lo, hi, payload)
	}
}

func segments(n int64) Job { return Job{Kind: KindRange, Span: Span{Hi: n}} }

func mostAttempts(j simJob) int {
	return slices.MaxFunc(j.results(), func(a, b Result) int { return a.Attempts - b.Attempts }).Attempts
}

var errDivision = grid.Faultf("22012", "division by zero")

func TestFasterCellsDoMore(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.takes(func(at grid.Coord, _ int64) (time.Duration, error) {
			if at == far.at {
				return 10 * time.Millisecond, nil
			}
			return 100 * time.Millisecond, nil
		})
		j := g.submit(home, segments(1300))
		g.await(j, Done, 6*time.Second) // 5 s with no slot ever idle
		require.InDelta(t, 1000, j.cellsUsed()[far.at], 100)
	})
}

func TestSlotsHoldAcrossHomes(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		var mu sync.Mutex
		busy, peak := map[grid.Coord]int{}, 0
		count := func(at grid.Coord, change int) {
			mu.Lock()
			defer mu.Unlock()
			busy[at] += change
			peak = max(peak, busy[at])
		}
		g.task = func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error) {
			count(at, 1)
			defer count(at, -1)
			return echo(time.Second)(ctx, at, lo, hi, payload)
		}
		first, second := g.submit(home, segments(40)), g.submit(far, segments(40))
		g.await(first, Done, 12*time.Second)
		g.await(second, Done, 12*time.Second)
		require.Equal(t, 2, peak)
		require.Equal(t, 1, mostAttempts(first))
	})
}

func TestSmallJobPassesBigOne(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.task = func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error) {
			if payload == "{big}" {
				return echo(3*time.Second)(ctx, at, lo, hi, payload)
			}
			return echo(time.Millisecond)(ctx, at, lo, hi, payload)
		}
		g.submit(home, Job{Kind: KindRange, Task: "big", Span: Span{Hi: 100_000_000}})
		time.Sleep(time.Second)
		g.await(g.submit(home, segments(500)), Done, 4*time.Second)
		g.await(g.submit(far, segments(8)), Done, 7*time.Second)
	})
}

func TestQuickSegmentsDoNotWaitBehindASlowOne(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.takes(func(_ grid.Coord, segment int64) (time.Duration, error) {
			if segment == 2500 {
				return time.Hour, nil
			}
			return 100 * time.Microsecond, nil
		})
		j := g.submit(home, segments(5000))
		job := g.await(j, Running, time.Second)
		require.Equal(t, []int64{4999, 2499}, []int64{job.Done, job.DoneThrough})
	})
}

func TestMinAndMaxCells(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.kill(far)
		time.Sleep(time.Second)
		job := segments(500)
		job.MinCells = 4
		j := g.submit(home, job)
		require.Contains(t, g.await(j, Waiting, time.Second).WaitingFor, "min_cells = 4: task  can run on 3 of the 4")
		g.heal()
		g.await(j, Done, 5*time.Second)

		job.MinCells, job.MaxCells = 1, 2
		j = g.submit(home, job)
		g.await(j, Done, 5*time.Second)
		require.Len(t, j.cellsUsed(), 2)
	})
}

func TestCellThatJoinsGetsWork(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = echo(time.Second)
		j := g.submit(home, segments(100))
		time.Sleep(2 * time.Second)
		late := &simCell{at: grid.Coord{X: 3, Y: 1}, db: newSimDatabase()}
		g.mu.Lock()
		g.cells = append(g.cells, late)
		g.mu.Unlock()
		g.heal()
		g.await(j, Done, time.Minute)
		require.Greater(t, j.cellsUsed()[late.at], 10)
	})
}

func TestLostSegmentsRunElsewhereWithinTenSeconds(t *testing.T) {
	for name, test := range map[string]struct {
		fault    func(*simGrid, *simCell)
		attempts int
	}{
		"killed":  {(*simGrid).kill, 2},
		"frozen":  {func(_ *simGrid, c *simCell) { c.cutOff.Store(true) }, 2},
		"stopped": {(*simGrid).stop, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
				g.task = echo(time.Minute) // many times the lease of a silent cell
				j := g.submit(home, segments(4))
				time.Sleep(20 * time.Second)
				test.fault(g, far)
				g.await(j, Done, 10*time.Second+time.Minute)
				g.requireEchoed(j)
				attempts := 0
				for _, result := range j.results() {
					attempts += result.Attempts
				}
				require.Equal(t, 3+test.attempts, attempts)
			})
		})
	}
}

func TestOnlyPureStragglersAreRaced(t *testing.T) {
	for pure, want := range map[bool]State{true: Done, false: Running} {
		scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
			g.pure = pure
			g.takes(func(at grid.Coord, _ int64) (time.Duration, error) {
				if at == far.at {
					return time.Hour, nil
				}
				return 50 * time.Millisecond, nil
			})
			j := g.submit(home, segments(20))
			if g.await(j, want, 3*time.Second); pure {
				g.requireEchoed(j)
				require.Equal(t, 1, mostAttempts(j))
			}
		})
	}
}

func TestRetriesBackOffAndRunOut(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		tries := make(chan time.Time, 100)
		g.takes(func(_ grid.Coord, segment int64) (time.Duration, error) {
			if segment == 3 {
				tries <- time.Now()
				return 0, errDivision
			}
			return time.Millisecond, nil
		})
		job := g.await(g.submit(home, segments(5)), Failed, 5*time.Second)
		require.Len(t, tries, 3)
		first, second, third := <-tries, <-tries, <-tries
		require.GreaterOrEqual(t, second.Sub(first), 250*time.Millisecond)
		require.GreaterOrEqual(t, third.Sub(second), 500*time.Millisecond)
		require.Equal(t, "22012", job.LastError.GetCode())
		require.Regexp(t, `^segment 3 on cell \(\d,\d\): division by zero \(attempt 3\)$`, job.LastError.GetMessage())
	})
}

func TestTaskThatAlwaysFailsEndsAHugeJob(t *testing.T) {
	for _, maxCells := range []int{0, 1} {
		scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
			var runs atomic.Int64
			g.takes(func(grid.Coord, int64) (time.Duration, error) { runs.Add(1); return 0, errDivision })
			job := segments(100_000_000)
			job.MaxCells = maxCells
			g.await(g.submit(home, job), Failed, 5*time.Second)
			require.Less(t, runs.Load(), int64(4*maxQueued))
		})
	}
}

func TestCellThatFailsEverythingUsesNoAttempts(t *testing.T) {
	for _, job := range []Job{{Attempts: 1}, {Attempts: 3}, {Attempts: 1, MaxCells: 1}, {Attempts: 2, MaxCells: 2}} {
		for bad := range 4 {
			scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
				g.takes(func(at grid.Coord, _ int64) (time.Duration, error) {
					if at == g.cells[bad].at {
						return 0, errDivision
					}
					return 3 * time.Second, nil
				})
				job.Kind, job.Hi = KindRange, 30
				j := g.submit(home, job)
				g.await(j, Done, time.Minute)
				g.requireEchoed(j)
			})
		}
	}
}

func TestTimeoutUsesAnAttempt(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = echo(time.Hour)
		job := segments(1)
		job.Timeout, job.Attempts = time.Second, 2
		job = g.await(g.submit(home, job), Failed, 3*time.Second)
		require.Contains(t, job.LastError.GetMessage(), "passed the job's timeout of 1s (attempt 2)")
	})
}

func TestCancelledWorkDoesNotRestart(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		var starts atomic.Int64
		g.takes(func(grid.Coord, int64) (time.Duration, error) { starts.Add(1); return time.Hour, nil })
		j := g.submit(home, segments(100))
		time.Sleep(time.Second)
		far.cutOff.Store(true)
		require.NoError(t, home.process.home.cancel(t.Context(), j.id))
		require.Equal(t, Cancelled, j.status().State)
		g.kill(home)
		g.heal()
		time.Sleep(time.Minute)
		require.EqualValues(t, 8, starts.Load())
		require.True(t, far.process.worker.slots.TryAcquire(2))
	})
}

func TestNewLogicFailsARunningJob(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.task = echo(time.Second)
		j := g.submit(home, segments(100))
		time.Sleep(2 * time.Second)
		far.process.node.Publish(func(r *wire.Record) { r.LogicVersion = 2 })
		require.Contains(t, g.await(j, Failed, time.Second).LastError.GetMessage(), "Logic version 2 was loaded while the job ran on version 1")
	})
}

func TestBackfillResumesFromARestoredDatabase(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		g.task = func(ctx context.Context, at grid.Coord, lo, _ int64, _ string) (string, error) {
			return backfill(ctx, at, lo)
		}
		g.kill(g.cells[1])
		j := g.submit(home, Job{Kind: KindEach})
		job := g.await(j, Running, time.Minute)
		require.Equal(t, []any{int64(3), "cells that are down or behind: (1,2)"}, []any{job.Done, job.WaitingFor})

		g.kill(far) // it had finished, and goes back to its fifth batch
		far.db.update(func() { far.db.batches[j.id.String()] = far.db.batches[j.id.String()][:5] })
		g.heal()
		g.await(j, Done, time.Minute)
		g.requireBackfilled(j)
	})
}

func TestBatchThatKeepsBreakingItsConnectionFailsTheJob(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, far *simCell) {
		// Each batch on the far cell breaks as often as it may, and its third once more.
		breaks := map[int64]int{}
		g.task = func(ctx context.Context, at grid.Coord, lo, _ int64, _ string) (string, error) {
			if at == far.at {
				if breaks[lo]++; breaks[lo] < maxBreaks || lo == 3 {
					return "", grid.Ended(grid.Unknown, errSimDown)
				}
			}
			return backfill(ctx, at, lo)
		}
		message := g.await(g.submit(home, Job{Kind: KindEach}), Failed, time.Minute).LastError.GetMessage()
		require.Regexp(t, `^batch 3 on cell .* broke: .* \(5 times in a row\)$`, message)
	})
}

func TestHomeThatDiesChargesTheSegmentsThatRan(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		g.task = echo(time.Minute)
		j := g.submit(home, segments(4))
		time.Sleep(time.Second)
		g.kill(home)
		g.heal()
		g.await(j, Done, 3*time.Minute)
		g.requireEchoed(j)
		require.Equal(t, 2, mostAttempts(j))
	})
}

func TestHomeThatStopsCleanlyChargesNothing(t *testing.T) {
	// Some of these stops fall in the middle of a save.
	for after := 2 * time.Millisecond; after < 2*saveInterval; after += 700 * time.Microsecond {
		synctest.Test(t, func(t *testing.T) {
			g := newSimGrid(t, 2, 1, 2)
			g.task = echo(time.Second)
			job := segments(4)
			job.Attempts = 1
			j := g.submit(g.cells[0], job)
			time.Sleep(after)
			g.stop(j.home)
			g.heal()
			g.await(j, Done, time.Minute)
		})
	}
}

func TestSegmentThatKillsItsHomeFailsTheJob(t *testing.T) {
	for _, fatal := range []int64{1, 300} {
		scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
			// It strikes at once, before the home would save by itself.
			g.takes(func(_ grid.Coord, segment int64) (time.Duration, error) {
				if segment == fatal {
					home.db.failing.Store(true)
					return time.Hour, nil
				}
				return 100 * time.Microsecond, nil
			})
			j := g.submit(home, segments(500))
			for range 10 {
				time.Sleep(5 * time.Second)
				g.kill(home)
				g.heal()
			}
			require.Regexp(t, `the job's home stopped .* \(attempt 3\)$`, g.await(j, Failed, 0).LastError.GetMessage())
		})
	}
}

func TestCallerThatGivesUpDisturbsNoOtherJob(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		var starts atomic.Int64
		g.takes(func(grid.Coord, int64) (time.Duration, error) { starts.Add(1); return 30 * time.Millisecond, nil })
		j := g.submit(home, segments(40))
		for range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Microsecond)
			_ = home.process.home.wait(ctx, uuid.New()) // saves every job before it looks for this one
			cancel()
		}
		g.await(j, Done, time.Minute)
		require.EqualValues(t, 40, starts.Load())
	})
}
