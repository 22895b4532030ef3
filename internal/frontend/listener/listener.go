// Package listener accepts PostgreSQL-protocol connections and takes them as
// far as a finished login: TLS, protocol negotiation, passwords, cancel
// requests and limits. What is said after that is up to the Login's Serve.
//
// There are two kinds of login. A backend is a cell's own database calling its
// process. A person is anyone who logs in to the grid port with a
// role's password. Each kind has a limit of its own, and so have sockets that
// have not logged in yet, so that none of the three can crowd out another.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxMessage is the most bytes that a client may send in one message once
	// it has logged in: 64 MiB of its own, and room for what is wrapped around it.
	MaxMessage = 65 << 20
	// maxLoginMessage is PostgreSQL's own limit for a startup packet.
	maxLoginMessage = 10_000

	defaultLoginTimeout = 10 * time.Second
	defaultMaxPending   = 512
	defaultMaxPeople    = 500
	defaultMaxBackends  = 10_000

	// checksAtOnce keeps strangers who try passwords from filling a cell's pool.
	checksAtOnce = 2

	// acceptPause lets a passing shortage, such as of file descriptors, clear.
	acceptPause = 50 * time.Millisecond
	// farewellTimeout bounds the write of a last error to a client that does not read.
	farewellTimeout = time.Second
)

// Config describes a Server. Only Resolve is required.
type Config struct {
	Logger *slog.Logger
	// Resolve says how a user logs in to a database. Its error is shown to a
	// client that has not logged in.
	Resolve func(database, user string) (Login, error)
	// Certificate is the operator's, from LoadCertificate. Without one the server makes its own.
	Certificate *tls.Certificate
	// LoginTimeout is the time from connecting to having logged in.
	LoginTimeout time.Duration
	// MaxPending, MaxPeople and MaxBackends limit the sockets that have not logged
	// in yet, the sessions of people, and the sessions of backends.
	MaxPending, MaxPeople, MaxBackends int
}

// Login says how one connection proves itself and who serves it.
type Login struct {
	// Key, when set, makes this the login of a backend. It is what the backend knows its process by, and lets nobody in:
	// Admit does that, given the startup parameters. It must be random, since it is hashed only once.
	Key   string
	Admit func(ctx context.Context, params map[string]string) error
	// Check verifies a person's password when there is no Key. Whenever it
	// returns nil, Serve is called, so it may leave things for Serve to close.
	Check func(ctx context.Context, password string) error
	// Serve runs the session. It starts after AuthenticationOk and
	// BackendKeyData and sends its own ParameterStatus and ReadyForQuery. The
	// client gets its error as FATAL. ctx ends when the server closes.
	Serve func(ctx context.Context, conn *Conn) error
}

// Conn is a connection that has logged in.
type Conn struct {
	// Net takes ready-made messages. Flush Backend before writing to it.
	Net     net.Conn
	Backend *pgproto3.Backend
	// Params holds the startup parameters, with user and database always set.
	Params map[string]string

	mu       sync.Mutex
	onCancel func()
}

// OnCancel sets what a cancel request for this connection does; nil ignores
// such requests. The function runs on another goroutine.
func (c *Conn) OnCancel(cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onCancel = cancel
}

func (c *Conn) cancel() {
	c.mu.Lock()
	cancel := c.onCancel
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

// Server accepts connections until it is closed.
type Server struct {
	cfg      Config
	identity func() (*identity, error)
	pending  pendingSockets
	people   seats
	backends seats
	checks   *semaphore.Weighted
	sessions cancelKeys

	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	mu      sync.Mutex // orders running.Go before running.Wait
	running sync.WaitGroup
}

// New returns a Server that is ready for Serve.
func New(cfg Config) *Server {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.LoginTimeout = cmp.Or(cfg.LoginTimeout, defaultLoginTimeout)
	ctx, stop := context.WithCancel(context.Background())
	return &Server{
		cfg:      cfg,
		identity: sync.OnceValues(func() (*identity, error) { return newIdentity(cfg.Certificate) }),
		pending:  pendingSockets{limit: cmp.Or(cfg.MaxPending, defaultMaxPending)},
		people:   make(seats, cmp.Or(cfg.MaxPeople, defaultMaxPeople)),
		backends: make(seats, cmp.Or(cfg.MaxBackends, defaultMaxBackends)),
		checks:   semaphore.NewWeighted(checksAtOnce),
		ctx:      ctx,
		stop:     stop,
	}
}

// Serve accepts connections from ln. After Close it closes ln and returns nil.
func (s *Server) Serve(ln net.Listener) error {
	defer context.AfterFunc(s.ctx, func() { _ = ln.Close() })()
	for {
		socket, err := ln.Accept()
		switch {
		case err == nil:
			s.start(socket)
		case s.ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.cfg.Logger.Warn("cannot accept a SQL connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// Close ends every session and waits for their Serve functions to return.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) start(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = socket.Close()
		return
	}
	loggingIn, abort := context.WithTimeout(s.ctx, s.cfg.LoginTimeout)
	leave := s.pending.enter(hostOf(socket), abort)
	s.running.Go(func() {
		defer func() {
			// As in net/http, one connection's fault must not end the process.
			if cause := recover(); cause != nil {
				s.cfg.Logger.Error("panic in a SQL connection", "panic", cause, "stack", string(debug.Stack()))
			}
			leave()
			abort()
			_ = socket.Close()
		}()
		conn := &Conn{Net: socket}
		if err := s.handle(loggingIn, conn, leave); err != nil {
			s.cfg.Logger.Debug("SQL connection ended", "client", socket.RemoteAddr().String(), "error", err)
			sendFatal(conn.Net, err)
		}
	})
}

// handle takes a connection from its first byte to its last. It calls loggedIn
// when the socket no longer counts as pending.
func (s *Server) handle(loggingIn context.Context, conn *Conn, loggedIn func()) error {
	socket := conn.Net
	hangUp := func() { _ = socket.Close() }
	defer context.AfterFunc(s.ctx, hangUp)()
	keep := context.AfterFunc(loggingIn, hangUp)
	defer keep()

	isLogin, err := s.negotiate(loggingIn, conn)
	if err != nil || !isLogin {
		return err
	}
	login, taken, err := s.logIn(loggingIn, conn)
	if err != nil {
		return err
	}
	defer taken.leave()
	keep()
	loggedIn()

	key := s.sessions.add(conn)
	defer s.sessions.remove(key)
	conn.Backend.SetMaxBodyLen(MaxMessage)
	conn.Backend.Send(&pgproto3.AuthenticationOk{})
	conn.Backend.Send(key.message())
	_ = conn.Backend.Flush() // Serve must run, and meets the same error at its first read.
	return login.Serve(s.ctx, conn)
}
