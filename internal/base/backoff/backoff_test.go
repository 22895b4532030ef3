package backoff

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPausesDoubleUpToTheLongestAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		policy, began := Policy{First: time.Second, Longest: 5 * time.Second}, time.Now()
		var at []float64
		for range policy.Tries(ctx) {
			at = append(at, time.Since(began).Seconds())
		}
		assert.Equal(t, []float64{0, 1, 3, 7, 12, 17}, at)
		assert.Equal(t, 5*time.Second, policy.After(1<<40))
	})
}
