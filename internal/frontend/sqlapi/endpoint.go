// Package sqlapi binds a cell's services to the SQL functions of schema narugn, which reach the process through dblink.
// sql/request.tmpl is the other side, and describes the exchange. Each file here serves the SQL file of its name.
package sqlapi

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/deploy"
	"github.com/narugn/narugn/internal/service/drift"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/service/migrate"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/onedb"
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
	Drift      *drift.Service
	Jobs       *jobs.Service
	Membership *membership.Service
	Migrate    *migrate.Service
	Notify     *notify.Service
	OneDB      *onedb.Service
	Stats      *stats.Service
}

// Endpoint serves one cell's SQL functions.
type Endpoint struct {
	Services
	// Key is the database name by which they ask for this endpoint. Cells of one process can share a real name.
	Key        string
	operations map[string]operation
	door       atomic.Pointer[door]
	backends   *lru.Cache[uint32, *backend] // by process id

	// configuring is read by each change of configuration until it has answered, since the change may be what stops the cell.
	configuring sync.RWMutex
	closed      context.Context
	close       context.CancelFunc
}

type wakeArgs struct {
	Topic string `json:"topic"`
	XID   uint64 `json:"xid"`
}

// New binds the services.
func New(services Services) *Endpoint {
	e := &Endpoint{Services: services, Key: strings.ToLower(rand.Text()), operations: map[string]operation{}}
	e.backends, _ = lru.New[uint32, *backend](1024) // fails only for a size below one
	e.closed, e.close = context.WithCancel(context.Background())
	bindAsk(e, "wake", operation{inside: true, early: true}, func(_ context.Context, _ *request, a wakeArgs) error {
		e.DB.WakeAfter(a.Topic, a.XID)
		return nil
	})
	e.bindCalls()
	e.bindOneDatabase()
	e.bindConfiguration()
	e.bindLogic()
	e.bindJobs()
	e.bindMigrations()
	e.bindMonitoring()
	e.bindTransactions()
	return e
}

// Close ends the endpoint's sessions.
func (e *Endpoint) Close() {
	e.configuring.Lock()
	defer e.configuring.Unlock()
	e.close()
}
