package workload

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// What a caller knows of a write once its call has returned.
type outcome string

const (
	committed outcome = "committed"
	refused   outcome = "refused"
	inDoubt   outcome = "in doubt"
)

type write struct {
	outcome outcome
	err     error
}

// pause leaves a small machine time for the cells.
const pause = 20 * time.Millisecond

// Callers read from and write to every cell without end, and keep a history of the writes.
type Callers struct {
	origins []*testgrid.Database
	cells   int
	stop    func()
	lastID  atomic.Int64

	mu     sync.Mutex
	writes map[int64]write
	// rounds counts, for each origin, the times that a read and a write both succeeded.
	rounds    []int
	lastError error
}

// Call starts a caller on each of the origins, in a grid of so many cells.
func Call(t testing.TB, cells int, origins ...*testgrid.Database) *Callers {
	t.Helper()
	origins[0].Exec(t, `SELECT narugn.exec('DELETE FROM ledger')`)
	c := &Callers{origins: origins, cells: cells, writes: map[int64]write{}, rounds: make([]int, len(origins))}
	var (
		running  sync.WaitGroup
		stopping atomic.Bool
	)
	for i := range origins {
		running.Go(func() {
			for !stopping.Load() {
				c.session(t, i, &stopping)
				time.Sleep(pause)
			}
		})
	}
	c.stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	t.Cleanup(c.stop)
	c.WaitProgress(t)
	return c
}

// session calls over one connection for as long as that lasts.
func (c *Callers) session(t testing.TB, origin int, stopping *atomic.Bool) {
	conn, err := pgx.Connect(context.Background(), c.origins[origin].URL)
	if err != nil {
		c.note(origin, err)
		return
	}
	defer conn.Close(context.Background())
	for !stopping.Load() && !conn.IsClosed() {
		ctx, cancel := context.WithTimeout(context.Background(), testgrid.Patience)
		c.note(origin, errors.Join(c.read(ctx, t, conn), c.write(ctx, conn)))
		assert.NoError(t, ctx.Err(), "a call hung")
		cancel()
		time.Sleep(pause)
	}
}

func (c *Callers) note(origin int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.lastError = err
		return
	}
	c.rounds[origin]++
}

// read requires of an answer that it has each cell once, and one edition of Logic.
func (c *Callers) read(ctx context.Context, t testing.TB, conn *pgx.Conn) error {
	rows, err := testgrid.TryRows(ctx, conn,
		`SELECT count(*), count(DISTINCT c), count(DISTINCT output) FROM narugn.execute_sync('edition')`)
	if err == nil {
		assert.Equal(t, []string{fmt.Sprintf("%d|%[1]d|1", c.cells)}, rows, "rows, cells and editions of an answer")
	}
	return err
}

func (c *Callers) write(ctx context.Context, conn *pgx.Conn) error {
	id := c.lastID.Add(1)
	_, err := conn.Exec(ctx, fmt.Sprintf(`SELECT narugn.exec('INSERT INTO ledger VALUES (%d)')`, id))
	result := write{refused, err}
	pgErr, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		result.outcome = committed
	case !fromServer, conn.IsClosed(), pgErr.Code == "40003":
		result.outcome = inDoubt
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes[id] = result
	return err
}

// WaitProgress waits until each caller has begun and finished a complete read and write.
func (c *Callers) WaitProgress(t testing.TB) {
	t.Helper()
	c.mu.Lock()
	before := append([]int(nil), c.rounds...)
	c.mu.Unlock()
	testgrid.Eventually(t, func(context.Context) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i, rounds := range c.rounds {
			if rounds < before[i]+2 {
				return fmt.Errorf("caller %d gets no complete answer; the last error: %w", i, c.lastError)
			}
		}
		return nil
	})
}

// Check stops the callers. It requires that each write that succeeded is on
// every cell, and that each one that was refused is on none. It returns how many are in doubt.
func (c *Callers) Check(t testing.TB) int {
	t.Helper()
	c.WaitProgress(t)
	c.stop()
	stored := map[string]string{}
	for _, row := range c.origins[0].Rows(t,
		`SELECT id, count(*) FROM narugn.query('SELECT id FROM ledger') AS (c narugn.cds, id bigint) GROUP BY id`) {
		id, cells, _ := strings.Cut(row, "|")
		stored[id] = cells
	}
	totals := map[outcome]int{}
	for id, write := range c.writes {
		totals[write.outcome]++
		cells := stored[strconv.FormatInt(id, 10)]
		switch write.outcome {
		case committed:
			require.Equal(t, strconv.Itoa(c.cells), cells, "the cells that hold write %d, which succeeded", id)
		case refused:
			require.Empty(t, cells, "the cells that hold write %d, which failed with: %v", id, write.err)
		}
	}
	t.Log("writes:", totals)
	return totals[inDoubt]
}
