// Package membership is who a cell is and who else belongs: it keeps that in the cells' databases, and changes it.
package membership

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
)

// Config describes a Service.
type Config struct {
	Node   *grid.Node
	DB     *database.DB
	Logger *slog.Logger
	// Address is where the cell's neighbours reach its process.
	Address string
	// OnLeft is told that the cell has been removed from its grid, and OnReleased that its database is wanted back.
	OnLeft, OnReleased func()
	// OnLost is told that the database is no longer the cell that this process started with.
	OnLost func(error)
	// Settle ends the changes of a cell that is about to be removed, or says why it cannot.
	Settle func(context.Context, grid.Coord) error
}

// Service is one cell's membership.
type Service struct {
	Config
	registry *Registry
	ctx      context.Context

	// stored is what the database held at the start, until the cell joins.
	stored struct {
		self    *wire.Record
		members []*wire.Record
		// moved says that the cell was last in another database, which is named if it is on this server.
		moved    bool
		original string
		read     bool
	}
	id         atomic.Pointer[string] // that the database holds; nil if it has no place
	isSettled  atomic.Bool            // its neighbours have not taken it for a copy
	storesMany atomic.Bool            // its database holds more members than one that is no keeper needs
	reread     atomic.Bool            // its database may have lost what was saved

	changing sync.Mutex // one change of configuration at a time
}

// New makes the membership of a cell that lasts until ctx ends, and has its node serve it. Once its database has started, call [Registry.Join].
func (r *Registry) New(ctx context.Context, config Config) *Service {
	s := &Service{Config: config, registry: r, ctx: ctx}
	learnOp.Serve(s.Node, s.serveLearn)
	rescanOp.Serve(s.Node, s.serveRescan)
	s.DB.OnConnect(s.load)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cells[s.Node] = s
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.cells, s.Node)
	})
	return s
}

// load reads the cell's identity from its database or, after a reconnection, checks that it is the same.
func (s *Service) load(ctx context.Context, conn *pgx.Conn) error {
	if s.stored.read {
		return s.checkIdentity(ctx, conn)
	}
	self, members, err := Read(ctx, conn)
	if err != nil || self == nil {
		s.stored.read = err == nil
		return err
	}
	was, elsewhere := proto.CloneOf(self), self.GetDatabaseId() != s.DB.ID()
	if self.GetDatabaseId() == 0 {
		elsewhere = self.GetDatabase() != s.DB.Database()
	}
	if s.stored.moved, err = s.followMove(ctx, conn, self); err != nil {
		return err
	}
	if elsewhere {
		s.stored.moved = true
		err = conn.QueryRow(ctx, `SELECT coalesce(min(datname::text), '') FROM pg_database WHERE datname <> current_database() AND (oid = $1 OR $1 = 0 AND datname = $2)`,
			self.GetDatabaseId(), self.GetDatabase()).Scan(&s.stored.original)
	} else {
		self.Database, self.DatabaseId = s.DB.Database(), s.DB.ID()
	}
	// Other processes on the server read the address here. The cells that shared the old one have it too.
	changed := []*wire.Record{self}
	for _, member := range members {
		if member != self && member.GetAddress() == was.GetAddress() && member.GetServer().GetId() == self.GetServer().GetId() && member.GetKeepsPlace() && !s.stored.moved {
			changed = append(changed, member)
		}
	}
	for _, record := range changed {
		record.Address, record.Counter = s.Address, record.GetCounter()+1
	}
	if was.Counter++; err == nil && !proto.Equal(was, self) {
		err = write(ctx, conn, changed)
	}
	s.stored.self, s.stored.members, s.stored.read = self, members, err == nil
	s.storesMany.Store(len(members) > allKeepUpTo)
	s.id.Store(&self.Id)
	return err
}

