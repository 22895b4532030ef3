package gridport

import (
	"encoding/binary"
	"iter"
)

// The layout of a DataRow message: a type byte, a length that counts itself, a
// count of values, and each value after its own length, which is -1 for NULL.
const (
	lengthSize = 4
	headerSize = 1 + lengthSize
	countSize  = 2
)

// batch is a run of whole DataRow messages.
type batch []byte

// cut removes up to limit rows from the front of the batch, and returns them and their count.
func (b *batch) cut(limit int64) (front batch, count int64) {
	size := 0
	for ; count < limit && size < len(*b); count++ {
		size += messageSize((*b)[size:])
	}
	front, *b = (*b)[:size], (*b)[size:]
	return front, count
}

// bodies yields each row without its message's header.
func (b batch) bodies() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := b; len(rest) > 0; {
			size := messageSize(rest)
			if !yield(rest[headerSize:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func messageSize(data []byte) int { return 1 + int(binary.BigEndian.Uint32(data[1:])) }

// values yields the values of a row's body by position. NULL is nil.
func values(body []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, rest := 0, body[countSize:]; len(rest) > 0; i++ {
			size := int32(binary.BigEndian.Uint32(rest))
			rest = rest[lengthSize:]
			var value []byte
			if size >= 0 {
				value, rest = rest[:size], rest[size:]
			}
			if !yield(i, value) {
				return
			}
		}
	}
}
