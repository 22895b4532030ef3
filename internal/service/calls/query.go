package calls

import (
	"context"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/service/calls/callpb"
	"github.com/narugn/narugn/internal/store"
)

// Query is a read-only statement for the target's cells.
type Query struct {
	store.Statement // its result formats are for the statement's own columns
	Target          grid.Target
	// JSON returns each row as one JSON object, and so lets the cells' columns differ.
	JSON bool
	// Describe gives the shape, and runs nothing.
	Describe bool
}

// Query runs a statement on each cell in a transaction that is rolled back.
func (s *Service) Query(ctx context.Context, caller Caller, query Query, sink Sink) ([]grid.Report, error) {
	statement, err := readOnly(query.SQL)
	if err != nil {
		return nil, err
	}
	request := &callpb.Statements{
		Sql: []string{statement.Text}, ParamOids: query.ParamOIDs,
		ParamFormats: convert[int32](query.ParamFormats), ResultFormats: convert[int32](query.ResultFormats),
	}
	if request.Params, err = values(query.Params); err != nil {
		return nil, err
	}
	if query.Describe {
		request.Mode = callpb.Statements_DESCRIBE
	}
	if query.JSON {
		if slices.Contains([]string{"SHOW", "EXPLAIN", "DO", "CALL"}, statement.Keyword()) {
			return nil, grid.Faultf(grid.CodeUnsupported, "query_json cannot run %s", statement.Keyword()).WithHint("Use query, with a column list.")
		}
		request.Sql[0] = asJSON(statement.Text)
	}
	cells, err := s.admit(query.Target)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	if err := s.origin.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.origin.Leave()
	request.Session = s.session(caller)
	return s.crawl(ctx, &collector{caller: caller, sink: sink}, kindStatements, request, cells)
}

const (
	codeReadOnly = "25006"
	execHint     = "Use exec for writes and DDL."
)

// writes begin the statements that the cells would refuse as writes; refusing them here gives a plainer error.
var writes = []string{"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "COMMENT",
	"VACUUM", "ANALYZE", "ANALYSE", "REINDEX", "CLUSTER", "REFRESH", "CHECKPOINT"}

func readOnly(sql string) (sqltext.Statement, error) {
	statements, err := split(sql)
	switch {
	case err != nil:
		return sqltext.Statement{}, err
	case len(statements) > 1:
		return sqltext.Statement{}, grid.Faultf(grid.CodeSyntax, "a query is one statement, and this text has %d", len(statements)).
			WithHint("Make a call for each, or use exec for a script of writes.")
	case slices.Contains(writes, statements[0].Keyword()):
		return sqltext.Statement{}, grid.Faultf(codeReadOnly, "a query is read-only, and cannot run %s", statements[0].Keyword()).WithHint(execHint)
	}
	return statements[0], nil
}

// split refuses an empty text, and transaction control, since each cell's transaction is Narugn's to end.
func split(sql string) ([]sqltext.Statement, error) {
	statements, err := sqltext.Split(sql)
	if err != nil {
		return nil, grid.Faultf(grid.CodeSyntax, "syntax error: %v", err)
	}
	if len(statements) == 0 {
		return nil, grid.Faultf(grid.CodeSyntax, "the SQL is empty").WithHint("Pass a statement to run on the cells.")
	}
	for _, statement := range statements {
		if statement.ControlsTransaction() {
			return nil, grid.Faultf("2D000", "transaction control (%s, on line %d) cannot run on the cells", statement.Keyword(), statement.Line).
				WithHint("Leave it out: each cell runs the SQL in one transaction of its own.")
		}
		if copiesWithClient(statement) {
			return nil, grid.Faultf(grid.CodeUnsupported, "COPY to or from the client (on line %d) cannot run on the cells", statement.Line).
				WithHint("To export, use SELECT, or COPY through the grid port. To load, use INSERT with parameters.")
		}
	}
	return statements, nil
}

func copiesWithClient(statement sqltext.Statement) bool {
	if statement.Keyword() != "COPY" {
		return false
	}
	scanner := sqltext.NewScanner(statement.Text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		if token.Is("STDIN") || token.Is("STDOUT") {
			return true
		}
	}
	return false
}

func values(params [][]byte) ([]*callpb.Value, error) {
	if len(params) > MaxParams {
		return nil, grid.Faultf(grid.CodeLimit, "a statement has at most %d parameters", MaxParams).WithHint("Pass an array as one parameter.")
	}
	list := make([]*callpb.Value, len(params))
	for i, param := range params {
		list[i] = &callpb.Value{Null: param == nil, Data: param}
	}
	return list, nil
}

func convert[To, From int16 | int32](formats []From) []To {
	var converted []To
	for _, format := range formats {
		converted = append(converted, To(format))
	}
	return converted
}

func statementsOf(request *callpb.Statements) []store.Statement {
	params := make([][]byte, len(request.GetParams()))
	for i, value := range request.GetParams() {
		if params[i] = value.GetData(); params[i] == nil && !value.GetNull() {
			params[i] = []byte{}
		}
	}
	statements := make([]store.Statement, len(request.GetSql()))
	for i, sql := range request.GetSql() {
		statements[i] = store.Statement{
			SQL: sql, Params: params, ParamOIDs: request.GetParamOids(),
			ParamFormats: convert[int16](request.GetParamFormats()), ResultFormats: convert[int16](request.GetResultFormats()),
		}
	}
	return statements
}

func (s *Service) serveStatements(ctx context.Context, task *grid.Task, request *callpb.Statements) error {
	statements := statementsOf(request)
	if len(statements) == 0 {
		return grid.Faultf(grid.CodeProtocol, "the request has no statement")
	}
	w, err := s.acquire(ctx, task, request.GetSession(), statements[0].SQL)
	if err != nil {
		return err
	}
	rows := newEmitter(ctx, task)
	if mode := request.GetMode(); mode == callpb.Statements_HOLD || mode == callpb.Statements_COMMIT {
		return s.serveWrite(ctx, w, rows, request, statements)
	}
	defer w.release()
	rows.sendShape = true
	if request.GetMode() == callpb.Statements_DESCRIBE {
		var shape *store.Shape
		if shape, err = w.Describe(ctx, w.settings, statements[0]); err == nil {
			err = rows.Shape(shape)
		}
	} else {
		_, err = w.Run(ctx, store.Work{Mode: store.ReadOnly, Settings: w.settings, Statements: statements[:1], Repeats: true}, guardJSON(statements[0].SQL, rows))
	}
	if err == nil {
		return rows.flush()
	}
	switch fault := grid.AsFault(err); {
	case fault.GetCode() == codeReadOnly && fault.GetHint() == "":
		fault.Hint = execHint
	case fault.GetCode() == grid.CodeUnsupported && strings.Contains(fault.GetMessage(), "data-modifying statement"):
		// PostgreSQL objects to where query_json has put the write, before it objects to the write.
		return grid.Faultf(codeReadOnly, "a query is read-only, and its WITH cannot change rows").WithHint(execHint)
	}
	return err
}
