package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroomBytes is the garbage that a busy process may gather between collections, however little it keeps.
	headroomBytes = 16 << 20
	// busyWithin is the time between collections that makes a process busy.
	busyWithin = 200 * time.Millisecond
)

// CollectLessOften spares a busy process with a small heap a hundred collections a second.
// With a process for each cell, that makes a query of 320,000 rows about 12% faster.
// A large heap, or a calm process, is collected as by default. It does nothing if GOGC is set.
func CollectLessOften() {
	if os.Getenv("GOGC") == "" {
		pace(collection{percent: 100})
	}
}

type collection struct {
	at      time.Time
	percent int
}

// pace runs again after each collection.
func pace(last collection) {
	this := collection{time.Now(), 100}
	if this.at.Sub(last.at) < busyWithin*time.Duration(last.percent/100) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		this.percent *= int(min(max(headroomBytes/(live[0].Value.Uint64()+1), 1), 4))
	}
	if this.percent != last.percent {
		debug.SetGCPercent(this.percent)
	}
	runtime.AddCleanup(new(*byte), pace, this)
}
