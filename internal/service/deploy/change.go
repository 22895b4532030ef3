package deploy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/logic"
)

// change brings the cell's database from one version to another, in a transaction that the grid's decision ends.
// Calls wait for it too, so they see the new version with its number.
type change struct {
	base    grid.LogicVersion
	version logic.Version
	origin  grid.Coord
	dryRun  bool   // it is rolled back at once
	role    string // empty when the cell catches up
	// patience is how long it waits for calls and locks, in all.
	patience time.Duration
	work     func(ctx context.Context, conn database.Conn, patience time.Duration) error
}

func (s *Service) change(ctx context.Context, tx *transactions.Tx, c change) error {
	began := time.Now()
	if !c.dryRun {
		if err := lockUntilEnd(ctx, tx, c.patience, s.DB.Logic.Lock); err != nil {
			return err
		}
	}
	c.patience = max(c.patience-time.Since(began), time.Millisecond)
	unlock, err := s.catalogs.Lock(ctx, nil)
	if err != nil {
		return grid.Ended(grid.Skipped, err)
	}
	tx.AtEnd(func(commit.Ending) { unlock() })
	if err := s.requireVersion(ctx, c.base); err != nil {
		return err
	}
	admin, name := caller.Identity{Rights: caller.Admin, Role: c.role}, "narugn load from "+c.origin.String()
	conn, err := tx.Connect(ctx, caller.Session{Identity: admin, Settings: c.version.Settings}, name)
	if err != nil {
		return err
	}
	conn.Expect(ctx, c.version.Settings)
	err = conn.Apply(ctx, caller.Settings{"application_name", admin.Activity(name)})
	if err == nil {
		_, err = conn.Driver().Exec(ctx, load.Begin+"; LOCK narugn.logic_version IN EXCLUSIVE MODE")
	}
	if err == nil {
		err = c.work(ctx, conn, c.patience)
	}
	if err != nil || c.dryRun {
		return abandon(ctx, conn, err)
	}
	tx.RetireAll() // sessions know the old definitions
	// A load refuses by itself to lose data, so it can be run again at any time, and has no need to be prepared.
	tx.Guard()
	tx.Describe(fmt.Sprintf("load version %d", idOf(c.version).Number))
	tx.KeepOpen("")
	tx.AtEnd(func(ending commit.Ending) {
		switch ending {
		case commit.Committed:
			s.setHead(idOf(c.version))
			backoff.Wake(s.sweepDue)
		case commit.NotEnded:
			s.DB.Logic.SetVersion(inDoubt)
			backoff.Wake(s.followDue)
		default:
		}
	})
	return conn.Adopt()
}

func (s *Service) requireVersion(ctx context.Context, base grid.LogicVersion) error {
	head, err := s.head(ctx)
	if err != nil || head == base {
		return err
	}
	fault := grid.Faultf(grid.CodeNotReady, "it has Logic version %d, and the load builds on version %d", head.Number, base.Number)
	return grid.Ended(grid.Behind, fault.WithHint("%s", cmp.Or(s.lagReason(), "Cells catch up by themselves: try again in a moment.")))
}

// abandon rolls back, and gives the work's error the outcome that it stands for.
// The connection is not used again, since a script that stopped halfway may have left anything on it.
func abandon(ctx context.Context, conn database.Conn, err error) error {
	_, lost := conn.Driver().Exec(ctx, "ROLLBACK")
	conn.Retire()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return grid.Ended(grid.RolledBack, ctx.Err())
	case lost != nil:
		return grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "the connection to its database broke, and its load was undone: %v", err))
	}
	return postgres.Fault(err)
}
