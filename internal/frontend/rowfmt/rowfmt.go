// Package rowfmt prints rows of PostgreSQL text values as a table, CSV or JSON.
// Rows stream: memory does not grow with their number.
package rowfmt

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// Format is a way to print rows. A *Format is a command-line flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// String returns the format's name.
func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "FORMAT" }

// Set chooses the format with the given name.
func (f *Format) Set(name string) error {
	switch format := Format(strings.ToLower(name)); format {
	case Table, CSV, JSON:
		*f = format
		return nil
	default:
		return errors.New("the formats are table, csv and json")
	}
}

// Column is a column's name and the OID of its type. Zero stands for text.
type Column struct {
	Name string
	Type uint32
}

func isNumber(oid uint32) bool {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID,
		pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		return true
	default:
		return false
	}
}

// An encoder appends one format's text to a buffer.
type encoder interface {
	row(buf []byte, values [][]byte) []byte
	// release gives up rows that were held back.
	release(buf []byte) []byte
	end(buf []byte) []byte
}

// Writer prints one result.
type Writer struct {
	out     *bufio.Writer
	encoder encoder
}

// NewWriter starts a result with the given columns.
func NewWriter(out io.Writer, format Format, columns []Column) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10)}
	switch format {
	case CSV:
		w.encoder = &csvEncoder{header: columns}
	case JSON:
		w.encoder = newJSONEncoder(columns)
	default:
		w.encoder = newTableEncoder(columns)
	}
	return w
}

// Row prints one row of values in PostgreSQL's text form; nil is NULL.
// It does not keep values.
func (w *Writer) Row(values [][]byte) error {
	_, err := w.out.Write(w.encoder.row(w.out.AvailableBuffer(), values))
	return err
}

// Flush shows the rows so far. It fixes the widths of a table's columns.
func (w *Writer) Flush() error {
	return w.finish(w.encoder.release)
}

// Close ends the result. After a failure call Flush instead, so that half a
// result does not look whole.
func (w *Writer) Close() error {
	return w.finish(w.encoder.end)
}

func (w *Writer) finish(last func([]byte) []byte) error {
	if _, err := w.out.Write(last(w.out.AvailableBuffer())); err != nil {
		return err
	}
	return w.out.Flush()
}
