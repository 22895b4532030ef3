package daemon

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	trimPeriod = 2 * time.Second
	// idleBytes is more than a period's heartbeats allocate, and less than any real work does.
	idleBytes = 256 << 10
	// worthBytes is the garbage for which a collection is worth its few milliseconds.
	worthBytes = 1 << 20
)

// TrimWhenIdle returns this process's free memory to the system whenever it falls idle, until ctx ends.
// The runtime alone takes minutes over that, and a machine may run hundreds of cells.
func TrimWhenIdle(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atTick, atTrim uint64
	for tick := time.Tick(trimPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atTick < idleBytes && now-atTrim > worthBytes {
			debug.FreeOSMemory()
			atTrim = now
		}
		atTick = now
	}
}
