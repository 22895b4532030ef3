package gridport

import "github.com/narugn/narugn/internal/rpc"

// lengthSize is that of the length before a message's body, and before each value of a row.
const lengthSize = 4

// batch is a run of whole DataRow messages.
type batch []byte

// cut removes up to limit rows from the front of the batch, and returns them and their count.
func (b *batch) cut(limit int64) (front batch, count int64) {
	size := 0
	for ; count < limit && size < len(*b); count++ {
		size += rpc.MessageSize((*b)[size:])
	}
	front, *b = (*b)[:size], (*b)[size:]
	return front, count
}
