package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// session is a command's connection to a cell's database, and its output.
type session struct {
	*pgx.Conn
	output
	out, stderr io.Writer
	databases   rowfmt.Databases
	progress    *progressLine
	// wholeGrid keeps a narugn.target of the role, the database or PGOPTIONS from narrowing the command.
	wholeGrid bool
	// muted drops the server's notices.
	muted bool
	// unfinished says that a change has committed, and left some cell to finish later.
	unfinished bool
}

func (s *session) close(ctx context.Context) {
	_ = s.Close(ctx) // the command's outcome is settled by now
}

func (s *session) onNotice(_ *pgconn.PgConn, n *pgconn.Notice) {
	s.unfinished = s.unfinished || n.Code == commit.CodeFinishing
	if !s.muted && !s.progress.take(n) {
		printMessage(s.stderr, strings.ToLower(n.SeverityUnlocalized), n.Message, n.Detail, n.Hint)
	}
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
	if err == nil && (missing || s.unfinished) {
		return errPartial
	}
	return err
}

// transaction runs work with narugn.partial set and values printed exactly.
// The settings are local to the transaction, so they hold behind a pooler.
func (s *session) transaction(ctx context.Context, partial bool, work func() error) error {
	if err := s.readDatabases(ctx); err != nil {
		return err
	}
	begin := fmt.Sprintf(`BEGIN; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3;
		SET LOCAL narugn.partial = %t; SET LOCAL narugn.progress = on`, partial)
	if s.wholeGrid {
		begin += `; SET LOCAL narugn.target = ''`
	}
	return pgx.BeginTxFunc(ctx, s.Conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return work() })
}

// explain adds the remedy to the errors that PostgreSQL raises before Narugn has a say: the database is
// not a cell, or the role has no part in Narugn. A cell's own errors can have the same codes, so it looks.
func (s *session) explain(ctx context.Context, err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || pgErr.Hint != "" ||
		!slices.Contains([]string{pgerrcode.InvalidSchemaName, pgerrcode.UndefinedTable, pgerrcode.InsufficientPrivilege}, pgErr.Code) {
		return err
	}
	var allowed *bool // NULL without the view
	switch lookErr := s.QueryRow(ctx, `SELECT has_table_privilege(to_regclass('narugn.cells'), 'SELECT')`).Scan(&allowed); {
	case lookErr != nil:
		return err
	case allowed == nil:
		return withHint(err, "This database is not a cell. Name a cell with --db, or run 'narugn serve' on this database first.")
	case !*allowed:
		return withHint(err, "An admin can allow it with GRANT narugn_user TO the role.")
	}
	return err
}
