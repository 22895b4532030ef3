package calls

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
)

// split refuses an empty text, and transaction control, since each cell's transaction is Narugn's to end.
func split(c caller.Caller, sql string, params [][]byte) ([]sqltext.Statement, error) {
	if len(params) > MaxParams {
		return nil, grid.Faultf(grid.CodeLimit, "a statement has at most %d parameters", MaxParams).WithHint("Pass an array as one parameter.")
	}
	statements, err := sqltext.SplitWith(sql, dialect(c.Settings))
	if err != nil {
		return nil, grid.Faultf(grid.CodeSyntax, "syntax error: %v", err)
	}
	if len(statements) == 0 {
		return nil, grid.Faultf(grid.CodeSyntax, "the SQL is empty").WithHint("Pass a statement to run on the cells.")
	}
	for _, statement := range statements {
		if statement.ControlsTransaction() {
			return nil, grid.Faultf(pgerrcode.InvalidTransactionTermination, "transaction control (%s, on line %d) cannot run on the cells", statement.Keyword(), statement.Line).
				WithHint("Leave it out: each cell runs the SQL in one transaction of its own.")
		}
		if statement.Keyword() == "COPY" && statement.Has("STDIN", "STDOUT") {
			return nil, grid.Faultf(grid.CodeUnsupported, "COPY to or from the client (on line %d) cannot run on the cells", statement.Line).
				WithHint("To export, use SELECT, or COPY through the grid port. To load, use INSERT with parameters.")
		}
	}
	return statements, nil
}

// residue is what statements may leave on a cell that no reset undoes. Zero is nothing.
type residue uint8

const (
	// inSession is the name of a setting such as app.user_id, the seed of random(), a loaded library, or a connection of dblink's.
	// The next caller must not get the connection.
	inSession residue = iota + 1
	// inEverySession is what a new definition outdates: the settings that a session started with, the types of
	// PL/pgSQL's variables, and what a connection knows of the settings that functions set.
	inEverySession
)

var (
	// gap is what can stand between two words. It is matched in text, since the statement may be inside a DO block.
	gap              = `(\s|--.*|/\*(?s:.*?)\*/)`
	setsSessionState = regexp.MustCompile(`\bload` + gap + `*'|\b(re)?set` + gap + `+((local|session)` + gap + `+)?("?[\pL\w$]+"?` + gap + `*\.|seed\b)`)
	redefines        = regexp.MustCompile(`\b(alter|drop)\s`)
)

func residueOf(statements []sqltext.Statement) (most residue) {
	for _, statement := range statements {
		keyword, text := statement.Keyword(), strings.ToLower(statement.Text)
		sets := slices.ContainsFunc([]string{"set_config", "setseed", "dblink_connect"}, func(name string) bool { return strings.Contains(text, name) }) ||
			slices.Contains([]string{"SET", "RESET", "LOAD", "DO", "CREATE"}, keyword) && setsSessionState.MatchString(text)
		switch {
		case keyword == "ALTER", keyword == "DROP", keyword == "CREATE" && sets, keyword == "DO" && redefines.MatchString(text):
			return inEverySession
		case sets:
			most = inSession
		}
	}
	return most
}
