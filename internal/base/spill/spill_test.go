package spill

import (
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// fillMemory takes all of the process's share but a few blocks.
func fillMemory(t *testing.T, but int) {
	var full Buffer
	_, err := full.Write(make([]byte, MemoryBytes-but*BlockBytes))
	require.NoError(t, err)
	t.Cleanup(full.Close)
}

func TestBuffersGiveBackWhatWasWritten(t *testing.T) {
	fillMemory(t, 3)
	random := rand.NewChaCha8([32]byte{})
	rapid.Check(t, func(t *rapid.T) {
		var buffers [3]Buffer
		var models [3]bytes.Buffer
		for range 30 {
			i := rapid.IntRange(0, 2).Draw(t, "buffer")
			data := make([]byte, rapid.SampledFrom([]int{1, 1000, BlockBytes - 1, BlockBytes, 70_000}).Draw(t, "size"))
			switch rapid.IntRange(0, 6).Draw(t, "action") {
			case 0:
				buffers[i].Close()
				models[i].Reset()
			case 1, 2:
				n, _ := io.ReadFull(&buffers[i], data)
				require.True(t, bytes.Equal(models[i].Next(len(data)), data[:n]))
			default:
				_, _ = random.Read(data)
				models[i].Write(data)
				_, err := buffers[i].Write(data)
				require.NoError(t, err)
			}
			require.EqualValues(t, models[i].Len(), buffers[i].Len())
			require.LessOrEqual(t, store.inMemory, MemoryBytes)
		}
		for i := range buffers {
			buffers[i].Close()
		}
		require.Nil(t, store.file, "the file goes with its last block")
	})
}

func TestAMissingFolderIsNamed(t *testing.T) {
	fillMemory(t, 0)
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	_, err := new(Buffer).Write([]byte("a"))
	require.ErrorContains(t, err, "TMPDIR")
}
