// Package deploy gives every cell of a grid the same Logic.
//
// A load takes its turn on one cell, has all the cells hold back their calls, and then runs the script on all as one change.
// If it has to wait, it lets the calls go and tries again.
// Each load builds on the newest version that its cells have. A load that commits has more than half of the cells,
// so the next one meets it. Each cell then gossips its version, and one that hears of a newer follows.
package deploy

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/base/rwlock"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/logic"
)

const (
	versionOp rpc.Method[versionRequest, grid.LogicVersion] = "logic.version"
	loadOp    rpc.Method[loadRequest, loadResult]           = "logic.load"
	turnOp    rpc.Method[time.Duration, rpc.None]           = "logic.turn"
	// followOp answers whether the cell holds a step towards the grid's Logic for the commit.
	followOp  rpc.Method[rpc.None, bool]            = "logic.follow"
	historyOp rpc.Method[rpc.None, logic.History]   = "logic.history"
	scriptOp  rpc.Method[grid.LogicVersion, string] = "logic.script"
)

// Config describes a Service.
type Config struct {
	Node    *grid.Node
	DB      *database.DB
	Changes *transactions.Service
	// PauseCalls holds back the calls that this cell makes, and waits for those under way.
	PauseCalls func(context.Context) (resume func(), err error)
	Logger     *slog.Logger
}

// Service is one cell's side of loads: those that it leads, and its share of others'.
type Service struct {
	Config
	// catalogs keeps the sweep from dropping what a load is reading.
	catalogs  rwlock.RWLock
	turn      rwlock.RWLock
	sweepDue  chan struct{}
	followDue chan struct{}
}

// New makes the service. Run [Service.Follow] and [Service.Sweep] once the cell has started.
func New(config Config) *Service {
	s := &Service{Config: config, sweepDue: make(chan struct{}, 1), followDue: make(chan struct{}, 1)}
	rpc.ServeStep(s.Changes, turnOp, s.serveTurn)
	rpc.ServeStep(s.Changes, versionOp, s.serveVersion)
	rpc.ServeStep(s.Changes, loadOp, s.serveLoad)
	rpc.ServeStep(s.Changes, followOp, s.serveFollow)
	historyOp.Serve(s.Node, func(ctx context.Context, _ *grid.Task, _ rpc.None) (logic.History, error) { return s.history(ctx) })
	scriptOp.Serve(s.Node, func(ctx context.Context, _ *grid.Task, v grid.LogicVersion) (string, error) { return s.script(ctx, v) })
	s.DB.Listen("sweep", func() { backoff.Wake(s.sweepDue) })
	s.DB.OnConnect(func(ctx context.Context, conn *pgx.Conn) error {
		backoff.Wake(s.sweepDue)
		backoff.Wake(s.followDue)
		return s.readHead(ctx, conn)
	})
	return s
}
