package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

const (
	exitComplete = 0
	exitFailed   = 1
	exitUsage    = 2
	exitPartial  = 3
)

// errPartial ends a command whose answer leaves out some cells. It prints
// nothing, since the server's warning has named them.
var errPartial = errors.New("partial answer")

// runError is an error from a command that got as far as running.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

type usageError struct{ error }

// usagef reports flags or arguments that make no sense, for exit status 2.
func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

type hintedError struct {
	error
	hint string
}

func (e hintedError) Unwrap() error { return e.error }

// withHint adds the remedy to an error.
func withHint(err error, hint string) error {
	return hintedError{err, hint}
}

// lostContact reports whether the cell's process, or another cell, could not be reached.
func lostContact(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgerrcode.IsConnectionException(pgErr.Code)
}

// wasCancelled reports whether a statement was stopped, or never sent, because its context ended.
func wasCancelled(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == pgerrcode.QueryCanceled || pgconn.Timeout(err)
}

// report prints what ended a command and returns the exit status.
func report(cmd *cobra.Command, err error) int {
	switch {
	case err == nil:
		return exitComplete
	case errors.Is(err, errPartial):
		return exitPartial
	case errors.As(err, new(usageError)) || !errors.As(err, new(runError)):
		printMessage(cmd.ErrOrStderr(), "error", strings.TrimSpace(err.Error()), "", "See '"+cmd.CommandPath()+" --help'.")
		return exitUsage
	}
	message, detail, hint := err.Error(), "", ""
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		message, detail, hint = strings.TrimPrefix(message, pgErr.Severity+": "), pgErr.Detail, pgErr.Hint
	}
	if fault, ok := errors.AsType[*grid.Fault](err); ok {
		detail, hint = fault.GetDetail(), fault.GetHint()
	}
	if hinted, ok := errors.AsType[hintedError](err); ok {
		hint = hinted.hint
	}
	printMessage(cmd.ErrOrStderr(), "error", message, detail, hint)
	return exitFailed
}

// printMessage writes an error or a notice. Its text may quote stored values,
// so control characters are spelt out and further lines are indented.
func printMessage(out io.Writer, severity, message, detail, hint string) {
	var text strings.Builder
	for _, part := range [][2]string{{severity, message}, {"detail", detail}, {"hint", hint}} {
		prefix := part[0] + ": "
		for line := range strings.Lines(hidePasswords(part[1])) {
			text.WriteString(prefix + rowfmt.Printable(strings.TrimSpace(line)) + "\n")
			prefix = "  "
		}
	}
	_, _ = io.WriteString(out, text.String())
}

// hidePasswords covers a connection string that was given in the wrong place, and is being quoted back.
func hidePasswords(text string) string {
	for _, arg := range os.Args[1:] {
		if strings.HasPrefix(arg, "--") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		if dsn.HoldsPassword(arg) {
			const cover = "[a connection string]"
			text = strings.NewReplacer(strconv.Quote(arg), cover, arg, cover).Replace(text)
		}
	}
	return text
}

// warn prints what a command that succeeded leaves for the user to see to.
func warn(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		printMessage(cmd.ErrOrStderr(), "warning", note, "", "")
	}
}
