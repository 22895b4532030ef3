package planner

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
	"github.com/sqlc-dev/oliphant/parser"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
)

// Statement is one statement that has been parsed. It is never changed.
type Statement struct {
	Text string
	Node *ast.Node
	// Names are those to look up before planning it.
	Names Names
	// Params is the highest number of a parameter.
	Params int
	// Writes says that it writes or locks rows, or makes a table of them.
	Writes bool
	// Yields says that it returns rows, and fits inside a WITH.
	Yields bool
	// Returning says that those come from a RETURNING clause, its own or one in its WITH list.
	Returning bool
}

// Parse reads one statement with PostgreSQL's grammar. Its errors are PostgreSQL's, or say which limit the text has passed.
func Parse(text string) (s *Statement, err error) {
	defer rescue(&err)
	if err := measure(text); err != nil {
		return nil, err
	}
	tree, err := oliphant.Parse(text)
	if syntax, ok := errors.AsType[*parser.Error](err); ok {
		fault := grid.Faultf(grid.CodeSyntax, "%.1000s", syntax.Message)
		fault.Position = int32(syntax.Cursorpos)
		return nil, fault
	} else if err != nil {
		return nil, grid.Faultf("22021", `invalid byte sequence for encoding "UTF8"`)
	}
	if len(tree.Stmts) != 1 {
		return nil, grid.Faultf(grid.CodeSyntax, "a query is one statement, and this text has %d", len(tree.Stmts)).WithHint("Make a call for each.")
	}
	s = &Statement{Text: text, Node: tree.Stmts[0].Stmt}
	s.survey(s.Node, nil, 0)
	if s.Params > math.MaxUint16 {
		return nil, grid.Faultf("42P02", "there is no parameter $%d", s.Params)
	}
	if q := s.Node.GetSelectStmt(); q != nil {
		for q.Larg != nil {
			q = q.Larg
		}
		s.Yields = q.IntoClause == nil
	} else if write, ok := unwrap(s.Node).(interface{ GetReturningClause() *ast.ReturningClause }); ok {
		s.Yields = write.GetReturningClause() != nil
	}
	s.Returning = s.Returning && s.Yields
	return s, nil
}

// survey notes what a part of the statement names and does. ctes are the WITH queries that are in sight there.
func (s *Statement) survey(part any, ctes []string, depth int) {
	if n, ok := part.(*node); ok {
		if part = unwrap(n); part == nil {
			return
		}
	}
	if depth > MaxDepth {
		panic(failure{errTooDeep()})
	}
	if owner, ok := part.(interface{ GetWithClause() *ast.WithClause }); ok && owner.GetWithClause() != nil {
		with, outer := owner.GetWithClause(), len(ctes)
		ctes = slices.Clip(ctes)
		for _, cte := range with.Ctes {
			ctes = append(ctes, cte.GetCommonTableExpr().Ctename)
		}
		for i, cte := range with.Ctes {
			if with.Recursive {
				i = len(with.Ctes)
			}
			s.survey(cte, ctes[:outer+i], depth+1)
		}
	}
	switch part := part.(type) {
	case *ast.WithClause:
		return
	case *ast.LockingClause, *ast.IntoClause:
		s.Writes = true
		return
	case *ast.InsertStmt, *ast.UpdateStmt, *ast.DeleteStmt, *ast.MergeStmt:
		s.Writes = true
	case *ast.ReturningClause:
		s.Returning = true
	case *ast.ParamRef:
		s.Params = max(s.Params, int(part.Number))
	case *ast.SelectStmt:
		s.Names.nested = s.Names.nested || part.ValuesLists == nil
	case *ast.RangeVar:
		if part.Schemaname == "" && slices.Contains(ctes, part.Relname) {
			return
		}
	}
	s.Names.note(part)
	eachPart(part, func(child any) { s.survey(child, ctes, depth+1) })
}

