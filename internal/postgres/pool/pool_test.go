package pool_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/pool"
)

// server counts the connections that it has, as PostgreSQL would.
type server struct {
	*pool.Database[*conn] // the first
	pool                  *pool.Pool[*conn]
	t                     *testing.T

	full atomic.Bool

	mu                  sync.Mutex
	open, most, dialled int
}

type conn struct {
	server                  *server
	spoilt, hungUp, aborted atomic.Bool
}

func (c *conn) Recycle() bool { return !c.spoilt.Load() }
func (c *conn) HungUp() bool  { return c.hungUp.Load() }
func (c *conn) Abort()        { c.aborted.Store(true) }

func (c *conn) Close() {
	time.Sleep(time.Millisecond)
	c.server.count(-1)
}

func (s *server) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open, s.dialled = s.open+change, s.dialled+max(change, 0)
	s.most = max(s.most, s.open)
}

// settled returns the open connections, once those that are closing have gone.
func (s *server) settled() int {
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

type request = pool.Request[*conn]

func (s *server) acquire(ctx context.Context, r request) (*pool.Lease[*conn], error) {
	return s.acquireOn(ctx, s.Database, r)
}

func (s *server) acquireOn(ctx context.Context, db *pool.Database[*conn], r request) (*pool.Lease[*conn], error) {
	r.Dial = func() (*conn, error) {
		if s.full.Load() {
			return nil, pool.ErrNoSlot
		}
		s.count(1)
		time.Sleep(5 * time.Millisecond)
		return &conn{server: s}, nil
	}
	return db.Acquire(ctx, r)
}

func (s *server) take(r request) *pool.Lease[*conn] {
	lease, err := s.acquire(s.t.Context(), r)
	assert.NoError(s.t, err)
	return lease
}

func (s *server) work(r request, length time.Duration) {
	defer s.take(r).Release()
	time.Sleep(length)
}

func simulate(t *testing.T, limit int, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) {
		p := pool.New[*conn](limit, 10*time.Second)
		test(t, &server{Database: p.Database(limit), pool: p, t: t})
		time.Sleep(time.Second) // for what is closing
	})
}

func TestTheLimitHoldsWhateverHappens(t *testing.T) {
	for seed := range uint64(20) {
		limit := 2 + int(seed%5)
		simulate(t, limit, func(t *testing.T, s *server) {
			var callers sync.WaitGroup
			var inUse sync.Map
			databases := []*pool.Database[*conn]{s.Database, s.pool.Database(1), s.pool.Database(2), s.pool.Database(16)}
			for i := range uint64(12) {
				random := rand.New(rand.NewPCG(seed, i))
				callers.Go(func() {
					for range 30 {
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(400))*time.Millisecond)
						lease, err := s.acquireOn(ctx, databases[random.IntN(4)], request{Login: "abc"[:random.IntN(3)], Work: "w"[:random.IntN(2)], Class: pool.Class(random.IntN(4))})
						if cancel(); err != nil {
							assert.ErrorIs(t, err, context.DeadlineExceeded)
							continue
						}
						_, shared := inUse.LoadOrStore(lease.Conn, true)
						assert.False(t, shared)
						time.Sleep(time.Duration(random.IntN(3)*random.IntN(80)) * time.Millisecond)
						if lease.Conn.spoilt.Store(random.IntN(10) == 0); random.IntN(30) == 0 {
							s.Expire(false)
						}
						inUse.Delete(lease.Conn)
						lease.Release()
					}
				})
			}
			callers.Wait()
			assert.Equal(t, pool.Use{Open: s.settled(), Limit: limit}, s.pool.Use(), "seed %d", seed)
			assert.LessOrEqual(t, s.most, limit, "seed %d", seed)
		})
	}
}

func TestWaitersAreServedInTurn(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s *server) {
		first, served := s.take(request{}), make(chan int, 6)
		for i := range cap(served) {
			go func() {
				defer s.take(request{}).Release()
				served <- i
			}()
			synctest.Wait()
		}
		assert.Equal(t, 6, s.Use().Waiting)
		first.Release()
		for i := range cap(served) {
			assert.Equal(t, i, <-served)
		}
	})
}

