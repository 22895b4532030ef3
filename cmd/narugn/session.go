package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// session is a command's connection to a cell's database, and its output.
type session struct {
	*pgx.Conn
	out      io.Writer
	progress *progressLine
}

func (s *session) close(ctx context.Context) {
	_ = s.Close(ctx) // the command's outcome is settled by now
}

// call runs work, which makes a call on the grid, and returns errPartial if
// the call left out a cell.
func (s *session) call(ctx context.Context, partial bool, work func() error) error {
	defer s.progress.show()()
	var missing bool
	err := s.transaction(ctx, partial, func() error {
		if err := work(); err != nil {
			return err
		}
		return s.QueryRow(ctx, `SELECT EXISTS (SELECT FROM narugn.last_call() WHERE outcome <> 'ok')`).Scan(&missing)
	})
	if err == nil && missing {
		return errPartial
	}
	return err
}

// transaction runs work with narugn.partial set and values printed exactly.
// The settings are local to the transaction, so they hold behind a pooler.
func (s *session) transaction(ctx context.Context, partial bool, work func() error) error {
	begin := fmt.Sprintf(`BEGIN; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3;
		SET LOCAL narugn.partial = %t; SET LOCAL narugn.progress = %t`, partial, isTerminal(s.progress.terminal))
	return pgx.BeginTxFunc(ctx, s.Conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return work() })
}

// print streams a statement's rows to the output.
func (s *session) print(ctx context.Context, format rowfmt.Format, sql string, args ...any) error {
	return s.printAs(ctx, format, nil, sql, args...)
}

// printAs is print with other names for the columns.
func (s *session) printAs(ctx context.Context, format rowfmt.Format, names []string, sql string, args ...any) error {
	rows, err := s.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...) // text results
	if err != nil {
		return err
	}
	defer rows.Close()
	columns := columnsOf(rows)
	for i, name := range names[:min(len(names), len(columns))] {
		columns[i].Name = name
	}
	out := rowfmt.NewWriter(s.out, format, columns)
	for rows.Next() {
		if err := out.Row(rows.RawValues()); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return errors.Join(err, out.Flush())
	}
	return out.Close()
}

// say prints a sentence that reports what a command did.
func (s *session) say(format string, args ...any) error {
	_, err := fmt.Fprintln(s.out, rowfmt.Printable(fmt.Sprintf(format, args...)))
	return err
}

func columnsOf(rows pgx.Rows) []rowfmt.Column {
	columns := make([]rowfmt.Column, len(rows.FieldDescriptions()))
	for i, field := range rows.FieldDescriptions() {
		columns[i] = rowfmt.Column{Name: field.Name, Type: field.DataTypeOID}
	}
	return columns
}

// explain adds the remedy to the errors that PostgreSQL raises before Narugn
// has a say: the database is not a cell, or the role has no part in Narugn.
func explain(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case pgErr.Code == pgerrcode.InvalidSchemaName && strings.Contains(pgErr.Message, `"narugn"`),
		pgErr.Code == pgerrcode.UndefinedTable && strings.Contains(pgErr.Message, `"narugn.`):
		return withHint(err, "This database is not a cell. Name a cell with --db, or run 'narugn serve' on this database first.")
	case pgErr.Code == pgerrcode.InsufficientPrivilege && pgErr.Hint == "" && strings.HasPrefix(pgErr.Message, "permission denied for view"):
		return withHint(err, "An admin can allow it with GRANT narugn_user TO the role.")
	}
	return err
}
