// Package setval tells which statements may call setval. No rollback undoes that, so work that is only tried leaves them out.
//
// It goes by names, whatever the schema and the arguments. It does not see a call in a trigger, a view or a default, or by a name that is computed.
package setval

import (
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// RoutinesSQL selects the name and the body of each function and procedure of a database's own, for [Finder.Define].
const RoutinesSQL = `SELECT proname::text, CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_catalog.pg_get_function_sqlbody(oid) END
	FROM pg_catalog.pg_proc WHERE oid >= '16384' AND probin IS NULL AND pronamespace IS DISTINCT FROM pg_catalog.to_regnamespace('narugn')::pg_catalog.oid`

const setval = "setval"

// Finder follows a script's statements, in order. Its zero value knows no routine.
type Finder struct {
	reaching map[string]bool     // the routines that lead to setval
	callers  map[string][]string // of each name
}

// A body may be in any language, and may run its strings, so all its text counts. A name is known by its last word.
var (
	word  = regexp.MustCompile(`[\pL\pN_]+`)
	call  = regexp.MustCompile(`([\pL\pN_]+)(?:[^\pL\pN_"(]*")?(?:\s|--.*|/\*(?s:.*?)\*/)*\(`)
	named = regexp.MustCompile(`(?i)\b` + setval + `\b`)
)

func keyOf(name string) string {
	if words := word.FindAllString(name, -1); words != nil {
		return strings.ToLower(words[len(words)-1])
	}
	return name
}

func callsIn(body string) (names []string) {
	if named.MatchString(body) {
		return []string{setval}
	}
	for _, match := range call.FindAllStringSubmatch(body, -1) {
		names = append(names, strings.ToLower(match[1]))
	}
	return names
}

// Define adds a routine.
func (f *Finder) Define(name, body string) {
	if f.callers == nil {
		f.reaching, f.callers = map[string]bool{}, map[string][]string{}
	}
	name = keyOf(name)
	for _, callee := range callsIn(body) {
		if f.callers[callee] = append(f.callers[callee], name); f.reaches(callee) {
			f.mark(name)
		}
	}
}

func (f *Finder) reaches(name string) bool { return name == setval || f.reaching[name] }

func (f *Finder) mark(name string) {
	if f.reaches(name) {
		return
	}
	f.reaching[name] = true
	for _, caller := range f.callers[name] {
		f.mark(caller)
	}
}

// Call is how a statement leads to setval.
type Call struct {
	// Through is the routine that it calls, unless that is setval itself.
	Through string
}

// String says why the statement is left out.
func (c Call) String() string {
	if c.Through == "" {
		return "no rollback undoes setval"
	}
	return "no rollback undoes setval, which " + c.Through + "() may call"
}

// Take reports whether running the next statement may call setval, and learns the routine that it defines, if any.
func (f *Finder) Take(sql string) (Call, bool) {
	var names []string
	switch head := (sqltext.Statement{Text: sql}).Head(8); {
	case head[0].Is("DO"):
		names = callsIn(sql)
	case onlyNames(head):
		f.learn(sql, head)
	default:
		names = calledBy(sql)
	}
	i := slices.IndexFunc(names, f.reaches)
	if i < 0 || names[i] == setval {
		return Call{}, i >= 0
	}
	return Call{Through: names[i]}, true
}

func isAny(t sqltext.Token, words ...string) bool { return slices.ContainsFunc(words, t.Is) }

func isRoutine(t sqltext.Token) bool { return isAny(t, "FUNCTION", "PROCEDURE", "ROUTINE") }

// kindOf returns the word after CREATE or ALTER that says what the object is.
func kindOf(head []sqltext.Token) sqltext.Token {
	for _, t := range head[1:] {
		if !isAny(t, "OR", "REPLACE", "TEMP", "TEMPORARY", "RECURSIVE", "CONSTRAINT", "EVENT") {
			return t
		}
	}
	return sqltext.Token{}
}

// onlyNames reports a statement that runs none of the routines that it names.
func onlyNames(head []sqltext.Token) bool {
	kind := kindOf(head)
	return isAny(head[0], "DROP", "COMMENT", "GRANT", "REVOKE") ||
		isAny(head[0], "CREATE", "ALTER") && (isRoutine(kind) || isAny(kind, "VIEW", "TRIGGER", "RULE", "POLICY"))
}

// learn takes a CREATE of a routine, or the RENAME of one.
func (f *Finder) learn(sql string, head []sqltext.Token) {
	if !isRoutine(kindOf(head)) {
		return
	}
	at := slices.IndexFunc(head, isRoutine) + 1
	if at+2 < len(head) && head[at+1].Is(".") {
		at += 2
	}
	switch {
	case at == len(head):
	case head[0].Is("CREATE"):
		f.Define(head[at].Text, sql[head[at].Offset+len(head[at].Text):])
	case sqltext.Statement{Text: sql}.Has("RENAME"):
		f.Define(sql, head[at].Text+"()") // the new name is its last word
	}
}

// calledBy returns the names that a bracket follows in a statement, outside its strings and comments.
func calledBy(sql string) (names []string) {
	var last sqltext.Token
	scanner := sqltext.NewScanner(sql)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if token.Is("(") && (last.Kind == sqltext.Word || last.Kind == sqltext.QuotedName) {
			names = append(names, keyOf(last.Text))
		}
		if token.Kind != sqltext.Comment {
			last = token
		}
	}
	return names
}
