package grid_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
)

func TestTheNewestLogicIsTheSameInAnyOrder(t *testing.T) {
	old, a, b := grid.LogicVersion{Number: 1, Hash: "z"}, grid.LogicVersion{Number: 2, Hash: "a"}, grid.LogicVersion{Number: 2, Hash: "b"}
	random := rand.New(rand.NewPCG(1, 0))
	for _, c := range []struct {
		versions []grid.LogicVersion
		want     grid.LogicVersion
	}{
		{nil, grid.LogicVersion{}},
		{[]grid.LogicVersion{{}, old, old, old, a}, a},
		{[]grid.LogicVersion{old, old, old, a, a, b}, a},
		{[]grid.LogicVersion{a, a, b, b}, b},
	} {
		for range 20 {
			random.Shuffle(len(c.versions), func(i, j int) { c.versions[i], c.versions[j] = c.versions[j], c.versions[i] })
			require.Equal(t, c.want, grid.NewestLogic(c.versions), "%v", c.versions)
		}
	}
}