func TestSlowWorkLeavesAPlaceForBookkeepingAndOneForOtherWork(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *server) {
		for range 5 {
			go s.work(request{}, time.Minute)
		}
		time.Sleep(time.Second)
		assert.Equal(t, pool.Use{Open: 1, Busy: 1, Waiting: 4, Limit: 3, Full: true, Crowded: true}, s.Use())
		began := time.Now()
		defer s.take(request{Work: "other"}).Release()
		s.take(request{Login: "own", Class: pool.Bookkeeping}).Release()
		assert.Less(t, time.Since(began), 20*time.Millisecond)
		time.Sleep(time.Hour)
	})
}

func TestQuickWorkTakesTurnsAndSlowWorkDoesNot(t *testing.T) {
	simulate(t, 24, func(t *testing.T, s *server) {
		burst := func(runs int, length time.Duration) {
			var callers sync.WaitGroup
			for range 16 {
				callers.Go(func() {
					for range runs {
						s.work(request{Work: "one statement"}, length)
					}
				})
			}
			callers.Wait()
		}
		burst(50, 200*time.Microsecond)
		assert.LessOrEqual(t, s.dialled, 2, "one lane, and one that was opened before the work had proved quick")

		began := time.Now()
		burst(1000, 1900*time.Microsecond)
		assert.LessOrEqual(t, s.dialled, 5, "four lanes for work that takes four times as long")
		assert.Less(t, time.Since(began), 9*time.Second, "about 2,000 runs a second")

		began = time.Now()
		burst(1, 5*time.Second)
		assert.Less(t, time.Since(began), 6*time.Second, "the same work has turned slow, and runs side by side")
	})
}

func TestASweepReadiesOnlyTheConnectionsThatItKeeps(t *testing.T) {
	simulate(t, 8, func(t *testing.T, s *server) {
		var ready, used sync.Map
		var readied atomic.Int32
		r := request{Work: "sweep", Keep: func(c *conn) { ready.Store(c, true); readied.Add(1) }}
		databases := make([]*pool.Database[*conn], 100)
		for i := range databases {
			databases[i] = s.pool.Database(4)
		}
		for range 2 {
			var visits sync.WaitGroup
			for _, db := range databases {
				visits.Go(func() {
					lease, err := s.acquireOn(t.Context(), db, r)
					if !assert.NoError(t, err) {
						return
					}
					defer lease.Release()
					_, again := used.LoadOrStore(lease.Conn, true)
					_, isReady := ready.Load(lease.Conn)
					assert.True(t, isReady || !again, "only a readied connection is used again")
					time.Sleep(3 * time.Millisecond)
				})
			}
			visits.Wait()
		}
		assert.Equal(t, 8, s.settled(), "the last of a sweep stay warm")
		assert.Less(t, int(readied.Load()), 40)
	})
}

func TestACancelledWaiterLeavesTheQueue(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s *server) {
		first := s.take(request{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := s.acquire(ctx, request{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		first.Release()
		assert.Equal(t, pool.Use{Open: 1, Limit: 2}, s.Use())
	})
}

func TestAFailedDialFreesItsPlace(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s *server) {
		refused := errors.New("refused")
		_, err := s.Acquire(t.Context(), request{Dial: func() (*conn, error) { return nil, refused }})
		require.ErrorIs(t, err, refused)
		assert.Equal(t, pool.Use{Limit: 2}, s.Use())
	})
}

func TestWhichConnectionsAreUsedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*server, *conn)
		next      request
		again     bool
	}{
		"a sound one":         {func(*server, *conn) {}, request{}, true},
		"another login's":     {func(*server, *conn) {}, request{Login: "other"}, false},
		"one that is unfit":   {func(*server, *conn) {}, request{Suits: func(*conn) bool { return false }}, false},
		"one that is spoilt":  {func(_ *server, c *conn) { c.spoilt.Store(true) }, request{}, false},
		"one that hung up":    {func(_ *server, c *conn) { c.hungUp.Store(true) }, request{}, false},
		"one that is expired": {func(s *server, _ *conn) { s.Expire(false) }, request{}, false},
	} {
		simulate(t, 2, func(t *testing.T, s *server) {
			first := s.take(request{})
			used := first.Conn
			c.meanwhile(s, used)
			first.Release()
			time.Sleep(time.Second)
			assert.Equal(t, c.again, s.take(c.next).Conn == used, name)
			assert.False(t, used.aborted.Load(), name)
		})
	}
}

func TestIdleConnectionsClose(t *testing.T) {
	simulate(t, 9, func(t *testing.T, s *server) {
		for range 5 {
			go s.work(request{}, time.Second)
		}
		for _, step := range []struct {
			idle time.Duration
			open int
		}{{5 * time.Second, 5}, {10 * time.Second, 2}, {10 * time.Minute, 0}} {
			time.Sleep(step.idle)
			s.pool.CloseIdle(10*time.Second, 2)
			assert.Equal(t, step.open, s.settled())
		}
		busy := s.take(request{})
		s.Expire(true)
		assert.True(t, busy.Conn.aborted.Load())
		busy.Release()
		assert.Zero(t, s.settled())
	})
}

// sweep runs one piece of work on each of some new databases, and returns when it has ended everywhere.
func (s *server) sweep(databases int, r request, length time.Duration) {
	var cells sync.WaitGroup
	for range databases {
		cells.Go(func() {
			lease, err := s.acquireOn(s.t.Context(), s.pool.Database(16), r)
			if assert.NoError(s.t, err) {
				time.Sleep(length)
				lease.Release()
			}
		})
	}
	cells.Wait()
}

func TestAQuickCallDoesNotWaitForSweepsOrJobs(t *testing.T) {
	simulate(t, 24, func(t *testing.T, s *server) {
		var busy sync.WaitGroup
		busy.Go(func() { s.sweep(1000, request{Work: "a report"}, 5*time.Second) })
		busy.Go(func() { s.sweep(1000, request{Work: "a count"}, 3*time.Millisecond) })
		busy.Go(func() { s.sweep(200, request{Work: "a job", Class: pool.Background}, time.Minute) })
		busy.Go(func() { s.sweep(200, request{Work: "another job", Class: pool.Background}, time.Minute) })
		for range 100 {
			time.Sleep(time.Second)
			began := time.Now()
			s.work(request{Work: "SELECT 1"}, time.Millisecond)
			assert.Less(t, time.Since(began), 20*time.Millisecond)
		}
		busy.Wait()
		assert.LessOrEqual(t, s.most, 24)
	})
}

func TestWorkWaitsForThePoolsOwnConnectionsWhenTheServerIsFull(t *testing.T) {
	simulate(t, 24, func(t *testing.T, s *server) {
		s.work(request{}, time.Millisecond)
		s.full.Store(true)
		var callers sync.WaitGroup
		for range 12 {
			callers.Go(func() { s.work(request{}, 5*time.Second) })
		}
		callers.Wait()
		assert.Equal(t, 1, s.dialled)

		s.Expire(false)
		time.AfterFunc(4*time.Second, func() { s.full.Store(false) })
		s.work(request{}, time.Millisecond)

		s.Expire(false)
		s.full.Store(true)
		_, err := s.acquire(t.Context(), request{})
		require.ErrorIs(t, err, pool.ErrNoSlot, "with none of its own, it gives up in the end")
	})
}

func TestAClosedDatabaseLetsItsWorkFinishAndRefusesTheRest(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s *server) {
		running, waiting := s.take(request{}), make(chan error)
		go func() {
			_, err := s.acquire(t.Context(), request{})
			waiting <- err
		}()
		synctest.Wait()
		time.AfterFunc(time.Second, running.Release)
		s.Close(t.Context())
		require.ErrorIs(t, <-waiting, pool.ErrClosed)
		assert.False(t, running.Conn.aborted.Load())
		assert.Zero(t, s.settled())
	})
}
