package stats

import (
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// work observes perSecond pieces of work a second, evenly, for a span of time.
func work(m *Meter, span time.Duration, perSecond int, took time.Duration) {
	for range int(span.Seconds()) * perSecond {
		time.Sleep(time.Second / time.Duration(perSecond))
		m.Observe(took, nil)
	}
}

func TestAveragesFollowTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		assert.Zero(t, m.Read())

		work(&m, 10*window, 200, 3*time.Millisecond)
		assert.InEpsilon(t, 200, m.Read().Rate, 0.01)
		assert.Equal(t, 3*time.Millisecond, m.Read().Latency)

		work(&m, 10*window, 20, 50*time.Millisecond)
		assert.InEpsilon(t, 20, m.Read().Rate, 0.01)
		assert.InEpsilon(t, 50*time.Millisecond, m.Read().Latency, 0.01)
		assert.EqualValues(t, 22_000, m.Read().Count)
	})
}

func TestAnIdleMeterComesToRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		work(&m, 10*window, 100, time.Millisecond)
		time.Sleep(window)
		assert.InEpsilon(t, 100/math.E, m.Read().Rate, 0.01)

		time.Sleep(365 * 24 * time.Hour)
		assert.Equal(t, Reading{Count: 10_000, Latency: time.Millisecond}, m.Read())

		m.Observe(time.Second, errors.New("failed"))
		assert.Equal(t, Reading{Count: 10_001, Errors: 1, Rate: 0.1, Latency: time.Second}, m.Read())
	})
}

func TestHistogramIsCumulativeAndIncludesItsBounds(t *testing.T) {
	var m Meter
	for _, took := range []time.Duration{0, time.Millisecond, time.Millisecond + 1, time.Hour} {
		m.Observe(took, nil)
	}
	h := m.Histogram()
	assert.EqualValues(t, 4, h.Count)
	assert.InDelta(t, 3600.002, h.Seconds, 1e-6)
	assert.Equal(t, []uint64{1, 2, 3, 3}, []uint64{h.AtMost[.0001], h.AtMost[.001], h.AtMost[.0025], h.AtMost[600]})
}

func TestObserveDoesNotAllocate(t *testing.T) {
	var m Meter
	assert.Zero(t, testing.AllocsPerRun(100, func() { m.Observe(time.Millisecond, nil) }))
}

func BenchmarkObserve(b *testing.B) {
	var m Meter
	for b.Loop() {
		m.Observe(time.Millisecond, nil)
	}
}
