package cell

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/narugn/narugn/internal/frontend/sqlapi"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/stats"
	"github.com/narugn/narugn/internal/service/transactions"
)

// wire makes the cell's services, and the ways in to them.
func (c *runningCell) wire(found bool) error {
	config, s := c.process.config, &c.services
	tasks, err := c.offeredTasks()
	if err != nil {
		return err
	}
	s.Node, s.Stats = c.node, stats.New(c.node, c.db.PoolUse)
	s.Changes = transactions.New(c.node, c.db, c.logger)
	s.Calls = calls.New(calls.Config{Node: c.node, DB: c.db, Changes: s.Changes, Version: Version, Observe: s.Stats.Calls.Observe})
	s.Membership = membership.New(membership.Config{
		Node: c.node, DB: c.db, Host: c.process.host, Logger: c.logger, OnLost: c.stop,
		OnLeft: func() {
			if found {
				// The call that removed the cell may still be on its way back.
				time.AfterFunc(200*time.Millisecond, func() { c.stop(errClosed) })
			}
		},
	})
	s.Deploy = deploy.New(deploy.Config{Node: c.node, DB: c.db, Changes: s.Changes, PauseCalls: s.Calls.Pause, Logger: c.logger})
	s.Notify = notify.New(notify.Config{Node: c.node, DB: c.db, Logger: c.logger, Reserved: []string{fleet.AdoptedChannel, "narugn_jobs"}})
	s.Jobs = jobs.New(c.node, c.db, jobs.Config{
		Slots: cmp.Or(config.Slots, min(runtime.NumCPU(), config.Pool/2)), Connections: max(config.Pool-keptFromJobs, 1),
		Admit: func(ctx context.Context) error { return s.Changes.Admit(ctx, nil, false) },
		Tasks: tasks, Observe: s.Stats.Segments.Observe, Logger: c.logger,
	})
	c.loops = append(c.loops, s.Changes.Prune, s.Deploy.Follow, s.Deploy.Sweep, s.Notify.Run, s.Jobs.Run)

	c.endpoint = sqlapi.New(*s)
	c.page = &web.Cell{Node: c.node, Stats: s.Stats, Jobs: s.Jobs, Unfinished: s.Changes.Unfinished, LogIn: c.checkLogin, Ping: func() error {
		_, err := c.db.Ping()
		return err
	}}
	c.page.Answer()
	return nil
}
