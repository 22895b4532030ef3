package cli_test

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var outcomeLine = regexp.MustCompile(`(?m)^ \(\d,1\) narugn_cell_\d_1 \| (\w+)`)

// outcomes returns the outcomes in a failed command's table, which has the cells in order.
func outcomes(stderr string) []string {
	var found []string
	for _, match := range outcomeLine.FindAllStringSubmatch(stderr, -1) {
		found = append(found, match[1])
	}
	return found
}

// blockedCommand is a command whose work waits for advisory lock 1 on one cell.
type blockedCommand struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

func startBlocked(t *testing.T, g *testgrid.Grid, on *testgrid.Cell, options string, args ...string) *blockedCommand {
	on.Caller(t, `SELECT pg_advisory_lock(1)`)
	b := &blockedCommand{cmd: g.Cell(1, 1).Command(t, args...)}
	b.cmd.Env = append(b.cmd.Env, "PGOPTIONS=-c lock_timeout=10min "+options)
	b.cmd.Stdout, b.cmd.Stderr = &b.stdout, &b.stderr
	require.NoError(t, b.cmd.Start())
	return b
}

func (b *blockedCommand) interrupt(t *testing.T) {
	require.NoError(t, b.cmd.Process.Signal(os.Interrupt))
}

// fails waits for the command's failure, and returns its standard error.
func (b *blockedCommand) fails(t *testing.T) string {
	require.Error(t, b.cmd.Wait())
	require.Equal(t, 1, b.cmd.ProcessState.ExitCode(), b.stderr.String())
	assert.Empty(t, b.stdout.String())
	return b.stderr.String()
}

const (
	waitsForLock = `wait_event = 'advisory'`
	insertMark   = `INSERT INTO mark SELECT FROM pg_advisory_xact_lock_shared(1)`
)

// marks counts the rows that insertMark has committed on each cell.
func marks(t *testing.T, g *testgrid.Grid) (counts []string) {
	for _, cell := range g.Cells {
		counts = append(counts, cell.Rows(t, `SELECT count(*) FROM mark`)...)
	}
	return counts
}

func TestAStoppedExecPrintsEachCellsOutcome(t *testing.T) {
	g := line(t)
	a, b := g.Cell(1, 1), g.Cell(2, 1)
	a.Narugn(t, "exec", `CREATE TABLE mark ()`).OK(t)
	oneByOne := []string{"exec", insertMark, "--atomic=false", "--parallel", "1", "--format", "csv"}

	t.Run("Ctrl-C", func(t *testing.T) {
		command := startBlocked(t, g, b, "", oneByOne...)
		g.WaitWork(t, 1, waitsForLock)
		command.interrupt(t)
		stderr := command.fails(t)
		assert.Contains(t, stderr, "SQLSTATE 57014")
		assert.Equal(t, []string{"ok", "rolled_back", "skipped"}, outcomes(stderr), stderr)
		assert.Equal(t, []string{"1", "0", "0"}, marks(t, g))
	})

	t.Run("Ctrl-C, atomic", func(t *testing.T) {
		before := marks(t, g)
		command := startBlocked(t, g, b, "", "exec", insertMark)
		g.WaitWork(t, 1, waitsForLock)
		g.WaitWork(t, 2, `state = 'idle in transaction'`)
		command.interrupt(t)
		stderr := command.fails(t)
		assert.Equal(t, []string{"rolled_back", "rolled_back", "rolled_back"}, outcomes(stderr), stderr)
		assert.Equal(t, before, marks(t, g))
	})

	// How far the call gets in its time depends on the machine, but the table must agree with the cells.
	for name, limit := range map[string]struct{ options, flag, says string }{
		"--timeout":         {"", "--timeout=1s", "--timeout 1s"},
		"statement_timeout": {"-c statement_timeout=1s", "--timeout=0", "SQLSTATE 57014"},
	} {
		t.Run(name, func(t *testing.T) {
			a.Narugn(t, "exec", `TRUNCATE mark`).OK(t)
			stderr := startBlocked(t, g, b, limit.options, append(oneByOne, limit.flag)...).fails(t)
			assert.Contains(t, stderr, limit.says)
			printed := outcomes(stderr)
			assert.NotContains(t, printed, "unknown")
			for i, count := range marks(t, g) {
				assert.Equal(t, count == "1", i < len(printed) && printed[i] == "ok", stderr)
			}
		})
	}
}

func TestAFailedCallPrintsEachCellsOutcome(t *testing.T) {
	g := line(t)
	a := g.Cell(1, 1)
	failed := a.Narugn(t, "exec", `SELECT 1 / (2 - (here()).x)`, "--atomic=false", "--parallel", "1")
	requireFailure(t, failed, 1, "SQLSTATE 22012")
	assert.Equal(t, []string{"ok", "error", "skipped"}, outcomes(failed.Stderr), failed.Stderr)

	refused := a.Narugn(t, "exec", `SELECT`, "--on", "9,9")
	requireFailure(t, refused, 1, "42704")
	assert.NotContains(t, refused.Stderr, "outcome")

	a.Narugn(t, "logic", "deploy", logicFolder(t)).OK(t)
	command := startBlocked(t, g, g.Cell(3, 1), "", "run", "wait", "--on", "3,1")
	g.WaitWork(t, 1, waitsForLock)
	command.interrupt(t)
	stderr := command.fails(t)
	assert.Equal(t, []string{"rolled_back"}, outcomes(stderr), stderr)
}

func TestCtrlCEndsWhileAProcessIsFrozen(t *testing.T) {
	for name, test := range map[string]struct {
		frozen   int32
		outcomes []string
		says     string
	}{
		"the caller's": {1, []string{"ok"}, "the outcome on the other cells is unknown"},
		"another":      {2, []string{"ok", "unknown"}, "SQLSTATE 57014"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := testgrid.New(t, 2, 1)
			g.Cell(1, 1).Narugn(t, "exec", `CREATE TABLE mark ()`).OK(t)
			g.Cell(2, 1).Caller(t, `SELECT pg_advisory_lock(1)`)
			terminal, tty, err := pty.Open()
			require.NoError(t, err)
			defer terminal.Close()
			cmd := g.Cell(1, 1).Command(t, "exec", insertMark, "--atomic=false", "--parallel", "1")
			cmd.Env, cmd.Stderr = append(cmd.Env, "PGOPTIONS=-c lock_timeout=10min"), tty
			require.NoError(t, cmd.Start())
			require.NoError(t, tty.Close())
			screen := bufio.NewReader(terminal)
			for shown := ""; !strings.Contains(shown, "1/2 cells done"); {
				shown, err = screen.ReadString(')')
				require.NoError(t, err, shown)
			}
			g.WaitWork(t, 1, waitsForLock)

			g.Cell(test.frozen, 1).Freeze(t)
			require.NoError(t, cmd.Process.Signal(os.Interrupt))
			rest, _ := io.ReadAll(screen) // a terminal ends in an error
			require.Error(t, cmd.Wait())
			assert.Equal(t, 1, cmd.ProcessState.ExitCode())
			stderr := string(rest)
			assert.Equal(t, test.outcomes, outcomes(stderr), stderr)
			assert.Contains(t, stderr, test.says)
		})
	}
}
