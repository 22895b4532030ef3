package logic

import (
	"errors"
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// Fragment is one file of a Logic folder.
type Fragment struct {
	File     string // its path within the folder
	Name     string // that path less ".sql"
	Requires []Requirement
	text     string // ends with a complete statement and a new line
}

// Requirement names a fragment that must come first.
type Requirement struct {
	Name string
	At   Position
}

var requiresLine = regexp.MustCompile(`(?i)^--\s*requires\s*:(.*)`)

// ParseFragment checks one file and reads its "-- requires:" lines. Its errors are of type [*Error].
func ParseFragment(file, text string) (*Fragment, error) {
	if strings.ContainsFunc(file, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }) {
		return nil, &Error{Err: errors.New("a file's name has a control character or is not UTF-8: " + strings.ToValidUTF8(file, "?")), Hint: "Rename it."}
	}
	text, err := Clean(file, text)
	if err != nil {
		return nil, err
	}
	inFile := sections{{file: file}}
	if _, err := split(text, inFile); err != nil {
		return nil, err
	}
	f := &Fragment{File: file, Name: fragmentName(file), text: text}
	if err := f.terminate(); err != nil {
		return nil, err
	}
	line, counted := 1, 0
	scanner := sqltext.NewScanner(text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if token.Kind != sqltext.Comment {
			continue
		}
		line, counted = line+strings.Count(text[counted:token.Offset], "\n"), token.Offset
		if match := requiresLine.FindStringSubmatch(token.Text); match != nil {
			f.require(match[1], Position{file, line})
		}
	}
	return f, nil
}

func (f *Fragment) require(list string, at Position) {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" {
			f.Requires = append(f.Requires, Requirement{fragmentName(name), at})
		}
	}
}

// terminate makes sure that the fragment's last statement cannot run on into the next fragment.
func (f *Fragment) terminate() error {
	const probe = "SELECT"
	f.text = strings.TrimRight(f.text, " \t\r\n") + "\n"
	var last sqltext.Statement
	for _, ending := range []string{"", ";\n"} {
		statements, err := sqltext.Split(f.text + ending + probe)
		if err != nil {
			return &Error{At: Position{File: f.File}, Err: err}
		}
		if last = statements[len(statements)-1]; last.Text == probe {
			f.text += ending
			return nil
		}
	}
	return &Error{At: Position{f.File, last.Line}, Err: errors.New("this statement does not end: a parenthesis or BEGIN ATOMIC is still open")}
}

func isFragment(file string) bool { return strings.EqualFold(path.Ext(file), ".sql") }

func fragmentName(file string) string {
	if isFragment(file) {
		return file[:len(file)-len(".sql")]
	}
	return file
}
