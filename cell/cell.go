package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/frontend/door"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/store"
)

// runningCell is one database and everything that serves it.
type runningCell struct {
	process  *Process
	database *pgx.ConnConfig
	logger   *slog.Logger
	node     *grid.Node
	store    *store.Store
	calls    *calls.Service
	door     *door.Door
	members  *membership.Service
	logicParts
	statsParts
	jobsParts
	webParts

	// ctx ends when the cell begins to stop. Its links and its database last until the loops have returned.
	ctx   context.Context
	stop  context.CancelCauseFunc
	loops []func(context.Context)
}

// loop has run called once the cell has started. It returns when its ctx ends.
func (c *runningCell) loop(run func(context.Context)) { c.loops = append(c.loops, run) }

// startCell serves a database. One that was found on a server, and not named by the operator,
// is let go when it is removed from the grid, and its failure does not stop the process.
func (p *Process) startCell(ctx context.Context, database *pgx.ConnConfig, found bool) error {
	c := &runningCell{process: p, database: database, logger: p.config.Logger.With("db", database.Database)}
	c.ctx, c.stop = context.WithCancelCause(p.ctx)
	c.node = grid.NewNode(grid.Options{DeadAfter: p.config.DeadAfter, Logger: c.logger, OnEvicted: c.evicted})
	var err error
	c.store, err = store.Open(ctx, store.Config{
		Conn: database, Pool: p.config.Pool, DeadAfter: p.config.DeadAfter, Logger: c.logger,
		OnProblem: func(problem string) { c.node.Publish(func(r *wire.Record) { r.Problem = problem }) },
		OnDropped: func() { c.stop(errClosed) },
	})
	if err != nil {
		c.stop(err)
		c.node.Close()
		return fmt.Errorf("database %q: %w", database.Database, err)
	}
	var loops sync.WaitGroup
	err = c.start(ctx, found, &loops)
	p.running.Go(func() {
		<-c.ctx.Done()
		loops.Wait()
		c.shutDown()
		p.mu.Lock()
		p.cells = slices.DeleteFunc(p.cells, func(other *runningCell) bool { return other == c })
		p.mu.Unlock()
		if err == nil {
			p.cellStopped(c, found)
		}
	})
	if err != nil {
		c.stop(err)
		return fmt.Errorf("database %q: %w", c.store.Database(), err)
	}
	return nil
}

func (c *runningCell) start(ctx context.Context, found bool, loops *sync.WaitGroup) error {
	p := c.process
	if err := c.store.KeepAlive(ctx, func() error { return install.Core(ctx, c.database) }); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(p.advertised())
	c.node.Publish(func(r *wire.Record) {
		r.Database, r.Address, r.SqlAddress, r.HttpAddress = c.store.Database(), p.advertised(), onHost(p.sqlPort, host), onHost(p.pages, host)
	})
	c.calls = calls.New(calls.Config{Node: c.node, Store: c.store, Version: Version})
	c.door = door.New(c.calls)
	c.members = membership.New(membership.Config{
		Node: c.node, Store: c.store, Host: p.host, Calls: c.calls, Door: c.door, Logger: c.logger,
		OnLost: c.stop,
		OnLeft: func() {
			if found {
				// The call that removed the cell may still be on its way back.
				time.AfterFunc(200*time.Millisecond, func() { c.stop(errClosed) })
			}
		},
	})
	c.store.Listen(fleet.ReleaseChannel, func(string) { c.released() })
	if err := errors.Join(c.wireLogic(), c.wireStats(), c.wireJobs(), c.wireWeb()); err != nil {
		return err
	}
	settled := false
	c.store.OnConnect(func(ctx context.Context) error {
		if !settled {
			return nil
		}
		return c.openDoor(ctx, c.store.OwnerConn())
	})
	if err := c.store.Start(ctx); err != nil {
		return err
	}
	loops.Go(func() { c.members.Run(c.ctx) })
	if err := c.members.Settle(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	p.cells = append(p.cells, c)
	p.mu.Unlock()
	// The door opens last, so that the first call finds the neighbours linked.
	err := c.store.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		settled = true
		return c.openDoor(ctx, conn)
	})
	if err != nil {
		return err
	}
	for _, run := range c.loops {
		loops.Go(func() { run(c.ctx) })
	}
	return nil
}

func (c *runningCell) openDoor(ctx context.Context, conn *pgx.Conn) error {
	return c.door.Open(ctx, conn, cmp.Or(c.process.config.SQLAdvertise, c.process.sqlPort.Addr().String()))
}

// released lets the database go, once it is out of the grid. Any role can send the notification.
func (c *runningCell) released() {
	if c.node.Map().Self == nil {
		c.stop(errClosed)
	}
}

func (c *runningCell) evicted(why error) {
	if errors.Is(why, grid.ErrRemoved) {
		// The crawl that brought the news may still need this cell as a relay.
		time.Sleep(100 * time.Millisecond)
		c.members.Removed()
		return
	}
	c.stop(why)
}

func (c *runningCell) shutDown() {
	c.node.Drain()
	if c.door != nil {
		c.door.Close()
	}
	c.node.Close()
	c.store.Close()
}

func (p *Process) cellStopped(c *runningCell, found bool) {
	why, left := context.Cause(c.ctx), len(p.served())
	switch letGo := errors.Is(why, errClosed) || errors.Is(why, membership.ErrUninstalled); {
	case p.ctx.Err() != nil:
	case letGo:
		c.logger.Info("let the database go")
		if left == 0 && p.config.Server == "" {
			p.stop(errClosed)
		}
	case found || left > 0:
		c.logger.Error("the cell has stopped", "error", why)
	default:
		p.stop(fmt.Errorf("database %q: %w", c.store.Database(), why))
	}
}
