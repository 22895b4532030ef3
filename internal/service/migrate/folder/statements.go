package folder

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/planner"
)

// Mode is how a statement is run.
type Mode uint8

// The modes.
const (
	// Shared is in one transaction with the rest of its step, unless PostgreSQL wants a commit in between.
	Shared Mode = iota
	// Block is between the file's own BEGIN and COMMIT.
	Block
	// Undone is in a block that the file rolls back, or that is read-only.
	Undone
	// Alone is outside any transaction.
	Alone
)

// Statement is one statement of a script. The file's BEGIN, COMMIT and ROLLBACK are none: they divide the others into steps.
type Statement struct {
	sqltext.Statement // its Line is the file's
	// Step is the same for the statements that commit together.
	Step int
	Mode Mode
	// Begin opens its step's transaction.
	Begin string
	// Data are the lines that follow a COPY FROM STDIN.
	Data string
}

// Copies reports whether the statement is a COPY that needs a client.
func (s Statement) Copies() bool { return s.Keyword() == "COPY" && s.Has("STDIN", "STDOUT") }

// parsed returns the statement's tree if it has a keyword, which spares the parser most statements. An error is PostgreSQL's to report.
func (s Statement) parsed(keyword string) (*planner.Statement, bool) {
	if !s.Has(keyword) {
		return nil, false
	}
	parsed, err := planner.Parse(s.Text)
	return parsed, err == nil
}

// Concurrent is [planner.Statement.Concurrent].
func (s Statement) Concurrent() bool {
	parsed, ok := s.parsed("CONCURRENTLY")
	return ok && parsed.Concurrent()
}

// CreatedIndex is [planner.Statement.CreatedIndex].
func (s Statement) CreatedIndex() (index, table string) {
	if parsed, ok := s.parsed("INDEX"); ok {
		return parsed.CreatedIndex()
	}
	return "", ""
}

// SetsSession reports whether the statement leaves something in the session that later ones may rely on, and can be repeated.
func (s Statement) SetsSession() bool {
	switch head := s.Head(4); {
	case s.Mode == Undone:
		return false
	case head[0].Is("SET"):
		return !head[1].Is("TRANSACTION") && !head[1].Is("CONSTRAINTS") && !head[1].Is("LOCAL")
	case head[0].Is("SELECT"):
		return head[1].Is("set_config") || head[1].Is("pg_catalog") && head[3].Is("set_config")
	default:
		return slices.ContainsFunc([]string{"RESET", "PREPARE", "DEALLOCATE", "LOAD"}, head[0].Is)
	}
}

// CreatedTemporary returns the name of the temporary relation or type that the statement creates, if any: in its quotes, or else in lower case.
func (s Statement) CreatedTemporary() string {
	head := s.Head(12)
	at := slices.IndexFunc(head[:6], func(t sqltext.Token) bool {
		return slices.ContainsFunc([]string{"TABLE", "VIEW", "SEQUENCE", "TYPE", "DOMAIN"}, t.Is)
	})
	if !head[0].Is("CREATE") || at < 0 {
		return ""
	}
	temporary, name := slices.ContainsFunc(head[:at], func(t sqltext.Token) bool { return t.Is("TEMP") || t.Is("TEMPORARY") }), head[at+1:]
	if name[0].Is("IF") && name[1].Is("NOT") {
		name = name[3:]
	}
	if name[0].Is("pg_temp") && name[1].Is(".") {
		temporary, name = true, name[2:]
	}
	switch {
	case !temporary:
		return ""
	case name[0].Kind == sqltext.Word:
		return strings.ToLower(name[0].Text)
	}
	return name[0].Text
}

