package rwlock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestAWriterWaitsForReadersAndKeepsOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g RWLock
		require.NoError(t, g.RLock(t.Context()))
		began := time.Now()
		time.AfterFunc(time.Second, g.RUnlock)
		unlock, err := g.Lock(t.Context(), nil)
		require.NoError(t, err)
		require.Equal(t, time.Second, time.Since(began))

		require.ErrorIs(t, g.RLock(within(t, time.Hour)), context.DeadlineExceeded)
		unlock()
		unlock()
		require.NoError(t, g.RLock(within(t, time.Hour)))
	})
}

func TestAWriterThatGivesUpLetsReadersIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g RWLock
		require.NoError(t, g.RLock(t.Context()))
		_, err := g.Lock(within(t, time.Second), nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, g.RLock(within(t, time.Hour)))
	})
}
