package rowfmt

import "bytes"

// csvEncoder writes the dialect of COPY, in which NULL is an empty field and
// the empty string is "". Package encoding/csv cannot tell the two apart.
type csvEncoder struct {
	header []Column // nil once written
}

func (e *csvEncoder) row(buf []byte, values [][]byte) []byte {
	return appendCSVLine(e.appendHeader(buf), values)
}

func (*csvEncoder) release(buf []byte) []byte { return buf }

func (e *csvEncoder) end(buf []byte) []byte { return e.appendHeader(buf) }

func (e *csvEncoder) appendHeader(buf []byte) []byte {
	if e.header == nil {
		return buf
	}
	names := make([][]byte, len(e.header))
	for i, column := range e.header {
		names[i] = []byte(column.Name)
	}
	e.header = nil
	return appendCSVLine(buf, names)
}

func appendCSVLine(buf []byte, values [][]byte) []byte {
	for i, value := range values {
		if i > 0 {
			buf = append(buf, ',')
		}
		if !needsQuotes(value) {
			buf = append(buf, value...)
			continue
		}
		buf = append(buf, '"')
		for _, b := range value {
			if b == '"' {
				buf = append(buf, '"')
			}
			buf = append(buf, b)
		}
		buf = append(buf, '"')
	}
	return append(buf, '\n')
}

func needsQuotes(value []byte) bool {
	const endOfCopy = `\.`
	return value != nil && (len(value) == 0 || string(value) == endOfCopy || bytes.ContainsAny(value, ",\"\r\n"))
}
