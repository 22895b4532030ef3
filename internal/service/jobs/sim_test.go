package jobs

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
)

var simSeeds = flag.Uint64("seeds", 12, "how many seeds the jobs simulation tries")

// batchesOf is how many batches of work a cell has in the simulated backfill.
func batchesOf(at grid.Coord) int64 { return int64(40*at.X + 13*at.Y) }

func backfill(ctx context.Context, at grid.Coord, batch int64) (string, error) {
	if batch > batchesOf(at) {
		return noRows, nil
	}
	return echo(300*time.Millisecond)(ctx, at, batch, batch, "")
}

// requireBackfilled requires each batch of each cell exactly once, in the cell's database and in the job's results.
func (g *simGrid) requireBackfilled(j simJob) {
	g.t.Helper()
	results := map[grid.Coord][]string{}
	for _, result := range j.results() {
		results[result.Cell] = append(results[result.Cell], result.Output)
	}
	for _, c := range g.cells {
		var want []string
		for batch := range batchesOf(c.at) {
			want = append(want, fmt.Sprintf("{%d,%[1]d}", batch+1))
		}
		want = append(want, noRows)
		c.db.update(func() { require.Equal(g.t, want, c.db.batches[j.id.String()], "batches on %v", c.at) })
		require.Equal(g.t, want, results[c.at], "results of %v", c.at)
	}
}

// TestRandomFaults injects faults from a seed while jobs of every kind run, then heals the grid and demands exact results.
func TestRandomFaults(t *testing.T) {
	for seed := range *simSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { simulateFaults(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func simulateFaults(t *testing.T, random *rand.Rand) {
	g := newSimGrid(t, 2+random.Int32N(2), 1+random.Int32N(3), 1+random.IntN(3))
	g.pure = random.IntN(2) == 0
	g.task = func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error) {
		switch {
		case payload == "{backfill}":
			return backfill(ctx, at, lo)
		case payload != "{range}" && payload != fmt.Sprintf("{item%d}", lo):
			return "", fmt.Errorf("segment %d was given the payload %s", lo, payload)
		case lo%97 == 0:
			return echo(8*time.Second)(ctx, at, lo, hi, payload)
		default:
			return echo(time.Duration(lo%60)*time.Millisecond)(ctx, at, lo, hi, payload)
		}
	}
	anyCell := func() *simCell { return g.cells[random.IntN(len(g.cells))] }
	ranged := g.submit(anyCell(), Job{Kind: KindRange, Task: "range", Span: Span{Hi: 10_000, Size: 7}, Attempts: 100, MaxCells: random.IntN(4)})
	mapped := g.submit(anyCell(), Job{Kind: KindMap, Span: Span{Hi: 1000}, Attempts: 100})
	filled := g.submit(anyCell(), Job{Kind: KindEach, Task: "backfill", MaxCells: random.IntN(4), Pause: time.Duration(random.IntN(2)) * time.Millisecond})

	var singles []simJob
	for range 40 {
		if c := anyCell(); c.process != nil {
			singles = append(singles, g.submitSingles(c, random.IntN(60), Job{Task: "range", Attempts: 100})...)
		}
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		switch c := anyCell(); random.IntN(8) {
		case 0, 1:
			g.kill(c)
		case 2:
			g.stop(c)
		case 3:
			c.cutOff.Store(true)
		case 4:
			c.db.failing.Store(true)
		case 5:
			c.db.loseAnswer.Store(true)
		default:
			g.heal()
		}
	}
	g.heal()
	for _, j := range []simJob{ranged, mapped, filled} {
		g.await(j, Done, 20*time.Minute)
	}
	g.requireEchoed(ranged)
	g.requireEchoed(mapped)
	g.requireBackfilled(filled)
	g.awaitEchoes(singles, 20*time.Minute)

	time.Sleep(time.Minute)
	for _, c := range g.cells {
		c.process.home.mu.Lock()
		require.Empty(t, c.process.home.runs)
		require.Empty(t, c.process.home.waiting)
		require.Empty(t, c.process.home.queues)
		require.Empty(t, c.process.home.shared)
		for _, m := range c.process.home.members {
			require.Zero(t, m.leases)
		}
		c.process.home.mu.Unlock()
		require.True(t, c.process.worker.slots.TryAcquire(int64(g.slots)), "a slot of %v is still taken", c.at)
	}
}
