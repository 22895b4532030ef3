// Package postgres runs users' SQL on one connection, so that a statement means what it would
// mean in a new psql session with the caller's settings. [Conn.Run] is the one way to do that.
//
// Nothing of a user's is kept prepared, since PostgreSQL fixes the value of 'now' or '01/02/2024' when it parses,
// and the session is reset after each piece of work. Errors are of type [*grid.Fault], with the outcome that is known to be true.
package postgres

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

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/internal/base/rawnet"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

// MaxRowBytes bounds one row of a result.
const MaxRowBytes = 64 << 20

// connKey is where the driver's connection keeps its [Conn].
const connKey = "narugn"

// pinned are the settings that Narugn gives every connection of its own, whatever the database's are.
var pinned = map[string]string{
	"client_encoding": "UTF8",
	// An error must end the statement and not the session, or its outcome would be unknown.
	"exit_on_error": "off",
}

// Standard are the settings that Narugn's own statements are written for, and those of work whose caller gives no others.
var Standard = map[string]string{
	"datestyle": "ISO, MDY", "intervalstyle": "postgres", "extra_float_digits": "1", "bytea_output": "hex",
	"standard_conforming_strings": "on", "array_nulls": "on", "quote_all_identifiers": "off", "transform_null_equals": "off",
	"lock_timeout": caller.DefaultLockTimeout.String(),
}

// Bookkeeping returns the settings for the cell's own statements, which no default of the database may upset.
func Bookkeeping() map[string]string {
	settings := map[string]string{
		// Nothing that users can create may stand in for a name.
		"search_path": "pg_catalog, pg_temp", "statement_timeout": "0", "row_security": "on",
		"default_transaction_isolation": "read committed", "default_transaction_read_only": "off",
		"idle_session_timeout": "0", "idle_in_transaction_session_timeout": "0", "exit_on_error": "off",
	}
	maps.Copy(settings, Standard)
	return settings
}

// Conn is one connection, used by one goroutine at a time.
type Conn struct {
	defaults map[string]string // the settings that it started with, which a reset returns to
	timeout  time.Duration
	pgx      *pgx.Conn
	socket   net.Conn
	reader   *messageReader
	broken   atomic.Bool

	hasRole     bool              // it started as another role than its login
	searchPath  string            // set if the login's own lacks Narugn's schemas
	custom      []string          // the settings such as app.user_id that it has been given
	watched     []string          // such settings that the database's functions set
	dialect     *dialect          // of its first work
	lacks       map[string]string // by name, a value that this database has refused
	retired     bool              // it is not to be used again
	dirty       bool              // the session is yet to be reset
	inTx        bool              // after a pipeline, which the driver does not see
	steps       int               // that stand in the open transaction
	idleLimit   *command
	lastChanges *changes
	kept        map[string]*prepared
	pipeline    pipeline
}

// Connect opens a connection with the configuration's settings and the pinned ones.
// The timeout bounds each exchange that is Narugn's own, such as logging in.
func Connect(ctx context.Context, config *pgx.ConnConfig, timeout time.Duration) (*Conn, error) {
	defaults := maps.Clone(config.RuntimeParams)
	dsn.Pin(config, pinned)
	config.DialFunc = rawnet.Dialer(config.DialFunc)
	var reader *messageReader
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		reader = &messageReader{in: bufio.NewReaderSize(r, 32<<10)}
		return pgproto3.NewFrontend(reader, w)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	conn.PgConn().Frontend().SetMaxBodyLen(MaxRowBytes)
	c := &Conn{pgx: conn, reader: reader, socket: conn.PgConn().Conn(), defaults: defaults, timeout: timeout, lacks: map[string]string{}, kept: map[string]*prepared{}}
	c.hasRole = defaults["role"] != ""
	conn.PgConn().CustomData()[connKey] = c
	if secure, ok := c.socket.(*tls.Conn); ok {
		c.socket = secure.NetConn()
	}
	return c, nil
}

// ConnectForWork is [Connect] for a connection that runs users' SQL.
func ConnectForWork(ctx context.Context, config *pgx.ConnConfig, timeout time.Duration) (*Conn, error) {
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // a reset drops the statements that the driver has prepared
	c, err := Connect(ctx, config, timeout)
	if err != nil {
		return nil, err
	}
	const ownSchemas = "narugn_logic, narugn"
	results, err := c.pgx.PgConn().Exec(ctx, "SHOW search_path").ReadAll()
	if err != nil {
		c.Abort()
		return nil, err
	}
	if own := string(results[0].Rows[0][0]); !strings.HasSuffix(own, ownSchemas) {
		c.searchPath = strings.TrimPrefix(own+", "+ownSchemas, ", ")
	}
	return c, nil
}

// Driver returns the driver's connection, for Narugn's own statements. On a connection for work, call [Conn.Apply] first.
func (c *Conn) Driver() *pgx.Conn { return c.pgx }

// Reset rolls back what is open and undoes whatever work has left in the session.
// It reports whether the connection can be used again.
func (c *Conn) Reset() bool {
	if c.steps > 0 {
		return c.Alive() // whoever ran them ends their transaction
	}
	if c.broken.Load() || c.pgx.IsClosed() || c.pgx.PgConn().IsBusy() || c.pgx.PgConn().TxStatus() != 'I' {
		return false
	}
	if !c.dirty {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	p := c.newPipeline()
	if c.inTx {
		p.own(rollback)
	}
	p.own(discardAll)
	return p.run(ctx, nil).err == nil && !c.broken.Load()
}

// Retire has the connection closed when it is given back.
func (c *Conn) Retire() { c.retired = true }

// Recycle is [Conn.Reset] for other work.
func (c *Conn) Recycle() bool {
	c.steps = 0
	return c.Reset() && !c.retired && !c.gainedCustom()
}

// HungUp reports whether the server has closed an idle connection, which has nothing else to say.
func (c *Conn) HungUp() bool { return rawnet.HasInput(c.socket) }

// Close waits for the backend to hang up, so that it is gone before another takes its place.
func (c *Conn) Close() {
	HangUp(c.pgx)
	c.Abort()
}

// HangUp closes a connection, and returns once its backend has gone, so that its slot is free.
func HangUp(conn *pgx.Conn) {
	socket := conn.PgConn().Conn()
	if !conn.IsClosed() && socket.SetDeadline(time.Now().Add(time.Second)) == nil {
		if _, err := socket.Write(encodeAll(&pgproto3.Terminate{})); err == nil {
			_, _ = io.Copy(io.Discard, socket) // ends with the backend, or at the deadline
		}
	}
	socket.Close()
}

// Abort closes the socket. It may be called from any goroutine.
func (c *Conn) Abort() {
	c.broken.Store(true)
	c.socket.Close()
}