// Statements splits the script, and works out which of its statements commit together.
func (s Script) Statements() ([]Statement, error) {
	var g grouper
	for _, section := range s.Sections {
		statements, err := section.split()
		if placed, ok := errors.AsType[*sqltext.Error](err); ok {
			return nil, refuse(s.File, placed.Line, "%s", placed.Message).WithHint("A migration is SQL as psql reads it, without psql's own commands.")
		}
		for _, statement := range statements {
			if statement.ControlsTransaction() && statement.Has("PREPARE", "PREPARED") {
				return nil, refuse(s.File, statement.Line, "a migration cannot use prepared transactions").WithHint("Use COMMIT.")
			}
			g.take(statement, section.NoTransaction)
		}
		// Files step out of a tool's transaction with COMMIT, and back in with a BEGIN that the tool ends.
		if g.begin != "" && !g.steppedOut && len(g.done) > g.blockStart {
			return nil, refuse(s.File, g.beginLine, "this transaction is never committed").WithHint("End it with COMMIT.")
		}
		g.endStep()
	}
	return g.done, nil
}

// grouper deals statements out to steps.
type grouper struct {
	done []Statement
	step int
	// begin is the statement that opened the file's own transaction, while that lasts.
	begin                 string
	beginLine, blockStart int
	steppedOut            bool
}

func (g *grouper) take(s Statement, noTransaction bool) {
	switch keyword := s.Keyword(); {
	case keyword == "BEGIN", keyword == "START":
		if g.begin == "" {
			g.beginBlock(s.Text, s.Line)
		}
	case keyword == "COMMIT", keyword == "END", keyword == "ABORT", keyword == "ROLLBACK" && !s.Has("TO"):
		begin := g.begin
		if begin != "" && (keyword == "ABORT" || keyword == "ROLLBACK" || (sqltext.Statement{Text: begin}).Has("ONLY")) {
			for i := g.blockStart; i < len(g.done); i++ {
				g.done[i].Mode = Undone
			}
		}
		g.steppedOut = g.steppedOut || begin == ""
		if g.endStep(); begin != "" && s.Has("CHAIN") && !s.Has("NO") {
			g.beginBlock(begin, s.Line)
		}
	case g.begin != "":
		g.add(s, Block, g.begin)
	case s.Concurrent(), keyword == "VACUUM":
		g.endStep()
		g.add(s, Alone, "")
		g.endStep()
	default:
		if g.add(s, Shared, "BEGIN"); noTransaction {
			g.endStep()
		}
	}
}

func (g *grouper) add(s Statement, mode Mode, begin string) {
	s.Step, s.Mode, s.Begin = g.step, mode, begin
	g.done = append(g.done, s)
}

func (g *grouper) beginBlock(begin string, line int) {
	g.endStep()
	g.begin, g.beginLine, g.blockStart = begin, line, len(g.done)
}

func (g *grouper) endStep() { g.step, g.begin = g.step+1, "" }

var endOfData = regexp.MustCompile(`(?m)^\\\.\r?$`)

// split returns the section's statements, each COPY FROM STDIN with its data. Its errors have the file's lines.
func (s Section) split() (statements []Statement, err error) {
	for text, line := s.Text, s.Line; text != ""; {
		sql, data, rest := cutData(text)
		found, err := sqltext.Split(sql)
		if placed, ok := errors.AsType[*sqltext.Error](err); ok {
			placed.Line += line - 1
			return nil, placed
		}
		for _, statement := range found {
			statement.Line += line - 1
			statements = append(statements, Statement{Statement: statement})
		}
		if data != "" && len(found) > 0 {
			statements[len(statements)-1].Data = data
		}
		text, line = rest, line+strings.Count(text[:len(text)-len(rest)], "\n")
	}
	return statements, nil
}

// cutData divides a text around the data of its first COPY FROM STDIN, which are not SQL.
func cutData(text string) (sql, data, rest string) {
	var first, last sqltext.Token
	var fromClient bool
	scanner := sqltext.NewScanner(text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		switch {
		case token.Kind == sqltext.Comment, token.Kind == sqltext.Command:
			continue
		case token.Is(";") && fromClient:
			_, data, _ = strings.Cut(text[token.Offset:], "\n")
			if end := endOfData.FindStringIndex(data); end != nil {
				data, rest = data[:end[0]], data[end[1]:]
			}
			return text[:token.Offset], data, rest
		case token.Is(";"):
			first = sqltext.Token{}
		case first.Kind == 0:
			first = token
		}
		fromClient, last = fromClient || first.Is("COPY") && last.Is("FROM") && token.Is("STDIN"), token
	}
	return text, "", ""
}
