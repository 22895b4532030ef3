package onedb

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// answer is the sink that keeps a small result, whose values are text. NULL is empty.
type answer struct {
	shape *rpc.Shape
	rows  [][]string
	// firstIsNull is about the first value of the last row.
	firstIsNull bool
	// notices gets them, if it is set.
	notices rpc.NoticeSink
}

func (a *answer) Shape(shape *rpc.Shape) error {
	a.shape = shape
	return nil
}

func (a *answer) Rows(data []byte) error {
	for body := range rpc.Bodies(data) {
		var row []string
		for i, value := range rpc.Values(body) {
			if row = append(row, string(value)); i == 0 {
				a.firstIsNull = value == nil
			}
		}
		a.rows = append(a.rows, row)
	}
	return nil
}

func (a *answer) Notice(notice *grid.Fault) error {
	if a.notices == nil {
		return nil
	}
	return a.notices.Notice(notice)
}

func (*answer) Idle() error { return nil }

// ask runs a small query on one cell.
func (r *run) ask(at grid.Coord, query calls.Query) (*answer, error) {
	var a answer
	if at == r.m.Self.At {
		return &a, r.calls.Local(r.ctx, r.Caller, query, &a)
	}
	c := r.Caller
	c.Partial, query.Bare, query.Only = false, true, []grid.Coord{at}
	_, err := r.calls.Query(r.ctx, c, c.Target, query, &a)
	return &a, err
}

// atoi reads a number that PostgreSQL has printed. NULL is zero.
func atoi(text string) uint32 {
	n, _ := strconv.ParseUint(text, 10, 32)
	return uint32(n)
}

func textArray(texts []string) string {
	encoded, _ := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, texts, nil) // Strings always encode.
	return string(encoded)
}
