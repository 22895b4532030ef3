// Package soak_test checks that a grid stays right and small under long or large work. The full sizes are:
//
//	go test ./internal/test/e2e/soak -v -timeout 20m -run Soak -soak 10m
//	go test ./internal/test/e2e/soak -v -run Rows -rows 10000000
package soak_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var (
	length = flag.Duration("soak", 8*time.Second, "how long the soak injects faults")
	seed   = flag.Uint64("seed", 1, "chooses the soak's calls and faults")
)

const (
	side  = 4
	cells = side * side
	// restingBackends are a cell's three connections of its own, and the two that it keeps warm.
	restingBackends = 5
)

var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid {
	g := testgrid.New(t, side, side)
	g.Cell(1, 1).Exec(t, `SELECT exec($1)`, `CREATE TABLE marks (id bigint);`+
		testgrid.CellFunction("mark", `INSERT INTO marks VALUES (payload[1]::bigint); output := payload[1]; RETURN NEXT`)+
		testgrid.CellFunction("wide", `RETURN QUERY SELECT generate_series(1, payload[1]::bigint), t, repeat('x', 100)`))
	return g
})

func TestSoak(t *testing.T) {
	g, book := shared(t), &history{outcomes: map[string]int{}}
	// These are never killed, so that a leak has the whole soak to show: a corner and a relay.
	witnesses := []*testgrid.Cell{g.Cell(1, 1), g.Cell(2, 2)}
	random := rand.New(rand.NewPCG(*seed, 0))
	during := func(work func()) {
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		defer callers.Wait()
		defer stop()
		for range 3 {
			c := &caller{t: t, grid: g, book: book, random: rand.New(rand.NewPCG(*seed, random.Uint64()))}
			callers.Go(func() { c.run(ctx) })
		}
		work()
	}

	during(func() { time.Sleep(*length / 10) })
	before := []usage{measure(t, witnesses[0]), measure(t, witnesses[1])}
	faults := 0
	during(func() {
		for end := time.Now().Add(*length); time.Now().Before(end) && !t.Failed(); faults++ {
			injectFault(t, g, witnesses, random)
			time.Sleep(time.Duration(random.Int64N(int64(min(*length/8, 4*time.Second)))))
		}
	})
	g.Heal(t)
	t.Logf("%d faults; calls by result: %v", faults, book.outcomes)
	require.Positive(t, book.outcomes["complete"])
	book.check(t, g)

	g.Postgres.Database("postgres").WaitRows(t, fmt.Sprintf(`SELECT datname, count(*) FROM pg_stat_activity WHERE application_name LIKE 'narugn%%'
		GROUP BY 1 HAVING count(*) > %d OR bool_or(state <> 'idle')`, restingBackends))
	for i, witness := range witnesses {
		var after usage
		testgrid.Eventually(t, func(context.Context) error {
			if after = measure(t, witness); after.goroutines > before[i].goroutines+5 || after.files > before[i].files+5 {
				return fmt.Errorf("cell %v had %+v, and now has %+v", witness.At, before[i], after)
			}
			return nil
		})
		t.Logf("cell %v before: %+v; after: %+v", witness.At, before[i], after)
		assert.Less(t, after.privateMB, before[i].privateMB+20, witness.At)
	}
}
