package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid/wire"
)

func TestAJobDoesNotNeedEveryValueOfItsTarget(t *testing.T) {
	scenario(t, func(_ *testing.T, g *simGrid, home, _ *simCell) {
		job := segments(10)
		job.Target = "region!=gone !=9,9"
		g.await(g.submit(home, job), Done, time.Minute)
	})
}

func TestAJobNeverRunsInTheDatabaseThatHasItsCellsPlace(t *testing.T) {
	scenario(t, func(t *testing.T, g *simGrid, home, _ *simCell) {
		home.process.node.Learn(&wire.Record{Id: "rival", X: home.at.X, Y: home.at.Y, Database: "rival", Counter: 1})
		job := segments(10)
		job.Target = "db=rival"
		j := g.submit(home, job)
		time.Sleep(time.Minute)
		require.Equal(t, Waiting, j.status().State)
		require.Empty(t, j.results())
	})
}
