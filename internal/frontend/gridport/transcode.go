package gridport

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

var (
	// textTypes are text in their binary form too, after at most a version byte.
	textTypes = []uint32{
		pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.UnknownOID,
		pgtype.JSONOID, pgtype.JSONBOID, pgtype.JSONPathOID,
	}
	// textlessTypes have no text in their binary form.
	textlessTypes = []uint32{
		pgtype.BoolOID, pgtype.ByteaOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID,
		pgtype.NumericOID, pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.IntervalOID,
		pgtype.UUIDOID, pgtype.InetOID, pgtype.CIDROID,
	}
)

// isText reports whether a value is to be converted between encodings.
func (c charset) isText(oid uint32, format int16) (bool, error) {
	switch {
	case format == pgproto3.TextFormat || slices.Contains(textTypes, oid):
		return true, nil
	case slices.Contains(textlessTypes, oid):
		return false, nil
	default:
		return false, unsupported("the binary form of this type in the client encoding "+string(c), "Use the text format, or the client encoding UTF8.")
	}
}

// params returns a statement's parameters with their text as UTF8.
func (c charset) params(statement postgres.Statement) ([][]byte, error) {
	if !c.converts() {
		return statement.Params, nil
	}
	params := slices.Clone(statement.Params)
	for i, value := range params {
		if len(value) == 0 {
			continue
		}
		var oid uint32
		if i < len(statement.ParamOIDs) {
			oid = statement.ParamOIDs[i]
		}
		isText, err := c.isText(oid, formats(statement.ParamFormats).at(i))
		if isText {
			params[i], err = c.appendDecoded(nil, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return params, nil
}

// rows returns a function that converts rows of these columns, and hands them to deliver.
func (c charset) rows(columns []pgproto3.FieldDescription, deliver func([]byte) error) func([]byte) error {
	if !c.converts() {
		return deliver
	}
	return func(rows []byte) (err error) {
		out := make([]byte, 0, len(rows))
		for body := range rpc.Bodies(rows) {
			row := pgproto3.DataRow{Values: make([][]byte, len(columns))}
			for i, value := range rpc.Values(body) {
				if row.Values[i], err = c.value(columns[i], value); err != nil {
					return err
				}
			}
			if out, err = row.Encode(out); err != nil {
				return err
			}
		}
		return deliver(out)
	}
}

func (c charset) value(column pgproto3.FieldDescription, value []byte) ([]byte, error) {
	if isText, err := c.isText(column.DataTypeOID, column.Format); !isText || len(value) == 0 {
		return value, err
	}
	return c.appendEncoded(nil, value)
}

// lines converts a run of CopyData messages that hold text.
func (c charset) lines(messages []byte) (out []byte, err error) {
	for line := range rpc.Bodies(messages) {
		start := len(out)
		if out, err = c.appendEncoded(append(out, 'd', 0, 0, 0, 0), line); err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(out[start+1:], uint32(len(out)-start-1))
	}
	return out, nil
}

// message returns a message with its names and words in the client's encoding.
func (c charset) message(message pgproto3.BackendMessage) pgproto3.BackendMessage {
	if !c.converts() {
		return message
	}
	switch m := message.(type) {
	case *pgproto3.RowDescription:
		fields := slices.Clone(m.Fields)
		for i := range fields {
			fields[i].Name = []byte(c.label(string(fields[i].Name)))
		}
		return &pgproto3.RowDescription{Fields: fields}
	case *pgproto3.ErrorResponse:
		return c.response(*m)
	case *pgproto3.NoticeResponse:
		return (*pgproto3.NoticeResponse)(c.response(pgproto3.ErrorResponse(*m)))
	case *pgproto3.ParameterStatus:
		return &pgproto3.ParameterStatus{Name: m.Name, Value: c.label(m.Value)}
	default:
		return message
	}
}

func (c charset) response(r pgproto3.ErrorResponse) *pgproto3.ErrorResponse {
	r.Message, r.Detail, r.Hint, r.Where = c.label(r.Message), c.label(r.Detail), c.label(r.Hint), c.label(r.Where)
	return &r
}
