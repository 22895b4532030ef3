package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/narugn/narugn/internal/base/backoff"
)

// A call costs each of its cells a goroutine, even while that waits for a connection. So calls to many cells
// wait their turn where they cost only one: before they start.
const (
	// maxWork is how many cells' work a process has under way before such calls wait.
	maxWork = 4096
	// fewCells is up to how many cells a call never waits.
	fewCells = 16
	// spreadTime is about how long a call takes to reach the cells of its own process, which count themselves from then on.
	spreadTime = 100 * time.Millisecond
)

var (
	// workUnderWay leaves out work that has ended, and waits for its reader.
	workUnderWay atomic.Int64
	firstInLine  = semaphore.NewWeighted(1)
)

// admit waits until the process has room for a call to so many cells. Call done when the call has ended.
func admit(ctx context.Context, cells int) (done func(), err error) {
	if cells <= fewCells {
		return func() {}, nil
	}
	if err := firstInLine.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer firstInLine.Release(1)
	for workUnderWay.Load() >= maxWork {
		if backoff.Sleep(ctx, 5*time.Millisecond); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	workUnderWay.Add(int64(cells))
	spread := sync.OnceFunc(func() { workUnderWay.Add(-int64(cells)) })
	timer := time.AfterFunc(spreadTime, spread)
	return func() {
		timer.Stop()
		spread()
	}, nil
}

func counted(work func() error) error {
	workUnderWay.Add(1)
	defer workUnderWay.Add(-1)
	return work()
}
