package stats

import (
	"math"
	"slices"
	"sync"
	"time"
)

// window is the time constant of the moving averages: work that ended this long ago counts 1/e as much as new work.
const window = 10 * time.Second

// bounds are the upper limits of a meter's histogram, in seconds.
var bounds = [...]float64{.0001, .00025, .001, .0025, .01, .025, .1, .25, 1, 2.5, 10, 60, 600}

// Meter measures one kind of work. Its averages decay when it is written or read, so it needs no timer.
// The zero value is ready to use.
type Meter struct {
	mu            sync.Mutex
	count, errors uint64
	seconds       float64
	buckets       [len(bounds) + 1]uint64
	last          time.Time
	weight        float64 // the count, with each piece of work decayed by its age at last
	latency       float64 // the mean of their times under those weights, in seconds
}

// Reading is a meter at one moment.
type Reading struct {
	Count  uint64 `json:"count"`
	Errors uint64 `json:"errors"`
	// Rate, per second, and Latency are moving averages. Latency keeps its value while there is no work.
	Rate    float64       `json:"rate"`
	Latency time.Duration `json:"latency"`
}

// Histogram is how long all of a meter's work took.
type Histogram struct {
	Count   uint64
	Seconds float64
	// AtMost counts the work that took no longer than each number of seconds.
	AtMost map[float64]uint64
}

// Observe records a piece of work that has just ended.
func (m *Meter) Observe(took time.Duration, err error) {
	seconds := took.Seconds()
	bucket, _ := slices.BinarySearch(bounds[:], seconds)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decay()
	m.weight++
	m.latency += (seconds - m.latency) / m.weight
	m.count++
	m.seconds += seconds
	m.buckets[bucket]++
	if err != nil {
		m.errors++
	}
}

func (m *Meter) decay() {
	now := time.Now()
	m.weight *= math.Exp(-float64(now.Sub(m.last)) / float64(window))
	m.last = now
}

// Read returns the totals and the averages.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decay()
	return Reading{
		Count: m.count, Errors: m.errors,
		Rate:    math.Round(m.weight/window.Seconds()*1000) / 1000, // so that an idle cell comes to rest at zero
		Latency: time.Duration(math.Round(m.latency * float64(time.Second))),
	}
}

// Histogram returns the spread of the work's times.
func (m *Meter) Histogram() Histogram {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := Histogram{Count: m.count, Seconds: m.seconds, AtMost: make(map[float64]uint64, len(bounds))}
	var total uint64
	for i, bound := range bounds {
		total += m.buckets[i]
		h.AtMost[bound] = total
	}
	return h
}
