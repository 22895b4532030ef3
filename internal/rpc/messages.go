package rpc

import (
	"encoding/binary"
	"iter"
)

// A DataRow message is a type byte, a length that counts itself, a count of values, and each value after its own length, which is -1 for NULL.
const (
	HeaderBytes = 5
	CountBytes  = 2
	lengthBytes = 4
)

// MessageSize returns the size of the message that data begins with.
func MessageSize(data []byte) int { return 1 + int(binary.BigEndian.Uint32(data[1:])) }

// Bodies yields each of some whole messages without its header.
func Bodies(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := data; len(rest) > 0; {
			size := MessageSize(rest)
			if !yield(rest[HeaderBytes:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Values yields the values of a row's body by position. NULL is nil.
func Values(body []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, rest := 0, body[CountBytes:]; len(rest) > 0; i++ {
			size := int32(binary.BigEndian.Uint32(rest))
			rest = rest[lengthBytes:]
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
