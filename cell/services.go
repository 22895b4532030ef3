package cell

import (
	"cmp"
	"context"
	"runtime"

	"github.com/narugn/narugn/internal/frontend/sqlapi"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/service/drift"
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/service/migrate"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/onedb"
	"github.com/narugn/narugn/internal/service/stats"
	"github.com/narugn/narugn/internal/service/transactions"
)

// wire makes the cell's services, and the ways in to them.
func (c *runningCell) wire() error {
	config, s := c.process.config, &c.services
	tasks, err := c.offeredTasks()
	if err != nil {
		return err
	}
	s.DB, s.Ready = c.db, c.ready.Load
	s.Node, s.Stats = c.node, stats.New(c.node, c.db.PoolUse)
	s.Changes = transactions.New(c.node, c.db, c.server.changes, c.logger)
	s.Calls = calls.New(calls.Config{Node: c.node, DB: c.db, Changes: s.Changes, Version: Version, Observe: s.Stats.Calls.Observe})
	s.OneDB = onedb.New(s.Calls)
	s.Membership = c.process.members.New(c.ctx, membership.Config{
		Node: c.node, DB: c.db, Logger: c.logger, Address: c.process.advertised(), OnLost: c.stop, Settle: s.Changes.Leave,
		OnReleased: func() { c.stop(errClosed) },
		OnLeft: func() {
			if c.found {
				c.stop(errClosed)
			}
		},
	})
	s.Deploy = deploy.New(deploy.Config{Node: c.node, DB: c.db, Changes: s.Changes, PauseCalls: s.Calls.Pause, Logger: c.logger})
	s.Notify = notify.New(notify.Config{Node: c.node, DB: c.db, Logger: c.logger, Reserved: []string{fleet.AdoptedChannel, "narugn_jobs"}})
	s.Jobs = jobs.New(c.node, c.db, jobs.Config{
		Slots: cmp.Or(config.Slots, max(1, min(runtime.NumCPU(), config.Pool/2))), Connections: max(config.Pool-keptFromJobs, 1),
		Admit: func(ctx context.Context) error { return s.Changes.Admit(ctx, nil, false) },
		Tasks: tasks, Observe: s.Stats.Segments.Observe, Logger: c.logger,
	})
	s.Migrate = migrate.New(c.ctx, migrate.Config{
		Node: c.node, DB: c.db, Changes: s.Changes, Ready: s.Ready, AwaitSchema: s.Membership.AwaitSchema,
		OnMigrated: s.Deploy.FollowNow, Logger: c.logger,
	})
	s.Drift = drift.New(c.node, c.db)
	c.loops = append(c.loops, s.Changes.Prune, s.Deploy.Follow, s.Deploy.Sweep, s.Notify.Run, s.Jobs.Run, s.Migrate.Lead, s.Migrate.Welcome)

	c.endpoint = sqlapi.New(*s)
	c.page = &web.Cell{Node: c.node, Stats: s.Stats, Jobs: s.Jobs, Unfinished: s.Changes.Unfinished, LogIn: c.checkLogin, Ping: func(ctx context.Context) error {
		_, _, err := c.db.Ping(ctx)
		return err
	}}
	c.page.Rights = c.db.Server().Rights
	c.page.Rollouts = s.Migrate.Overview
	c.page.Answer()
	return nil
}
