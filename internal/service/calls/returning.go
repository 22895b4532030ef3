package calls

import (
	"slices"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// form is what a statement does with rows, as far as its words tell.
type form struct {
	// main is where the statement proper begins, after any WITH list.
	main int
	// yields says that it returns rows and fits inside a WITH.
	yields bool
	// returning says that those come from a RETURNING clause, its own or one in its WITH list.
	returning bool
	// writes says that it writes or locks rows, or makes a table of them.
	writes bool
}

var (
	writingVerbs  = []string{"INSERT", "UPDATE", "DELETE", "MERGE"}
	lockStrengths = []string{"UPDATE", "NO", "SHARE", "KEY"}
	readingVerbs  = []string{"SELECT", "VALUES", "TABLE"}
)

func formOf(sql string) (f form) {
	var previous sqltext.Token
	var found, writes, reads, nestedWrite, nestedReturning, into, locks bool
	scanner, depth := sqltext.NewScanner(sql), 0
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		locks = locks || previous.Is("FOR") && slices.ContainsFunc(lockStrengths, token.Is)
		switch {
		case token.Kind == sqltext.Comment:
			continue
		case token.Is("("):
			if depth++; !found && (previous.Text == "" || depth == 1 && previous.Is(")")) {
				found, reads, f.main = true, true, token.Offset
			}
		case token.Is(")"):
			depth--
		case previous.Is(".") || previous.Is("AS") && depth == 0: // a name, whatever its spelling
		case depth > 0:
			nestedWrite = nestedWrite || previous.Is("(") && slices.ContainsFunc(writingVerbs, token.Is)
			nestedReturning = nestedReturning || nestedWrite && token.Is("RETURNING")
		case found:
			f.returning, into = f.returning || writes && token.Is("RETURNING"), into || token.Is("INTO")
		case previous.Is("WITH") || previous.Is("RECURSIVE") || previous.Is(","): // the name of a WITH query
		default:
			writes, reads = slices.ContainsFunc(writingVerbs, token.Is), slices.ContainsFunc(readingVerbs, token.Is)
			if found = writes || reads; found {
				f.main = token.Offset
			} else if previous.Text == "" && !token.Is("WITH") {
				return form{}
			}
		}
		previous = token
	}
	f.writes, f.yields = writes || nestedWrite || into || locks, f.returning || reads && !into
	f.returning = f.returning || f.yields && nestedReturning
	return f
}

// wrapWrite is [wrap] for a statement whose WITH list may write, and so must stay at the top.
func wrapWrite(sql string, f form, asJSON, exact bool) string {
	statement := sqltext.Statement{Text: sql}
	if !asJSON && !exact || statement.Keyword() != "WITH" {
		return wrap(sql, asJSON, exact)
	}
	return sql[:f.main] + "\n," + wrap(sql[f.main:], asJSON, exact)[len("WITH"):]
}

// ReturnsWritten reports whether some statement of a script returns the rows that it writes.
func ReturnsWritten(script string) bool {
	statements, _ := sqltext.Split(script) // whoever runs it will hear of an error
	return slices.ContainsFunc(statements, func(s sqltext.Statement) bool { return formOf(s.Text).returning })
}

// Yields reports whether a query or a write returns rows.
func Yields(sql string) bool { return formOf(sql).yields }

// Writes reports whether a statement that begins as a query does also writes or locks rows.
func Writes(sql string) bool { return formOf(sql).writes }
