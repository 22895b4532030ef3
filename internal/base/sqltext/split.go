// Package sqltext splits SQL into statements without parsing it.
//
// It knows PostgreSQL's quotes, dollar quotes, comments, parentheses and BEGIN ATOMIC bodies.
// Send each statement by the extended protocol, which accepts only one at a time: then no
// disagreement with the server can hide a second statement inside the first.
package sqltext

import (
	"slices"
	"strings"
)

// Statement is one statement of a source text.
type Statement struct {
	Text   string // from its first token to its last, without the final semicolon
	Offset int    // of Text in the source, in bytes
	Line   int    // on which Text begins, from 1
}

// Split returns the statements of src, leaving out empty ones. It skips the \restrict and
// \unrestrict lines that pg_dump writes. Any other psql command, and an unterminated quote
// or comment, is an *Error.
func Split(src string) ([]Statement, error) { return SplitWith(src, Options{}) }

// Options are the settings that change how SQL is read.
type Options struct {
	// Backslashes escape in every string, as with standard_conforming_strings off.
	Backslashes bool
}

// SplitWith is [Split] under other settings than PostgreSQL's defaults.
func SplitWith(src string, options Options) ([]Statement, error) {
	split := splitter{src: src, line: 1}
	scanner := NewScannerWith(src, options)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if err := split.take(token); err != nil {
			return nil, err
		}
	}
	if err := scanner.Err(); err != nil {
		return nil, err
	}
	split.flush()
	return split.done, nil
}

type splitter struct {
	src     string
	done    []Statement
	line    int // of the byte at counted
	counted int
	open    openStatement
}

// openStatement is what is known of the statement being read.
type openStatement struct {
	first, last Token
	parentheses int
	inBody      bool // between BEGIN ATOMIC and its END
	mayEndBody  bool // END here closes the body; elsewhere it closes a CASE or is a label
}

func (s *splitter) take(token Token) error {
	switch {
	case token.Kind == Comment:
	case token.Kind == Command:
		name := strings.Fields(token.Text)[0]
		if s.open.first.Kind != 0 || name != `\restrict` && name != `\unrestrict` {
			return errorAt(s.src, token.Offset, "%.40s is a psql command, not SQL", name)
		}
	case token.Is(";") && s.open.parentheses == 0 && !s.open.inBody:
		s.flush()
	default:
		s.open.add(token)
	}
	return nil
}

func (o *openStatement) add(token Token) {
	if o.first.Kind == 0 {
		o.first = token
	}
	opensBody := token.Is("ATOMIC") && o.last.Is("BEGIN") && o.parentheses == 0 && o.first.Is("CREATE")
	switch {
	case token.Is("("):
		o.parentheses++
	case token.Is(")") && o.parentheses > 0:
		o.parentheses--
	case opensBody:
		o.inBody = true
	case o.mayEndBody && token.Is("END"):
		o.inBody = false
	}
	o.mayEndBody = opensBody || token.Is(";")
	o.last = token
}

func (s *splitter) flush() {
	if s.open.first.Kind == 0 {
		return
	}
	start, end := s.open.first.Offset, s.open.last.Offset+len(s.open.last.Text)
	s.line += strings.Count(s.src[s.counted:start], "\n")
	s.counted = start
	s.done = append(s.done, Statement{Text: s.src[start:end], Offset: start, Line: s.line})
	s.open = openStatement{}
}

// Head returns the statement's first n tokens, without comments. Past the statement's end
// they are zero tokens, so that a caller can index the result freely.
func (s Statement) Head(n int) []Token {
	head := make([]Token, n)
	scanner := NewScanner(s.Text)
	for i := 0; i < n; {
		token, ok := scanner.Next()
		if !ok {
			break
		}
		if token.Kind != Comment {
			head[i] = token
			i++
		}
	}
	return head
}

// Has reports whether any of some keywords is in the statement.
func (s Statement) Has(keywords ...string) bool {
	scanner := NewScanner(s.Text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if slices.ContainsFunc(keywords, token.Is) {
			return true
		}
	}
	return false
}

// Keyword returns the statement's first word in upper case, or "" if it begins otherwise.
func (s Statement) Keyword() string {
	if first := s.Head(1)[0]; first.Kind == Word {
		return strings.ToUpper(first.Text)
	}
	return ""
}

// ControlsTransaction reports whether the statement begins, ends or subdivides a transaction.
func (s Statement) ControlsTransaction() bool {
	switch s.Keyword() {
	case "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE":
		return true
	case "PREPARE":
		// "transaction" is also a valid name for a prepared statement.
		head := s.Head(3)
		return head[1].Is("TRANSACTION") && !head[2].Is("AS") && !head[2].Is("(")
	}
	return false
}
