package rowfmt

import (
	"io"
	"slices"
)

const databaseColumn = "db"

// Databases gives the name of each cell's database, by the cell's coordinates as text.
type Databases map[string]string

// Label returns a cell as people read it, such as "(2,2) acme". A cell that is not known has only its coordinates.
func (d Databases) Label(cell string) string {
	if name, known := d[cell]; known {
		return cell + " " + name
	}
	return cell
}

// NewWriter starts a result that names the database of the cell in one column.
// A table has the name beside the coordinates. The other formats have it in a column db, after the cell's.
func (d Databases) NewWriter(out io.Writer, format Format, columns []Column, cell int) *Writer {
	if format != Table {
		columns = slices.Insert(slices.Clone(columns), cell+1, Column{Name: databaseColumn})
		for i, name := range distinctNames(columns) {
			if columns[i].Name == databaseColumn { // a statement's own db must not be taken for the cell's
				columns[i].Name = name
			}
		}
	}
	w := NewWriter(out, format, columns)
	w.encoder = &databaseEncoder{encoder: w.encoder, databases: d, cell: cell, beside: format == Table}
	return w
}

type databaseEncoder struct {
	encoder
	databases Databases
	cell      int
	beside    bool

	values [][]byte // reused from row to row, as is name
	name   []byte
}

func (e *databaseEncoder) row(buf []byte, values [][]byte) []byte {
	e.values = append(e.values[:0], values...)
	name, known := e.databases[string(values[e.cell])]
	switch {
	case e.beside:
		e.values[e.cell] = []byte(e.databases.Label(string(values[e.cell])))
	case known:
		e.name = append(e.name[:0], name...)
		e.values = slices.Insert(e.values, e.cell+1, e.name)
	default:
		e.values = slices.Insert(e.values, e.cell+1, nil)
	}
	return e.encoder.row(buf, e.values)
}
