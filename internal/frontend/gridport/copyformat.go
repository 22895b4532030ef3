package gridport

import (
	"encoding/binary"
	"strings"

	"github.com/narugn/narugn/internal/rpc"
)

// copyFormat turns rows into what COPY TO writes.
type copyFormat struct {
	binary, csv              bool
	delimiter, quote, escape byte
	null                     string
	charset                  charset
	forceQuote               []bool // by column
}

// appendMessages appends a CopyData message for each row.
func (f *copyFormat) appendMessages(out []byte, rows batch) []byte {
	for body := range rpc.Bodies(rows) {
		start := len(out)
		out = append(out, 'd', 0, 0, 0, 0)
		if f.binary {
			out = append(out, body...) // A binary tuple is laid out as a DataRow is.
		} else {
			out = f.appendLine(out, body)
		}
		binary.BigEndian.PutUint32(out[start+1:], uint32(len(out)-start-1))
	}
	return out
}

func (f *copyFormat) appendLine(out, body []byte) []byte {
	for i, value := range rpc.Values(body) {
		if i > 0 {
			out = append(out, f.delimiter)
		}
		switch {
		case value == nil:
			out = append(out, f.null...)
		case !f.csv:
			out = f.appendEscaped(out, value)
		case f.forceQuote[i] || f.needsQuotes(value):
			out = f.appendQuoted(out, value)
		default:
			out = append(out, value...)
		}
	}
	return append(out, '\n')
}

func (f *copyFormat) appendEscaped(out, value []byte) []byte {
	const controls, letters = "\b\t\n\v\f\r", "btnvfr"
	for _, b := range value {
		switch {
		case '\b' <= b && b <= '\r':
			out = append(out, '\\', letters[strings.IndexByte(controls, b)])
		case b == '\\' || b == f.delimiter:
			out = append(out, '\\', b)
		default:
			out = append(out, b)
		}
	}
	return out
}

func (f *copyFormat) hasSpecial(value []byte) bool {
	for _, b := range value {
		if b == f.delimiter || b == f.quote || b == '\n' || b == '\r' {
			return true
		}
	}
	return false
}

func (f *copyFormat) needsQuotes(value []byte) bool {
	// Bare, the second would read as NULL and the third as the end of the data.
	return f.hasSpecial(value) || string(value) == f.null || len(f.forceQuote) == 1 && string(value) == `\.`
}

func (f *copyFormat) appendQuoted(out, value []byte) []byte {
	return append(f.appendInQuotes(append(out, f.quote), value), f.quote)
}

func (f *copyFormat) appendInQuotes(out, value []byte) []byte {
	for _, b := range value {
		if b == f.quote || b == f.escape {
			out = append(out, f.escape)
		}
		out = append(out, b)
	}
	return out
}
