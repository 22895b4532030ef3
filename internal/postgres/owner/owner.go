// Package owner makes a process the only owner of a database. It keeps the one connection that holds the
// lock, which also listens for notifications and tells whether the database is alive.
package owner

import (
	"context"
	"fmt"
	"log/slog"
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
	Conn      *pgx.ConnConfig
	DeadAfter time.Duration
	Logger    *slog.Logger
	// OnProblem is told why the database cannot be used, and "" when it can again.
	OnProblem func(problem string)
	// OnLost is told that the connection has ended, and with it the claim.
	OnLost func()
	// OnDropped is told that the database turns out no longer to exist.
	OnDropped func()
	// OnProbe is told each time that the database proves alive, and whether the settings that new sessions get have changed.
	OnProbe func(settingsChanged bool)
}

// Owner is a claim on a database. Register what is needed, then call Start.
type Owner struct {
	config    Config
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	listeners map[string][]func(string)
	onConnect []func(context.Context, *pgx.Conn) error
	requests  chan func(*pgx.Conn)

	conn    *pgx.Conn
	claim   atomic.Pointer[claim]
	problem atomic.Pointer[string] // nil while the database is in use
	refused atomic.Bool            // the database has refused the owner's login on another connection

	mu        sync.Mutex
	interrupt context.CancelFunc
}

// Claim connects and takes the lock.
func Claim(ctx context.Context, config Config) (*Owner, error) {
	o := &Owner{config: config, listeners: map[string][]func(string){}, requests: make(chan func(*pgx.Conn), 16)}
	o.problem.Store(new("its process is starting"))
	if err := o.connect(ctx); err != nil {
		return nil, err
	}
	o.ctx, o.stop = context.WithCancel(context.Background())
	return o, nil
}

// Listen has notify called with the payload of each notification on a channel. It must not block.
// Notifications sent while the database was out of reach are lost: see [Owner.OnConnect].
func (o *Owner) Listen(channel string, notify func(payload string)) {
	o.listeners[channel] = append(o.listeners[channel], notify)
}

// Listens reports whether the process itself listens on a channel.
func (o *Owner) Listens(channel string) bool { return len(o.listeners[channel]) > 0 }

// OnConnect has prepare called with the owner's connection, at Start and after each reconnection,
// before the database takes work. After an error the owner connects again.
func (o *Owner) OnConnect(prepare func(context.Context, *pgx.Conn) error) {
	o.onConnect = append(o.onConnect, prepare)
}

// KeepAlive lets slow set-up run between Claim and Start without the lock timing out.
func (o *Owner) KeepAlive(ctx context.Context, setUp func() error) error {
	done := make(chan error, 1)
	go func() { done <- setUp() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(o.config.DeadAfter):
			_ = o.conn.Ping(ctx) // Start finds out if it has broken
		}
	}
}

// Start opens the database for work, and keeps it so until Close.
func (o *Owner) Start(ctx context.Context) error {
	if err := o.prepare(ctx); err != nil {
		return err
	}
	o.running.Go(o.run)
	return nil
}

// Close gives the database up.
func (o *Owner) Close() {
	o.stop()
	o.running.Wait()
	o.lose("its process is stopping")
}

// Problem says why the database cannot be used now, or is empty.
func (o *Owner) Problem() string {
	if problem := o.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// Available returns the error of work that cannot start, if the database is down.
func (o *Owner) Available() error {
	if problem := o.Problem(); problem != "" {
		return postgres.NotRun(problem)
	}
	return nil
}

func (o *Owner) setProblem(problem string) {
	if problem == "" {
		o.problem.Store(nil)
	} else {
		o.problem.Store(&problem)
	}
	if o.config.OnProblem != nil {
		o.config.OnProblem(problem)
	}
}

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
		o.config.Logger.Warn("lost the database", "error", err)
		if o.lose("its database stopped answering"); !o.reconnect() {
			return
		}
		o.config.Logger.Info("the database is back")
	}
}

func (o *Owner) lose(why string) {
	o.claim.Load().end()
	if o.setProblem(why); o.config.OnLost != nil {
		o.config.OnLost()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	o.conn.Close(ctx)
}

// watch listens and probes until the connection fails.
func (o *Owner) watch() error {
	for {
		idle, wake := context.WithTimeout(o.ctx, o.config.DeadAfter/5)
		o.mu.Lock()
		o.interrupt = wake
		o.mu.Unlock()
		for len(o.requests) > 0 {
			(<-o.requests)(o.conn)
		}
		var err error
		for err == nil {
			err = o.conn.PgConn().WaitForNotification(idle)
		}
		wake()
		if o.conn.IsClosed() || o.ctx.Err() != nil {
			return err
		}
		if err := o.probe(); err != nil {
			return err
		}
	}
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
			o.config.Logger.Warn("waiting for the database", "reason", fault.GetMessage())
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
	claim, done := o.claim.Load(), make(chan error, 1)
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
