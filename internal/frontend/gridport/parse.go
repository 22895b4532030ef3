package gridport

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/service/onedb"
)

// allRows is a count of rows that sets no limit.
const allRows = math.MaxInt64

// split cuts what a client sent into statements.
func split(text string) ([]sqltext.Statement, error) {
	statements, err := sqltext.Split(text)
	if err != nil {
		_, own := planner.Parse(text) // which has PostgreSQL's words for it
		return nil, cmp.Or(own, error(grid.Faultf(pgerrcode.SyntaxError, "%v", err)))
	}
	return statements, nil
}

// parse tells the statements that the session itself carries out from the queries and the writes. A session that may write does so with DO and CALL too.
func parse(text string, mayWrite bool) (command, error) {
	keyword := sqltext.Statement{Text: text}.Keyword()
	s, err := planner.Parse(text)
	if err != nil {
		if onedb.IsBulkInsert(text, err) {
			return write{sql: text, name: keyword, takesParams: true}, nil
		}
		return nil, err
	}
	switch n := s.Node.Node.(type) {
	case *ast.Node_SelectStmt:
		if s.Writes {
			return newWrite(s, "a query that writes or locks rows"), nil
		}
		return newQuery(s, "")
	case *ast.Node_ExplainStmt, *ast.Node_VariableShowStmt:
		return newQuery(s, keyword)
	case *ast.Node_DoStmt, *ast.Node_CallStmt:
		if !mayWrite {
			return newQuery(s, keyword)
		}
	case *ast.Node_ConstraintsSetStmt:
		if !mayWrite {
			return noEffect("SET CONSTRAINTS"), nil
		}
	case *ast.Node_VariableSetStmt:
		if n.VariableSetStmt.Kind == ast.VariableSetKind_VAR_SET_MULTI && n.VariableSetStmt.Name == "TRANSACTION" {
			return withModes(transactionModes{tag: keyword}, n.VariableSetStmt.Args), nil
		}
		return set{sql: text, tag: keyword, isLocal: n.VariableSetStmt.IsLocal}, nil
	case *ast.Node_TransactionStmt:
		return parseTransaction(n.TransactionStmt)
	case *ast.Node_DeclareCursorStmt:
		return parseDeclare(s, n.DeclareCursorStmt)
	case *ast.Node_FetchStmt:
		return parseFetch(n.FetchStmt)
	case *ast.Node_ClosePortalStmt:
		return closeCursor(n.ClosePortalStmt.Portalname), nil
	case *ast.Node_DeallocateStmt:
		return deallocate(n.DeallocateStmt.Name), nil
	case *ast.Node_DiscardStmt:
		if n.DiscardStmt.Target == ast.DiscardMode_DISCARD_ALL {
			return discardAll{}, nil
		}
		return noEffect(strings.Replace(n.DiscardStmt.Target.String(), "_", " ", 1)), nil
	case *ast.Node_UnlistenStmt:
		return noEffect(keyword), nil
	case *ast.Node_CopyStmt:
		return parseCopy(s, n.CopyStmt)
	case *ast.Node_PrepareStmt, *ast.Node_ExecuteStmt:
		return nil, unsupported(keyword, "Use your driver's prepared statements.")
	case *ast.Node_ListenStmt, *ast.Node_NotifyStmt:
		return nil, errNotifications()
	}
	return newWrite(s, keyword), nil
}

var advisoryLock = regexp.MustCompile(`^pg_(try_)?advisory_(xact_)?lock(_shared)?$`)

// newQuery refuses the calls that would report success and do nothing, since a query is rolled back on a connection that it has only borrowed.
func newQuery(s *planner.Statement, tag string) (query, error) {
	switch {
	case s.Names.Calls("pg_notify"):
		return query{}, errNotifications()
	case slices.ContainsFunc(s.Names.Functions, func(f planner.Name) bool { return advisoryLock.MatchString(f.Name) }):
		return query{}, unsupported("advisory locks in a query",
			"Take one in a cell's database. With narugn.writes on, DO 'BEGIN PERFORM pg_advisory_xact_lock(7); END' holds one until the transaction ends.")
	}
	return query{
		sql: s.Text, tag: tag, changesSettings: s.Names.Calls("set_config"),
		showsEncoding: strings.EqualFold(s.Node.GetVariableShowStmt().GetName(), encodingSetting),
	}, nil
}

