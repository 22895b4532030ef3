package sqltext

import "strings"

// outlinedBytes bounds the texts that are worth reading for their constants.
const outlinedBytes = 16 << 10

// Outline returns a text that is the same for statements that differ only in their numbers and quoted strings.
// A string in dollar quotes stays, since it is usually code. A long statement is its own outline.
func Outline(src string) string {
	if len(src) > outlinedBytes {
		return src
	}
	var outline strings.Builder
	outline.Grow(len(src))
	scanner := NewScanner(src)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		switch {
		case token.Kind == Literal && token.Text[0] != '$':
		case token.Kind == Symbol && strings.Contains("0123456789.,-", token.Text): // so a list of constants can have any length
		default:
			outline.WriteString(token.Text)
			outline.WriteByte(' ')
		}
	}
	if scanner.Err() != nil {
		return src
	}
	return outline.String()
}
