// Package logic turns a folder of SQL fragments into one script, and checks scripts before any cell runs them.
//
// [Build] orders the fragments by their "-- requires:" lines and joins them into a bundle: plain SQL
// in which a comment marks where each fragment begins. [Parse] reads any script, bundle or not, and
// traces each statement back to its file and line. Nothing here needs a database.
package logic

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// MaxScriptBytes bounds a script.
const MaxScriptBytes = 16 << 20

// ErrTooLarge is inside the error for a script or a folder past [MaxScriptBytes].
var ErrTooLarge = fmt.Errorf("the Logic is larger than %d MiB", MaxScriptBytes>>20)

// Position is a place in what the author wrote.
type Position struct {
	File string // empty for a script that is not a bundle
	Line int    // from 1; 0 for the file as a whole
}

// String gives "file.sql:3", or "line 3" where there is no file.
func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.File == "":
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Error is a fault in a script or a folder.
type Error struct {
	At   Position // zero if the fault has no one place
	Err  error
	Hint string
}

func (e *Error) Error() string {
	if e.At == (Position{}) {
		return e.Err.Error()
	}
	return fmt.Sprintf("%v: %v", e.At, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Script is a checked script.
type Script struct {
	Text       string // without a byte order mark, and with LF line ends if it had CRLF throughout
	Statements []Statement
}

// Statement is one statement of a script.
type Statement struct {
	Text string
	At   Position // of its first word
}

// Within returns the position of a character of the statement, counted from 1 as PostgreSQL does.
func (s Statement) Within(character int) Position {
	at := s.At
	for _, r := range s.Text {
		if character--; character <= 0 {
			break
		}
		if r == '\n' {
			at.Line++
		}
	}
	return at
}

// Hash is the SHA-256 of the script's text, in hexadecimal. Blank space at its end, which shells drop, is left out.
func (s *Script) Hash() string {
	sum := sha256.Sum256([]byte(strings.TrimRight(s.Text, " \t\r\n")))
	return hex.EncodeToString(sum[:])
}

// Parse splits a script into statements and refuses those that a load cannot run. Its errors are of type [*Error].
func Parse(text string) (*Script, error) {
	if len(text) > MaxScriptBytes {
		return nil, tooLarge()
	}
	text, err := Clean("", text)
	if err != nil {
		return nil, err
	}
	statements, err := split(text, findSections(text))
	if err != nil {
		return nil, err
	}
	if len(statements) == 0 {
		return nil, &Error{Err: errors.New("the Logic has no statement"),
			Hint: `To remove all Logic on purpose, load a script that creates nothing, such as "SELECT 1".`}
	}
	return &Script{Text: text, Statements: statements}, nil
}

func tooLarge() error {
	return &Error{Err: ErrTooLarge, Hint: "Keep bulk data out of Logic: load it into State afterwards."}
}

// Clean undoes what editors add to a file of SQL, and refuses one that is not UTF-8 with an [*Error].
// A file that mixes line ends is left alone, since there a CR can be part of a value.
func Clean(file, text string) (string, error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		lines := strings.Split(text, "\n")
		bad := slices.IndexFunc(lines, func(line string) bool { return !utf8.ValidString(line) || strings.Contains(line, "\x00") })
		return "", &Error{At: Position{file, bad + 1}, Err: errors.New("the text is not UTF-8"),
			Hint: "Save the file as UTF-8. It may now be UTF-16 or Latin-1."}
	}
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") && file != "" {
		return "", &Error{At: Position{file, 1}, Err: errors.New("a line ends with a carriage return alone"), Hint: "Save the file with LF or CRLF line ends."}
	}
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text, nil
}

func split(text string, files sections) ([]Statement, error) {
	found, err := sqltext.Split(text)
	if placed, ok := errors.AsType[*sqltext.Error](err); ok {
		return nil, &Error{At: files.position(placed.Line), Err: errors.New(placed.Message)}
	}
	statements := make([]Statement, len(found))
	for i, s := range found {
		statements[i] = Statement{Text: s.Text, At: files.position(s.Line)}
		switch {
		case s.ControlsTransaction():
			return nil, &Error{At: statements[i].At, Err: fmt.Errorf("%s is transaction control, which Logic cannot use", s.Keyword()),
				Hint: "Remove it: a load is one transaction already."}
		case s.Keyword() == "COPY" && usesClient(s):
			return nil, &Error{At: statements[i].At, Err: errors.New("COPY to or from the client cannot run in Logic"),
				Hint: "Use INSERT; pg_dump writes that with --inserts."}
		}
	}
	return statements, nil
}

func usesClient(s sqltext.Statement) bool {
	scanner := sqltext.NewScanner(s.Text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if token.Is("STDIN") || token.Is("STDOUT") {
			return true
		}
	}
	return false
}

// fileMark begins the comment that a bundle has before each fragment.
const fileMark = "-- narugn file: "

// section says that the lines after a given one come from a file.
type section struct {
	file  string
	after int
}

type sections []section

func findSections(text string) sections {
	var found sections
	line, counted := 1, 0
	scanner := sqltext.NewScanner(text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if file, isMark := strings.CutPrefix(token.Text, fileMark); isMark {
			line, counted = line+strings.Count(text[counted:token.Offset], "\n"), token.Offset
			found = append(found, section{file, line})
		}
	}
	return found
}

func (s sections) position(line int) Position {
	next := sort.Search(len(s), func(i int) bool { return s[i].after >= line })
	if next == 0 {
		return Position{Line: line}
	}
	return Position{s[next-1].file, line - s[next-1].after}
}
