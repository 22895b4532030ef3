package cell

import (
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/stats"
)

type statsParts struct{ stats *stats.Service }

// wireStats sets up what users follow a cell by: its statistics and notify_all.
func (c *runningCell) wireStats() error {
	c.stats = stats.New(c.node, c.store.PoolUse)
	c.stats.Offer(c.door)
	c.calls.Observe(c.stats.Calls.Observe)
	c.loop(notify.New(notify.Config{
		Node: c.node, Store: c.store, Door: c.door, Logger: c.logger, Reserved: []string{fleet.AdoptedChannel, "narugn_jobs"},
	}).Run)
	return nil
}
