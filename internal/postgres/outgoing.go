package postgres

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

// wideParamBytes is the size beyond which a parameter is not copied.
const wideParamBytes = 32 << 10

// insertion is a wide text or parameter that belongs at a position of a pipeline's bytes.
// It is written from where it lies, so the cells of a process need no copy each.
type insertion struct {
	at     int
	source io.Reader
}

// wideParam is a value that is not copied.
type wideParam interface {
	io.Reader
	Size() int64
}

// insert puts a wide value into the message that begins at start.
func (p *pipeline) insert(start, at int, value wideParam) {
	length := int64(binary.BigEndian.Uint32(p.out[start+1:])) + value.Size()
	if length > math.MaxInt32/2 {
		p.err = grid.Faultf(grid.CodeLimit, "a statement and its parameters are larger than PostgreSQL takes")
	}
	binary.BigEndian.PutUint32(p.out[start+1:], uint32(length))
	p.insertions = append(p.insertions, insertion{at, value})
}

func (p *pipeline) parse(name string, s Statement) {
	start, message := len(p.out), pgproto3.Parse{Name: name, Query: s.SQL, ParameterOIDs: s.ParamOIDs}
	if len(s.SQL) > WideBytes {
		message.Query = ""
	}
	if p.add(&message); p.err == nil && len(s.SQL) > WideBytes {
		p.insert(start, start+headerBytes+len(name)+1, strings.NewReader(s.SQL))
	}
}

func (p *pipeline) bind(name string, s Statement) {
	start := len(p.out)
	message := pgproto3.Bind{PreparedStatement: name, Parameters: s.Params, ParameterFormatCodes: s.ParamFormats, ResultFormatCodes: s.ResultFormats}
	var wide map[int]wideParam
	for i, param := range s.Params {
		var value wideParam
		if stored := s.Stored[i]; stored != nil {
			value = io.NewSectionReader(stored, 0, stored.Size())
		} else if len(param) > wideParamBytes {
			value = bytes.NewReader(param)
		} else {
			continue
		}
		if wide == nil {
			wide, message.Parameters = map[int]wideParam{}, slices.Clone(s.Params)
		}
		wide[i], message.Parameters[i] = value, []byte{}
	}
	if p.add(&message); p.err != nil || wide == nil {
		return
	}
	// The values follow the portal's empty name, the statement's name, the formats and two counts.
	at := start + headerBytes + 1 + len(name) + 1 + 2 + 2*len(s.ParamFormats) + 2
	for i, param := range message.Parameters {
		if value := wide[i]; value != nil {
			binary.BigEndian.PutUint32(p.out[at:], uint32(value.Size()))
			p.insert(start, at+4, value)
		}
		at += 4 + len(param)
	}
}

// write sends a pipeline that may have insertions.
func (p *pipeline) write(socket io.Writer) error {
	parts, from := make([]io.Reader, 0, 2*len(p.insertions)+1), 0
	for _, i := range p.insertions {
		parts, from = append(parts, bytes.NewReader(p.out[from:i.at]), i.source), i.at
	}
	// The wrapper hides the socket's ReadFrom, which would make a system call for each part.
	out := bufio.NewWriterSize(struct{ io.Writer }{socket}, 32<<10)
	_, err := out.ReadFrom(io.MultiReader(append(parts, bytes.NewReader(p.out[from:]))...))
	return cmp.Or(err, out.Flush())
}
