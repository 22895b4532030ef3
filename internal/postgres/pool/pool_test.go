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
	*pool.Pool[*conn]
	t *testing.T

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
	r.Dial = func() (*conn, error) {
		s.count(1)
		time.Sleep(5 * time.Millisecond)
		return &conn{server: s}, nil
	}
	return s.Acquire(ctx, r)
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
		test(t, &server{Pool: pool.New[*conn](limit), t: t})
		time.Sleep(time.Second) // for what is closing
	})
}

func TestTheLimitHoldsWhateverHappens(t *testing.T) {
	for seed := range uint64(20) {
		limit := 2 + int(seed%5)
		simulate(t, limit, func(t *testing.T, s *server) {
			var callers sync.WaitGroup
			var inUse sync.Map
			for i := range uint64(12) {
				random := rand.New(rand.NewPCG(seed, i))
				callers.Go(func() {
					for range 30 {
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(400))*time.Millisecond)
						lease, err := s.acquire(ctx, request{Login: "abc"[:random.IntN(3)], Work: "w"[:random.IntN(2)], Reserved: random.IntN(8) == 0})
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
			assert.Equal(t, pool.Use{Open: s.settled(), Limit: limit}, s.Use(), "seed %d", seed)
			assert.LessOrEqual(t, s.most, limit, "seed %d", seed)
		})
	}
}

func TestWaitersAreServedInTurn(t *testing.T) {
	simulate(t, 2, func(t *testing.T, s *server) {
		first, served := s.take(request{}), make(chan int, 6)
		for i := range cap(served) {
			go func() {
				defer s.take(request{Login: "ab"[:i%3]}).Release()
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

func TestOnePlaceIsKeptForBookkeeping(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *server) {
		for range 5 {
			go s.work(request{}, time.Minute)
		}
		time.Sleep(time.Second)
		assert.Equal(t, pool.Use{Open: 2, Busy: 2, Waiting: 3, Limit: 3, Full: true}, s.Use())
		began := time.Now()
		s.take(request{Login: "own", Reserved: true}).Release()
		assert.Less(t, time.Since(began), 10*time.Millisecond)
		time.Sleep(time.Hour)
	})
}

func TestQuickWorkTakesTurnsAndSlowWorkDoesNot(t *testing.T) {
	simulate(t, 20, func(t *testing.T, s *server) {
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
		burst(50, time.Millisecond)
		assert.LessOrEqual(t, s.dialled, 3, "two lanes, and one that was opened before the work had proved quick")

		began := time.Now()
		burst(1, 5*time.Second)
		assert.Less(t, time.Since(began), 6*time.Second, "the same work has turned slow, and runs side by side")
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
	simulate(t, 8, func(t *testing.T, s *server) {
		for range 5 {
			go s.work(request{}, time.Second)
		}
		for _, step := range []struct {
			idle time.Duration
			open int
		}{{5 * time.Second, 5}, {10 * time.Second, 2}, {10 * time.Minute, 0}} {
			time.Sleep(step.idle)
			s.CloseIdle()
			assert.Equal(t, step.open, s.settled())
		}
		busy := s.take(request{})
		s.Expire(true)
		assert.True(t, busy.Conn.aborted.Load())
		busy.Release()
		assert.Zero(t, s.settled())
	})
}
