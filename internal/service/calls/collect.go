package calls

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls/callpb"
)

// collector passes the cells' answers to a sink, under the rules for missing cells.
type collector struct {
	caller Caller
	sink   Sink
	call   *grid.Call
	spool  spool
	flowed map[int]bool // the cells whose rows a partial stream has passed on

	head      []byte
	shape     *callpb.Shape
	shapeFrom grid.Coord
}

// crawl runs a call to its end. Its error is the call's; a partial call that lacks cells ends with a warning.
func (s *Service) crawl(ctx context.Context, c *collector, kind string, request proto.Message, cells []grid.Coord) ([]grid.Report, error) {
	body, err := encode(request)
	if err != nil {
		return nil, err
	}
	c.call = s.node.Start(grid.Spec{Kind: kind, Body: body, Cells: cells, Eager: c.caller.Streams, AllOrNone: !c.caller.Partial})
	defer c.spool.close()
	reports, err := c.call.Gather(ctx, func(grid.Outcome) bool { return !c.caller.Partial }, c.take)
	if err != nil {
		return reports, err
	}
	return reports, Conclude(reports, c.caller.Partial, c.sink)
}

func (c *collector) take(e grid.Event) error {
	if err := c.takeShape(e); err != nil {
		return err
	}
	if err := c.takeRows(e); err != nil {
		return err
	}
	if e.Notice != nil {
		if err := c.sink.Notice(onCell(e.At, e.Notice)); err != nil {
			return err
		}
	}
	if c.caller.Streams && !c.call.Buffered() {
		return c.sink.Idle()
	}
	return nil
}

func (c *collector) takeRows(e grid.Event) error {
	waits := c.caller.Partial && !c.caller.Streams // until the cell's answer is known to be whole
	switch {
	case waits && e.Outcome == grid.OK:
		return c.spool.release(e.Index, c.sink.Rows)
	case waits && e.Outcome != grid.Pending:
		return c.spool.release(e.Index, nil)
	case e.Outcome > grid.OK && c.flowed[e.Index]:
		return Failure([]grid.Report{{At: e.At, Outcome: e.Outcome, Fault: e.Fault}})
	case len(e.Data) == 0:
		return nil
	case waits:
		return c.spool.add(e.Index, e.Data)
	case c.caller.Partial && c.flowed == nil:
		c.flowed = map[int]bool{e.Index: true}
	case c.caller.Partial:
		c.flowed[e.Index] = true
	}
	return c.sink.Rows(e.Data)
}

func (c *collector) takeShape(e grid.Event) error {
	if len(e.Head) == 0 || bytes.Equal(e.Head, c.head) {
		return nil
	}
	shape := &callpb.Shape{}
	if err := proto.Unmarshal(e.Head[1:], shape); err != nil {
		return grid.Faultf(grid.CodeProtocol, "cell %v sent a malformed answer: %v", e.At, err)
	}
	if c.shape == nil {
		c.head, c.shape, c.shapeFrom = e.Head, shape, e.At
		shape.Cell = e.At.String()
		return c.sink.Shape(shape)
	}
	// Widths may differ, as between varchar(20) and varchar(40): the values still mean the same.
	if slices.EqualFunc(shape.GetColumns(), c.shape.GetColumns(), func(a, b *callpb.Column) bool {
		return a.GetName() == b.GetName() && a.GetOid() == b.GetOid()
	}) {
		return nil
	}
	return grid.Faultf(grid.CodeColumnsDiffer, "cells %v and %v return different columns", c.shapeFrom, e.At).
		WithDetail("Cell %v returns (%s). Cell %v returns (%s).", c.shapeFrom, describe(c.shape), e.At, describe(shape)).
		WithHint("Name the columns and cast them to one type, choose cells with a target, or use query_json.")
}

func describe(shape *callpb.Shape) string {
	var columns []string
	for _, column := range shape.GetColumns() {
		columns = append(columns, fmt.Sprintf("%s %s", column.GetName(), TypeName(column.GetOid())))
	}
	return strings.Join(columns, ", ")
}

var typeNames = func() map[uint32]string {
	names, types := map[uint32]string{}, pgtype.NewMap()
	for oid := range uint32(firstUnfixedOID) {
		t, known := types.TypeForOID(oid)
		if !known {
			continue
		}
		element, isArray := strings.CutPrefix(t.Name, "_")
		switch element {
		case "record", "unknown":
			continue
		case "char", "bit":
			element = `"` + element + `"` // bare, these mean a length of one
		}
		if names[oid] = element; isArray {
			names[oid] += "[]"
		}
	}
	return names
}()

// TypeName returns a name in SQL for a built-in type that a column list can have, and otherwise text.
func TypeName(oid uint32) string {
	if name, known := typeNames[oid]; known {
		return name
	}
	return "text"
}
