package gridport

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

// recodedRows is the most that one statement recodes.
const recodedRows = 1000

func errBinaryFetch(what string) error {
	return unsupported("a binary FETCH of "+what+" from a cursor that a write or a commit has started", "FETCH in text, or DECLARE it BINARY, or FETCH once before that.")
}

// recoding is the delivery for a cursor that was started in text before a FETCH could ask for binary. This cell's database reads each value and writes it again.
func (s *session) recoding(ctx context.Context, cursor *portal, columns []pgproto3.FieldDescription) (delivery, error) {
	c, err := cursor.settings.caller(caller.Identity{})
	if err == nil && !c.Settings.PrintsExactly() {
		err = errBinaryFetch("values that DateStyle or extra_float_digits has rounded")
	}
	deliver := s.delivery(columns).rows
	return delivery{func(data []byte) error {
		for rest := batch(data); len(rest) > 0; {
			rows, _ := rest.cut(int64(min(recodedRows, math.MaxUint16/len(columns))))
			var recoded rowKeeper
			if err := s.borrow(ctx, cursor.settings.changed(), func(conn database.Conn, settings caller.Settings) error {
				_, err := conn.Run(ctx, postgres.Work{Mode: postgres.ReadOnly, Settings: settings, Statements: []postgres.Statement{valuesOf(rows, columns)}}, &recoded)
				return err
			}); err != nil {
				return err
			}
			if err := deliver(recoded.rows); err != nil {
				return err
			}
		}
		return nil
	}, func(wideRow) error { return errBinaryFetch("a very wide row") }}, err
}

// valuesOf returns the statement that gives rows of text back in the formats of their columns.
func valuesOf(rows batch, columns []pgproto3.FieldDescription) (s postgres.Statement) {
	var lists []string
	for body := range rpc.Bodies(rows) {
		var list []string
		for i, value := range rpc.Values(body) {
			s.Params, s.ParamOIDs = append(s.Params, value), append(s.ParamOIDs, columns[i].DataTypeOID)
			list = append(list, fmt.Sprint("$", len(s.Params)))
		}
		lists = append(lists, "("+strings.Join(list, ", ")+")")
	}
	for _, column := range columns {
		s.ResultFormats = append(s.ResultFormats, column.Format)
	}
	s.SQL = "VALUES " + strings.Join(lists, ", ")
	return s
}

// rowKeeper is the sink that keeps a few rows.
type rowKeeper struct {
	quiet
	rows batch
}

func (k *rowKeeper) Row(values [][]byte) (err error) {
	k.rows, err = (&pgproto3.DataRow{Values: values}).Encode(k.rows)
	return err
}