// Inner returns the statement inside an EXPLAIN, a DECLARE or a COPY (…), and its offset in the text.
func (s *Statement) Inner() (text string, offset int) {
	tokens := words(s.Text)
	first, end := 1, len(s.Text)
	switch explain := s.Node.GetExplainStmt(); {
	case explain != nil && len(explain.Options) > 0 && tokens[1].Is("("):
		first = closing(tokens, 1) + 1
	case explain != nil:
		first += len(explain.Options)
	case s.Node.GetCopyStmt() != nil:
		first, end = 2, tokens[closing(tokens, 1)].Offset
	default:
		first = slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("FOR") }) + 1
	}
	return s.Text[tokens[first].Offset:end], tokens[first].Offset
}

// Main returns the offset of the statement proper, after the WITH list that it begins with.
func (s *Statement) Main() int {
	tokens := words(s.Text)
	owner, ok := unwrap(s.Node).(interface{ GetWithClause() *ast.WithClause })
	if !ok || !tokens[0].Is("WITH") {
		return tokens[0].Offset
	}
	ctes := owner.GetWithClause().Ctes
	at := tokenAt(tokens, ctes[len(ctes)-1].GetCommonTableExpr().Location)
	for !tokens[at].Is("AS") {
		at++
	}
	for !tokens[at].Is("(") {
		at++
	}
	begins := []string{"(", "SELECT", "VALUES", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE"}
	for at = closing(tokens, at); !slices.ContainsFunc(begins, tokens[at].Is); {
		at++
	}
	return tokens[at].Offset
}

// words returns a text's tokens, less its comments.
func words(text string) (tokens []sqltext.Token) {
	scanner := sqltext.NewScanner(text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if token.Kind != sqltext.Comment {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func tokenAt(tokens []sqltext.Token, location int32) int {
	at, _ := slices.BinarySearchFunc(tokens, int(location), func(t sqltext.Token, offset int) int { return t.Offset - offset })
	return at
}

// closing returns the partner of an opening parenthesis.
func closing(tokens []sqltext.Token, at int) int {
	for depth := 0; ; at++ {
		if tokens[at].Is("(") {
			depth++
		} else if tokens[at].Is(")") {
			if depth--; depth == 0 {
				return at
			}
		}
	}
}

// Strings returns the statement's string constants.
func (s *Statement) Strings() (found []string) {
	var visit func(any)
	visit = func(part any) {
		if n, ok := part.(*node); ok {
			part = unwrap(n)
		}
		if constant, ok := part.(*ast.A_Const); ok && constant.GetSval() != nil {
			found = append(found, constant.GetSval().Sval)
		} else if part != nil {
			eachPart(part, visit)
		}
	}
	visit(s.Node)
	return found
}

// OptionValues returns the words, strings and numbers that follow an option's name, as in FORCE_QUOTE (a, b).
func OptionValues(option *ast.DefElem) (values []string) {
	items := []*node{option.Arg}
	if list := option.Arg.GetList(); list != nil {
		items = list.Items
	}
	for _, item := range items {
		switch value := unwrap(item).(type) {
		case *ast.String:
			values = append(values, value.Sval)
		case *ast.A_Star:
			values = append(values, "*")
		case *ast.Integer:
			values = append(values, itoa(int(value.Ival)))
		case *ast.Float:
			values = append(values, value.Fval)
		case *ast.Boolean:
			values = append(values, map[bool]string{true: "true", false: "false"}[value.Boolval])
		}
	}
	return values
}

// AfterStdout returns the options of a COPY … TO STDOUT as they were written.
func (s *Statement) AfterStdout() string {
	tokens, at := words(s.Text), 1
	if s.Node.GetCopyStmt().GetQuery() != nil {
		at = closing(tokens, 1)
	}
	for !tokens[at].Is("TO") {
		at++
	}
	return s.Text[tokens[at+1].Offset+len(tokens[at+1].Text):]
}

// Quote writes a name for SQL.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
