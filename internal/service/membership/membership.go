// Package membership is who a cell is and who else belongs: it keeps that in the cell's database,
// and changes it.
package membership

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
)

// ErrUninstalled is what [Config.OnLost] hears when the database no longer has the core.
var ErrUninstalled = errors.New("the core has been uninstalled from the database")

// Config describes a Service.
type Config struct {
	Node   *grid.Node
	DB     *database.DB
	Host   *link.Host
	Logger *slog.Logger
	// OnLeft is told that the cell has been removed from its grid.
	OnLeft func()
	// OnLost is told that the database is no longer the cell that this process started with.
	OnLost func(error)
}

// Service is one cell's membership.
type Service struct {
	Config
	dialer  *link.Dialer
	leaving chan struct{}

	changing sync.Mutex // one change of configuration at a time
	saving   sync.Mutex
	saved    map[string]*wire.Record // as last written, by id
	polygon  polygonCache
}

// New makes the service, and has the node serve it.
func New(config Config) *Service {
	s := &Service{Config: config, leaving: make(chan struct{}, 1)}
	s.dialer = s.Host.NewDialer(s.Node, s, s.Logger)
	learnOp.Serve(s.Node, s.serveLearn)
	rescanOp.Serve(s.Node, s.serveRescan)
	s.DB.OnConnect(s.load)
	return s
}

// load takes the cell's identity from its database or, after a reconnection, checks that it is the same.
func (s *Service) load(ctx context.Context, conn *pgx.Conn) error {
	var installed bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('narugn.member') IS NOT NULL`).Scan(&installed); err != nil {
		return err
	}
	if !installed {
		return s.lost(ErrUninstalled)
	}
	self, members, err := Read(ctx, conn)
	if err != nil {
		return err
	}
	s.saving.Lock()
	s.saved = nil
	s.saving.Unlock()
	switch running := s.Node.Map().Self; {
	case running != nil && running.Id != self.GetId():
		return s.lost(errors.New("the database is no longer the cell that it was: restart its process"))
	case self == nil:
		return nil
	case running == nil:
		if err := checkNoOriginal(ctx, conn, self); err != nil {
			return err
		}
		if err := s.followMove(ctx, conn, self); err != nil {
			return err
		}
		s.join(self, members)
	}
	// A neighbour that sees this cell advertised reads its address from its database.
	if err := write(ctx, conn, []*wire.Record{s.Node.Map().Self.Record}); err != nil {
		return err
	}
	return advertise(ctx, conn, self)
}

func (s *Service) lost(why error) error {
	s.OnLost(why)
	return why
}

func (s *Service) join(self *wire.Record, members []*wire.Record) {
	self = proto.CloneOf(self)
	if self.Tags == nil {
		self.Tags = map[string]string{}
	}
	self.Tags["os"], self.Tags["arch"] = runtime.GOOS, runtime.GOARCH
	s.Node.Join(self, members)
}

// Run keeps the cell linked, and its members stored, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var dialing sync.WaitGroup
	defer dialing.Wait()
	dialing.Go(func() { s.dialer.Run(ctx) })
	for {
		changed := s.Node.Changed()
		var retry <-chan time.Time
		if s.save(ctx) != nil {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.leaving:
			s.leave(ctx)
		case <-retry:
		case <-changed:
			select { // changes come in bursts
			case <-ctx.Done():
			case <-time.After(200 * time.Millisecond):
			}
		}
	}
}

// Settle links to the neighbours that are running, so that the cell's first call finds them.
// It fails if they keep saying that this cell runs elsewhere.
func (s *Service) Settle(ctx context.Context) error {
	// The links of a process that has just died can take DeadAfter to be found dead.
	deadline := time.Now().Add(s.Node.DeadAfter() * 3 / 2)
	for refused := false; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		// A neighbour that is slow to repeat its refusal has not taken it back.
		finished := s.rescan(ctx, time.Second)
		refused = s.dialer.RefusedAsCopy() || refused && !finished
		if self := s.Node.Map().Self; self == nil || self.Links != 0 || !refused {
			return nil
		}
		if time.Now().After(deadline) {
			return grid.ErrCopy
		}
	}
	return ctx.Err()
}

func (s *Service) rescan(ctx context.Context, limit time.Duration) (finished bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s.dialer.Rescan(ctx)
	return ctx.Err() == nil
}

// save writes the members that have changed in more than their liveness.
func (s *Service) save(ctx context.Context) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	var changed []*wire.Record
	for _, r := range s.Node.Records() {
		if old := s.saved[r.GetId()]; old != r && (old == nil || !sameStored(old, r)) {
			changed = append(changed, r)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := s.DB.Available(); err != nil {
		return err
	}
	if err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return write(ctx, conn, changed) }); err != nil {
		return postgres.Fault(err)
	}
	if s.saved == nil {
		s.saved = map[string]*wire.Record{}
	}
	for _, r := range changed {
		s.saved[r.GetId()] = r
	}
	return nil
}

func sameStored(a, b *wire.Record) bool {
	a, b = grid.Stored(a), grid.Stored(b)
	a.Counter = b.GetCounter()
	return proto.Equal(a, b)
}

// Removed has the cell give up its place, which the grid has taken from it.
func (s *Service) Removed() {
	select {
	case s.leaving <- struct{}{}:
	default:
	}
}

func (s *Service) leave(ctx context.Context) {
	s.changing.Lock()
	defer s.changing.Unlock()
	select {
	case <-s.leaving: // the same news, from another neighbour
	default:
	}
	if s.Node.Map().Self == nil {
		return
	}
	if err := s.forget(ctx); err != nil {
		s.Logger.Warn("this cell was removed, and cannot record that yet", "error", err)
	}
}

func (s *Service) forget(ctx context.Context) error {
	s.saving.Lock()
	err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return Forget(ctx, conn) })
	if err == nil {
		s.Node.Leave()
		s.saved = nil
	}
	s.saving.Unlock()
	if err != nil {
		return postgres.Fault(err)
	}
	s.Logger.Info("this cell was removed from the grid; its data is untouched")
	defer s.OnLeft()
	// It fails only with the owner's connection, and the next one will show no place.
	_ = s.DB.AsOwner(ctx, func(ctx context.Context, conn *pgx.Conn) error { return advertise(ctx, conn, nil) })
	return nil
}
