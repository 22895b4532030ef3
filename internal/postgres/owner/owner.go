// Package owner makes a process the only owner of its databases on a server. It keeps the one connection that holds the
// process's lock, which also listens for notifications and tells whether the server is alive.
package owner

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
)

var reconnects = backoff.Policy{First: 20 * time.Millisecond, Longest: time.Second}

// Config describes an Owner. Its functions may be nil, and must not block.
type Config struct {
	// Logins lead to databases of the server. The connection is to the first that takes it.
	Logins    []*pgx.ConnConfig
	DeadAfter time.Duration
	Logger    *slog.Logger
	// OnProblem is told why the server cannot be used, and "" when it can again.
	OnProblem func(problem string)
	// OnLost is told that the connection has ended, and with it every claim.
	OnLost func()
	// OnDropped is told that none of the logins' databases exists any longer.
	OnDropped func()
	// OnProbe is the health check, which runs on the connection five times in each DeadAfter.
	OnProbe func(context.Context, *pgx.Conn) error
}

// Owner is a process's presence on a server. Register what is needed, then call Start.
type Owner struct {
	postgres.Health
	config    Config
	key       int32 // of its lock
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	listeners map[string][]func(string)
	onConnect []func(context.Context, *pgx.Conn) error
	requests  chan func(*pgx.Conn)

	conn    *pgx.Conn
	session atomic.Pointer[session]

	mu        sync.Mutex
	interrupt context.CancelFunc
}

// Connect connects and takes the lock.
func Connect(ctx context.Context, config Config) (*Owner, error) {
	o := &Owner{config: config, key: rand.Int32(), listeners: map[string][]func(string){}, requests: make(chan func(*pgx.Conn), 16)}
	if err := o.connect(ctx); err != nil {
		return nil, err
	}
	o.ctx, o.stop = context.WithCancel(context.Background())
	return o, nil
}

// Key tells the process from the others on the server: see [ProcessesSQL].
func (o *Owner) Key() int32 { return o.key }

// Listen has notify called with the payload of each notification on a channel. It must not block.
// Notifications sent while the database was out of reach are lost: see [Owner.OnConnect].
func (o *Owner) Listen(channel string, notify func(payload string)) {
	o.listeners[channel] = append(o.listeners[channel], notify)
}

// OnConnect has prepare called with the owner's connection, at Start and after each reconnection,
// before the server takes work. After an error the owner connects again.
func (o *Owner) OnConnect(prepare func(context.Context, *pgx.Conn) error) {
	o.onConnect = append(o.onConnect, prepare)
}

// Start opens the server for work, and keeps it so until Close.
func (o *Owner) Start(ctx context.Context) error {
	if err := o.prepare(ctx); err != nil {
		return err
	}
	o.running.Go(o.run)
	return nil
}

// Close gives every database up.
func (o *Owner) Close() {
	o.stop()
	o.running.Wait()
	o.lose("its process is stopping")
}

func (o *Owner) setProblem(problem string) { o.SetProblem(problem, o.config.OnProblem) }

func (o *Owner) prepare(ctx context.Context) error {
	for channel := range o.listeners {
		if _, err := o.conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
			return fmt.Errorf("listen on %s: %w", channel, err)
		}
	}
	for _, prepare := range o.onConnect {
		if err := prepare(ctx, o.conn); err != nil {
			return err
		}
	}
	o.setProblem("")
	return nil
}

func (o *Owner) run() {
	for {
		err := o.watch()
		if o.ctx.Err() != nil {
			return
		}
		o.config.Logger.Warn("lost the database server", "error", err)
		if o.lose("its database stopped answering"); !o.reconnect() {
			return
		}
		o.config.Logger.Info("the database server is back")
	}
}

func (o *Owner) lose(why string) {
	o.session.Load().end()
	if o.setProblem(why); o.config.OnLost != nil {
		o.config.OnLost()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	o.conn.Close(ctx)
}

// watch listens and probes until the connection fails.
func (o *Owner) watch() error {
	for due := time.Now().Add(o.config.DeadAfter / 5); ; {
		idle, wake := context.WithDeadline(o.ctx, due)
		o.mu.Lock()
		o.interrupt = wake
		o.mu.Unlock()
		for range len(o.requests) {
			(<-o.requests)(o.conn)
		}
		if len(o.requests) > 0 {
			wake()
		}
		var err error
		for err == nil {
			err = o.conn.PgConn().WaitForNotification(idle)
		}
		wake()
		if o.conn.IsClosed() || o.ctx.Err() != nil {
			return err
		}
		if time.Now().Before(due) {
			continue
		}
		if err := o.probe(); err != nil {
			return err
		}
		due = time.Now().Add(o.config.DeadAfter / 5)
	}
}

func (o *Owner) probe() error {
	ctx, cancel := context.WithTimeout(o.ctx, o.config.DeadAfter*3/5)
	defer cancel()
	if o.config.OnProbe == nil {
		return o.conn.Ping(ctx)
	}
	return o.config.OnProbe(ctx, o.conn)
}

// Ask is [Owner.AsOwner] for a statement that returns something.
func Ask[T any](ctx context.Context, o *Owner, read func(context.Context, *pgx.Conn) (T, error)) (value T, err error) {
	answer := make(chan T, 1)
	err = o.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		value, err := read(ctx, conn)
		answer <- value
		return err
	})
	if err != nil {
		return value, postgres.Fault(err)
	}
	return <-answer, nil
}

func (o *Owner) reconnect() bool {
	logged := map[string]bool{}
	for range reconnects.Tries(o.ctx) {
		err := o.connect(o.ctx)
		if err == nil {
			if err = o.prepare(o.ctx); err == nil {
				return true
			}
			o.lose(o.Problem())
		}
		fault := grid.AsFault(postgres.Fault(err))
		if !logged[fault.GetCode()] {
			logged[fault.GetCode()] = true
			o.config.Logger.Warn("waiting for the database server", "reason", fault.GetMessage())
			o.setProblem(fault.GetMessage())
		}
		if fault.GetCode() == pgerrcode.InvalidCatalogName && o.config.OnDropped != nil {
			o.config.OnDropped()
		}
	}
	return false
}

// AsOwner runs a quick statement on the connection that lasts as long as the claim does, and fails if that ends first.
// An OnConnect function is given that connection, and cannot use this.
func (o *Owner) AsOwner(ctx context.Context, work func(context.Context, *pgx.Conn) error) error {
	claim, done := o.session.Load(), make(chan error, 1)
	if err := o.Available(); err != nil {
		return err
	}
	request := func(conn *pgx.Conn) {
		// Not the caller's ctx, whose end would close the connection.
		limit, cancel := context.WithTimeout(claim.held, o.config.DeadAfter)
		defer cancel()
		if limit.Err() == nil {
			done <- work(limit, conn)
		}
	}
	for requests := o.requests; ; requests = nil {
		select {
		case requests <- request:
			o.mu.Lock()
			if o.interrupt != nil {
				o.interrupt()
			}
			o.mu.Unlock()
		case err := <-done:
			return err
		case <-claim.held.Done():
			return postgres.NotRun("its database stopped answering")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
