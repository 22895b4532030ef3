package gridport

import (
	"strings"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// copyOptions holds the tokens of each option's value, by its name in lower case.
type copyOptions map[string][]sqltext.Token

// parseCopy reads what follows COPY.
func parseCopy(w *words) (command, error) {
	source, err := parseCopySource(w)
	switch {
	case err != nil:
		return nil, err
	case w.accept("FROM"):
		return nil, errWrite("COPY FROM")
	case !w.accept("TO"):
		return nil, w.unexpected()
	case !w.accept("STDOUT"):
		return nil, unsupported("COPY to a file or a program", `Use COPY ... TO STDOUT, or psql's \copy.`)
	}
	out := copyOut{optionsSQL: w.rest(), options: copyOptions{}}
	if out.query, err = parseSelect(source); err != nil {
		return nil, err
	}
	w.accept("WITH")
	if w.accept("(") {
		return out, out.options.parseList(w)
	}
	return out, out.options.parseOldStyle(w)
}

// parseCopySource returns the query in parentheses, or one that reads the table named.
func parseCopySource(w *words) (string, error) {
	if w.accept("(") {
		return w.group()
	}
	var table []string
	for more := true; more; more = w.accept(".") {
		table = append(table, w.next.Text)
		if _, err := w.name(); err != nil {
			return "", err
		}
	}
	columns, err := "*", error(nil)
	if w.accept("(") {
		columns, err = w.group()
	}
	return "SELECT " + columns + " FROM " + strings.Join(table, "."), err
}

// parseList reads options as in (FORMAT csv, FORCE_QUOTE (a, b)).
func (o copyOptions) parseList(w *words) error {
	for more := true; more; more = w.accept(",") {
		name, err := w.name()
		if err != nil {
			return err
		}
		if w.accept("(") {
			o[name] = takeList(w)
			w.accept(")")
		} else if !w.next.Is(",") && !w.next.Is(")") {
			o[name] = []sqltext.Token{w.take()}
		}
	}
	if !w.accept(")") {
		return w.unexpected()
	}
	return w.end()
}

// parseOldStyle reads options as in CSV HEADER FORCE QUOTE a, b.
func (o copyOptions) parseOldStyle(w *words) error {
	for !w.atEnd() {
		name, _ := identifier(w.next)
		switch {
		case w.next.Is("CSV"), w.next.Is("BINARY"):
			o["format"] = []sqltext.Token{w.take()}
		case w.accept("HEADER"):
		case w.accept("FORCE", "QUOTE"):
			o["force_quote"] = takeList(w)
		case w.acceptAny("DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING"):
			w.accept("AS")
			o[name] = []sqltext.Token{w.take()}
		default:
			return w.unexpected()
		}
	}
	return nil
}

func takeList(w *words) []sqltext.Token {
	list := []sqltext.Token{w.take()}
	for w.accept(",") {
		list = append(list, w.take())
	}
	return list
}
