package rpc

import (
	"io"
	"sync"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/postgres"
)

// spool holds what each cell has sent and the sink cannot have yet: the parts of
// a wide row, or all the rows of a partial call, which come whole or not at all.
type spool struct {
	cells   map[int]*spill.Buffer
	scratch []byte
}

func (s *spool) add(cell int, data []byte) error {
	if s.cells == nil {
		s.cells = map[int]*spill.Buffer{}
	}
	if s.cells[cell] == nil {
		s.cells[cell] = &spill.Buffer{}
	}
	_, err := s.cells[cell].Write(data)
	return err
}

// complete gives the sink data that ends with the end of a row, after any parts of that row.
func (s *spool) complete(cell int, data []byte, sink Sink) error {
	if s.cells[cell] == nil {
		return sink.Rows(data)
	}
	if err := s.add(cell, data); err != nil {
		return err
	}
	return s.release(cell, sink)
}

// release gives the sink a cell's rows.
func (s *spool) release(cell int, sink Sink) error {
	rows := s.cells[cell]
	if rows == nil {
		return nil
	}
	defer s.drop(cell)
	for at := int64(0); at < rows.Size(); {
		size := int(min(rows.Size()-at, postgres.WideBytes))
		if cap(s.scratch) < size {
			s.scratch = make([]byte, size)
		}
		data := s.scratch[:size]
		if _, err := rows.ReadAt(data, at); err != nil {
			return err
		}
		whole := 0
		for whole+HeaderBytes <= size && whole+MessageSize(data[whole:]) <= size {
			whole += MessageSize(data[whole:])
		}
		var err error
		if whole > 0 {
			err = sink.Rows(data[:whole])
		} else {
			whole = MessageSize(data)
			err = GiveWideRow(sink, io.NewSectionReader(rows, at, int64(whole)))
		}
		if err != nil {
			return err
		}
		at += int64(whole)
	}
	return nil
}

// GiveWideRow hands a sink one DataRow message, whole if it cannot take it in parts.
func GiveWideRow(sink Sink, message *io.SectionReader) error {
	if wide, ok := sink.(WideSink); ok {
		return wide.WideRow(message)
	}
	whole := make([]byte, message.Size())
	if _, err := io.ReadFull(message, whole); err != nil {
		return err
	}
	return sink.Rows(whole)
}

func (s *spool) drop(cell int) {
	s.cells[cell].Close()
	delete(s.cells, cell)
}

func (s *spool) close() {
	for cell := range s.cells {
		s.drop(cell)
	}
}

// WholeRows gives a sink each cell's rows once that cell has succeeded, from calls that run side by side. End with Close.
type WholeRows struct {
	sink Sink

	mu    sync.Mutex
	spool spool
	cells map[grid.Coord]int
}

// NewWholeRows is for a sink that takes no shape.
func NewWholeRows(sink Sink) *WholeRows { return &WholeRows{sink: sink, cells: map[grid.Coord]int{}} }

// Take takes an event of any of the calls.
func (w *WholeRows) Take(e grid.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	cell, known := w.cells[e.At]
	switch {
	case len(e.Data) > 0 && !known:
		cell = len(w.cells)
		w.cells[e.At] = cell
		fallthrough
	case len(e.Data) > 0:
		return w.spool.add(cell, e.Data)
	case known && e.Outcome == grid.OK:
		return w.spool.release(cell, w.sink)
	}
	return nil
}

// Close drops the rows of the cells that have failed.
func (w *WholeRows) Close() { w.spool.close() }
