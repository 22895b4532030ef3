package cell

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/fleet"
)

// followServer serves the server's adopted databases, now and as more are adopted. It does not
// look unasked, lest it take a database that a cell's dump is still being restored into.
func (p *Process) followServer(ctx context.Context) error {
	server, err := dsn.Parse(p.config.Server)
	if err != nil {
		return err
	}
	conn, err := p.scanServer(ctx, server)
	if err != nil {
		return fmt.Errorf("the server at --pg: %w", err)
	}
	if len(p.served()) == 0 {
		p.config.Logger.Warn("the server has no adopted database for this process yet: \"narugn adopt\" makes some")
	}
	p.running.Go(func() {
		for p.ctx.Err() == nil {
			if conn != nil {
				_, err = conn.WaitForNotification(p.ctx)
				conn.Close(context.Background())
			}
			if err != nil {
				select {
				case <-p.ctx.Done():
					return
				case <-time.After(time.Second):
				}
			}
			conn, err = p.scanServer(p.ctx, server)
		}
		if conn != nil {
			conn.Close(context.Background())
		}
	})
	return nil
}

// scanServer starts the cells that are not yet served, and returns a connection that listens for adoptions.
func (p *Process) scanServer(ctx context.Context, server *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := fleet.Follow(ctx, server)
	if err != nil {
		return nil, err
	}
	census, err := fleet.Cells(ctx, conn)
	if err != nil {
		conn.Close(ctx)
		return nil, err
	}
	for _, err := range census.Unreadable {
		p.config.Logger.Error("cannot look into a database", "error", err)
	}
	if len(census.Foreign) > 0 {
		p.config.Logger.Info("leaving cells to the role that adopted them", "dbs", census.Foreign)
	}
	held := slices.DeleteFunc(census.Served, p.serves)
	p.startFound(ctx, server, census.Free)
	if len(held) > 0 {
		p.config.Logger.Info("leaving cells to the process that serves them", "dbs", held)
		p.running.Go(func() { p.succeed(server, held) })
	}
	return conn, nil
}

// succeed takes up the held databases whose holder turns out to be gone. A session that is ending lets go
// in a moment, and that of a process whose host has died only when it times out, after six times DeadAfter.
func (p *Process) succeed(server *pgx.ConnConfig, held []fleet.Cell) {
	for _, wait := range []time.Duration{2 * time.Second, 6 * p.config.DeadAfter} {
		select {
		case <-p.ctx.Done():
			return
		case <-time.After(wait):
		}
		conn, err := install.Session(p.ctx, server)
		if err != nil {
			continue // A server that comes back is scanned anyway.
		}
		census, _ := fleet.Cells(p.ctx, conn) // Likewise.
		conn.Close(context.Background())
		p.startFound(p.ctx, server, slices.DeleteFunc(census.Free, func(cell fleet.Cell) bool { return !slices.Contains(held, cell) }))
	}
}

// startFound serves those of a server's databases that no process does.
func (p *Process) startFound(ctx context.Context, server *pgx.ConnConfig, cells []fleet.Cell) {
	var group errgroup.Group
	group.SetLimit(startingAtOnce)
	for _, cell := range cells {
		if p.serves(cell) {
			continue
		}
		database := server.Copy()
		database.Database = cell.Database
		group.Go(func() error {
			if err := p.startCell(ctx, database, true); err != nil && ctx.Err() == nil && grid.AsFault(err).GetCode() != grid.CodeInUse {
				p.config.Logger.Error("cannot serve a database", "db", cell.Database, "error", err)
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure has been logged.
}

// serves goes by the cell's id too, since a database of another server may have the same name.
func (p *Process) serves(cell fleet.Cell) bool {
	return slices.ContainsFunc(p.served(), func(c *runningCell) bool {
		self := c.node.Map().Self
		return self != nil && self.Id == cell.ID && c.db.Database() == cell.Database
	})
}
