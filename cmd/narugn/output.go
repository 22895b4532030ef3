package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// output is how a command prints rows.
type output struct {
	format rowfmt.Format
	// cellColumn is the name of the column that holds a cell, if there is one.
	cellColumn string
	addNames   bool
}

// namesCells reports whether cells are printed with their databases.
func (o output) namesCells() bool {
	return o.cellColumn != "" && (o.format == rowfmt.Table || o.addNames)
}

// readDatabases learns the cells' names, if the output has them. It comes before the
// statement, whose rows then stream, and outside its transaction, which a failure would end.
func (s *session) readDatabases(ctx context.Context) error {
	if !s.namesCells() {
		return nil
	}
	err := s.loadDatabases(ctx)
	if s.format == rowfmt.Table && lostContact(err) {
		return nil // a cell shows its own jobs and Logic history without its process
	}
	return err
}

func (s *session) loadDatabases(ctx context.Context) error {
	var cell, name string
	// Of two cells that claim one place, the one that answers comes last.
	rows, _ := s.Query(ctx, `SELECT c::text, dbname FROM narugn.cells ORDER BY state <> 'down'`) // the error comes with the rows
	_, err := pgx.ForEachRow(rows, []any{&cell, &name}, func() error {
		s.databases[cell] = name
		return nil
	})
	return err
}

// newWriter starts a result.
func (s *session) newWriter(columns []rowfmt.Column) *rowfmt.Writer {
	cell := slices.IndexFunc(columns, func(c rowfmt.Column) bool { return c.Name == s.cellColumn })
	if cell < 0 || !s.namesCells() {
		return rowfmt.NewWriter(s.out, s.format, columns)
	}
	return s.databases.NewWriter(s.out, s.format, columns, cell)
}

// print streams a statement's rows to the output.
func (s *session) print(ctx context.Context, sql string, args ...any) error {
	return s.printAs(ctx, nil, sql, args...)
}

// printAs is print with other names for the columns.
func (s *session) printAs(ctx context.Context, names []string, sql string, args ...any) error {
	rows, err := s.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...) // text results
	if err != nil {
		return err
	}
	defer rows.Close()
	columns := columnsOf(rows)
	for i, name := range names[:min(len(names), len(columns))] {
		columns[i].Name = name
	}
	out := s.newWriter(columns)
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

func columnsOf(rows pgx.Rows) []rowfmt.Column {
	columns := make([]rowfmt.Column, len(rows.FieldDescriptions()))
	for i, field := range rows.FieldDescriptions() {
		columns[i] = rowfmt.Column{Name: field.Name, Type: field.DataTypeOID}
	}
	return columns
}

// say prints a sentence that reports what a command did.
func (s *session) say(format string, args ...any) error {
	_, err := fmt.Fprintln(s.out, rowfmt.Printable(fmt.Sprintf(format, args...)))
	return err
}

// someCells lists cells for a sentence.
func someCells(databases rowfmt.Databases, cells []string) string {
	const most = 20
	list := labelCells(databases, cells[:min(len(cells), most)])
	if len(cells) > most {
		list += fmt.Sprintf(" and %d more", len(cells)-most)
	}
	return list
}

func labelCells(databases rowfmt.Databases, cells []string) string {
	labels := make([]string, len(cells))
	for i, cell := range cells {
		labels[i] = databases.Label(cell)
	}
	return strings.Join(labels, ", ")
}
