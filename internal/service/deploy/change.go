package deploy

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/deploy/load"
	"github.com/narugn/narugn/logic"
)

// change brings the cell's database to a version, in a transaction that the grid's decision ends.
// Calls wait for it too, so they see the new version with its number.
type change struct {
	*postgres.Held // once the work is done

	service *Service
	version logic.Version
	origin  grid.Coord
	work    func(context.Context, database.Conn) error
}

// change runs work as a [change] of the task's. A dry run is rolled back at once.
func (s *Service) change(ctx context.Context, task *grid.Task, v logic.Version, dryRun bool, work func(context.Context, database.Conn) error) error {
	if !dryRun {
		if err := lockUntilEnd(ctx, task, lockTimeoutOf(v.Settings), s.DB.Logic.Lock); err != nil {
			return err
		}
	}
	unlock, err := s.catalogs.Lock(ctx, nil)
	if err != nil {
		return grid.Ended(grid.Skipped, err)
	}
	if err := task.AtEnd(unlock); err != nil {
		return err
	}
	c := &change{service: s, version: v, origin: task.Origin(), work: work}
	if c.Held, err = c.begin(ctx, dryRun); err != nil || dryRun {
		return err
	}
	return task.Hold(c)
}

func (c *change) begin(ctx context.Context, dryRun bool) (*postgres.Held, error) {
	name := "narugn load from " + c.origin.String()
	conn, _, err := c.service.DB.Acquire(ctx, caller.Session{Rights: caller.Admin, Settings: c.version.Settings}, name, "")
	if err != nil {
		return nil, err
	}
	conn.Expect(ctx, c.version.Settings)
	err = conn.Apply(ctx, caller.Settings{"application_name", name})
	if err == nil {
		_, err = conn.Driver().Exec(ctx, load.Begin+"; LOCK narugn.logic_version IN EXCLUSIVE MODE")
	}
	if err == nil {
		err = c.work(ctx, conn)
	}
	if err != nil || dryRun {
		return nil, abandon(ctx, conn, err)
	}
	return conn.RetiringAll().Hold(ctx) // sessions know the old definitions
}

// abandon rolls back, and gives the work's error the outcome that it stands for.
// The connection is not used again, since a script that stopped halfway may have left anything on it.
func abandon(ctx context.Context, conn database.Conn, err error) error {
	_, lost := conn.Driver().Exec(ctx, "ROLLBACK")
	conn.Retire()
	conn.Release()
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

// Commit gives way to a dump that has just begun. Other cells may have committed, so it then does the work again.
func (c *change) Commit(ctx context.Context) error {
	s := c.service
	err := c.Held.Commit(ctx)
	for deadline := time.Now().Add(lockTimeoutOf(c.version.Settings)); gaveWay(err) && time.Now().Before(deadline); {
		held, failed := c.begin(s.DB.Server().Held(), false)
		if failed != nil {
			return grid.Ended(grid.RolledBack, grid.AsFault(failed))
		}
		err = held.Commit(ctx)
	}
	switch grid.OutcomeOf(err) {
	case grid.OK:
		s.setHead(idOf(c.version))
		s.sweepDue.raise()
	case grid.Unknown:
		s.DB.Logic.SetVersion(inDoubt)
		s.followDue.raise()
	default:
	}
	return err
}

func gaveWay(err error) bool {
	return grid.OutcomeOf(err) == grid.RolledBack && grid.AsFault(err).GetCode() == grid.CodeLockTimeout
}
