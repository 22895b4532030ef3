package gridport

import (
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
)

// words reads one statement from left to right, without its comments. A copy
// of it reads ahead without moving the original.
type words struct {
	text    string
	scanner sqltext.Scanner
	next    sqltext.Token // the zero token at the end
}

func newWords(text string) *words {
	w := &words{text: text, scanner: *sqltext.NewScanner(text)}
	w.take()
	return w
}

func (w *words) atEnd() bool { return w.next.Kind == 0 }

func (w *words) take() sqltext.Token {
	taken := w.next
	for {
		token, ok := w.scanner.Next()
		if !ok {
			token.Offset = len(w.text)
		}
		if token.Kind != sqltext.Comment {
			w.next = token
			return taken
		}
	}
}

// accept takes the given keywords or symbols if they all come next.
func (w *words) accept(phrase ...string) bool {
	ahead := *w
	for _, word := range phrase {
		if !ahead.take().Is(word) {
			return false
		}
	}
	*w = ahead
	return true
}

// acceptAny takes the next word if it is one of the choices.
func (w *words) acceptAny(choices ...string) bool {
	for _, choice := range choices {
		if w.accept(choice) {
			return true
		}
	}
	return false
}

// rest returns the text that is still unread.
func (w *words) rest() string { return w.text[w.next.Offset:] }

// name takes an identifier.
func (w *words) name() (string, error) {
	name, ok := identifier(w.next)
	if !ok {
		return "", w.unexpected()
	}
	w.take()
	return name, nil
}

// lastName takes an identifier that ends the statement.
func (w *words) lastName() (string, error) {
	name, err := w.name()
	if err != nil {
		return "", err
	}
	return name, w.end()
}

// group takes what follows an opening parenthesis, through its partner, and
// returns the text between the two.
func (w *words) group() (string, error) {
	start := w.next.Offset
	for depth := 1; !w.atEnd(); {
		switch token := w.take(); {
		case token.Is("("):
			depth++
		case token.Is(")"):
			if depth--; depth == 0 {
				return w.text[start:token.Offset], nil
			}
		}
	}
	return "", w.unexpected()
}

// end checks that nothing is left.
func (w *words) end() error {
	if w.atEnd() {
		return nil
	}
	return w.unexpected()
}

func (w *words) unexpected() error {
	if w.atEnd() {
		return grid.Faultf(pgerrcode.SyntaxError, "syntax error at end of input")
	}
	return grid.Faultf(pgerrcode.SyntaxError, "syntax error at or near %.40q", w.next.Text)
}

// identifier returns the name that a token stands for. Like PostgreSQL, it
// folds only ASCII letters.
func identifier(token sqltext.Token) (string, bool) {
	if token.Kind == sqltext.QuotedName {
		return strings.ReplaceAll(token.Text[1:len(token.Text)-1], `""`, `"`), true
	}
	if token.Kind != sqltext.Word {
		return "", false
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, token.Text), true
}
