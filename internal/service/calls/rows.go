package calls

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls/callpb"
	"github.com/narugn/narugn/internal/store"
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

// AppendOutput appends a row of execute_sync, made at the given time.
func AppendOutput(data []byte, call *callpb.Function, at grid.Coord, z int, made time.Time, output string) []byte {
	var when []byte
	if call.GetAbsolute() {
		when = made.UTC().AppendFormat(nil, "2006-01-02 15:04:05.000000+00")
	} else {
		when = Interval(made.Sub(time.UnixMicro(call.GetBegan())))
	}
	return AppendRow(data, []byte(at.String()), strconv.AppendInt(nil, int64(z), 10), when, []byte(output))
}

// emitter is the [store.Sink] that sends a cell's rows on their way.
type emitter struct {
	ctx       context.Context
	task      *grid.Task
	cell      []byte
	sendShape bool
	dropRows  bool
	chunk     grid.Chunk
	sentAt    time.Time
}

func newEmitter(ctx context.Context, task *grid.Task) *emitter {
	return &emitter{ctx: ctx, task: task, cell: []byte(task.Here().String())}
}

// firstUnfixedOID is where the types begin whose OIDs differ between servers.
const firstUnfixedOID = 10000

// BuiltIn reports whether a type has the same OID on every cell.
func BuiltIn(oid uint32) bool { return oid < firstUnfixedOID }

func (e *emitter) Shape(shape *store.Shape) (err error) {
	if !e.sendShape {
		return nil
	}
	if shape.Encoded == nil {
		message := &callpb.Shape{ParamOids: shape.Params, ReturnsRows: shape.ReturnsRows}
		for _, f := range shape.Fields {
			column := &callpb.Column{Name: string(f.Name), Oid: f.DataTypeOID, Modifier: f.TypeModifier, Size: int32(f.DataTypeSize), BuiltIn: true}
			if !BuiltIn(f.DataTypeOID) {
				column = &callpb.Column{Name: column.GetName(), Oid: pgtype.TextOID, Modifier: -1, Size: -1}
			}
			message.Columns = append(message.Columns, column)
		}
		// The first byte keeps the head of a statement with no columns from being empty.
		shape.Encoded, err = proto.MarshalOptions{}.MarshalAppend([]byte{0}, message)
	}
	e.chunk.Head = shape.Encoded
	return err
}

func (e *emitter) Row(values [][]byte) error {
	if e.dropRows {
		return nil
	}
	steps := len(e.chunk.Data) / stepBytes
	e.chunk.Data = AppendRow(e.chunk.Data, e.cell, values...)
	e.chunk.Rows++
	if size := len(e.chunk.Data); size < chunkBytes && (size/stepBytes == steps || time.Since(e.sentAt) < slowChunk) {
		return nil
	}
	err := e.flush()
	e.sentAt, e.chunk.Data = time.Now(), make([]byte, 0, chunkBytes+chunkBytes/8)
	return err
}

func (e *emitter) Notice(notice *grid.Fault) error {
	if notice.GetSeverity() != "NOTICE" && notice.GetSeverity() != "WARNING" && notice.GetSeverity() != "INFO" {
		return nil
	}
	e.chunk.Notice = notice
	return e.flush()
}

func (e *emitter) flush() error {
	chunk := e.chunk
	if e.chunk = (grid.Chunk{}); chunk.Head == nil && chunk.Rows == 0 && chunk.Notice == nil {
		return nil
	}
	return e.task.Emit(e.ctx, chunk)
}
