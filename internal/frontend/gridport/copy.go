package gridport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres/database"
)

// copyOut is COPY TO STDOUT. The cells return ordinary rows, which the port
// writes out as one file.
type copyOut struct {
	query      query
	table      *copiedTable // if it has no query
	optionsSQL string
	options    map[string][]string
}

// binaryTrailer ends a binary file.
var binaryTrailer = []byte{0xff, 0xff}

func (c copyOut) run(ctx context.Context, s *session, _ *portal, _ int64) (_ string, err error) {
	if c.table != nil {
		if c.query, err = c.table.query(ctx, s); err != nil {
			return "", err
		}
	}
	source := &portal{statement: &statement{command: c.query}}
	defer source.close()
	d, err := s.description(ctx, source.statement)
	if err != nil {
		return "", err
	}
	format, header, err := c.format(ctx, s, d.columns)
	if err != nil {
		return "", err
	}
	response := &pgproto3.CopyOutResponse{ColumnFormatCodes: make([]uint16, len(d.columns))}
	if format.binary {
		source.resultFormats = formats{pgproto3.BinaryFormat}
		response.OverallFormat = pgproto3.BinaryFormat
		response.ColumnFormatCodes = slices.Repeat([]uint16{pgproto3.BinaryFormat}, len(d.columns))
	}
	if err := source.start(ctx, s, c.query); err != nil {
		return "", err
	}
	s.client.send(response)
	if len(header) > 0 {
		s.client.send(&pgproto3.CopyData{Data: header})
	}
	var messages []byte
	write := func(rows []byte) (err error) {
		if messages = format.appendMessages(messages[:0], rows); format.charset.converts() && !format.binary {
			if messages, err = format.charset.lines(messages); err != nil {
				return err
			}
		}
		return s.client.write(messages)
	}
	if format.binary {
		write = format.charset.rows(source.columns, write)
	}
	count, err := source.read(ctx, allRows, delivery{write, func(row wideRow) error {
		return s.client.sendWide('d', func(w io.Writer) error { return format.writeWide(w, source.columns, row) })
	}})
	if err != nil {
		return "", err
	}
	if format.binary {
		s.client.send(&pgproto3.CopyData{Data: binaryTrailer})
	}
	s.client.send(&pgproto3.CopyDone{})
	return fmt.Sprintf("COPY %d", count), nil
}

// format has PostgreSQL copy out no rows with the same columns and options.
// That checks the options, and gives the file's header.
func (c copyOut) format(ctx context.Context, s *session, columns []pgproto3.FieldDescription) (*copyFormat, []byte, error) {
	names, list := make([]string, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		names[i] = string(column.Name)
		list[i] = "NULL AS " + pgx.Identifier{names[i]}.Sanitize()
	}
	var empty bytes.Buffer
	given := maps.Clone(c.options)
	err := s.borrow(ctx, s.tx.scope.now.changed(), func(conn database.Conn, settings caller.Settings) error {
		if err := conn.Apply(ctx, settings); err != nil {
			return err
		}
		pg := conn.Driver().PgConn()
		_, err := pg.CopyTo(ctx, &empty, "COPY (SELECT "+strings.Join(list, ", ")+" LIMIT 0) TO STDOUT "+c.optionsSQL)
		if name := given["encoding"]; err == nil && name != nil {
			given["encoding"] = []string{""}
			return conn.Driver().QueryRow(ctx, "SELECT pg_catalog.pg_encoding_to_char(pg_catalog.pg_char_to_encoding($1))", name[0]).Scan(&given["encoding"][0])
		}
		return err
	})
	if err != nil {
		return nil, nil, moved(err, unplaced)
	}
	format, header := newCopyFormat(given, names), bytes.TrimSuffix(empty.Bytes(), binaryTrailer)
	if format.charset == "" || format.binary {
		if format.charset = s.charset(); format.charset.converts() && !format.binary {
			header = []byte(format.charset.label(string(header)))
		}
	}
	return format, header, format.charset.check()
}

// newCopyFormat takes options that PostgreSQL has accepted.
func newCopyFormat(given map[string][]string, columns []string) *copyFormat {
	option := func(name, otherwise string) string {
		if values := given[name]; len(values) > 0 {
			return values[0]
		}
		return otherwise
	}
	kind := option("format", "text")
	format := &copyFormat{binary: kind == "binary", csv: kind == "csv", charset: charset(option("encoding", ""))}
	delimiter, null := "\t", `\N`
	if format.csv {
		delimiter, null = ",", ""
	}
	quote := option("quote", `"`)
	format.delimiter, format.null = option("delimiter", delimiter)[0], option("null", null)
	format.quote, format.escape = quote[0], option("escape", quote)[0]
	for _, column := range columns {
		format.forceQuote = append(format.forceQuote, option("force_quote", "") == "*" || slices.Contains(given["force_quote"], column))
	}
	return format
}
