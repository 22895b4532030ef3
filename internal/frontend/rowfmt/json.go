package rowfmt

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

// jsonEncoder writes an array with one object a line.
type jsonEncoder struct {
	columns []Column
	keys    [][]byte
	types   *pgtype.Map
	started bool
}

func newJSONEncoder(columns []Column) *jsonEncoder {
	e := &jsonEncoder{columns: columns, types: pgtype.NewMap()}
	for _, name := range distinctNames(columns) {
		e.keys = append(e.keys, append(appendJSONString(nil, []byte(name)), ':'))
	}
	return e
}

// distinctNames numbers repeated names, since readers of JSON keep only one
// value a key.
func distinctNames(columns []Column) []string {
	taken := make(map[string]bool, len(columns))
	for _, column := range columns {
		taken[column.Name] = true
	}
	names := make([]string, len(columns))
	seen := make(map[string]bool, len(columns))
	for i, column := range columns {
		name := column.Name
		for n := 2; seen[column.Name] && taken[name]; n++ {
			name = fmt.Sprintf("%s_%d", column.Name, n)
		}
		names[i], taken[name], seen[column.Name] = name, true, true
	}
	return names
}

func (e *jsonEncoder) row(buf []byte, values [][]byte) []byte {
	if e.started {
		buf = append(buf, ",\n{"...)
	} else {
		buf = append(buf, "[\n{"...)
		e.started = true
	}
	for i, value := range values {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = e.appendValue(append(buf, e.keys[i]...), e.columns[i].Type, value)
	}
	return append(buf, '}')
}

func (*jsonEncoder) release(buf []byte) []byte { return buf }

func (e *jsonEncoder) end(buf []byte) []byte {
	if !e.started {
		return append(buf, "[]\n"...)
	}
	return append(buf, "\n]\n"...)
}

func (e *jsonEncoder) appendValue(buf []byte, oid uint32, value []byte) []byte {
	switch {
	case value == nil:
		return append(buf, "null"...)
	case oid == pgtype.BoolOID:
		return fmt.Append(buf, string(value) == "t")
	case isNumber(oid) && json.Valid(value): // NaN and Infinity are not, and become strings
		return append(buf, value...)
	case oid == pgtype.JSONOID || oid == pgtype.JSONBOID:
		compact := bytes.NewBuffer(buf)
		if json.Compact(compact, value) == nil {
			return compact.Bytes()
		}
	default:
		if array, element, ok := e.parseArray(oid, value); ok {
			return e.appendArray(buf, element, array.Dims, array.Elements)
		}
	}
	return appendJSONString(buf, value)
}

// parseArray reads an array of a built-in type, and gives the OID of its elements.
func (e *jsonEncoder) parseArray(oid uint32, value []byte) (array pgtype.Array[pgtype.Text], element uint32, ok bool) {
	known, ok := e.types.TypeForOID(oid)
	if !ok || oid == pgtype.BoxArrayOID { // boxes are separated by semicolons
		return array, 0, false
	}
	codec, ok := known.Codec.(*pgtype.ArrayCodec)
	if !ok {
		return array, 0, false
	}
	err := e.types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, value, &array)
	return array, codec.ElementType.OID, err == nil
}

func (e *jsonEncoder) appendArray(buf []byte, oid uint32, dims []pgtype.ArrayDimension, elements []pgtype.Text) []byte {
	step := 1
	if len(dims) > 1 {
		step = len(elements) / int(dims[0].Length)
	}
	buf = append(buf, '[')
	for i := 0; i < len(elements); i += step {
		if i > 0 {
			buf = append(buf, ',')
		}
		switch {
		case len(dims) > 1:
			buf = e.appendArray(buf, oid, dims[1:], elements[i:i+step])
		case elements[i].Valid:
			buf = e.appendValue(buf, oid, []byte(elements[i].String))
		default:
			buf = e.appendValue(buf, oid, nil)
		}
	}
	return append(buf, ']')
}

func appendJSONString(buf, value []byte) []byte {
	quoted, _ := json.Marshal(string(value)) // a string always encodes
	return append(buf, quoted...)
}
