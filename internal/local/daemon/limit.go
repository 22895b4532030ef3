package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapBytes leaves the program's own code, and some slack, within the 256 MB that the manual states.
const heapBytes = 168 << 20

// LimitMemory has garbage collected before it takes the process past its budget. It does nothing if GOMEMLIMIT is set.
//
// What a process keeps can pass any fixed limit, such as with a Go task's own data or with thousands
// of sessions. The limit then follows it up, since the runtime would otherwise do little but collect.
func LimitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		follow(struct{}{})
	}
}

// follow runs again after each collection.
func follow(struct{}) {
	kept := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(kept)
	debug.SetMemoryLimit(max(heapBytes, int64(kept[0].Value.Uint64()+kept[1].Value.Uint64())*4/3))
	runtime.AddCleanup(new(*byte), follow, struct{}{})
}
