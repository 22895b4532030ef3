package calls

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/caller"
)

func TestCallsPastTheLimitAreRefused(t *testing.T) {
	node := grid.NewNode(grid.Options{})
	defer node.Close()
	require.NoError(t, node.Join(&wire.Record{Id: "only", X: 1, Y: 1}, nil))
	service := &Service{Config: Config{Node: node}}
	started, finish := make(chan struct{}, MaxCalls+1), make(chan struct{})
	node.Handle(string(pingOp), func(context.Context, *grid.Task) error {
		started <- struct{}{}
		<-finish
		return nil
	})
	ping := func() error {
		_, err := service.Execute(t.Context(), caller.Caller{}, grid.Target{}, Function{Name: "ping"}, nil)
		return err
	}
	var callers sync.WaitGroup
	for range MaxCalls {
		callers.Go(func() { assert.NoError(t, ping()) })
		<-started
	}
	assert.Equal(t, "53400", grid.AsFault(ping()).GetCode())
	close(finish)
	callers.Wait()
	require.NoError(t, ping())
}
