package postgres

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// WideBytes is the size beyond which a message is never held whole.
	WideBytes = 128 << 10
	// maxFieldBytes bounds each text of an error or a notice that is wide.
	maxFieldBytes = 64 << 10
	// headerBytes is a message's type and its length, which counts itself.
	headerBytes = 5
)

// WideSink is a [Sink] that takes a wide row in parts. Any other sink gets it whole.
type WideSink interface {
	Sink
	// WideRow takes the body of a DataRow message: the count of values, and each after its length. It need not read all.
	WideRow(size int, body io.Reader) error
}

// errWide is how a [messageReader] stops before a wide message.
var errWide = errors.New("the next message is wide")

// messageReader lies under the driver's decoder, which would read any message whole and then keep its buffer.
type messageReader struct {
	in *bufio.Reader
	// stops is set while a pipeline reads, which takes wide messages from in by itself.
	stops bool
	left  int // bytes until a header that has not been looked at
}

func bodySize(header []byte) int { return int(binary.BigEndian.Uint32(header[1:])) - 4 }

func isWide(header []byte) bool {
	return bodySize(header) > WideBytes && (header[0] == 'D' || header[0] == 'E' || header[0] == 'N')
}

func (r *messageReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		header, err := r.in.Peek(headerBytes)
		if err != nil {
			return 0, err
		}
		if r.stops && isWide(header) {
			return 0, errWide
		}
		r.left = headerBytes + max(bodySize(header), 0)
		ahead, _ := r.in.Peek(r.in.Buffered()) // which cannot fail
		for r.left+headerBytes <= len(ahead) && !isWide(ahead[r.left:]) {
			r.left += headerBytes + max(bodySize(ahead[r.left:]), 0)
		}
	}
	n, err := r.in.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, err
}

// wideRow is a DataRow message whose body is still in the socket.
type wideRow struct {
	pgproto3.DataRow
	in         io.Reader
	size, left int
	err        error // the connection's
}

func (w *wideRow) Read(p []byte) (n int, err error) {
	if w.left == 0 {
		return 0, io.EOF
	}
	if w.err == nil {
		n, w.err = w.in.Read(p[:min(len(p), w.left)])
		if w.left -= n; errors.Is(w.err, io.EOF) {
			w.err = io.ErrUnexpectedEOF
		}
	}
	return n, w.err
}

// GiveWideRow hands the body of a DataRow message to a sink, in parts if it can take them.
func GiveWideRow(sink Sink, size int, body io.Reader) error {
	if wide, ok := sink.(WideSink); ok {
		return wide.WideRow(size, body)
	}
	var row pgproto3.DataRow
	whole := make([]byte, size)
	if _, err := io.ReadFull(body, whole); err != nil {
		return err
	}
	if err := row.Decode(whole); err != nil {
		return err
	}
	return sink.Row(row.Values)
}

// receive returns the next message. A [*wideRow] must be read to its end before the next.
func (c *Conn) receive() (pgproto3.BackendMessage, error) {
	message, err := c.pgx.PgConn().Frontend().Receive()
	if !errors.Is(err, errWide) {
		return message, err
	}
	in := c.reader.in
	var header [headerBytes]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, err
	}
	size := bodySize(header[:])
	switch header[0] {
	case 'E':
		var m pgproto3.ErrorResponse
		return &m, readClipped(in, &m)
	case 'N':
		var m pgproto3.NoticeResponse
		return &m, readClipped(in, &m)
	}
	if size > MaxRowBytes {
		return nil, &pgproto3.ExceededMaxBodyLenErr{MaxExpectedBodyLen: MaxRowBytes, ActualBodyLen: size}
	}
	return &wideRow{in: in, size: size, left: size}, nil
}

// readClipped reads the fields of an error or a notice, which can quote a value of any size, and shortens the long ones.
func readClipped(in *bufio.Reader, message pgproto3.Message) error {
	var body, field []byte
	for {
		part, err := in.ReadSlice(0)
		if len(field) <= maxFieldBytes {
			field = append(field, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return err
		case len(field) == 1:
			return message.Decode(append(body, 0))
		case len(field) > maxFieldBytes:
			field = append(bytes.ToValidUTF8(field[:maxFieldBytes-utf8.UTFMax], nil), "…\x00"...)
		}
		body, field = append(body, field...), field[:0]
	}
}
