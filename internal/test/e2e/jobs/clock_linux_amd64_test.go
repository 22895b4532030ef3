package jobs

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// skewedBinary returns a copy of narugn whose clock is off. A Go program does not ask the C library for
// the time, so libfaketime cannot do this; the copy has another epoch in the code of time.Now instead.
func skewedBinary(t *testing.T, by time.Duration) string {
	program, err := os.ReadFile(testgrid.Binary(t))
	require.NoError(t, err)
	file, err := elf.NewFile(bytes.NewReader(program))
	require.NoError(t, err)
	symbols, err := file.Symbols()
	require.NoError(t, err)
	now, text := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "time.Now" })], file.Section(".text")
	code := program[now.Value-text.Addr+text.Offset:][:now.Size]

	const epoch = 2_682_288_000 // the seconds from 1885, which a time.Time counts from, to 1970
	constant := func(seconds time.Duration) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(seconds)) }
	copy(code, bytes.ReplaceAll(code, constant(epoch), constant(epoch+by/time.Second)))
	path := filepath.Join(testgrid.Dir(t), "narugn")
	require.NoError(t, os.WriteFile(path, program, 0o700))
	return path
}

// TestClocksNeedNotAgree has one cell ten minutes ahead of the databases, and its neighbour ten behind.
func TestClocksNeedNotAgree(t *testing.T) {
	const deadAfter = 2 * time.Second
	skews := map[int32]time.Duration{1: 10 * time.Minute, 2: -10 * time.Minute}
	// Before any test runs beside this one: a program cannot start while a forked child holds it open for writing.
	binaries := map[int32]string{1: skewedBinary(t, skews[1]), 2: skewedBinary(t, skews[2])}
	t.Parallel()
	g := newGrid(t, 2, 1, testgrid.Flags("--dead-after", deadAfter.String()),
		testgrid.Prepare(func(c *testgrid.Cell) { c.Binary = binaries[c.At.X] }))
	ahead, behind := g.Cell(1, 1), g.Cell(2, 1)

	closeGate(t, 1, g.Cells...)
	var held []job
	for home, worker := range map[*testgrid.Cell]string{ahead: "2,1", behind: "1,1"} {
		logged, err := time.Parse(time.RFC3339, regexp.MustCompile(`time=(\S+)`).FindStringSubmatch(home.Log(t))[1])
		require.NoError(t, err)
		require.WithinDuration(t, time.Now().Add(skews[home.At.X]), logged, 4*time.Minute, "the clock of %v is not off", home.At)

		late := submit(t, home.Database, `job_submit('gated', 1, 1, 1, ARRAY[$1], $2, attempts => 1, timeout => '100ms')`, t.Name(), worker)
		requireFault(t, late.call("job_wait"), "57014", "timeout of 100ms")
		j := submit(t, home.Database, `job_submit('gated', 1, 1, 1, ARRAY[$1], $2, timeout => '5 min')`, t.Name(), worker)
		j.awaitBackends(1)
		held = append(held, j)
	}

	// A healthy segment keeps its lease for three times as long as a silent cell would.
	time.Sleep(3 * deadAfter)
	openGate(t, g.Cells...)
	for _, j := range held {
		require.Equal(t, []string{"done|1"}, j.must("job_wait").rows(`SELECT state, attempts FROM narugn.job_segments(%s)`))
	}

	// The later load wins, though its cell's clock says that it came twenty minutes earlier.
	load(t, behind, `CREATE FUNCTION task_later(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS 'SELECT lo::text'`)
	require.Equal(t, numbers(1, 4), submit(t, ahead.Database, `job_submit('later', 1, 4, 1, min_cells => 2)`).outputs())
}
