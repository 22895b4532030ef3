// Package sqlapi binds a cell's services to the SQL functions of schema narugn, which reach the process through dblink.
// sql/request.tmpl is the other side, and describes the exchange. Each file here serves the SQL file of its name.
package sqlapi

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/stats"
	"github.com/narugn/narugn/internal/service/transactions"
)

// Services are what the SQL functions of one cell ask.
type Services struct {
	// Ready reports whether the cell has finished starting.
	Ready      func() bool
	Node       *grid.Node
	DB         *database.DB
	Calls      *calls.Service
	Changes    *transactions.Service
	Deploy     *deploy.Service
	Jobs       *jobs.Service
	Membership *membership.Service
	Notify     *notify.Service
	Stats      *stats.Service
}

// Endpoint serves one cell's SQL functions.
type Endpoint struct {
	Services
	// Key is the database name by which they ask for this endpoint. Cells of one process can share a real name.
	Key        string
	operations map[string]operation
	tokens     atomic.Pointer[map[string]string] // by user
	backends   *lru.Cache[string, *backend]      // by process id

	// configuring is read by each change of configuration until it has answered, since the change may be what stops the cell.
	configuring sync.RWMutex
	closed      context.Context
	close       context.CancelFunc
}

// The logins of the endpoint.
const (
	adminUser = "narugn:admin"
	plainUser = "narugn:user"
)

// IsLogin reports whether a user name is the endpoint's.
func IsLogin(user string) bool { return user == adminUser || user == plainUser }

type wakeArgs struct {
	Topic string `json:"topic"`
	XID   uint64 `json:"xid"`
}

// New binds the services.
func New(services Services) *Endpoint {
	e := &Endpoint{Services: services, Key: strings.ToLower(rand.Text()), operations: map[string]operation{}}
	e.backends, _ = lru.New[string, *backend](1024) // fails only for a size below one
	e.closed, e.close = context.WithCancel(context.Background())
	e.tokens.Store(&map[string]string{})
	bindAsk(e, "wake", operation{inside: true, early: true}, func(_ context.Context, _ *request, a wakeArgs) error {
		e.DB.WakeAfter(a.Topic, a.XID)
		return nil
	})
	e.bindCalls()
	e.bindConfiguration()
	e.bindLogic()
	e.bindJobs()
	e.bindMonitoring()
	e.bindTransactions()
	return e
}

// Open tells the database where the endpoint is, with new tokens. The database makes them, so that no statement holds one.
// With an unspecified host, the address is the one that the database sees this process at.
func (e *Endpoint) Open(ctx context.Context, conn *pgx.Conn, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("the address for SQL must be host:port: %w", err)
	}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		if err := conn.QueryRow(ctx, `SELECT coalesce(host(inet_client_addr()), '127.0.0.1')`).Scan(&host); err != nil {
			return err
		}
	}
	encrypted := !net.ParseIP(host).IsLoopback() && host != "localhost"
	conninfo := fmt.Sprintf("host=%s port=%s dbname=%s ", host, port, e.Key)
	var admin, user string
	err = conn.QueryRow(ctx, `INSERT INTO narugn.door (conninfo, admin_token, user_token, database_id, server_start)
		SELECT $1::text || narugn._dblink_options($2), gen_random_uuid(), gen_random_uuid(), oid, pg_postmaster_start_time()
		  FROM pg_database WHERE datname = current_database() AND set_config('synchronous_commit', 'off', true) <> '' -- a crash voids the row anyway
		ON CONFLICT (only_row) DO UPDATE SET conninfo = excluded.conninfo, admin_token = excluded.admin_token, user_token = excluded.user_token,
			database_id = excluded.database_id, server_start = excluded.server_start
		RETURNING admin_token, user_token`, conninfo, encrypted).Scan(&admin, &user)
	if err != nil {
		return err
	}
	e.tokens.Store(&map[string]string{adminUser: admin, plainUser: user})
	return nil
}

// Close ends the endpoint's sessions.
func (e *Endpoint) Close() {
	e.configuring.Lock()
	defer e.configuring.Unlock()
	e.close()
}

// Login returns how one of the endpoint's users logs in.
func (e *Endpoint) Login(user string) (listener.Login, error) {
	token := (*e.tokens.Load())[user]
	if token == "" {
		return listener.Login{}, listener.WrongPassword(user)
	}
	return listener.Login{Token: token, Serve: func(ctx context.Context, conn *listener.Conn) error {
		if user == adminUser {
			return e.serve(ctx, conn, caller.Admin)
		}
		return e.serve(ctx, conn, caller.User)
	}}, nil
}
