package rowfmt

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

const (
	// A table holds back this much to choose its widths. Later rows stream, and
	// a wider value pushes its line out rather than being cut.
	sampleRows  = 1000
	sampleBytes = 1 << 20
	// maxPadding keeps one huge value from padding every other line.
	maxPadding = 200
)

type tableEncoder struct {
	columns   []Column
	widths    []int
	held      [][]string
	heldBytes int
	started   bool
	rows      int64
}

func newTableEncoder(columns []Column) *tableEncoder {
	return &tableEncoder{columns: columns, widths: make([]int, len(columns))}
}

func (e *tableEncoder) row(buf []byte, values [][]byte) []byte {
	e.rows++
	line := make([]string, len(values))
	for i, value := range values {
		line[i] = Printable(string(value))
		e.heldBytes += len(value)
	}
	if e.started {
		return e.appendLine(buf, line)
	}
	e.held = append(e.held, line)
	if len(e.held) < sampleRows && e.heldBytes < sampleBytes {
		return buf
	}
	return e.start(buf)
}

func (e *tableEncoder) release(buf []byte) []byte {
	if len(e.held) == 0 {
		return buf
	}
	return e.start(buf)
}

func (e *tableEncoder) end(buf []byte) []byte {
	if !e.started {
		buf = e.start(buf)
	}
	if e.rows == 1 {
		return append(buf, "(1 row)\n"...)
	}
	return fmt.Appendf(buf, "(%d rows)\n", e.rows)
}

// start fixes the widths and writes the header and the rows held so far.
func (e *tableEncoder) start(buf []byte) []byte {
	header := make([]string, len(e.columns))
	rule := make([]string, len(e.columns))
	for i, column := range e.columns {
		header[i] = Printable(column.Name)
		width := uniseg.StringWidth(header[i])
		for _, line := range e.held {
			width = max(width, uniseg.StringWidth(line[i]))
		}
		e.widths[i] = min(width, maxPadding)
		rule[i] = strings.Repeat("-", e.widths[i]+2)
	}
	buf = e.appendLine(buf, header)
	buf = fmt.Appendln(buf, strings.Join(rule, "+"))
	for _, line := range e.held {
		buf = e.appendLine(buf, line)
	}
	e.held, e.started = nil, true
	return buf
}

func (e *tableEncoder) appendLine(buf []byte, line []string) []byte {
	for i, text := range line {
		if i > 0 {
			buf = append(buf, " |"...)
		}
		last := i == len(line)-1
		if last && text == "" {
			break
		}
		padding := strings.Repeat(" ", max(0, e.widths[i]-uniseg.StringWidth(text)))
		buf = append(buf, ' ')
		switch {
		case isNumber(e.columns[i].Type):
			buf = append(append(buf, padding...), text...)
		case last:
			buf = append(buf, text...)
		default:
			buf = append(append(buf, text...), padding...)
		}
	}
	return append(buf, '\n')
}

// Printable spells out the characters that a terminal would obey, such as \n
// and \x1b, so that a stored value cannot forge a line or recolour the screen.
func Printable(text string) string {
	if !strings.ContainsFunc(text, isCommand) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if isCommand(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func isCommand(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}
