package spill

import (
	"io"
	"strings"
)

// ShortBytes is the most that a [Text] keeps as a string.
const ShortBytes = 128 << 10

// Text is a text of any length: a string if it is short, and otherwise a buffer.
type Text struct {
	Short string
	Long  *Buffer
}

// Size is the text's length in bytes.
func (t Text) Size() int {
	if t.Long != nil {
		return int(t.Long.Size())
	}
	return len(t.Short)
}

// Builder makes a [Text]. Its zero value is empty.
type Builder struct {
	short strings.Builder
	long  *Buffer
}

func (b *Builder) Write(data []byte) (int, error) {
	if b.long == nil && b.short.Len()+len(data) <= ShortBytes {
		return b.short.Write(data)
	}
	if b.long == nil {
		b.long = &Buffer{}
		if _, err := io.WriteString(b.long, b.short.String()); err != nil {
			return 0, err
		}
		b.short.Reset()
	}
	return b.long.Write(data)
}

// Text returns what has been written.
func (b *Builder) Text() Text { return Text{b.short.String(), b.long} }