func newWrite(s *planner.Statement, name string) write {
	isCall := s.Node.GetCallStmt() != nil
	return write{sql: s.Text, name: name, yields: s.Yields || isCall, takesParams: s.Writes || isCall, mayFilter: s.Names.Special}
}

// innerQuery returns the query inside DECLARE or COPY.
func innerQuery(s *planner.Statement) (query, error) {
	text, offset := s.Inner()
	if s.Writes {
		return query{}, errWrite("a write or a row lock inside "+sqltext.Statement{Text: s.Text}.Keyword(), "Run it as a statement of its own, with narugn.writes on.")
	}
	q, err := newQuery(s, "")
	q.sql, q.skipped = text, utf8.RuneCountInString(s.Text[:offset])
	return q, err
}

func parseTransaction(n *ast.TransactionStmt) (command, error) {
	switch n.Kind {
	case ast.TransactionStmtKind_TRANS_STMT_BEGIN:
		return withModes(transactionModes{tag: "BEGIN", begins: true}, n.Options), nil
	case ast.TransactionStmtKind_TRANS_STMT_START:
		return withModes(transactionModes{tag: "START TRANSACTION", begins: true}, n.Options), nil
	case ast.TransactionStmtKind_TRANS_STMT_COMMIT:
		return endTransaction{commit: true, chain: n.Chain}, nil
	case ast.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		return endTransaction{chain: n.Chain}, nil
	case ast.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		return setSavepoint(n.SavepointName), nil
	case ast.TransactionStmtKind_TRANS_STMT_RELEASE:
		return releaseSavepoint(n.SavepointName), nil
	case ast.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return rollBackTo(n.SavepointName), nil
	}
	return nil, unsupported("prepared transactions", "COMMIT already ends a change on all its cells or on none.")
}

func withModes(modes transactionModes, options []*ast.Node) transactionModes {
	for _, item := range options {
		switch value := item.GetDefElem().GetArg().GetAConst(); item.GetDefElem().GetDefname() {
		case "transaction_isolation":
			modes.wantsSnapshot = isSnapshotLevel(value.GetSval().GetSval())
		case "transaction_read_only":
			modes.readOnly = new(value.GetIval().GetIval() != 0)
		}
	}
	return modes
}

// The bits of a cursor's options.
const (
	binaryCursor = 0x01
	scrollCursor = 0x02
	heldCursor   = 0x20
)

func parseDeclare(s *planner.Statement, n *ast.DeclareCursorStmt) (command, error) {
	if n.Options&scrollCursor != 0 {
		return nil, errBackwards()
	}
	q, err := innerQuery(s)
	return declare{name: n.Portalname, query: q, hold: n.Options&heldCursor != 0, binary: n.Options&binaryCursor != 0}, err
}

func parseFetch(n *ast.FetchStmt) (command, error) {
	switch {
	case n.Ismove:
		return nil, unsupported("MOVE", "Use FETCH, or OFFSET in the query.")
	case n.Direction != ast.FetchDirection_FETCH_FORWARD || n.HowMany < 1:
		return nil, errBackwards()
	}
	return fetch{name: n.Portalname, count: n.HowMany}, nil
}

func parseCopy(s *planner.Statement, n *ast.CopyStmt) (_ command, err error) {
	switch {
	case n.IsFrom:
		return nil, errWrite("COPY FROM", "Copy into a cell's own database, or use INSERT with narugn.writes on.")
	case n.Filename != "" || n.IsProgram:
		return nil, unsupported("COPY to a file or a program", `Use COPY ... TO STDOUT, or psql's \copy.`)
	}
	out := copyOut{optionsSQL: s.AfterStdout(), options: map[string][]string{}}
	for _, item := range n.Options {
		option := item.GetDefElem()
		out.options[option.Defname] = planner.OptionValues(option)
	}
	if n.Query != nil {
		out.query, err = innerQuery(s)
		return out, err
	}
	out.table = &copiedTable{name: planner.Name{Schema: n.Relation.Schemaname, Name: n.Relation.Relname}}
	for _, name := range n.Attlist {
		out.table.columns = append(out.table.columns, planner.Quote(name.GetString_().GetSval()))
	}
	return out, nil
}
