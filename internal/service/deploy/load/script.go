package load

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/logic"
)

// An extension belongs to the database, so it is created where the database's own search path puts it.
const (
	keepScriptPath    = "SELECT pg_catalog.set_config('narugn.script_path', pg_catalog.current_setting('search_path'), true)"
	restoreScriptPath = "SELECT pg_catalog.set_config('search_path', pg_catalog.current_setting('narugn.script_path'), true)"
)

// runScript sends all the statements at once, each by itself so that an error has a line.
func (a *attempt) runScript(ctx context.Context) error {
	var batch pgconn.Batch
	var sent []logic.Statement
	for i, statement := range a.script.Statements {
		texts := []string{confineDrop(statement.Text)}
		if head := (sqltext.Statement{Text: statement.Text}).Head(2); head[0].Is("CREATE") && head[1].Is("EXTENSION") {
			texts = []string{keepScriptPath, setLocal("search_path", a.initial.searchPath), statement.Text, restoreScriptPath}
		}
		if i > 0 && statement.At.File != a.script.Statements[i-1].At.File {
			// A file from pg_dump empties the search path, which must not spoil the next.
			texts = slices.Insert(texts, 0, setLocal("search_path", logicSchema+", "+a.initial.searchPath)+" WHERE pg_catalog.current_schema() IS NULL")
		}
		for _, text := range texts {
			batch.ExecParams(text, nil, nil, nil, nil)
			sent = append(sent, statement)
		}
	}
	results, done := a.conn.PgConn().ExecBatch(ctx, &batch), 0
	for results.NextResult() {
		if _, err := results.ResultReader().Close(); err == nil {
			done++
		}
	}
	if err := results.Close(); err != nil {
		fault := grid.AsFault(postgres.Fault(err))
		if done == len(sent) {
			return fault
		}
		return prefixed(sent[done].Within(int(fault.GetPosition())).String(), fault)
	}
	// Whatever the script has set ends with it.
	return a.execFor(ctx, "at the end of the script", "SET CONSTRAINTS ALL IMMEDIATE", "SET SESSION AUTHORIZATION DEFAULT", "RESET ALL",
		"CLOSE ALL", "DISCARD TEMP", catalogSettings, "SET LOCAL jit = off", lockTimeout(a.lockWait), setLocal("application_name", a.initial.applicationName))
}
