package gridport

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/postgres/pool"
)

func TestUnreadResultGivesWayToWaitingWork(t *testing.T) {
	for name, c := range map[string]struct {
		use   pool.Use
		lasts time.Duration
	}{
		"full, and work waits":   {pool.Use{Full: true, Waiting: 1}, crowdedTimeout},
		"full, and none waits":   {pool.Use{Full: true}, unreadTimeout},
		"quick work takes turns": {pool.Use{Waiting: 9}, unreadTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			watch := &unreadWatch{poolUse: func() pool.Use { return c.use }, cancel: cancel}
			watch.start()
			time.Sleep(crowdedTimeout - time.Second)
			watch.stop()
			time.Sleep(time.Hour) // Waiting for the cells is not the client's delay.

			watch.start()
			start := time.Now()
			<-ctx.Done()
			assert.Equal(t, c.lasts, time.Since(start), name)
			assert.ErrorContains(t, context.Cause(ctx), "unread for "+c.lasts.String(), name)
		})
	}
}
