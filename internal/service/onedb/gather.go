package onedb

import (
	"encoding/binary"
	"io"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// maxProcessBytes bounds the rows that all the statements of a process have gathered, unless one may gather more.
	maxProcessBytes = 4 << 30
	// batchBytes is about how much goes into a temporary table at a time.
	batchBytes = 4 << 20
	// Before each value is its length, which is -1 for NULL. A row of the protocol and an array agree on that.
	lengthBytes = 4
)

var processBytes atomic.Int64

// gathered is the sink that keeps a step's rows, a column at a time, as the elements of arrays in binary.
type gathered struct {
	run     *run
	step    *planner.Step
	notices rpc.NoticeSink
	columns []column
	// marks are where batches begin, and now is the end.
	marks []mark
	now   mark
}

// mark is a place between two rows.
type mark struct {
	rows    int
	bytes   int64
	offsets []int64 // by column
}

// column keeps its latest bytes in memory, so that a small result needs no more.
type column struct {
	stored spill.Buffer
	tail   []byte
}

func (c *column) size() int64 { return c.stored.Size() + int64(len(c.tail)) }

func (c *column) flush() error {
	_, err := c.stored.Write(c.tail)
	c.tail = c.tail[:0]
	return err
}

func (r *run) newGathered(step *planner.Step, notices rpc.NoticeSink) *gathered {
	g := &gathered{run: r, step: step, notices: notices, columns: make([]column, len(step.Columns))}
	g.marks = []mark{g.mark()}
	return g
}

func (g *gathered) mark() mark {
	m := g.now
	for i := range g.columns {
		m.offsets = append(m.offsets, g.columns[i].size())
	}
	return m
}

func (g *gathered) close() {
	processBytes.Add(-g.now.bytes)
	g.run.gathered -= g.now.bytes
	for i := range g.columns {
		g.columns[i].stored.Close()
	}
}

// element is the type in which a column travels.
func element(t planner.Type) uint32 {
	if arrayOf[t.OID] == 0 {
		return pgtype.TextOID
	}
	return t.OID
}

func (g *gathered) Shape(shape *rpc.Shape) error {
	planned := &rpc.Shape{Cell: g.run.shape.Cell}
	for i, t := range g.step.Columns[:min(len(g.step.Columns), len(shape.Columns))] {
		planned.Columns = append(planned.Columns, shown(shape.Columns[i].Name, t))
	}
	return planned.Differs(shape)
}

// grow makes room for so many more bytes, within the limits.
func (g *gathered) grow(bytes int64) error {
	r := g.run
	limit := r.GatherLimit
	if limit == 0 || limit > DefaultGatherLimit && r.Caller.Rights != caller.Admin {
		limit = DefaultGatherLimit
	}
	if g.now.bytes-g.marks[len(g.marks)-1].bytes >= batchBytes {
		g.marks = append(g.marks, g.mark())
	}
	g.now.bytes, r.gathered = g.now.bytes+bytes, r.gathered+bytes
	if processBytes.Add(bytes) > max(maxProcessBytes, limit) {
		return grid.Faultf("53400", "the statements of this process have already gathered %d GiB of rows", maxProcessBytes>>30).WithHint("Try again when some have ended.")
	}
	if r.gathered > limit {
		return errTooMuch(limit, "", "Or raise "+GatherLimitSetting+", which past 1GB only an admin can.")
	}
	return nil
}

func errTooMuch(limit int64, where, remedy string) error {
	return grid.Faultf(grid.CodeLimit, "the statement gathers more than %d kB of rows from the cells%s", limit>>10, where).
		WithHint("EXPLAIN shows what is gathered. Filter or aggregate more in the cells. %s", remedy)
}

func (g *gathered) Rows(data []byte) error {
	if err := g.grow(int64(len(data))); err != nil {
		return err
	}
	for body := range rpc.Bodies(data) {
		g.now.rows++
		body = body[rpc.CountBytes:]
		for i := range g.columns {
			size := lengthBytes + max(int(int32(binary.BigEndian.Uint32(body))), 0)
			g.columns[i].tail, body = append(g.columns[i].tail, body[:size]...), body[size:]
		}
	}
	for i := range g.columns {
		if c := &g.columns[i]; len(c.tail) >= spill.BlockBytes {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gathered) WideRow(message *io.SectionReader) error {
	if err := g.grow(message.Size()); err != nil {
		return err
	}
	g.now.rows++
	at := int64(rpc.HeaderBytes + rpc.CountBytes)
	for i := range g.columns {
		var length [lengthBytes]byte
		if _, err := message.ReadAt(length[:], at); err != nil {
			return err
		}
		c, size := &g.columns[i], lengthBytes+max(int64(int32(binary.BigEndian.Uint32(length[:]))), 0)
		if err := c.flush(); err != nil {
			return err
		}
		if _, err := io.Copy(&c.stored, io.NewSectionReader(message, at, size)); err != nil {
			return err
		}
		at += size
	}
	return nil
}

func (g *gathered) Notice(notice *grid.Fault) error { return g.notices.Notice(notice) }

func (*gathered) Idle() error { return nil }

// array adds a parameter with a column's values between two marks, and returns how SQL refers to it.
func (g *gathered) array(s *postgres.Statement, i int, from, to mark) string {
	oid := element(g.step.Columns[i])
	var header []byte
	for _, word := range []uint32{1, 1, oid, uint32(to.rows - from.rows), 1} { // dimensions, may have NULLs, type, length, first subscript
		header = binary.BigEndian.AppendUint32(header, word)
	}
	value := arrayReader{header, &g.columns[i], from.offsets[i]}
	if s.Stored == nil {
		s.Stored = map[int]*io.SectionReader{}
	}
	s.Stored[len(s.Params)] = io.NewSectionReader(value, 0, int64(len(header))+to.offsets[i]-from.offsets[i])
	return addParam(s, arrayOf[oid], pgtype.BinaryFormatCode, nil)
}

// arrayReader reads a header, and then a column from some offset.
type arrayReader struct {
	header []byte
	column *column
	offset int64
}

func (a arrayReader) ReadAt(data []byte, at int64) (n int, err error) {
	if at < int64(len(a.header)) {
		n = copy(data, a.header[at:])
	}
	at, stored := a.offset+max(at-int64(len(a.header)), 0), a.column.stored.Size()
	if part := min(int64(len(data)-n), stored-at); part > 0 {
		if _, err := a.column.stored.ReadAt(data[n:n+int(part)], at); err != nil {
			return n, err
		}
		n, at = n+int(part), at+part
	}
	if n < len(data) {
		n += copy(data[n:], a.column.tail[at-stored:])
	}
	return n, nil
}
