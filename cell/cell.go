package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/frontend/sqlapi"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/membership"
)

// runningCell is one database and everything that serves it.
type runningCell struct {
	process  *Process
	logger   *slog.Logger
	node     *grid.Node
	db       *database.DB
	services sqlapi.Services
	endpoint *sqlapi.Endpoint
	page     *web.Cell

	// ctx ends when the cell begins to stop. Its links and its database last until the loops have returned.
	ctx  context.Context
	stop context.CancelCauseFunc
	// loops run once the cell has started, until their ctx ends.
	loops []func(context.Context)
}

// startCell serves a database. One that was found on a server, and not named by the operator,
// is let go when it is removed from the grid, and its failure does not stop the process.
func (p *Process) startCell(ctx context.Context, config *pgx.ConnConfig, found bool) error {
	p.noteDatabase(config)
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	c := &runningCell{process: p, logger: p.config.Logger.With("db", config.Database, "pg", server)}
	c.ctx, c.stop = context.WithCancelCause(p.ctx)
	c.node = grid.NewNode(grid.Options{DeadAfter: p.config.DeadAfter, Logger: c.logger, OnEvicted: c.evicted})
	var err error
	c.db, err = database.Open(ctx, owner.Config{
		Conn: config, DeadAfter: p.config.DeadAfter, Logger: c.logger,
		OnProblem: func(problem string) { c.node.Publish(func(r *wire.Record) { r.Problem = problem }) },
		OnDropped: func() { c.stop(errClosed) },
	}, p.config.Pool)
	if err != nil {
		c.stop(err)
		c.node.Close()
		return fmt.Errorf("database %q at %s: %w", config.Database, server, err)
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
		return fmt.Errorf("database %q at %s: %w", c.db.Database(), server, err)
	}
	return nil
}

func (c *runningCell) start(ctx context.Context, found bool, loops *sync.WaitGroup) error {
	p := c.process
	if err := c.db.KeepAlive(ctx, func() error { return install.Core(ctx, c.db.ConnConfig()) }); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(p.advertised())
	c.node.Publish(func(r *wire.Record) {
		r.Database, r.Address, r.SqlAddress, r.HttpAddress = c.db.Database(), p.advertised(), onHost(p.sqlPort, host), onHost(p.pages, host)
	})
	c.db.Listen(fleet.ReleaseChannel, func(string) { c.released() })
	if err := c.wire(found); err != nil {
		return err
	}
	settled := false
	c.db.OnConnect(func(ctx context.Context, conn *pgx.Conn) error {
		if !settled {
			return nil
		}
		return c.openEndpoint(ctx, conn)
	})
	if err := c.db.Start(ctx); err != nil {
		return err
	}
	loops.Go(func() { c.services.Membership.Run(c.ctx) })
	if err := c.services.Membership.Settle(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	p.cells = append(p.cells, c)
	p.mu.Unlock()
	// The endpoint opens last, so that the first call finds the neighbours linked.
	err := c.db.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		settled = true
		return c.openEndpoint(ctx, conn)
	})
	if err != nil {
		return err
	}
	for _, run := range c.loops {
		loops.Go(func() { run(c.ctx) })
	}
	return nil
}

func (c *runningCell) openEndpoint(ctx context.Context, conn *pgx.Conn) error {
	return c.endpoint.Open(ctx, conn, cmp.Or(c.process.config.SQLAdvertise, c.process.sqlPort.Addr().String()))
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
		c.services.Membership.Removed()
		return
	}
	c.stop(why)
}

func (c *runningCell) shutDown() {
	changes := c.services.Changes
	if changes != nil {
		changes.Drain()
	}
	if c.endpoint != nil {
		c.endpoint.Close()
	}
	if c.node.Close(); changes != nil {
		changes.Close()
	}
	c.db.Close()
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
		p.stop(fmt.Errorf("database %q: %w", c.db.Database(), why))
	}
}
