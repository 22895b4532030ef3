package fleet

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// Watcher is told how work on a server goes. Its functions may be nil, and are called one at a time.
type Watcher struct {
	// Say is given a sentence about what is about to be done, or is being waited for.
	Say func(text string)
	// Progress is told how many databases a step has finished with.
	Progress func(step string, done, total int)
}

// server is a PostgreSQL server that no other adoption or uninstall is working on.
type server struct {
	config  *pgx.ConnConfig
	watcher Watcher
	// workers is how many connections may be open beside conn.
	workers int
	// privileged says that the server would let the role take its reserved slots.
	privileged bool

	dialing sync.Mutex // guards conn while workers run
	conn    *pgx.Conn

	telling  sync.Mutex
	saidFull sync.Once
}

var retries = backoff.Policy{First: 10 * time.Millisecond, Longest: 500 * time.Millisecond}

// open connects to the server of a URL, and waits its turn there. Close it.
func open(ctx context.Context, url string, watcher Watcher) (*server, error) {
	config, err := dsn.Parse(url)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["application_name"] = "narugn fleet"
	s := &server{config: config, watcher: watcher}
	if s.conn, err = s.patiently(ctx, func() (*pgx.Conn, error) { return s.connectFirst(ctx) }); err != nil {
		return nil, err
	}
	if err := s.lock(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *server) close() { postgres.HangUp(s.conn) }

// connectFirst can learn only from inside that it has taken a reserved slot, and then gives it straight back.
func (s *server) connectFirst(ctx context.Context) (*pgx.Conn, error) {
	conn, err := install.Connect(ctx, s.config)
	if err != nil {
		return nil, err
	}
	var maxConnections int
	err = conn.QueryRow(ctx, `SELECT current_database(), current_setting('max_connections')::int, `+owner.PrivilegedSQL).
		Scan(&s.config.Database, &maxConnections, &s.privileged)
	if s.workers = owner.CommandShare(maxConnections) - 1; err == nil && s.privileged {
		err = requireSlots(ctx, conn, 0)
	}
	if err != nil {
		postgres.HangUp(conn)
		return nil, err
	}
	return conn, nil
}

func requireSlots(ctx context.Context, conn *pgx.Conn, wanted int) error {
	free, err := owner.FreeSlots(ctx, conn)
	if err == nil && free < wanted {
		return owner.ErrReserved()
	}
	return err
}

// patiently dials until the server has a free slot.
func (s *server) patiently(ctx context.Context, dial func() (*pgx.Conn, error)) (*pgx.Conn, error) {
	for range retries.Tries(ctx) {
		conn, err := dial()
		if err == nil || grid.AsFault(postgres.Fault(err)).GetCode() != pgerrcode.TooManyConnections {
			return conn, err
		}
		s.saidFull.Do(func() {
			s.say("Waiting for a free connection slot: " + grid.AsFault(postgres.Fault(err)).GetMessage() + ".")
		})
	}
	return nil, ctx.Err()
}

// lock waits for any other command. An advisory lock excludes nobody in another database, but pg_locks shows
// those of all. So each takes its own, and keeps it only if it then finds itself alone. The key spells "nAdo".
func (s *server) lock(ctx context.Context) error {
	const key = `x'6e41646f'::int, pg_backend_pid()`
	for failures := range retries.Tries(ctx) {
		if _, err := s.conn.Exec(ctx, `SELECT pg_advisory_lock(`+key+`)`); err != nil {
			return err
		}
		var gaveWay bool
		err := s.conn.QueryRow(ctx, `SELECT CASE WHEN count(*) > 1 THEN pg_advisory_unlock(`+key+`) ELSE false END
			FROM pg_locks WHERE locktype = 'advisory' AND classid = x'6e41646f'::int AND objsubid = 2`).Scan(&gaveWay)
		if err != nil || !gaveWay {
			return err
		}
		if failures == 5 {
			s.say("Waiting for another adopt or uninstall on this server.")
		}
		backoff.Sleep(ctx, rand.N(retries.First)) // two that met must not meet again
	}
	return ctx.Err()
}

// use runs work in a session of its own on one of the server's databases.
func (s *server) use(ctx context.Context, name string, work func(*pgx.Conn) error) error {
	config := s.config.Copy()
	config.Database = name
	conn, err := s.patiently(ctx, func() (*pgx.Conn, error) {
		if s.privileged {
			s.dialing.Lock()
			defer s.dialing.Unlock()
			if err := requireSlots(ctx, s.conn, 1); err != nil {
				return nil, err
			}
		}
		return install.Connect(ctx, config)
	})
	if err != nil {
		return err
	}
	defer postgres.HangUp(conn)
	return about(name, work(conn))
}

// each runs work on some databases, a few at a time, and begins on no more after an error. A step with a name is shown.
func (s *server) each(step string, databases []*database, work func(*database) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(s.workers)
	done := 0
	for _, db := range databases {
		group.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			if err := work(db); err != nil {
				return err
			}
			s.telling.Lock()
			defer s.telling.Unlock()
			done++
			s.progress(step, done, len(databases))
			return nil
		})
	}
	return group.Wait()
}

func (s *server) progress(step string, done, total int) {
	if step != "" && s.watcher.Progress != nil {
		s.watcher.Progress(step, done, total)
	}
}

func (s *server) say(text string) {
	s.telling.Lock()
	defer s.telling.Unlock()
	if s.watcher.Say != nil {
		s.watcher.Say(text)
	}
}
