package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// droppable holds the kinds of object that DROP finds by the search path, and whether they are relations.
var droppable = map[string]bool{
	"TABLE": true, "VIEW": true, "MATERIALIZED VIEW": true, "FOREIGN TABLE": true, "SEQUENCE": true, "INDEX": true,
	"TYPE": false, "DOMAIN": false, "COLLATION": false, "STATISTICS": false,
	"FUNCTION": false, "PROCEDURE": false, "ROUTINE": false, "AGGREGATE": false,
	"TEXT SEARCH CONFIGURATION": false, "TEXT SEARCH DICTIONARY": false,
}

// confineDrop makes the bare names of a DROP mean what they would in a CREATE. Other statements are returned as they are.
// Scripts begin with "DROP TABLE IF EXISTS t", and in an empty narugn_logic that would find the user's public.t.
func confineDrop(text string) string {
	if (sqltext.Statement{Text: text}).Keyword() != "DROP" {
		return text
	}
	tokens := slices.DeleteFunc(tokensOf(text), func(t sqltext.Token) bool { return t.Kind == sqltext.Comment })
	names, relation := dropList(tokens[1:])
	var parts []string
	from, depth, atName := 0, 0, true
	for i, t := range names {
		if qualified := i+1 < len(names) && names[i+1].Is("."); atName && !qualified && (t.Kind == sqltext.Word || t.Kind == sqltext.QuotedName) {
			parts, from = append(parts, literal(text[from:t.Offset]+" "), schemaFor(t.Text, relation), "'.'"), t.Offset
		}
		if t.Is("(") {
			depth++
		} else if t.Is(")") {
			depth--
		}
		atName = depth == 0 && t.Is(",")
	}
	if parts == nil {
		return text
	}
	return "DO " + literal("BEGIN EXECUTE "+strings.Join(append(parts, literal(text[from:])), " || ")+"; END")
}

// dropList takes the tokens after DROP, and returns those from the first name on. It returns none for a kind that is not in droppable.
func dropList(tokens []sqltext.Token) (names []sqltext.Token, relation bool) {
	var words []string
	for i, t := range tokens[:min(3, len(tokens))] {
		words = append(words, strings.ToUpper(t.Text))
		relation, found := droppable[strings.Join(words, " ")]
		if !found {
			continue
		}
		names = tokens[i+1:]
		if len(names) > 1 && names[0].Is("CONCURRENTLY") {
			return nil, false // PostgreSQL refuses it, in its own words
		}
		if len(names) > 1 && names[0].Is("IF") && names[1].Is("EXISTS") {
			names = names[2:]
		}
		return names, relation
	}
	return nil, false
}

// schemaFor returns an expression for the schema in which the script would have created a name.
func schemaFor(name string, relation bool) string {
	schema := fmt.Sprintf("pg_catalog.quote_ident(coalesce(pg_catalog.current_schema(), %s))", literal(logicSchema))
	if !relation {
		return schema
	}
	return fmt.Sprintf("(CASE WHEN pg_catalog.to_regclass(%s) IS NULL THEN %s ELSE 'pg_temp' END)", literal("pg_temp."+name), schema)
}

// tokensOf scans a text that [sqltext.Split] has accepted.
func tokensOf(text string) (tokens []sqltext.Token) {
	scanner := sqltext.NewScanner(text)
	for t, ok := scanner.Next(); ok; t, ok = scanner.Next() {
		tokens = append(tokens, t)
	}
	return tokens
}