func (s *Service) checkIdentity(ctx context.Context, conn *pgx.Conn) error {
	var id string
	if err := conn.QueryRow(ctx, `SELECT coalesce((SELECT id::text FROM narugn.cell), '')`).Scan(&id); err != nil {
		return err
	}
	if known := s.id.Load(); known != nil && *known != id {
		err := errors.New("the database is no longer the cell that it was: restart its process")
		s.OnLost(err)
		return err
	}
	s.reread.Store(true)
	return nil
}

func (s *Service) joinAsStored(ctx context.Context) error {
	self, members := proto.CloneOf(s.stored.self), s.stored.members
	if s.stored.members = nil; self == nil {
		return nil
	}
	if s.stored.moved {
		self.Moves = NextMove(self.GetMoves())
	}
	if err := s.checkNoOriginal(ctx, self); err != nil {
		return err
	}
	err := s.join(self, members)
	if errors.Is(err, grid.ErrRemoved) {
		go s.Leave()
		return nil
	}
	return err
}

func (s *Service) join(self *wire.Record, members []*wire.Record) error {
	self = proto.CloneOf(self)
	if self.Tags == nil {
		self.Tags = map[string]string{}
	}
	self.Tags["os"], self.Tags["arch"] = runtime.GOOS, runtime.GOARCH
	s.id.Store(&self.Id)
	return s.Node.Join(self, slices.DeleteFunc(members, func(r *wire.Record) bool { return r.GetId() == self.GetId() && !r.GetRemoved() }))
}

// settled records that the cell is in this database now. A copy that was refused must not say so.
func (s *Service) settled(ctx context.Context) error {
	s.isSettled.Store(true)
	if self := s.Node.Map().Self; self == nil || !s.stored.moved && self.Moves == s.stored.self.GetMoves() {
		return nil
	}
	return s.storeSelf(ctx, func(*wire.Record) {})
}

// storeSelf stores a change to the cell's record, and then publishes it.
func (s *Service) storeSelf(ctx context.Context, edit func(*wire.Record)) error {
	s.registry.saving.Lock()
	defer s.registry.saving.Unlock()
	self := s.Node.Map().Self
	if self == nil {
		return nil
	}
	changed := proto.CloneOf(self.Record)
	edit(changed)
	changed.Counter++
	if err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return write(ctx, conn, []*wire.Record{changed}) }); err != nil {
		return postgres.Fault(err)
	}
	s.Node.Publish(edit)
	return nil
}

// AwaitSchema records whether a cell that is new, or still empty, waits for the grid's schema.
func (s *Service) AwaitSchema(ctx context.Context, awaits bool) error {
	return s.storeSelf(ctx, func(r *wire.Record) { r.AwaitsSchema = awaits })
}

// Leave has the cell give up its place, which the grid has taken from it. It returns once that is recorded, or the cell has stopped.
func (s *Service) Leave() {
	if s.Node.Map().Self != nil {
		// The crawl that brought the news may still need this cell as a relay.
		s.Node.Host().FinishRelaying()
	}
	for failures := range (backoff.Policy{First: 100 * time.Millisecond, Longest: 5 * time.Second}).Tries(s.ctx) {
		s.changing.Lock()
		err := s.forget(s.ctx)
		if s.changing.Unlock(); err == nil {
			return
		} else if failures == 0 {
			s.Logger.Warn("this cell was removed, and cannot record that yet", "error", err)
		}
	}
}

func (s *Service) forget(ctx context.Context) error {
	if s.id.Load() == nil {
		return nil
	}
	s.registry.saving.Lock()
	err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return Forget(ctx, conn) })
	if err == nil {
		s.Node.Leave()
		s.id.Store(nil)
		s.reread.Store(true)
	}
	s.registry.saving.Unlock()
	if err != nil {
		return postgres.Fault(err)
	}
	s.Logger.Info("this cell was removed from the grid; its data is untouched")
	s.OnLeft()
	return nil
}

// Release has the process let the database go, if it has no place.
func (s *Service) Release() {
	if s.id.Load() == nil {
		s.OnReleased()
	}
}
