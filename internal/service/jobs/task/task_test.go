package task

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/narugn/narugn/internal/base/spill"
)

func script(t *testing.T, body string) Func {
	t.Helper()
	path := filepath.Join(t.TempDir(), "task")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return Program(path, func() []string { return []string{"EXTRA=given"} })
}

func rowsOf(t require.TestingT, output spill.Text) (rows []string) {
	array := []byte(output.Short)
	if output.Long != nil {
		array = make([]byte, output.Size())
		_, err := io.ReadFull(output.Long, array)
		require.NoError(t, err)
	}
	require.NoError(t, pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, array, &rows))
	return rows
}

func TestRowsSurviveTheArrayText(t *testing.T) {
	row := rapid.OneOf(rapid.StringMatching(`[^\x00]*`), rapid.SampledFrom([]string{"", "NULL", `\`, `"`, "{,}", " a "}))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(row).Draw(t, "rows")
		echo := Func(func(_ context.Context, _, _ int64, payload []string, emit func(string) error) (err error) {
			for _, row := range payload {
				err = errors.Join(err, emit(row))
			}
			return err
		})
		got, err := echo.Run(t.Context(), 1, 1, want)
		require.NoError(t, err)
		require.Equal(t, append([]string{}, want...), rowsOf(t, got))
	})
}

func TestPanicFailsTheSegment(t *testing.T) {
	_, err := Func(func(context.Context, int64, int64, []string, func(string) error) error { panic("boom") }).Run(t.Context(), 1, 1, nil)
	require.ErrorContains(t, err, "the task panicked: boom")
}

func TestArgumentsAreNotReadByAShell(t *testing.T) {
	payload := []string{"$(echo no); `echo no` *", "", "-n", "two words"}
	got, err := script(t, `printf '%s\n' "$@"`).Run(t.Context(), -9223372036854775808, 5, payload)
	require.NoError(t, err)
	require.Equal(t, append([]string{"-9223372036854775808", "5"}, payload...), rowsOf(t, got))
}

func TestLineEndings(t *testing.T) {
	got, err := script(t, `printf 'a\r\n\nb'`).Run(t.Context(), 1, 1, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "", "b"}, rowsOf(t, got))
}

func TestLongLines(t *testing.T) {
	for _, size := range []int{spill.BlockBytes - 1, spill.BlockBytes, 3 * spill.ShortBytes} {
		line := strings.Repeat(`"`, size)
		got, err := script(t, `line() { head -c "$1" /dev/zero | tr '\0' '"'; }; line $2; printf '\r\na\n'; line $2`).Run(t.Context(), 1, int64(size), nil)
		require.NoError(t, err)
		require.Equal(t, []string{line, "a", line}, rowsOf(t, got))
	}
}

func TestSecretsAreLeftOutOfTheEnvironment(t *testing.T) {
	t.Setenv("NARUGN_DB", "postgres://me:secret@db/app")
	t.Setenv("PGPASSWORD", "secret")
	t.Setenv("KEPT", "kept")
	got, err := script(t, `echo "$NARUGN_DB$PGPASSWORD $KEPT $EXTRA"`).Run(t.Context(), 1, 1, nil)
	require.NoError(t, err)
	require.Equal(t, []string{" kept given"}, rowsOf(t, got))
}

func TestProgramFailures(t *testing.T) {
	for body, want := range map[string]string{
		`echo row; echo 'disk full' >&2; exit 3`: "disk full (exit status 3)",
		`kill -9 $$`:                             "signal: killed",
		`seq 100000 >&2; exit 1`:                 "99999\n100000 (exit status 1)",
		`printf 'ok\n\377\n'`:                    `row 2 of the output is not UTF-8 text: "\xff"`,
		`printf 'a\000b\n'`:                      "row 1 of the output is not UTF-8 text",
		`cat /dev/zero`:                          "passes the limit of 64 MiB",
		"yes " + strings.Repeat("x", 1000):       "passes the limit of 64 MiB",
	} {
		_, err := script(t, body).Run(t.Context(), 1, 1, nil)
		require.ErrorContains(t, err, want)
		require.Less(t, len(err.Error()), 2*maxStderr)
	}
}

func TestCancelEndsTheWholeGroup(t *testing.T) {
	// The pipe reaches its end only when every process that holds it has gone.
	fifo := filepath.Join(t.TempDir(), "alive")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	program := script(t, `exec 3>"$3"; (trap '' TERM; sleep 600 & echo >&3; wait) & sleep 600`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		_, err := program.Run(ctx, 1, 1, []string{fifo})
		ended <- err
	}()
	alive, err := os.Open(fifo)
	require.NoError(t, err)
	defer alive.Close()
	_, err = alive.Read(make([]byte, 1))
	require.NoError(t, err)

	cancel()
	require.Error(t, <-ended)
	_, err = alive.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestChildrenThatOutliveTheProgram(t *testing.T) {
	cases := []struct{ body, output, failure string }{
		{body: `echo a; (sleep 0.2; echo b) &`, output: `{"a","b"}`},
		{body: `echo a; sleep 600 >/dev/null &`, output: `{"a"}`},
		{body: `echo a; sleep 600 &`, failure: "still held its standard output"},
		{body: `sleep 600 & echo why >&2; exit 3`, failure: "why (exit status 3)"},
	}
	// All are written before any runs, since a fork would hold a half-written script open.
	var programs []Func
	for _, test := range cases {
		programs = append(programs, script(t, test.body))
	}
	outputs, errs := make([]spill.Text, len(cases)), make([]error, len(cases))
	var running sync.WaitGroup
	for i, program := range programs {
		running.Go(func() { outputs[i], errs[i] = program.Run(t.Context(), 1, 1, nil) })
	}
	running.Wait()
	for i, test := range cases {
		if test.failure != "" {
			require.ErrorContains(t, errs[i], test.failure)
			continue
		}
		require.NoError(t, errs[i], test.body)
		require.Equal(t, rowsOf(t, spill.Text{Short: test.output}), rowsOf(t, outputs[i]))
	}
}
