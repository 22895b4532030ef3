// Package migrate brings the cells' databases from their own versions to one of a folder's, and keeps the ledger of the folder's tool.
//
// Each cell commits by itself, so a rollout needs no decision: it is a list of the cells that are still owed a version.
// Three cells store the rollouts, and say on the map which revision they have. One of those with the highest is the leader.
// It orders each cell that is owed something, and is up, to visit its database. A visit reads the ledger first, so repeating one does no harm.
package migrate

import (
	"context"
	"log/slog"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
	"github.com/narugn/narugn/internal/service/transactions"
)

// What the leader is asked.
const (
	startOp      rpc.Method[startRequest, rpc.None]           = "migrate.start"
	unfinishedOp rpc.Method[rpc.None, []transactions.Summary] = "migrate.unfinished"
	progressOp   rpc.Method[commit.ID, Progress]              = "migrate.progress"
	listOp       rpc.Method[rpc.None, []Progress]             = "migrate.list"
	stopOp       rpc.Method[commit.ID, stopAnswer]            = "migrate.stop"
	standardOp   rpc.Method[rpc.None, []order]                = "migrate.standard"
	folderOp     rpc.Method[string, []byte]                   = "migrate.folder"
)

// What any cell is asked.
const (
	copyOp    rpc.Method[snapshot, rpc.None]     = "migrate.copy"
	orderOp   rpc.Method[order, Result]          = "migrate.order"
	haltOp    rpc.Method[[]commit.ID, rpc.None]  = "migrate.halt"
	statusOp  rpc.Method[*folder.Folder, Result] = "migrate.status"
	planOp    rpc.Method[planRequest, []Finding] = "migrate.plan"
	welcomeOp rpc.Method[rpc.None, bool]         = "migrate.welcome"
	stateOp   rpc.Method[rpc.None, state]        = "migrate.state"
)

// Config describes a Service.
type Config struct {
	Node    *grid.Node
	DB      *database.DB
	Changes *transactions.Service
	// Ready reports whether the cell has finished starting, and so knows the grid.
	Ready func() bool
	// AwaitSchema records whether a new cell waits for its schema.
	AwaitSchema func(context.Context, bool) error
	// OnMigrated is told that the schema has changed. It must not block.
	OnMigrated func()
	Logger     *slog.Logger
}

// Service is one cell's side of migrations: its own database's and, on a few cells, the rollouts.
type Service struct {
	Config
	ctx    context.Context
	leader *leader
	// welcomed wakes the loop of a cell that has come to wait for its schema.
	welcomed chan struct{}

	mu       sync.Mutex
	state    state
	noSchema string      // why a cell that waits for its schema can get no order
	work     *work       // the last that was ordered
	halted   []commit.ID // rollouts whose orders are refused, should one be on its way
}

// New makes the service of a cell that lasts until ctx ends. Run [Service.Lead] and [Service.Welcome] once the cell has started.
func New(ctx context.Context, config Config) *Service {
	s := &Service{Config: config, ctx: ctx, welcomed: make(chan struct{}, 1)}
	s.leader = &leader{Config: config, ctx: ctx, due: make(chan struct{}, 1), atWork: map[string]*share{}, moved: make(chan struct{})}
	serve(s, startOp, s.leader.start)
	serve(s, unfinishedOp, s.leader.unfinished)
	serve(s, progressOp, s.leader.follow)
	serve(s, listOp, func(context.Context, rpc.None) ([]Progress, error) { return s.Overview(), nil })
	serve(s, stopOp, s.leader.stop)
	serve(s, standardOp, s.leader.standard)
	serve(s, folderOp, s.leader.folder)
	serve(s, copyOp, s.leader.takeCopy)
	serve(s, orderOp, s.serveOrder)
	serve(s, haltOp, s.serveHalt)
	serve(s, statusOp, s.serveStatus)
	serve(s, planOp, s.servePlan)
	serve(s, welcomeOp, s.serveWelcome)
	serve(s, stateOp, s.serveState)
	s.DB.OnConnect(s.load)
	return s
}

func serve[Request, Value any](s *Service, op rpc.Method[Request, Value], answer func(context.Context, Request) (Value, error)) {
	op.Serve(s.Node, func(ctx context.Context, _ *grid.Task, request Request) (Value, error) {
		value, err := answer(ctx, request)
		return value, postgres.Fault(err)
	})
}

// load reads what the database remembers. It leaves the ledger to the first visit.
func (s *Service) load(ctx context.Context, conn *pgx.Conn) error {
	var stored state
	var revision uint64
	var halfway bool
	err := conn.QueryRow(ctx, `SELECT coalesce((SELECT state FROM narugn.migration_state), '{}'), coalesce((SELECT revision FROM narugn.rollout LIMIT 1), 0),
		EXISTS (SELECT FROM narugn.migration_progress)`).Scan(&stored, &revision, &halfway)
	if err != nil {
		return err
	}
	s.editState(func(st state) {
		clear(st)
		for name, l := range stored {
			if halfway { // the visit that began it may not have lived to store the state
				l.Fits = ""
			}
			st[name] = l
		}
	})
	return s.leader.load(ctx, conn, revision)
}

// ask runs an operation on one cell.
func ask[Request, Value any](ctx context.Context, node *grid.Node, at grid.Coord, op rpc.Method[Request, Value], request Request) (Value, error) {
	switch a := op.Ask(ctx, node, []grid.Coord{at}, request)[0]; a.Outcome {
	case grid.OK:
		return a.Value, nil
	case grid.Failed:
		return a.Value, a.Fault
	default:
		return a.Value, postgres.NotRun("cell " + node.Map().Name(at) + " did not answer: " + a.Fault.GetMessage())
	}
}

// isUp reports whether a cell can be migrated, which one that is behind with Logic can.
func isUp(m *grid.Map, member *grid.Member) bool {
	return member.Reachable && member.Problem == "" && m.At(member.At) == member
}
