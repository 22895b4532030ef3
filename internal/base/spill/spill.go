// Package spill holds bytes that have to wait, however many there are, in bounded memory.
//
// All the buffers of a process share [MemoryBytes]. The rest goes to one temporary file, which has no name,
// so it goes when the process does.
package spill

import (
	"errors"
	"io"
	"runtime"
)

// BlockBytes is the unit in which bytes are kept, and a good size to read and write them in.
const BlockBytes = 32 << 10

// Buffer is a run of bytes that grows at its end. It is for one goroutine at a time, and its zero value is empty.
// Close it to free its room at once; otherwise the garbage collector does.
type Buffer struct {
	held       *blocks
	size, read int64
}

// blocks is apart from its buffer so that a cleanup can free it.
type blocks struct {
	list  []block
	freed int // how many came before list[0]
}

func (b *blocks) free(count int) {
	for _, block := range b.list[:count] {
		block.free()
	}
	clear(b.list[:count])
	b.list, b.freed = b.list[count:], b.freed+count
}

// Size counts all that has been written.
func (b *Buffer) Size() int64 { return b.size }

// Len counts what Read has yet to return.
func (b *Buffer) Len() int64 { return b.size - b.read }

func (b *Buffer) Write(data []byte) (written int, err error) {
	if b.held == nil {
		b.held = &blocks{}
		runtime.AddCleanup(b, func(held *blocks) { held.free(len(held.list)) }, b.held)
	}
	for written < len(data) {
		offset := int(b.size % BlockBytes)
		if offset == 0 {
			block, err := newBlock()
			if err != nil {
				return written, err
			}
			b.held.list = append(b.held.list, block)
		}
		part := data[written:min(len(data), written+BlockBytes-offset)]
		if err := b.held.list[len(b.held.list)-1].write(part, offset); err != nil {
			return written, err
		}
		written, b.size = written+len(part), b.size+int64(len(part))
	}
	return written, nil
}

// ReadAt reads bytes that Read has not passed.
func (b *Buffer) ReadAt(data []byte, at int64) (n int, err error) {
	defer runtime.KeepAlive(b)
	for n < len(data) {
		if at >= b.size {
			return n, io.EOF
		}
		offset := int(at % BlockBytes)
		part := data[n : n+int(min(int64(len(data)-n), int64(BlockBytes-offset), b.size-at))]
		if err := b.held.list[int(at/BlockBytes)-b.held.freed].read(part, offset); err != nil {
			return n, err
		}
		n, at = n+len(part), at+int64(len(part))
	}
	return n, nil
}

// Read takes bytes from the front, and frees their room.
func (b *Buffer) Read(data []byte) (int, error) {
	n, err := b.ReadAt(data, b.read)
	if n == 0 {
		return 0, err
	}
	b.read += int64(n)
	b.held.free(int(b.read/BlockBytes) - b.held.freed)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// Reader reads all that has been written, and leaves it in the buffer.
func (b *Buffer) Reader() *io.SectionReader { return io.NewSectionReader(b, 0, b.size) }

// Close empties the buffer, which can then be used again. A nil buffer is empty.
func (b *Buffer) Close() {
	if b != nil && b.held != nil {
		b.held.free(len(b.held.list))
		b.held.list, b.held.freed, b.size, b.read = nil, 0, 0, 0
	}
}
