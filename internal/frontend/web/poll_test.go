package web

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/pool"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/stats"
)

// countedJobs counts its reads, and hangs in them while stuck is set.
type countedJobs struct {
	reads atomic.Int32
	stuck atomic.Bool
}

func (j *countedJobs) Overview(ctx context.Context) (jobs.Overview, error) {
	if j.reads.Add(1); j.stuck.Load() {
		<-ctx.Done()
	}
	return jobs.Overview{}, ctx.Err()
}

func (*countedJobs) SlotUse() (busy, slots int) { return 0, 0 }

// watchedCell returns a way to look at the snapshot of one cell.
func watchedCell(t *testing.T, j Jobs) (look func() cellSnapshot) {
	s := testServer(t, nil)
	cell := s.Cells()[0]
	cell.Stats, cell.Jobs = stats.New(cell.Node, func() pool.Use { return pool.Use{} }), j
	cell.Answer()
	require.NoError(t, cell.Node.Join(&wire.Record{Id: "only"}, nil))
	handler := s.handler(true)
	return func() cellSnapshot {
		var p snapshot
		require.NoError(t, json.NewDecoder(answer(handler, http.MethodGet, "/grid.json", func(*http.Request) {}).Body).Decode(&p))
		return p.Cells[0]
	}
}

func TestViewersShareOneCrawlAndNoViewerMeansNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j countedJobs
		look := watchedCell(t, &j)
		for range 3 {
			var viewers sync.WaitGroup
			for range 20 {
				viewers.Go(func() { assert.NotNil(t, look().Figures) })
			}
			viewers.Wait()
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		assert.EqualValues(t, 3, j.reads.Load())
	})
}

func TestAStuckDatabaseDoesNotHoldUpTheMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j countedJobs
		look := watchedCell(t, &j)
		j.stuck.Store(true)
		began := time.Now()
		assert.Equal(t, grid.StateUp, look().State)
		assert.Equal(t, pollWait, time.Since(began))

		time.Sleep(time.Second)
		assert.True(t, look().Figures.JobsUnread)
		time.Sleep(time.Second)
	})
}
