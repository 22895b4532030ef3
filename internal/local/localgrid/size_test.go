package localgrid

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzSize(f *testing.F) {
	for _, text := range []string{"3x3", " 16X1 ", "2 × 5", "0x3", "32x33", "65536x65536", "x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.Set(text) != nil {
			require.Zero(t, size)
			return
		}
		require.NotEmpty(t, size.cells())
		require.LessOrEqual(t, len(size.cells()), maxCells)
		require.NoError(t, again.Set(size.String()))
		require.Equal(t, size, again)
	})
}
