package rpc

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/postgres"
)

// Shape is the head of a cell's answer to a query.
type Shape struct {
	Columns     []Column // after c
	Params      []uint32
	ReturnsRows bool
	Cell        string `cbor:"-"` // whose it is, by name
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
	}
	return shape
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
