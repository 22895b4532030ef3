// Package testgrid gives tests real PostgreSQL servers and grids of real
// processes. It needs no TestMain: what a test starts is stopped when that test
// ends, and what tests share is stopped when their process ends, however it ends.
package testgrid

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a helper waits for a condition. It is far above what a
// loaded machine needs, since only a failing test waits it out.
const Patience = 90 * time.Second

// Shared makes a fixture that all of a package's tests share. The first test
// to call the result builds it, and it lasts until the process ends:
//
//	var shared = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 3, 3) })
func Shared[T any](build func(testing.TB) T) func(testing.TB) T {
	var (
		once  sync.Once
		value T
		built bool
	)
	return func(t testing.TB) T {
		t.Helper()
		once.Do(func() {
			value = build(lasting{t})
			built = true
		})
		require.True(t, built, "the shared fixture failed in an earlier test")
		return value
	}
}

// lasting is a test whose clean-up is left to the janitor.
type lasting struct{ testing.TB }

func (lasting) Cleanup(func()) {}

func (lasting) Context() context.Context { return context.Background() }

// patient is the context of one step of a helper. It also serves in a test's clean-up.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}
