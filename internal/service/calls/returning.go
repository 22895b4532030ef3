package calls

import (
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/planner"
)

// form is what a statement does with rows.
type form struct {
	// main is where the statement proper begins, after any WITH list.
	main int
	// yields says that it returns rows and fits inside a WITH.
	yields bool
	// returning says that those come from a RETURNING clause, its own or one in its WITH list, and isWrite that it is its own.
	returning, isWrite bool
}

// parse reads a statement for its form. The parser knows only standard strings, so those of another dialect are blanked.
func parse(sql string, settings caller.Settings) (*planner.Statement, error) {
	if options := dialect(settings); options.Backslashes {
		blanked, scanner := []byte(sql), sqltext.NewScannerWith(sql, options)
		for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
			if token.Text[0] == '\'' {
				copy(blanked[token.Offset+1:], strings.Repeat(" ", len(token.Text)-2))
			}
		}
		sql = string(blanked)
	}
	return planner.Parse(sql)
}

func dialect(settings caller.Settings) sqltext.Options {
	return sqltext.Options{Backslashes: settings.Get("standard_conforming_strings") == "off"}
}

// rowsOf returns a statement's form. A bulk write can be far longer than the parser takes, so it parses only
// what has the word RETURNING or, if any rows matter, may be a query. The cells report a syntax error.
func rowsOf(statement sqltext.Statement, settings caller.Settings, anyRows bool) (form, error) {
	mayBeQuery := anyRows && slices.Contains([]string{"SELECT", "WITH", "VALUES", "TABLE", ""}, statement.Keyword())
	if !mayBeQuery && !dialect(settings).Backslashes && !statement.Has("RETURNING") {
		return form{}, nil
	}
	parsed, err := parse(statement.Text, settings)
	switch {
	case err == nil:
		return form{parsed.Main(), parsed.Yields, parsed.Returning, parsed.Yields && parsed.Node.GetSelectStmt() == nil}, nil
	case grid.AsFault(err).GetCode() == grid.CodeSyntax:
		// An older server may accept it, and its rows must not be lost.
		returning := statement.Has("RETURNING")
		return form{yields: mayBeQuery || returning, returning: returning, isWrite: returning}, nil
	}
	return form{}, err
}

// wrapWrite is [wrap] for a statement whose WITH list may write, and so must stay at the top.
func wrapWrite(sql string, f form, asJSON, exact bool) string {
	statement := sqltext.Statement{Text: sql}
	if !asJSON && !exact || statement.Keyword() != "WITH" || f.main == 0 {
		return wrap(sql, asJSON, exact)
	}
	return sql[:f.main] + "\n," + wrap(sql[f.main:], asJSON, exact)[len("WITH"):]
}

// ReturnsWritten reports whether some statement of a script returns the rows that it writes.
func ReturnsWritten(script string) bool {
	statements, _ := sqltext.Split(script) // whoever runs it will hear of an error
	return slices.ContainsFunc(statements, func(s sqltext.Statement) bool {
		f, _ := rowsOf(s, nil, false) // likewise
		return f.returning
	})
}
