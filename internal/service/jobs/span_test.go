package jobs

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestBoundsMatchExactArithmetic(t *testing.T) {
	number := rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64}))
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		span := Span{Lo: min(a, b), Hi: max(a, b), Size: rapid.Int64Min(1).Draw(t, "size")}
		lastIndex := int64(min((uint64(span.Hi)-uint64(span.Lo))/uint64(span.Size), math.MaxInt64-1))
		index := rapid.OneOf(rapid.Int64Range(0, lastIndex), rapid.Just(lastIndex)).Draw(t, "index")

		wantLo := new(big.Int).Mul(big.NewInt(index), big.NewInt(span.Size))
		wantLo.Add(wantLo, big.NewInt(span.Lo))
		wantHi := new(big.Int).Add(wantLo, big.NewInt(span.Size-1))
		if wantHi.Cmp(big.NewInt(span.Hi)) > 0 {
			wantHi.SetInt64(span.Hi)
		}
		lo, hi := span.Bounds(index + 1)
		require.Equal(t, []int64{wantLo.Int64(), wantHi.Int64()}, []int64{lo, hi})
	})
}
