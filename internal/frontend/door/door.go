// Package door serves the requests that a cell's SQL functions send to its process through dblink.
// sql/door.tmpl is the other side, and describes the exchange.
package door

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/service/calls"
)

// Op is one kind of request.
type Op struct {
	// Columns is the number of columns that the SQL function reads, or [ColumnsVary].
	Columns   int
	AdminOnly bool
	// Inside allows it in a cell function or a task, which must not start calls of their own.
	Inside bool
	Serve  func(context.Context, *Request, *Response) error
}

// ColumnsVary is for a function that returns SETOF record.
const ColumnsVary = -1

// Door is one cell's door.
type Door struct {
	// Key is the database name by which the cell's SQL functions ask for this door. Cells of one process can share a real name.
	Key    string
	ops    map[string]Op
	tokens atomic.Pointer[map[string]string] // by user
	// By backend, since a session hangs up after an error, and has a connection for each role.
	lastCalls *lru.Cache[string, *lastCall]
	closed    context.Context
	close     context.CancelFunc
}

// The logins of the door.
const (
	adminUser = "narugn:admin"
	plainUser = "narugn:user"
)

var errNotOurs = errors.New("this login is for Narugn's SQL functions only")

// IsLogin reports whether a user name is the door's.
func IsLogin(user string) bool { return user == adminUser || user == plainUser }

// New makes a door that serves the calls.
func New(service *calls.Service) *Door {
	d := &Door{Key: strings.ToLower(rand.Text()), ops: map[string]Op{}}
	d.lastCalls, _ = lru.New[string, *lastCall](1024) // fails only for a size below one
	d.closed, d.close = context.WithCancel(context.Background())
	d.tokens.Store(&map[string]string{})
	d.handleCalls(service)
	return d
}

// Handle serves an op. Use it before the cell starts.
func (d *Door) Handle(name string, op Op) { d.ops[name] = op }

// HandleJSON serves an op of narugn._ask: its arguments are decoded into A, and each value that it returns is a row of JSON.
func HandleJSON[A, R any](d *Door, name string, op Op, serve func(context.Context, *Request, A) ([]R, error)) {
	op.Columns = 1
	op.Serve = func(ctx context.Context, request *Request, response *Response) error {
		var args A
		if err := request.Decode(&args); err != nil {
			return err
		}
		rows, err := serve(ctx, request, args)
		for i := 0; i < len(rows) && err == nil; i++ {
			err = response.JSON(rows[i])
		}
		return err
	}
	d.Handle(name, op)
}

// Open tells the database where the door is, with new tokens. The database makes them, so that no statement holds one.
// With an unspecified host, the address is the one that the database sees this process at.
func (d *Door) Open(ctx context.Context, conn *pgx.Conn, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("the address for SQL must be host:port: %w", err)
	}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		if err := conn.QueryRow(ctx, `SELECT coalesce(host(inet_client_addr()), '127.0.0.1')`).Scan(&host); err != nil {
			return err
		}
	}
	security := "sslmode=require channel_binding=require"
	if net.ParseIP(host).IsLoopback() || host == "localhost" {
		security = "sslmode=disable"
	}
	conninfo := fmt.Sprintf("host=%s port=%s dbname=%s %s gssencmode=disable connect_timeout=5 keepalives_idle=2 keepalives_interval=1 tcp_user_timeout=5000",
		host, port, d.Key, security)
	var admin, user string
	err = conn.QueryRow(ctx, `INSERT INTO narugn.door (conninfo, admin_token, user_token, database_id, server_start)
		SELECT $1, gen_random_uuid(), gen_random_uuid(), oid, pg_postmaster_start_time() FROM pg_database WHERE datname = current_database()
		ON CONFLICT (only_row) DO UPDATE SET conninfo = excluded.conninfo, admin_token = excluded.admin_token, user_token = excluded.user_token,
			database_id = excluded.database_id, server_start = excluded.server_start
		RETURNING admin_token, user_token`, conninfo).Scan(&admin, &user)
	if err != nil {
		return err
	}
	d.tokens.Store(&map[string]string{adminUser: admin, plainUser: user})
	return nil
}

// Close ends the door's sessions.
func (d *Door) Close() { d.close() }

// Login returns how one of the door's users logs in.
func (d *Door) Login(user string) (listener.Login, error) {
	token := (*d.tokens.Load())[user]
	if token == "" {
		return listener.Login{}, listener.WrongPassword(user)
	}
	return listener.Login{Token: token, Serve: func(ctx context.Context, conn *listener.Conn) error {
		return d.serve(ctx, conn, user == adminUser)
	}}, nil
}

// session is one backend's connection.
type session struct {
	conn          *listener.Conn
	admin, inside bool
	lastCall      *lastCall
}

type lastCall = atomic.Pointer[[]grid.Report]

func (d *Door) serve(ctx context.Context, conn *listener.Conn, admin bool) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(d.closed, func() {
		hangUp()
		conn.Net.Close()
	})()
	key, isNew := strings.CutPrefix(conn.Params["application_name"], "new:")
	if isNew {
		d.lastCalls.Remove(key)
	}
	s := &session{conn: conn, admin: admin, inside: key == "inside", lastCall: &lastCall{}}
	if earlier, found, _ := d.lastCalls.PeekOrAdd(key, s.lastCall); found {
		s.lastCall = earlier
	}
	defer d.lastCalls.Add(key, s.lastCall)

	response := newResponse(conn.Net, hangUp)
	defer response.stop()
	if err := response.greet(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		message, err := conn.Receive()
		if err != nil {
			return err
		}
		query, ok := message.(*pgproto3.Query)
		if _, goodbye := message.(*pgproto3.Terminate); goodbye {
			return nil
		} else if !ok {
			return errNotOurs
		}
		if err := response.end(d.answer(ctx, s, query.String, response)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Door) answer(ctx context.Context, s *session, text string, response *Response) error {
	request, err := parseRequest(text)
	if err != nil {
		return err
	}
	request.session, request.Caller.Admin = s, s.admin
	op, known := d.ops[request.op]
	switch {
	case !known:
		return grid.Faultf(grid.CodeUnsupported, "this cell's process does not know the request %q", request.op).WithHint("Restart it with the current release.")
	case op.AdminOnly && !s.admin:
		return calls.ErrAdminOnly(request.op)
	case s.inside && !op.Inside:
		return grid.Faultf(grid.CodeUnsupported, "a call cannot be made from inside another call or a task").
			WithHint("It would wait for connections that its own caller holds. Make the calls one after the other.")
	}
	request.Caller.Confirm = func() error {
		if err := s.confirm(response); err != nil {
			response.hangUp()
			return grid.Faultf(grid.CodeCancelled, "the caller went away before the commit")
		}
		response.begin(op.Columns, request.intervalStyle)
		return nil
	}
	response.begin(op.Columns, request.intervalStyle)
	return op.Serve(ctx, request, response)
}

// confirmWithin is how long the cells hold their locks for a caller whose backend has stalled.
const confirmWithin = 10 * time.Second

// confirm ends the answer so far with a question, and reads the backend's reply.
func (s *session) confirm(response *Response) error {
	if err := cmp.Or(response.askToCommit(), s.conn.Net.SetReadDeadline(time.Now().Add(confirmWithin))); err != nil {
		return err
	}
	message, err := s.conn.Receive()
	if query, ok := message.(*pgproto3.Query); !ok || query.String != "commit" {
		return cmp.Or(err, errNotOurs)
	}
	return s.conn.Net.SetReadDeadline(time.Time{})
}
