package rpc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// Shape is the head of a cell's answer to a query.
type Shape struct {
	Columns     []Column // after c
	Params      []uint32
	ReturnsRows bool
	// Types are the columns' types by the cell's own numbers, if any is not built in.
	Types []uint32 `cbor:",omitempty"`
	Cell  string   `cbor:"-"` // whose it is, by name
}

// Column is one column of a [Shape].
type Column struct {
	_        struct{} `cbor:",toarray"`
	Name     string
	OID      uint32 // text's, for a type that is not built in
	Modifier int32
	Size     int16
}

// firstUnfixedOID is where the types begin whose OIDs differ between servers.
const firstUnfixedOID = 10000

// BuiltIn reports whether a type has the same OID on every cell.
func BuiltIn(oid uint32) bool { return oid < firstUnfixedOID }

func shapeOf(described *postgres.Shape) Shape {
	shape := Shape{Params: described.Params, ReturnsRows: described.Fields != nil}
	for _, f := range described.Fields {
		column := Column{Name: string(f.Name), OID: f.DataTypeOID, Modifier: f.TypeModifier, Size: f.DataTypeSize}
		if !BuiltIn(f.DataTypeOID) {
			column = Column{Name: column.Name, OID: pgtype.TextOID, Modifier: -1, Size: -1}
		}
		shape.Columns = append(shape.Columns, column)
		shape.Types = append(shape.Types, f.DataTypeOID)
	}
	if !slices.ContainsFunc(shape.Types, func(oid uint32) bool { return !BuiltIn(oid) }) {
		shape.Types = nil
	}
	return shape
}

// Differs returns the error of a cell whose columns are not these, or nil.
// Widths may differ, as between varchar(20) and varchar(40): the values still mean the same.
func (s *Shape) Differs(other *Shape) error {
	if slices.EqualFunc(s.Columns, other.Columns, func(a, b Column) bool { return a.Name == b.Name && a.OID == b.OID }) {
		return nil
	}
	return grid.Faultf(grid.CodeColumnsDiffer, "cells %s and %s return different columns", s.Cell, other.Cell).
		WithDetail("Cell %s returns (%s). Cell %s returns (%s).", s.Cell, s.describe(), other.Cell, other.describe()).
		WithHint("Name the columns and cast them to one type, choose cells with a target, or use query_json.")
}

func (s *Shape) describe() string {
	var columns []string
	for _, column := range s.Columns {
		columns = append(columns, fmt.Sprintf("%s %s", column.Name, TypeName(column.OID)))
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
