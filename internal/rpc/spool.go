package rpc

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/narugn/narugn/grid"
)

// spoolMemory is how much of a partial call's unfinished answers waits in memory. The rest waits on disk.
const spoolMemory = 2 << 20

// spool holds each cell's rows until the cell has finished, so that they come whole or not at all.
type spool struct {
	parts    map[int][]part
	inMemory int
	file     *os.File
	size     int64
}

// part is a chunk of rows: its bytes, or where in the file they are.
type part struct {
	data   []byte
	offset int64
	length int
}

func (s *spool) add(cell int, data []byte) error {
	if s.parts == nil {
		s.parts = map[int][]part{}
	}
	if s.inMemory+len(data) <= spoolMemory {
		s.inMemory += len(data)
		s.parts[cell] = append(s.parts[cell], part{data: data})
		return nil
	}
	if err := s.write(data); err != nil {
		return fmt.Errorf("the call cannot keep its rows in the process's temporary folder (TMPDIR): %w", err)
	}
	s.parts[cell] = append(s.parts[cell], part{offset: s.size, length: len(data)})
	s.size += int64(len(data))
	return nil
}

func (s *spool) write(data []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "narugn-rows-"); err != nil {
			return err
		}
		// With no name, the rows go when the process does, however it ends.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	_, err = s.file.WriteAt(data, s.size)
	return err
}

// release hands a cell's rows to take, or drops them if take is nil.
func (s *spool) release(cell int, take func([]byte) error) error {
	parts := s.parts[cell]
	delete(s.parts, cell)
	var buffer []byte
	for _, p := range parts {
		if s.inMemory -= len(p.data); take == nil {
			continue
		}
		if p.data == nil {
			buffer = slices.Grow(buffer[:0], p.length)[:p.length]
			if _, err := s.file.ReadAt(buffer, p.offset); err != nil {
				return fmt.Errorf("read the call's rows back: %w", err)
			}
			p.data = buffer
		}
		if err := take(p.data); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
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
		return w.spool.release(cell, w.sink.Rows)
	}
	return nil
}

// Close drops the rows of the cells that have failed.
func (w *WholeRows) Close() { w.spool.close() }
