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
	statements, err := sqltext.SplitWith(sql, sqltext.Options{Backslashes: c.Settings.Get("standard_conforming_strings") == "off"})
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

var setsSessionState = regexp.MustCompile(`\bload\s+'|\bset\s+(local\s+|session\s+)?("?\w+"?\.|seed\b)`)

// outlastsReset reports whether a statement may leave what no reset undoes: the name of a setting such as app.user_id,
// the seed of random(), a loaded library, or a connection of dblink's. The next caller must not get its connection.
func outlastsReset(statement sqltext.Statement) bool {
	text := strings.ToLower(statement.Text)
	return slices.ContainsFunc([]string{"set_config", "setseed", "dblink_connect"}, func(name string) bool { return strings.Contains(text, name) }) ||
		slices.Contains([]string{"SET", "LOAD", "DO"}, statement.Keyword()) && setsSessionState.MatchString(text)
}
