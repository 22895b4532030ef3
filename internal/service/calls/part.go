package calls

import (
	"encoding/json"
	"io"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// Part makes a call a part of a statement on the grid as one database.
type Part struct {
	// Only, if set, are those of the target's cells that run it, in order.
	Only []grid.Coord `cbor:"-"`
	// Hidden, if set, is the number of the first of the parameters that each cell fills with its [HiddenValues].
	Hidden int
}

// HiddenValues returns a cell's hidden columns as text: _cell, _db, _server and _tags.
func HiddenValues(cell *grid.Member) [][]byte {
	tags := []byte("{}")
	if len(cell.GetTags()) > 0 {
		tags, _ = json.Marshal(cell.GetTags()) // strings always encode
	}
	return [][]byte{[]byte(cell.At.String()), []byte(cell.GetDatabase()), []byte(cell.GetServer().GetName()), tags}
}

func (s *Service) withHidden(statement postgres.Statement, part Part) postgres.Statement {
	if self := s.Node.Map().Self; self != nil && part.Hidden > 0 && part.Hidden <= len(statement.Params) {
		statement.Params = slices.Clone(statement.Params)
		copy(statement.Params[part.Hidden-1:], HiddenValues(self))
	}
	return statement
}

// admitPart is [Service.admit] for a part. One that leaves cells out has not named the rest, so the target that it returns is empty.
func (s *Service) admitPart(target grid.Target, part Part) ([]grid.Coord, grid.Target, error) {
	cells, err := s.admit(target)
	if part.Only != nil && !slices.Equal(cells, part.Only) {
		cells, target = part.Only, grid.Target{}
	}
	return cells, target, err
}

// Check is a query of one value, with the parameters of the statement that it guards.
type Check struct {
	SQL string
	// Want is the value that the cell named Model has.
	Want, Model string
}

// checked passes on the result of the last statement, once it has skipped some and seen each check pass.
type checked struct {
	postgres.WideSink
	unseen int
	checks []Check
	begun  int
}

func (c *checked) isLast() bool { return c.begun > c.unseen+len(c.checks) }

func (c *checked) Shape(shape *postgres.Shape) error {
	if c.begun++; c.isLast() {
		return c.WideSink.Shape(shape)
	}
	return nil
}

func (c *checked) Row(values [][]byte) error {
	if c.isLast() {
		return c.WideSink.Row(values)
	}
	if i := c.begun - c.unseen - 1; i >= 0 && (len(values) != 1 || string(values[0]) != c.checks[i].Want) {
		return grid.Faultf(grid.CodeColumnsDiffer, "its tables, types or collations differ from those of cell %s", c.checks[i].Model).
			WithDetail("It has %.2000s. Cell %s has %.2000s.", slices.Concat(values...), c.checks[i].Model, c.checks[i].Want).
			WithHint("Name the columns, and cast them to one type or give them one COLLATE. Or choose cells with a target.")
	}
	return nil
}

func (c *checked) WideRow(size int, body io.Reader) error {
	if c.isLast() {
		return c.WideSink.WideRow(size, body)
	}
	return postgres.GiveWideRow(struct{ postgres.Sink }{c}, size, body)
}
