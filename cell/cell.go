package cell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/frontend/sqlapi"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/membership"
)

// runningCell is one database and everything that serves it.
type runningCell struct {
	process *Process
	server  *server
	// found says that the cell was found on its server, and not named by the operator.
	// It is let go when it is removed from the grid, and its failure does not stop the process.
	found    bool
	logger   *slog.Logger
	node     *grid.Node
	db       *database.DB
	services sqlapi.Services
	endpoint *sqlapi.Endpoint
	page     *web.Cell
	ready    atomic.Bool // it has joined, and takes calls

	// ctx ends when the cell begins to stop. Its links and its database last until the loops have returned.
	ctx  context.Context
	stop context.CancelCauseFunc
	// loops run once the cell has started, until their ctx ends.
	loops   []func(context.Context)
	looping sync.WaitGroup
}

var errDropped = errors.New(database.Dropped)

// open takes over a database and starts its cell, which then has yet to join: see [Process.join].
func (s *server) open(ctx context.Context, db *database.DB, found bool) (*runningCell, error) {
	p := s.process
	c := &runningCell{process: p, server: s, found: found, db: db, logger: db.Logger()}
	c.ctx, c.stop = context.WithCancelCause(p.ctx)
	c.node = p.nodes.NewNode(c.logger, c.evicted)
	c.node.Named = !found
	db.Events = database.Events{
		OnProblem:     func(problem string) { c.node.Publish(func(r *wire.Record) { r.Problem = problem }) },
		OnRenamed:     func(name string) { c.node.Publish(func(r *wire.Record) { r.Database = name }) },
		OnUninstalled: func() { c.stop(errClosed) },
		OnCapacity: func(capacity int) {
			c.node.Publish(func(r *wire.Record) { r.Pool, r.Capacity = s.pool, uint32(capacity) })
		},
		OnDropped: func() { c.stop(errDropped) },
	}
	err := c.start(ctx)
	if err != nil {
		c.stop(err)
		c.close()
		return nil, s.about(db.Database(), err)
	}
	p.stopping.Add(1)
	context.AfterFunc(c.ctx, c.shutDown)
	return c, nil
}

func (c *runningCell) start(ctx context.Context) error {
	p := c.process
	if err := c.db.Claim(ctx, !c.found); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(p.advertised())
	c.node.Publish(func(r *wire.Record) {
		r.Database, r.DatabaseId, r.KeepsPlace = c.db.Database(), c.db.ID(), c.server.keepsPlaces
		r.Address, r.SqlAddress, r.HttpAddress = p.advertised(), onHost(p.sqlPort, host), onHost(p.pages, host)
	})
	// This comes before the services look for work, so that whatever they miss can wake them.
	c.db.OnConnect(func(ctx context.Context, conn *pgx.Conn) error {
		if err := c.endpoint.Open(ctx, conn, cmp.Or(p.config.SQLAdvertise, p.sqlPort.Addr().String())); err != nil {
			return err
		}
		p.add(c)
		return c.db.WakeAfterStrays(ctx, conn)
	})
	if err := c.wire(); err != nil {
		return err
	}
	if err := c.db.Start(ctx); err != nil {
		return err
	}
	for _, run := range c.loops {
		c.looping.Go(func() { run(c.ctx) })
	}
	return nil
}

// join gives cells their places and opens them to calls. It stops those that cannot have theirs, and returns why, for the first named one.
func (p *Process) join(ctx context.Context, cells ...*runningCell) (err error) {
	members := make([]*membership.Service, len(cells))
	for i, c := range cells {
		members[i] = c.services.Membership
	}
	refused := p.members.Join(ctx, members...)
	for _, c := range cells {
		why := refused[c.services.Membership]
		if c.ready.Store(why == nil); why == nil {
			continue
		}
		if c.stop(why); !c.found && err == nil {
			err = c.server.about(c.db.Database(), why)
		}
	}
	return err
}

func (c *runningCell) evicted(why error) {
	if errors.Is(why, grid.ErrRemoved) {
		c.services.Membership.Leave()
		return
	}
	c.stop(why)
}

// shutDown leaves the node and the database to a process that is stopping, which closes all of those at once.
func (c *runningCell) shutDown() {
	p := c.process
	defer p.stopping.Done()
	c.looping.Wait()
	c.services.Changes.Drain()
	if p.ctx.Err() != nil {
		c.endpoint.Close()
		return
	}
	why := context.Cause(c.ctx)
	c.close()
	left := len(p.served())
	switch letGo := errors.Is(why, errClosed) || errors.Is(why, errDropped); {
	case letGo:
		c.logger.Info("let the database go")
		if left == 0 && p.config.Server == "" {
			p.stop(errClosed)
		}
	case c.found || left > 0:
		c.logger.Error("the cell has stopped", "error", why)
	default:
		p.stop(c.server.about(c.db.Database(), why))
	}
	c.server.noteStopped(c, why)
}

// close lets the work that has begun finish, so that a cell can leave without failing a call.
func (c *runningCell) close() {
	if c.endpoint != nil {
		c.endpoint.Close()
	}
	ctx, cancel := context.WithTimeout(c.process.ctx, 2*c.process.config.DeadAfter)
	defer cancel()
	if changes := c.services.Changes; changes != nil {
		changes.Close()
	}
	c.db.Close(ctx)
	c.node.Close()
	c.process.drop(c)
}

func (s *server) about(database string, err error) error {
	return fmt.Errorf("database %q at %s: %w", database, s.address, err)
}
