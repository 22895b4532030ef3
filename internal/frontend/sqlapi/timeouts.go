package sqlapi

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/narugn/narugn/internal/caller"
)

// A timeout of 0 applies on the cells only if the caller chose it, and only pg_settings tells that, at half the cost
// of a whole small call. So a session that keeps repeating one statement, and whose answer stays the same, is asked once a second.
const (
	askFirst      = 16
	askEvery      = time.Second
	maxRemembered = 1024
)

var workSeed = maphash.MakeSeed()

// chosenTimeouts is what a session last said of its timeouts.
type chosenTimeouts struct {
	names   string
	askedAt time.Time
	repeats map[uint64]int // by work
}

// withTimeouts returns the caller for work that runs its SQL, with the timeouts that it has set to 0.
func (r *request) withTimeouts(work string) (caller.Caller, error) {
	c, known, key := r.caller, &r.session.timeouts, maphash.String(workSeed, work)
	if !slices.ContainsFunc(caller.Timeouts, func(name string) bool { return c.Settings.Get(name) == "" }) {
		return c, nil
	}
	if known.repeats[key] < askFirst || time.Since(known.askedAt) > askEvery {
		names, err := r.ask("TIMEOUTS", nil)
		if err != nil {
			return c, err
		}
		if names != known.names || known.repeats == nil || len(known.repeats) > maxRemembered {
			known.repeats = map[uint64]int{}
		}
		known.names, known.askedAt = names, time.Now()
		known.repeats[key]++
	}
	for _, name := range caller.Timeouts {
		if c.Settings.Get(name) == "" && strings.Contains(known.names, name) {
			c.Settings = c.Settings.With(name, "0")
		}
	}
	return c, nil
}
