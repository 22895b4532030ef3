package sqltext

import (
	"fmt"
	"strings"
)

// Kind is the lexical class of a Token.
type Kind uint8

// The classes that matter for finding where a statement ends.
const (
	Word       Kind = iota + 1 // a keyword or a bare name
	QuotedName                 // "name"
	Literal                    // 'text', E'text' or $tag$text$tag$
	Comment                    // -- line or /* block */
	Command                    // a psql backslash command, to the end of its line
	Symbol                     // any other single byte
)

// Token is one lexical element of a source text.
type Token struct {
	Kind   Kind
	Text   string
	Offset int // in bytes from the start of the source
}

// Is reports whether the token is the given keyword or symbol, in any case.
func (t Token) Is(text string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Text, text)
}

// Error is a fault in a source text, with its place.
type Error struct {
	Offset  int // in bytes
	Line    int // from 1
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorAt(src string, offset int, format string, args ...any) *Error {
	return &Error{Offset: offset, Line: 1 + strings.Count(src[:offset], "\n"), Message: fmt.Sprintf(format, args...)}
}

// Scanner reads tokens as PostgreSQL does with standard_conforming_strings on.
type Scanner struct {
	src     string
	options Options
	pos     int
	err     error
}

// NewScanner returns a Scanner at the start of src.
func NewScanner(src string) *Scanner { return &Scanner{src: src} }

// NewScannerWith is [NewScanner] under other settings than PostgreSQL's defaults.
func NewScannerWith(src string, options Options) *Scanner {
	return &Scanner{src: src, options: options}
}

// Err returns the *Error that ended the scan early, or nil.
func (s *Scanner) Err() error { return s.err }

// Next returns the next token, or false at the end of the source or at an error.
func (s *Scanner) Next() (Token, bool) {
	rest := strings.TrimLeft(s.src[s.pos:], whitespace)
	start := len(s.src) - len(rest)
	if rest == "" {
		return Token{}, false
	}
	kind, size := measure(rest)
	if s.options.Backslashes && rest[0] == '\'' {
		size = escapeStringSize(rest, 1)
	}
	if size == unterminated {
		s.err = errorAt(s.src, start, "unterminated %s", describe(kind))
		return Token{}, false
	}
	s.pos = start + size
	return Token{Kind: kind, Text: rest[:size], Offset: start}, true
}

const (
	whitespace   = " \t\n\r\f\v"
	unterminated = -1
)

func describe(kind Kind) string {
	if kind == Comment {
		return "/* comment"
	}
	if kind == QuotedName {
		return "quoted name"
	}
	return "quoted string"
}

// measure returns the kind and the size of the token that text begins with.
func measure(text string) (Kind, int) {
	switch first := text[0]; {
	case strings.HasPrefix(text, "--"):
		return Comment, lineSize(text)
	case strings.HasPrefix(text, "/*"):
		return Comment, blockCommentSize(text)
	case first == '\\':
		return Command, lineSize(text)
	case first == '"':
		return QuotedName, quotedSize(text)
	case first == '\'':
		return Literal, quotedSize(text)
	case strings.HasPrefix(text, "E'"), strings.HasPrefix(text, "e'"):
		return Literal, escapeStringSize(text, 2)
	case first == '$':
		return measureDollar(text)
	case startsWord(first):
		size := 1
		for size < len(text) && (continuesTag(text[size]) || text[size] == '$') {
			size++
		}
		return Word, size
	}
	return Symbol, 1
}

func startsWord(b byte) bool {
	return b == '_' || b >= 0x80 || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

func continuesTag(b byte) bool { return startsWord(b) || '0' <= b && b <= '9' }

func lineSize(text string) int {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return end
	}
	return len(text)
}

func blockCommentSize(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
			if depth == 0 {
				return i + 1
			}
		}
	}
	return unterminated
}

// quotedSize measures text that is closed by its first byte, which doubling escapes.
func quotedSize(text string) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		if text[i] != quote {
			continue
		}
		if i++; i == len(text) || text[i] != quote {
			return i
		}
	}
	return unterminated
}

func escapeStringSize(text string, start int) int {
	for i := start; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '\'':
			resumed := resumption(text[i+1:])
			if resumed == 0 {
				return i + 1
			}
			i += resumed
		}
	}
	return unterminated
}

// resumption measures what makes a string go on after a quote: a second quote, at once or
// on a later line. An E string keeps its escapes there. It returns 0 if the string has ended.
func resumption(text string) int {
	rest := strings.TrimLeft(text, whitespace)
	for strings.HasPrefix(rest, "--") {
		rest = strings.TrimLeft(rest[lineSize(rest):], whitespace)
	}
	gap := text[:len(text)-len(rest)]
	if strings.HasPrefix(rest, "'") && (gap == "" || strings.ContainsAny(gap, "\r\n")) {
		return len(gap) + 1
	}
	return 0
}

func measureDollar(text string) (Kind, int) {
	end := 1
	if end < len(text) && startsWord(text[end]) {
		for end < len(text) && continuesTag(text[end]) {
			end++
		}
	}
	if end == len(text) || text[end] != '$' {
		return Symbol, 1
	}
	tag := text[:end+1]
	body := strings.Index(text[len(tag):], tag)
	if body < 0 {
		return Literal, unterminated
	}
	return Literal, body + 2*len(tag)
}
