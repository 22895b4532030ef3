package database

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// LISTEN would need a connection to every database. In its place, narugn._wake tells the process of a transaction
// that has left it something to do, and the process's one connection watches for that transaction to end.

// wakeLock is the advisory lock that such a transaction shares, in case it finds the process not running. It spells "narugnWK".
const wakeLock int64 = 0x6e617275676e574b

// maxWatched bounds the transactions that are watched on a server. Past it, the listeners are told at once.
const maxWatched = 10_000

var commitChecks = backoff.Policy{First: 500 * time.Microsecond, Longest: 50 * time.Millisecond}

// Listen has wake called after each transaction that has called narugn._wake with the topic, and sometimes with no cause. It must not block.
// A transaction that ends while the database is out of reach is missed: see [DB.OnConnect].
func (db *DB) Listen(topic string, wake func()) {
	db.listeners[topic] = append(db.listeners[topic], wake)
}

// WakeAfter has a topic's listeners woken once a transaction has ended.
func (db *DB) WakeAfter(topic string, xid uint64) {
	wake := func() {
		for _, wake := range db.listeners[topic] {
			wake()
		}
	}
	s, w := db.server, &db.server.commits
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.open) >= maxWatched {
		wake()
		return
	}
	if w.open == nil {
		w.open = map[uint64][]func(){}
	}
	w.open[xid], w.checks = append(w.open[xid], wake), 0
	backoff.Wake(w.added)
	if w.added == nil && s.ctx.Err() == nil {
		w.added = make(chan struct{}, 1)
		go w.run(s.ctx, s.Owner, w.added)
	}
}

// WakeAfterStrays wakes every listener until no transaction is left that may have tried to while the process could not be reached.
// Call it once SQL functions can reach the process, with the connection of an OnConnect function.
func (db *DB) WakeAfterStrays(ctx context.Context, conn *pgx.Conn) error {
	var none bool
	check := func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock($1)`, wakeLock).Scan(&none)
	}
	if err := check(conn); err != nil || none {
		return err
	}
	ctx = db.server.Held()
	go func() {
		for range resumes.Tries(ctx) {
			err := db.Use(ctx, check)
			for _, wake := range slices.Concat(slices.Collect(maps.Values(db.listeners))...) {
				wake()
			}
			if none || err != nil && db.closed.Load() {
				return
			}
		}
	}()
	return nil
}

type commitWatch struct {
	mu     sync.Mutex
	open   map[uint64][]func()
	checks int           // since the last was added
	added  chan struct{} // set while run runs
}

func (w *commitWatch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = nil
}

func (w *commitWatch) run(ctx context.Context, o *owner.Owner, added <-chan struct{}) {
	for {
		w.mu.Lock()
		xids := slices.Collect(maps.Keys(w.open))
		if w.checks++; len(xids) == 0 || ctx.Err() != nil {
			w.added = nil
			w.mu.Unlock()
			return
		}
		pause := commitChecks.After(w.checks)
		w.mu.Unlock()
		select {
		case <-time.After(pause):
		case <-added:
			backoff.Sleep(ctx, commitChecks.First)
		}
		// After an error they are asked about again, or the server has been lost.
		ended, _ := owner.Ask(ctx, o, func(ctx context.Context, conn *pgx.Conn) ([]uint64, error) {
			rows, _ := conn.Query(ctx, `SELECT xid FROM unnest($1::int8[]) AS xid WHERE pg_visible_in_snapshot(xid::text::xid8, pg_current_snapshot())`,
				pgx.QueryExecModeCacheStatement, xids) // the error comes with the rows
			return pgx.CollectRows(rows, pgx.RowTo[uint64])
		})
		w.mu.Lock()
		var due []func()
		for _, xid := range ended {
			due = append(due, w.open[xid]...)
			delete(w.open, xid)
		}
		w.mu.Unlock()
		for _, wake := range due {
			wake()
		}
	}
}
