package rpc

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// A cell gathers chunkBytes of rows before it sends them. It sends a step's worth if they are
// its first, or have been slow to come: PostgreSQL itself hands over two steps at a time.
const (
	chunkBytes = 32 << 10
	stepBytes  = 4 << 10
	slowChunk  = 20 * time.Millisecond
)

// AppendRow appends a DataRow message. A nil value is NULL.
func AppendRow(data, first []byte, rest ...[]byte) []byte {
	start := len(data)
	data = append(data, 'D', 0, 0, 0, 0)
	data = appendValue(binary.BigEndian.AppendUint16(data, uint16(1+len(rest))), first)
	for _, value := range rest {
		data = appendValue(data, value)
	}
	binary.BigEndian.PutUint32(data[start+1:], uint32(len(data)-start-1))
	return data
}

func appendValue(data, value []byte) []byte {
	if value == nil {
		return append(data, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(data, uint32(len(value))), value...)
}

// Interval prints a duration as an interval that reads the same in every IntervalStyle.
func Interval(d time.Duration) []byte {
	return strconv.AppendFloat(nil, d.Seconds(), 'f', 6, 64)
}

// Rows sends one cell's rows on their way. It is a [postgres.WideSink]. End with Flush.
type Rows struct {
	Task *grid.Task
	// WithCell puts the cell's coordinates first in each row.
	WithCell bool
	// WithShape tells the caller the columns.
	WithShape bool
	// Uncounted leaves the rows out of the count in the cell's report. Their caller must then wait for the cell's whole answer.
	Uncounted bool

	outbox
	everyNotice bool
	cell        []byte
	chunk       grid.Chunk
	sentAt      time.Time
}

// serveRows runs work that answers a task with rows.
func serveRows(ctx context.Context, task *grid.Task, work func(*Rows) error) error {
	rows := &Rows{Task: task, outbox: outbox{ctx: ctx, outlet: task}, cell: []byte(task.Here().String())}
	return rows.finish(counted(func() error { return work(rows) }))
}

func (e *Rows) counts() uint64 {
	if e.Uncounted {
		return 0
	}
	return 1
}

// Shape sends a statement's columns, if the caller wants them.
func (e *Rows) Shape(shape *postgres.Shape) (err error) {
	if e.WithShape {
		e.chunk.Head, err = encode(shapeOf(shape))
	}
	return err
}

// Row sends a row of values in the protocol's terms. A nil value is NULL.
func (e *Rows) Row(values [][]byte) error {
	steps := len(e.chunk.Data) / stepBytes
	if e.WithCell {
		e.chunk.Data = AppendRow(e.chunk.Data, e.cell, values...)
	} else if len(values) == 0 {
		e.chunk.Data = append(e.chunk.Data, 'D', 0, 0, 0, 6, 0, 0)
	} else {
		e.chunk.Data = AppendRow(e.chunk.Data, values[0], values[1:]...)
	}
	e.chunk.Rows += e.counts()
	if size := len(e.chunk.Data); size < chunkBytes && (size/stepBytes == steps || time.Since(e.sentAt) < slowChunk) {
		return nil
	}
	err := e.Flush()
	e.sentAt, e.chunk.Data = time.Now(), make([]byte, 0, chunkBytes+chunkBytes/8)
	return err
}

// WideRow sends a row in chunks of its own. Only the last counts a row, which is how the caller knows the others for parts.
func (e *Rows) WideRow(size int, body io.Reader) error {
	if err := e.Flush(); err != nil {
		return err
	}
	var count [2]byte
	if _, err := io.ReadFull(body, count[:]); err != nil {
		return err
	}
	data := append(make([]byte, 0, chunkBytes), 'D', 0, 0, 0, 0, count[0], count[1])
	if e.WithCell {
		binary.BigEndian.PutUint16(data[HeaderBytes:], binary.BigEndian.Uint16(count[:])+1)
		data = appendValue(data, e.cell)
	}
	left := size - len(count)
	binary.BigEndian.PutUint32(data[1:], uint32(len(data)-1+left))
	for {
		n, err := io.ReadFull(body, data[len(data):min(chunkBytes, len(data)+left)])
		if err != nil {
			return err
		}
		if left -= n; left == 0 {
			return e.send(grid.Chunk{Data: data[:len(data)+n], Rows: e.counts()})
		}
		if err := e.send(grid.Chunk{Data: data[:len(data)+n]}); err != nil {
			return err
		}
		data = make([]byte, 0, chunkBytes)
	}
}

// Notice sends a notice or a warning.
func (e *Rows) Notice(notice *grid.Fault) error {
	if !e.everyNotice && notice.GetSeverity() != "NOTICE" && notice.GetSeverity() != "WARNING" && notice.GetSeverity() != "INFO" {
		return nil
	}
	e.chunk.Notice = notice
	return e.Flush()
}

// Flush sends what has been gathered.
func (e *Rows) Flush() error {
	chunk := e.chunk
	if e.chunk = (grid.Chunk{}); chunk.Head == nil && len(chunk.Data) == 0 && chunk.Notice == nil {
		return nil
	}
	return e.send(chunk)
}
