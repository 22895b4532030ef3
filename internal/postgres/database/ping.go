package database

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// pingQueue lets the pings that come during one round trip share the next, so that they need only one connection.
type pingQueue struct {
	mu      sync.Mutex
	busy    bool
	waiting []chan pong
}

type pong struct {
	output string
	at     time.Time
	err    error
}

// Ping reads an answer from the database, and the time by its clock. It does so even while work has all the connections that it may.
func (db *DB) Ping(ctx context.Context) (output string, at time.Time, err error) {
	if err := db.Available(); err != nil {
		return "", at, err
	}
	q, answer := &db.pings, make(chan pong, 1)
	q.mu.Lock()
	shares := q.busy
	if q.busy = true; shares {
		q.waiting = append(q.waiting, answer)
	}
	q.mu.Unlock()
	if !shares {
		db.answerPings(ctx, []chan pong{answer})
	}
	select {
	case p := <-answer:
		return p.output, p.at, p.err
	case <-ctx.Done():
		return "", at, grid.Ended(grid.Skipped, ctx.Err())
	}
}

// answerPings reads a row for each of some pings, and then starts on those that have come meanwhile.
func (db *DB) answerPings(ctx context.Context, pings []chan pong) {
	err := db.use(ctx, pool.Bookkeeping, "ping", func(conn *pgx.Conn) error {
		var p pong
		rows, _ := conn.Query(ctx, `SELECT 'OK', clock_timestamp() FROM generate_series(1, $1::int)`, len(pings)) // the error comes with the rows
		_, err := pgx.ForEachRow(rows, []any{&p.output, &p.at}, func() error {
			pings[0] <- p
			pings = pings[1:]
			return nil
		})
		if err != nil {
			return grid.Ended(grid.Unreachable, postgres.ConnectFault(err))
		}
		return nil
	})
	for _, unanswered := range pings {
		unanswered <- pong{err: err}
	}
	q := &db.pings
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy = len(q.waiting) > 0; q.busy {
		go db.answerPings(db.server.Held(), q.waiting)
		q.waiting = nil
	}
}
