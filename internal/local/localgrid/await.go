package localgrid

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

// Polling slows down, since it takes CPU from the processes that it waits for.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

var errSlow = errors.New("the grid did not come up in time")

// awaitCells returns once each cell sees them all running, and one has pinged them.
// A ping from each would cost the square of the grid's size.
func (f *folder) awaitCells(ctx context.Context) error {
	limit := time.Minute + time.Duration(len(f.Size.cells()))*time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errSlow)
	defer cancel()
	var (
		telling sync.Mutex
		pinging atomic.Bool
	)
	err := f.visit(ctx, func(ctx context.Context, at grid.Coord, conn *pgx.Conn) error {
		isCell, err := awaitCell(ctx, conn)
		if err == nil && isCell && !pinging.Swap(true) {
			err = ping(ctx, conn)
		}
		if err != nil {
			return fmt.Errorf("cell %v: %w", at, err)
		}
		if !isCell {
			telling.Lock()
			defer telling.Unlock()
			f.progress(fmt.Sprintf("Cell %v has been removed from the grid. 'narugn configure' brings it back.", at))
		}
		return nil
	})
	switch cause := context.Cause(ctx); {
	case err != nil && errors.Is(cause, errSlow):
		return fmt.Errorf("%w (its logs are in %s): %w", cause, f.path(logsDir), err)
	case err != nil && cause != nil:
		return cause
	default:
		return err
	}
}

// awaitCell waits until a cell's map has all the grid's cells running, or it turns out to have been removed.
func awaitCell(ctx context.Context, conn *pgx.Conn) (isCell bool, err error) {
	err = retry(ctx, conn, func() error {
		var down string
		err := conn.QueryRow(ctx, `SELECT count(*) > 0, coalesce(min(c::text || ' is down: ' || problem) FILTER (WHERE state = 'down'), '')
			FROM narugn.cells WHERE server = $1`, serverName).Scan(&isCell, &down)
		if err == nil && down != "" {
			return errors.New(down)
		}
		return err
	})
	return isCell, err
}

func ping(ctx context.Context, conn *pgx.Conn) error {
	return retry(ctx, conn, func() error {
		_, err := conn.Exec(ctx, `SET narugn.partial = off; SELECT FROM narugn.execute_on('server=`+serverName+`', 'ping')`)
		return err
	})
}

// retry repeats a step until it works. At the end of ctx it returns the last error that was not ctx's.
func retry(ctx context.Context, conn *pgx.Conn, step func() error) error {
	var last error
	for pause := firstPause; ; pause = min(pause*5/4, longestPause) {
		err := step()
		if ctx.Err() != nil && last != nil {
			return last
		}
		if err == nil || conn.IsClosed() || ctx.Err() != nil {
			return err
		}
		last = err
		time.Sleep(pause)
	}
}
