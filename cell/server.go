package cell

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// server is one PostgreSQL server that the process has cells on.
type server struct {
	*database.Server
	process *Process
	address string
	named   []*pgx.ConnConfig // the databases that the operator has named
	whole   *pgx.ConnConfig   // set if the process serves every adopted database
	// keepsPlaces says that the process passes calls on through the vacant places around its cells.
	keepsPlaces bool
	pool        uint64 // tells the grid which cells share these connections
	changes     *commit.Shared

	mu sync.Mutex
	// unserved says, by name, why a database that may be a cell is not served, and trying which of those are still being tried.
	unserved map[string]string
	trying   map[uint32]bool
	missing  []string // the ids of the cells that should be here and are not
}

// serversOf sorts the configuration's databases by server.
func (p *Process) serversOf(config Config) (servers []*server, err error) {
	byHosts := map[string]*server{}
	for i, url := range append(slices.Clone(config.Databases), config.Server) {
		if i == len(config.Databases) && url == "" {
			break
		}
		login, err := dsn.Parse(url)
		if err != nil {
			return nil, err
		}
		s := byHosts[dsn.Server(login)]
		if s == nil {
			s = &server{
				process: p, address: net.JoinHostPort(login.Host, strconv.Itoa(int(login.Port))), pool: rand.Uint64(), changes: commit.NewShared(),
				unserved: map[string]string{}, trying: map[uint32]bool{},
			}
			byHosts[dsn.Server(login)], servers = s, append(servers, s)
		}
		if i < len(config.Databases) {
			s.named = append(s.named, login)
		} else {
			s.whole = login
		}
		s.keepsPlaces = s.whole != nil || len(s.named) > 1
	}
	return servers, nil
}

var slotRetries = backoff.Policy{First: 50 * time.Millisecond, Longest: time.Second}

// connect opens the process's own connection. Beside several cells that goes to a database which is none of them,
// where it can, since it would keep a cell from being idle or dropped.
func (s *server) connect(ctx context.Context) (err error) {
	p := s.process
	logins := slices.Clone(s.named)
	if s.keepsPlaces {
		maintenance := append(slices.Clone(s.named), s.whole)[0].Copy()
		maintenance.Database = "postgres"
		logins = slices.Insert(logins, 0, maintenance)
	}
	if s.whole != nil {
		logins = slices.Insert(logins, 0, s.whole)
	}
	logger := p.config.Logger.With("pg", s.address)
	for failures := range slotRetries.Tries(ctx) {
		s.Server, err = database.Connect(ctx, database.ServerConfig{
			Config:         owner.Config{Logins: logins, DeadAfter: p.config.DeadAfter, Logger: logger},
			MaxConnections: p.config.MaxConnections, Pool: p.config.Pool, Alone: !s.keepsPlaces, Confirmed: p.config.Confirmed,
		})
		if err == nil || grid.AsFault(err).GetCode() != pgerrcode.TooManyConnections {
			break
		}
		if failures == 0 {
			logger.Warn("waiting for a free connection slot", "reason", err)
		}
	}
	switch {
	case err != nil && s.whole != nil:
		return fmt.Errorf("the server at --pg: %w", err)
	case err != nil:
		return s.about(s.named[0].Database, err)
	}
	p.members.AddServer(s.Server, s.whole != nil)
	if s.whole != nil {
		s.follow()
	}
	return s.Start(ctx)
}

func (s *server) database(login *pgx.ConnConfig, id uint32) *database.DB {
	return s.Database(login, id, s.process.config.Logger.With("db", login.Database, "pg", s.address))
}

// start starts the server's cells, which then have yet to join.
func (s *server) start(ctx context.Context) ([]*runningCell, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	cells := make([]*runningCell, len(s.named))
	group, starting := errgroup.WithContext(ctx)
	group.SetLimit(database.AtOnce)
	for i, login := range s.named {
		s.process.noteDatabase(login)
		group.Go(func() (err error) {
			cells[i], err = s.open(starting, s.database(login, 0), false)
			return err
		})
	}
	if err := group.Wait(); err != nil || s.whole == nil {
		return cells, err
	}
	found, err := s.scan(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("the server at --pg: %w", err)
	}
	if len(cells)+len(found) == 0 {
		s.process.config.Logger.Warn("the server has no adopted database for this process yet: \"narugn adopt\" makes some")
	}
	return slices.Concat(cells, found), nil
}
