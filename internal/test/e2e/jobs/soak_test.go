package jobs

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	soakFor  = flag.Duration("soak", 0, "keep the jobs soak going for this long; it makes one round in any case")
	soakRest = flag.Duration("rest", 5*time.Second, "pause between the soak's rounds, which keeps a long one light")
	soakSeed = flag.Uint64("seed", 1, "seed of the soak's faults")
)

// TestSoak kills, stops and freezes homes, relays and workers while jobs run, and demands exact results.
// One cell is spared, so that any growth of a long-lived process shows.
func TestSoak(t *testing.T) {
	t.Parallel() // after the other tests on its grid
	g, spared, _ := healed(t)
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	var baseline usage
	for round, end := 0, time.Now().Add(*soakFor); round == 0 || time.Now().Before(end); round++ {
		soakRound(t, g, random, fmt.Sprint(t.Name(), round))
		now := usageOf(t, spared)
		t.Logf("round %d: %+v", round, now)
		if round <= 2 {
			baseline = now
		}
		// A pool's connections come and go, and the heap breathes.
		require.LessOrEqual(t, now.files, baseline.files+24)
		require.LessOrEqual(t, now.goroutines, baseline.goroutines+40)
		require.LessOrEqual(t, now.residentKB, baseline.residentKB*3/2+8<<10)
		time.Sleep(min(*soakRest, time.Until(end)))
	}
}

func soakRound(t *testing.T, g *testgrid.Grid, random *rand.Rand, name string) {
	anyOf := func(cells []*testgrid.Cell) *testgrid.Cell { return cells[random.IntN(len(cells))] }
	slow := submit(t, anyOf(g.Cells).Database, `job_submit('sql', 1, 1500, 1, ARRAY['SELECT $1::text FROM pg_sleep(0.005)'], attempts => 100)`)
	quick := submit(t, anyOf(g.Cells).Database, `job_submit('numbers', 1, 30000, 3, attempts => 100)`)
	each := submit(t, anyOf(g.Cells).Database, `job_each('count', ARRAY[$1, '150'], pause => '5ms')`, name)

	for range 5 {
		victim, pause := anyOf(g.Cells[1:]), time.Duration(random.IntN(400))*time.Millisecond
		time.Sleep(pause)
		switch random.IntN(3) {
		case 0:
			victim.Restart(t)
		case 1:
			victim.Freeze(t)
			time.Sleep(6 * pause) // sometimes past the time after which it counts as dead
			victim.Thaw(t)
		default:
			g.Heal(t)
			victim.Stop(t)
			victim.Start(t)
		}
	}
	g.Heal(t)

	require.Equal(t, numbers(1, 1500), slow.outputs())
	require.Equal(t, numbers(1, 30000), quick.outputs())
	requireCounted(each, name, 150, g.Cells...)
	for _, j := range []job{slow, quick, each} {
		j.must("job_delete")
	}
}

type usage struct{ files, goroutines, residentKB int }

func usageOf(t *testing.T, c *testgrid.Cell) usage {
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.PID()))
	require.NoError(t, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID()))
	require.NoError(t, err)
	response, err := http.Get("http://" + c.HTTPAddr + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	figure := func(text []byte, name string) int {
		n, err := strconv.Atoi(string(regexp.MustCompile(`(?m)^` + name + `\s+(\d+)`).FindSubmatch(text)[1]))
		require.NoError(t, err)
		return n
	}
	return usage{len(files), figure(metrics, "go_goroutines"), figure(status, "RssAnon:")}
}
