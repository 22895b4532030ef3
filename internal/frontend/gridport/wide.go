package gridport

import (
	"bufio"
	"encoding/binary"
	"io"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/rpc"
)

// delivery is where a portal's rows go.
type delivery struct {
	rows func([]byte) error
	wide func(wideRow) error
}

// delivery sends rows of these columns to the client.
func (s *session) delivery(columns []pgproto3.FieldDescription) delivery {
	c := s.charset()
	return delivery{c.rows(columns, s.client.write), func(row wideRow) error {
		return s.client.sendWide('D', func(w io.Writer) error { return c.writeBody(w, columns, row) })
	}}
}

// wideRow is one DataRow message that is too wide to hold in memory.
type wideRow struct{ *spill.Buffer }

// values returns where each value is. NULL is nil.
func (r wideRow) values() (values []*io.SectionReader, err error) {
	for at := int64(rpc.HeaderBytes + rpc.CountBytes); at < r.Size(); {
		var length [lengthSize]byte
		if _, err := r.ReadAt(length[:], at); err != nil {
			return nil, err
		}
		var value *io.SectionReader
		at += lengthSize
		if size := int64(int32(binary.BigEndian.Uint32(length[:]))); size >= 0 {
			value, at = io.NewSectionReader(r, at, size), at+size
		}
		values = append(values, value)
	}
	return values, nil
}

// inParts hands a value to take in parts that split no character.
func inParts(value *io.SectionReader, take func([]byte) error) error {
	buffer := make([]byte, min(value.Size(), spill.BlockBytes))
	for at := int64(0); at < value.Size(); {
		part := buffer[:min(int64(len(buffer)), value.Size()-at)]
		if _, err := value.ReadAt(part, at); err != nil {
			return err
		}
		if end := len(part) - 1; at+int64(len(part)) < value.Size() {
			for end > len(part)-utf8.UTFMax && !utf8.RuneStart(part[end]) {
				end--
			}
			part = part[:end]
		}
		if err := take(part); err != nil {
			return err
		}
		at += int64(len(part))
	}
	return nil
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// sendWide sends a message whose body is written twice: first to learn its length, and any error in it.
func (c *client) sendWide(kind byte, body func(io.Writer) error) error {
	length := counter(lengthSize)
	if err := body(&length); err != nil {
		return err
	}
	_ = c.write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(length))) // The writer keeps its error.
	err := body(c.out)
	if err != nil {
		c.sendErr = err // Nothing can follow half a message.
	}
	return err
}

// writeText writes UTF8 text as the client reads it.
func (c charset) writeText(w io.Writer, text []byte) (err error) {
	if c.converts() {
		if text, err = c.appendEncoded(make([]byte, 0, len(text)), text); err != nil {
			return err
		}
	}
	_, err = w.Write(text)
	return err
}

// writeBody writes a row's count and values, in the client's encoding.
func (c charset) writeBody(w io.Writer, columns []pgproto3.FieldDescription, row wideRow) error {
	if !c.converts() {
		if length, counts := w.(*counter); counts {
			*length += counter(row.Size() - rpc.HeaderBytes)
			return nil
		}
		_, err := io.Copy(w, io.NewSectionReader(row, rpc.HeaderBytes, row.Size()-rpc.HeaderBytes))
		return err
	}
	values, err := row.values()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w) // It keeps its first error for Flush.
	_ = binary.Write(out, binary.BigEndian, uint16(len(values)))
	for i, value := range values {
		if value == nil {
			_ = binary.Write(out, binary.BigEndian, int32(-1))
			continue
		}
		isText, err := c.isText(columns[i].DataTypeOID, columns[i].Format)
		if err != nil {
			return err
		}
		to := c
		if !isText {
			to = "UTF8" // which leaves bytes as they are
		}
		write := func(w io.Writer) error {
			return inParts(value, func(part []byte) error { return to.writeText(w, part) })
		}
		var length counter
		if err := write(&length); err != nil {
			return err
		}
		_ = binary.Write(out, binary.BigEndian, int32(length))
		if err := write(out); err != nil {
			return err
		}
	}
	return out.Flush()
}

// writeWide writes what appendMessages makes of a row, less the message's header, in the file's encoding.
func (f *copyFormat) writeWide(w io.Writer, columns []pgproto3.FieldDescription, row wideRow) error {
	if f.binary {
		return f.charset.writeBody(w, columns, row)
	}
	values, err := row.values()
	if err != nil {
		return err
	}
	var out []byte // what has yet to be written
	for i, value := range values {
		if i > 0 {
			out = append(out, f.delimiter)
		}
		if value == nil {
			out = append(out, f.null...)
			continue
		}
		quoted := f.csv && (f.forceQuote[i] || value.Size() == 0 && f.needsQuotes(nil))
		if f.csv && !quoted {
			err = inParts(value, func(part []byte) error {
				quoted = quoted || f.hasSpecial(part) || int64(len(part)) == value.Size() && f.needsQuotes(part)
				return nil
			})
		}
		if err != nil {
			return err
		}
		if quoted {
			out = append(out, f.quote)
		}
		err = inParts(value, func(part []byte) error {
			switch {
			case !f.csv:
				out = f.appendEscaped(out, part)
			case quoted:
				out = f.appendInQuotes(out, part)
			default:
				out = append(out, part...)
			}
			defer func() { out = out[:0] }()
			return f.charset.writeText(w, out)
		})
		if err != nil {
			return err
		}
		if quoted {
			out = append(out, f.quote)
		}
	}
	return f.charset.writeText(w, append(out, '\n'))
}
