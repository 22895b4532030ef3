package store

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/rawnet"
)

// MaxRowBytes bounds one row of a result.
const MaxRowBytes = 64 << 20

// workSettings are those of every pooled connection, whatever the database's own are.
// They make values' text exact, and are what a call's settings return to.
var workSettings = map[string]string{
	"application_name":   "narugn",
	"client_encoding":    "UTF8",
	"DateStyle":          "ISO, MDY",
	"IntervalStyle":      "postgres",
	"extra_float_digits": "3",
	"bytea_output":       "hex",
	"lock_timeout":       "10s",
	// Every cell reads a statement and a payload as the calling cell's process does.
	"standard_conforming_strings": "on",
	"array_nulls":                 "on",
	// The work stops when the process dies or hangs up.
	"client_connection_check_interval": "500",
	"narugn.inside":                    "on",
}

// Conn is one connection of the pool, used by one goroutine at a time.
type Conn struct {
	store  *Store
	login  Login
	pgx    *pgx.Conn
	socket atomic.Pointer[net.Conn]
	broken atomic.Bool

	// Guarded by the pool's lock.
	busy, dialling   bool
	work             workID
	inLane           bool
	since, idleSince time.Time
	replaces         *Conn // an idle connection that has to close before this one opens

	searchPath string   // set if the database's own lacks Narugn's schemas
	applied    Settings // what the session has, beyond its defaults
	inTx       bool     // after a pipeline, which the driver does not see
	xid        *string  // of a transaction that is ready to be held; empty if it wrote nothing
	prepared   []*fixed
	plans      *simplelru.LRU[string, *plan]
	plansAge   uint64
	planCount  int
	retired    []string // names of plans to close with the next pipeline
	pipeline   pipeline
}

// Pgx returns the driver's connection. After users' code has run on it, call [Conn.Tidy].
func (c *Conn) Pgx() *pgx.Conn { return c.pgx }

// Release gives the connection back. One that is left in a transaction is closed, which rolls that back.
func (c *Conn) Release() {
	if c.pgx == nil || c.broken.Load() || c.inTx || c.pgx.IsClosed() || c.pgx.PgConn().IsBusy() || c.pgx.PgConn().TxStatus() != 'I' {
		c.Discard()
		return
	}
	c.store.pool.put(c, true)
}

// Discard closes the connection in place of Release.
func (c *Conn) Discard() {
	if c.replaces != nil {
		c.replaces.close()
	}
	c.close()
	c.store.pool.put(c, false)
}

// close waits for the backend to hang up, so that it is gone before another takes its place in the pool.
func (c *Conn) close() {
	if c.pgx == nil {
		return
	}
	socket := c.pgx.PgConn().Conn()
	if !c.pgx.IsClosed() && socket.SetDeadline(time.Now().Add(100*time.Millisecond)) == nil {
		if _, err := socket.Write(encodeAll(&pgproto3.Terminate{})); err == nil {
			_, _ = io.Copy(io.Discard, socket) // ends with the backend, or at the deadline
		}
	}
	c.breakOff()
}

// breakOff may be called from any goroutine.
func (c *Conn) breakOff() {
	c.broken.Store(true)
	if socket := c.socket.Load(); socket != nil {
		(*socket).Close()
	}
}

// hasInput reports whether the server has sent something, or hung up, without reading it.
func (c *Conn) hasInput() bool { return rawnet.HasInput(*c.socket.Load()) }

// dialOwn opens a connection for one of the cell's own logins.
func (s *Store) dialOwn(ctx context.Context, c *Conn) error {
	config := s.config.Conn.Copy()
	maps.Copy(config.RuntimeParams, workSettings)
	var err error
	switch c.login {
	case User:
		err = s.login.dial(ctx, c, config)
	case System:
		// Nothing that users can create may stand in for a name in the cell's own statements.
		config.RuntimeParams["search_path"] = "pg_catalog, pg_temp"
		config.RuntimeParams["statement_timeout"] = "0"
		config.RuntimeParams["default_transaction_isolation"] = "read committed"
		config.RuntimeParams["default_transaction_read_only"] = "off"
		return dialFault(c.open(ctx, config))
	default:
		err = c.open(ctx, config)
	}
	if err != nil {
		return dialFault(err)
	}
	return dialFault(c.prepareForWork(ctx))
}

func dialFault(err error) error {
	if err == nil {
		return nil
	}
	fault := connectFault(err)
	if fault.GetCode() == grid.CodeForbidden {
		return fault.WithHint("For narugn_user's work, the cell needs GRANT CONNECT ON DATABASE … TO narugn_user, and an owner with CREATEROLE.")
	}
	return grid.Ended(grid.Unreachable, fault)
}

// open connects, with the given configuration and nothing more.
func (c *Conn) open(ctx context.Context, config *pgx.ConnConfig) error {
	config.DialFunc = rawnet.Dialer(config.DialFunc)
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, 32<<10), w)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.store.config.DeadAfter)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	conn.PgConn().Frontend().SetMaxBodyLen(MaxRowBytes)
	socket := conn.PgConn().Conn()
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	c.pgx = conn
	c.socket.Store(&socket)
	return nil
}

const ownSchemas = "narugn_logic, narugn"

func (c *Conn) prepareForWork(ctx context.Context) error {
	var err error
	if c.plans, err = simplelru.NewLRU(maxPlans, func(_ string, p *plan) { c.retired = append(c.retired, p.name) }); err != nil {
		return err
	}
	var path string
	if err := c.pgx.QueryRow(ctx, "SHOW search_path", pgx.QueryExecModeSimpleProtocol).Scan(&path); err != nil {
		return err
	}
	if !strings.HasSuffix(path, ownSchemas) {
		c.searchPath = strings.TrimPrefix(path+", "+ownSchemas, ", ")
	}
	p := c.newPipeline()
	p.apply(nil)
	p.fixed(unlockAndCheck)
	return p.run(ctx, nil).err
}
