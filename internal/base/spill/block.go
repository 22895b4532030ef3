package spill

import (
	"fmt"
	"os"
	"sync"
)

// MemoryBytes is how much the buffers of a process keep in memory.
const MemoryBytes = 16 << 20

// block is BlockBytes in memory or, if memory is nil, at an offset of the file.
type block struct {
	memory *[BlockBytes]byte
	file   *os.File
	offset int64
}

var spare = sync.Pool{New: func() any { return new([BlockBytes]byte) }}

// store is the room of the whole process.
var store struct {
	sync.Mutex
	inMemory int
	file     *os.File // nil while no block is on disk
	size     int64
	vacant   []int64
}

func newBlock() (block, error) {
	store.Lock()
	defer store.Unlock()
	if store.inMemory < MemoryBytes {
		store.inMemory += BlockBytes
		return block{memory: spare.Get().(*[BlockBytes]byte)}, nil
	}
	if store.file == nil {
		file, err := os.CreateTemp("", "narugn-")
		if err != nil {
			return block{}, failed(err)
		}
		if err := os.Remove(file.Name()); err != nil {
			file.Close()
			return block{}, failed(err)
		}
		store.file = file
	}
	b := block{file: store.file, offset: store.size}
	if last := len(store.vacant) - 1; last >= 0 {
		b.offset, store.vacant = store.vacant[last], store.vacant[:last]
	} else {
		store.size += BlockBytes
	}
	return b, nil
}

func (b block) free() {
	store.Lock()
	defer store.Unlock()
	if b.memory != nil {
		store.inMemory -= BlockBytes
		spare.Put(b.memory)
		return
	}
	if store.vacant = append(store.vacant, b.offset); int64(len(store.vacant))*BlockBytes == store.size {
		store.file.Close()
		store.file, store.size, store.vacant = nil, 0, nil
	}
}

func (b block) write(data []byte, offset int) error {
	if b.memory != nil {
		copy(b.memory[offset:], data)
		return nil
	}
	_, err := b.file.WriteAt(data, b.offset+int64(offset))
	return failed(err)
}

func (b block) read(data []byte, offset int) error {
	if b.memory != nil {
		copy(data, b.memory[offset:])
		return nil
	}
	_, err := b.file.ReadAt(data, b.offset+int64(offset))
	return failed(err)
}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the process cannot keep data in its temporary folder; make room there, or set TMPDIR to another: %w", err)
}
